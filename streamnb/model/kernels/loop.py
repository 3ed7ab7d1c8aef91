"""The one loop that goes through rows, whichever way they came and whichever model takes them."""

from collections.abc import Callable

import numpy as np

from streamnb.model.kernels import loading
from streamnb.model.kernels.counting import count_values, would_become_text
from streamnb.model.kernels.fading import scale_at, tick
from streamnb.model.kernels.layout import BERNOULLI, LEARN, PREDICT, Scores, Table
from streamnb.model.kernels.loading import LoadedRow
from streamnb.model.kernels.moments import add_numbers
from streamnb.model.kernels.plain.bernoulli import count_documents
from streamnb.model.kernels.state import State
from streamnb.model.kernels.vocabulary import is_sentence, model_bytes
from streamnb.native.arrays import Record
from streamnb.native.jit import entry, inlined
from streamnb.native.memory import address_of, array_at, part

NEEDS_ROOM, TOO_LARGE, BECOMES_TEXT, NEEDS_FIT, NEEDS_SAMPLE_ROOM = -1, -2, -3, -4, -5
"""What stops the loop."""

Visit = Callable[[State, Record, LoadedRow, int, Scores], int]
Loop = Callable[[State, Table, Scores, int, int, bytes | bytearray, int], int]


@inlined
def size_with(s: Record, row: LoadedRow) -> tuple[int, int, int]:
    """The numbers of classes, lanes and fields once the row is learned."""
    lanes, i = s.lanes, len(row.lanes) - 1
    while i >= 0 and row.lanes[i] >= lanes:
        if row.numbers[i] == row.numbers[i]:
            lanes = row.lanes[i] + 1
        i -= 1
    fields = max(s.fields, row.spans[-1].field + 1) if len(row.spans) else s.fields
    return max(s.classes, row.label + 1), lanes, fields


@inlined
def extend(s: Record, row: LoadedRow) -> bool:
    """Take on the row's new class and features. True if a class or a lane is new."""
    classes, lanes, s.fields = size_with(s, row)
    grew = classes > s.classes or lanes > s.lanes
    s.classes, s.lanes = classes, lanes
    s.era += grew
    return bool(grew)


@inlined
def count_row(state: State, s: Record, row: LoadedRow, w: float) -> None:
    if row.has_unseen:
        loading.admit_values(state.vocabulary, s, row.spans, row.cells)
    s.rows += 1
    state.class_weights[row.label] += w
    state.class_rows[row.label] += 1
    add_numbers(state.gaussians, row.lanes, row.numbers, row.label, w)
    count_values(state, s, row, w)


@inlined
def finish_row(state: State, s: Record, row: LoadedRow, w: float) -> None:
    """What follows `count_row` under a Bernoulli text model or a half-life."""
    if s.text_model == BERNOULLI:
        count_documents(state, s, row, w)
    if s.half_life:
        tick(state, s)


@inlined
def _mark_new_texts(state: State, s: Record, row: LoadedRow) -> bool:
    v, found = state.vocabulary, False
    for span in row.spans:
        if v.fields[span.field].may_become_text and not span.is_list:
            cell, text = row.cells[span.first], array_at(span.text, span.text_size, np.uint8)
            if (
                v.values[cell.slot].is_sentence
                if cell.slot >= 0
                else is_sentence(part(text, cell.start, cell.stop))
            ) and would_become_text(state, span.field, row.weight * scale_at(s, s.clock + 1)):
                v.fields[span.field].becomes_text = found = True
    return found


@inlined
def _obstacle(state: State, s: Record, row: LoadedRow) -> int:
    """Why the row cannot be learned now, or 0."""
    classes, lanes, fields = size_with(s, row)
    if classes > s.classes or lanes > s.lanes or fields > s.fields:
        s.need_bytes = model_bytes(s.weighted, classes, lanes, fields, s.live_slots, s.live_bytes)
        if s.need_bytes > s.max_bytes:
            return TOO_LARGE
    if _mark_new_texts(state, s, row):
        return BECOMES_TEXT
    s.need_classes, s.need_slots, s.need_bytes = classes, 0, 0
    fits = not row.has_unseen or loading.has_room(state, s, row, classes)
    return 0 if fits and classes <= len(state.class_weights) else NEEDS_ROOM


@inlined
def _note_unseen(s: Record, row: LoadedRow, out: Scores) -> None:
    for span in row.spans:
        known = False
        for cell in part(row.cells, span.first, span.stop):
            known |= cell.slot >= 0
        if not known:
            out.unseen[s.notes, 0], out.unseen[s.notes, 1] = s.row, span.field
            s.notes += 1


def compile_loop(name: str, visit: Visit) -> Loop:
    """`visit` scores one row, learns it, or both, and gives 0. Or it gives what stops it."""

    def loop(
        state: State,
        table: Table,
        out: Scores,
        start: int,
        stop: int,
        records: bytes | bytearray,
        steps: int,
    ) -> int:
        """Go through the records if there are any, or else the table. Gives the number of classes
        with any weight, or what stopped it at `s.row`, which is then untouched.

        A learned record's weight is set to 0, so that no later call can learn it again. One
        without a label is only scored.
        """
        s, offset = state.scalars[0], 0
        s.row, s.notes = start, s.notes if start else 0
        while s.row < stop and (offset < len(records) or s.row < len(table.numbers)):
            header = loading.header_at(address_of(records) + offset)
            s.need_cells = header.cells if len(records) else table.cells
            if s.need_cells > len(state.scratch.cells):
                return NEEDS_ROOM
            if len(records):
                offset += header.size
                if not header.weight:
                    s.row += 1
                    continue
                row = loading.read_record(state, address_of(records) + offset - header.size)
            else:
                row = loading.read_table_row(state, table, s.row)
            own_steps = steps if row.label >= 0 else PREDICT
            obstacle = _obstacle(state, s, row) if own_steps & LEARN else 0
            if obstacle:
                return obstacle
            obstacle = visit(state, s, row, own_steps, out)
            if obstacle:
                return obstacle
            if len(out.unseen):
                s.row_spans = len(row.spans)
                _note_unseen(s, row, out)
            if steps & LEARN and len(records):
                header.weight = 0.0
            s.row += 1
        alive = 0
        for c in range(s.classes):
            alive += state.class_weights[c] > 0
        return alive

    loop.__name__ = loop.__qualname__ = name  # Which its machine code and cache file go by.
    return entry(loop)
