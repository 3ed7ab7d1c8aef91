"""The Bernoulli model's sum over all words of log(1 - n / m), without visiting them all.

Each document changes m, and with it every term. But log(1 - r) = -(r + r^2/2 + ...), so sums of
the counts' powers give the total. Eight terms are exact to rounding up to r = 1/32, and the few
heavier words are listed and corrected one by one.
"""

import math

from streamnb.model.kernels.layout import POWERS
from streamnb.model.kernels.loading import LoadedRow
from streamnb.model.kernels.state import State
from streamnb.native.arrays import Array, Record
from streamnb.native.jit import inlined, kernel

_HEAVY = 1 / 32


@inlined
def _add_powers(powers: Array, before: float, after: float) -> None:
    old, new = before, after
    for k in range(POWERS):
        powers[k] += new - old
        old *= before
        new *= after


@inlined
def _is_heavy(state: State, field: int, slot: int, label: int) -> bool:
    return bool(state.counts[slot, label] > _HEAVY * state.absences.documents[field, label])


@kernel
def _prune(state: State, s: Record) -> None:
    a, values, kept = state.absences, state.vocabulary.values, 0
    for slot in a.heavy[: s.heavy]:
        value = values[slot]
        value.heavy = False
        for label in range(s.classes if value.field >= 0 else 0):
            value.heavy |= _is_heavy(state, value.field, slot, label)
        a.heavy[kept] = slot
        kept += value.heavy
    s.heavy = s.heavy_after_pruning = kept


@kernel
def list_if_heavy(state: State, s: Record, slot: int, label: int) -> None:
    a, values = state.absences, state.vocabulary.values
    if values[slot].heavy or not _is_heavy(state, values[slot].field, slot, label):
        return
    if s.heavy > 2 * s.heavy_after_pruning + 64:
        _prune(state, s)
    i = s.heavy
    while i and a.heavy[i - 1] > slot:  # In order, so that sums do not depend on the list's past.
        a.heavy[i] = a.heavy[i - 1]
        i -= 1
    a.heavy[i], values[slot].heavy = slot, True
    s.heavy += 1


@kernel
def count_documents(state: State, s: Record, row: LoadedRow, w: float) -> None:
    """Note the row's texts, and count their words."""
    a, v, counts, label = state.absences, state.vocabulary, state.counts, row.label
    for span in row.spans:
        if v.fields[span.field].is_text:
            a.documents[span.field, label] += w
            a.cached[span.field, label, 0] = 0.0
            for cell in row.cells[span.first : span.stop]:
                if cell.slot >= 0:
                    before = counts[cell.slot, label]
                    counts[cell.slot, label] += w
                    state.totals[span.field, label] += w
                    _add_powers(a.powers[span.field, label], before, before + w)
                    list_if_heavy(state, s, cell.slot, label)


@kernel
def recount_powers(state: State, s: Record, label: int) -> None:
    """Start a class's sums afresh after counts went down. Subtracting eighth powers cancels."""
    a, v, counts = state.absences, state.vocabulary, state.counts
    a.powers[:, label].fill(0.0)
    a.cached[:, label].fill(0.0)
    for slot in range(s.slots):
        field = v.values[slot].field
        if field >= 0 and v.fields[field].is_text and counts[slot, label]:
            _add_powers(a.powers[field, label], 0.0, counts[slot, label])
            list_if_heavy(state, s, slot, label)


@kernel
def add_absences(state: State, s: Record, field: int, scores: Array) -> None:
    """Add each class's log probability of a text with no known word."""
    a, v, counts = state.absences, state.vocabulary, state.counts
    alpha = s.alpha * s.scale
    for label in range(len(scores)):
        documents, cached = a.documents[field, label], a.cached[field, label]
        m = documents + alpha
        if cached[0] != s.scale:
            total = 0.0
            for k in range(POWERS, 0, -1):
                total = (total - a.powers[field, label, k - 1] / k) / m
            for slot in a.heavy[: s.heavy]:
                if v.values[slot].field == field and _is_heavy(state, field, slot, label):
                    n, series = counts[slot, label], 0.0
                    for k in range(POWERS, 0, -1):
                        series = (series + 1 / k) * n / m
                    total += series + math.log((max(documents - n, 0.0) + alpha) / m)
            cached[0], cached[1] = s.scale, total
        scores[label] += cached[1] - v.fields[field].distinct * math.log1p(alpha / m)
