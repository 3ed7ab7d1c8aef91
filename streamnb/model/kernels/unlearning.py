"""Taking one row back out of the statistics."""

from streamnb.model.kernels.counting import event_model
from streamnb.model.kernels.fading import scale_at
from streamnb.model.kernels.layout import BERNOULLI, LANES
from streamnb.model.kernels.loading import LoadedRow, read_record
from streamnb.model.kernels.moments import SLACK, take_back
from streamnb.model.kernels.plain.bernoulli import recount_powers
from streamnb.model.kernels.state import State
from streamnb.model.kernels.vocabulary import drop
from streamnb.model.kernels.weighted import sampling, shares, trail
from streamnb.model.kernels.weighted.hashing import fingerprint_of
from streamnb.native.arrays import Record
from streamnb.native.jit import entry, inlined, kernel
from streamnb.native.memory import address_of
from streamnb.native.simd import summed

UNLEARNED, NO_SUCH_CLASS, NO_SUCH_NUMBER, NO_SUCH_VALUE = range(4)


@inlined
def _less(count: float, amount: float) -> float:
    return count - amount if count - amount > amount * SLACK else 0.0


@kernel
def _objection(state: State, s: Record, row: LoadedRow, w: float) -> tuple[int, int]:
    """Why the row cannot have been learned, and the lane or field that shows it."""
    if state.class_weights[row.label] < w * (1 - SLACK):
        return NO_SUCH_CLASS, 0
    g = state.gaussians
    for i in range(len(row.lanes)):
        lane, x = row.lanes[i], row.numbers[i]
        real, trial = g.grids[lane // LANES, row.label], g.grids[-1, 0]
        for name in range(len(real)):
            trial[name, 0] = real[name, lane % LANES]
        if x == x and not take_back(g.moments[-1, 0], trial, 0, x, w, s.rows):
            return NO_SUCH_NUMBER, lane
    for span in row.spans:
        binary = event_model(state, s, span.field) == BERNOULLI
        if binary and state.absences.documents[span.field, row.label] < w * (1 - SLACK):
            return NO_SUCH_VALUE, span.field
        for cell in row.cells[span.first : span.stop]:
            if cell.slot < 0 and state.vocabulary.fields[span.field].overflow:
                continue  # The limit kept it out.
            amount = w if binary else w * cell.count
            if cell.slot < 0 or state.counts[cell.slot, row.label] < amount * (1 - SLACK):
                return NO_SUCH_VALUE, span.field
    return UNLEARNED, 0


@entry
def unlearn(state: State, record: bytes, age: int) -> tuple[int, int]:
    """Subtract a row that was learned `age` rows ago, or say why not and change nothing."""
    s = state.scalars[0]
    row = read_record(state, address_of(record))
    w, label = row.weight * scale_at(s, s.clock - age), row.label
    if not s.half_life:  # Fading drops values, so there a missing one proves nothing.
        objection, place = _objection(state, s, row, w)
        if objection != UNLEARNED:
            return objection, place
    s.era += 1
    s.unlearned += 1
    state.class_rows[label] = _less(state.class_rows[label], 1.0)
    if s.weighted:
        fingerprint = fingerprint_of(state, row)
        sampling.withdraw(state.sample, s, label, fingerprint, w / row.weight)
        trail.forget_ids(state.trail, label, fingerprint)
        shares.forget_label(state, s, label, fingerprint)
    state.class_weights[label] = _less(state.class_weights[label], w)
    for i in range(len(row.lanes)):
        lane, x = row.lanes[i], row.numbers[i]
        if x == x:
            g, block = state.gaussians, (lane // LANES, label)
            take_back(g.moments[block], g.grids[block], lane % LANES, x, w, s.rows)
    counts, totals = state.counts, state.totals
    for span in row.spans:
        binary = event_model(state, s, span.field) == BERNOULLI
        if binary:
            documents = state.absences.documents[span.field]
            documents[label] = _less(documents[label], w)
        for cell in row.cells[span.first : span.stop]:
            if cell.slot >= 0:
                before = counts[cell.slot, label]
                counts[cell.slot, label] = _less(before, w if binary else w * cell.count)
                removed = before - counts[cell.slot, label]
                totals[span.field, label] = _less(totals[span.field, label], removed)
                if state.vocabulary.values[cell.slot].is_sentence:
                    field = state.vocabulary.fields[span.field]
                    field.sentences = _less(field.sentences, removed)
                if not summed(counts[cell.slot]):
                    drop(state.vocabulary, s, cell.slot)
    if s.text_model == BERNOULLI:
        recount_powers(state, s, label)
    return UNLEARNED, 0
