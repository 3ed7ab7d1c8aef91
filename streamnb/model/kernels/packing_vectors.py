"""The packer's way with a vector: from a list or a numpy array straight into the record."""

import numpy as np

from streamnb.model.kernels.gathering import as_number
from streamnb.model.kernels.lookups import ARRAY_TYPES, FLOAT32, FLOAT64, INT8, NDARRAY
from streamnb.model.values import MAX_NUMBER
from streamnb.native import objects as py
from streamnb.native.arrays import Array
from streamnb.native.jit import inlined, kernel
from streamnb.native.memory import load


@inlined
def _copy_list(lookups: int, value: int, numbers: Array) -> bool:
    if py.length(value) != len(numbers):
        return False
    for i in range(len(numbers)):
        numbers[i] = as_number(lookups, py.list_item(value, i))
    return True


@inlined
def _copy_array(types: int, value: int, numbers: Array) -> bool:
    dtype, start, stride, length = py.vector_in(value)
    if length != len(numbers):
        return False
    if dtype == py.tuple_item(types, FLOAT32):
        for i in range(length):
            numbers[i] = load(start + i * stride, np.float32)
    elif dtype == py.tuple_item(types, FLOAT64):
        for i in range(length):
            numbers[i] = load(start + i * stride, np.float64)
    elif dtype == py.tuple_item(types, INT8):
        for i in range(length):
            numbers[i] = load(start + i * stride, np.int8)
    else:
        return False
    return True


@kernel
def copy_vector(lookups: int, value: int, numbers: Array) -> bool:
    """Fill in an object's numbers. False if it needs the rules, as with a wrong length or a NaN."""
    types = py.tuple_item(lookups, ARRAY_TYPES)
    is_copied = False
    if py.type_of(value) == py.list_type():
        is_copied = _copy_list(lookups, value, numbers)
    elif py.type_of(value) == py.tuple_item(types, NDARRAY):
        is_copied = _copy_array(types, value, numbers)
    in_range = 0
    for i in range(len(numbers) if is_copied else 0):
        in_range += abs(numbers[i]) <= MAX_NUMBER
    return in_range == len(numbers)
