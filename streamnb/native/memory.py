"""Reaching memory without numba's runtime and without its checks.

An `intrinsic` runs while a kernel compiles. It gets the types of its arguments, and gives a
signature and a function that generates the LLVM code. A kernel calls it without `context`.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.np.arrayobj import populate_array

from streamnb.native.jit import inlined, intrinsic


@inlined
def padded(length: int) -> int:
    """The length rounded up to a multiple of 8, so that what follows is aligned."""
    return (length + 7) & -8


@intrinsic
def part(context: Any, array: Any, start: Any, stop: Any) -> Any:
    """`array[start:stop]` of a contiguous vector. Clamping costs more than a short loop."""

    def generate(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        view = target.make_array(array)(target, builder, values[0])
        length = builder.sub(values[2], values[1])
        view.data = builder.gep(view.data, [values[1]])
        view.nitems = length
        view.shape = builder.insert_value(view.shape, length, 0)
        return view._getvalue()

    return array(array, types.intp, types.intp), generate


@intrinsic
def array_at(context: Any, address: Any, length: Any, dtype: Any) -> Any:
    """A vector of `length` items of `dtype` over memory that something else keeps alive."""
    array = types.Array(dtype.dtype, 1, "C")

    def generate(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        view = target.make_array(array)(target, builder)
        item = target.get_data_type(array.dtype)
        size = target.get_constant(types.intp, target.get_abi_sizeof(item))
        data = builder.inttoptr(values[0], item.as_pointer())
        return populate_array(view, data, [values[1]], [size], size, None)._getvalue()

    return array(types.intp, types.intp, dtype), generate


@intrinsic
def load(context: Any, address: Any, kind: Any) -> Any:
    """`load(address, np.float64)` reads a number at any alignment."""

    def generate(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = target.get_value_type(kind.dtype).as_pointer()
        return builder.load(builder.inttoptr(values[0], pointer), align=1)

    return kind.dtype(types.intp, kind), generate


@intrinsic
def address_of(context: Any, buffer: Any) -> Any:
    """Where the items of an array, or of bytes, start."""

    def generate(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = target.make_array(buffer)(target, builder, values[0]).data
        return builder.ptrtoint(data, target.get_value_type(types.intp))

    return types.intp(buffer), generate


@intrinsic
def prefetch(context: Any, address: Any) -> Any:
    """Start bringing an address into the cache. It need not be valid."""

    def generate(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        hints = [cgutils.int32_t(each) for each in (0, 3, 1)]  # To read, to keep, and as data.
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(values[0], cgutils.voidptr_t), *hints])
        return target.get_dummy_value()

    return types.none(types.intp), generate
