"""The weighted model's way with one row."""

import math

from streamnb.model.kernels.fading import scale_at
from streamnb.model.kernels.layout import (
    LEARN,
    MAKE_UP,
    OWED,
    PREDICT,
    PRIOR,
    STEPS,
    Record,
    Scores,
)
from streamnb.model.kernels.likelihoods import Likelihoods
from streamnb.model.kernels.loading import LoadedRow
from streamnb.model.kernels.loop import compile_loop, count_row, extend, finish_row
from streamnb.model.kernels.native.jit import inlined, kernel
from streamnb.model.kernels.native.memory import part
from streamnb.model.kernels.scoring import finish_scores, start_scores, vectors_at
from streamnb.model.kernels.state import State
from streamnb.model.kernels.weighted import bins, keeping, pacing
from streamnb.model.kernels.weighted.step import step
from streamnb.model.kernels.weighted.terms import Extent, Own, weigh

_EXTRA_STEPS = 4
_NEW = Own(-1, 0.0)


@inlined
def _adopt_scores(state: State, s: Record, each: Likelihoods) -> None:
    """The weights are learned under the stream's own prior, for which a fixed one is swapped."""
    work = state.work
    for c in range(len(each.logs)):
        shift = math.log(each.factors[c] / work.prior[c]) if s.fixed_priors else 0.0
        shift = shift if state.class_weights[c] else -math.inf
        each.logs[c], each.factors[c] = work.scores[c] + shift, 1.0
        state.scratch.contributions[PRIOR, c] += shift


@kernel
def _catch_up(state: State, s: Record, most: int, must_step: bool) -> None:
    """Take steps on kept rows, for the classes that are behind."""
    k, clock = state.kept, state.weights.clock
    for _ in range(most):
        label = pacing.next_class(part(k.classes, 0, s.classes), s.scale, must_step)
        if label == pacing.NOBODY:
            return
        age = pacing.next_row(k.classes[label], s.scale, bins.mix(label, clock[STEPS]))
        if k.classes[label].count:
            kept = keeping.kept_row(k, label, age)
            row = keeping.load_kept(state, s, kept)
            extent = weigh(state, s, row, Own(label, kept.stored_weight))
            kept.error, kept.stepped_at = step(state, s, row, extent), clock[STEPS]


@inlined
def _learn(state: State, s: Record, row: LoadedRow, extent: Extent) -> None:
    scale, lanes = scale_at(s, s.clock + 1), s.lanes
    if extend(s, row):
        for lane in range(lanes, s.lanes):
            bins.start_layout(state.weights, lane)
        extent = weigh(state, s, row, _NEW)
    hold, w = pacing.note_arrival(state.kept.classes[row.label], scale), row.weight * scale
    error = 0.0 if hold else step(state, s, row, extent)
    bins.count_bins(state.weights, part(state.work.visits, 0, extent.counted_visits), row.label, w)
    count_row(state, s, row, w)
    kept = keeping.keep(state.kept, s, row, w, hold)
    kept.error, kept.stepped_at = error, state.weights.clock[STEPS]
    bins.follow_numbers(state, s, row)
    finish_row(state, s, row, w)
    _catch_up(state, s, _EXTRA_STEPS, False)


@inlined
def _visit(state: State, s: Record, row: LoadedRow, steps: int, out: Scores) -> None:
    extent = weigh(state, s, row, _NEW) if s.classes else Extent(0, 0, 0, 0, 1.0)
    each = vectors_at(state, 0, s.classes)
    if steps & PREDICT and start_scores(state, s, each, out):
        _adopt_scores(state, s, each)
        finish_scores(state, s, each, 0.0, steps, out)
    if steps & LEARN:
        _learn(state, s, row, extent)
    # Not while its class has held rows, which may be as wrong as the one that was unlearned.
    if steps & MAKE_UP and not state.kept.classes[row.label].held:
        _catch_up(state, s, state.weights.clock[OWED], True)
        state.weights.clock[OWED] = 0


loop = compile_loop("weighted_loop", _visit)
