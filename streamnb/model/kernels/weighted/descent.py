"""Fitting the weights: AdaGrad (Duchi, Hazan and Singer, 2011) against the log loss.

The steps shrink to nothing by the end, which averages out their noise.
"""

import math

from streamnb.model.kernels.dense import mix_into
from streamnb.model.kernels.likelihoods import Likelihoods, divide, even_out, multiply_out
from streamnb.model.kernels.weighted import network, vectors
from streamnb.model.kernels.weighted.codes import decode
from streamnb.model.kernels.weighted.design import Design
from streamnb.model.kernels.weighted.parts import Weights
from streamnb.model.kernels.weighted.sampling import span_of
from streamnb.native.arrays import Array, Record
from streamnb.native.jit import entry, inlined, kernel, view
from streamnb.native.memory import address_of, part, prefetch
from streamnb.native.simd import across, four, spread, where

_BOOST = 8.0
_DAMPING = 0.5
_KEPT_SQUARES = 0.9997  # The hidden layer's sums fade, as it learns late.
_LINK_DECAY = 0.7
_LEAST_ERROR = 0.01
_LEAST_CLASS_ERROR = 0.002  # Among many classes, a row's slopes matter to just a few.
_MOST_LOG_SHARPNESS = 3.0


@inlined
def dot(a: Array, b: Array) -> float:
    """The dot product of two arrays whose length is a multiple of four."""
    total = spread(0.0)
    for i in range(0, len(a), 4):
        total += a[four(i)] * b[four(i)]
    return across(total)


@inlined
def _move(weights: Array, direction: Array, step: float, shrinking: float) -> None:
    kept = 1 - min(shrinking, 0.5)
    for i in range(0, len(direction), 4):
        weights[four(i)] = kept * weights[four(i)] + step * direction[four(i)]


@view
def vectors_of(design: Design, row: int) -> Array:
    """Those of a drawn row."""
    coded: Array = part(design.vectors, *span_of(design.vector_ends, row))
    return coded


@view
def decoded(design: Design, vector: Record) -> Array:
    """A vector's numbers, in its stretch of `design.centred`."""
    x: Array = part(design.centred, vector.lane, vector.lane + vector.length)
    decode(part(design.codes, vector.start, vector.start + len(x)), vector.low, vector.step, x)
    return x


@inlined
def add_inputs(design: Design, draft: Weights, row: int) -> None:
    """Add what a row's inputs give to `design.sums`."""
    inputs = part(design.inputs, *span_of(design.input_ends, row))
    network.add_scores(draft, inputs, design.sums)
    network.add_hidden_layer(draft, inputs, design.hidden, design.sums)
    for vector in vectors_of(design, row):
        x = decoded(design, vector)
        vectors.add_linear_scores(draft, vector.lane, x, x, design.sums)


@inlined
def add_terms(design: Design, row: int) -> None:
    """Start `design.sums` with the row's terms."""
    sums = design.sums
    sums.fill(0.0)
    own = 0.0
    for term in part(design.terms, *span_of(design.term_ends, row)):
        trust = term.x * (term.start + design.trusts[term.trust])
        own += trust * term.own
        evidence = design.evidence[term.evidence]
        for c in range(0, len(sums), 4):
            sums[four(c)] += trust * evidence[four(c)]
    sums[design.labels[row]] += own


@inlined
def fill_errors(design: Design, sharpness: float, label: int) -> None:
    """`design.proba` from `design.sums`, and the truth less that."""
    for c in range(0, len(design.sums), 4):
        design.logs[four(c)] = design.offsets[four(c)] + sharpness * design.sums[four(c)]
        design.proba[four(c)] = 1.0
    each = Likelihoods(design.logs, design.proba)
    even_out(each)
    multiply_out(each)
    divide(design.proba, design.proba)
    for c in range(0, len(design.sums), 4):
        design.errors[four(c)] = -design.proba[four(c)]
    design.errors[label] += 1


@inlined
def _step_trusts(design: Design, rates: Record, terms: Array, label: int, pace: float) -> None:
    for term in terms:  # Summed first, because the words of a text share one trust.
        slope = dot(design.errors, design.evidence[term.evidence])
        design.trust_slopes[term.trust] += term.x * (slope + design.errors[label] * term.own)
    for term in terms:
        slope = design.trust_slopes[term.trust]
        trust = design.trusts[term.trust]
        if slope:
            design.trust_slopes[term.trust] = 0.0
            design.trust_squares[term.trust] += slope * slope
            # A large weight moves faster, so that useless terms stay near zero.
            boost = 1 + _BOOST * min(abs(term.start + trust), 1.0)
            step = pace * rates.trust * boost * slope
            trust += step / math.sqrt(design.trust_squares[term.trust] + _DAMPING)
            design.trusts[term.trust] = max(trust, design.least_trusts[term.trust])


