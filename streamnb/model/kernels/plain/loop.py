"""The plain model's way with one row."""

from collections.abc import Sequence

from streamnb.model.kernels.fading import scale_at, tick
from streamnb.model.kernels.layout import LEARN, PREDICT, Scores
from streamnb.model.kernels.likelihoods import likelihoods_at
from streamnb.model.kernels.loading import LoadedRow
from streamnb.model.kernels.loop import Loop, Visit, compile_loop, row_counter
from streamnb.model.kernels.scoring import finish_scores, start_scores
from streamnb.model.kernels.state import State
from streamnb.model.kernels.statistics import counts, gaussian
from streamnb.model.kernels.statistics.all import STATISTICS
from streamnb.model.kernels.statistics.steps import Statistic, added_up
from streamnb.model.options import Options
from streamnb.native.arrays import Record
from streamnb.native.jit import inlined

_BASIC = gaussian.STATISTIC, counts.STATISTIC


def _visit(statistics: Sequence[Statistic], may_fade: bool) -> Visit:
    score = added_up([each.score for each in statistics])
    count_row = row_counter(statistics)

    @inlined
    def visit(state: State, s: Record, row: LoadedRow, steps: int, out: Scores) -> int:
        each = likelihoods_at(state, 0, s.classes)
        if steps & PREDICT and start_scores(state, s, each, out):
            shared_log = score(state, s, row, each)
            finish_scores(state, s, row, each, shared_log, steps, out)
        if steps & LEARN:
            scale = scale_at(s, s.clock + 1) if may_fade else 1.0
            count_row(state, s, row, row.weight * scale)
            if may_fade and s.half_life:
                tick(state, s)
        return 0

    return visit


_full_loop = compile_loop("plain_loop", _visit(STATISTICS, may_fade=True))
_basic_loop = compile_loop("basic_loop", _visit(_BASIC, may_fade=False))


def loop_for(options: Options, has_vectors: bool) -> Loop:
    """The usual models have a loop of their own, which compiles in two thirds of the time."""
    needs_more = has_vectors or options.half_life or options.text_model == "bernoulli"
    return _full_loop if needs_more else _basic_loop
