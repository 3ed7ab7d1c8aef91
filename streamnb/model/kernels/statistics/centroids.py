"""The statistic of vectors: a mean for each class, and one variance that all share.

Each of a vector's numbers has a lane, so `gaussian.py` stores, merges and fades their moments. What
is here only lays them out for scoring. A vector goes by its first lane.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from streamnb.model.kernels.dense import mix_into, squared_distance
from streamnb.model.kernels.layout import LANES
from streamnb.model.kernels.likelihoods import Likelihoods, likelihoods_at
from streamnb.model.kernels.loading import LoadedRow, numbers_of
from streamnb.model.kernels.parts import Lengths, Part, array
from streamnb.model.kernels.statistics import gaussian, moments
from streamnb.model.kernels.statistics.steps import NO_OBJECTION, Statistic
from streamnb.native.arrays import Array, Record
from streamnb.native.jit import inlined, int64, kernel, view
from streamnb.native.memory import part

if TYPE_CHECKING:
    from streamnb.model.kernels.state import State

_FARTHEST = 1e290  # In variances, so that a few such still add up to a float.


class Centroids(Part):
    """Each class's mean vector, and what follows from all of them."""

    name = "centroids"
    prefix = ""

    lanes: Array = array("lane", dtype=np.int32, is_derived=True)
    """Their own numbers."""
    means: Array = array("class", "lane", is_derived=True)
    scatters: Array = array("lane", "class", is_derived=True)
    """The sum of the squared distances from the class's mean."""
    is_fresh: Array = array("lane", "class", dtype=np.uint8, is_derived=True)
    centres: Array = array("lane", is_derived=True)
    """The mean of the means. Classes count alike, or a dominant one would have no direction."""
    reaches: Array = array("lane", "class", is_derived=True)
    """The squared distance of the class's mean from the centre."""
    has_centre: Array = array("lane", dtype=np.uint8, is_derived=True)

    def __init__(self, room: Lengths) -> None:
        super().__init__(room)
        self.lanes[:] = np.arange(room["lane"])


