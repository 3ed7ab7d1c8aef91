"""Kernels that work on whole arrays: for loading, growing, merging, checking and gathering."""

import numpy as np

from streamnb.model import times
from streamnb.model.kernels.fading import rescale
from streamnb.model.kernels.layout import BERNOULLI, LANES
from streamnb.model.kernels.moments import merge_lane
from streamnb.model.kernels.plain.bernoulli import list_if_heavy
from streamnb.model.kernels.state import State
from streamnb.model.kernels.vocabulary import AS_IS, find, insert, key_of
from streamnb.native.arrays import Array
from streamnb.native.jit import entry, inlined
from streamnb.native.memory import load, part, prefetch
from streamnb.native.simd import summed

parts_of_text, parts_of_unix_time = inlined(times.parts_of_text), inlined(times.parts_of_unix_time)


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
        if v.values[slot].is_sentence:
            v.fields[fields[i]].sentences += summed(state.counts[slot])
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


@entry
def split_times(text: Array, offsets: Array, numbers: Array, parts: Array) -> bool:
    """Fill in each string's, or else each number's, hour and weekday. False if one is no time."""
    for i in range(parts.shape[1]):
        if len(offsets):
            is_missing = offsets[i] == offsets[i + 1]
            parts[0, i], parts[1, i] = parts_of_text(part(text, offsets[i], offsets[i + 1]))
        else:
            is_missing = numbers[i] != numbers[i]
            parts[0, i], parts[1, i] = parts_of_unix_time(numbers[i])
        if parts[1, i] == times.NONE and not is_missing:
            return False
    return True
