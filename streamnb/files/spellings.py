"""Values that are separate to a model, though a person would read them as one."""

from collections.abc import Iterable
from typing import Any

from streamnb.files.reading import folded
from streamnb.model.values import shown

_MOST_COMPARED = 10_000
_MOST_REMARKS = 10


class Spellings:
    """Groups a file's labels and categories by their folded text, to point out look-alikes."""

    def __init__(self) -> None:
        self._seen: dict[tuple[str, str], set[str]] = {}

    def note(self, column: str, values: Iterable[Any]) -> None:
        """Remember some categories of a column, or some labels if `column` is ""."""
        for value in values:
            if isinstance(value, str):
                key = column, folded(value).rstrip(".")
                if key in self._seen or len(self._seen) < _MOST_COMPARED:
                    self._seen.setdefault(key, set()).add(value)

    def remarks(self) -> list[str]:
        """A sentence for each of the first groups of values that look alike."""
        groups = [(column, values) for (column, _), values in self._seen.items() if len(values) > 1]
        groups.sort(key=lambda group: group[0])
        remarks = []
        for column, values in groups[:_MOST_REMARKS]:
            names = " and ".join(map(shown, sorted(values)))
            what = f"values of {shown(column)}" if column else "classes"
            has_stops = len(set(map(folded, values))) > 1
            how = "a full stop, case or spacing" if has_stops else "case, spacing or Unicode form"
            remarks.append(f"{names} differ only in {how}, and are separate {what}")
        return remarks
