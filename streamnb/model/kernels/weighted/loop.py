"""The weighted model's way with one row."""

import math

from streamnb.model.kernels.fading import scale_at, tick
from streamnb.model.kernels.layout import LEARN, PREDICT, Scores
from streamnb.model.kernels.likelihoods import likelihoods_at
from streamnb.model.kernels.loading import LoadedRow
from streamnb.model.kernels.loop import NEEDS_FIT, NEEDS_SAMPLE_ROOM, compile_loop, row_counter
from streamnb.model.kernels.scoring import finish_scores, start_scores
from streamnb.model.kernels.state import State
from streamnb.model.kernels.statistics.all import STATISTICS
from streamnb.model.kernels.weighted import sampling, shares, trail
from streamnb.model.kernels.weighted.hashing import fingerprint_of
from streamnb.model.kernels.weighted.terms import weigh
from streamnb.native.arrays import Record
from streamnb.native.jit import inlined

_count_row = row_counter(STATISTICS)


@inlined
def _learn(state: State, s: Record, row: LoadedRow) -> None:
    scale = scale_at(s, s.clock + 1)
    _count_row(state, s, row, row.weight * scale)
    fingerprint = fingerprint_of(state, row)
    sampling.offer(state, s, row, fingerprint, scale)  # With recent counts that lack the row.
    trail.note_ids(state, row, fingerprint)
    shares.note_label(state, s, row, fingerprint)
    if s.half_life:
        tick(state, s)


@inlined
def _visit(state: State, s: Record, row: LoadedRow, steps: int, out: Scores) -> int:
    if sampling.is_fit_due(state.sample, s):
        return NEEDS_FIT
    if steps & LEARN and not sampling.has_room(state.sample, s, row):
        return NEEDS_SAMPLE_ROOM
    each = likelihoods_at(state, 0, s.classes)
    if steps & PREDICT and start_scores(state, s, each, out):
        weigh(state, s, row, each.logs)
        for c in range(s.classes):
            each.factors[c] = 1.0
            if not state.classes.weights[c]:
                each.logs[c] = -math.inf
        finish_scores(state, s, row, each, 0.0, steps, out)
    if steps & LEARN:
        _learn(state, s, row)
    return 0


loop = compile_loop("weighted_loop", _visit)