@inlined
def _step_scores(design: Design, draft: Weights, inputs: Array, size: float, pace: float) -> None:
    for each in inputs:
        design.input_squares[each.input] += each.x * each.x * size
        squares = design.input_squares[each.input] + _DAMPING
        step = pace * design.input_rates[each.input] / math.sqrt(squares)
        shrinking = step * design.input_decays[each.input]
        _move(draft.scores[each.input], design.errors, step * each.x, shrinking)


@kernel
def _step_slopes(design: Design, draft: Weights, vector: Record, pace: float) -> None:
    """It follows `add_inputs`, which has centred the vector."""
    rate = pace * design.rates[0].slope
    stop = vector.lane + vector.length
    centred = part(design.centred, vector.lane, stop)
    for c in range(len(design.errors)):
        error = design.errors[c]
        if abs(error) > _LEAST_CLASS_ERROR:
            design.slope_squares[c] += error * error
            step = rate / math.sqrt(design.slope_squares[c] + _DAMPING)
            mix_into(part(draft.slopes[c], vector.lane, stop), 1.0, centred, step * error)


@inlined
def _step_hidden_layer(
    design: Design, draft: Weights, inputs: Array, output_step: float, pace: float
) -> None:
    rates = design.rates[0]
    errors = design.hidden_errors
    for unit in range(len(errors)):
        errors[unit] = dot(design.errors, draft.outputs[unit])
        step = output_step * design.hidden[unit]
        _move(draft.outputs[unit], design.errors, step, output_step * rates.output_decay)
    for unit in range(0, len(errors), 4):
        errors[four(unit)] = where(design.hidden[four(unit)] > 0, errors[four(unit)], 0.0)
    size = dot(errors, errors) / len(errors)
    for each in inputs:
        if each.input < len(draft.links):
            squares = _KEPT_SQUARES * design.link_squares[each.input] + each.x * each.x * size
            design.link_squares[each.input] = squares
            step = pace * rates.link / math.sqrt(squares + _DAMPING)
            shrinking = step * _LINK_DECAY / design.visits[each.input]
            _move(draft.links[each.input], errors, step * each.x, shrinking)


@inlined
def _prefetch(items: Array, ends: Array, row: int) -> None:
    first, end = span_of(ends, row)
    for offset in range(first * items.itemsize, min(end, first + 64) * items.itemsize, 64):
        prefetch(address_of(items) + offset)


@inlined
def _step(design: Design, draft: Weights, row: int, pace: float) -> None:
    rates = design.rates[0]
    squares = design.squares[0]
    slope = dot(design.errors, design.sums)
    squares.sharpness += slope * slope
    step = pace * rates.sharpness * slope / math.sqrt(squares.sharpness + _DAMPING)
    sharper = draft.log_sharpness[0] + step
    draft.log_sharpness[0] = min(max(sharper, -_MOST_LOG_SHARPNESS), _MOST_LOG_SHARPNESS)
    terms = part(design.terms, *span_of(design.term_ends, row))
    _step_trusts(design, rates, terms, design.labels[row], pace)
    inputs = part(design.inputs, *span_of(design.input_ends, row))
    size = dot(design.errors, design.errors) / 2
    _step_scores(design, draft, inputs, size, pace)
    for vector in vectors_of(design, row):
        _step_slopes(design, draft, vector, pace)
    if len(design.hidden):
        activity = dot(design.hidden, design.hidden) / len(design.hidden)
        squares.output = _KEPT_SQUARES * squares.output + size * activity
        output_step = pace * rates.output / math.sqrt(squares.output + _DAMPING)
        _step_hidden_layer(design, draft, inputs, output_step, pace)


@entry
def descend(design: Design, draft: Weights, order: Array, start: int, stop: int) -> None:
    """Go through a stretch of the rows in `order`.

    Most rows are soon all but right. Their errors add up until they are worth a step.
    """
    error = 0.0
    for turn in range(start, stop):
        row = order[turn]
        following = order[min(turn + 1, len(order) - 1)]
        _prefetch(design.terms, design.term_ends, following)
        _prefetch(design.inputs, design.input_ends, following)
        label = design.labels[row]
        add_terms(design, row)
        add_inputs(design, draft, row)
        fill_errors(design, math.exp(draft.log_sharpness[0]), label)
        own_error = design.errors[label]
        error += own_error
        if error >= _LEAST_ERROR and own_error > 1e-9:
            for c in range(0, len(design.errors), 4):
                design.errors[four(c)] *= error / own_error
            _step(design, draft, row, min((1 - turn / len(order)) / design.rates[0].cooling, 1.0))
            error = 0.0
