"""Values that are separate to a model, though a person would read them as one."""

from collections.abc import Iterable
from typing import Any

from streamnb.files.reading import folded
from streamnb.model.values import shown

_MOST_COMPARED = 10_000


class Spellings:
    def __init__(self) -> None:
        self._seen: dict[tuple[str, str], set[str]] = {}

    def note(self, column: str, values: Iterable[Any]) -> None:
        """Of a column's categories, or with "" of the labels."""
        for value in values:
            if isinstance(value, str):
                key = column, folded(value)
                if key in self._seen or len(self._seen) < _MOST_COMPARED:
                    self._seen.setdefault(key, set()).add(value)

    def remarks(self) -> list[str]:
        alike = [(column, each) for (column, _), each in self._seen.items() if len(each) > 1]
        return [
            f"{' and '.join(map(shown, sorted(values)))} differ only in case, spacing or"
            " Unicode form, and"
            + (f" are separate values of {shown(column)}" if column else " are separate classes")
            for column, values in sorted(alike, key=lambda each: each[0])[:10]
        ]