@inlined
def weight_in(state: State, lane: int, label: int) -> float:
    """How much of a class has had the vector."""
    return float(state.gaussians.moments[lane // LANES, label].n[lane % LANES])


@inlined
def _refresh_mean(state: State, first: int, length: int, label: int) -> None:
    scatter = 0.0
    for lane in range(first, first + length):
        block = state.gaussians.moments[lane // LANES, label]
        state.centroids.means[label, lane] = block.mean[lane & (LANES - 1)]
        scatter += block.m2[lane & (LANES - 1)]
    state.centroids.scatters[first, label] = scatter
    state.centroids.is_fresh[first, label] = True
    state.centroids.has_centre[first] = False


@kernel
def fill_distances(state: State, first: int, x: Array, distances: Array) -> int:
    """The squared distance of `x` from each class's mean. Gives how many classes have one."""
    classes = 0
    for c in range(len(distances)):
        if not state.centroids.is_fresh[first, c]:
            _refresh_mean(state, first, len(x), c)
        mean = part(state.centroids.means[c], first, first + len(x))
        distances[c] = squared_distance(x, mean)
        classes += weight_in(state, first, c) > 0
    return classes


@kernel
def refresh_centre(state: State, s: Record, first: int, length: int) -> None:
    """Bring `centres` and `reaches` up to date. It follows `fill_distances`."""
    centroids = state.centroids
    centre = part(centroids.centres, first, first + length)
    if centroids.has_centre[first]:
        return
    centre.fill(0.0)
    so_far = 0
    for c in range(s.classes):
        if weight_in(state, first, c) > 0:
            so_far += 1
            mean = part(centroids.means[c], first, first + length)
            mix_into(centre, 1 - 1 / so_far, mean, 1 / so_far)
    for c in range(s.classes):
        mean = part(centroids.means[c], first, first + length)
        centroids.reaches[first, c] = squared_distance(centre, mean)
    centroids.has_centre[first] = True


@kernel
def fill_in_lacking(state: State, first: int, logs: Array) -> None:
    """Give each class without the vector the others' mean likelihood, which leaves its odds be.

    Any mean that it could borrow would be far from nearly every row, and rule it out.
    """
    peak = -math.inf
    is_any_lacking = False
    for c in range(len(logs)):
        if weight_in(state, first, c) > 0:
            peak = max(peak, logs[c])
        else:
            is_any_lacking = True
    if not is_any_lacking:
        return
    total = weight = 0.0
    for c in range(len(logs)):
        if weight_in(state, first, c) > 0:
            total += weight_in(state, first, c) * math.exp(logs[c] - peak)
            weight += weight_in(state, first, c)
    for c in range(len(logs)):
        if not weight_in(state, first, c) > 0:
            logs[c] = peak + math.log(total / weight)


@inlined
def _variance(state: State, s: Record, first: int, length: int, classes: int) -> float:
    """Within the classes. Where there is none, as with one row of each, that between them."""
    scatter = weight = 0.0
    for c in range(s.classes):
        scatter += state.centroids.scatters[first, c]
        weight += weight_in(state, first, c)
    if scatter > 0:
        return scatter / weight / length
    refresh_centre(state, s, first, length)
    reach = 0.0
    for c in range(s.classes):
        if weight_in(state, first, c) > 0:
            reach += state.centroids.reaches[first, c]
    return reach / classes / length


@kernel
def _fill_logs(state: State, s: Record, vector: Record, logs: Array) -> float:
    """Each class's log density, but for a part that all share, which it gives."""
    classes = fill_distances(state, vector.lane, numbers_of(vector), logs)
    variance = _variance(state, s, vector.lane, vector.length, classes) if classes else 0.0
    if not variance > 0:
        logs.fill(0.0)
        return 0.0
    for c in range(len(logs)):
        logs[c] = -0.5 * min(logs[c] / variance, _FARTHEST)
    fill_in_lacking(state, vector.lane, logs)
    return float(-0.5 * vector.length * math.log(2 * math.pi * variance))


@view
def _lanes_of(state: State, vector: Record) -> Array:
    lanes: Array = part(state.centroids.lanes, vector.lane, vector.lane + vector.length)
    return lanes


@kernel
def _learn_vector(state: State, vector: Record, label: int, w: float) -> None:
    moments.add_numbers(state.gaussians, _lanes_of(state, vector), numbers_of(vector), label, w)
    state.centroids.is_fresh[vector.lane, label] = False


@inlined
def _learn(state: State, s: Record, row: LoadedRow, w: float) -> None:
    for vector in row.vectors:
        _learn_vector(state, vector, row.label, w)


@inlined
def _score(state: State, s: Record, row: LoadedRow, each: Likelihoods) -> float:
    logs = likelihoods_at(state, 2, s.classes).logs
    shared_log = 0.0
    for vector in row.vectors:
        shared_log += _fill_logs(state, s, vector, logs)
        for c in range(s.classes):
            each.logs[c] += logs[c]
    return shared_log


@inlined
def _explain(state: State, s: Record, row: LoadedRow) -> None:
    for vector in row.vectors:
        _fill_logs(state, s, vector, part(state.scratch.contributions[vector.owner], 0, s.classes))


@inlined
def _object_to(state: State, s: Record, row: LoadedRow, w: float) -> tuple[int, int]:
    for vector in row.vectors:
        lanes = _lanes_of(state, vector)
        objection, _ = gaussian.objection_to(state, s, lanes, numbers_of(vector), row.label, w)
        if objection != NO_OBJECTION:
            return objection, int64(vector.lane)
    return NO_OBJECTION, 0


@inlined
def _unlearn(state: State, s: Record, row: LoadedRow, w: float) -> None:
    for vector in row.vectors:
        gaussian.take_back(state, s, _lanes_of(state, vector), numbers_of(vector), row.label, w)
        state.centroids.is_fresh[vector.lane, row.label] = False


@inlined
def _fade(state: State, s: Record, factor: float, floor: float) -> None:
    state.centroids.is_fresh.fill(False)


STATISTIC = Statistic(
    Centroids, lambda options: True, _learn, _score, _explain, _object_to, _unlearn, _fade
)
