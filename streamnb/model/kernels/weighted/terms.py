"""The weighted model's score: the plain model's evidence and more, each term with a weight.

A number gives its Gaussian term, a slope, and the counts of a coarse and a fine bin. A category
or bin is a *cell*, which also has a learned score and a memory of recent errors, for drift. A few
pairs of features have crossed cells. Scoring writes only to the scratch arrays.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from streamnb.model.kernels import layout
from streamnb.model.kernels.elementary import log
from streamnb.model.kernels.layout import FIRST_SLOT_CELL, PAIRS, SCORE, Array, Record
from streamnb.model.kernels.likelihoods import Likelihoods, divide, even_out, multiply_out
from streamnb.model.kernels.loading import LoadedRow, assign_owners
from streamnb.model.kernels.native.jit import also_in_kernels, inlined, int64, kernel
from streamnb.model.kernels.native.memory import part
from streamnb.model.kernels.native.simd import four, sqrt, summed, where
from streamnb.model.kernels.plain.gaussian import pooled
from streamnb.model.kernels.state import State, Weights, Work
from streamnb.model.kernels.vocabulary import AS_IS, digest
from streamnb.model.kernels.weighted.bins import CELL_RATE, mix, put_visit, visit_bins

_COARSE, _FINE, _DRIFT, _GAUSSIAN = range(layout.TERMS_PER_FEATURE)

_SMOOTHING = 4.0  # In rows, toward the coarser bin or the prior.
_GAUSSIAN_SMOOTHING = 0.8  # In rows, toward the pooled variance.
_GAUSSIAN_CLIP, _Z_CLIP = 12.0, 1.5
_RECENT_SCALE = 0.1

# Starting weights and cells' learning rates. Most are divided by the root of the row's features.
_GAUSSIAN_START, _CATEGORY_START, _PAIR_START, _WORD_START = 0.3, 1.0, 0.1, 0.45
_PAIR_RATE, _WORD_RATE = 0.7, 0.3


class Own(NamedTuple):
    """What a kept row has itself added to the counts. It is scored without that."""

    label: int
    weight: float


class Extent(NamedTuple):
    """How much of the scratch arrays the scored row fills."""

    terms: int
    visits: int
    counted_visits: int
    features: int
    scale: float


@inlined
def _put_term(work: Work, n: int, weight: int, owner: int, start: float) -> int:
    term = work.terms[n]
    term.weight, term.owner, term.start = weight, owner, start
    return n + 1


@inlined
def _put_ratio(work: Work, classes: int, n: int, c: int, value: float, first: float) -> float:
    """Only differences between classes matter, so the first needs none. Gives its value."""
    if c:
        work.ratios[n * (classes - 1) + c - 1] = value / first
    return first if c else value


@also_in_kernels
def _weight_of(feature: int, term: int) -> int:
    return PAIRS + feature * layout.TERMS_PER_FEATURE + term


def start_like_plain(terms: Array, lanes: int, categories: Any) -> None:
    """Give the plain model's terms their full weight, for a model that was plain until now."""
    scale = 1 / math.sqrt(max(lanes + len(categories), 1))
    terms[_weight_of(2 * np.arange(lanes), _GAUSSIAN), 0] = 1 - scale * _GAUSSIAN_START  # type: ignore[arg-type]
    terms[_weight_of(2 * categories + 1, _COARSE), 0] = 1 - scale * _CATEGORY_START


def forget_fields(terms: Array, pairs: Array, fields: Array) -> None:
    """What was learned about a field's categories does not hold for its words."""
    features = 2 * fields + 1
    terms[PAIRS:].reshape(-1, layout.TERMS_PER_FEATURE, 2)[features] = 0
    pairs[np.isin(pairs[:, :2], features).any(axis=1)] = 0


@inlined
def _pool_lanes(moments: Array, work: Work, lanes: Array, classes: int) -> None:
    first = -1
    for lane in lanes:
        if lane & -4 != first:
            first = lane & -4
            mean, variance = pooled(moments, first, classes)
            work.pooled[0][four(first)] = mean
            work.pooled[1][four(first)] = where(variance > 0, 1 / sqrt(variance), 0.0)


