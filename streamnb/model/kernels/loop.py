"""The one loop that goes through rows, whichever way they came and whichever model takes them."""

from collections.abc import Callable, Sequence

from streamnb.model.kernels import loading
from streamnb.model.kernels.layout import LEARN, PREDICT, Scores, Table
from streamnb.model.kernels.loading import LoadedRow
from streamnb.model.kernels.scratch import CELLS_WITH_PIECES
from streamnb.model.kernels.state import State
from streamnb.model.kernels.statistics.steps import Statistic, in_turn
from streamnb.model.kernels.vocabulary import model_bytes
from streamnb.native.arrays import Record
from streamnb.native.jit import entry, inlined
from streamnb.native.memory import address_of, part

NEEDS_ROOM, NEEDS_SAMPLE_ROOM, NEEDS_FIT, TOO_LARGE, PAUSED = range(-5, 0)
"""What stops the loop."""

Visit = Callable[[State, Record, LoadedRow, int, Scores], int]
Loop = Callable[[State, Table, Scores, int, int, bytes | bytearray, int], int]


@inlined
def size_with(s: Record, row: LoadedRow) -> tuple[int, int, int]:
    """The numbers of classes, lanes and fields once the row is learned."""
    lanes = s.lanes
    i = len(row.lanes) - 1
    while i >= 0 and row.lanes[i] >= lanes:
        if row.numbers[i] == row.numbers[i]:
            lanes = row.lanes[i] + 1
        i -= 1
    for vector in row.vectors:
        lanes = max(lanes, vector.lane + vector.length)
    fields = max(s.fields, row.spans[-1].field + 1) if len(row.spans) else s.fields
    return max(s.classes, row.label + 1), lanes, fields


def row_counter(
    statistics: Sequence[Statistic],
) -> Callable[[State, Record, LoadedRow, float], None]:
    """The step that counts a row, with its stored weight, in these statistics."""
    learn = in_turn([each.learn for each in statistics])

    @inlined
    def count_row(state: State, s: Record, row: LoadedRow, w: float) -> None:
        classes, lanes, s.fields = size_with(s, row)
        s.moments_version += classes > s.classes or lanes > s.lanes
        s.classes = classes
        s.lanes = lanes
        if row.has_unseen:
            loading.admit_values(state, s, row.spans, row.cells)
        s.rows += 1
        state.classes.weights[row.label] += w
        state.classes.rows[row.label] += 1
        learn(state, s, row, w)

    return count_row


@inlined
def _obstacle(state: State, s: Record, row: LoadedRow) -> int:
    """Why the row cannot be learned now, or 0."""
    classes, lanes, fields = size_with(s, row)
    if classes > s.classes or lanes > s.lanes or fields > s.fields:
        s.need_bytes = model_bytes(s, classes, lanes, fields, s.live_slots, s.live_bytes)
        if s.need_bytes > s.max_bytes:
            return TOO_LARGE
    s.need_classes = classes
    s.need_slots = 0
    s.need_bytes = 0
    fits = not row.has_unseen or loading.has_room(state, s, row, classes)
    return 0 if fits and classes <= len(state.classes.weights) else NEEDS_ROOM


@inlined
def _note_unseen(s: Record, row: LoadedRow, out: Scores) -> None:
    for span in row.spans:
        known = False
        for cell in part(row.cells, span.first, span.stop):
            known |= cell.slot >= 0
        if not known:
            out.unseen[s.notes, 0] = s.row
            out.unseen[s.notes, 1] = span.field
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
        with any weight, or what stopped it before `s.row`, which is then untouched.

        A learned record's weight is set to 0, so that no later call can learn it again. One
        without a label is only scored.
        """
        s = state.scalars[0]
        offset = 0
        s.row = start
        if not start:
            s.notes = 0
        if s.rows >= s.pause_at:
            return PAUSED
        while s.row < stop and (offset < len(records) or s.row < len(table.numbers)):
            header = loading.header_at(address_of(records) + offset)
            s.need_cells = header.cells if len(records) else table.cells
            if s.subwords:
                s.need_cells *= CELLS_WITH_PIECES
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
                s.row_vectors = len(row.vectors)
                _note_unseen(s, row, out)
            if steps & LEARN and len(records):
                header.weight = 0.0
            s.row += 1
            if s.rows >= s.pause_at:
                return PAUSED
        alive = 0
        for c in range(s.classes):
            alive += state.classes.weights[c] > 0
        return alive

    loop.__name__ = loop.__qualname__ = name  # Which its machine code and cache file go by.
    return entry(loop)
