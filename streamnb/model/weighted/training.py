"""One fit of the weights, from the sample and the counts alone.

Some rows, the *checks*, are first held back. They give the *gains*, which scale down what the fit
has learned by heart. A *visit* is one row's use of one input, and *cooling* is the share of the fit
over which the steps shrink to nothing.

Only numpy's exactly rounded operations are used, so that every processor gives the same bits.
The constants were chosen on the data sets that docs/performance.md names for that.
"""

import math

import numpy as np

from streamnb.model.kernels.parts import NOWHERE, Arrays
from streamnb.model.kernels.state import State
from streamnb.model.kernels.weighted.binning import COARSE_BINS, gather_numbers
from streamnb.model.kernels.weighted.calibrating import apply_calibration, calibrate
from streamnb.model.kernels.weighted.collecting import collect
from streamnb.model.kernels.weighted.descent import descend
from streamnb.model.kernels.weighted.design import (
    COARSE,
    CODED,
    FINE,
    GAUSSIAN,
    TERMS_PER_NUMBER,
    Design,
)
from streamnb.model.kernels.weighted.parts import BIAS, Sample, Weights
from streamnb.model.weighted import recency, storing
from streamnb.model.weighted.drawing import Drawing, drawn
from streamnb.model.weighted.inputs import Inputs, hidden_units
from streamnb.model.weighted.storing import item_counts
from streamnb.model.weighted.thinning import lots
from streamnb.native.arguments import by_address
from streamnb.native.arrays import Array
from streamnb.native.jit import call
from streamnb.native.simd import whole_quads

_RATES_AND_DECAYS = {
    "bias": (0.2, 0.0),
    "level": (0.6, 5.0),
    "recent": (1.0, 0.0),
    "linked": (0.1, 2.0),
    "category": (0.1, 2.0),
    "word": (0.12, 6.0),
    "fine": (0.03, 14.0),
    "coarse": (0.04, 6.0),
}
"""By kind of input: the step size, and the weight of its scores' squares in the loss."""

_ROWS_OF_EXPERIENCE = 16
"""Of each class. With fewer the steps are shorter, and with two there are none."""
_CHECK_SHARE = 0.18
_MOST_CHECKS = 3000
_CHECKED_AFTER = 0.75
"""The share of the steps after which the fit is calibrated. The checks join the rest of them."""
_CAUTION = 400.0
"""With this many checks of a very rare class, the gains go half of the way. They are noisy, and
would change from fit to fit how many rows are flagged."""
_COST_WITH_PIECES = 0.5
"""Of what `_step_costs` says. Most values are then pieces, which reach no hidden layer."""
_CHECK_TURN = -2  # Of the lots.


def trained(state: State, sample: Sample) -> Arrays:
    """The arrays of new weights. `sample` has just the entries that `state.sample` has."""
    s = state.scalars[0]
    lengths = {"class": s["classes"], "lane": s["lanes"], "field": s["fields"], "slot": s["slots"]}
    lengths = {axis: int(length) for axis, length in lengths.items()}
    if not len(sample.labels):
        return storing.blank(lengths)
    costs = _step_costs(sample) * (_COST_WITH_PIECES if s["subwords"] else 1)
    drawing = drawn(sample, s["scale"], costs)
    experience = _experience(drawing)
    if not experience:
        return storing.blank(lengths)
    inputs = Inputs(state, sample, drawing)
    draft = inputs.draft(lengths)
    share = min(_CHECK_SHARE, _MOST_CHECKS / len(drawing.entries))
    share *= min(3 * _evenness(drawing), 1) ** 2  # A very rare class has no rows to spare.
    is_check = lots(sample.fingerprints[drawing.entries], _CHECK_TURN) < share
    design = _design(state, sample, drawing, inputs, inputs.room(lengths), np.flatnonzero(is_check))
    _set_rates(design, drawing, inputs, experience)
    if s["subwords"]:  # Each of so many more tokens has a smaller amount.
        design.input_rates[inputs.of_kind["word"]] *= 2
    _collect(state, design, draft, inputs)
    _limit_rates(design, drawing)
    _descend(design, draft, drawing, is_check)
    _fold_into(draft, design, inputs)
    return draft.views(inputs.room(lengths) | lengths | {"input": inputs.of_kind["fine"].stop})


