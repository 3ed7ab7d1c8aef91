"""An archive's rows back into what a model takes."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from streamnb.fold.journal import Details
from streamnb.model.rows.transposing import columnar
from streamnb.model.values import Label
from streamnb.wire.encoding import loads
from streamnb.wire.keys import Position, position_of

_SAMPLE = 64
_decode_details = msgspec.json.Decoder(Details).decode


class Row(NamedTuple):
    """One row of an archive."""

    index: int  # type: ignore[assignment]
    """In its segment."""
    position: Position
    id: str | None
    features: dict[str, Any]
    label: Label
    weight: float
    is_taken_back: bool
    predicted_at: int | None
    """In milliseconds."""
    answer: dict[str, Any] | None
    """None unless it is a late label's."""
    details: Details


def labels_of(rows: pa.Table) -> Any:
    """A column of the labels, each of the type that it came as."""
    if pc.all(rows["label_is_text"]).as_py():
        return rows["label"].combine_chunks()
    pairs = zip(rows["label"].to_pylist(), rows["label_is_text"].to_pylist(), strict=True)
    return [label if is_text else loads(label) for label, is_text in pairs]


def each_row(rows: pa.Table, first: int = 0) -> Iterator[Row]:
    """The rows one by one, of which the first has that index."""
    labels = labels_of(rows)
    return map(
        Row,
        itertools.count(first),
        map(position_of, rows["position"].to_pylist()),
        rows["id"].to_pylist(),
        map(loads, rows["features"].to_pylist()),
        labels if isinstance(labels, list) else labels.to_pylist(),
        rows["weight"].to_pylist(),
        rows["taken_back"].to_pylist(),
        rows["predicted_at"].cast(pa.int64()).to_pylist(),
        (each and loads(each) for each in rows["answer"].to_pylist()),
        (_decode_details(each or "{}") for each in rows["details"].to_pylist()),
    )


def features_of(rows: pa.Table) -> pa.RecordBatch | list[Any]:
    """The features: as a table if they are all shaped like the first ones, which is far faster."""
    texts = rows["features"].combine_chunks()
    sample = columnar(list(map(loads, texts[:_SAMPLE].to_pylist())))
    if sample is not None and len(texts) > _SAMPLE:
        with contextlib.suppress(pa.ArrowException):
            return _parsed(texts, sample.schema)
    return list(map(loads, texts.to_pylist()))


def _parsed(texts: pa.Array, schema: pa.Schema) -> pa.RecordBatch:
    one_list = pa.LargeListArray.from_arrays([0, len(texts)], texts)
    lines = pc.binary_join(one_list, pa.scalar("\n", texts.type))[0].as_buffer()
    table = pa.json.read_json(
        lines, parse_options=pa.json.ParseOptions(schema, unexpected_field_behavior="error")
    )
    return table.combine_chunks().to_batches()[0]
