"""Copying what was learned out of the kernels' state, and back in."""

import numpy as np

from streamnb.model.kernels.bulk import absorb
from streamnb.model.kernels.layout import LANES
from streamnb.model.kernels.parts import NOWHERE
from streamnb.model.kernels.parts import Arrays as Arrays
from streamnb.model.kernels.state import Size, State
from streamnb.model.options import Options
from streamnb.model.weighted import changes, storing
from streamnb.native.arguments import by_address
from streamnb.native.arrays import Array

COUNTERS = ("rows", "unlearned", "clock", "scale", "faded_rows")
_SIZES = "classes", "lanes", "fields", "slots", "text_used"
_BY_SLOT = "counts", "value_fields", "value_lengths"


def size_of(arrays: Arrays) -> Size:
    names = "class_weights", "moments", "totals", "counts", "value_text"
    return Size(*(len(arrays[name]) for name in names))


def _in_use(state: State, size: Size) -> Arrays:
    """Views of the arrays that are copied as they are."""
    classes, _, fields, slots, _ = size
    return {
        "class_weights": state.class_weights[:classes],
        "class_rows": state.class_rows[:classes],
        "counts": state.counts[:slots, :classes],
        "totals": state.totals[:fields, :classes],
        "overflow": state.vocabulary.fields["overflow"][:fields],
        "documents": state.absences.documents[:fields, :classes],
        "powers": state.absences.powers[:fields, :classes],
    }


def _moments_by_lane(state: State, size: Size) -> tuple[Array, tuple[Array, Array]]:
    """A view as [block, lane in block, class, name], and the index of the lanes in use."""
    grids = state.gaussians.grids[:, : size.classes]
    return grids.transpose(0, 3, 1, 2), np.divmod(np.arange(size.lanes), LANES)


def copy_out(state: State) -> Arrays:
    s = state.scalars[0]
    size = Size(*(int(s[name]) for name in _SIZES))
    moments, lanes = _moments_by_lane(state, size)
    values = state.vocabulary.values[: size.slots]
    views = _in_use(state, size) | {
        "counters": np.array([s[name] for name in COUNTERS], np.float64),
        # Adding a NaN turns -0.0 into 0.0, and leaving the number out does not.
        "moments": moments[lanes] + 0.0,
        "value_fields": values["field"],
        "value_lengths": values["length"],
        "value_text": state.vocabulary.text[: size.text],
    }
    arrays = {name: view.copy() for name, view in views.items()}
    if s["weighted"]:
        arrays |= storing.copy_out(state, size.by_axis())
    return keep_values(arrays, values["field"] >= 0)


def keep_values(arrays: Arrays, kept: Array) -> Arrays:
    """The arrays without the slots where `kept` is False."""
    if kept.all():
        return arrays
    text = arrays["value_text"][np.repeat(kept, arrays["value_lengths"])]
    if changes.is_weighted(arrays):
        slots = np.where(kept, np.cumsum(kept) - 1, NOWHERE)
        arrays = changes.moved(arrays, "slot", slots, int(kept.sum()))
    by_slot = {name: arrays[name][kept] for name in _BY_SLOT}
    return arrays | by_slot | {"value_text": text}


def copy_in(state: State, arrays: Arrays) -> None:
    """Fill a new state that is large enough and has its settings."""
    s, size = state.scalars[0], size_of(arrays)
    s["classes"], s["lanes"], s["fields"] = size.classes, size.lanes, size.fields
    for name, value in zip(COUNTERS, arrays["counters"], strict=True):
        s[name] = value
    for name, view in _in_use(state, size).items():
        view[...] = arrays[name]
    moments, lanes = _moments_by_lane(state, size)
    moments[lanes] = arrays["moments"]
    add_values(state, arrays, arrays["value_fields"])
    if s["weighted"]:
        storing.copy_in(state, arrays)


def add_values(state: State, arrays: Arrays, fields: Array) -> Array:
    """Put the values of `arrays` into the vocabulary under `fields`, and give their slots."""
    slots = np.zeros(len(fields), np.int64)
    if len(slots):
        text, lengths = (np.array(arrays[name]) for name in ("value_text", "value_lengths"))
        absorb(by_address(state), text, lengths, fields.astype(np.int32), slots)
    return slots


def blank_arrays(size: Size, options: Options) -> Arrays:
    """The counts' arrays, of the right names, types and shapes for a model of this size."""
    state = State(size, options.model_copy(update={"weighted": False}))
    for name, count in zip(_SIZES, size, strict=True):
        state.scalars[name] = count
    return copy_out(state)
