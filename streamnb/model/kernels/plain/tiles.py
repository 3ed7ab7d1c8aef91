"""A plain model's way through ordinary rows of numbers and categories, a tile of them at a time.

It takes the steps of the loop with the same arithmetic, but in short loops that the processor can
overlap. It stops at a row that needs care: a new class or value, a far number, a tiny product.
"""

import numpy as np

from streamnb.model.kernels.layout import LEARN, PREDICT, TILE, Scores, Table
from streamnb.model.kernels.likelihoods import Likelihoods, in_range, likelihoods_at, multiply_out
from streamnb.model.kernels.loading import bounds_of, entry_of, weight_of
from streamnb.model.kernels.scoring import answer, set_priors
from streamnb.model.kernels.state import State
from streamnb.model.kernels.statistics.counts import frequencies
from streamnb.model.kernels.statistics.curves import FAR, LANES_PER_CHECK, densities, refresh_curves
from streamnb.model.kernels.statistics.moments import add_columns, add_numbers
from streamnb.model.kernels.vocabulary import AS_IS, Vocabulary, look_up
from streamnb.model.values import ABSTAINED
from streamnb.native.arrays import Array, Record
from streamnb.native.jit import entry, inlined, int64, kernel
from streamnb.native.memory import array_at, part
from streamnb.native.simd import below, four, larger, spread, top, where, whole_quads

_FIRST_TILE = 4  # Tiles grow, so that little is looked up in vain.


@inlined
def _fits_tiles(state: State, s: Record, table: Table, steps: int) -> bool:
    for column in table.strings:
        if state.vocabulary.fields[column.field].is_text:
            return False
    if len(table.vectors) or (steps & LEARN and s.half_life):
        return False
    if steps & PREDICT and not (s.alpha and len(table.lanes) <= LANES_PER_CHECK):
        return False
    has_room = table.cells <= len(state.scratch.cells)
    has_new_lane = steps & LEARN and len(table.lanes) and table.lanes[-1] >= s.lanes
    return bool(s.classes and steps <= LEARN | PREDICT and has_room and not has_new_lane)


@kernel
def _look_up(
    v: Vocabulary, salt: int, column: Record, known: Array, first: int, slots: Array
) -> int:
    """Fill in a column's slots. Gives the number of rows before the first unseen value."""
    text = array_at(column.text, column.text_size, np.uint8)
    field = column.field
    coded = column.codes != 0
    seen = len(slots)
    for r in range(len(slots)):
        entry = entry_of(column, first + r)
        slot = known[entry] - 1 if coded else -1
        if slot < 0:
            start, stop = bounds_of(column, entry)
            if start == stop:
                slots[r] = -1
                continue
            _, slot = look_up(v, salt, field, text, start, stop, AS_IS)
            if slot < 0:
                seen = min(seen, r)
            elif coded:
                known[entry] = slot + 1
        slots[r] = slot
    return seen


@inlined
def _score(state: State, s: Record, table: Table, numbers: Array, r: int, priors: Array) -> bool:
    """Leave what `even_out` would in the tile. Gives False if the row needs care."""
    counts = state.counts.by_value
    totals = state.counts.totals
    scratch = state.scratch
    alpha = s.alpha * s.scale
    fields = state.vocabulary.fields
    slots = scratch.tile_slots
    strings = table.strings
    at = r * whole_quads(len(priors))
    peaks = spread(-np.inf)
    all_in_range = True
    for c in range(0, len(priors), 4):
        j = four(c)
        used = below(c, len(priors))
        logs, factors = densities(state.gaussians.curves[c >> 2], table.lanes, numbers)
        logs = where(used, logs, -np.inf)
        factors = priors[j] * factors
        all_in_range &= in_range(where(used, factors, 1.0))
        for i in range(len(strings)):
            slot = slots[i, r]
            field = strings[i].field
            if slot >= 0:
                distinct = fields[field].distinct
                factors *= frequencies(counts[slot][j], totals[field][j], alpha, distinct)
        factors = where(used, factors, 1.0)
        peaks = larger(logs, peaks)
        all_in_range &= in_range(factors)  # Frequencies only shrink it, so it was all the way.
        scratch.tile_logs[four(at + c)] = logs
        scratch.tile_factors[four(at + c)] = factors
    for c in range(0, len(priors), 4):
        scratch.tile_logs[four(at + c)] -= top(peaks)
    return all_in_range and top(peaks) > FAR


