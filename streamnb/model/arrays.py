"""Copying what was learned out of the kernels' state, and back in."""

import numpy as np

from streamnb.model.kernels.bulk import absorb
from streamnb.model.kernels.layout import FIRST_SLOT_CELL, LANES, TOUCHED, Array
from streamnb.model.kernels.native.arguments import by_address
from streamnb.model.kernels.state import Size, State
from streamnb.model.options import Options

Arrays = dict[str, Array]
"""What a model has learned, with no spare room and nothing that can be derived."""

COUNTERS = ("rows", "unlearned", "clock", "scale", "faded_rows")
_SIZES = "classes", "lanes", "fields", "slots", "text_used"
_WHOLE = "sharpness", "pairs", "gains", "clock", "log_weight"
_BY_SLOT = "counts", "value_fields", "value_lengths", "weighted.slot_cells", "weighted.slot_usage"


def size_of(arrays: Arrays) -> Size:
    names = "class_weights", "moments", "totals", "counts", "value_text"
    return Size(*(len(arrays[name]) for name in names))


def _in_use(state: State, size: Size) -> Arrays:
    """Views of the arrays that are copied as they are."""
    classes, lanes, fields, slots, _ = size
    w, by_slot = state.weights, slice(FIRST_SLOT_CELL, FIRST_SLOT_CELL + slots)
    weighted = {
        "weighted.slot_cells": w.cells[by_slot, :classes],
        "weighted.slot_usage": w.usage[by_slot],
        "weighted.terms": w.terms[: size.terms],
        "weighted.slopes": w.slopes[:lanes, :classes],
        "weighted.anchors": w.anchors[:lanes],
        "weighted.anchored": w.anchored[:lanes],
        **{f"weighted.{name}": getattr(w, name) for name in _WHOLE},
    }
    plain = {
        "class_weights": state.class_weights[:classes],
        "counts": state.counts[:slots, :classes],
        "totals": state.totals[:fields, :classes],
        "overflow": state.vocabulary.fields["overflow"][:fields],
        "documents": state.absences.documents[:fields, :classes],
        "powers": state.absences.powers[:fields, :classes],
    }
    return plain | weighted if len(w.cells) else plain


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
    if s["weighted"]:  # Most of the hashed cells are never touched.
        used = np.flatnonzero(state.weights.usage[:FIRST_SLOT_CELL, TOUCHED])
        arrays["weighted.used"], arrays["weighted.usage"] = used, state.weights.usage[used]
        arrays["weighted.cells"] = state.weights.cells[used, : size.classes]
    return keep_values(arrays, values["field"] >= 0)


def keep_values(arrays: Arrays, kept: Array) -> Arrays:
    """The arrays without the slots where `kept` is False."""
    if kept.all():
        return arrays
    text = arrays["value_text"][np.repeat(kept, arrays["value_lengths"])]
    by_slot = {name: arrays[name][kept] for name in _BY_SLOT if name in arrays}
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
    if s["weighted"]:
        state.weights.usage[arrays["weighted.used"]] = arrays["weighted.usage"]
        state.weights.cells[arrays["weighted.used"], : size.classes] = arrays["weighted.cells"]
    add_values(state, arrays, arrays["value_fields"])


def add_values(state: State, arrays: Arrays, fields: Array) -> Array:
    """Put the values of `arrays` into the vocabulary under `fields`, and give their slots."""
    slots = np.zeros(len(fields), np.int64)
    if len(slots):
        text, lengths = (np.array(arrays[name]) for name in ("value_text", "value_lengths"))
        absorb(by_address(state), text, lengths, fields.astype(np.int32), slots)
    return slots


def blank_arrays(size: Size, options: Options) -> Arrays:
    """Arrays of the right names, types and shapes for a model of this size."""
    state = State(size, options)
    for name, count in zip(_SIZES, size, strict=True):
        state.scalars[name] = count
    return copy_out(state)
