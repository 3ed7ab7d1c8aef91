"""A batch into parts for the kernels: by columns if it is a clean table, or else by rows."""

import contextlib
import itertools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from streamnb.errors import InvalidRow
from streamnb.model.kernels.layout import HEADER, NO_TABLE, Table
from streamnb.model.kernels.sparse import ITEM_BYTES, MOST_COLUMNS, write_rows
from streamnb.model.options import BAG
from streamnb.model.rows import frames, sparse
from streamnb.model.rows.encoding import BAG_OF_WORDS, UNSEEN_FEATURE, RowEncoder, Skipped
from streamnb.model.rows.records import as_late, with_text
from streamnb.model.rows.tables import DOUBTS, EncodedTable, GoByRows, classes_of, weights_of
from streamnb.model.values import Row, amount_of, shown
from streamnb.native.arrays import Array

_RECORDS_PER_PART = 1024  # Between parts, Ctrl-C is heard.


class Part(NamedTuple):
    """A table, or else records end to end."""

    rows: int
    table: Table
    records: bytearray
    labels: Callable[[], Array]


class Encoded(NamedTuple):
    """A batch that has been checked."""

    parts: Iterable[Part]
    rows: int
    text_bytes: int
    """No more values than this can be new, nor more bytes of them."""
    rest: Callable[[int, set[int]], "Encoded"]
    """The rows from some number on, now that some fields have become text."""
    skipped: Iterable[tuple[int, str, str]] = ()
    """The rows and names of values that were not encoded, and why."""


def from_records(encoder: RowEncoder, records: list[bytes]) -> Encoded:
    """Rows that were checked one by one, as a batch."""

    def part(start: int) -> Part:
        some = records[start : start + _RECORDS_PER_PART]
        return Part(len(some), NO_TABLE, bytearray().join(some), lambda: _labels_of(some))

    def rest(start: int, fields: set[int]) -> Encoded:
        markup = encoder.schema.options.markup
        return from_records(encoder, [with_text(each, fields, markup) for each in records[start:]])

    parts = map(part, range(0, len(records), _RECORDS_PER_PART))
    return Encoded(parts, len(records), sum(map(len, records)), rest)


def _labels_of(records: list[bytes]) -> Array:
    headers = b"".join([record[: HEADER.itemsize] for record in records])
    return np.frombuffer(headers, HEADER)["label"].astype(np.int32)


def _from_table(
    encoder: RowEncoder, batch: frames.Batch, *columns: frames.Column | None
) -> Encoded:
    """The columns are the labels and the weights, if it is to be learned."""

    def rest(start: int, _: set[int]) -> Encoded:
        whole = frames.as_table(batch), *columns
        return to_learn(encoder, *(None if each is None else each[start:] for each in whole))

    table = EncodedTable(encoder, batch, *columns)
    parts = (Part(len(each.numbers), each, bytearray(), each.labels.view) for each in table.parts())
    unseen = table.unseen.items()
    skipped = ((row, name, UNSEEN_FEATURE) for name, rows in unseen for row in rows.tolist())
    return Encoded(parts, table.rows, table.text_bytes, rest, skipped)


def _from_sparse(encoder: RowEncoder, X: Any, y: Any = None, w: Any = None) -> Encoded:
    """Straight into records, if all columns are tokens. With labels it is to be learned."""
    schema = encoder.schema
    if schema.options.features or X.shape[1] > MOST_COLUMNS or not X.shape[0]:
        raise GoByRows
    matrix = sparse.as_counts(X)
    rows = range(matrix.shape[0])
    labels = np.zeros(len(rows), np.int32)
    weights = np.ones(len(rows))
    if y is not None:
        labels[:] = classes_of(schema, frames.aligned(rows, y, "labels"))
        if w is not None:
            weights[:] = weights_of(frames.aligned_weights(rows, w))
        encoder.encode_adding({}, 0, 1.0)
    if BAG not in schema.features:
        raise GoByRows
    field = schema.features[BAG].place

    def part(start: int) -> Part:
        some = slice(start, start + _RECORDS_PER_PART)
        ends = matrix.indptr[start : some.stop + 1].astype(np.int64)
        cells = slice(ends[0], ends[-1])
        size = (HEADER.itemsize + ITEM_BYTES * np.diff(ends).clip(1)).sum()
        records = bytearray(size)
        items = matrix.indices[cells].astype(np.int64), matrix.data[cells].astype(np.float64)
        write_rows(records, field, ends - ends[0], *items, labels[some], weights[some])
        return Part(len(ends) - 1, NO_TABLE, records, labels[some].view)

    def rest(start: int, _: set[int]) -> Encoded:
        return to_learn(encoder, matrix[start:], frames.as_column(y)[start:], weights[start:])

    most_text = len(str(matrix.shape[1])) * min(matrix.nnz, matrix.shape[1])
    return Encoded(map(part, rows[::_RECORDS_PER_PART]), len(rows), most_text, rest)


