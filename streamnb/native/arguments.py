"""Arrays, gathered in objects or named tuples, passed to kernels by address.

numba would take over a microsecond to unpack the state's sixty arrays at each call, and most of
its compile time to hand them from step to step. `by_address` lays them out once, as a row of
words, and in a kernel `state.gaussians.moments` reads just the words of that array.
"""

from array import array
from typing import Any

import numba.extending
import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.np.arrayobj import populate_array

_extend: Any = numba.extending


class _Address(int):
    """The address of a row of words. It keeps the words, and the arrays they point to, alive."""

    members: Any
    words: Any


def _named(members: Any) -> dict[str, Any]:
    return members._asdict() if isinstance(members, tuple) else vars(members)  # type: ignore[attr-defined, no-any-return]


def _words(members: Any) -> list[int]:
    """The layout: an array is its address and then its shape, and an integer is itself."""
    words: list[int] = []
    for member in members:
        if isinstance(member, np.ndarray):
            words += [member.ctypes.data if member.size else 0, *member.shape]
        else:
            words += [member] if isinstance(member, int) else _words(_named(member).values())
    return words


def by_address(members: Any) -> Any:
    """What a kernel takes for an object made of contiguous arrays, integers and such objects."""
    words = array("q", _words([members]))
    address = _Address(words.buffer_info()[0])
    address.members = members
    address.words = words
    return address


class _Members(types.Type):
    """numba's type for the address of one class's members."""

    def __init__(self, example: Any) -> None:
        super().__init__(f"&{type(example).__name__}")
        self.places: dict[str, tuple[int, Any]] = {}
        """Each member's first word, and its type."""
        word = 0
        for name, member in _named(example).items():
            self.places[name] = word, _type_of(member)
            word += len(_words([member]))


_TYPES: dict[type, _Members] = {}


def _type_of(member: Any) -> Any:
    if isinstance(member, np.ndarray):
        return types.Array(numba.from_dtype(member.dtype), member.ndim, "C")
    if isinstance(member, int):
        return types.intp
    if type(member) not in _TYPES:
        _TYPES[type(member)] = _Members(member)
    return _TYPES[type(member)]


_POINTER = cgutils.intp_t.as_pointer()
_extend.typeof_impl.register(_Address)(lambda address, _: _type_of(address.members))
_extend.register_model(_Members)(
    lambda models, kind: _extend.models.PrimitiveModel(models, kind, _POINTER)
)
_extend.unbox(_Members)(
    lambda kind, number, c: _extend.NativeValue(
        c.builder.bitcast(c.pyapi.long_as_voidptr(number), _POINTER)
    )
)


class _TypeOfMember(AttributeTemplate):
    """Tells numba the type of `address.name`."""

    key = _Members

    def generic_resolve(self, kind: _Members, name: str) -> Any:  # type: ignore[override]
        return kind.places[name][1] if name in kind.places else None


def _read_member(target: Any, builder: Any, kind: _Members, address: Any, name: str) -> Any:
    """Generate the code of `address.name`. The words never change, so loads may be hoisted."""
    first, member = kind.places[name]

    def word(index: int) -> Any:
        value = builder.load(builder.gep(address, [cgutils.intp_t(first + index)]))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    if isinstance(member, _Members):
        return builder.gep(address, [cgutils.intp_t(first)])
    if member == types.intp:
        return word(0)
    item = target.get_data_type(member.dtype)
    shape = [word(1 + axis) for axis in range(member.ndim)]
    strides = [cgutils.intp_t(target.get_abi_sizeof(item))]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(length, strides[0]))
    data = builder.inttoptr(word(0), item.as_pointer())
    view = target.make_array(member)(target, builder)
    return populate_array(view, data, shape, strides, strides[-1], None)._getvalue()


_extend.infer_getattr(_TypeOfMember)
_extend.lower_getattr_generic(_Members)(_read_member)
