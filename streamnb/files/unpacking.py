"""Making parsed rows flat: features come out of events, and nested ones get dotted names."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from streamnb.errors import InvalidFile, InvalidRow
from streamnb.files import events
from streamnb.files.batch import Batch
from streamnb.files.columns import Columns
from streamnb.files.formats import Parsing
from streamnb.files.reading import Reading
from streamnb.files.source import Raw
from streamnb.model.rows import frames
from streamnb.model.rows.shaping import Leaves
from streamnb.model.rows.transposing import columnar
from streamnb.model.values import shown


class Unpacking:
    """Turns each of a file's raw chunks into a batch, which is a table whenever it can be."""

    def __init__(self, reading: Reading, parsing: Parsing, columns: Columns) -> None:
        self._reading = reading
        self._parsing = parsing
        self._columns = columns
        self._has_events = False
        """Whether the latest objects were events. Tables that follow them have their shape."""

    def batch_of(self, raw: Raw) -> Batch:
        """The flat rows of a raw chunk, with their labels still among or beside them."""
        if isinstance(raw.rows, list):
            return self._from_objects(raw.rows, raw)
        return self._from_table(raw.rows, raw)

    def _from_table(self, table: pa.Table, raw: Raw) -> Batch:
        table = table.cast(pa.schema(frames.without_views(pa.struct(table.schema))))
        as_written = _as_table(raw.texts) if len(raw.texts) else table
        label_column = None
        if self._has_events:
            table = events.as_rows(table, raw.lines)
            label_column = "label"
        rows = self._flat_table(table)
        return Batch(rows, raw.lines, as_written, was_table=True, label_column=label_column)

    def _from_objects(self, objects: list[dict[str, Any]], raw: Raw) -> Batch:
        as_written = _as_table(raw.texts)
        found = events.among(objects, raw.lines)
        self._has_events = bool(found)
        if found:
            objects = [each["features"] for each in found]
        as_columns = columnar(objects)
        if as_columns is None:
            rows = self._flat_objects(objects, raw.lines)
        else:
            self._expect_tables(as_columns.schema, found)
            rows = self._flat_table(pa.Table.from_batches([as_columns]))
        return Batch(rows, raw.lines, as_written, was_table=False, events=found)

    def _expect_tables(self, features: pa.Schema, found: events.Events) -> None:
        """Rows that fit a table show that later JSON lines may be parsed straight into one."""
        if not self._parsing.json:
            return
        if not found:
            schema = features
        elif self._reading.label:  # A table of events has no place for another label.
            return
        else:
            schema = events.table_schema(found, features)
        if schema:
            self._parsing.json.expect(schema)

    def _flat_table(self, table: pa.Table) -> pa.Table:
        if not any(map(pa.types.is_struct, table.schema.types)):
            return table
        nested = zip(table.column_names, map(frames.as_column, table.columns), strict=True)
        names, flat = zip(*frames.flat_columns(nested, self._columns.kind_to_shape), strict=True)
        if len(set(names)) < len(names):
            raise InvalidFile(f"two columns are named {shown(max(names, key=names.count))}")
        return pa.table(flat, names)

    def _flat_objects(
        self, objects: list[dict[str, Any]], lines: Sequence[int]
    ) -> list[dict[str, Any]]:
        flat: list[dict[str, Any]] = []
        try:
            for each in objects:
                flat.append(Leaves(each, self._columns.kind_to_shape, self._columns.knows).as_row())
        except InvalidRow as error:
            raise InvalidFile(f"{self._parsing.unit} {lines[len(flat)]}: {error}") from None
        return flat


def _as_table(texts: Any) -> pa.Table:
    """What rows were read from, which is a table already or else a line for each."""
    if isinstance(texts, pa.Table):
        return texts
    if isinstance(texts, list):
        texts = pa.array(texts, pa.large_string())
    return pa.table({"line": texts})
