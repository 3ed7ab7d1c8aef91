"""The statistic of continuous features: a Gaussian for each lane and class.

`moments.py` learns their means and variances, and `curves.py` turns those into densities.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from streamnb.model.kernels import layout
from streamnb.model.kernels.layout import FIRST_NUMBER, LANES, MOMENT_NAMES
from streamnb.model.kernels.likelihoods import Likelihoods, likelihoods_at
from streamnb.model.kernels.loading import LoadedRow
from streamnb.model.kernels.parts import BY_PART, Arrays, Lengths, Part, array, lengths_in
from streamnb.model.kernels.statistics import curves, moments
from streamnb.model.kernels.statistics.steps import NO_OBJECTION, NO_SUCH_NUMBER, Statistic
from streamnb.native.arrays import Array, Record
from streamnb.native.jit import inlined, int64
from streamnb.native.simd import for_quads, whole_quads

if TYPE_CHECKING:
    from streamnb.model.kernels.state import State


class Gaussians(Part):
    """In memory the moments lie in blocks of lanes, so that one instruction updates four."""

    name = "gaussians"
    prefix = ""

    moments: Array = array("lane", "class", len(MOMENT_NAMES), merging=BY_PART)

    def __init__(self, room: Lengths) -> None:
        classes = room["class"]
        lanes = whole_quads(room["lane"])
        blocks = -(-lanes // LANES) + 1  # One to spare, for trying out an unlearning.
        self.moments = for_quads(blocks, classes, dtype=layout.MOMENTS)
        shape = blocks, classes, len(MOMENT_NAMES), LANES
        self.grids = self.moments.view(np.float64).reshape(shape)
        """The same memory without the moments' names."""
        self.curves = for_quads(whole_quads(classes) // 4, lanes, dtype=layout.CURVES)
        self.freshness = np.zeros(lanes // 4, layout.FRESHNESS)

    def _by_lane(self, lengths: Lengths) -> tuple[Array, tuple[Array, Array]]:
        """A view as [block, lane in block, class, moment], and the index of the lanes in use."""
        grids = self.grids[:, : lengths["class"]].transpose(0, 3, 1, 2)
        return grids, np.divmod(np.arange(lengths["lane"]), LANES)

    def copy_out(self, lengths: Lengths) -> Arrays:
        grids, lanes = self._by_lane(lengths)
        # Learning a NaN turns -0.0 into 0.0, and leaving the number out does not.
        return {"moments": np.ascontiguousarray(grids[lanes] + 0.0)}

    def copy_in(self, arrays: Arrays) -> None:
        grids, lanes = self._by_lane(lengths_in(arrays, self.stored()))
        grids[lanes] = arrays["moments"]

    def merge(self, arrays: Arrays, places: Mapping[str, Array]) -> None:
        other = self.filled(lengths_in(arrays, self.stored()), arrays)
        moments.merge_moments(self.moments, other.moments, places["lane"], places["class"])


@inlined
def _learn(state: State, s: Record, row: LoadedRow, w: float) -> None:
    moments.add_numbers(state.gaussians, row.lanes, row.numbers, row.label, w)


@inlined
def _score(state: State, s: Record, row: LoadedRow, each: Likelihoods) -> float:
    curves.refresh_curves(state.gaussians, s, row.lanes)
    spare = likelihoods_at(state, 2, s.classes)
    return curves.add_gaussians(state.gaussians, row.lanes, row.numbers, each, spare)


@inlined
def _explain(state: State, s: Record, row: LoadedRow) -> None:
    for i in range(len(row.lanes)):
        logs = state.scratch.contributions[FIRST_NUMBER + i, : s.classes]
        curves.add_gaussian(state.gaussians.curves, row.lanes[i], row.numbers[i], logs)


@inlined
def objection_to(
    state: State, s: Record, lanes: Array, numbers: Array, label: int, w: float
) -> tuple[int, int]:
    """Each number is taken back from a copy of its moments, in the spare block."""
    gaussians = state.gaussians
    trial = gaussians.grids[-1, 0]
    for i in range(len(lanes)):
        lane = int64(lanes[i])
        x = numbers[i]
        real = gaussians.grids[lane // LANES, label]
        for moment in range(len(real)):
            trial[moment, 0] = real[moment, lane % LANES]
        if x == x and not moments.take_back(gaussians.moments[-1, 0], trial, 0, x, w, s.rows):
            return NO_SUCH_NUMBER, lane
    return NO_OBJECTION, 0


@inlined
def take_back(state: State, s: Record, lanes: Array, numbers: Array, label: int, w: float) -> None:
    """Unlearn some of a row's numbers."""
    gaussians = state.gaussians
    for i in range(len(lanes)):
        lane = lanes[i]
        x = numbers[i]
        if x == x:
            block = lane // LANES, label
            grid = gaussians.grids[block]
            moments.take_back(gaussians.moments[block], grid, lane % LANES, x, w, s.rows)


@inlined
def _object_to(state: State, s: Record, row: LoadedRow, w: float) -> tuple[int, int]:
    return objection_to(state, s, row.lanes, row.numbers, row.label, w)


@inlined
def _unlearn(state: State, s: Record, row: LoadedRow, w: float) -> None:
    take_back(state, s, row.lanes, row.numbers, row.label, w)


@inlined
def _fade(state: State, s: Record, factor: float, floor: float) -> None:
    moments.scale_moments(state.gaussians.grids, factor, floor)


STATISTIC = Statistic(
    Gaussians, lambda options: True, _learn, _score, _explain, _object_to, _unlearn, _fade
)
