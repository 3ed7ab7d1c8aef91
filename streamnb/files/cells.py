"""Columns of text as numbers, under the decimal mark that each one proves."""

import contextlib
import re
from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from streamnb.errors import InvalidFile
from streamnb.model.numerals import read_number
from streamnb.model.values import shown

MISSING = "", "?", "#N/A", "NULL", "NaN", "\\N", "<NA>"

_MOST_WITNESSES = 200
_MAY_BE_A_LIST = re.compile(r"[1-9]\d*,\d")  # Such as 1,2 from a question with several answers.


def without(cells: pa.Array, words: Iterable[str]) -> pa.Array:
    """The cells with null in place of these words."""
    found = pc.is_in(cells, pa.array(list(words), cells.type))
    return pc.if_else(found, None, cells) if found.true_count else cells


def plain_numbers(cells: pa.Array, kind: str = "float64") -> pa.Array | None:
    """If all are written as a program would write them."""
    with contextlib.suppress(pa.ArrowInvalid):
        cells[:8].cast(kind)  # Failing on every cell takes long.
        return cells.cast(kind)
    return None


def as_numbers(cells: pa.Array, mark: str) -> tuple[pa.Array, int]:
    """The numbers, and the index of the first cell that is not one, or -1."""
    with contextlib.suppress(pa.ArrowInvalid):
        if mark == "," and not pc.match_substring(cells, ".").true_count:
            return pc.replace_substring(cells, ",", ".").cast(pa.float64()), -1
    coded = cells.dictionary_encode()
    numbers = [read_number(text, mark) for text in coded.dictionary.to_pylist()]
    if None in numbers:
        return cells, pc.index(coded.indices, numbers.index(None)).as_py()
    return pa.array(numbers, pa.float64(), from_pandas=True).take(coded.indices), -1


class DecimalMarks:
    """Each column's mark, once a cell has shown it. It then holds for the rest of the file."""

    def __init__(self, given: str | None, after_commas: bool) -> None:
        self.separator = ""
        self._given, self._after_commas = given, after_commas
        self._marks: dict[str, str] = {}
        self._proven: set[str] = set()
        self._doubts: dict[str, tuple[str, int]] = {}

    @property
    def has_comma(self) -> bool:
        return "," in (self._given, *self._marks.values())

    def is_settled(self, name: str) -> bool:
        return bool(self._given) or name in self._marks

    def look_at(self, name: str, cells: pa.Array, lines: Sequence[int]) -> None:
        """Show it all of a chunk's columns that may be numbers, before asking about any."""
        if self.is_settled(name) or plain_numbers(cells, "int64") is not None:
            return
        marked = cells.filter(pc.match_substring_regex(cells, r"^\D{0,6}[\d\s'’]*[.,]\d"))
        proofs: dict[str, list[str]] = {".": [], ",": []}
        ordinary = pc.match_substring_regex(marked, r"^\D*[1-9]\d{0,2}[.,]\d{3}\D*$")
        witnesses = (
            marked.filter(each)[:_MOST_WITNESSES] for each in (ordinary, pc.invert(ordinary))
        )
        for text in (text for some in witnesses for text in some.to_pylist()):
            fitting = [mark for mark in proofs if read_number(text, mark) is not None]
            if len(fitting) == 1:
                proofs[fitting[0]].append(text)
            elif fitting and name not in self._doubts:
                self._doubts[name] = text, lines[pc.index(cells, text).as_py()]
        mark = max(proofs, key=lambda mark: len(proofs[mark]))
        is_weak = all(map(_MAY_BE_A_LIST.fullmatch, proofs[mark]))
        if proofs[mark] and not (is_weak and self.separator == ","):
            self._marks[name] = mark
            self._proven.add("?" if is_weak else mark)

    def of(self, name: str) -> str:
        if name in self._doubts and name not in self._marks:
            self._marks[name] = self._borrowed(name)
        return self._given or self._marks.get(name) or ("," if self._proven == {","} else ".")

    def _borrowed(self, name: str) -> str:
        """For a column in which every cell with a mark looks like 1.234 or 1,234."""
        (text, line), strong = self._doubts[name], self._proven - {"?"}
        if len(strong) == 1:
            return min(strong)
        if "," in text or self._proven or self.separator == ";" or self._after_commas:
            raise InvalidFile(
                f"line {line}: {shown(text)} in column {shown(name)} may have decimals or"
                " thousands; settle it with --decimal . or --decimal ,"
            )
        return "."