def _step_costs(sample: Sample) -> Array:
    """For each entry, about how many numbers a step on it reads and writes."""
    width = whole_quads(len(sample.floors))
    units = hidden_units(len(sample.floors))
    numbers = item_counts(sample.number_ends)
    values = item_counts(sample.value_ends)
    tables = (width + 20.0) * (6 * numbers + 2 * values)
    costs: Array = tables + units * (numbers + values + 2.0 * width) + 10 * width + 100
    costs *= 1 + numbers / 1000  # The bins of wide rows do not stay in the cache.
    costs += item_counts(sample.code_ends) * (width / 5 + 2)
    return costs


def _experience(drawing: Drawing) -> float:
    """From 0 to 1. Without its own counts, a class's only row would teach the opposite."""
    rows = drawing.class_rows[drawing.class_rows > 0]
    if len(rows) < 2:
        return 0.0
    return float(((rows - 2) / _ROWS_OF_EXPERIENCE).clip(0, 1).mean())


def _evenness(drawing: Drawing) -> float:
    """From 0, if one class has all the rows, to 1."""
    shares = drawing.class_rows / drawing.class_rows.sum()
    return float(min(2 * (1 - (shares * shares).sum()), 1))


def _drawn_vectors(sample: Sample, drawing: Drawing, first_evidence: int) -> tuple[Array, Array]:
    """The drawn rows' vectors, and where each row's end among them."""
    entries = np.repeat(np.arange(len(sample.labels)), item_counts(sample.vector_ends))
    is_used = np.isin(entries, drawing.entries) & (sample.vector_lanes != NOWHERE)
    vectors = np.zeros(is_used.sum(), CODED)
    vectors["low"] = sample.vector_lows[is_used]
    vectors["step"] = sample.vector_steps[is_used]
    vectors["lane"] = sample.vector_lanes[is_used]
    vectors["length"] = sample.vector_lengths[is_used]
    vectors["start"] = (np.cumsum(sample.vector_lengths) - sample.vector_lengths)[is_used]
    vectors["evidence"] = first_evidence + np.arange(len(vectors))
    return vectors, np.searchsorted(entries[is_used], drawing.entries, "right")


def _design(
    state: State,
    sample: Sample,
    drawing: Drawing,
    inputs: Inputs,
    room: dict[str, int],
    checks: Array,
) -> Design:
    """All of it that Python fills in, but for the rates."""
    numbers = int(inputs.lane_uses.sum())
    values = int(inputs.slot_uses.sum())
    rows = len(drawing.entries)
    classes = len(drawing.class_rows)
    earlier = recency.earlier_counts(state, sample) if len(inputs.recent_fields) else np.zeros(0)
    evidence_rows = 2 * room["input"] + len(inputs.used_slots)
    vectors, vector_ends = _drawn_vectors(sample, drawing, evidence_rows)
    design = Design(
        room
        | {
            "row": rows,
            "check": len(checks),
            "number": numbers,
            "value": len(earlier),
            "term": TERMS_PER_NUMBER * numbers + values + len(vectors),
            "vector": len(vectors),
            "visit": rows + 3 * numbers + 2 * values,  # A level and two bins; a recent count.
            "evidence": evidence_rows + len(vectors),
            "trust": room["field"] + TERMS_PER_NUMBER * room["lane"],
        }
    )
    design.entries[:] = drawing.entries
    design.draws[:] = drawing.draws
    design.labels[:] = sample.labels[drawing.entries]
    design.vectors[:] = vectors
    design.vector_ends[:] = vector_ends
    design.codes = state.sample.codes
    design.earlier_counts[:] = earlier
    design.offsets[:classes] = drawing.class_rows
    design.priors[:] = (design.offsets + 1) / (drawing.class_rows.sum() + classes)
    design.value_rows[inputs.used_slots] = 2 * room["input"] + np.arange(len(inputs.used_slots))
    design.first_coarse_bins[inputs.lanes] = inputs.of_kind["coarse"][::COARSE_BINS]
    design.number_ends[:] = np.cumsum(inputs.lane_uses) - inputs.lane_uses
    if inputs.units:
        design.link_seeds[inputs.of_kind["level"]] = state.seeds.lanes[inputs.lanes]
        design.link_seeds[inputs.of_kind["recent"]] = state.seeds.fields[inputs.recent_fields]
    design.checks[:] = checks
    class_checks = np.bincount(design.labels[checks], minlength=classes)
    fair_checks = len(checks) * drawing.class_rows / drawing.class_rows.sum()
    design.check_weights[:classes] = (class_checks > 0) * fair_checks / class_checks.clip(1)
    return design


