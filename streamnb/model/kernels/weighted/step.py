"""How the weighted model learns: one AdaGrad step against the log loss of the row just scored."""

import math

from streamnb.model.kernels import layout
from streamnb.model.kernels.layout import (
    BIN_CELLS,
    PAIR_CELLS,
    PAIRS,
    RECENT,
    SCORE,
    STEPS,
    Array,
    Record,
)
from streamnb.model.kernels.loading import LoadedRow
from streamnb.model.kernels.native.jit import inlined, int64, kernel
from streamnb.model.kernels.native.memory import part
from streamnb.model.kernels.native.simd import Numbers, four, sqrt
from streamnb.model.kernels.state import State, Weights, Work
from streamnb.model.kernels.weighted.pacing import note_step, takes_part, trust
from streamnb.model.kernels.weighted.terms import Extent

_BORN = 2

_WEIGHT_RATE, _SLOPE_RATE, _SHARPNESS_RATE = 0.1, 0.6, 0.15
_BOOST = 10.0  # A large weight moves faster, so that useless terms stay near zero.
_DAMPING = 0.5
_KEEP = 0.9998  # Sums of squares fade, or learning would stop on an endless stream.
_RECENT_KEEP = 0.98  # Per visit to the cell, so that a cell needs no clock.
_REVIEW_ROWS, _TRIAL_ROWS = 16, 40


@inlined
def _damped(size: Numbers, squares: Numbers) -> Numbers:
    """AdaGrad (Duchi, Hazan and Singer, 2011)."""
    return size / sqrt(squares + _DAMPING)


@inlined
def _damp_all(steps: Array, count: int) -> None:
    for i in range(0, count, 4):
        steps[0][four(i)] = _damped(steps[0][four(i)], steps[1][four(i)])


@inlined
def _add_square(sums: Array, at: int, square: float) -> float:
    sums[at] = _KEEP * sums[at] + square
    return float(sums[at])


@inlined
def _adagrad(learned: Array, slope: float, rate: float) -> None:
    """Step a value and its sum of squares."""
    learned[0] += _damped(rate * slope, _add_square(learned, 1, slope * slope))


@inlined
def _credit_pairs(state: State, classes: int, importance: float) -> None:
    """Credit each pair with the rise in log loss without it, to second order."""
    w, work = state.weights, state.work
    for p in range(PAIRS):
        slope = mean = square = 0.0
        for c in range(classes):
            share = state.scratch.contributions[layout.FIRST_PAIR + p, c]
            slope += work.error[c] * share
            mean += work.proba[c] * share
            square += work.proba[c] * share * share
        w.gains[p] = _KEEP * w.gains[p] + slope + 0.5 * importance * (square - mean * mean)


@inlined
def _least_useful_pair(w: Weights) -> int:
    worst = -1
    for p in range(PAIRS):
        if not w.pairs[p, _BORN]:
            return p
        if w.clock[STEPS] - w.pairs[p, _BORN] >= _TRIAL_ROWS and (
            worst < 0 or w.gains[p] < w.gains[worst]
        ):
            worst = p
    return worst


