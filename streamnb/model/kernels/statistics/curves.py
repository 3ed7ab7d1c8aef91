"""The Gaussian term of a continuous feature, from curves that are refreshed when they are stale."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

from streamnb.model.kernels.elementary import split
from streamnb.model.kernels.layout import LANES
from streamnb.model.kernels.likelihoods import Likelihoods, keep_in_range
from streamnb.model.kernels.statistics.moments import EPSILON, pool, starts_quad
from streamnb.native import simd
from streamnb.native.arrays import Array, Record
from streamnb.native.jit import inlined, kernel
from streamnb.native.memory import part
from streamnb.native.simd import Numbers, below, every, four, spread, sqrt, where

if TYPE_CHECKING:
    from streamnb.model.kernels.statistics.gaussian import Gaussians
_LOG_ROOT_TAU = 0.5 * math.log(math.tau)
_LOG_TWO = math.log(2)
LANES_PER_CHECK = 256  # Each factor is below 2, so that their product cannot overflow.
FAR = -1e5
_HUGE = 1e290


class Curve(NamedTuple):
    """A Gaussian, whose density at the mean is `peak_factor * exp(peak_log)`."""

    mean: Numbers
    sharpness: Numbers
    peak_factor: Numbers
    peak_log: Numbers


@inlined
def _variance(n: Numbers, mean: Numbers, m2: Numbers) -> Numbers:
    """Zero where it is undefined or within the rounding error of the mean."""
    variance = m2 / n
    rounding = EPSILON * mean
    return where((n > 0) & (variance > rounding * rounding), variance, 0.0)


@inlined
def pooled(moments: Array, first: int, classes: int) -> tuple[Numbers, Numbers]:
    """Four lanes' means and variances over all classes."""
    n = mean = m2 = spread(0.0)
    for label in range(classes):
        m = moments[first // LANES, label]
        j = four(first & (LANES - 1))
        n, mean, m2 = pool(n, mean, m2, m.n[j], m.mean[j], m.m2[j])
    return mean, _variance(n, mean, m2)


@inlined
def _set_curves(curves: Array, first: int, label: int, mean: Numbers, sd: Numbers) -> None:
    """Four lanes' curves, which for an sd of 0 add nothing.

    The peak density is split at its binary exponent, which needs no logarithm.
    """
    sharpness = 1 / sd
    peak_factor, exponent = split(sharpness)
    peak_log = where(sd > 0, exponent * _LOG_TWO - _LOG_ROOT_TAU, 0.0)
    sharpness = where(sd > 0, sharpness, 0.0)
    for k in range(4):
        curve = curves[label >> 2, first + k]
        c = label & 3
        curve.mean[c] = mean[k]
        curve.sharpness[c] = sharpness[k]
        curve.peak_factor[c] = peak_factor[k]
        curve.peak_log[c] = peak_log[k]


@inlined
def _class_variance(m: Record, s: Record, first: int) -> tuple[Numbers, bool]:
    """Four lanes' variances, and whether all that are in use have one."""
    j = four(first & (LANES - 1))
    variance = _variance(m.n[j] - s.ddof * s.scale, m.mean[j], m.m2[j])
    return variance, every(where(below(first, s.lanes), variance, 1.0) > 0)


@inlined
def _fit_class(g: Gaussians, s: Record, first: int, label: int) -> bool:
    """Fit the textbook curves. Gives False if that is not enough."""
    m = g.moments[first // LANES, label]
    variance, complete = _class_variance(m, s, first)
    _set_curves(g.curves, first, label, m.mean[four(first & (LANES - 1))], sqrt(variance))
    return complete


@kernel
def _fit_all_classes(g: Gaussians, s: Record, first: int) -> None:
    """A class without a variance borrows the pooled one, narrowed by how often it was seen."""
    j = four(first & (LANES - 1))
    freshness = g.freshness[first >> 2]
    mean, variance = pooled(g.moments, first, s.classes)
    freshness.moments_version = s.moments_version
    freshness.textbook = True
    for label in range(s.classes):
        m = g.moments[first // LANES, label]
        own, complete = _class_variance(m, s, first)
        sd = where(own > 0, sqrt(own), sqrt(variance) / (m.n[j] / s.scale + 1))
        centre = where(m.n[j] > 0, m.mean[j], mean)
        _set_curves(g.curves, first, label, centre, where(variance > 0, sd, 0.0))
        freshness.textbook &= complete
    freshness.textbook &= every(where(below(first, s.lanes), variance, 1.0) > 0)


@inlined
def refresh_curves(g: Gaussians, s: Record, lanes: Array) -> None:
    """Bring these lanes' curves up to their moments, for just one class where that is enough."""
    i = 0
    while i < len(lanes):
        freshness = g.freshness[lanes[i] >> 2]
        first = lanes[i] & -4
        i += 4 if starts_quad(lanes, i) else 1
        if freshness.changed or freshness.moments_version != s.moments_version:
            is_one_class_stale = (
                freshness.changed > 0
                and freshness.moments_version == s.moments_version
                and freshness.textbook
            )
            if not (is_one_class_stale and _fit_class(g, s, first, freshness.changed - 1)):
                _fit_all_classes(g, s, first)
            freshness.changed = 0


@inlined
def _curve(curves: Record, j: simd.Index) -> Curve:
    return Curve(curves.mean[j], curves.sharpness[j], curves.peak_factor[j], curves.peak_log[j])


@inlined
def _z(curve: Curve, x: float) -> Numbers:
    return (x - curve.mean) * curve.sharpness


@inlined
def densities(curves: Array, lanes: Array, numbers: Array) -> tuple[Numbers, Numbers]:
    """The log and the factor of four classes' joint densities. A missing value adds nothing."""
    log = spread(0.0)
    factor = spread(1.0)
    for i in range(len(lanes)):
        x = numbers[i]
        if x == x:
            curve = _curve(curves[lanes[i]], four(0))
            z = _z(curve, x)
            log += curve.peak_log - 0.5 * z * z
            factor *= curve.peak_factor
    return log, factor


@inlined
def add_gaussians(
    g: Gaussians, lanes: Array, numbers: Array, each: Likelihoods, spare: Likelihoods
) -> float:
    """Multiply in each class's densities, but for a log that all share, which is returned."""
    shared = 0.0
    for start in range(0, len(lanes), LANES_PER_CHECK):
        stop = min(start + LANES_PER_CHECK, len(lanes))
        some_lanes = part(lanes, start, stop)
        some_numbers = part(numbers, start, stop)
        for c in range(0, len(each.logs), 4):
            j = four(c)
            spare.logs[j], spare.factors[j] = densities(g.curves[c >> 2], some_lanes, some_numbers)
        if simd.largest(spare.logs) > FAR:
            for c in range(0, len(each.logs), 4):
                each.logs[four(c)] += spare.logs[four(c)]
                each.factors[four(c)] *= spare.factors[four(c)]
        else:
            for i in range(len(some_lanes)):
                shared += add_gaussian(g.curves, some_lanes[i], some_numbers[i], each.logs)
        keep_in_range(each)
    return shared


@kernel
def add_gaussian(curves: Array, lane: int, x: float, logs: Array) -> float:
    """One term, against the nearest class. Squared first, far values round to a tie or overflow."""
    if x != x:
        return 0.0
    nearest = _curve(curves[0, lane], 0)
    for c in range(len(logs)):
        curve = _curve(curves[c >> 2, lane], c & 3)
        if abs(_z(curve, x)) < abs(_z(nearest, x)):
            nearest = curve
    z_nearest = _z(nearest, x)
    for c in range(len(logs)):
        curve = _curve(curves[c >> 2, lane], c & 3)
        z = _z(curve, x)
        gap = z - z_nearest
        if abs(gap) < 1e-3 * abs(z):
            sharper = curve.sharpness - nearest.sharpness
            gap = (x - nearest.mean) * sharper + _z(curve, nearest.mean)
        excess = min(max(gap * (z + z_nearest), -_HUGE), _HUGE)
        logs[c] += curve.peak_log + math.log(curve.peak_factor) - 0.5 * excess
    return float(-0.5 * min(z_nearest * z_nearest, _HUGE))
