"""Adding what a journal holds to an archive, and cutting an archive back to a position.

The last segment is written anew with each addition until it is full. So there are few files, and
each row is in exactly one of them at every moment.
"""

import bisect

import msgspec
import pyarrow as pa

from streamnb.archive import plans
from streamnb.archive.folder import FORMAT, Folder, Header, position_at
from streamnb.fold.journal import ROWS, Changed, PassedOver
from streamnb.model.container import Contents
from streamnb.wire.keys import Position, position_of

_FULL_BYTES = 2 * 2**20
_FIELDS_OF_CHANGES = b"configure", b"declare", b"relabel", b"comma", b"dates"


def rows_through(rows: pa.Table, position: Position) -> int:
    """How many of a segment's rows are at or before a position."""
    return bisect.bisect_right(range(len(rows)), position, key=lambda i: position_at(rows, i))


def cut_back(folder: Folder, lineage: str, position: Position) -> bool:
    """Remove what came after a position. Gives whether the archive now ends right there."""
    with folder.writing:
        for number, header in reversed(folder.segments()):
            if header.lineage != lineage or header.through < position:
                return False
            if header.start <= position:
                if header.through > position:
                    _cut(folder, number, position)
                return True
            folder.remove(number)
            was_carried_out = header.plan and not plans.is_pending(folder, header.plan)
            if was_carried_out:  # The earlier segments have changed with it, so they cannot go on.
                cut_back(folder, lineage, position)
                return False
    return False


def _cut(folder: Folder, number: int, position: Position) -> None:
    header, rows = folder.read(number)
    header.through = position
    header.refused = [each for each in header.refused if each <= position]
    header.skipped = [each for each in header.skipped if each <= position]
    folder.write(number, header, rows[: rows_through(rows, position)])


class Appender:
    """Adds to the end of an archive. Use it for one addition, with the folder's `writing` held."""

    def __init__(self, folder: Folder, model: str, lineage: str, last_number: int) -> None:
        self.folder = folder
        self.number = last_number
        self._blank = Header(FORMAT, model, lineage, (0, 0), (0, 0))
        self._header: Header | None = None
        self._tables: list[pa.Table] = []

    def go_on(self, through: Position, sealed_before: int) -> None:
        """Take up the last segment, unless it is full or began before a time in milliseconds."""
        if self.folder.size_of(self.number) >= _FULL_BYTES:
            self._begin(through)
            return
        header, rows = self.folder.read(self.number)
        if len(rows) and position_at(rows, 0)[0] < sealed_before:
            self._begin(through)
        else:
            self._header = header
            self._tables = [rows]

    def add(self, item: pa.RecordBatch | Changed | PassedOver) -> None:
        """Add one item of a journal."""
        assert self._header
        if isinstance(item, PassedOver):
            (self._header.refused if item.is_refused else self._header.skipped).append(
                item.position
            )
        elif isinstance(item, Changed):
            self._add_change(item)
        else:
            self._tables.append(pa.Table.from_batches([item]))

    def _add_change(self, change: Changed) -> None:
        milliseconds, sequence = position = position_of(change.position)
        self.finish((milliseconds, sequence - 1))
        plan = change.fields.get(b"plan", b"").decode(errors="replace")
        if change.kind == b"rebuilt" and plans.is_pending(self.folder, plan):
            self._begin(position).plan = plan
        elif change.contents:
            self.add_base(position, change.kind.decode(), change.contents)
        else:
            self._begin(position).change = {
                name.decode(): value.decode()
                for name, value in change.fields.items()
                if name in _FIELDS_OF_CHANGES
            }

    def add_base(self, position: Position, reason: str, contents: Contents) -> None:
        """Begin a segment that goes on from this state, and not from the rows before."""
        self.folder.write_base(self.number + 1, contents)
        self._begin(position).base = reason

    def _begin(self, start: Position) -> Header:
        self.number += 1
        self._header = msgspec.structs.replace(self._blank, start=start, refused=[], skipped=[])
        self._tables = [ROWS.empty_table()]
        return self._header

    def finish(self, through: Position) -> None:
        """Write the segment at hand, which has all that was learned up to that position."""
        assert self._header
        self._header.through = through
        self.folder.write(self.number, self._header, pa.concat_tables(self._tables))
