"""Each class's latest rows, kept so that steps can be taken on them later.

Rows lie in order of arrival, with a ring of row numbers for each class. A row's items are its
numbers and then its values: a place of 0 or more is a slot, and a negative one is ~lane.
"""

from streamnb.model.kernels.layout import (
    KEPT_ITEM_BYTES,
    KEPT_ROW_BYTES,
    KEPT_ROWS,
    NOWHERE,
    OWED,
    Record,
)
from streamnb.model.kernels.loading import LoadedRow
from streamnb.model.kernels.native.jit import entry, inlined, int64, kernel
from streamnb.model.kernels.native.memory import part
from streamnb.model.kernels.state import Kept, State
from streamnb.model.kernels.vocabulary import model_bytes
from streamnb.model.kernels.weighted.step import error_left

_GONE = -1
_MOST_OWED = 4096


@inlined
def kept_row(k: Kept, label: int, age: int) -> Record:
    """A class's row, counted from its oldest."""
    return k.rows[k.rings[label, (k.classes[label].first + age) & (KEPT_ROWS - 1)]]


@inlined
def _bytes_of(items: int) -> int:
    return KEPT_ROW_BYTES + KEPT_ITEM_BYTES * items


@inlined
def remove(k: Kept, s: Record, label: int, age: int) -> None:
    row, of_class, ring = kept_row(k, label, age), k.classes[label], k.rings[label]
    row.label = _GONE
    s.kept_bytes -= _bytes_of(row.length)
    of_class.size -= _bytes_of(row.length)
    of_class.held -= age >= of_class.count - of_class.held
    for at in range(of_class.first + age, of_class.first, -1):
        ring[at & (KEPT_ROWS - 1)] = ring[(at - 1) & (KEPT_ROWS - 1)]
    of_class.first += 1
    of_class.count -= 1


@inlined
def _enter(k: Kept, s: Record) -> None:
    """List the row that lies just past the others, in place of its class's oldest if need be."""
    row = k.rows[s.kept_rows]
    of_class = k.classes[row.label]
    if of_class.count == KEPT_ROWS:
        remove(k, s, row.label, 0)
    k.rings[row.label, (of_class.first + of_class.count) & (KEPT_ROWS - 1)] = s.kept_rows
    of_class.count += 1
    of_class.size += _bytes_of(row.length)
    s.kept_bytes += _bytes_of(row.length)
    s.kept_longest = max(s.kept_longest, row.length)
    s.kept_rows += 1
    s.kept_items += row.length


@kernel
def _close_gaps(k: Kept, s: Record) -> None:
    rows, s.kept_rows, s.kept_items, s.kept_bytes = s.kept_rows, 0, 0, 0
    for of_class in k.classes:
        of_class.first = of_class.count = of_class.size = 0
    for number in range(rows):
        if k.rows[number].label != _GONE:
            k.rows[s.kept_rows] = k.rows[number]
            row, to = k.rows[s.kept_rows], s.kept_items
            start, row.start = row.start, to
            for i in range(row.length):
                k.places[to + i], k.values[to + i] = k.places[start + i], k.values[start + i]
            _enter(k, s)


@inlined
def _fit_budget(k: Kept, s: Record) -> None:
    """The class with the most bytes gives up its oldest row, so that rare classes keep theirs."""
    rest = model_bytes(True, s.classes, s.lanes, s.fields, s.live_slots, s.live_bytes)
    while s.kept_bytes > max(min(s.kept_budget, s.max_bytes - rest), 0):
        largest = 0
        for c in range(s.classes):
            largest = c if k.classes[c].size > k.classes[largest].size else largest
        remove(k, s, largest, 0)


@entry
def list_rows(state: State) -> None:
    """Take on the rows that a snapshot has put into the arrays."""
    k, s = state.kept, state.scalars[0]
    _close_gaps(k, s)
    _fit_budget(k, s)
    for of_class in k.classes:
        of_class.held = min(of_class.held, of_class.count)


