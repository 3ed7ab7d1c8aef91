"""Four numbers in one register. LLVM will not vectorise loops as short as those over classes.

`array[four(i)]` reads or writes `array[i : i + 4]`. Arithmetic and the functions here work alike
on quads and on single numbers, and round alike, so a formula is written once for both.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numba.extending
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from streamnb.native.jit import also_in_kernels, inlined, intrinsic

Numbers: TypeAlias = Any
"""A number or a quad."""

Index: TypeAlias = Any
"""An integer or a `four`."""

_STEPS = np.arange(4.0)
_extend: Any = numba.extending
_lower: Callable[..., Callable[[Any], Any]] = _extend.lower_builtin
_lower_cast: Callable[..., Callable[[Any], Any]] = _extend.lower_cast
_type: Callable[..., Callable[[Any], Any]] = _extend.type_callable


class _Quad(types.Type):
    """numba's type for four floats, integers or booleans in one register."""

    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"quad({element})")


class _Four(types.Type):
    """numba's type for an index that stands for four items in a row."""


_FLOATS, _INTEGERS, _MASK = map(_Quad, (types.float64, types.int64, types.boolean))
_FOUR = _Four("four")
_model = _extend.models.PrimitiveModel
_extend.register_model(_Four)(lambda models, kind: _model(models, kind, cgutils.intp_t))
_extend.register_model(_Quad)(
    lambda known, kind: _model(known, kind, ir.VectorType(known[kind.element].get_value_type(), 4))
)


def _common(*kinds: Any) -> Any:
    """The type of an operation's result: a quad if any operand is one, or else a float."""
    return next((kind for kind in kinds if isinstance(kind, _Quad)), types.float64)


@_lower_cast(types.Number, _Quad)
def _repeat(target: Any, builder: Any, source: Any, kind: Any, value: Any) -> Any:
    value = target.cast(builder, value, source, kind.element)
    result = target.get_value_type(kind)(None)
    for i in range(4):
        result = builder.insert_element(result, value, cgutils.int32_t(i))
    return result


