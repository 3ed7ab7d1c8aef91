"""Loading one row of a table, or one record, into the scratch arrays."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from streamnb.model.kernels.layout import AS_VECTOR, FIRST_NUMBER, HEADER, NUMBER, STRING, Table
from streamnb.model.kernels.rewriting import needs_rewriting, rewrite
from streamnb.model.kernels.scratch import Scratch
from streamnb.model.kernels.splitting import next_word
from streamnb.model.kernels.vocabulary import (
    AS_IS,
    AS_WORD,
    Vocabulary,
    admit,
    find,
    look_up,
    model_bytes,
)
from streamnb.native.arrays import Array, Record
from streamnb.native.jit import inlined, int64, kernel, view
from streamnb.native.memory import address_of, array_at, load, padded, part

if TYPE_CHECKING:
    from streamnb.model.kernels.state import State

_MOST_IDS = 10_000
_ONE_ID_IN = 251  # A prime, so as not to keep step with rows that come in turns.
_FEWEST_OCCURRENCES = 1.002
_HEADER_BYTES = HEADER.itemsize
_NUMBER_BYTES = NUMBER.itemsize
_STRING_BYTES = STRING.itemsize


class LoadedRow(NamedTuple):
    """The row at hand. Its arrays are views, mostly of the scratch. A missing number is NaN."""

    label: int
    weight: float
    lanes: Array
    numbers: Array
    spans: Array
    cells: Array
    vectors: Array
    has_unseen: bool
    is_late: bool


class _Filled(NamedTuple):
    spans: int
    cells: int
    has_unseen: bool


@inlined
def _joins_earlier_cell(v: Vocabulary, cells: Array, i: int) -> bool:
    """Add a repeated word's count to its first cell."""
    value = v.values[cells[i].slot]
    if value.cell < i and cells[value.cell].slot == cells[i].slot:
        cells[value.cell].count += cells[i].count
        return True
    value.cell = i
    return False


@view
def numbers_of(vector: Record) -> Array:
    """A loaded vector's, which stay where they came."""
    numbers: Array = array_at(vector.numbers, vector.length, np.float64)
    return numbers


@inlined
def _set_vector(vector: Record, lane: int, address: int, size: int) -> None:
    vector.lane = lane
    vector.numbers = address
    vector.length = size >> 3


@inlined
def _add_string(
    state: State, so_far: _Filled, field: int, text: Array, start: int, stop: int, count: float
) -> _Filled:
    """Add a cell for a category, for each word of a text, or with a count for a token or tag."""
    v = state.vocabulary
    scratch = state.scratch
    s = state.scalars[0]
    spans, cells, has_unseen = so_far
    is_text = v.fields[field].is_text
    fold = AS_WORD if is_text and not count else AS_IS
    share = 1.0
    if fold == AS_WORD and needs_rewriting(s, stop - start):
        written = s.token_bytes
        share = rewrite(scratch, s, part(text, start, stop))
        text = scratch.tokens
        start = written
        stop = s.token_bytes
    is_next_item = count and spans and scratch.spans[spans - 1].field == field
    if not is_next_item:
        span = scratch.spans[spans]
        spans += 1
        span.field = field
        span.first = cells
        span.text = address_of(text)
        span.text_size = len(text)
        span.share = share
    may_repeat = is_text or count != 0
    while start < stop:
        end = stop
        if fold == AS_WORD:
            start, end = next_word(text, start, stop)
        if start < end:
            cell = scratch.cells[cells]
            key, cell.slot = look_up(v, s.salt, field, text, start, end, fold)
            cell.hash, cell.start, cell.stop, cell.fold = key
            cell.count = count or share
            has_unseen |= cell.slot < 0
            is_repeat = (
                cell.slot >= 0 and may_repeat and _joins_earlier_cell(v, scratch.cells, cells)
            )
            cells += not is_repeat
        start = end
    scratch.spans[spans - 1].stop = cells
    return _Filled(spans, cells, has_unseen)


