"""The statistic of categories and words: how often each class has had each one."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from streamnb.model.kernels.elementary import log
from streamnb.model.kernels.layout import BERNOULLI, COMPLEMENT, MULTINOMIAL
from streamnb.model.kernels.likelihoods import Likelihoods, keep_in_range, likelihoods_at
from streamnb.model.kernels.loading import LoadedRow
from streamnb.model.kernels.parts import Part, array
from streamnb.model.kernels.statistics.moments import SLACK
from streamnb.model.kernels.statistics.steps import NO_OBJECTION, NO_SUCH_VALUE, Statistic
from streamnb.model.kernels.vocabulary import drop
from streamnb.native.arrays import Array, Record
from streamnb.native.jit import inlined, int64
from streamnb.native.memory import part
from streamnb.native.simd import Numbers, four, larger, summed, where

if TYPE_CHECKING:
    from streamnb.model.kernels.state import State
_FACTORS_PER_CHECK = 6  # Each is within 1e-37 and 1e37, so that their product stays a float.


class Counts(Part):
    """A value's weight in each class, and the sum of those for each field."""

    name = "counts"
    prefix = ""

    by_value: Array = array("slot", "class", least=0, stored_as="counts")
    totals: Array = array("field", "class", least=0)


@inlined
def has_less(count: float, amount: float) -> bool:
    """By more than rounding can explain."""
    return count < amount * (1 - SLACK)


@inlined
def without(count: float, amount: float) -> float:
    """What is left of a count, which is 0 where only rounding would be."""
    return count - amount if count - amount > amount * SLACK else 0.0


@inlined
def event_model(state: State, s: Record, field: int) -> int:
    """The text model of a field. Categories are always multinomial."""
    return s.text_model if state.vocabulary.fields[field].is_text else MULTINOMIAL


@inlined
def _learn(state: State, s: Record, row: LoadedRow, w: float) -> None:
    """All but Bernoulli texts, whose statistic counts their words."""
    counts = state.counts.by_value
    totals = state.counts.totals
    for span in row.spans:
        if event_model(state, s, span.field) == BERNOULLI:
            continue
        for cell in part(row.cells, span.first, span.stop):
            if cell.slot >= 0:
                totals[span.field, row.label] += w * cell.count
                counts[cell.slot, row.label] += w * cell.count


@inlined
def frequencies(counts: Numbers, totals: Numbers, alpha: float, distinct: int) -> Numbers:
    """A value's smoothed frequency in each class."""
    return (counts + alpha) / (totals + alpha * distinct)


@inlined
def set_factors(state: State, s: Record, field: int, slot: int, factors: Array) -> None:
    """What one occurrence of a value multiplies each class's likelihood by, in whole quads."""
    counts = part(state.counts.by_value[slot], 0, len(factors))
    totals = part(state.counts.totals[field], 0, len(factors))
    alpha = s.alpha * s.scale
    distinct = state.vocabulary.fields[field].distinct
    model = event_model(state, s, field)
    if model == BERNOULLI:
        documents = state.absences.documents[field]
        for c in range(0, len(factors), 4):
            j = four(c)
            factors[j] = (counts[j] + alpha) / (larger(documents[j] - counts[j], 0.0) + alpha)
    elif model == COMPLEMENT:  # Rennie, Shih, Teevan and Karger (2003).
        all_counts = summed(counts)
        all_totals = summed(totals)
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
def _add_logs(logs: Array, factors: Array, times: float) -> None:
    for c in range(0, len(factors), 4):
        j = four(c)
        logs[j] += where(factors[j] > 0, times * log(factors[j]), -math.inf)


@inlined
def _score(state: State, s: Record, row: LoadedRow, each: Likelihoods) -> float:
    factors = likelihoods_at(state, 2, s.classes).factors
    unchecked = 0
    for span in row.spans:
        binary = event_model(state, s, span.field) == BERNOULLI
        for cell in part(row.cells, span.first, span.stop):
            if cell.slot < 0:
                continue
            set_factors(state, s, span.field, cell.slot, factors)
            if cell.count != span.share and not binary:
                _add_logs(each.logs, factors, cell.count / span.share)
                continue
            for c in range(0, len(factors), 4):
                each.factors[four(c)] *= factors[four(c)]
            unchecked += 1
            if unchecked == _FACTORS_PER_CHECK:
                keep_in_range(each)
                unchecked = 0
    keep_in_range(each)
    return 0.0


@inlined
def times_counted(state: State, s: Record, field: int, count: float) -> float:
    """How often a value counts that a row has `count` times."""
    return 1.0 if event_model(state, s, field) == BERNOULLI else count


@inlined
def _explain(state: State, s: Record, row: LoadedRow) -> None:
    factors = likelihoods_at(state, 2, s.classes).factors
    for span in row.spans:
        for cell in part(row.cells, span.first, span.stop):
            if cell.slot >= 0:
                set_factors(state, s, span.field, cell.slot, factors)
                times = times_counted(state, s, span.field, cell.count / span.share)
                for c in range(s.classes):
                    state.scratch.contributions[cell.owner, c] = times * math.log(factors[c])


@inlined
def _object_to(state: State, s: Record, row: LoadedRow, w: float) -> tuple[int, int]:
    for span in row.spans:
        for cell in part(row.cells, span.first, span.stop):
            if cell.slot < 0 and state.vocabulary.fields[span.field].overflow:
                continue  # The limit kept it out.
            amount = w * times_counted(state, s, span.field, cell.count)
            if cell.slot < 0 or has_less(state.counts.by_value[cell.slot, row.label], amount):
                return NO_SUCH_VALUE, int64(span.field)
    return NO_OBJECTION, 0


@inlined
def _unlearn(state: State, s: Record, row: LoadedRow, w: float) -> None:
    for span in row.spans:
        totals = state.counts.totals[span.field]
        for cell in part(row.cells, span.first, span.stop):
            if cell.slot < 0:
                continue
            counts = state.counts.by_value[cell.slot]
            before = counts[row.label]
            counts[row.label] = without(before, w * times_counted(state, s, span.field, cell.count))
            totals[row.label] = without(totals[row.label], before - counts[row.label])
            if not summed(counts):
                drop(state.vocabulary, s, cell.slot)


@inlined
def _fade(state: State, s: Record, factor: float, floor: float) -> None:
    """It also works out the totals afresh."""
    totals = state.counts.totals
    totals.fill(0.0)
    for slot in range(s.slots):
        field = state.vocabulary.values[slot].field
        counts = state.counts.by_value[slot]
        if field < 0:
            continue
        if summed(counts) * factor < floor:
            drop(state.vocabulary, s, slot)
            continue
        for c in range(s.classes):
            counts[c] *= factor
            totals[field, c] += counts[c]


STATISTIC = Statistic(
    Counts, lambda options: True, _learn, _score, _explain, _object_to, _unlearn, _fade
)
