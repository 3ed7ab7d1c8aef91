"""The weighted model's way with one row."""

import math

from streamnb.model.kernels.fading import scale_at
from streamnb.model.kernels.layout import LEARN, PREDICT, PRIOR, Record, Scores
from streamnb.model.kernels.likelihoods import Likelihoods
from streamnb.model.kernels.loading import LoadedRow
from streamnb.model.kernels.loop import compile_loop, count_row, extend, finish_row
from streamnb.model.kernels.native.jit import inlined
from streamnb.model.kernels.scoring import finish_scores, start_scores, vectors_at
from streamnb.model.kernels.state import State
from streamnb.model.kernels.weighted.step import step
from streamnb.model.kernels.weighted.terms import Extent, weigh


@inlined
def _adopt_scores(state: State, s: Record, each: Likelihoods) -> None:
    """The weights are learned under the stream's own prior, for which a fixed one is swapped."""
    work = state.work
    for c in range(len(each.logs)):
        shift = math.log(each.factors[c] / work.prior[c]) if s.fixed_priors else 0.0
        shift = shift if state.class_weights[c] else -math.inf
        each.logs[c], each.factors[c] = work.scores[c] + shift, 1.0
        state.scratch.contributions[PRIOR, c] += shift


@inlined
def _visit(state: State, s: Record, row: LoadedRow, steps: int, out: Scores) -> None:
    extent = weigh(state, s, row) if s.classes else Extent(0, 0, 0, 0, 1.0)
    each = vectors_at(state, 0, s.classes)
    if steps & PREDICT and start_scores(state, s, each, out):
        _adopt_scores(state, s, each)
        finish_scores(state, s, each, 0.0, steps, out)
    if steps & LEARN:
        w = row.weight * scale_at(s, s.clock + 1)
        if extend(s, row):
            extent = weigh(state, s, row)
        step(state, row, extent, s.classes, w)
        count_row(state, s, row, w)
        finish_row(state, s, row, w)


loop = compile_loop("weighted_loop", _visit)