@inlined
def _row(
    scratch: Scratch,
    label: int,
    weight: float,
    lanes: Array,
    numbers: Array,
    filled: _Filled,
    vectors: int,
    is_late: bool,
) -> LoadedRow:
    spans = part(scratch.spans, 0, filled.spans)
    cells = part(scratch.cells, 0, filled.cells)
    loaded = part(scratch.vectors, 0, vectors)
    return LoadedRow(
        int64(label), weight, lanes, numbers, spans, cells, loaded, filled.has_unseen, is_late
    )


@inlined
def header_at(address: int) -> Record:
    """The header of the record at an address."""
    return array_at(address, 1, HEADER)[0]


@inlined
def read_record(state: State, address: int) -> LoadedRow:
    """Load the record at an address, and look up its values."""
    scratch = state.scratch
    state.scalars[0].token_bytes = 0
    header = header_at(address)
    vectors = int64(0)
    filled = _Filled(0, 0, False)
    given = array_at(address + _HEADER_BYTES, header.numbers, NUMBER)
    lanes = part(scratch.lanes, 0, len(given))
    numbers = part(scratch.numbers, 0, len(given))
    for i in range(len(given)):
        lanes[i] = given[i].lane
        numbers[i] = given[i].value
    start = _HEADER_BYTES + _NUMBER_BYTES * len(given)
    text = array_at(address, header.size, np.uint8)
    for _ in range(header.strings):
        string = array_at(address + start, 1, STRING)[0]
        start = start + _STRING_BYTES
        stop = start + string.length
        if string.count == AS_VECTOR:
            _set_vector(scratch.vectors[vectors], string.field, address + start, string.length)
            vectors += 1
        else:
            filled = _add_string(state, filled, string.field, text, start, stop, string.count)
        start = padded(stop)
    is_late = header.is_late != 0
    return _row(scratch, header.label, header.weight, lanes, numbers, filled, vectors, is_late)


@inlined
def entry_of(column: Record, row: int) -> int:
    """Which of a column's strings a row has."""
    return int64(load(column.codes + 4 * row, np.int32)) if column.codes else row


@inlined
def bounds_of(column: Record, entry: int) -> tuple[int, int]:
    """Where one of a column's strings starts and ends in its text."""
    if column.wide:
        at = column.offsets + 8 * entry
        return load(at, np.int64), load(at + 8, np.int64)
    at = column.offsets + 4 * entry
    return int64(load(at, np.int32)), int64(load(at + 4, np.int32))


@inlined
def weight_of(table: Table, row: int) -> float:
    """The weight that a table's row was given."""
    return float(table.weights[row]) if len(table.weights) else 1.0


@inlined
def read_table_row(state: State, table: Table, row: int) -> LoadedRow:
    """Load one row of a table, and look up its values."""
    scratch = state.scratch
    filled = _Filled(0, 0, False)
    state.scalars[0].token_bytes = 0
    for column in table.strings:
        start, stop = bounds_of(column, entry_of(column, table.first + row))
        if start < stop:
            text = array_at(column.text, column.text_size, np.uint8)
            filled = _add_string(state, filled, column.field, text, start, stop, 0.0)
    vectors = int64(0)
    for column in table.vectors:
        start, stop = bounds_of(column, table.first + row)
        if start < stop:
            _set_vector(scratch.vectors[vectors], column.field, column.text + start, stop - start)
            vectors += 1
    label = table.labels[row] if len(table.labels) else 0
    weight = weight_of(table, row)
    return _row(scratch, label, weight, table.lanes, table.numbers[row], filled, vectors, False)


@inlined
def knows_anything(s: Record, row: LoadedRow) -> bool:
    """Whether the model has learned any of the row's words, values, numbers or vectors."""
    known = False
    for cell in row.cells:
        known |= cell.slot >= 0
    for i in range(len(row.lanes)):
        known |= row.numbers[i] == row.numbers[i] and row.lanes[i] < s.lanes
    for vector in row.vectors:
        known |= vector.lane < s.lanes
    return known


