"""Declaring a part of the model by its arrays, so that what is done to all arrays is written once.

A part names each array with its axes. Allocating, copying, checking and renumbering follow from
that, and need to know nothing else about it.
"""

import collections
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


SUMMED, AVERAGED, BY_PART = "summed", "averaged", "by part"
"""How entries of two classes, or two models, become one. BY_PART leaves it to `Part.merge`."""


class Declaration(NamedTuple):
    """What `array` was told about one array."""

    axes: tuple[str | int, ...]
    dtype: DTypeLike
    least: float
    most: float
    points_to: str | None
    blank: int
    merging: str
    is_derived: bool
    is_limited: bool
    stored_as: str

    def shape(self, lengths: Lengths) -> tuple[int, ...]:
        """Its shape where the named axes have these lengths."""
        return tuple([lengths[axis] if isinstance(axis, str) else axis for axis in self.axes])


def array(
    *axes: str | int,
    dtype: DTypeLike = np.float64,
    least: float = -math.inf,
    most: float = math.inf,
    points_to: str | None = None,
    blank: int = 0,
    merging: str = SUMMED,
    is_derived: bool = False,
    is_limited: bool = True,
    stored_as: str = "",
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
    merging
        SUMMED, AVERAGED or BY_PART.
    is_derived
        Whether it is worked out on loading, and so is not stored.
    is_limited
        Whether it counts towards `limits.model_bytes`.
    stored_as
        Its name in a snapshot, unless that is the part's prefix and its own name.
    """
    dtype = np.int32 if points_to else dtype
    return Declaration(
        axes, dtype, least, most, points_to, blank, merging, is_derived, is_limited, stored_as
    )


class Part:
    """Some arrays that belong together. A subclass declares each with `array`."""

    name: ClassVar[str]
    """The attribute of the state that holds it."""
    prefix: ClassVar[str]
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
        """All of its arrays, by attribute."""
        return {name: each for name, each in vars(cls).items() if isinstance(each, Declaration)}

    @classmethod
    @functools.cache
    def attributes(cls) -> dict[str, str]:
        """The attribute of each array that a snapshot holds, by its name there."""
        return {
            each.stored_as or cls.prefix + name: name
            for name, each in cls.declarations().items()
            if not each.is_derived
        }

    @classmethod
    @functools.cache
    def stored(cls) -> dict[str, Declaration]:
        """The declarations of those arrays, by the same names."""
        return {name: cls.declarations()[each] for name, each in cls.attributes().items()}

    @classmethod
    def filled(cls, room: Lengths, arrays: Arrays) -> Self:
        """A part with that much room, which starts with the stored arrays."""
        part = cls(room)
        part.copy_in(arrays)
        return part

    @classmethod
    def around(cls, arrays: Arrays) -> Self:
        """Stored arrays as a part's attributes, uncopied. It has no derived ones."""
        part = cls.__new__(cls)
        for name, attribute in cls.attributes().items():
            setattr(part, attribute, arrays[name])
        return part

    def arrays(self) -> Arrays:
        """The stored arrays, whole and uncopied."""
        return {name: getattr(self, each) for name, each in self.attributes().items()}

    def views(self, lengths: Lengths) -> Arrays:
        """The stretch of each stored array that is in use."""
        arrays = self.arrays()
        for name, declared in self.stored().items():
            arrays[name] = arrays[name][tuple(map(slice, declared.shape(lengths)))]
        return arrays

    def copy_out(self, lengths: Lengths) -> Arrays:
        """Copies of what is in use, as it is stored."""
        return {name: view.copy() for name, view in self.views(lengths).items()}

    def copy_in(self, arrays: Arrays) -> None:
        """Fill a new part from stored arrays."""
        for name, view in self.views(lengths_in(arrays, self.stored())).items():
            view[...] = arrays[name]

    def add(self, arrays: Arrays, places: Mapping[str, Array]) -> None:
        """Add another model's stored arrays. `places` says where its indexes go, axis by axis."""
        shares_a_class = len(np.unique(places["class"])) < len(places["class"])
        for name, declared in self.stored().items():
            if declared.merging != SUMMED:
                continue
            index = np.ix_(*[places[axis] for axis in declared.axes if isinstance(axis, str)])
            if shares_a_class:  # Then += would add just one of them.
                np.add.at(self.arrays()[name], index, arrays[name])
            else:
                self.arrays()[name][index] += arrays[name]
        self.merge(arrays, places)

    def merge(self, arrays: Arrays, places: Mapping[str, Array]) -> None:
        """The same for the arrays that merge BY_PART. A class's place may be shared, or NOWHERE."""


def bytes_by_axes(declarations: Mapping[str, Declaration]) -> collections.Counter[tuple[str, ...]]:
    """For each combination of named axes, what one more index on all of them costs."""
    costs: collections.Counter[tuple[str, ...]] = collections.Counter()
    for declared in declarations.values():
        named = tuple(axis for axis in declared.axes if isinstance(axis, str))
        fixed = math.prod(axis for axis in declared.axes if isinstance(axis, int))
        if declared.is_limited:
            costs[named] += fixed * np.dtype(declared.dtype).itemsize
    return costs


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
        least = declared.least
        most = declared.most
        if declared.points_to:
            least = max(least, NOWHERE)
            most = lengths[declared.points_to] - 1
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
        Needed if several indexes have one target: each one's share in the averages. Arrays that
        merge BY_PART are then left blank.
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
        elif declared.merging != BY_PART:
            for source in sources:
                share = shares[source] if declared.merging == AVERAGED else 1
                new[targets[source]] += old[source] * share
        result[name] = np.ascontiguousarray(np.moveaxis(new, 0, declared.axes.index(axis)))
    return result