def _refuse_sparse(encoder: RowEncoder) -> None:
    if encoder.schema.options.default_kind != "counts":
        raise InvalidRow(
            'a sparse matrix is read as counts of words; give the model default_kind="counts",'
            " or make the matrix dense if its columns are measurements"
        )


def row_to_learn(encoder: RowEncoder, x: Row, y: Any, w: Any, is_late: bool = False) -> list[bytes]:
    """Its record, or none for a valid row of weight 0, which must not even add its class."""
    weight = amount_of(w, "the weight")
    extent = None if weight else encoder.schema.extent()
    record = encoder.encode_adding(x, encoder.schema.class_of(y), weight)
    if extent is None:
        return [as_late(record) if is_late else record]
    encoder.cut_to(extent)
    return []


def to_learn(encoder: RowEncoder, X: Any, y: Any, w: Any) -> Encoded:
    """The batch's new classes and features join the schema."""
    if not encoder.schema.options.default_kind and frames.is_sparse_counts(X):
        raise InvalidRow(BAG_OF_WORDS)
    extent = encoder.schema.extent()
    if sparse.is_sparse(X):
        _refuse_sparse(encoder)
        with contextlib.suppress(*DOUBTS):
            return _from_sparse(encoder, X, frames.as_column(y), w)
        encoder.cut_to(extent)
    batch = frames.as_batch(X)
    labels = frames.aligned(batch, y, "labels")
    weights = frames.aligned_weights(batch, w)
    encoder.coded = frames.coded_columns(batch)
    try:
        with contextlib.suppress(*DOUBTS):
            return _from_table(encoder, batch, labels, weights)
        encoder.cut_to(extent)
        if encoder.left_out:  # Of the first row, which the table has tried.
            encoder.left_out.clear()
        amounts = itertools.repeat(1.0) if weights is None else frames.as_list(weights)
        columns = itertools.repeat(encoder), frames.rows_of(batch), frames.as_list(labels), amounts
        records = itertools.chain.from_iterable(_numbered(row_to_learn, *columns))
        return from_records(encoder, list(records))
    finally:
        encoder.coded = ()


def _refuse_strangers(encoder: RowEncoder, batch: frames.Batch) -> None:
    """Each row would get the prior, as when an array is given for a frame."""
    schema = encoder.schema
    if not schema.features or schema.options.default_kind == "counts":
        return
    if not isinstance(batch, list) and not schema.features.keys().isdisjoint(
        frames.names_of(batch)
    ):
        return
    strangers: dict[str, None] = {}
    for row in frames.rows_of(batch):
        leaves = encoder.leaves(row)
        for name in (schema.name_of_key(key) for key, _ in leaves.pairs):
            if schema.kind_to_shape(name):
                return
            strangers[name] = None
    if strangers:
        raise InvalidRow(
            f"the rows have {shown(list(strangers))}, and none of the model's features, which are"
            f" {shown(list(schema.features))}; an array's are named 0, 1, 2 and so on"
        )


def to_score(encoder: RowEncoder, X: Any) -> Encoded:
    """The schema stays as it is, and new features are skipped."""
    if sparse.is_sparse(X):
        _refuse_sparse(encoder)
        with contextlib.suppress(GoByRows):
            return _from_sparse(encoder, X)
    batch = frames.as_batch(X)
    encoded = _to_score(encoder, batch)
    _refuse_strangers(encoder, batch)
    return encoded


def _to_score(encoder: RowEncoder, batch: frames.Batch) -> Encoded:
    with contextlib.suppress(*DOUBTS):
        return _from_table(encoder, batch)
    found: list[tuple[int, str, str]] = []

    def encode(row: int, x: Row) -> bytes:
        skipped: Skipped = []
        record = encoder.encode(x, 0, 1.0, skipped)
        if skipped:
            found.extend((row, name, reason) for name, _, reason in skipped)
        return record

    records = _numbered(encode, itertools.count(), frames.rows_of(batch))
    return from_records(encoder, records)._replace(skipped=found)


def _numbered(encode: Callable[..., Any], *columns: Iterable[Any]) -> list[Any]:
    """Each row encoded, or an error that gives the row's number."""
    encoded: list[Any] = []
    try:
        encoded.extend(map(encode, *columns))
    except InvalidRow as error:
        raise InvalidRow(error.reason, len(encoded)) from None
    return encoded
