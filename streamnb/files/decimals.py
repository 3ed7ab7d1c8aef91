"""Finding out whether a column writes its decimals with a point or with a comma."""

import re
from collections.abc import Collection, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from streamnb.errors import InvalidFile
from streamnb.files.cells import bare_numbers
from streamnb.model.numerals import read_number
from streamnb.model.values import shown

_MOST_WITNESSES = 200
_HAS_POINT_OR_COMMA = r"^\D{0,6}[\d\s'’]*[.,]\d"
_MAY_BE_THOUSANDS = r"^\D*[1-9]\d{0,2}[.,]\d{3}\D*$"
_MAY_BE_A_LIST = re.compile(r"[1-9]\d*,\d")  # Such as 1,2 from a question with several answers.
_WEAK = "?"


class DecimalMarks:
    """Each column's decimal mark, once a cell has shown it. It then holds for the rest of the file.

    A mark that the user has `given` holds everywhere. `after_commas` says that the model was fed
    decimal commas before. A workbook's `typed` columns are always written with a point.
    """

    def __init__(
        self, given: str | None, after_commas: bool, separator: str, typed: Collection[str]
    ) -> None:
        self._typed = typed
        self._given = given
        self._after_commas = after_commas
        self._separator = separator
        self._by_column: dict[str, str] = {}
        self._proven: set[str] = set()
        """The marks that any column has shown, with _WEAK for commas that may be in lists."""
        self._doubts: dict[str, tuple[str, int]] = {}
        """A column's first cell that can be read in both ways, and its line."""

    @property
    def has_comma(self) -> bool:
        """Whether any column is read with a decimal comma."""
        return self._given == "," or "," in self._by_column.values()

    def is_known(self, name: str) -> bool:
        """Whether the column's decimal mark can no longer change."""
        return bool(self._given) or name in self._by_column or name in self._typed

    def look_at(self, name: str, cells: pa.Array, lines: Sequence[int]) -> None:
        """Seek proof in a column. Do so for all of a chunk's columns before asking about any."""
        if self.is_known(name) or bare_numbers(cells, "int64") is not None:
            return
        proofs: dict[str, list[str]] = {".": [], ",": []}
        for text in _witnesses(cells):
            fitting = [each for each in proofs if read_number(text, each) is not None]
            if len(fitting) == 1:
                proofs[fitting[0]].append(text)
            elif fitting and name not in self._doubts:
                self._doubts[name] = text, lines[pc.index(cells, text).as_py()]
        likelier = max(proofs, key=lambda each: len(proofs[each]))
        if not proofs[likelier]:
            return
        is_weak = all(map(_MAY_BE_A_LIST.fullmatch, proofs[likelier]))
        if is_weak and self._separator == ",":
            return
        self._by_column[name] = likelier
        self._proven.add(_WEAK if is_weak else likelier)

    def of(self, name: str) -> str:
        """The decimal mark to read a column with. Raises InvalidFile rather than guess."""
        if name in self._typed:
            return "."
        if name in self._doubts and name not in self._by_column:
            self._by_column[name] = self._borrowed(name)
        usual = "," if self._proven == {","} else "."
        return self._given or self._by_column.get(name) or usual

    def _borrowed(self, name: str) -> str:
        """For a column in which every cell with a point or comma looks like 1.234 or 1,234."""
        text, line = self._doubts[name]
        strong = self._proven - {_WEAK}
        if len(strong) == 1:
            return strong.pop()
        may_have_commas = self._proven or self._separator == ";" or self._after_commas
        if "," in text or may_have_commas:
            raise InvalidFile(
                f"line {line}: {shown(text)} in column {shown(name)} may have decimals or"
                " thousands; settle it with --decimal . or --decimal ,"
            )
        return "."


def _witnesses(cells: pa.Array) -> list[str]:
    """Some cells like 1,234 and some others with a point or comma, so neither hides the other."""
    candidates = cells.filter(pc.match_substring_regex(cells, _HAS_POINT_OR_COMMA))
    is_ambiguous = pc.match_substring_regex(candidates, _MAY_BE_THOUSANDS)
    ambiguous = candidates.filter(is_ambiguous)[:_MOST_WITNESSES]
    others = candidates.filter(pc.invert(is_ambiguous))[:_MOST_WITNESSES]
    return [*ambiguous.to_pylist(), *others.to_pylist()]