def _as(kind: Any, target: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    return [target.cast(builder, *each, kind) for each in zip(values, kinds, strict=True)]


def _define(operation: Any, instructions: dict[Any, str], *options: str) -> None:
    """Give quads an operator. One with an option is a comparison."""

    def result(a, b):  # type: ignore[no-untyped-def]
        kind = _common(a, b)
        return (_MASK if options else kind) if kind in instructions else None

    def generate(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = _common(*signature.args)
        operands = _as(kind, target, builder, signature.args, values)
        return getattr(builder, instructions[kind])(*options, *operands)

    _type(operation)(lambda _: result)
    for kinds in ((_Quad, _Quad), (_Quad, types.Number), (types.Number, _Quad)):
        _lower(operation, *kinds)(generate)


for _name, _instructions in {
    "add": {_FLOATS: "fadd", _INTEGERS: "add"},
    "sub": {_FLOATS: "fsub"},
    "mul": {_FLOATS: "fmul"},
    "truediv": {_FLOATS: "fdiv"},
    "and": {_INTEGERS: "and_", _MASK: "and_"},
    "or": {_INTEGERS: "or_", _MASK: "or_"},
    "lshift": {_INTEGERS: "shl"},
    "rshift": {_INTEGERS: "ashr"},
}.items():
    _define(getattr(operator, f"__{_name}__"), _instructions)
    _define(getattr(operator, f"__i{_name}__"), _instructions)
for _operation, _symbol in {operator.lt: "<", operator.gt: ">", operator.eq: "=="}.items():
    _define(_operation, {_FLOATS: "fcmp_ordered"}, _symbol)


_type(operator.neg)(lambda _: lambda quad: quad if quad == _FLOATS else None)
_lower(operator.neg, _Quad)(lambda _, builder, __, values: builder.fneg(*values))


@_type(operator.getitem)
def _type_item(_: Any) -> Any:
    return lambda whole, index: _FLOATS if index == _FOUR else getattr(whole, "element", None)


@_type(operator.setitem)
def _type_assignment(_: Any) -> Any:
    return lambda whole, index, value: types.none if index == _FOUR else None


def _pointer(target: Any, builder: Any, kind: Any, array: Any, start: Any) -> Any:
    first = builder.gep(target.make_array(kind)(target, builder, array).data, [start])
    return builder.bitcast(first, target.get_value_type(_FLOATS).as_pointer())


@_lower(operator.getitem, types.Array, _Four)
def _read(target: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_pointer(target, builder, signature.args[0], *values), align=8)


@_lower(operator.setitem, types.Array, _Four, types.Any)
def _write(target: Any, builder: Any, signature: Any, values: Any) -> Any:
    quad = target.cast(builder, values[2], signature.args[2], _FLOATS)
    builder.store(quad, _pointer(target, builder, signature.args[0], *values[:2]), align=8)
    return target.get_dummy_value()


@_lower(operator.getitem, _Quad, types.Integer)
def _element(target: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.extract_element(*values)


@intrinsic
def four(context: Any, start: Any) -> Any:
    """The index of the four items from `start` on."""
    return _FOUR(types.intp), lambda _, __, ___, values: values[0]


@intrinsic
def spread(context: Any, number: Any) -> Any:
    """A quad of one number."""

    def generate(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _repeat(target, builder, number, _FLOATS, values[0])

    return _FLOATS(number), generate


@intrinsic
def where(context: Any, condition: Any, yes: Any, no: Any) -> Any:
    """`yes if condition else no`, for each of four numbers or for one, without a branch."""
    kind = _FLOATS if condition == _MASK else _common(yes, no)

    def generate(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(values[0], *_as(kind, target, builder, (yes, no), values[1:]))

    return kind(condition, yes, no), generate


@intrinsic
def every(context: Any, mask: Any) -> Any:
    """Whether a comparison of quads holds for all four numbers."""
    bits = ir.IntType(4)

    def generate(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.icmp_unsigned("==", builder.bitcast(values[0], bits), bits(0b1111))

    return types.boolean(mask), generate


def _call(name: str, *kinds: Any) -> Any:
    """The signature and the code of one of LLVM's own functions, for floats or for quads."""
    kind = _common(*kinds)

    def generate(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        operand = target.get_value_type(kind)
        suffix = "v4f64" if kind == _FLOATS else "f64"
        c_type = ir.FunctionType(operand, [operand] * len(kinds))
        function = cgutils.get_or_insert_function(builder.module, c_type, f"llvm.{name}.{suffix}")
        return builder.call(function, _as(kind, target, builder, kinds, values))

    return kind(*kinds), generate


def _reinterpret(source: Any, kind: Any) -> Any:
    def generate(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], target.get_value_type(kind))

    return kind(source), generate


fma: Callable[..., Numbers] = intrinsic(lambda context, a, b, c: _call("fma", a, b, c))
"""`a * b + c`, rounded once."""

sqrt = intrinsic(lambda context, numbers: _call("sqrt", numbers))
bits_of = intrinsic(lambda context, quad: _reinterpret(quad, _INTEGERS))
from_bits = intrinsic(lambda context, quad: _reinterpret(quad, _FLOATS))


@also_in_kernels
def whole_quads(count: int) -> int:
    """The count rounded up to a multiple of four."""
    return (count + 3) & -4


def for_quads(*shape: int, dtype: Any = np.float64) -> np.ndarray:
    """Zeros that start on a cache line, with memory behind them for a quad to start at the last."""
    memory = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + 64 + 24, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % 64)


@inlined
def below(start: int, stop: int) -> Any:
    """Which of the four indices from `start` on are below `stop`."""
    return _STEPS[four(0)] < stop - start


@inlined
def filled(array: Any, start: int, filler: float) -> Numbers:
    """`array[four(start)]`, with `filler` past its end. There must be memory to read there."""
    return where(below(start, len(array)), array[four(start)], filler)


@inlined
def larger(a: Numbers, b: Numbers) -> Numbers:
    """The larger of each pair of numbers, or `b` where one is NaN."""
    return where(a > b, a, b)


@inlined
def top(quad: Numbers) -> float:
    """The largest of a quad's four numbers."""
    return float(larger(larger(quad[0], quad[2]), larger(quad[1], quad[3])))


@inlined
def largest(array: Any) -> float:
    """The largest number of a vector. There must be memory to read up to a whole quad."""
    peaks = spread(-np.inf)
    for start in range(0, len(array), 4):
        peaks = larger(filled(array, start, -np.inf), peaks)
    return top(peaks)


@inlined
def across(quad: Numbers) -> float:
    """The sum of its four numbers."""
    return float((quad[0] + quad[2]) + (quad[1] + quad[3]))


@inlined
def summed(array: Any) -> float:
    """The sum of a vector. There must be memory to read up to a whole quad."""
    sums = spread(0.0)
    for start in range(0, len(array), 4):
        sums += filled(array, start, 0.0)
    return across(sums)


@inlined
def index_of_largest(values: Any) -> int:
    """Where a vector has its largest value. The first place, if several are equal."""
    index, peak = 0, values[0]
    for i in range(1, len(values)):
        if values[i] > peak:
            index, peak = i, values[i]
    return index