@inlined
def keep(k: Kept, s: Record, row: LoadedRow, stored_weight: float, hold: bool) -> Record:
    """Keep a row that has been counted, unless it is huge. A held one waits for its first step."""
    if KEPT_ROW_BYTES * s.kept_rows + KEPT_ITEM_BYTES * s.kept_items > 2 * s.kept_bytes + 4096:
        _close_gaps(k, s)
    length, most = 0, (s.kept_budget // 8 - KEPT_ROW_BYTES) // KEPT_ITEM_BYTES
    places, values = (
        part(k.places, s.kept_items, len(k.places)),
        part(k.values, s.kept_items, len(k.values)),
    )
    for i in range(len(row.lanes)):
        if row.numbers[i] == row.numbers[i] and length <= most:
            places[length], values[length], length = ~row.lanes[i], row.numbers[i], length + 1
    for cell in row.cells:
        if cell.slot >= 0 and length <= most:
            places[length], values[length], length = cell.slot, cell.count, length + 1
    new = k.rows[s.kept_rows]
    if length <= most:
        new.label, new.start, new.length = row.label, s.kept_items, length
        new.weight, new.stored_weight = row.weight, stored_weight
        _enter(k, s)
        k.classes[row.label].held += hold
    _fit_budget(k, s)
    return new


@inlined
def load_kept(state: State, s: Record, row: Record) -> LoadedRow:
    """The row as it would look if it were new: without the values that no other row has."""
    k, scratch, numbers, spans, cells = state.kept, state.scratch, 0, 0, 0
    for i in range(row.start, row.start + row.length):
        place, value = k.places[i], k.values[i]
        if place < 0:
            scratch.lanes[numbers], scratch.numbers[numbers] = ~place, value
            numbers += 1
            continue
        field = -1 if place == NOWHERE else state.vocabulary.values[place].field
        others = -row.stored_weight * value * (1 + 1e-9)
        for c in range(s.classes if field >= 0 else 0):
            others += state.counts[place, c]
        if others > 0:
            if not spans or scratch.spans[spans - 1].field != field:
                scratch.spans[spans].field, scratch.spans[spans].first = field, cells
                spans += 1
            scratch.cells[cells].slot, scratch.cells[cells].count = place, value
            scratch.spans[spans - 1].stop = cells = cells + 1
    lanes, values = part(scratch.lanes, 0, numbers), part(scratch.numbers, 0, numbers)
    filled = part(scratch.spans, 0, spans), part(scratch.cells, 0, cells)
    return LoadedRow(int64(row.label), row.weight, lanes, values, *filled, False)


@inlined
def _is_same(state: State, kept: Record, row: LoadedRow) -> bool:
    """Whether the row has every item that is left of the kept one, and no other number."""
    k, numbers, at = state.kept, 0, 0
    for i in range(kept.start, kept.start + kept.length):
        place, found = k.places[i], False
        if place < 0:
            found = numbers < len(row.lanes) and row.lanes[numbers] == ~place
            found, numbers = found and row.numbers[numbers] == k.values[i], numbers + 1
        elif place == NOWHERE or state.vocabulary.values[place].field < 0:
            continue
        else:  # Where the value most likely is: where a text has it, or after the one before.
            noted = state.vocabulary.values[place].cell
            at = noted if noted < len(row.cells) and row.cells[noted].slot == place else at
            for _ in range(len(row.cells)):
                found, at = row.cells[at].slot == place, (at + 1) % len(row.cells)
                if found:
                    break
        if not found:
            return False
    return numbers == len(row.lanes)


@inlined
def _owe_steps(state: State, kept: Record) -> None:
    """A step cannot be taken back. It can be washed out, by a good one of its class and by as many
    of the others as go with that."""
    classes, clock, rows = state.kept.classes, state.weights.clock, 0.0
    for of_class in classes:
        rows += of_class.arrivals
    steps = error_left(state.weights, kept) * rows / max(classes[kept.label].arrivals, 1.0)
    clock[OWED] = min(clock[OWED] + steps, _MOST_OWED)


@kernel
def remove_match(state: State, s: Record, row: LoadedRow) -> None:
    """Remove the kept copy of a row that is being unlearned: the longest, and then the latest."""
    k, best, longest = state.kept, -1, -1
    for age in range(k.classes[row.label].count):
        kept = kept_row(k, row.label, age)
        if kept.length >= longest and _is_same(state, kept, row):
            best, longest = age, kept.length
    if best >= 0:
        _owe_steps(state, kept_row(k, row.label, best))
        remove(k, s, row.label, best)


@kernel
def fade_rows(k: Kept, s: Record, factor: float, floor: float) -> None:
    for c in range(s.classes):
        k.classes[c].arrivals *= factor
        age = 0
        while age < k.classes[c].count:
            kept_row(k, c, age).stored_weight *= factor
            if kept_row(k, c, age).stored_weight < floor:
                remove(k, s, c, age)
            else:
                age += 1
    _fit_budget(k, s)
