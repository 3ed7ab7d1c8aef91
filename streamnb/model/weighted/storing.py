"""Copying the weighted model's parts out of the kernels' state and back in, and checking them."""

import collections
import zlib
from collections.abc import Sequence

import numpy as np

from streamnb.model.kernels.parts import NOWHERE, Arrays, Lengths, lengths_in
from streamnb.model.kernels.state import State
from streamnb.model.kernels.weighted import sampling
from streamnb.model.kernels.weighted.parts import (
    ITEM_AXES,
    STORED_PARTS,
    Sample,
    Seeds,
    Trail,
    Weights,
    Window,
)
from streamnb.native.arguments import by_address
from streamnb.native.arrays import Array
from streamnb.native.jit import call

_MOST_SIGHTINGS = 2**14
_SIGHTING_BYTES = 20


def blank(lengths: Lengths) -> Arrays:
    """The arrays of a model of this size that has sampled and fitted nothing."""
    room = collections.defaultdict(int, lengths)
    return {name: each for part in STORED_PARTS for name, each in part(room).arrays().items()}


def blank_trail(dominant: int = NOWHERE) -> Arrays:
    """The arrays of a trail that has had no row."""
    trail = Trail({"sighting": 0, "slot": 0})
    trail.dominant[0] = dominant
    return trail.arrays()


def item_counts(ends: Array) -> Array:
    """How many items of one axis each entry has."""
    counts = ends.copy()
    counts[1:] -= ends[:-1]
    return counts


def keep_entries(arrays: Arrays, kept: Array) -> Arrays:
    """The arrays without the sample's entries where `kept` is False."""
    if kept.all():
        return arrays
    masks = {"entry": kept}
    ends = {}
    for axis in ITEM_AXES:
        counts = item_counts(arrays[f"sample.{axis}_ends"])
        masks[axis] = np.repeat(kept, counts)
        ends[f"sample.{axis}_ends"] = np.cumsum(counts[kept], dtype=np.int32)
    shortened = {}
    for name, declared in Sample.stored().items():
        axis = str(declared.axes[0])
        if axis in masks:
            shortened[name] = arrays[name][masks[axis]]
    return arrays | shortened | ends


def live_sample(state: State) -> Arrays:
    """Without the entries that are gone. If there are none, these are views."""
    sample = state.sample
    entries = int(sample.entries[0])
    lengths = {"entry": entries, "class": int(state.scalars["classes"][0])}
    for axis in ITEM_AXES:
        lengths[axis] = int(getattr(sample, f"{axis}_ends")[entries - 1]) if entries else 0
    views = sample.views(lengths)
    return keep_entries(views, views["sample.copies"] > 0)


def copy_out(state: State, lengths: Lengths) -> Arrays:
    """Copies of the weighted parts' stored arrays, in a model whose axes have these lengths."""
    views = live_sample(state)
    views |= state.trail.views({"sighting": int(state.trail.sightings[0])})
    views |= state.window.views(lengths)
    views |= state.weights.views(lengths_in(state.weights.arrays(), Weights.stored()) | {**lengths})
    return {name: view.copy() for name, view in views.items()}


def set_sample(state: State, arrays: Arrays) -> None:
    """Give the state a sample with these arrays, and with room to grow by a row and more."""
    used = lengths_in(arrays, Sample.stored())
    s = state.scalars[0]
    cells = len(state.scratch.cells)
    in_a_row = {
        "number": cells,
        "value": cells,
        "vector": state.room.lanes,
        "code": state.room.lanes,
    }
    room = {axis: 2 * used[axis] + 4 * in_a_row[axis] for axis in ITEM_AXES}
    room["entry"] = 2 * used["entry"] + 64
    room["bucket"] = 2 << room["entry"].bit_length()
    state.sample = sample = Sample.filled(room | {"class": state.room.classes}, arrays)
    sample.entries[0] = used["entry"]
    if not used["entry"]:
        return
    if not arrays["sample.fingerprints"].all():
        call(sampling.renew_fingerprints, by_address(state))
    call(sampling.index_entries, by_address(sample), int(s["salt"]))
    if sample.bytes_used[0] > s["sample_bytes"]:  # The limit was lowered, or samples were merged.
        sample.change[0] = sampling.FIT_NOW


