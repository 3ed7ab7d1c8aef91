"""Allocating the kernels' arrays, and copying what was learned out of them and back in."""

import math
import secrets
from typing import Any, NamedTuple, get_args

import numpy as np

from streamnb.model.kernels import layout
from streamnb.model.kernels.bulk import absorb
from streamnb.model.kernels.layout import (
    FIRST_NUMBER,
    FIRST_SLOT_CELL,
    LANES,
    MOMENT_NAMES,
    PAIRS,
    TERMS_PER_FEATURE,
    TOUCHED,
    Array,
    State,
)
from streamnb.model.kernels.native.arguments import by_address
from streamnb.model.kernels.native.simd import whole_quads
from streamnb.model.options import Options, TextModel

Arrays = dict[str, Array]
"""What a model has learned, with no spare room and nothing that can be derived."""

COUNTERS = ("rows", "unlearned", "clock", "scale", "faded_rows")
_BY_SLOT = "counts", "value_fields", "value_lengths", "weighted.slot_cells", "weighted.slot_usage"


class Size(NamedTuple):
    classes: int = 0
    lanes: int = 0
    fields: int = 0
    slots: int = 0
    text: int = 0

    @classmethod
    def of(cls, arrays: Arrays) -> "Size":
        names = "class_weights", "moments", "totals", "counts", "value_text"
        return cls(*(len(arrays[name]) for name in names))


def room_of(state: State) -> Size:
    v, lanes = state.vocabulary, int(state.scalars["lane_room"][0])
    return Size(len(state.class_weights), lanes, len(v.fields), len(v.values), len(v.text))


def _for_quads(*shape: int, dtype: Any = np.float64) -> Array:
    """Zeros that start on a cache line, with memory behind them for a quad to start at the last."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64 + 24, np.uint8)
    start = -memory.ctypes.data % 64
    return np.ndarray(shape, dtype, memory, start)


def new_scores(rows: int, classes: int, notes: int = 0) -> layout.Scores:
    values = np.empty(rows * classes + 3)[:-3].reshape(rows, classes)
    return layout.Scores(values, np.empty(rows, np.int32), np.empty((notes, 2), np.int64))


def new_scratch(room: Size, options: Options, cells: int) -> dict[str, Any]:
    """The state's `scratch` and `work`, for rows of up to this many cells."""
    classes, known = room.classes, min(cells, room.slots)
    features = 2 * max(room.lanes, room.fields) if options.weighted else 0
    terms = PAIRS + TERMS_PER_FEATURE * features + known if options.weighted else 0
    scratch = layout.Scratch(
        numbers=np.zeros(cells),
        lanes=np.zeros(cells, np.int32),
        cells=np.zeros(cells, layout.CELL),
        spans=np.zeros(cells, layout.SPAN),
        vectors=_for_quads(4, whole_quads(classes)),
        tile=layout.Tile(
            np.zeros((min(cells, room.fields), layout.TILE), np.int32),
            *_for_quads(2, layout.TILE * whole_quads(classes)),
        ),
    )
    work = layout.Work(
        contributions=np.zeros(
            (FIRST_NUMBER + min(cells, room.lanes + room.fields) + known, classes)
        ),
        **{name: _for_quads(classes) for name in ("scores", "proba", "prior", "parent", "error")},
        present=np.zeros(features, np.int64),
        features=np.zeros(features, layout.NOTED),
        terms=np.zeros(terms, layout.TERM),
        evidence=np.zeros((terms, classes)),
        ratios=np.zeros(whole_quads(TERMS_PER_FEATURE * features * classes)),
        slopes=np.zeros(terms),
        visits=np.zeros(terms + 2 * PAIRS, layout.VISIT),
        pooled=np.zeros((2, whole_quads(room.lanes) if options.weighted else 0)),
        steps=np.zeros((2, whole_quads(terms + 2 * PAIRS))),
    )
    return {"scratch": scratch, "work": work}


def _term_count(size: Size) -> int:
    return PAIRS + TERMS_PER_FEATURE * 2 * max(size.lanes, size.fields)


