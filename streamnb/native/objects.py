"""Python's objects inside a kernel, by address, through CPython's C interface.

The kernel holds the GIL throughout, and none of these runs Python code when given objects of
built-in types. So borrowed references stay good until it returns.
"""

import ctypes
import sys
from collections.abc import Callable
from typing import Any

import numba.extending
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from streamnb.native.jit import inlined, intrinsic
from streamnb.native.memory import load

_extend: Any = numba.extending
_OBJECT = cgutils.voidptr_t
_WORD = cgutils.intp_t
_HEAD = object.__basicsize__  # What every object starts with. It ends with the type.
_DATA, _DIMENSIONS, _SHAPE, _STRIDES, _, _DTYPE = range(0, 48, 8)  # What follows in an ndarray.
_C_TYPES = {"p": _OBJECT, "n": _WORD, "i": cgutils.int32_t, "d": ir.DoubleType()}


class _Object(types.Type):
    """numba's type for a Python object that it leaves as it is."""


OBJECT = _Object("object")
"""The type of an argument that is passed as it is, or of a result, which must be owned."""

_extend.register_model(_Object)(_extend.models.OpaqueModel)
_extend.unbox(_Object)(lambda kind, value, c: _extend.NativeValue(value))
_extend.box(_Object)(lambda kind, value, c: value)


@intrinsic
def id_of(context: Any, value: Any) -> Any:
    """The address of an `OBJECT`, as `id` gives it."""
    return types.intp(value), lambda _, builder, __, values: builder.ptrtoint(values[0], _WORD)


@intrinsic
def object_at(context: Any, address: Any) -> Any:
    """The `OBJECT` at an address, for an entry to give back to Python."""
    return OBJECT(types.intp), lambda _, builder, __, values: builder.inttoptr(values[0], _OBJECT)


def _function(name: str, takes: str, gives: str = "") -> Callable[..., Any]:
    """A C function of pointers (p), sizes (n), ints (i) and doubles (d)."""
    result = {"d": types.float64, "i": types.int32, "": types.none}.get(gives, types.intp)
    c_type = ir.FunctionType(_C_TYPES.get(gives, ir.VoidType()), map(_C_TYPES.get, takes))

    def generate(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = zip(cgutils.unpack_tuple(builder, values[0]), takes, strict=True)
        arguments = [builder.inttoptr(x, _OBJECT) if kind == "p" else x for x, kind in words]
        function = cgutils.get_or_insert_function(builder.module, c_type, name)
        given = builder.call(function, arguments)
        if gives == "p":
            return builder.ptrtoint(given, _WORD)
        return given if gives else _OBJECT(None)

    words = types.StarArgTuple.from_types([types.intp] * len(takes))
    return intrinsic(lambda context, *arguments: (result(words), generate))


def _constant(name: str) -> Callable[[], int]:
    """Looked up by name, as an address would not hold in the next process to use the cache."""

    def generate(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(target.get_python_api(builder).get_c_object(name), _WORD)

    return intrinsic(lambda context: (types.intp(), generate))


dict_type = _constant("PyDict_Type")
float_type = _constant("PyFloat_Type")
int_type = _constant("PyLong_Type")
str_type = _constant("PyUnicode_Type")
list_type = _constant("PyList_Type")
none = _constant("_Py_NoneStruct")

own = _function("Py_IncRef", "p")
release = _function("Py_DecRef", "p")
clear_error = _function("PyErr_Clear", "")
has_error = _function("PyErr_Occurred", "", "p")
reallocate = _function("PyMem_Realloc", "pn", "p")
free = _function("PyMem_Free", "p")
copy = _function("memcpy", "ppn", "p")
tuple_item = _function("PyTuple_GetItem", "pn", "p")
dict_item = _function("PyDict_GetItemWithError", "pp", "p")
dict_size = _function("PyDict_Size", "p", "n")
list_item = _function("PyList_GetItem", "pn", "p")
append = _function("PyList_Append", "pp", "i")
call = _function("PyObject_CallOneArg", "pp", "p")
parse_float = _function("PyFloat_FromString", "p", "p")
set_contains = _function("PySet_Contains", "pp", "i")
as_float = _function("PyFloat_AsDouble", "p", "d")
as_int = _function("PyLong_AsSsize_t", "p", "n")
compare = _function("PyUnicode_Compare", "pp", "i")
utf8 = _function("PyUnicode_AsUTF8AndSize", "pp", "p")
dict_next = _function("PyDict_Next", "pppp", "i")
new_bytes = _function("PyBytes_FromStringAndSize", "pn", "p")
extend = _function("PySequence_InPlaceConcat", "pp", "p")
length = _function("PyObject_Size", "p", "n")
bytes_start = _function("PyBytes_AsString", "p", "p")


def has_expected_layout() -> bool:
    """Whether the functions below are right here, and a GIL guards borrowed references."""
    has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
    if sys.implementation.name != "cpython" or sys.maxsize < 2**32 or not has_gil:
        return False
    sample = 1.25
    if ctypes.c_int64.from_address(id(sample) + _HEAD - 8).value != id(float):
        return False
    array = np.zeros(1)
    if ctypes.c_int64.from_address(id(array) + _HEAD + _DTYPE).value != id(array.dtype):
        return False
    return ctypes.c_double.from_address(id(sample) + _HEAD).value == sample


@inlined
def type_of(address: int) -> int:
    """The address of an object's type, to compare with `dict_type()` and the like."""
    return int(load(address + _HEAD - 8, np.int64))


@inlined
def float_of(address: int) -> float:
    """The value of a float."""
    return float(load(address + _HEAD, np.float64))


@inlined
def vector_in(address: int) -> tuple[int, int, int, int]:
    """An ndarray's dtype, start, stride and length. The length is 0 unless it has one dimension."""
    fields = address + _HEAD
    if load(fields + _DIMENSIONS, np.int32) != 1:
        return 0, 0, 0, 0
    stride = load(load(fields + _STRIDES, np.int64), np.int64)
    length = load(load(fields + _SHAPE, np.int64), np.int64)
    return load(fields + _DTYPE, np.int64), load(fields + _DATA, np.int64), stride, length


@intrinsic
def new_word(context: Any) -> Any:
    """The address of a zero on the stack, for a C function to write to."""

    def generate(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(cgutils.alloca_once_value(builder, _WORD(0)), _WORD)

    return types.intp(), generate


def stack_space(size: int) -> Callable[[], int]:
    """A function that gives the address of so many bytes on its caller's stack."""

    def generate(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        with builder.goto_entry_block():
            return builder.ptrtoint(builder.alloca(_WORD, size // 8), _WORD)

    return intrinsic(lambda context: (types.intp(), generate))