@inlined
def _knows_anything(state: State, table: Table, numbers: Array, r: int) -> bool:
    known = False
    for x in numbers:
        known |= x == x
    for i in range(len(table.strings)):
        known |= state.scratch.tile_slots[i, r] >= 0
    return known


@inlined
def _prepare(state: State, s: Record, table: Table, priors: Likelihoods) -> None:
    set_priors(state, s, priors)
    refresh_curves(state.gaussians, s, table.lanes)


@inlined
def _count(state: State, table: Table, r: int, label: int, w: float) -> None:
    counts = state.counts.by_value
    totals = state.counts.totals
    state.classes.weights[label] += w
    state.classes.rows[label] += 1
    for i in range(len(table.strings)):
        slot = state.scratch.tile_slots[i, r]
        if slot >= 0:
            counts[slot, label] += w
            totals[table.strings[i].field, label] += w


@inlined
def _learn_tile(state: State, s: Record, table: Table, rows: int) -> int:
    first = s.row
    done = 0
    while done < rows and table.labels[first + done] < s.classes:
        row = first + done
        _count(state, table, done, int64(table.labels[row]), weight_of(table, row))
        done += 1
    add_columns(state.gaussians, table, first, first + done)
    s.moments_version += 1
    return done


@inlined
def _go_through(state: State, s: Record, table: Table, rows: int, classes: int, steps: int) -> int:
    first = s.row
    priors = likelihoods_at(state, 0, classes)
    _prepare(state, s, table, priors)
    for r in range(rows):
        if steps & LEARN and table.labels[first + r] >= s.classes:
            return r
        numbers = table.numbers[first + r]
        if not _score(state, s, table, numbers, r, priors.factors):
            return r
        if steps & LEARN:
            label = int64(table.labels[first + r])
            w = weight_of(table, first + r)
            _count(state, table, r, label, w)
            add_numbers(state.gaussians, table.lanes, numbers, label, w)
            _prepare(state, s, table, priors)
    return rows


@inlined
def _score_tile(
    state: State, s: Record, table: Table, rows: int, classes: int, steps: int, out: Scores
) -> int:
    done = _go_through(state, s, table, rows, classes, steps)
    scratch = state.scratch
    first = s.row
    width = whole_quads(classes)
    multiply_out(Likelihoods(part(scratch.tile_logs, 0, done * width), scratch.tile_factors))
    for r in range(done):
        likelihoods = part(scratch.tile_factors, r * width, r * width + classes)
        out.choices[first + r] = answer(state, s, likelihoods, out.values[first + r])
        if s.min_confidence and not _knows_anything(state, table, table.numbers[first + r], r):
            out.choices[first + r] = ABSTAINED
    return done


@entry
def run_tiles(state: State, table: Table, out: Scores, start: int, stop: int, steps: int) -> int:
    """Gives the row that it came to: `stop`, or one that needs care."""
    s = state.scalars[0]
    size = _FIRST_TILE
    scratch = state.scratch
    s.row = start
    if not start:
        s.notes = 0
    while s.row < stop and _fits_tiles(state, s, table, steps):
        rows = wanted = min(size, stop - s.row)
        for i in range(len(table.strings)):
            column = table.strings[i]
            slots = part(scratch.tile_slots[i], 0, rows)
            known = part(table.known, column.first_known, len(table.known))
            seen = _look_up(state.vocabulary, s.salt, column, known, table.first + s.row, slots)
            if steps & LEARN or len(out.unseen):
                rows = seen
        if steps == LEARN:
            done = _learn_tile(state, s, table, rows)
        elif s.classes == 2:  # As a constant, it lets the loops over classes be unrolled.
            done = _score_tile(state, s, table, rows, int64(2), steps, out)
        else:
            done = _score_tile(state, s, table, rows, s.classes, steps, out)
        s.row += done
        if steps & LEARN:
            s.rows += done
        if done < wanted:
            break
        size = min(2 * size, TILE)
    return int(s.row)