@inlined
def assign_owners(contributions: Array, row: LoadedRow, classes: int) -> int:
    """Give a row of zeros to the prior, and to each number, field, known value and vector."""
    owners = FIRST_NUMBER + len(row.lanes)
    for span in row.spans:
        span.owner = owners
        owners = owners + 1
    for cell in row.cells:
        cell.owner = owners
        owners += cell.slot >= 0
    for vector in row.vectors:
        vector.owner = owners
        owners = owners + 1
    for owner in range(owners):
        for c in range(classes):
            contributions[owner, c] = 0.0
    return owners


@kernel
def _distinct_unseen(seen: Array, cells: Array) -> tuple[int, int]:
    """How many different new values there are, and their bytes."""
    slots = size = 0
    places = 2 * len(cells) + 1
    part(seen, 0, places).fill(0)
    for i in range(len(cells)):
        cell = cells[i]
        at = (cell.hash & (2**62 - 1)) % places
        while cell.slot < 0 and seen[at] and cells[seen[at] - 1].hash != cell.hash:
            at = (at + 1) % places
        if cell.slot < 0 and not seen[at]:
            seen[at] = i + 1
            slots = slots + 1
            size = size + cell.stop - cell.start
    return slots, size


@inlined
def has_room(state: State, s: Record, row: LoadedRow, classes: int) -> bool:
    """Whether those of the row's new values fit that the limits let in. If not, `s` says how much
    they need."""
    v = state.vocabulary
    slots = 0
    size = 0
    for cell in row.cells:
        if cell.slot < 0:
            slots += 1
            size += cell.stop - cell.start
    if s.slots + slots <= len(v.values) and s.text_used + size <= len(v.text):
        return True
    slots, size = _distinct_unseen(state.scratch.seen, row.cells)
    now = model_bytes(s, classes, s.lanes, s.fields, s.live_slots, s.live_bytes)
    each = model_bytes(s, classes, s.lanes, s.fields, s.live_slots + 1, s.live_bytes) - now
    left = max(s.max_bytes - s.reserved_bytes - now, 0)
    s.need_slots = min(slots, left // each, s.max_values * len(row.spans))
    s.need_bytes = min(size, left)
    return bool(
        s.slots + s.need_slots <= len(v.values) and s.text_used + s.need_bytes <= len(v.text)
    )


@inlined
def _never_repeats(state: State, s: Record, field: int) -> bool:
    """Whether an undeclared category's many values have hardly come twice, as a payment's own id.

    Each repeat lets more values in, so a million customers are still learned. Under a half-life
    such values fade by themselves, and the weights no longer tell how often they came.
    """
    about = state.vocabulary.fields[field]
    if about.distinct < _MOST_IDS or not about.is_undeclared or about.is_text or s.half_life:
        return False
    is_let_in = (about.distinct + about.overflow) % _ONE_ID_IN == 0
    if is_let_in:  # Or values that do repeat could never show it, after a backfill of others.
        return False
    occurrences = 0.0
    for c in range(s.classes):
        if state.classes.weights[c]:
            rows_per_weight = state.classes.rows[c] / state.classes.weights[c]
            occurrences += state.counts.totals[field, c] * rows_per_weight
    return bool(occurrences < _FEWEST_OCCURRENCES * about.distinct)


@kernel
def admit_values(state: State, s: Record, spans: Array, cells: Array) -> None:
    """Give a row's new values their slots. Repeats and overflow keep the slot -1."""
    v = state.vocabulary
    for span in spans:
        text = array_at(span.text, span.text_size, np.uint8)
        is_id = _never_repeats(state, s, span.field)
        for i in range(span.first, span.stop):
            cell = cells[i]
            if cell.slot < 0:
                cell.slot = find(v, span.field, text, cell)
                if cell.slot < 0:
                    cell.slot = admit(v, s, span.field, text, cell, is_id)
                if cell.slot >= 0 and _joins_earlier_cell(v, cells, i):
                    cell.slot = -1
