"""Counting categories and words, and their terms of the score."""

import math

from streamnb.model.kernels.layout import BERNOULLI, COMPLEMENT, MULTINOMIAL
from streamnb.model.kernels.likelihoods import Likelihoods, keep_in_range
from streamnb.model.kernels.loading import LoadedRow
from streamnb.model.kernels.state import State
from streamnb.native.arrays import Array, Record
from streamnb.native.jit import inlined
from streamnb.native.memory import part
from streamnb.native.simd import Numbers, four, larger, summed, where

_FACTORS_PER_CHECK = 6  # Each is within 1e-37 and 1e37, so that their product stays a float.


@inlined
def event_model(state: State, s: Record, field: int) -> int:
    return s.text_model if state.vocabulary.fields[field].is_text else MULTINOMIAL


@inlined
def count_values(state: State, s: Record, row: LoadedRow, w: float) -> None:
    """All but Bernoulli texts, which `count_documents` takes."""
    counts, totals = state.counts, state.totals
    for span in row.spans:
        if event_model(state, s, span.field) == BERNOULLI:
            continue
        for cell in part(row.cells, span.first, span.stop):
            if cell.slot >= 0:
                totals[span.field, row.label] += w * cell.count
                counts[cell.slot, row.label] += w * cell.count
                if state.vocabulary.values[cell.slot].is_sentence:
                    state.vocabulary.fields[span.field].sentences += w * cell.count


@inlined
def would_become_text(state: State, field: int, weight: float) -> bool:
    """Whether over a third of the field's values are sentences, with that much more of them."""
    sentences = state.vocabulary.fields[field].sentences + weight
    # With a margin, as the order of summing must not decide at exactly a third.
    return bool(3 * sentences > (summed(state.totals[field]) + weight) * (1 + 1e-9))


@inlined
def frequencies(counts: Numbers, totals: Numbers, alpha: float, distinct: int) -> Numbers:
    return (counts + alpha) / (totals + alpha * distinct)


@inlined
def set_factors(state: State, s: Record, field: int, slot: int, factors: Array) -> None:
    """What one occurrence of a value multiplies each class's likelihood by, in whole quads."""
    counts = part(state.counts[slot], 0, len(factors))
    totals = part(state.totals[field], 0, len(factors))
    alpha, distinct = s.alpha * s.scale, state.vocabulary.fields[field].distinct
    model = event_model(state, s, field)
    if model == BERNOULLI:
        documents = state.absences.documents[field]
        for c in range(0, len(factors), 4):
            j = four(c)
            factors[j] = (counts[j] + alpha) / (larger(documents[j] - counts[j], 0.0) + alpha)
    elif model == COMPLEMENT:  # Rennie, Shih, Teevan and Karger (2003).
        all_counts, all_totals = summed(counts), summed(totals)
        for c in range(0, len(factors), 4):
            j = four(c)
            others = frequencies(all_counts - counts[j], all_totals - totals[j], alpha, distinct)
            factors[j] = 1 / others
    else:
        for c in range(0, len(factors), 4):
            factors[four(c)] = frequencies(counts[four(c)], totals[four(c)], alpha, distinct)
        if not alpha:  # For 0 / 0, borrow the value's frequency over all classes.
            overall = summed(counts) / summed(totals)
            for c in range(0, len(factors), 4):
                factors[four(c)] = where(totals[four(c)] > 0, factors[four(c)], overall)


@inlined
def add_counted_terms(
    state: State, s: Record, row: LoadedRow, each: Likelihoods, factors: Array
) -> None:
    unchecked = 0
    for span in row.spans:
        binary = event_model(state, s, span.field) == BERNOULLI
        for cell in part(row.cells, span.first, span.stop):
            if cell.slot < 0:
                continue
            set_factors(state, s, span.field, cell.slot, factors)
            if cell.count != 1 and not binary:
                for c in range(len(factors)):
                    each.logs[c] += cell.count * math.log(factors[c])
                continue
            for c in range(0, len(factors), 4):
                each.factors[four(c)] *= factors[four(c)]
            unchecked += 1
            if unchecked == _FACTORS_PER_CHECK:
                keep_in_range(each)
                unchecked = 0
    keep_in_range(each)
