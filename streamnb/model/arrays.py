"""What a model has learned, as named arrays: out of the kernels' state, back in, and renumbered."""

from typing import NamedTuple, Self

import numpy as np

from streamnb.model.kernels import parts
from streamnb.model.kernels.bulk import absorb
from streamnb.model.kernels.parts import NOWHERE
from streamnb.model.kernels.parts import Arrays as Arrays
from streamnb.model.kernels.state import Size, State, counting_parts, declarations_for
from streamnb.model.options import Options
from streamnb.model.weighted import changes, storing
from streamnb.native.arguments import by_address
from streamnb.native.arrays import Array


class Counters(NamedTuple):
    """The state's scalars that are stored, in the array "counters". `layout.py` explains them."""

    rows: float
    unlearned: float
    clock: float
    scale: float
    faded_rows: float

    @classmethod
    def of(cls, arrays: Arrays) -> Self:
        """Read them from a model's arrays."""
        return cls(*arrays["counters"].tolist())

    def to_arrays(self) -> Arrays:
        """The one array that they are stored in."""
        return {"counters": np.array(self, np.float64)}


def size_of(arrays: Arrays) -> Size:
    """How many classes, features and values the arrays have."""
    names = "class_weights", "moments", "totals", "counts", "value_text"
    return Size(*(len(arrays[name]) for name in names))


def size_in_use(state: State) -> Size:
    """The same for a state, including the values that it has dropped."""
    s = state.scalars[0]
    return Size(*(int(s[name]) for name in ("classes", "lanes", "fields", "slots", "text_used")))


def copy_out(state: State, options: Options) -> Arrays:
    """Copies of all that the state has learned, without the values that it has dropped."""
    s = state.scalars[0]
    lengths = size_in_use(state).by_axis()
    arrays = Counters(*(s[name] for name in Counters._fields)).to_arrays()
    for part in counting_parts(options):
        arrays |= getattr(state, part.name).copy_out(lengths)
    if options.weighted:
        arrays |= storing.copy_out(state, lengths)
    return keep_values(arrays, options, arrays["value_fields"] >= 0)


def copy_in(state: State, options: Options, arrays: Arrays) -> None:
    """Fill a new state that is large enough and has its settings."""
    s = state.scalars[0]
    s["classes"], s["lanes"], s["fields"], *_ = size_of(arrays)
    for name, value in Counters.of(arrays)._asdict().items():
        s[name] = value
    for part in counting_parts(options):
        getattr(state, part.name).copy_in(arrays)
    add_values(state, arrays, arrays["value_fields"])
    if options.weighted:
        storing.copy_in(state, arrays)


def add_values(state: State, arrays: Arrays, fields: Array) -> Array:
    """Put the values of `arrays` into the vocabulary under `fields`, and give their slots."""
    slots = np.zeros(len(fields), np.int64)
    if len(slots):
        # Copies, as a read-only array would be another type to compile for.
        text = np.array(arrays["value_text"])
        lengths = np.array(arrays["value_lengths"])
        absorb(by_address(state), text, lengths, fields.astype(np.int32), slots)
    return slots


def keep_only(arrays: Arrays, options: Options, axis: str, is_kept: Array) -> Arrays:
    """The arrays without the lanes, fields or slots where `is_kept` is False."""
    targets = np.where(is_kept, np.cumsum(is_kept) - 1, NOWHERE)
    arrays = parts.renumbered(arrays, declarations_for(options), axis, targets, int(is_kept.sum()))
    return changes.without_lost_items(arrays) if options.weighted else arrays


def keep_values(arrays: Arrays, options: Options, is_kept: Array) -> Arrays:
    """The arrays without some slots, and without their text."""
    if is_kept.all():
        return arrays
    text = arrays["value_text"][np.repeat(is_kept, arrays["value_lengths"])]
    return keep_only(arrays, options, "slot", is_kept) | {"value_text": text}


def faded_rows(arrays: Arrays, fades: bool) -> Array:
    """How many rows each class has had, less what has faded of them."""
    if not fades:
        return arrays["class_rows"]
    weights = arrays["class_weights"]
    rows: Array = weights * (Counters.of(arrays).faded_rows / (weights.sum() or 1))
    return rows