@inlined
def _add_gaussian(
    state: State, own: Own, classes: int, n: int, lane: int, x: float, owner: int
) -> int:
    """The Gaussian term and the slope's share, both in pooled standard deviations."""
    work, moments = state.work, state.gaussians.moments
    mean, unit = work.pooled[0, lane], work.pooled[1, lane]
    work.features[2 * lane].z = 0.0
    if not unit:
        return n
    work.features[2 * lane].z = z = min(max((x - mean) * unit, -_Z_CLIP), _Z_CLIP)
    evidence, contributions = work.evidence[n], state.scratch.contributions[owner]
    smoothing, first = _GAUSSIAN_SMOOTHING * state.scalars[0].scale, 1.0
    for c in range(classes):
        m, j = moments[lane // layout.LANES, c], lane & (layout.LANES - 1)
        count, centre, m2 = m.n[j], m.mean[j], m.m2[j]
        if c == own.label:  # Welford's update, backwards.
            count = count - own.weight if count > own.weight * (1 + 1e-9) else 0.0
            centre -= own.weight * (x - centre) / count if count else 0.0
            m2 = max(m2 - own.weight * (x - m.mean[j]) * (x - centre), 0.0) if count else 0.0
        gap = min(abs(x - (centre if count > 0 else mean)) * unit, 1e50)
        precision = (count + smoothing) / (m2 * unit * unit + smoothing)
        first = _put_ratio(work, classes, n, c, precision, first)
        evidence[c] = -gap * gap * precision
        contributions[c] = z * state.weights.slopes[lane, c, 0]
    return _put_term(work, n, _weight_of(2 * lane, _GAUSSIAN), owner, _GAUSSIAN_START)


@inlined
def _add_tables(
    state: State, own: Own, classes: int, n: int, visits: Array, feature: int, owner: int
) -> int:
    """The terms of a feature's cells: what the counts of each add to those of the one before."""
    work, smoothing, first = state.work, _SMOOTHING * state.scalars[0].scale, 1.0
    start = _CATEGORY_START if feature % 2 else 0.0
    drift, contributions, parent = work.evidence[n], state.scratch.contributions[owner], work.parent
    for c in range(classes):
        parent[c], drift[c] = work.prior[c], 0.0
        _put_ratio(work, classes, n, c, 1.0, 1.0)
    n = _put_term(work, n, _weight_of(feature, _DRIFT), owner, 0.0)
    for level in range(len(visits)):
        cell, evidence, seen = state.weights.cells[visits[level].cell], work.evidence[n], smoothing
        slot = int64(visits[level].cell) - FIRST_SLOT_CELL
        for c in range(classes):
            evidence[c] = state.counts[slot, c] if slot >= 0 else cell[c, layout.COUNT]
            seen += evidence[c]
            drift[c] += _RECENT_SCALE * cell[c, layout.RECENT]
            contributions[c] += cell[c, SCORE]
        if own.weight:
            taken = min(own.weight, evidence[own.label])
            evidence[own.label], seen = evidence[own.label] - taken, seen - taken
        for c in range(classes):
            lift = (evidence[c] + smoothing * parent[c]) / (seen * parent[c])
            parent[c] *= lift
            first, evidence[c] = _put_ratio(work, classes, n, c, lift, first), 0.0
        n = _put_term(work, n, _weight_of(feature, _FINE if level else _COARSE), owner, start)
    return n


@inlined
def _add_logs(work: Work, classes: int, terms: int) -> None:
    """Complete the evidence. Logarithms cost less when taken together."""
    for i in range(0, terms * (classes - 1), 4):
        work.ratios[four(i)] = log(work.ratios[four(i)])
    for n in range(terms):
        evidence, peak = work.evidence[n], -math.inf
        for c in range(1, classes):
            evidence[c] += work.ratios[n * (classes - 1) + c - 1]
        if (work.terms[n].weight - PAIRS) % layout.TERMS_PER_FEATURE == _GAUSSIAN:
            for c in range(classes):
                peak = max(peak, evidence[c])
            for c in range(classes):
                evidence[c] = max(0.5 * (evidence[c] - peak), -_GAUSSIAN_CLIP)


@inlined
def _is_present(work: Work, feature: int, features: int) -> bool:
    at = work.features[feature].at  # Left over from an earlier row if the feature is absent.
    return bool(at < features and work.present[at] == feature)


@inlined
def _add_pairs(
    w: Weights, work: Work, classes: int, n: int, m: int, features: int
) -> tuple[int, int]:
    """A term for each pair in the row: its product, and its two crossed cells."""
    for p in range(PAIRS if features > 1 else 0):
        a, b = w.pairs[p, 0], w.pairs[p, 1]
        if a == b or not (_is_present(work, a, features) and _is_present(work, b, features)):
            continue
        first, second, evidence = work.features[a], work.features[b], work.evidence[n]
        base, x = layout.BIN_CELLS + p * layout.PAIR_CELLS, first.z * second.z
        m = put_visit(work, m, base, x, _PAIR_RATE)
        for c in range(classes):
            evidence[c] = x * w.cells[base, c, SCORE]
        for level in range(2):
            cell = base + max(
                1, mix(first.keys[level], second.keys[level]) & (layout.PAIR_CELLS - 1)
            )
            m = put_visit(work, m, cell, 1.0, _PAIR_RATE)
            for c in range(classes):
                evidence[c] += w.cells[cell, c, SCORE]
        n = _put_term(work, n, p, layout.FIRST_PAIR + p, _PAIR_START)
    return n, m


@inlined
def _add_words(
    state: State, own: Own, classes: int, row: LoadedRow, n: int, m: int, scale: float
) -> tuple[int, int]:
    """Each distinct word's multinomial term and learned score, damped in long texts."""
    s, work, totals, known = state.scalars[0], state.work, state.totals, 0
    for span in row.spans:
        for cell in part(row.cells, span.first, span.stop):
            known += cell.slot >= 0 and state.vocabulary.fields[span.field].is_text
    x = math.sqrt(10 / max(known, 1))
    for span in row.spans[: len(row.spans) if known else 0]:
        if not state.vocabulary.fields[span.field].is_text:
            continue
        mass = summed(totals[span.field, :classes]) / s.scale + classes
        weight, binary = _weight_of(2 * span.field + 1, 0), s.text_model == layout.BERNOULLI
        for cell in part(row.cells, span.first, span.stop):
            if cell.slot >= 0:
                at, counts = FIRST_SLOT_CELL + cell.slot, state.counts[cell.slot]
                evidence, contributions = work.evidence[n], state.scratch.contributions[cell.owner]
                taken = own.weight if binary else own.weight * cell.count
                m = put_visit(work, m, at, x, _WORD_RATE / scale)
                for c in range(classes):
                    contributions[c] = x * state.weights.cells[at, c, SCORE]
                    count = counts[c] - taken * (c == own.label)
                    lift = count / s.scale * mass / (totals[span.field, c] / s.scale + 1)
                    evidence[c] = x * math.log1p(lift) if lift > 0 else 0.0
                n = _put_term(work, n, weight, cell.owner, _WORD_START / scale)
    return n, m


@inlined
def _note_present(work: Work, feature: int, features: int) -> int:
    work.present[features], work.features[feature].at = feature, features
    return features + 1


@inlined
def _add_features(state: State, own: Own, classes: int, row: LoadedRow) -> tuple[int, int, int]:
    """The terms of the numbers and categories. A lane is feature 2 * lane, a field the next."""
    work, n, m, features = state.work, 0, 0, 0
    _pool_lanes(state.gaussians.moments, work, row.lanes, classes)
    for i in range(len(row.lanes)):
        lane, x, owner, first = int64(row.lanes[i]), row.numbers[i], layout.FIRST_NUMBER + i, m
        if x == x and lane < state.scalars[0].lanes:
            m = visit_bins(state.weights, work, m, lane, x)
            n = _add_gaussian(state, own, classes, n, lane, x, owner)
            n = _add_tables(state, own, classes, n, part(work.visits, first, m), 2 * lane, owner)
            features = _note_present(work, 2 * lane, features)
    for span in row.spans:
        if state.vocabulary.fields[span.field].is_text:
            continue
        feature, first = 2 * span.field + 1, m
        for cell in part(row.cells, span.first, span.stop):
            if cell.slot < 0:
                continue
            m = put_visit(work, m, FIRST_SLOT_CELL + cell.slot, 1.0, CELL_RATE)
            n = _add_tables(
                state, own, classes, n, part(work.visits, m - 1, m), feature, cell.owner
            )
            if m == first + 1:  # Of a list, pairs take the first item.
                noted, value = work.features[feature], state.vocabulary.values[cell.slot]
                text = state.vocabulary.text
                key = digest(0, text, value.start, value.start + value.length, AS_IS)
                noted.keys[0] = noted.keys[1] = int64(key)
                noted.z = 0.0
                features = _note_present(work, feature, features)
    _add_logs(work, classes, n)
    return n, m, features


@inlined
def _weigh(state: State, s: Record, classes: int, row: LoadedRow, own: Own) -> Extent:
    """Fill `scratch.contributions`, their sum `work.scores`, and its softmax `work.proba`."""
    w, work, contributions = state.weights, state.work, state.scratch.contributions
    owners, mass = assign_owners(contributions, row, classes), 0.0
    for c in range(classes):
        work.prior[c] = max(state.class_weights[c] - own.weight * (c == own.label), 0.0) + s.scale
        mass += work.prior[c]
    for c in range(classes):
        work.prior[c] /= mass
        contributions[layout.PRIOR, c] = math.log(work.prior[c])
    n, counted_visits, features = _add_features(state, own, classes, row)
    scale = 1 / math.sqrt(max(features, 1))
    n, m = _add_pairs(w, work, classes, n, counted_visits, features)
    n, m = _add_words(state, own, classes, row, n, m, scale)
    for j in range(n):
        term, evidence = work.terms[j], work.evidence[j]
        weight, owned = scale * term.start + w.terms[term.weight, 0], contributions[term.owner]
        for c in range(classes):
            owned[c] += weight * evidence[c]
    sharpness, scores = math.exp(w.sharpness[0]), part(work.scores, 0, classes)
    scores.fill(0.0)
    for owner in range(owners):
        for c in range(classes):
            contributions[owner, c] *= sharpness
            scores[c] += contributions[owner, c]
    ones = part(work.parent, 0, classes)
    ones.fill(1.0)
    even_out(Likelihoods(scores, ones))
    multiply_out(Likelihoods(scores, ones))
    divide(ones, work.proba)
    return Extent(n, m, counted_visits, features, scale)


@kernel
def weigh(state: State, s: Record, row: LoadedRow, own: Own) -> Extent:
    """Two classes are so little work that loops over them would tell, unless they are unrolled."""
    if s.classes == 2:
        return _weigh(state, s, int64(2), row, own)
    return _weigh(state, s, s.classes, row, own)
