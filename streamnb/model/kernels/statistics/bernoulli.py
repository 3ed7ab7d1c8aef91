"""The Bernoulli model's sum over all words of log(1 - n / m), without visiting them all.

Each document changes m, and with it every term. But log(1 - r) = -(r + r^2/2 + ...), so sums of
the counts' powers give the total. Eight terms are exact to rounding up to r = 1/32, and the few
heavier words are listed and corrected one by one.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from streamnb.model.kernels.layout import BERNOULLI
from streamnb.model.kernels.likelihoods import Likelihoods
from streamnb.model.kernels.loading import LoadedRow
from streamnb.model.kernels.parts import Part, array
from streamnb.model.kernels.statistics.counts import event_model, has_less, without
from streamnb.model.kernels.statistics.steps import NO_OBJECTION, NO_SUCH_VALUE, Statistic
from streamnb.native.arrays import Array, Record
from streamnb.native.jit import inlined, int64, kernel

if TYPE_CHECKING:
    from streamnb.model.kernels.state import State
POWERS = 8
_HEAVY = 1 / 32


class Absences(Part):
    """What the Bernoulli text model keeps about the words that a document lacks."""

    name = "absences"
    prefix = ""

    documents: Array = array("field", "class", least=0, is_limited=False)
    powers: Array = array("field", "class", POWERS, is_limited=False)
    """The sums of count ** (k + 1) over the field's words."""
    cached_logs: Array = array("field", "class", is_derived=True)
    cached_scales: Array = array("field", "class", is_derived=True)
    """The scale that each cached log holds for, or 0."""
    heavy: Array = array("slot", dtype=np.int32, is_derived=True)
    """The slots of common words, in order."""


@inlined
def _add_powers(powers: Array, before: float, after: float) -> None:
    old = before
    new = after
    for k in range(POWERS):
        powers[k] += new - old
        old *= before
        new *= after


@inlined
def _is_heavy(state: State, field: int, slot: int, label: int) -> bool:
    return bool(
        state.counts.by_value[slot, label] > _HEAVY * state.absences.documents[field, label]
    )


@kernel
def _prune(state: State, s: Record) -> None:
    a = state.absences
    values = state.vocabulary.values
    kept = 0
    for slot in a.heavy[: s.heavy]:
        value = values[slot]
        value.heavy = False
        if value.field >= 0:
            for label in range(s.classes):
                value.heavy |= _is_heavy(state, value.field, slot, label)
        a.heavy[kept] = slot
        kept += value.heavy
    s.heavy = s.heavy_after_pruning = kept


@kernel
def list_if_heavy(state: State, s: Record, slot: int, label: int) -> None:
    """List a word that is too common in a class for the series to be exact."""
    a = state.absences
    values = state.vocabulary.values
    if values[slot].heavy or not _is_heavy(state, values[slot].field, slot, label):
        return
    if s.heavy > 2 * s.heavy_after_pruning + 64:
        _prune(state, s)
    i = s.heavy
    while i and a.heavy[i - 1] > slot:  # In order, so that sums do not depend on the list's past.
        a.heavy[i] = a.heavy[i - 1]
        i -= 1
    a.heavy[i] = slot
    values[slot].heavy = True
    s.heavy += 1


@kernel
def _count_documents(state: State, s: Record, row: LoadedRow, w: float) -> None:
    """Note the row's texts, and count their words."""
    a = state.absences
    v = state.vocabulary
    counts = state.counts.by_value
    label = row.label
    for span in row.spans:
        if v.fields[span.field].is_text:
            a.documents[span.field, label] += w
            a.cached_scales[span.field, label] = 0.0
            for cell in row.cells[span.first : span.stop]:
                if cell.slot >= 0:
                    before = counts[cell.slot, label]
                    counts[cell.slot, label] += w
                    state.counts.totals[span.field, label] += w
                    _add_powers(a.powers[span.field, label], before, before + w)
                    list_if_heavy(state, s, cell.slot, label)


@kernel
def _recount_powers(state: State, s: Record, label: int) -> None:
    """Start a class's sums afresh after counts went down. Subtracting eighth powers cancels."""
    a = state.absences
    v = state.vocabulary
    counts = state.counts.by_value
    a.powers[:, label].fill(0.0)
    a.cached_scales[:, label].fill(0.0)
    for slot in range(s.slots):
        field = v.values[slot].field
        if field >= 0 and v.fields[field].is_text and counts[slot, label]:
            _add_powers(a.powers[field, label], 0.0, counts[slot, label])
            list_if_heavy(state, s, slot, label)


@kernel
def _add_absences(state: State, s: Record, field: int, scores: Array) -> None:
    """Add each class's log probability of a text with no known word."""
    a = state.absences
    v = state.vocabulary
    counts = state.counts.by_value
    alpha = s.alpha * s.scale
    for label in range(len(scores)):
        documents = a.documents[field, label]
        m = documents + alpha
        if a.cached_scales[field, label] != s.scale:
            total = 0.0
            for k in range(POWERS, 0, -1):
                total = (total - a.powers[field, label, k - 1] / k) / m
            for slot in a.heavy[: s.heavy]:
                if v.values[slot].field == field and _is_heavy(state, field, slot, label):
                    n = counts[slot, label]
                    series = 0.0
                    for k in range(POWERS, 0, -1):
                        series = (series + 1 / k) * n / m
                    total += series + math.log((max(documents - n, 0.0) + alpha) / m)
            a.cached_scales[field, label] = s.scale
            a.cached_logs[field, label] = total
        scores[label] += a.cached_logs[field, label] - v.fields[field].distinct * math.log1p(
            alpha / m
        )


@inlined
def _learn(state: State, s: Record, row: LoadedRow, w: float) -> None:
    if s.text_model == BERNOULLI:
        _count_documents(state, s, row, w)


@inlined
def _score(state: State, s: Record, row: LoadedRow, each: Likelihoods) -> float:
    for span in row.spans:
        if event_model(state, s, span.field) == BERNOULLI:
            _add_absences(state, s, span.field, each.logs)
    return 0.0


@inlined
def _explain(state: State, s: Record, row: LoadedRow) -> None:
    for span in row.spans:
        if event_model(state, s, span.field) == BERNOULLI:
            _add_absences(
                state, s, span.field, state.scratch.contributions[span.owner, : s.classes]
            )


@inlined
def _object_to(state: State, s: Record, row: LoadedRow, w: float) -> tuple[int, int]:
    for span in row.spans:
        is_document = event_model(state, s, span.field) == BERNOULLI
        if is_document and has_less(state.absences.documents[span.field, row.label], w):
            return NO_SUCH_VALUE, int64(span.field)
    return NO_OBJECTION, 0


@inlined
def _unlearn(state: State, s: Record, row: LoadedRow, w: float) -> None:
    """The words have left the counts already."""
    if s.text_model != BERNOULLI:
        return
    for span in row.spans:
        if state.vocabulary.fields[span.field].is_text:
            documents = state.absences.documents[span.field]
            documents[row.label] = without(documents[row.label], w)
    _recount_powers(state, s, row.label)


@inlined
def _fade(state: State, s: Record, factor: float, floor: float) -> None:
    if s.text_model != BERNOULLI:
        return
    for c in range(s.classes):
        for field in range(s.fields):
            state.absences.documents[field, c] *= factor
        _recount_powers(state, s, c)


STATISTIC = Statistic(
    part=Absences,
    is_used=lambda options: options.text_model == "bernoulli",
    learn=_learn,
    score=_score,
    explain=_explain,
    object_to=_object_to,
    unlearn=_unlearn,
    fade=_fade,
)
