"""The weighted model's score for one row. It writes only to `state.work`.

A *term* is a feature's evidence from the live counts, times the trust that the last fit gave it.
The row's inputs add what the fit learned beyond that.
"""

import math

from streamnb.model.kernels.elementary import log
from streamnb.model.kernels.layout import FIRST_NUMBER, PRIOR
from streamnb.model.kernels.loading import LoadedRow, numbers_of
from streamnb.model.kernels.parts import NOWHERE
from streamnb.model.kernels.state import State
from streamnb.model.kernels.weighted import evidence, network, vectors
from streamnb.model.kernels.weighted.parts import BIAS, Work
from streamnb.model.kernels.weighted.trail import recent_count
from streamnb.native.arrays import Array, Record
from streamnb.native.jit import inlined, int64, kernel
from streamnb.native.memory import part
from streamnb.native.simd import four, spread

_TERMS, _INPUTS = range(2)


@inlined
def _new_term(work: Work, owner: int, trust: float) -> int:
    """Gives its row of `work.evidence`."""
    term = work.used[_TERMS]
    work.used[_TERMS] = term + 1
    work.trusts[term] = trust
    work.term_owners[term] = owner
    return int64(term)


@inlined
def _add_input(work: Work, owner: int, input: int, x: float) -> None:
    if input != NOWHERE:
        work.input_owners[work.used[_INPUTS]] = owner
        work.used[_INPUTS] = network.put_input(work.inputs, work.used[_INPUTS], input, x)


@inlined
def _count_features(state: State, s: Record, row: LoadedRow) -> tuple[int, int]:
    """How many numbers and categorical features the model can use, and how many words."""
    features = words = 0
    for i in range(len(row.lanes)):
        features += row.numbers[i] == row.numbers[i] and row.lanes[i] < s.lanes
    for span in row.spans:
        known = 0
        for cell in part(row.cells, span.first, span.stop):
            known += cell.slot >= 0
        if state.vocabulary.fields[span.field].is_text:
            words += known
        else:
            features += known > 0
    return features, words


@inlined
def _add_numbers(state: State, s: Record, row: LoadedRow, start_scale: float) -> None:
    """Lanes that share a quad are worked out together."""
    work = state.work
    weights = state.weights
    start = 0
    while start < len(row.lanes) and row.lanes[start] < s.lanes:
        first = int64(row.lanes[start]) & -4
        stop = start
        while stop < len(row.lanes) and row.lanes[stop] < min(first + 4, s.lanes):
            work.numbers[row.lanes[stop] & 3] = row.numbers[stop]
            stop += 1
        overall = evidence.pooled_lanes(state.gaussians.moments, first, s.classes)
        peak = evidence.fill_densities(state, s, first, work.numbers[four(0)], overall)
        for c in range(s.classes):
            work.densities[c][four(0)] = evidence.clipped(work.densities[c][four(0)], peak)
        for i in range(start, stop):
            lane = int64(row.lanes[i])
            x = row.numbers[i]
            if x != x:
                continue
            trust = start_scale * evidence.GAUSSIAN_START + weights.number_trusts[lane]
            term = _new_term(work, FIRST_NUMBER + i, trust)
            for c in range(s.classes):
                work.evidence[term, c] = work.densities[c, lane & 3]
            if weights.bins[lane]:
                bin = network.bin_of(weights, lane, x)
                level = network.level_of(weights, bin, x)
                _add_input(work, FIRST_NUMBER + i, bin, 1.0)
                _add_input(work, FIRST_NUMBER + i, weights.level_inputs[lane], level)
        start = stop


@inlined
def _add_values(state: State, s: Record, row: LoadedRow, start_scale: float, words: int) -> None:
    """A value's owner is followed by that of its recent count."""
    work = state.work
    weights = state.weights
    smoothing = evidence.smoothing_for(s, s.scale)
    known_vectors = 0
    for vector in row.vectors:
        known_vectors += vector.lane < s.lanes
    for span in row.spans:
        if span.field >= s.fields:
            continue
        amount = 1.0
        trust = start_scale * evidence.CATEGORY_START + weights.field_trusts[span.field]
        if state.vocabulary.fields[span.field].is_text:
            amount = evidence.word_amount(words)
            trust = amount * (evidence.word_start(known_vectors) + weights.field_trusts[span.field])
        shares = work.shares[evidence.fill_shares(state, s, span.field)]
        recent_input = weights.recent_inputs[span.field]
        for place in range(span.first, span.stop):
            slot = row.cells[place].slot
            if slot < 0:
                continue
            owner = row.cells[place].owner = FIRST_NUMBER + len(row.lanes) + 2 * place
            term = _new_term(work, owner, trust)
            counts = part(state.counts.by_value[slot], 0, s.classes)
            evidence.fill_lifts(work.evidence[term], counts, shares, smoothing)
            _add_input(work, owner, weights.value_inputs[slot], amount)
            if recent_input != NOWHERE and state.trail.sums[slot]:
                recent = evidence.recent_amount(recent_count(state.trail, slot))
                _add_input(work, owner + 1, recent_input, recent)


@kernel
def _add_vector(state: State, s: Record, vector: Record) -> None:
    """One term has both its evidence, with the trust multiplied in, and its linear score."""
    work = state.work
    x = numbers_of(vector)
    sums = part(work.evidence[_new_term(work, vector.owner, 1.0)], 0, s.classes)
    vectors.fill_evidence(state, s, vector.lane, x, sums, int64(0), 0.0)
    trust = vectors.VECTOR_START + state.weights.number_trusts[vector.lane]
    for c in range(s.classes):
        sums[c] *= trust
    vectors.add_linear_scores(state.weights, vector.lane, x, part(work.centred, 0, len(x)), sums)


@inlined
def weigh(state: State, s: Record, row: LoadedRow, logs: Array) -> None:
    """Put each class's log score into `logs`."""
    work = state.work
    weights = state.weights
    work.used[_TERMS] = work.used[_INPUTS] = 0
    features, words = _count_features(state, s, row)
    start_scale = 1 / math.sqrt(max(features, 1))
    evidence.fill_priors(state, s)
    if len(weights.scores):
        _add_input(work, PRIOR, BIAS, 1.0)
    _add_numbers(state, s, row, start_scale)
    _add_values(state, s, row, start_scale, words)
    for i in range(len(row.vectors)):
        row.vectors[i].owner = FIRST_NUMBER + len(row.lanes) + 2 * len(row.cells) + i
        _add_vector(state, s, row.vectors[i])
    sums = part(work.sums, 0, s.classes)
    for c in range(0, s.classes, 4):
        total = spread(0.0)
        for term in range(work.used[_TERMS]):
            total += work.trusts[term] * work.evidence[term][four(c)]
        sums[four(c)] = total
    inputs = part(work.inputs, 0, work.used[_INPUTS])
    network.add_scores(weights, inputs, sums)
    network.add_hidden_layer(weights, inputs, work.hidden, sums)
    sharpness = math.exp(weights.log_sharpness[0])
    for c in range(0, s.classes, 4):
        j = four(c)
        if s.fixed_priors:
            work.priors[j] = log(state.classes.priors[j])
        else:
            work.priors[j] = log(work.shares[evidence.PRIORS][j]) + state.window.shifts[j]
        logs[j] = work.priors[j] + sharpness * sums[j]
