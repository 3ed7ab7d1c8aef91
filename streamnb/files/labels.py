"""A file's labels: which of them are classes, and which only look so."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from streamnb.errors import InvalidFile
from streamnb.files.reading import Known, Reading, folded
from streamnb.model.numerals import MISSING_LABELS
from streamnb.model.values import respelled, shown, text_of

_TOTALS = {"total", "totals", "grandtotal", "subtotal", "summe", "gesamt", "totale", "合计", "总计"}


def as_in_json(labels: pa.Array) -> pa.Array:
    """Cells spelled as JSON would, TRUE as true and 1.0 as 1, so that both name one class."""
    distinct = labels.unique().drop_null().to_pylist()
    usual = list(map(respelled, distinct))
    if usual == distinct:
        return labels
    return pa.array(usual, labels.type).take(pc.index_in(labels, pa.array(distinct, labels.type)))


class Labels:
    """The labels that a file has shown so far, and those that the user or the model vouch for."""

    def __init__(self, reading: Reading, known: Known) -> None:
        self.met: set[str] = set()
        self._meant = {*map(respelled, known.labels), *reading.classes}
        self._look_alikes = {folded(label): label for label in known.labels}

    def admit(
        self, distinct: Iterable[Any], are_cells: bool, line_of: Callable[[Any], int]
    ) -> None:
        """Stop at a label that would become a class which nobody meant."""
        for label in distinct:
            text = text_of(label, "the label")
            if text in self.met:
                continue
            problem = self._problem(text, are_cells)
            if problem and respelled(text) not in self._meant:
                raise InvalidFile(
                    f"line {line_of(label)}: the label {shown(text)} {problem},"
                    f" or make it a class with --class {shown(text)}"
                )
            self.met.add(text)

    def _problem(self, text: str, is_cell: bool) -> str | None:
        """Why a label may be a mistake, and how to mend it."""
        if twin := self._look_alikes.get(folded(text)):
            return f"only looks like the model's {shown(twin)}; spell it so"
        word = folded(text).rstrip(":")
        way_out = f"leave such rows out with --missing {shown(text)}"
        if is_cell and word in MISSING_LABELS:
            return f"looks like a missing one; {way_out}"
        if is_cell and word in _TOTALS:
            return f"looks like a row of totals; {way_out}"
        return None

    def is_cut_short(self, last: Any, others: Sequence[Any]) -> bool:
        """Whether a file's very last cell is no label, but the start of one."""
        known = {*self.met, *self._meant, *map(str, others)}
        return last not in known and any(each.startswith(last) for each in known)