def _set_rates(design: Design, drawing: Drawing, inputs: Inputs, experience: float) -> None:
    rows = drawing.class_rows.sum()
    per_item = 1 / math.sqrt(max(inputs.items_per_row, 1))
    evenness = _evenness(drawing)  # Few rows of a rare class would throw the hidden layer about.
    design.rates["trust"] = 0.037 * experience * per_item
    design.rates["sharpness"] = 0.04 * experience
    design.rates["output"] = 0.5 * experience * math.sqrt(math.sqrt(evenness))
    design.rates["output_decay"] = 1.2 / rows
    design.rates["link"] = 0.22 * per_item * math.sqrt(evenness)
    design.rates["link_size"] = 0.7 * per_item
    design.rates["cooling"] = 1 - 0.6 * evenness
    design.rates["slope"] = 5 + 5 * min(rows / 2000, 1)  # They gain from even a few rows.
    for kind, (rate, decay) in _RATES_AND_DECAYS.items():
        numbers = slice(inputs.of_kind[kind].start, inputs.of_kind[kind].stop)
        is_damped_by_its_amount = kind in ("bias", "word")
        design.input_rates[numbers] = (
            rate * experience * (1 if is_damped_by_its_amount else per_item)
        )
        design.input_decays[numbers] = decay
    design.input_rates[BIAS] *= experience  # With few rows it would only tip the ties at random.
    design.trust_squares[inputs.misrepresented_fields] = math.inf  # Which stops their steps.
    # Among many classes a word is seen with few, and so has less noise to learn.
    design.input_decays[inputs.of_kind["word"]] *= math.sqrt(2 / len(drawing.class_rows))


def _collect(state: State, design: Design, draft: Weights, inputs: Inputs) -> None:
    address = by_address(design)
    call(gather_numbers, by_address(state.sample), address)
    ends = design.number_ends[inputs.lanes].tolist()
    counts = inputs.lane_uses[inputs.lanes].tolist()
    for end, count in zip(ends, counts, strict=True):
        design.numbers[end - count : end].sort()
    call(collect, by_address(state), address, by_address(draft))


def _limit_rates(design: Design, drawing: Drawing) -> None:
    """Spread each decay over its input's visits, and let few rows not turn the counts around.

    A trust can fall to nothing with 100 rows of each class.
    """
    design.input_decays /= design.visits.clip(1)
    depth = np.sqrt(drawing.class_rows[drawing.class_rows > 0] / 100).mean()
    design.least_trusts[:] = depth * (design.least_trusts - 0.05)


def _descend(design: Design, draft: Weights, drawing: Drawing, is_check: Array) -> None:
    early, late = np.split(drawing.order, [int(_CHECKED_AFTER * len(drawing.order))])
    early = early[~is_check[early]]
    order = np.concatenate([early, late])
    class_checks = np.bincount(design.labels[design.checks], minlength=1)
    minor_checks = class_checks.sum() - class_checks.max()
    rarity = (1 - _evenness(drawing)) ** 2
    caution = _CAUTION * rarity * rarity
    addresses = by_address(design), by_address(draft)
    call(descend, *addresses, order, 0, len(early))
    doubt = float(caution / (caution + minor_checks + 1))
    if len(design.vectors):  # Of few rows, slopes miss the checks far more than the counts do.
        doubt = max(doubt, (1 - _experience(drawing)))
    call(calibrate, *addresses, doubt)
    call(descend, *addresses, order, len(early), len(order))
    call(apply_calibration, *addresses, _experience(drawing))


def _fold_into(draft: Weights, design: Design, inputs: Inputs) -> None:
    """Give the draft its trusts, and each fine bin all that it adds, as scoring reads no more."""
    fields = len(draft.field_trusts)
    draft.field_trusts[:] = design.trusts[:fields]
    trusts = design.trusts[fields:].reshape(-1, TERMS_PER_NUMBER)
    draft.number_trusts[:] = trusts[:, GAUSSIAN]
    fine = np.arange(inputs.of_kind["fine"].start, inputs.of_kind["fine"].stop)
    is_laid_out = design.coarse_bins[fine] > 0
    fine = fine[is_laid_out]
    lanes = np.repeat(inputs.lanes, inputs.bins)[is_laid_out]
    coarse = design.coarse_bins[fine]
    draft.scores[fine] += draft.scores[coarse]
    draft.scores[fine] += trusts[lanes, COARSE, None] * design.evidence[coarse]
    draft.scores[fine] += trusts[lanes, FINE, None] * design.evidence[fine]
