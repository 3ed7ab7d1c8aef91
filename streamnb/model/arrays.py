"""Copying what was learned out of the kernels' state, and back in."""

import numpy as np

from streamnb.model.kernels.bulk import absorb
from streamnb.model.kernels.layout import (
    FIRST_SLOT_CELL,
    KEPT_ITEM_BYTES,
    KEPT_ROW_BYTES,
    LANES,
    NOWHERE,
    TOUCHED,
    Array,
)
from streamnb.model.kernels.native.arguments import by_address
from streamnb.model.kernels.state import Size, State
from streamnb.model.kernels.weighted.keeping import list_rows
from streamnb.model.options import Options

Arrays = dict[str, Array]
"""What a model has learned, with no spare room and nothing that can be derived."""

COUNTERS = ("rows", "unlearned", "clock", "scale", "faded_rows")
_SIZES = "classes", "lanes", "fields", "slots", "text_used"
_WHOLE = "sharpness", "pairs", "gains", "clock", "log_weight"
BY_LANE = "anchors", "anchored", "samples", "sampled", "sample_bounds", "seeds"
_ROW_FIGURES = "weight", "stored_weight", "error", "stepped_at"
_PACING = "arrivals", "ahead", "replays", "held", "met"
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
        **{f"weighted.{name}": getattr(w, name)[:lanes] for name in BY_LANE},
        **{f"weighted.{name}": getattr(w, name) for name in _WHOLE},
    }
    plain = {
        "class_weights": state.class_weights[:classes],
        "class_rows": state.class_rows[:classes],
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


def _kept_rows(state: State, classes: int) -> Arrays:
    k, s = state.kept, state.scalars[0]
    rows = k.rows[: s["kept_rows"]]
    arrays = {
        "kept.labels": rows["label"].astype(np.int32),
        "kept.lengths": rows["length"].astype(np.int32),
        "kept.weights": np.column_stack([rows[name] for name in _ROW_FIGURES]),
        "kept.places": k.places[: s["kept_items"]],
        "kept.values": k.values[: s["kept_items"]],
        "kept.pacing": np.column_stack([k.classes[name][:classes] for name in _PACING]),
    }
    return keep_rows(arrays, rows["label"] >= 0)


def keep_rows(arrays: Arrays, kept: Array) -> Arrays:
    """The arrays without the weighted model's rows where `kept` is False."""
    items = np.repeat(kept, arrays["kept.lengths"])
    masks = {"labels": kept, "lengths": kept, "weights": kept, "places": items, "values": items}
    return arrays | {f"kept.{name}": arrays[f"kept.{name}"][mask] for name, mask in masks.items()}


def move_items(arrays: Arrays, which: Array, places: Array) -> Arrays:
    """Give some items of the kept rows new places. Nothing stays of one that goes NOWHERE."""
    moved = arrays["kept.places"].copy()
    moved[which] = places
    values = np.where(moved == NOWHERE, 0.0, arrays["kept.values"])
    return arrays | {"kept.places": moved, "kept.values": values}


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
        arrays |= _kept_rows(state, size.classes)
    return keep_values(arrays, values["field"] >= 0)


def keep_values(arrays: Arrays, kept: Array) -> Arrays:
    """The arrays without the slots where `kept` is False."""
    if kept.all():
        return arrays
    text = arrays["value_text"][np.repeat(kept, arrays["value_lengths"])]
    if (places := arrays.get("kept.places")) is not None:
        slots, are_slots = (
            np.where(kept, np.cumsum(kept) - 1, NOWHERE),
            (places >= 0) & (places < NOWHERE),
        )
        arrays = move_items(arrays, are_slots, slots[places[are_slots]])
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
    if s["weighted"]:
        _copy_rows_in(state, arrays)


def _copy_rows_in(state: State, arrays: Arrays) -> None:
    k, pacing = state.kept, arrays["kept.pacing"]
    for name, column in zip(_PACING, pacing.T, strict=True):
        k.classes[name][: len(pacing)] = column
    sizes = KEPT_ROW_BYTES + KEPT_ITEM_BYTES * arrays["kept.lengths"].astype(np.int64)
    # Under a lower limit than they were kept with, only the latest have room.
    arrays = keep_rows(arrays, np.cumsum(sizes[::-1])[::-1] <= state.scalars["kept_budget"])
    lengths, items = arrays["kept.lengths"], len(arrays["kept.places"])
    rows, state.scalars["kept_rows"] = k.rows[: len(lengths)], len(lengths)
    rows["label"], rows["length"] = arrays["kept.labels"], lengths
    rows["start"] = np.cumsum(lengths) - lengths
    for name, column in zip(_ROW_FIGURES, arrays["kept.weights"].T, strict=True):
        rows[name] = column
    k.places[:items], k.values[:items] = arrays["kept.places"], arrays["kept.values"]
    if len(pacing):
        list_rows(by_address(state))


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