def _new_weights(room: Size, weighted: bool) -> layout.Weights:
    cells, lanes = (FIRST_SLOT_CELL + room.slots, room.lanes) if weighted else (0, 0)
    return layout.Weights(
        cells=np.zeros((cells, room.classes, 3)),
        usage=np.zeros((cells, 2)),
        terms=np.zeros((_term_count(room) if weighted else 0, 2)),
        slopes=np.zeros((lanes, room.classes, 2)),
        sharpness=np.zeros(2),
        anchors=np.zeros((lanes, layout.ANCHORS)),
        anchored=np.zeros(lanes, np.int64),
        pairs=np.zeros((PAIRS, 3), np.int64),
        gains=np.zeros(PAIRS),
        clock=np.zeros(2, np.int64),
        log_weight=np.zeros(1),
    )


def allocate(room: Size, options: Options) -> State:
    classes, lanes, fields, slots, text = room
    bernoulli = options.text_model == "bernoulli"
    absent = fields if bernoulli else 0
    moments = _for_quads(-(-lanes // LANES) + 1, classes, dtype=layout.MOMENTS)
    state = State(
        scalars=np.zeros(1, layout.SCALARS),
        class_weights=_for_quads(classes),
        priors=_for_quads(classes),
        costs=np.zeros((classes, classes) if options.costs else (0, 0)),
        gaussians=layout.Gaussians(
            moments=moments,
            grids=moments.view(np.float64).reshape(*moments.shape, len(MOMENT_NAMES), LANES),
            curves=_for_quads(whole_quads(classes) // 4, whole_quads(lanes), dtype=layout.CURVES),
            fits=np.zeros(whole_quads(lanes) // 4, layout.FIT),
        ),
        vocabulary=layout.Vocabulary(
            values=np.zeros(slots, layout.VALUE),
            text=np.zeros(text, np.uint8),
            buckets=np.zeros(2 << max(slots, 1024).bit_length(), np.int32),
            fields=np.zeros(fields, layout.FIELD),
        ),
        counts=layout.Counts(_for_quads(slots, classes), _for_quads(fields, classes)),
        absences=layout.Absences(
            documents=_for_quads(absent, classes),
            powers=np.zeros((absent, classes, layout.POWERS)),
            cached=np.zeros((absent, classes, 2)),
            heavy=np.zeros(slots if bernoulli else 0, np.int32),
        ),
        weights=_new_weights(room, options.weighted),
        **new_scratch(room, options, 64),
    )
    s = state.scalars[0]
    s["scale"], s["era"], s["lane_room"], s["salt"] = 1, 1, lanes, secrets.randbits(60)
    s["alpha"], s["ddof"], s["half_life"] = options.alpha, options.ddof, options.half_life or 0
    s["text_model"] = get_args(TextModel).index(options.text_model)
    s["weighted"], s["fixed_priors"] = options.weighted, bool(options.priors)
    s["min_confidence"] = options.min_confidence
    s["max_values"], s["max_bytes"] = options.limits.values, options.limits.model_bytes
    return state


def _in_use(state: State, size: Size) -> Arrays:
    """Views of the arrays that are copied as they are."""
    classes, lanes, fields, slots, _ = size
    w, by_slot = state.weights, slice(FIRST_SLOT_CELL, FIRST_SLOT_CELL + slots)
    weighted = {
        "weighted.slot_cells": w.cells[by_slot, :classes],
        "weighted.slot_usage": w.usage[by_slot],
        "weighted.terms": w.terms[: _term_count(size)],
        "weighted.slopes": w.slopes[:lanes, :classes],
        "weighted.anchors": w.anchors[:lanes],
        "weighted.anchored": w.anchored[:lanes],
        **{
            f"weighted.{name}": getattr(w, name)
            for name in ("sharpness", "pairs", "gains", "clock", "log_weight")
        },
    }
    plain = {
        "class_weights": state.class_weights[:classes],
        "counts": state.counts.values[:slots, :classes],
        "totals": state.counts.totals[:fields, :classes],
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
    size = Size(*(int(s[name]) for name in ("classes", "lanes", "fields", "slots", "text_used")))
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
    return (
        arrays
        | {name: arrays[name][kept] for name in _BY_SLOT if name in arrays}
        | {"value_text": text}
    )


def copy_in(state: State, arrays: Arrays) -> None:
    """Fill a new state that is large enough and has its settings."""
    s, size = state.scalars[0], Size.of(arrays)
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
    state = allocate(size, options)
    names = "classes", "lanes", "fields", "slots", "text_used"
    for name, count in zip(names, size, strict=True):
        state.scalars[name] = count
    return copy_out(state)
