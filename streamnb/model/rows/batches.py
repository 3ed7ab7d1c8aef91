"""A batch into parts for the kernels: by columns if it is a clean table, or else by rows."""

import contextlib
import itertools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from streamnb.errors import InvalidRow
from streamnb.model.kernels.layout import HEADER, NO_TABLE, Array, Table
from streamnb.model.rows import frames
from streamnb.model.rows.records import RowEncoder, Unknown
from streamnb.model.rows.tables import DOUBTS, EncodedTable
from streamnb.model.values import Row, amount_of

_RECORDS_PER_PART = 1024  # Between parts, Ctrl-C is heard.


class Part(NamedTuple):
    """A table, or else records end to end."""

    rows: int
    table: Table
    records: bytearray
    labels: Callable[[], Array]


class Encoded(NamedTuple):
    parts: Iterable[Part]
    rows: int
    text_bytes: int
    """No more values than this can be new, nor more bytes of them."""
    unseen: Iterable[tuple[int, str]] = ()
    """The rows and names of features that the model has not met."""


def from_records(records: list[bytes]) -> Encoded:
    def part(start: int) -> Part:
        some = records[start : start + _RECORDS_PER_PART]
        return Part(len(some), NO_TABLE, bytearray().join(some), lambda: _labels_of(some))

    parts = map(part, range(0, len(records), _RECORDS_PER_PART))
    return Encoded(parts, len(records), sum(map(len, records)))


def _labels_of(records: list[bytes]) -> Array:
    headers = b"".join([record[: HEADER.itemsize] for record in records])
    return np.frombuffer(headers, HEADER)["label"].astype(np.int32)


def _from_table(table: EncodedTable) -> Encoded:
    parts = (Part(len(each.numbers), each, bytearray(), each.labels.view) for each in table.parts())
    unseen = ((row, name) for name, rows in table.unseen.items() for row in rows.tolist())
    return Encoded(parts, table.rows, table.text_bytes, unseen)


def row_to_learn(encoder: RowEncoder, x: Row, y: Any, w: Any) -> list[bytes]:
    """Its record, or none for a valid row of weight 0, which must not even add its class."""
    weight = amount_of(w, "the weight")
    mark = None if weight else encoder.schema.mark()
    record = encoder.encode_adding(x, encoder.schema.class_of(y), weight)
    if mark is None:
        return [record]
    encoder.cut_to(mark)
    return []


def to_learn(encoder: RowEncoder, X: Any, y: Any, w: Any) -> Encoded:
    """The batch's new classes and features join the schema."""
    batch, mark = frames.as_batch(X), encoder.schema.mark()
    labels, weights = frames.aligned(batch, y, "labels"), frames.aligned_weights(batch, w)
    with contextlib.suppress(*DOUBTS):
        return _from_table(EncodedTable(encoder, batch, labels, weights))
    encoder.cut_to(mark)
    amounts = itertools.repeat(1.0) if weights is None else frames.as_list(weights)
    columns = itertools.repeat(encoder), frames.rows_of(batch), frames.as_list(labels), amounts
    return from_records(list(itertools.chain.from_iterable(_numbered(row_to_learn, *columns))))


def to_score(encoder: RowEncoder, batch: frames.Batch) -> Encoded:
    with contextlib.suppress(*DOUBTS):
        return _from_table(EncodedTable(encoder, batch))
    unseen: list[tuple[int, str]] = []

    def encode(row: int, x: Row) -> bytes:
        unknown: Unknown = []
        record = encoder.encode(x, 0, 1.0, unknown)
        if unknown:
            unseen.extend((row, name) for name, _ in unknown)
        return record

    records = _numbered(encode, itertools.count(), frames.rows_of(batch))
    return from_records(records)._replace(unseen=unseen)


def _numbered(encode: Callable[..., Any], *columns: Iterable[Any]) -> list[Any]:
    """Each row encoded, or an error that gives the row's number."""
    encoded: list[Any] = []
    try:
        encoded.extend(map(encode, *columns))
    except InvalidRow as error:
        raise InvalidRow(error.reason, len(encoded)) from None
    return encoded
