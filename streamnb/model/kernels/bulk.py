"""Kernels that work on whole arrays: for loading, growing, merging, checking and gathering."""

import numpy as np

from streamnb.model.kernels.fading import rescale
from streamnb.model.kernels.layout import BERNOULLI, LANES, Array
from streamnb.model.kernels.moments import merge_lane
from streamnb.model.kernels.native.jit import entry
from streamnb.model.kernels.native.memory import load, prefetch
from streamnb.model.kernels.plain.bernoulli import list_if_heavy
from streamnb.model.kernels.state import State
from streamnb.model.kernels.vocabulary import AS_IS, find, insert, key_of


@entry
def absorb(state: State, text: Array, lengths: Array, fields: Array, slots: Array) -> None:
    """Find or insert each of a run of values, and write its slot to `slots`."""
    s, v = state.scalars[0], state.vocabulary
    start = 0
    for i in range(len(fields)):
        key = key_of(s.salt, fields[i], text, start, start + lengths[i], AS_IS)
        slot = find(v, fields[i], text, key)
        slots[i] = slot = slot if slot >= 0 else insert(v, s, fields[i], text, key)
        start += lengths[i]
        if s.text_model == BERNOULLI and v.fields[fields[i]].is_text:
            for label in range(s.classes):
                list_if_heavy(state, s, slot, label)


@entry
def merge_moments(moments: Array, other: Array, lanes: Array, labels: Array) -> None:
    """Pool `other` into `moments`, where its lanes and classes are `lanes` and `labels`."""
    for i in range(len(lanes)):
        for c in range(len(labels)):
            if labels[c] >= 0:
                target = moments[lanes[i] // LANES, labels[c]]
                merge_lane(target, lanes[i] % LANES, other[i // LANES, c], i % LANES)


@entry
def multiply_weights(state: State, factor: float) -> None:
    """Scale all statistics, and work out the totals afresh."""
    s = state.scalars[0]
    s.era += 1
    rescale(state, s, factor, 0.0)


@entry
def any_beyond(numbers: Array, limit: float) -> bool:
    found, length = 0, len(numbers) // 4
    for i in range(length):  # Memory serves four streams faster than one.
        for stream in range(4):
            found += abs(numbers[stream * length + i]) > limit
    for i in range(4 * length, len(numbers)):
        found += abs(numbers[i]) > limit
    return found > 0


@entry
def gather(columns: Array, start: int, matrix: Array) -> None:
    """Fill a matrix from the columns at these addresses, a cache line's width at a time."""
    for left in range(0, len(columns), 8):
        right = min(left + 8, len(columns))
        for row in range(len(matrix)):
            offset = 8 * (start + row)
            if right + (row & 7) < len(columns):
                prefetch(columns[right + (row & 7)] + offset)
            for i in range(left, right):
                matrix[row, i] = load(columns[i] + offset, np.float64)
