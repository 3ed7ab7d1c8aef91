"""Some rows of a file, ready for a model, with what the file had for them."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from streamnb.model.dates import DateOrder
from streamnb.model.rows import frames
from streamnb.model.values import Kind


class Chunk(NamedTuple):
    """Rows, and what belongs to each. `weights`, `ids` and `times` are None if no row has one."""

    rows: pa.Table | list[dict[str, Any]]
    labels: frames.Column
    weights: list[float] | None
    ids: list[Any] | None
    raw: pa.Table
    """Each row as the file has it."""
    lines: Sequence[int] = ()
    times: list[tuple[float, float]] | None = None
    """When each row happened and when its label was known, in seconds."""
    kinds: Mapping[str, Kind] = {}
    declared: Mapping[str, Kind] = {}
    """Those of the kinds that a model would not find by itself."""
    date_order: DateOrder | None = None
    earlier_labels: list[list[tuple[float, Any]]] | None = None
    """Beside `times`: the labels that each row had before its last, each after its time."""

    def cut(self, start: int, stop: int | None = None) -> "Chunk":
        """The rows from `start` to `stop`, as in a slice."""
        rows = slice(start, stop)

        def part(values: Any) -> Any:
            return None if values is None else values[rows]

        return Chunk(
            rows=part(self.rows),
            labels=part(self.labels),
            weights=part(self.weights),
            ids=part(self.ids),
            raw=part(self.raw),
            lines=part(self.lines),
            times=part(self.times),
            kinds=self.kinds,
            declared=self.declared,
            date_order=self.date_order,
            earlier_labels=part(self.earlier_labels),
        )

    def contents(self) -> pa.Array:
        """Each row as the file has it, in text that does not depend on where chunks end."""
        with contextlib.suppress(pa.ArrowException):
            texts = [column.cast(pa.large_string()).fill_null("") for column in self.raw.columns]
            end = pa.scalar("\n", pa.large_string())
            between = pa.scalar("\x1f", pa.large_string())
            return pc.binary_join_element_wise(*texts, end, between).combine_chunks()
        # Arrow has no text for nested values.
        encode = msgspec.json.Encoder(enc_hook=str).encode
        return pa.array([encode(row) + b"\n" for row in self.raw.to_pylist()], pa.large_binary())

    def content(self) -> bytes:
        """The `contents` as one text, whose digest tells whether these rows were fed before."""
        rows = self.contents()
        if not len(rows):
            return b""
        _, _, text = rows.buffers()
        return bytes(text[: pc.sum(pc.binary_length(rows)).as_py()])
