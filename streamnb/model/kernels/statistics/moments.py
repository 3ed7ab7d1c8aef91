"""Welford's mean and variance, with compensated power sums from which a value can be taken back.

Running Welford's update backwards cancels: an outlier of 1e12 leaves nothing of the variance. So
each sum is also kept as a total, the total's rounding errors (carry) and the products' (low).
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from streamnb.model.kernels.layout import LANES, MOMENT_NAMES, Table
from streamnb.model.kernels.loading import weight_of
from streamnb.native.arrays import Array, Record
from streamnb.native.jit import entry, inlined, kernel
from streamnb.native.simd import Index, Numbers, fma, four, where

if TYPE_CHECKING:
    from streamnb.model.kernels.statistics.gaussian import Gaussians
EPSILON = 2.0**-52
SLACK = 1e-9
"""The share of a weight by which counts may miss it through rounding."""

_N, _MEAN = map(MOMENT_NAMES.index, ("n", "mean"))


@inlined
def _two_sum(a: Numbers, b: Numbers) -> tuple[Numbers, Numbers]:
    """The rounded sum and its exact error (Knuth)."""
    total = a + b
    virtual = total - a
    return total, (a - (total - virtual)) + (b - virtual)


@inlined
def _accumulate(totals: Array, carries: Array, j: Index, term: Numbers) -> None:
    totals[j], error = _two_sum(totals[j], term)
    carries[j] += error


@inlined
def _add_to_sums(m: Record, j: Index, x: Numbers, w: Numbers) -> None:
    first = w * x
    first_low = fma(w, x, -first)
    second = first * x
    _accumulate(m.n, m.n_carry, j, w)
    _accumulate(m.sum, m.sum_carry, j, first)
    _accumulate(m.squares, m.squares_carry, j, second)
    m.sum_low[j] += first_low
    m.squares_low[j] += fma(first, x, -second) + first_low * x


@inlined
def _add(m: Record, j: Index, number: Numbers, weight: float) -> None:
    """Welford (1962), with West's (1979) weights. A NaN changes nothing."""
    x = where(number == number, number, 0.0)
    w = where(number == number, weight, 0.0)
    before = m.n[j]
    gap = x - m.mean[j]
    _add_to_sums(m, j, x, w)
    step = gap * where(w > 0, w / m.n[j], 0.0)
    m.mean[j] += step
    m.m2[j] += before * gap * step  # Unlike w * gap * (x - mean), it cannot cancel.


@inlined
def starts_quad(lanes: Array, i: int) -> bool:
    """Whether this lane and the next three in the row are one aligned group of four."""
    return bool(i + 3 < len(lanes) and lanes[i + 3] == lanes[i] | 3)


