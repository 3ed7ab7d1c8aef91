"""A list of dicts into an Arrow table, which is faster to send and to learn, if nothing is lost."""

import contextlib
import itertools
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from streamnb.model.rows.wrappers import WRAPPERS
from streamnb.model.values import MAX_DEPTH, name_of
from streamnb.model.vectors import as_numbers, is_vector

CONVERSION_ERRORS = (pa.ArrowException, TypeError, ValueError, OverflowError)
"""What Arrow raises for values that it cannot convert."""


def columnar(rows: list[Any], depth: int = 0) -> pa.RecordBatch | None:
    """Rows of mostly the same keys as a table, unless Arrow would alter a value."""
    if set(map(type, rows)) != {dict} or depth > MAX_DEPTH:
        return None
    by_key = _transposed(rows)
    if set(map(type, by_key)) != {str}:
        return None
    columns = {}
    for key, values in by_key.items():
        try:
            column = _column(values, depth)
            name = name_of(key, "a name")
        except CONVERSION_ERRORS:  # Such as an int that no float holds.
            return None
        if column is None:
            return None
        columns[name] = column
    return pa.record_batch(columns)


def _transposed(rows: list[dict[Any, Any]]) -> Mapping[Any, Sequence[Any]]:
    """Each key's values. Nothing, if over three in four would be missing."""
    width = len(rows[0])
    if width > 1 and set(map(len, rows)) == {width}:
        with contextlib.suppress(KeyError):  # The rows have as many keys, but not the same.
            values_of_row = itemgetter(*rows[0])
            cells = list(itertools.chain.from_iterable(map(values_of_row, rows)))
            return {name: cells[i::width] for i, name in enumerate(rows[0])}
    names = dict.fromkeys(itertools.chain.from_iterable(rows))
    if len(names) * len(rows) > 4 * sum(map(len, rows)):
        return {}
    return {name: list(map(dict.get, rows, itertools.repeat(name))) for name in names}


def _column(values: Sequence[Any], depth: int) -> pa.Array | None:
    """None unless the values are all objects, all numbers, all strings, booleans or vectors."""
    kinds = set(map(type, values))
    has_gaps = type(None) in kinds
    kinds.discard(type(None))
    if kinds == {dict}:
        return _struct(values, has_gaps, depth + 1)
    if kinds <= {int, float} or kinds in ({str}, {bool}):
        return pa.array(values)
    if kinds in ({list}, {np.ndarray}):
        return _vectors(values)
    return None


def _vectors(values: Sequence[Any]) -> pa.Array | None:
    present = [each for each in values if each is not None]
    first = present[0]
    if not is_vector(as_numbers(first)) or len(set(map(len, present))) > 1:
        return None
    if type(first) is list:
        return pa.array(values, pa.list_(pa.float64()))
    return pa.array(values) if len({each.dtype for each in present}) == 1 else None


def _struct(values: Sequence[Any], has_gaps: bool, depth: int) -> pa.Array | None:
    objects = [each or {} for each in values] if has_gaps else list(values)
    table = columnar(objects, depth)
    if table is None or WRAPPERS.keys() >= set(table.column_names):
        return None
    gaps = pa.array([each is None for each in values]) if has_gaps else None
    return pa.StructArray.from_arrays(table.columns, table.column_names, mask=gaps)
