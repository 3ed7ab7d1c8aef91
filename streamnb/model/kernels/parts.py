"""Declaring a part of the model by its arrays, so that what is done to all arrays is written once.

A part names each array with its axes. Allocating, copying, checking and renumbering follow from
that, and need to know nothing else about it.
"""

import functools
import math
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from streamnb.native.arrays import Array
from streamnb.native.simd import for_quads

Arrays = dict[str, Array]
"""What a model has learned, by name, with no spare room and nothing that can be derived."""

Lengths = Mapping[str, int]
"""How long each named axis is."""

NOWHERE = -1
"""In place of an index, where there is nothing to point to."""


class Declaration(NamedTuple):
    axes: tuple[str | int, ...]
    dtype: DTypeLike
    least: float
    most: float
    points_to: str | None
    blank: int
    is_averaged: bool
    is_derived: bool

    def shape(self, lengths: Lengths) -> tuple[int, ...]:
        return tuple([lengths[axis] if isinstance(axis, str) else axis for axis in self.axes])


def array(
    *axes: str | int,
    dtype: DTypeLike = np.float64,
    least: float = -math.inf,
    most: float = math.inf,
    points_to: str | None = None,
    blank: int = 0,
    is_averaged: bool = False,
    is_derived: bool = False,
) -> Any:
    """Declare one of a part's arrays.

    Parameters
    ----------
    axes
        Each a name, such as "class", or a fixed length.
    least, most
        The range outside which a snapshot is refused.
    points_to
        The axis that its values are indexes of. They are renumbered with it, and may be NOWHERE.
    blank
        What it holds where nothing has been learned.
    is_averaged
        Whether merged classes average their entries. Otherwise they add them.
    is_derived
        Whether it is worked out on loading, and so is not stored.
    """
    dtype = np.int32 if points_to else dtype
    return Declaration(axes, dtype, least, most, points_to, blank, is_averaged, is_derived)


class Part:
    """Some arrays that belong together. A subclass declares each with `array`."""

    name: ClassVar[str]
    """What its arrays' names start with in a snapshot."""

    def __init__(self, room: Lengths) -> None:
        for name, declared in self.declarations().items():
            shape = declared.shape(room)
            is_read_in_quads = declared.dtype is np.float64 and "class" in declared.axes
            values = for_quads(*shape) if is_read_in_quads else np.zeros(shape, declared.dtype)
            if declared.blank:
                values.fill(declared.blank)
            setattr(self, name, values)

    @classmethod
    @functools.cache
    def declarations(cls) -> dict[str, Declaration]:
        return {name: each for name, each in vars(cls).items() if isinstance(each, Declaration)}

    @classmethod
    @functools.cache
    def stored(cls) -> dict[str, Declaration]:
        """The declarations of the arrays that a snapshot holds, by their names there."""
        declarations = cls.declarations().items()
        return {f"{cls.name}.{name}": each for name, each in declarations if not each.is_derived}

    @classmethod
    def filled(cls, room: Lengths, arrays: Arrays) -> Self:
        """A part with that much room, which starts with the stored arrays."""
        part = cls(room)
        for name, view in part.views(lengths_in(arrays, cls.stored())).items():
            view[...] = arrays[name]
        return part

    @classmethod
    def around(cls, arrays: Arrays) -> Self:
        """Stored arrays as a part's attributes, uncopied. It has no derived ones."""
        part = cls.__new__(cls)
        for name in cls.stored():
            setattr(part, name.rpartition(".")[2], arrays[name])
        return part

    def arrays(self) -> Arrays:
        """The stored arrays, whole and uncopied."""
        return {name: getattr(self, name.rpartition(".")[2]) for name in self.stored()}

    def views(self, lengths: Lengths) -> Arrays:
        """The stretch of each stored array that is in use."""
        arrays = self.arrays()
        for name, declared in self.stored().items():
            arrays[name] = arrays[name][tuple(map(slice, declared.shape(lengths)))]
        return arrays


def lengths_in(arrays: Arrays, declarations: Mapping[str, Declaration]) -> dict[str, int]:
    """The length of each axis, from the first array that has it."""
    lengths: dict[str, int] = {}
    for name, declared in declarations.items():
        for axis, length in zip(declared.axes, arrays[name].shape, strict=True):
            if isinstance(axis, str):
                lengths.setdefault(axis, length)
    return lengths


def check(arrays: Arrays, declarations: Mapping[str, Declaration], known: Lengths) -> None:
    """Raise ValueError unless the arrays are as declared, with the axes' known lengths."""
    lengths = lengths_in(arrays, declarations) | dict(known)
    for name, declared in declarations.items():
        values = arrays[name]
        if values.dtype != declared.dtype or values.shape != declared.shape(lengths):
            raise ValueError(f"{name} has a wrong shape")
        if values.dtype.kind == "f" and not (np.abs(values, dtype=np.float64) < 1e300).all():
            raise ValueError(f"{name} is not finite")
        least, most = declared.least, declared.most
        if declared.points_to:
            least, most = max(least, NOWHERE), lengths[declared.points_to] - 1
        if values.size and not least <= values.min() <= values.max() <= most:
            raise ValueError(f"{name} is out of range")


def renumbered(
    arrays: Arrays,
    declarations: Mapping[str, Declaration],
    axis: str,
    targets: Array,
    length: int,
    shares: Array | None = None,
) -> Arrays:
    """The arrays with each index of an axis moved to its target, or dropped if that is NOWHERE.

    Parameters
    ----------
    length
        The axis's new length. Indexes that nothing moves to are blank.
    shares
        Needed if several indexes have one target: each one's share in the averages.
    """
    result = dict(arrays)
    sources = np.flatnonzero(targets != NOWHERE)
    for name, declared in declarations.items():
        if declared.points_to == axis:
            result[name] = np.append(targets, NOWHERE).astype(np.int32)[result[name]]
        if axis not in declared.axes:
            continue
        old = np.moveaxis(result[name], declared.axes.index(axis), 0)
        new = np.full((length, *old.shape[1:]), declared.blank, old.dtype)
        if shares is None:
            new[targets[sources]] = old[sources]
        else:
            for source in sources:
                new[targets[source]] += old[source] * (
                    shares[source] if declared.is_averaged else 1
                )
        result[name] = np.ascontiguousarray(np.moveaxis(new, 0, declared.axes.index(axis)))
    return result
