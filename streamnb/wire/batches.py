"""Many rows in one entry: an Arrow table, or JSON lines for rows that do not fit one.

A table of events has the labels in its first column and the weights (or nulls) in its second.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import types

from streamnb.errors import InvalidRow
from streamnb.model.rows import frames
from streamnb.model.rows.transposing import columnar
from streamnb.wire.arrow import is_readable_type, write_table
from streamnb.wire.encoding import dumps, sendable, within

# The most in one entry. A worker learns this many in a few milliseconds, while requests wait.
ROWS = 8192
LINES = 512
BYTES = 2 * 2**20


class Part(NamedTuple):
    """The rows that go into one entry."""

    field: str
    """The name of the entry's field: "arrow" or "jsonl"."""
    data: bytes
    rows: int


def _sent_type(kind: pa.DataType) -> pa.DataType:
    """Times go as ISO 8601, so that workers need not agree on time zones. Views go as strings, or
    each part would carry the whole column's bytes."""
    if types.is_struct(kind):
        return pa.struct([(field.name, _sent_type(field.type)) for field in kind])
    if types.is_dictionary(kind):
        values = _sent_type(kind.value_type)
        if values == pa.large_string():
            return pa.dictionary(kind.index_type, values)
        if values == pa.string():
            return kind
        return values  # Only strings may stay coded.
    is_text = types.is_string_view(kind) or types.is_timestamp(kind) or types.is_date(kind)
    return pa.large_string() if is_text else kind


def _sendable_table(batch: frames.Batch, leading: Iterable[frames.Column]) -> pa.RecordBatch | None:
    """The `leading` columns and then the rows as one table, or None if they must go as JSON."""
    table = frames.as_table(batch)
    if isinstance(table, list):
        if len(table) < LINES:  # So few dicts are not worth turning into columns.
            return None
        table = columnar(table)
        if table is None:
            return None
    columns = []
    for column in (*leading, *table.columns):
        if isinstance(column, list):
            return None
        kind = _sent_type(column.type)
        value_type = kind.value_type if types.is_dictionary(kind) else kind
        if not is_readable_type(value_type):
            return None
        try:
            columns.append(column if kind == column.type else column.cast(kind))
        except pa.ArrowException:
            return None
    names = [""] * (len(columns) - table.num_columns) + table.column_names
    return pa.RecordBatch.from_arrays(columns, names)


def _arrow_parts(table: pa.RecordBatch) -> Iterator[Part]:
    """Cut a table up. Each try's size sets the rows of the next, and one too large is dropped."""
    start = 0
    rows = ROWS
    while start < len(table):
        part = table.slice(start, rows)
        data = write_table(part)
        size = max(len(data), pa.ipc.get_record_batch_size(part))  # With its codes spelled out.
        if size <= BYTES or len(part) == 1:
            yield Part("arrow", data, len(part))
            start += len(part)
        rows = min(ROWS, max(1, int(0.9 * len(part) * BYTES / size)))


def _json_part(lines: list[bytes]) -> Part:
    return Part("jsonl", b"\n".join(lines), len(lines))


def _json_parts(messages: Iterable[dict[str, Any]]) -> list[Part]:
    """A list, so that a row that cannot be sent is refused before any other has gone."""
    parts: list[Part] = []
    lines: list[bytes] = []
    size = 0
    for number, message in enumerate(messages):
        try:
            line = dumps(message | {"features": sendable(message["features"])})
        except InvalidRow as error:
            raise InvalidRow(error.reason, number) from None
        if lines and (size + len(line) >= BYTES or len(lines) == LINES):
            parts.append(_json_part(lines))
            lines = []
            size = 0
        lines.append(line)
        size += len(line) + 1
    if lines:
        parts.append(_json_part(lines))
    return parts


def event_parts(
    X: Any, y: Any, w: Any = None, ids: Any = None, unlearn: bool = False
) -> Iterable[Part]:
    """Labelled rows, cut into entries for the log. A table has no place for ids or `unlearn`."""
    batch = frames.with_codes_as_text(frames.as_batch(X))
    labels = frames.aligned(batch, y, "labels")
    weights = frames.aligned_weights(batch, w)
    # In a table a null weight means that none was given, so a missing one would pass unnoticed.
    lacks_some_weights = getattr(weights, "null_count", 0) > 0
    if ids is None and not unlearn and not lacks_some_weights:
        weight_column = pa.nulls(len(batch)) if weights is None else weights
        table = _sendable_table(batch, [labels, weight_column])
        if table is not None:
            return _arrow_parts(table)
    columns: dict[str, Any] = {"label": labels}
    if weights is not None:
        columns["weight"] = weights
    if unlearn:
        columns["unlearn"] = [True] * len(batch)
    if ids is not None:
        columns["id"] = frames.aligned(batch, ids, "ids")
    given = {name: frames.as_list(column) for name, column in columns.items()}
    rows = zip(frames.rows_of(batch), *given.values(), strict=True)
    return _json_parts(dict(zip(("features", *given), row, strict=True)) for row in rows)


def request_parts(X: Any) -> Iterable[Part]:
    """Rows to classify, cut into entries for the requests stream."""
    batch = frames.with_codes_as_text(frames.as_batch(X))
    table = _sendable_table(batch, [])
    if table is not None:
        return _arrow_parts(table)
    return _json_parts({"features": row} for row in frames.rows_of(batch))


def read_lines(data: bytes, max_rows: int, max_bytes: int) -> list[bytes]:
    """The lines of a `jsonl` field. Raises `InvalidRow` if it is past a limit."""
    lines = within(data, max_bytes, "batch_bytes").split(b"\n", max_rows)
    if len(lines) > max_rows:
        raise InvalidRow(f"the batch is past limits.batch_rows ({max_rows:,})")
    return lines
