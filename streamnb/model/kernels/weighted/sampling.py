"""Rows joining and leaving the sample, and when it has changed enough for another fit."""

import math

from streamnb.model.kernels.loading import LoadedRow, numbers_of
from streamnb.model.kernels.parts import NOWHERE
from streamnb.model.kernels.state import State
from streamnb.model.kernels.weighted.codes import encode
from streamnb.model.kernels.weighted.hashing import (
    hash_of_value,
    hash_of_vector,
    lot,
    mix,
    mix_number,
)
from streamnb.model.kernels.weighted.parts import Sample
from streamnb.model.kernels.weighted.trail import recent_count
from streamnb.native.arrays import Array, Record
from streamnb.native.jit import also_in_kernels, entry, inlined, int64, kernel
from streamnb.native.memory import part

MOST_ENTRIES = 24_576
"""Of one class. More call for a fit, which thins them."""

_LEAST_GROWTH = 0.1
_MOST_GROWTH = 0.7
_TAKEN_BACK = 0.02
"""The share of a class by which it may grow between fits, and that may be taken back.

A row that is taken back was wrong, and so misleads the weights more than a missing one does."""

_FEWEST_FADING_ROWS = 4
"""Between fits, however short the half-life."""

FIT_NOW = 1e9


@also_in_kernels
def entry_bytes(numbers: int, values: int, vectors: int, codes: int) -> int:
    """What an entry with that many items takes in a snapshot."""
    return 64 + 12 * numbers + 16 * values + 32 * vectors + codes


@inlined
def span_of(ends: Array, number: int) -> tuple[int, int]:
    """Where an entry's numbers, or its values, start and end."""
    start = int64(ends[number - 1]) if number else int64(0)
    return start, int64(ends[number])


@inlined
def _count_of(ends: Array, number: int) -> int:
    start, end = span_of(ends, number)
    return end - start


@inlined
def _bytes_of(sample: Sample, number: int) -> int:
    return entry_bytes(
        _count_of(sample.number_ends, number),
        _count_of(sample.value_ends, number),
        _count_of(sample.vector_ends, number),
        _count_of(sample.code_ends, number),
    )


@inlined
def _used(sample: Sample, ends: Array) -> int:
    """How many items all entries have on the axis with these ends."""
    return int64(ends[sample.entries[0] - 1]) if sample.entries[0] else int64(0)


@inlined
def _codes_in(row: LoadedRow) -> int:
    codes = int64(0)
    for vector in row.vectors:
        codes += vector.length
    return codes


@inlined
def _is_too_large(s: Record, row: LoadedRow) -> bool:
    most = s.sample_bytes // 8
    others = len(row.cells), len(row.vectors), _codes_in(row)
    if entry_bytes(len(row.lanes), *others) <= most:
        return False
    numbers = 0
    for x in row.numbers:  # A table has its missing numbers too, and a record has not.
        numbers += x == x
    return bool(entry_bytes(numbers, *others) > most)


@inlined
def has_room(sample: Sample, s: Record, row: LoadedRow) -> bool:
    """Whether the sample's arrays could take the row, or need not."""
    fits = (
        sample.entries[0] < len(sample.labels)
        and _used(sample, sample.number_ends) + len(row.lanes) <= len(sample.lanes)
        and _used(sample, sample.value_ends) + len(row.cells) <= len(sample.slots)
        and _used(sample, sample.vector_ends) + len(row.vectors) <= len(sample.vector_lanes)
        and _used(sample, sample.code_ends) + _codes_in(row) <= len(sample.codes)
    )
    return bool(fits or _is_too_large(s, row))


@inlined
def is_fit_due(sample: Sample, s: Record) -> bool:
    """Whether the sample has changed by enough."""
    return bool(sample.change[0] >= max(s.classes, 1))


@inlined
def _bucket_of(sample: Sample, salt: int, label: int, fingerprint: int) -> int:
    """The bucket that holds such an entry, or else the empty one that would."""
    mask = len(sample.buckets) - 1
    bucket = mix(fingerprint + label, salt) & mask
    while sample.buckets[bucket]:
        number = sample.buckets[bucket] - 1
        is_same = sample.fingerprints[number] == fingerprint and sample.labels[number] == label
        if is_same and sample.copies[number]:
            break
        bucket = (bucket + 1) & mask
    return bucket


@inlined
def _enlist(sample: Sample, bucket: int, number: int) -> None:
    sample.buckets[bucket] = number + 1
    sample.class_entries[sample.labels[number]] += 1
    sample.bytes_used[0] += _bytes_of(sample, number)


@inlined
def _append_vectors(sample: Sample, row: LoadedRow) -> None:
    i = _used(sample, sample.vector_ends)
    start = _used(sample, sample.code_ends)
    for vector in row.vectors:
        codes = part(sample.codes, start, start + vector.length)
        sample.vector_lows[i], sample.vector_steps[i] = encode(numbers_of(vector), codes)
        sample.vector_lanes[i] = vector.lane
        sample.vector_lengths[i] = vector.length
        sample.vector_hashes[i] = hash_of_vector(numbers_of(vector))
        i += 1
        start += vector.length
    sample.vector_ends[sample.entries[0]] = i
    sample.code_ends[sample.entries[0]] = start


