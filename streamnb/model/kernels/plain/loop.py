"""The plain model's way with one row."""

from streamnb.model.kernels.counting import add_counted_terms, event_model
from streamnb.model.kernels.fading import scale_at
from streamnb.model.kernels.layout import BERNOULLI, LEARN, PREDICT, Scores
from streamnb.model.kernels.loading import LoadedRow
from streamnb.model.kernels.loop import Visit, compile_loop, count_row, extend, finish_row
from streamnb.model.kernels.plain.bernoulli import add_absences
from streamnb.model.kernels.plain.gaussian import add_gaussians, refresh_curves
from streamnb.model.kernels.scoring import finish_scores, start_scores, vectors_at
from streamnb.model.kernels.state import State
from streamnb.native.arrays import Record
from streamnb.native.jit import inlined


def _visit(is_basic: bool) -> Visit:
    @inlined
    def visit(state: State, s: Record, row: LoadedRow, steps: int, out: Scores) -> int:
        each, spare = vectors_at(state, 0, s.classes), vectors_at(state, 2, s.classes)
        if steps & PREDICT and start_scores(state, s, each, out):
            refresh_curves(state.gaussians, s, row.lanes)
            shared = add_gaussians(state.gaussians, row.lanes, row.numbers, each, spare)
            if not is_basic:
                for span in row.spans:
                    if event_model(state, s, span.field) == BERNOULLI:
                        add_absences(state, s, span.field, each.logs)
            add_counted_terms(state, s, row, each, spare.factors)
            finish_scores(state, s, each, shared, steps, out)
        if steps & LEARN:
            w = row.weight if is_basic else row.weight * scale_at(s, s.clock + 1)
            extend(s, row)
            count_row(state, s, row, w)
            if not is_basic:
                finish_row(state, s, row, w)
        return 0

    return visit


loop = compile_loop("plain_loop", _visit(is_basic=False))
basic_loop = compile_loop("basic_loop", _visit(is_basic=True))
"""Without a half-life and Bernoulli text, it compiles in two thirds of the time."""
