"""A file's labels: which of them are classes, and which only look so."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from streamnb.errors import InvalidFile
from streamnb.files.reading import Known, Reading, folded
from streamnb.model.values import respelled, shown, text_of

_NO_LABEL = {"na", "n/a", "#n/a", "n.a.", "nan", "null", "-", "--"}
_TOTALS = {"total", "totals", "grandtotal", "subtotal", "summe", "gesamt", "totale", "合计", "总计"}


def as_in_json(labels: pa.Array) -> pa.Array:
    """Cells with TRUE as true, and 1.0 as 1."""
    distinct = labels.unique().drop_null().to_pylist()
    if (usual := list(map(respelled, distinct))) == distinct:
        return labels
    return pa.array(usual, labels.type).take(pc.index_in(labels, pa.array(distinct, labels.type)))


class Labels:
    def __init__(self, reading: Reading, known: Known) -> None:
        self.met: set[str] = set()
        self._meant = {*map(respelled, known.labels), *reading.classes}
        self._look_alikes = {folded(label): label for label in known.labels}

    def admit(
        self, distinct: Iterable[Any], are_cells: bool, line_of: Callable[[Any], int]
    ) -> None:
        """Stop at a label that would become a class which nobody meant."""
        for label in distinct:
            if (text := text_of(label, "the label")) in self.met:
                continue
            word, problem = folded(text).rstrip(":"), ""
            if twin := self._look_alikes.get(folded(text)):
                problem = f"only looks like the model's {shown(twin)}; spell it so"
            elif are_cells and (word in _NO_LABEL or word in _TOTALS):
                what = "a missing one" if word in _NO_LABEL else "a row of totals"
                problem = f"looks like {what}; leave such rows out with --missing {shown(text)}"
            if problem and respelled(text) not in self._meant:
                raise InvalidFile(
                    f"line {line_of(label)}: the label {shown(text)} {problem},"
                    f" or make it a class with --class {shown(text)}"
                )
            self.met.add(text)

    def is_cut_short(self, last: Any, others: Sequence[Any]) -> bool:
        """Whether a file's very last cell is no label, but the start of one."""
        known = {*self.met, *self._meant, *map(str, others)}
        return last not in known and any(each.startswith(last) for each in known)
