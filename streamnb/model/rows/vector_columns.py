"""Columns of Arrow that hold a vector in each row."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from streamnb.model.values import MAX_NUMBER
from streamnb.native.arrays import Array

_IN_BRACKETS = r"^(\[[-+\d\s.,eE]+\]|\{[-+\d\s.,eE]+\})$"


def holds_vectors(kind: pa.DataType) -> bool:
    """Whether it is a list of floats or of single bytes, as embeddings are stored."""
    if not (types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)):
        return False
    return bool(types.is_floating(kind.value_type) or kind.value_type in (pa.int8(), pa.uint8()))


def as_lists(column: pa.Array) -> pa.Array:
    """A column of lists that are written out, as lists. If one is not, it stays as it is."""
    if column.type not in (pa.string(), pa.large_string()):
        return column
    if pc.match_substring_regex(column, _IN_BRACKETS).false_count:
        return column
    numbers = pc.ascii_trim(pc.replace_substring(column, ",", " "), "[]{} \t\r\n")
    try:
        return pc.ascii_split_whitespace(numbers).cast(pa.list_(pa.float64()))
    except pa.ArrowInvalid:
        return column


def flat_vectors(column: pa.Array, length: int) -> tuple[Array, Array] | None:
    """All numbers as float64, and where each row's start. None unless all rows' fit the length.

    A row may have none.
    """
    column = as_lists(column)
    if not holds_vectors(column.type):
        return None
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    numbers = np.ascontiguousarray(column.flatten().to_numpy(zero_copy_only=False), np.float64)
    are_in_range = numbers.min(initial=0) >= -MAX_NUMBER and numbers.max(initial=0) <= MAX_NUMBER
    if not are_in_range or ((lengths != length) & (lengths != 0)).any():  # NaN is in no range.
        return None
    return numbers, np.append(0, np.cumsum(lengths, dtype=np.int64))
