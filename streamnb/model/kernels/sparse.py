"""Writing the rows of a sparse matrix of counts as records."""

import numpy as np

from streamnb.model.kernels.layout import HEADER, STRING
from streamnb.native.arrays import Array
from streamnb.native.jit import entry, inlined
from streamnb.native.memory import address_of, array_at, part

MOST_COLUMNS = 10**8
"""So that a column's number fits in one word of a record."""
ITEM_BYTES = STRING.itemsize + 8

_HEADER_BYTES = HEADER.itemsize
_STRING_BYTES = STRING.itemsize
_ZERO, _SPACE = b"0 "


@inlined
def write_digits(text: Array, number: int) -> None:
    """Fill a text with a number's last digits."""
    for i in range(len(text) - 1, -1, -1):
        text[i] = _ZERO + number % 10
        number //= 10


@inlined
def _write_token(at: int, field: int, column: int, count: float) -> None:
    string = array_at(at, 1, STRING)[0]
    string.field = field
    string.count = count
    length = 1
    power = 10
    while column >= power:
        length += 1
        power *= 10
    string.length = length
    write_digits(array_at(at + _STRING_BYTES, length, np.uint8), column)


@entry
def write_rows(
    out: bytearray,
    field: int,
    ends: Array,
    columns: Array,
    counts: Array,
    labels: Array,
    weights: Array,
) -> None:
    """`out` has zeros for a header and at least one item a row. The matrix is as in CSR."""
    at = address_of(out)
    for row in range(len(labels)):
        own = part(columns, ends[row], ends[row + 1])
        header = array_at(at, 1, HEADER)[0]
        header.label = labels[row]
        header.weight = weights[row]
        header.strings = header.cells = max(len(own), 1)
        header.size = _HEADER_BYTES + header.strings * ITEM_BYTES
        first = at + _HEADER_BYTES
        for i in range(len(own)):
            _write_token(first + i * ITEM_BYTES, field, own[i], counts[ends[row] + i])
        if not len(own):  # An empty document, which is a string without words.
            _write_token(first, field, 0, 0.0)
            array_at(first + _STRING_BYTES, 1, np.uint8)[0] = _SPACE
        at += header.size
