"""What the live counts say about one number, category or word. Scoring and fitting share it."""

import math
from typing import NamedTuple

from streamnb.model.kernels.elementary import log
from streamnb.model.kernels.layout import LANES
from streamnb.model.kernels.state import State
from streamnb.model.kernels.statistics.curves import pooled
from streamnb.native.arrays import Array, Record
from streamnb.native.jit import inlined
from streamnb.native.memory import part
from streamnb.native.simd import Numbers, four, larger, spread, sqrt, summed, where

_SMOOTHING = 3.0
"""In rows, shared out evenly among the classes."""
_GAUSSIAN_SMOOTHING = 0.8
"""In rows, toward the pooled variance."""
_GAUSSIAN_CLIP = 12.0

GAUSSIAN_START, CATEGORY_START, WORD_START = 0.3, 1.0, 0.45
"""The weights before any fit. The first two are divided by the root of the row's features."""

_WORD_START_BESIDE_VECTOR = 0.1
"""An embedding has most of what the words say, with less noise."""

PRIORS, _WORDS = range(2)


class Pooled(NamedTuple):
    """Four lanes over all classes."""

    mean: Numbers
    unit: Numbers
    """1 / sd, or 0 for a lane that has never varied."""


@inlined
def pooled_lanes(moments: Array, first: int, classes: int) -> Pooled:
    """The four lanes from `first` on."""
    mean, variance = pooled(moments, first, classes)
    return Pooled(mean, where(variance > 0, 1 / sqrt(variance), 0.0))


@inlined
def log_density(
    x: Numbers, n: Numbers, mean: Numbers, m2: Numbers, overall: Pooled, scale: float
) -> Numbers:
    """A class's Gaussian, in pooled standard deviations."""
    smoothing = _GAUSSIAN_SMOOTHING * scale
    gap = (x - where(n > 0, mean, overall.mean)) * overall.unit
    square = where(gap * gap < 1e100, gap * gap, 1e100)
    precision = (n + smoothing) / (m2 * overall.unit * overall.unit + smoothing)
    return where(overall.unit > 0, 0.5 * (log(precision) - square * precision), 0.0)


@inlined
def clipped(density: Numbers, peak: Numbers) -> Numbers:
    """Against the likeliest class, and bounded, as real tails are heavier than a Gaussian's."""
    return larger(density - peak, -_GAUSSIAN_CLIP)


@inlined
def fill_densities(state: State, s: Record, first: int, x: Numbers, overall: Pooled) -> Numbers:
    """Put four lanes' log densities by class into `work.densities`, and give the largest."""
    peak = spread(-math.inf)
    j = four(first & (LANES - 1))
    for c in range(s.classes):
        m = state.gaussians.moments[first // LANES, c]
        density = log_density(x, m.n[j], m.mean[j], m.m2[j], overall, s.scale)
        state.work.densities[c][four(0)] = density
        peak = larger(density, peak)
    return peak


@inlined
def fill_priors(state: State, s: Record) -> None:
    """Fill the row PRIORS of `work.shares`."""
    mass = summed(part(state.classes.weights, 0, s.classes)) + s.classes * s.scale
    for c in range(0, s.classes, 4):
        state.work.shares[PRIORS][four(c)] = (state.classes.weights[four(c)] + s.scale) / mass


@inlined
def fill_shares(state: State, s: Record, field: int) -> int:
    """Gives the row of `work.shares` with each class's share of the field's counts.

    It follows `fill_priors`.
    """
    if not state.vocabulary.fields[field].is_text:
        return PRIORS
    totals = part(state.counts.totals[field], 0, s.classes)
    words = summed(totals) + s.classes * s.scale
    for c in range(0, s.classes, 4):
        state.work.shares[_WORDS][four(c)] = (totals[four(c)] + s.scale) / words
    return _WORDS


@inlined
def smoothing_for(s: Record, row_weight: float) -> float:
    """What `lift` adds to a count, where a row is stored with that weight."""
    return float(_SMOOTHING * row_weight / s.classes)


@inlined
def lift(count: Numbers, total: float, share: Numbers, smoothing: float) -> Numbers:
    """The log of a value's count in a class over what the class's share would give it.

    Both are smoothed alike, so a count of 0 says little where little was to be expected.
    """
    return log((count + smoothing) / (total * share + smoothing))


@inlined
def fill_lifts(lifts: Array, counts: Array, shares: Array, smoothing: float) -> None:
    """`lift` for each class. It writes whole quads."""
    total = summed(counts)
    for c in range(0, len(counts), 4):
        lifts[four(c)] = lift(counts[four(c)], total, shares[four(c)], smoothing)


@inlined
def word_amount(known_words: int) -> float:
    """What each distinct word counts as. Those of a long text repeat each other."""
    return math.sqrt(10 / max(known_words, 1))


@inlined
def word_start(vectors: int) -> float:
    """The words' weight before any fit, in a row with so many vectors."""
    return _WORD_START_BESIDE_VECTOR if vectors else WORD_START


@inlined
def recent_amount(count: float) -> float:
    """What a recent count is as an input. The first few sightings tell the most."""
    return math.log(1 + 2 * count)