def set_trail(state: State, arrays: Arrays) -> None:
    """Give the state a trail with these arrays, or with the latest of them that fit."""
    room = int(state.scalars["reserved_bytes"][0]) // 8 // _SIGHTING_BYTES
    room = min(max(room, 2), _MOST_SIGHTINGS)
    latest = {name: arrays[name][-room:] for name in Trail.stored()}
    state.trail = trail = Trail.filled({"sighting": room, "slot": state.room.slots}, latest)
    slots = latest["trail.slots"]
    weights = latest["trail.weights"]
    trail.sightings[0] = len(slots)
    np.add.at(trail.sums, slots[slots != NOWHERE], weights[slots != NOWHERE])


def set_weights(state: State, arrays: Arrays) -> None:
    """Give the state these weights."""
    room = lengths_in(arrays, Weights.stored()) | state.room.by_axis()
    state.weights = Weights.filled(room, arrays)
    state.make_work()


def copy_in(state: State, arrays: Arrays) -> None:
    """Fill a state that has its vocabulary and its seeds."""
    state.window = Window.filled(state.room.by_axis(), arrays)
    set_trail(state, arrays)
    set_weights(state, arrays)
    set_sample(state, arrays)


def set_seeds(state: State, lanes: Sequence[str], fields: Sequence[str]) -> None:
    """For features of these names, of which the state may know the first."""
    s = state.scalars[0]
    if len(state.seeds.lanes) + len(state.seeds.fields) == 0:
        state.seeds = Seeds(state.room.by_axis())
    for seeds, names, known in (
        (state.seeds.lanes, lanes, s["lanes"]),
        (state.seeds.fields, fields, s["fields"]),
    ):
        seeds[known : len(names)] = [zlib.crc32(name.encode()) << 24 for name in names[known:]]


def bytes_used(state: State) -> int:
    """Beyond what each feature and value costs."""
    weights = state.weights
    classes = int(state.scalars["classes"][0])
    numbers = len(weights.scores) * (classes + 3) + weights.links.size + weights.outputs.size
    trail = _SIGHTING_BYTES * int(state.trail.sightings[0])
    return int(state.sample.bytes_used[0]) + 8 * numbers + trail


def check(arrays: Arrays) -> None:
    """Raise ValueError for arrays that are as declared, yet could lead a kernel astray."""
    sample = Sample.around(arrays)
    weights = Weights.around(arrays)
    lengths = lengths_in(arrays, Sample.stored())
    for axis in ITEM_AXES:
        counts = item_counts(arrays[f"sample.{axis}_ends"])
        if (counts < 0).any() or counts.sum() != lengths[axis]:
            raise ValueError("the sample's rows do not add up")
    code_ends = np.append(0, np.cumsum(sample.vector_lengths))[sample.vector_ends]
    last_lanes = sample.vector_lanes.astype(np.int64) + sample.vector_lengths
    is_past_lanes = (last_lanes > len(weights.radii)) & (sample.vector_lanes != NOWHERE)
    if (code_ends != sample.code_ends).any() or is_past_lanes.any():
        raise ValueError("a sampled vector has a wrong length")
    has_bins = weights.bins > 0
    last_bins = weights.first_bins[has_bins].astype(np.int64) + weights.bins[has_bins]
    if (weights.first_bins[has_bins] < 0).any() or (last_bins > len(weights.scores)).any():
        raise ValueError("a bin is out of range")
    if len(weights.outputs) % 16 or len(weights.links) > len(weights.scores):
        raise ValueError("the hidden layer has a wrong shape")