@inlined
def _replace_pair(w: Weights, present: Array, classes: int) -> None:
    """Give the least useful pair's place to the next two of the row's features in turn."""
    worst, count = _least_useful_pair(w), len(present)
    for _ in range(PAIRS + 1 if worst >= 0 else 0):
        turn = w.clock[layout.TURNS]
        w.clock[layout.TURNS] += 1
        a, b = present[turn % count], present[(turn + 1 + turn // count % (count // 2)) % count]
        a, b, fresh = min(a, b), max(a, b), True
        for p in range(PAIRS):
            fresh &= (
                min(w.pairs[p, 0], w.pairs[p, 1]) != a or max(w.pairs[p, 0], w.pairs[p, 1]) != b
            )
        if fresh:
            w.pairs[worst, 0], w.pairs[worst, 1], w.pairs[worst, _BORN] = a, b, w.clock[STEPS]
            w.gains[worst] = w.terms[worst, 0] = w.terms[worst, 1] = 0.0
            for cell in range(BIN_CELLS + worst * PAIR_CELLS, BIN_CELLS + (worst + 1) * PAIR_CELLS):
                # With two classes, clearing costs less than a test that cannot be foreseen.
                for c in range(classes if classes == 2 or w.usage[cell, layout.TOUCHED] else 0):
                    w.cells[cell, c, SCORE] = 0.0
                w.usage[cell, layout.SQUARES] = w.usage[cell, layout.TOUCHED] = 0.0
            return


@inlined
def _step_terms(w: Weights, work: Work, extent: Extent, error: Array) -> None:
    for j in range(extent.terms):  # Summed first, because the words of a text share one weight.
        slope, evidence = 0.0, work.evidence[j]
        for c in range(len(error)):
            slope += error[c] * evidence[c]
        work.slopes[work.terms[j].weight] += slope
    for j in range(extent.terms):
        term, slope = work.terms[j], work.slopes[work.terms[j].weight]
        learned, work.slopes[term.weight] = w.terms[term.weight], 0.0
        boost = 1 + _BOOST * min(abs(extent.scale * term.start + learned[0]), 1.0)
        work.steps[0, j] = _WEIGHT_RATE * extent.scale * boost * slope
        work.steps[1, j] = _add_square(learned, 1, slope * slope) if slope else 0.0
    _damp_all(work.steps, extent.terms)
    for j in range(extent.terms):
        w.terms[work.terms[j].weight, 0] += work.steps[0, j]


@inlined
def _step_cells(w: Weights, work: Work, extent: Extent, error: Array) -> None:
    """AdaGrad with one sum of squares for all of a cell's classes."""
    size = 0.0
    for c in range(len(error)):
        size += error[c] * error[c] / len(error)
    for i in range(extent.visits):
        visit = work.visits[i]
        usage = w.usage[visit.cell]
        usage[layout.TOUCHED], work.steps[0, i] = 1.0, visit.rate * extent.scale * visit.x
        work.steps[1, i] = _add_square(usage, layout.SQUARES, visit.x * visit.x * size)
    _damp_all(work.steps, extent.visits)
    for i in range(extent.visits):
        visit, rate = work.visits[i], work.steps[0, i]
        cell = w.cells[visit.cell]
        for c in range(len(error)):
            cell[c, SCORE] += rate * error[c]
        if i < extent.counted_visits:
            for c in range(len(error)):
                cell[c, RECENT] = _RECENT_KEEP * cell[c, RECENT] + error[c]


@inlined
def _leave_out_idle(paced: Array, proba: Array) -> None:
    """A class that sits out is pushed down only where it would be the answer."""
    best, mass, all_take_part = 0.0, 0.0, True
    for c in range(len(paced)):
        all_take_part &= takes_part(paced[c])
        best = max(best, proba[c] * takes_part(paced[c]))
    if all_take_part:
        return
    for c in range(len(paced)):
        proba[c] *= takes_part(paced[c]) or proba[c] > best
        mass += proba[c]
    for c in range(len(paced)):
        proba[c] /= mass


@inlined
def _descend(state: State, row: LoadedRow, extent: Extent, classes: int, importance: float) -> None:
    w, work = state.weights, state.work
    error, slope = part(work.error, 0, classes), 0.0
    for c in range(classes):
        error[c] = importance * ((c == row.label) - work.proba[c])
        slope += error[c] * work.scores[c]
    _adagrad(w.sharpness, slope / math.exp(w.sharpness[0]), _SHARPNESS_RATE)
    w.sharpness[0] = min(max(w.sharpness[0], -3.0), 3.0)
    _step_terms(w, work, extent, error)
    _step_cells(w, work, extent, error)
    for i in range(len(row.lanes)):
        if row.numbers[i] == row.numbers[i]:
            z, slopes = work.features[2 * row.lanes[i]].z, w.slopes[row.lanes[i]]
            for c in range(classes):
                _adagrad(slopes[c], z * error[c], _SLOPE_RATE * extent.scale)
    if extent.features > 1:
        _credit_pairs(state, classes, importance)
        if w.clock[STEPS] % _REVIEW_ROWS == 0 or w.clock[STEPS] <= PAIRS + 1:
            _replace_pair(w, work.present[: extent.features], classes)


@kernel
def _descend_any(state: State, row: LoadedRow, extent: Extent, importance: float) -> None:
    if state.scalars[0].classes == 2:
        _descend(state, row, extent, int64(2), importance)
    else:
        _descend(state, row, extent, state.scalars[0].classes, importance)


@inlined
def step(state: State, s: Record, row: LoadedRow, extent: Extent) -> float:
    """Gives the row's error, which is how hard it pushed."""
    w, paced, importance = state.weights, part(state.kept.classes, 0, s.classes), 1.0
    note_step(paced, row.label)
    _leave_out_idle(paced, state.work.proba)
    w.clock[STEPS] += 1
    if row.weight != 1 or w.log_weight[0]:
        # Relative to the geometric mean and capped, so that one heavy row cannot stop the learning.
        w.log_weight[0] += (math.log(row.weight) - w.log_weight[0]) / w.clock[STEPS]
        importance = min(row.weight / math.exp(w.log_weight[0]), 10.0)
    _descend_any(state, row, extent, importance * trust(paced, state.class_rows))
    return float(state.work.error[row.label])


@inlined
def error_left(w: Weights, kept: Record) -> float:
    """How much of a kept row's latest step later ones have not yet washed out."""
    return float(kept.error * _KEEP ** max(w.clock[STEPS] - kept.stepped_at, 0.0))