@kernel
def _append(state: State, s: Record, row: LoadedRow, bucket: int, fingerprint: int) -> int:
    """Gives the new entry's number."""
    sample = state.sample
    numbers = _used(sample, sample.number_ends)
    values = _used(sample, sample.value_ends)
    _append_vectors(sample, row)
    for i in range(len(row.lanes)):
        if row.numbers[i] == row.numbers[i]:
            sample.lanes[numbers] = row.lanes[i]
            sample.numbers[numbers] = row.numbers[i] + 0.0
            numbers += 1
    for cell in row.cells:
        if cell.slot >= 0:
            sample.slots[values] = cell.slot
            sample.counts[values] = cell.count
            values += 1
    number = int64(sample.entries[0])
    sample.labels[number] = row.label
    sample.fingerprints[number] = fingerprint
    sample.weights[number] = row.weight
    sample.number_ends[number] = numbers
    sample.value_ends[number] = values
    sample.entries[0] += 1
    _enlist(sample, bucket, number)
    if sample.class_entries[row.label] > MOST_ENTRIES or sample.bytes_used[0] > s.sample_bytes:
        sample.change[0] = FIT_NOW
    return number


@kernel
def _take_recent_counts(state: State, number: int) -> None:
    sample = state.sample
    sample.trail_clocks[number] = state.trail.clock[0]
    first, end = span_of(sample.value_ends, number)
    for i in range(first, end):
        slot = sample.slots[i]
        is_known = slot != NOWHERE and state.vocabulary.values[slot].field >= 0
        sample.recent_counts[i] = recent_count(state.trail, slot) if is_known else 0.0


@inlined
def _rows_of_class(sample: Sample, s: Record, label: int) -> float:
    """With some more among many classes, or each that is new would call for a dozen fits."""
    return float(sample.populations[label] / s.scale + s.classes / 8)


@inlined
def _rows_between_fits(sample: Sample, s: Record, label: int) -> float:
    """Of one class, if the others grow in step with it."""
    rows = _rows_of_class(sample, s, label)
    # Fits cost more as the sample grows, and gain less.
    growth = min(_LEAST_GROWTH + math.sqrt(rows * s.classes) / 560, _MOST_GROWTH)
    all_rows = s.faded_rows / s.scale if s.half_life else s.rows
    rarity = min(
        0.4 + 3 * rows * s.classes / (all_rows + 1), 1.0
    )  # Each row of a rare class tells.
    fewest = min(s.clock / 4, _FEWEST_FADING_ROWS) / s.classes
    return float(max(rows * growth * rarity, fewest))


@inlined
def offer(state: State, s: Record, row: LoadedRow, fingerprint: int, mass: float) -> None:
    """Give a row that has been counted its chance to join the sample."""
    sample = state.sample
    sample.populations[row.label] += mass
    sample.change[0] += 1 / _rows_between_fits(sample, s, row.label)
    bucket = _bucket_of(sample, s.salt, row.label, fingerprint)
    number = int64(sample.buckets[bucket]) - 1
    # The population and the clock tell equal rows apart, or all would draw the same lot.
    chance = lot(fingerprint, mix_number(s.clock, sample.populations[row.label]))
    if number >= 0:
        sample.masses[number] += mass
    elif chance * sample.floors[row.label] < mass and not _is_too_large(s, row):
        number = _append(state, s, row, bucket, fingerprint)
        sample.masses[number] = max(mass, sample.floors[row.label])
        chance = 0.0
    else:
        return
    sample.copies[number] += 1
    sample.counted_weights[number] = row.weight * mass
    if chance * sample.copies[number] < 1:  # So that each copy is as likely to have given them.
        _take_recent_counts(state, number)


@inlined
def withdraw(sample: Sample, s: Record, label: int, fingerprint: int, mass: float) -> None:
    """Take one copy of a row out of the sample, if it is there."""
    left = sample.populations[label] - mass
    sample.populations[label] = left if left > 1e-9 * mass else 0.0
    sample.change[0] += mass / s.scale / ((_rows_of_class(sample, s, label) + 1) * _TAKEN_BACK)
    number = int64(sample.buckets[_bucket_of(sample, s.salt, label, fingerprint)]) - 1
    if number < 0:
        return
    sample.masses[number] = max(sample.masses[number] - mass, 0.0)
    sample.copies[number] -= 1
    if not sample.copies[number]:
        sample.class_entries[label] -= 1
        sample.bytes_used[0] -= _bytes_of(sample, number)


@kernel
def fade(sample: Sample, factor: float) -> None:
    """Multiply all masses by a factor, as the counts are."""
    for c in range(len(sample.populations)):
        sample.populations[c] *= factor
        sample.floors[c] *= factor
        sample.awaited[c] *= factor
    for number in range(sample.entries[0]):
        sample.masses[number] *= factor
        sample.counted_weights[number] *= factor


@entry
def index_entries(sample: Sample, salt: int) -> None:
    """Work out what is derived from stored entries. Equal ones, as after a merge, become one."""
    for number in range(sample.entries[0]):
        bucket = _bucket_of(sample, salt, sample.labels[number], sample.fingerprints[number])
        twin = sample.buckets[bucket] - 1
        if twin < 0:
            _enlist(sample, bucket, number)
        else:
            sample.masses[twin] += sample.masses[number]
            sample.copies[twin] += sample.copies[number]
            sample.copies[number] = 0


@entry
def renew_fingerprints(state: State) -> None:
    """For entries whose features have changed, so that taking back the same rows finds them."""
    sample = state.sample
    for number in range(sample.entries[0]):
        total = mix_number(0, sample.weights[number])
        for i in range(*span_of(sample.number_ends, number)):
            if sample.lanes[i] != NOWHERE:
                total += mix_number(state.seeds.lanes[sample.lanes[i]], sample.numbers[i])
        for i in range(*span_of(sample.value_ends, number)):
            if sample.slots[i] != NOWHERE:
                total += mix_number(hash_of_value(state, sample.slots[i]), sample.counts[i])
        for i in range(*span_of(sample.vector_ends, number)):
            if sample.vector_lanes[i] != NOWHERE:
                total += mix(state.seeds.lanes[sample.vector_lanes[i]], sample.vector_hashes[i])
        sample.fingerprints[number] = total
