"""Laying out each number's bins from the drawn rows, so that units and outliers do not matter."""

import math

from streamnb.model.kernels.parts import NOWHERE
from streamnb.model.kernels.weighted.design import Design
from streamnb.model.kernels.weighted.parts import Sample, Weights
from streamnb.model.kernels.weighted.sampling import span_of
from streamnb.native.arrays import Array
from streamnb.native.jit import entry, inlined, int64, kernel
from streamnb.native.memory import part

COARSE_BINS = 8
_Z_SHARE = 0.7
_TAIL = 0.01
_MOST_Z = 4.0


@entry
def gather_numbers(sample: Sample, design: Design) -> None:
    """Fill `design.numbers`. Its `number_ends` come in as the lanes' starts."""
    for number in design.entries:
        first, end = span_of(sample.number_ends, number)
        for i in range(first, end):
            lane = sample.lanes[i]
            if lane != NOWHERE:
                design.numbers[design.number_ends[lane]] = sample.numbers[i]
                design.number_ends[lane] += 1


@inlined
def _centre_and_spread(ordered: Array) -> tuple[float, float]:
    """The mean and the deviation, with the tails pulled in unless nothing else varies."""
    cut = int64(_TAIL * len(ordered))
    low = ordered[cut]
    high = ordered[len(ordered) - 1 - cut]
    if low == high:
        low = ordered[0]
        high = ordered[len(ordered) - 1]
    mean = square = 0.0
    for x in ordered:
        mean += (min(max(x, low), high) - low) / len(ordered)
    for x in ordered:
        square += ((min(max(x, low), high) - low - mean) / (high - low)) ** 2 / len(ordered)
    return low + mean, (high - low) * math.sqrt(square)


@inlined
def _level(edge: float, rank: float, centre: float, spread: float) -> float:
    """Part z-score, which keeps distances, and part rank, which unfolds a skewed number."""
    z = min(max((edge - centre) / spread, -_MOST_Z), _MOST_Z)
    return _Z_SHARE * z + (1 - _Z_SHARE) * math.sqrt(12) * (rank - 0.5)


@kernel
def _lay_out_lane(design: Design, draft: Weights, lane: int, ordered: Array) -> None:
    """Bins hold equal shares, half of the rows and half of the distinct values.

    So a value that most rows have leaves bins for the others.
    """
    distinct = 1
    for i in range(1, len(ordered)):
        distinct += ordered[i] != ordered[i - 1]
    if distinct == 1:
        draft.bins[lane] = 0
        return
    centre, spread = _centre_and_spread(ordered)
    first = int64(draft.first_bins[lane])
    most = draft.bins[lane]
    bin = first - 1
    last_part = -1
    start = seen = 0
    while start < len(ordered):
        x = ordered[start]
        stop = start + 1
        while stop < len(ordered) and ordered[stop] == x:
            stop += 1
        place = 0.25 * (start + stop) / len(ordered) + 0.5 * (seen + 0.5) / distinct
        this_part = seen if distinct <= most else int64(place * most)
        if this_part != last_part:
            bin = bin + 1
            last_part = this_part
            # Between values, so that rounding does not decide. The first has none below it.
            gap = x - ordered[start - 1] if start else ordered[stop] - x
            edge = x - gap / 2
            draft.edges[bin] = edge if not start or edge > ordered[start - 1] else x
            draft.levels[bin] = _level(edge, start / len(ordered), centre, spread)
            design.coarse_bins[bin] = design.first_coarse_bins[lane] + int64(place * COARSE_BINS)
        start = stop
        seen = seen + 1
    draft.bins[lane] = bin + 1 - first
    top = 2 * ordered[len(ordered) - 1] - draft.edges[bin]
    top_level = _level(top, 1.0, centre, spread)
    for each in range(first, bin + 1):
        next_edge = draft.edges[each + 1] if each < bin else top
        next_level = draft.levels[each + 1] if each < bin else top_level
        width = max(next_edge - draft.edges[each], 1e-200)
        draft.level_slopes[each] = (next_level - draft.levels[each]) / width


@inlined
def lay_out_bins(design: Design, draft: Weights) -> None:
    """`draft.bins` come in as the most that each lane may have. `design.numbers` are sorted."""
    for lane in range(len(design.number_ends)):
        if draft.bins[lane]:
            start, end = span_of(design.number_ends, lane)
            _lay_out_lane(design, draft, lane, part(design.numbers, start, end))
