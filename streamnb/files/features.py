"""A batch's features as a model takes them: under its names, and checked against their kinds."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streamnb.errors import InvalidFile, InvalidRow
from streamnb.files import cells
from streamnb.files.batch import Batch, Rows
from streamnb.files.cells import CODED, STRINGS
from streamnb.files.checks import Numbered, doubtful
from streamnb.files.columns import Columns
from streamnb.files.formats import Parsing
from streamnb.files.reading import Reading
from streamnb.model.kinds import kind_of
from streamnb.model.rows import frames
from streamnb.model.rows.shaping import Unusable, why_unusable
from streamnb.model.rows.vector_columns import as_lists, flat_vectors, holds_vectors
from streamnb.model.values import number_of, shown, string_of, time_of
from streamnb.model.vectors import check_length, is_vector, vector_of

_SAMPLE_CELLS = 50_000
_SMALLEST_SAMPLE = 200


class Features:
    """Shows `columns` each new column's first values, and holds later values to its verdict.

    A table is taken by whole columns and objects by single values. The rules for both are those of
    `Columns.meet`, `Columns.judge` and `_check`.
    """

    def __init__(self, reading: Reading, parsing: Parsing, columns: Columns) -> None:
        self._missing = reading.missing
        self._has_cells = parsing.has_cells
        self._unit = parsing.unit
        self._repeated = parsing.delimited.repeated if parsing.delimited else set()
        self._columns = columns
        self._number_types: dict[str, pa.DataType] = {}
        """For the columns whose cells Arrow could parse by itself so far."""

    def of(self, batch: Batch) -> Rows:
        """The batch's rows without what is ignored. Raises InvalidFile for a value that is bad."""
        if isinstance(batch.rows, list):
            return self._of_objects(batch.rows, batch.lines)
        return self._of_table(batch.rows, batch.lines)

    def cell_types(self) -> dict[str, pa.DataType]:
        """What later cells may be parsed as, by the file's names for their columns."""
        types = {}
        for key, name in self._columns.names.items():
            if key in self._repeated:
                continue
            if self._columns.kinds.get(name) == "categorical":
                types[key] = CODED
            elif name in self._number_types:
                types[key] = self._number_types[name]
        return types

    def _of_table(self, table: pa.Table, lines: Sequence[int]) -> Rows:
        columns = self._columns
        if not table.column_names:
            raise InvalidFile("the file has no column for features")
        columns.meet(table.column_names)
        arrays = {}
        for key in table.column_names:
            name = columns.names.get(key)
            if name and columns.kinds.get(name) != "ignore":
                arrays[name] = self._cleaned(frames.as_column(table[key]))
        if self._has_cells:
            self._look_for_decimal_marks(arrays, lines)

        wanted = {}
        for name, array in arrays.items():
            has_values = array.null_count < len(array)
            if name not in columns.kinds and has_values:
                columns.judge(name, _sample(array.drop_null(), len(arrays)))
            kind = columns.kinds.get(name, "ignore")
            if kind == "ignore":
                continue
            if kind == "continuous" and self._has_cells and array.type in STRINGS:
                array = self._numbers(name, array, lines)
            if kind == "time" and array.type in STRINGS:
                array = columns.dates.in_column(name, array, lines)
            if kind == "vector":
                array = self._vectors(name, array, lines)
            else:
                self._check(name, doubtful(kind, array, lines))
            wanted[name] = array
        columns.sort_kinds()
        if not wanted:  # A table without columns would have no rows.
            return [{}] * len(table)
        return pa.table(wanted)

    def _of_objects(self, rows: list[dict[str, Any]], lines: Sequence[int]) -> Rows:
        columns = self._columns
        missing = self._missing
        by_key: dict[str, list[tuple[int, Any]]] = defaultdict(list)
        for line, row in zip(lines, rows, strict=True):
            for key, value in row.items():
                if value not in missing:
                    by_key[key].append((line, value))
        columns.meet(by_key)

        wanted = {}
        for key, numbered in by_key.items():
            name = columns.names.get(key)
            if name is None:
                continue
            if name not in columns.kinds:
                usable = [value for _, value in numbered if not self._leaves_out(name, value)]
                columns.judge(name, usable)
            kind = columns.kinds.get(name)
            # A column of nothing but unusable values has no kind, and the model reports them.
            is_wanted = kind != "ignore" if kind else name in columns.left_out
            if kind == "time":
                numbered = self._with_iso_dates(key, name, rows, lines)
            if is_wanted:
                self._check(name, numbered)
                wanted[key] = name
        return [
            {
                wanted[key]: value
                for key, value in row.items()
                if key in wanted and value not in missing and type(value) is not Unusable
            }
            for row in rows
        ]

    def _with_iso_dates(
        self, key: str, name: str, rows: list[dict[str, Any]], lines: Sequence[int]
    ) -> list[tuple[int, Any]]:
        """Rewrite a column of the rows, and give its values with their lines."""
        values = self._columns.dates.in_list(name, [row.get(key) for row in rows], lines)
        numbered = []
        for row, line, value in zip(rows, lines, values, strict=True):
            if key in row and value not in self._missing:
                row[key] = value
                numbered.append((line, value))
        return numbered

    def _cleaned(self, array: pa.Array) -> pa.Array:
        """Cells that were parsed as their type need little: "" and NaN are missing to a model."""
        if self._has_cells and array.type == CODED:
            values = cells.cleaned(array.dictionary, True, self._missing).fill_null("")
            return pa.DictionaryArray.from_arrays(array.indices, values, safe=False)
        if not self._has_cells:
            array = cells.as_text_if_utf8(array)
        if self._has_cells and array.type not in STRINGS:
            return array
        return cells.cleaned(array, self._has_cells, self._missing)

    def _look_for_decimal_marks(self, arrays: dict[str, pa.Array], lines: Sequence[int]) -> None:
        """In all columns before any is read, as one may have to borrow another's."""
        for name, array in arrays.items():
            may_be_numbers = self._columns.kinds.get(name, "continuous") == "continuous"
            if may_be_numbers and array.type in STRINGS:
                self._columns.decimal_marks.look_at(name, array, lines)

    def _numbers(self, name: str, texts: pa.Array, lines: Sequence[int]) -> pa.Array:
        """A continuous column's cells as numbers."""
        decimal_marks = self._columns.decimal_marks
        decimal_mark = decimal_marks.of(name)
        numbers = cells.bare_numbers(texts) if decimal_mark == "." else None
        if numbers is not None:
            # Until the mark is known, a cell that has one must fail to parse, and come as text.
            self._number_types[name] = pa.float64() if decimal_marks.is_known(name) else pa.int64()
            return numbers
        self._number_types.pop(name, None)
        numbers, stray = cells.as_numbers(texts, decimal_mark)
        if stray is not None:
            kind = "ignore" if name in self._columns.known else "categorical"
            raise InvalidFile(
                f"line {lines[stray]}: column {shown(name)} holds numbers but has"
                f" {shown(texts[stray].as_py())}; mend it, declare the word with --missing,"
                f" or use --kind {shown(f'{name}={kind}')}"
            )
        return numbers

    def _vectors(self, name: str, array: pa.Array, lines: Sequence[int]) -> pa.Array:
        """A column of vectors, checked. Those that are written out become lists."""
        array = as_lists(array)
        if name not in self._columns.lengths:
            self._check(name, zip(lines, frames.as_list(array[:1]), strict=False))
        if not flat_vectors(array, self._columns.lengths.get(name, 0)):
            self._check(name, zip(lines, frames.as_list(array), strict=True))
        return array

    def _check_vector(self, name: str, value: Any) -> None:
        try:
            numbers = vector_of(value, name)
            if numbers:
                check_length(numbers, self._columns.lengths.setdefault(name, len(numbers)), name)
        except InvalidRow as error:
            is_left_out = (type(value) is list or is_vector(value)) and not self._columns.is_strict(
                name
            )
            if not is_left_out:
                raise
            self._columns.left_out.setdefault(name, str(error))

    def _leaves_out(self, name: str, value: Any) -> bool:
        """Whether a model would skip the value, in which case the reason is noted."""
        is_strict = type(value) is list and not self._columns.may_mix(name)
        reason = why_unusable(value, self._columns.kinds.get(name) if is_strict else None)
        if reason:
            self._columns.left_out.setdefault(name, reason)
        return bool(reason)

    def _check(self, name: str, values: Numbered) -> None:
        """Stop at the first value for which a model would refuse the row."""
        kind = self._columns.kinds.get(name, "categorical")
        for line, value in values:
            try:
                if kind == "vector" and type(value) is not Unusable:
                    self._check_vector(name, value)
                elif self._leaves_out(name, value):
                    continue
                elif kind == "continuous":
                    number_of(value, name)
                elif kind == "time":
                    time_of(value, name)
                else:
                    string_of(value, name, "text" if type(value) is dict else "categorical")
            except InvalidRow as error:
                own_kind = kind_of(name, value)
                if self._columns.may_mix(name) and own_kind != kind and _is_plain(value):
                    mixed = self._columns.mixed.setdefault(name, [kind])
                    mixed += {own_kind}.difference(mixed)
                    continue
                raise InvalidFile(
                    f"{self._unit} {line}: {error};"
                    f" --kind {shown(f'{name}=ignore')} skips the column"
                ) from None


def _is_plain(value: Any) -> bool:
    return isinstance(value, str | int | float | list)


def _sample(array: pa.Array, columns: int) -> list[Any]:
    """Values that are evenly spread over a column, and few in a wide file."""
    size = max(_SMALLEST_SAMPLE, _SAMPLE_CELLS // columns)
    if holds_vectors(array.type):
        size = _SMALLEST_SAMPLE
    step = math.ceil(len(array) / size)
    return frames.as_list(array.take(np.arange(0, len(array), step)))
