"""Turning the drawn rows into terms and inputs, each row without its own counts.

A row that was scored with its own counts would make them look far better than they are on new
rows. Only its class's evidence changes without it, so rows share tables and carry that change.
"""

import math

from streamnb.model.kernels.layout import LANES
from streamnb.model.kernels.parts import NOWHERE
from streamnb.model.kernels.state import State
from streamnb.model.kernels.statistics.counts import times_counted, without
from streamnb.model.kernels.weighted import evidence, network, vectors
from streamnb.model.kernels.weighted.binning import lay_out_bins
from streamnb.model.kernels.weighted.descent import decoded, vectors_of
from streamnb.model.kernels.weighted.design import COARSE, FINE, GAUSSIAN, TERMS_PER_NUMBER, Design
from streamnb.model.kernels.weighted.hashing import hash_of_value, lot
from streamnb.model.kernels.weighted.parts import BIAS, Sample, Weights
from streamnb.model.kernels.weighted.sampling import span_of
from streamnb.native.arrays import Array, Record
from streamnb.native.jit import entry, inlined, int64, kernel
from streamnb.native.memory import part
from streamnb.native.simd import spread, summed, where

_BIN_SMOOTHING = 4.0
_SLACK = 1 + 1e-9


@inlined
def _tally(design: Design, bin: int, row: int) -> None:
    design.tallies[bin, design.labels[row]] += design.draws[row]
    design.tally_sums[bin] += design.draws[row]


@kernel
def _tally_bins(sample: Sample, design: Design, draft: Weights) -> None:
    for row in range(len(design.entries)):
        first, end = span_of(sample.number_ends, design.entries[row])
        for i in range(first, end):
            lane = sample.lanes[i]
            x = sample.numbers[i]
            if lane != NOWHERE and draft.bins[lane]:
                bin = network.bin_of(draft, lane, x)
                _tally(design, bin, row)
                _tally(design, design.coarse_bins[bin], row)
                step = design.draws[row] / design.tally_sums[bin]
                design.bin_means[bin] += step * (x - design.bin_means[bin])


@inlined
def _share_in(design: Design, coarse: int, c: int, left_out: float) -> float:
    """A class's share of a coarse bin, which is what its fine bins are compared with."""
    count = max(design.tallies[coarse, c] - left_out, 0.0) + _BIN_SMOOTHING * design.priors[c]
    return float(count / (design.tally_sums[coarse] + _BIN_SMOOTHING))


@kernel
def _tabulate_bins(state: State, s: Record, design: Design, draft: Weights, lane: int) -> None:
    overall = evidence.pooled_lanes(state.gaussians.moments, lane & -4, s.classes)
    design.pooled[lane, 0] = overall.mean[lane & 3]
    design.pooled[lane, 1] = overall.unit[lane & 3]
    shares = design.sums
    smoothing = evidence.smoothing_for(s, 1.0)
    for bin in range(draft.first_bins[lane], draft.first_bins[lane] + draft.bins[lane]):
        coarse = design.coarse_bins[bin]
        evidence.fill_lifts(
            design.evidence[coarse], design.tallies[coarse], design.priors, smoothing
        )
        for c in range(len(shares)):
            shares[c] = _share_in(design, coarse, c, 0.0)
        evidence.fill_lifts(design.evidence[bin], design.tallies[bin], shares, smoothing)
        x = spread(design.bin_means[bin])
        peak = evidence.fill_densities(state, s, lane & -4, x, overall)[lane & 3]
        design.bin_peaks[bin] = peak
        gaussians = design.evidence[len(draft.scores) + bin]
        for c in range(s.classes):
            gaussians[c] = evidence.clipped(state.work.densities[c, lane & 3], peak)


@kernel
def _tabulate_values(state: State, s: Record, design: Design, draft: Weights) -> None:
    for slot in range(s.slots):
        if design.value_rows[slot] == NOWHERE:
            continue
        lifts = design.evidence[design.value_rows[slot]]
        field = state.vocabulary.values[slot].field
        shares = state.work.shares[evidence.fill_shares(state, s, field)]
        counts = part(state.counts.by_value[slot], 0, s.classes)
        evidence.fill_lifts(lifts, counts, shares, evidence.smoothing_for(s, s.scale))
        part(lifts, s.classes, len(lifts)).fill(0.0)
        if 0 <= draft.value_inputs[slot] < len(draft.links):
            design.link_seeds[draft.value_inputs[slot]] = hash_of_value(state, slot)


