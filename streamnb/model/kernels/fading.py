"""The half-life, at constant cost per row.

Old counts are left alone and each new row weighs a little more (`scale`). Every few half-lives
one sweep divides everything by a power of two, which is exact, and drops what has faded.
"""

from streamnb.model.kernels.state import State
from streamnb.model.kernels.statistics.all import STATISTICS
from streamnb.model.kernels.statistics.steps import in_turn
from streamnb.model.kernels.weighted import sampling
from streamnb.model.values import HALF_LIVES_KEPT
from streamnb.native.arrays import Record
from streamnb.native.jit import inlined, kernel
from streamnb.native.simd import summed

HALF_LIVES_PER_SWEEP = 4

_fade = in_turn([each.fade for each in STATISTICS])


@inlined
def _sweeps(s: Record, clock: int) -> float:
    return float(clock // (HALF_LIVES_PER_SWEEP * s.half_life))


@inlined
def scale_at(s: Record, clock: int) -> float:
    """What a weight of 1, learned at that tick of the clock, is stored as now."""
    if not s.half_life:
        return 1.0
    return float(2.0 ** (clock / s.half_life - HALF_LIVES_PER_SWEEP * _sweeps(s, s.clock)))


@inlined
def tick(state: State, s: Record) -> None:
    """Make the row just counted the newest."""
    s.faded_rows += scale_at(s, s.clock + 1)
    s.clock += 1
    s.moments_version += 1
    if _sweeps(s, s.clock) > _sweeps(s, s.clock - 1):
        weight = summed(state.classes.weights)
        rescale(state, s, 2.0**-HALF_LIVES_PER_SWEEP, weight / s.faded_rows * 2.0**-HALF_LIVES_KEPT)
    s.scale = scale_at(s, s.clock)


@kernel
def rescale(state: State, s: Record, factor: float, floor: float) -> None:
    """Multiply every weight by `factor`, and drop whatever is left below `floor`."""
    s.faded_rows *= factor
    for c in range(s.classes):
        weight = state.classes.weights[c] * factor
        state.classes.weights[c] = weight if weight >= floor else 0.0
    _fade(state, s, factor, floor)
    if s.weighted:
        sampling.fade(state.sample, factor)
