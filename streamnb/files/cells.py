"""Whole columns of cells at a time: which are missing, and which numbers they spell."""

import contextlib
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from streamnb.model.numerals import MISSING_CELLS, read_number
from streamnb.model.rows import frames

CODED = pa.dictionary(pa.int32(), pa.large_string())
"""Cells that were parsed as numbers for their distinct texts, which is fast for categories."""
STRINGS = pa.string(), pa.large_string()


def cleaned(column: pa.Array, are_cells: bool, missing: Iterable[str]) -> pa.Array:
    """The column with null for NaN, empty text and the user's `missing` words.

    Cells of a CSV have no null of their own, so there the usual words for it count too.
    """
    if pa.types.is_dictionary(column.type):
        values = column.dictionary.cast(frames.without_views(column.type.value_type))
        column = values.take(column.indices)
    column = column.cast(frames.without_views(column.type))
    if pa.types.is_floating(column.type):
        return pc.if_else(pc.is_nan(column), None, column)
    if column.type not in STRINGS:
        return column
    usual = MISSING_CELLS if are_cells else ("",)
    is_missing = pc.is_in(column, pa.array([*usual, *missing], column.type))
    if not is_missing.true_count:
        return column
    return pc.if_else(is_missing, None, column)


def as_text_if_utf8(column: pa.Array) -> pa.Array:
    """Impala and older Spark store strings as bytes."""
    if column.type in (pa.binary(), pa.large_binary(), pa.binary_view()):
        with contextlib.suppress(pa.ArrowInvalid):
            return column.cast(pa.large_string())
    return column


def as_lists(columns: list[pa.Array], missing: Iterable[str]) -> pa.Array:
    """Columns of one name, as Jira exports a list. A row in which all are missing has none."""
    rows = zip(*(cleaned(each, True, missing).to_pylist() for each in columns), strict=True)
    lists = (list(filter(None, row)) or None for row in rows)
    return pa.array(lists, pa.list_(pa.large_string()))


def bare_numbers(cells: pa.Array, arrow_type: str = "float64") -> pa.Array | None:
    """The cells as numbers if all are written as a program would write them, or else None."""
    with contextlib.suppress(pa.ArrowInvalid):
        cells[:8].cast(arrow_type)  # Failing on every cell takes long.
        return cells.cast(arrow_type)
    return None


def as_numbers(cells: pa.Array, decimal_mark: str) -> tuple[pa.Array, int | None]:
    """Numbers as people write them, and the index of the first cell that is none, if any."""
    with contextlib.suppress(pa.ArrowInvalid):
        if decimal_mark == "," and not pc.match_substring(cells, ".").true_count:
            return pc.replace_substring(cells, ",", ".").cast(pa.float64()), None
    coded = cells.dictionary_encode()
    numbers = [read_number(text, decimal_mark) for text in coded.dictionary.to_pylist()]
    if None in numbers:
        return cells, pc.index(coded.indices, numbers.index(None)).as_py()
    return pa.array(numbers, pa.float64(), from_pandas=True).take(coded.indices), None