@inlined
def add_numbers(g: Gaussians, lanes: Array, numbers: Array, label: int, w: float) -> None:
    """Learn one row, and mark the curves that go stale."""
    i = 0
    while i < len(lanes):
        lane = lanes[i]
        block = g.moments[lane // LANES, label]
        j = lane & (LANES - 1)
        freshness = g.freshness[lane >> 2]
        freshness.changed = (
            label + 1 if (freshness.changed == 0) | (freshness.changed == label + 1) else -1
        )
        if starts_quad(lanes, i):
            _add(block, four(j), numbers[four(i)], w)
            i += 4
        else:
            _add(block, j, numbers[i], w)
            i += 1


@inlined
def add_columns(g: Gaussians, table: Table, start: int, stop: int) -> None:
    """Learn rows lane by lane, which is far quicker. The caller raises `s.moments_version`."""
    i = 0
    while i < len(table.lanes):
        blocks = g.moments[table.lanes[i] // LANES]
        j = table.lanes[i] & (LANES - 1)
        is_quad = starts_quad(table.lanes, i)
        for row in range(start, stop):
            block = blocks[table.labels[row]]
            numbers = table.numbers[row]
            w = weight_of(table, row)
            if is_quad:
                _add(block, four(j), numbers[four(i)], w)
            else:
                _add(block, j, numbers[i], w)
        i += 4 if is_quad else 1


@inlined
def pool(
    n: Numbers, mean: Numbers, m2: Numbers, other_n: Numbers, other_mean: Numbers, other_m2: Numbers
) -> tuple[Numbers, Numbers, Numbers]:
    """Pool two summaries (Chan, Golub and LeVeque, 1979)."""
    gap = other_mean - mean
    share = where(other_n > 0, other_n / (n + other_n), 0.0)
    return n + other_n, mean + gap * share, m2 + other_m2 + gap * gap * n * share


@kernel
def take_back(m: Record, grid: Array, j: int, x: float, w: float, rows: int) -> bool:
    """Remove a value. Gives False if it cannot have been added; the moments stay usable."""
    # Each of at most `rows` additions may have rounded the carries.
    rounding = EPSILON * (rows + 16)
    m.noise[j] = max(m.noise[j], rounding * abs(m.squares_carry[j]))
    _add_to_sums(m, j, x, -w)
    m.n[j], m.n_carry[j] = n, n_low = _two_sum(m.n[j], m.n_carry[j])
    if n <= w * SLACK:
        was_the_last = abs(x - m.mean[j]) <= SLACK * abs(x) + math.sqrt(m.noise[j] / w)
        grid[:, j].fill(0.0)
        return bool(n >= -w * SLACK and was_the_last)
    total, total_low = _two_sum(m.sum[j], m.sum_carry[j])
    squares, squares_low = _two_sum(m.squares[j], m.squares_carry[j])
    total_low += m.sum_low[j]
    squares_low += m.squares_low[j]
    rough = (total + total_low) / n
    rest = fma(-rough, n, total) + total_low - rough * n_low
    m.mean[j] = mean = rough + rest / n
    m2 = fma(-rough, total, squares) + squares_low - rough * total_low - rest * mean
    noise = m.noise[j] + rounding * (
        abs(m.squares_carry[j]) + 2 * abs(mean * m.sum_carry[j]) + EPSILON * abs(squares)
    )
    m.m2[j] = m2 if m2 > noise else 0.0
    return bool(m2 >= -noise)


@kernel
def scale_moments(grids: Array, factor: float, floor: float) -> None:
    """Multiply all weights by `factor`, and forget moments that then weigh less than `floor`."""
    for block in range(grids.shape[0]):
        for label in range(grids.shape[1]):
            for j in range(LANES):
                moments = grids[block, label, :, j]
                mean = moments[_MEAN]
                for name in range(len(moments)):
                    moments[name] *= factor
                moments[_MEAN] = mean
                if moments[_N] < floor:
                    moments.fill(0.0)


@kernel
def merge_lane(m: Record, j: int, other: Record, k: int) -> None:
    """Pool lane `k` of another block into lane `j` of this one."""
    _, m.mean[j], m.m2[j] = pool(m.n[j], m.mean[j], m.m2[j], other.n[k], other.mean[k], other.m2[k])
    _accumulate(m.n, m.n_carry, j, other.n[k])
    _accumulate(m.sum, m.sum_carry, j, other.sum[k])
    _accumulate(m.squares, m.squares_carry, j, other.squares[k])
    m.n_carry[j] += other.n_carry[k]
    m.sum_carry[j] += other.sum_carry[k]
    m.sum_low[j] += other.sum_low[k]
    m.squares_carry[j] += other.squares_carry[k]
    m.squares_low[j] += other.squares_low[k]
    m.noise[j] += other.noise[k]


@entry
def merge_moments(moments: Array, other: Array, lanes: Array, labels: Array) -> None:
    """Pool `other` into `moments`, where its lanes and classes are `lanes` and `labels`."""
    for i in range(len(lanes)):
        for c in range(len(labels)):
            if labels[c] >= 0:
                target = moments[lanes[i] // LANES, labels[c]]
                merge_lane(target, lanes[i] % LANES, other[i // LANES, c], i % LANES)
