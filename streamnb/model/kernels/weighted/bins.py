"""A number's bins, which are laid out from a dozen of its distinct values, its *anchors*.

So units and offsets do not matter. The first anchors are the first values, which in a sorted
stream are not typical. A sample that does not depend on order replaces them if it disagrees.
"""

import math
from typing import Any

import numpy as np

from streamnb.model.kernels.layout import (
    ANCHORS,
    BIN_CELLS,
    COUNT,
    NOWHERE,
    SEEDS,
    TOUCHED,
    Array,
    Record,
)
from streamnb.model.kernels.loading import LoadedRow
from streamnb.model.kernels.native.jit import inlined, int64, kernel
from streamnb.model.kernels.state import State, Weights, Work

_BINS_PER_SPREAD = 1.5, 24.0
_PAIR_BINS_PER_SPREAD = 1.0, 3.0
CELL_RATE = 0.15
_MOST_DISAGREEMENT = 4.0


@inlined
def mix(a: int, b: int) -> int:
    h: Any = np.uint64(a) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(b) + np.uint64(1)
    h = (h ^ (h >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return int64(h ^ (h >> np.uint64(32)))


@inlined
def _key_of(x: float) -> int:
    return mix(0, np.float64(x + 0.0).view(np.int64))  # type: ignore[arg-type]  # It mends -0.0.


@inlined
def put_visit(work: Work, m: int, cell: int, x: float, rate: float) -> int:
    visit = work.visits[m]
    visit.cell, visit.x, visit.rate = cell, x, rate
    return m + 1


@inlined
def _spread(anchors: Array) -> float:
    return float(anchors[9] - anchors[2])


@inlined
def visit_bins(w: Weights, work: Work, m: int, lane: int, x: float) -> int:
    keys, anchors, seed = work.features[2 * lane].keys, w.anchors[lane], w.seeds[lane]
    if w.anchored[lane] < ANCHORS:  # Until then each value is its own bin.
        keys[0] = keys[1] = key = mix(seed, _key_of(x))
        return put_visit(work, m, key & (BIN_CELLS - 1), 1.0, CELL_RATE)
    u = 2 * (x - anchors[6]) / _spread(anchors)
    if not abs(u) <= 2:  # Bins widen in the tails, so that any range needs few of them.
        u = math.copysign(2 + 2 * math.log(abs(u) / 2 if abs(u) < 1e300 else 1e300), u)
    for level in range(2):  # The odd shift keeps round values off the edges.
        key = 2 * math.floor(u * _BINS_PER_SPREAD[level] + 0.377) + level
        m = put_visit(work, m, mix(seed, key) & (BIN_CELLS - 1), 1.0, CELL_RATE)
        keys[level] = 2 * math.floor(u * _PAIR_BINS_PER_SPREAD[level] + 0.377) + level
    return m


@inlined
def count_bins(w: Weights, visits: Array, label: int, weight: float) -> None:
    for visit in visits:
        if visit.cell < BIN_CELLS:
            w.cells[visit.cell, label, COUNT] += weight
            w.usage[visit.cell, TOUCHED] = 1.0


@inlined
def start_layout(w: Weights, lane: int) -> None:
    """All numbers share the cells, so a layout is left behind by hashing with another seed."""
    w.seeds[lane] = w.clock[SEEDS]
    w.clock[SEEDS] += 1


@kernel
def _recount(state: State, s: Record, lane: int) -> None:
    """Fill a lane's new bins from the rows that are kept."""
    k, w, work = state.kept, state.weights, state.work
    for row in k.rows[: s.kept_rows]:
        for i in range(row.start, row.start + (row.length if row.label >= 0 else 0)):
            if k.places[i] == ~lane:
                visits = work.visits[: visit_bins(w, work, 0, lane, k.values[i])]
                count_bins(w, visits, row.label, row.stored_weight)
            elif k.places[i] != NOWHERE and not ~lane < k.places[i] < 0:
                break


@inlined
def _is_among(values: Array, count: int, x: float) -> bool:
    found = False
    for i in range(ANCHORS):  # All of them, since where to stop could not be foreseen.
        found |= (values[i] == x) & (i < count)
    return found


@kernel
def _add_in_order(values: Array, count: int, x: float) -> None:
    while count > 0 and values[count - 1] > x:
        values[count] = values[count - 1]
        count -= 1
    values[count] = x


@kernel
def _sample(w: Weights, lane: int, x: float) -> None:
    """Keep the distinct values with the least keys (Bar-Yossef and others, 2002)."""
    sample, size = w.samples[lane], w.sampled[lane]
    if size < ANCHORS:
        _add_in_order(sample, size, x)
        w.sampled[lane] += 1
    else:
        out = 0
        for i in range(ANCHORS):
            out = i if _key_of(sample[i]) > _key_of(sample[out]) else out
        for i in range(out, ANCHORS - 1):
            sample[i] = sample[i + 1]
        _add_in_order(sample, ANCHORS - 1, x)
    w.sample_bounds[lane] = -(2**63)
    for value in sample[: w.sampled[lane]]:
        w.sample_bounds[lane] = max(w.sample_bounds[lane], _key_of(value))


@inlined
def _disagree(anchors: Array, sample: Array) -> bool:
    ours, theirs = _spread(anchors), _spread(sample)
    reach = max(ours, theirs, 2 * abs(anchors[6] - sample[6]))
    return reach > _MOST_DISAGREEMENT * min(ours, theirs)


@inlined
def follow_numbers(state: State, s: Record, row: LoadedRow) -> None:
    """Note a row that is counted and kept, and lay out anew the bins that need it."""
    w = state.weights
    for i in range(len(row.lanes)):
        lane, x = int64(row.lanes[i]), row.numbers[i]
        if x != x:
            continue
        anchors, sample = w.anchors[lane], w.samples[lane]
        resampled = w.sampled[lane] < ANCHORS or _key_of(x) < w.sample_bounds[lane]
        resampled = resampled and not _is_among(sample, w.sampled[lane], x)
        if resampled:
            _sample(w, lane, x)
        if w.anchored[lane] < ANCHORS and not _is_among(anchors, w.anchored[lane], x):
            _add_in_order(anchors, w.anchored[lane], x)
            w.anchored[lane] += 1
            if w.anchored[lane] == ANCHORS:
                _recount(state, s, lane)
        elif resampled and w.sampled[lane] == ANCHORS and _disagree(anchors, sample):
            for j in range(ANCHORS):
                anchors[j] = sample[j]
            start_layout(w, lane)
            _recount(state, s, lane)