@inlined
def _density_without(
    state: State, s: Record, design: Design, lane: int, label: int, x: float, w: float, at: float
) -> float:
    """A class's log density at some point, after Welford's update for x is run backwards."""
    m = state.gaussians.moments[lane // LANES, label]
    j = lane & (LANES - 1)
    n = spread(without(m.n[j], w))
    mean = m.mean[j] - w * (x - m.mean[j]) / n
    m2 = m.m2[j] - w * (x - m.mean[j]) * (x - mean)
    m2 = where((n > 0) & (m2 > 0), m2, 0.0)
    overall = evidence.Pooled(spread(design.pooled[lane, 0]), spread(design.pooled[lane, 1]))
    return float(evidence.log_density(spread(at), n, mean, m2, overall, s.scale)[0])


@inlined
def _one_lift(count: float, total: float, share: float, smoothing: float) -> float:
    return float(evidence.lift(spread(count), total, share, smoothing)[0])


@inlined
def _put_term(
    design: Design, row: int, table_row: int, trust: int, x: float, start: float, own: float
) -> None:
    """`own` is the evidence for the row's class without the row."""
    term = design.terms[design.term_ends[row]]
    design.term_ends[row] += 1
    term.evidence = table_row
    term.trust = trust
    term.x = x
    term.start = start
    term.own = own - design.evidence[table_row, design.labels[row]]
    design.least_trusts[trust] = min(design.least_trusts[trust], -start)


@inlined
def _put_input(design: Design, row: int, input: int, x: float) -> None:
    if input != NOWHERE:
        design.input_ends[row] = network.put_input(design.inputs, design.input_ends[row], input, x)
        design.visits[input] += design.draws[row]


@inlined
def _put_numbers(
    state: State, s: Record, design: Design, draft: Weights, row: int, start_scale: float
) -> None:
    sample = state.sample
    label = design.labels[row]
    w = sample.counted_weights[design.entries[row]]
    draw = min(design.draws[row], 1.0)
    smoothing = evidence.smoothing_for(s, 1.0)
    first, end = span_of(sample.number_ends, design.entries[row])
    for i in range(first, end):
        lane = int64(sample.lanes[i])
        x = sample.numbers[i]
        if lane == NOWHERE or not draft.bins[lane]:
            continue
        bin = network.bin_of(draft, lane, x)
        coarse = design.coarse_bins[bin]
        trust = s.fields + TERMS_PER_NUMBER * lane
        density = _density_without(state, s, design, lane, label, x, w, design.bin_means[bin])
        own = evidence.clipped(density, design.bin_peaks[bin])
        start = start_scale * evidence.GAUSSIAN_START
        _put_term(design, row, len(draft.scores) + bin, trust + GAUSSIAN, 1.0, start, own)
        count = without(design.tallies[coarse, label], draw)
        own = _one_lift(count, design.tally_sums[coarse], design.priors[label], smoothing)
        _put_term(design, row, coarse, trust + COARSE, 1.0, 0.0, own)
        share = _share_in(design, coarse, label, draw)
        own = _one_lift(
            without(design.tallies[bin, label], draw), design.tally_sums[bin], share, smoothing
        )
        _put_term(design, row, bin, trust + FINE, 1.0, 0.0, own)
        _put_input(design, row, draft.level_inputs[lane], network.level_of(draft, bin, x))
        _put_input(design, row, coarse, 1.0)
        _put_input(design, row, bin, 1.0)


@inlined
def _own_count(state: State, s: Record, number: int, item: int) -> float:
    """What a sampled row added to the count of one of its values."""
    sample = state.sample
    field = state.vocabulary.values[sample.slots[item]].field
    repeats = times_counted(state, s, field, sample.counts[item])
    return float(sample.counted_weights[number] * repeats)


@inlined
def _field_if_known(state: State, s: Record, number: int, item: int) -> int:
    """NOWHERE for a value that would be unseen without its row."""
    slot = state.sample.slots[item]
    if slot == NOWHERE or state.vocabulary.values[slot].field < 0:
        return NOWHERE
    count = summed(part(state.counts.by_value[slot], 0, s.classes))
    is_known = count > _own_count(state, s, number, item) * _SLACK
    return int64(state.vocabulary.values[slot].field) if is_known else NOWHERE


@inlined
def _count_features(state: State, s: Record, number: int) -> tuple[int, int]:
    """As `terms` counts them in a new row."""
    sample = state.sample
    features = words = 0
    first, end = span_of(sample.number_ends, number)
    for i in range(first, end):
        features += sample.lanes[i] != NOWHERE
    last_field = NOWHERE
    first, end = span_of(sample.value_ends, number)
    for item in range(first, end):
        field = _field_if_known(state, s, number, item)
        if field != NOWHERE and state.vocabulary.fields[field].is_text:
            words += 1
        elif field != NOWHERE:
            features += field != last_field
            last_field = field
    return features, words


@inlined
def _lift_by_earlier_rows(
    state: State, s: Record, counts: Array, label: int, earlier: float
) -> float:
    """A rare class's lift for an id, with the dominant class's as it is in the table.

    That one would change too, since the later rows leave the id's total.
    """
    dominant = state.trail.dominant[0]
    priors = state.work.shares[evidence.PRIORS]
    smoothing = evidence.smoothing_for(s, s.scale)
    total = summed(counts)
    earlier_total = max(total - counts[label], 0.0) + earlier
    in_table = _one_lift(counts[dominant], total, priors[dominant], smoothing)
    by_earlier = _one_lift(counts[dominant], earlier_total, priors[dominant], smoothing)
    return _one_lift(earlier, earlier_total, priors[label], smoothing) + in_table - by_earlier


@inlined
def _put_values(
    state: State,
    s: Record,
    design: Design,
    draft: Weights,
    row: int,
    start_scale: float,
    words: int,
) -> None:
    sample = state.sample
    number = design.entries[row]
    label = design.labels[row]
    smoothed = state.classes.weights[label] + s.scale
    left_of_class = max(smoothed - sample.counted_weights[number], s.scale) / smoothed
    last_field = NOWHERE
    share = 0.0
    first, end = span_of(sample.value_ends, number)
    for item in range(first, end):
        field = _field_if_known(state, s, number, item)
        slot = sample.slots[item]
        if field == NOWHERE:
            continue
        if field != last_field:
            last_field = field
            share = state.work.shares[evidence.fill_shares(state, s, field), label] * left_of_class
        amount = 1.0
        start = start_scale * evidence.CATEGORY_START
        if state.vocabulary.fields[field].is_text:
            amount = evidence.word_amount(words)
            start = evidence.word_start(len(vectors_of(design, row)))
        counts = part(state.counts.by_value[slot], 0, s.classes)
        if draft.recent_inputs[field] != NOWHERE and label != state.trail.dominant[0]:
            own = _lift_by_earlier_rows(state, s, counts, label, design.earlier_counts[item])
        else:
            count = without(counts[label], _own_count(state, s, number, item))
            own = _one_lift(count, summed(counts), share, evidence.smoothing_for(s, s.scale))
        _put_term(design, row, design.value_rows[slot], field, amount, start, own)
        _put_input(design, row, draft.value_inputs[slot], amount)
        if sample.recent_counts[item]:
            recent = evidence.recent_amount(sample.recent_counts[item])
            _put_input(design, row, draft.recent_inputs[field], recent)


@kernel
def _put_vectors(state: State, s: Record, design: Design, draft: Weights, row: int) -> None:
    label = int64(design.labels[row])
    w = state.sample.counted_weights[design.entries[row]]
    for vector in vectors_of(design, row):
        table_row = part(design.evidence[vector.evidence], 0, s.classes)
        x = decoded(design, vector)
        own = vectors.fill_evidence(state, s, vector.lane, x, table_row, label, w)
        trust = s.fields + TERMS_PER_NUMBER * vector.lane + GAUSSIAN
        _put_term(design, row, vector.evidence, trust, 1.0, vectors.VECTOR_START, own)
        if not draft.radii[vector.lane]:
            vectors.lay_out(state, s, draft, vector.lane, vector.length)


@kernel
def _start_links(design: Design, draft: Weights) -> None:
    size = design.rates[0].link_size
    for input in range(len(draft.links)):
        for unit in range(len(design.hidden)):
            draft.links[input, unit] = size * (2 * lot(design.link_seeds[input], unit) - 1)


@entry
def collect(
    state: State,
    design: Design,
    draft: Weights,
) -> None:
    """Fill in the design's tables, terms and inputs, and the draft's bins and starting links."""
    s = state.scalars[0]
    for c in range(len(design.offsets)):
        design.offsets[c] = math.log(design.offsets[c])
    lay_out_bins(design, draft)
    _tally_bins(state.sample, design, draft)
    for lane in range(s.lanes):
        if draft.bins[lane]:
            _tabulate_bins(state, s, design, draft, lane)
    evidence.fill_priors(state, s)
    _tabulate_values(state, s, design, draft)
    _start_links(design, draft)
    for row in range(len(design.entries)):
        if row:
            design.term_ends[row] = design.term_ends[row - 1]
            design.input_ends[row] = design.input_ends[row - 1]
        features, words = _count_features(state, s, design.entries[row])
        start_scale = 1 / math.sqrt(max(features, 1))
        _put_input(design, row, BIAS, 1.0)
        _put_numbers(state, s, design, draft, row, start_scale)
        _put_values(state, s, design, draft, row, start_scale, words)
        _put_vectors(state, s, design, draft, row)
