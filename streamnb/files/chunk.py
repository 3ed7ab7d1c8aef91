"""Some rows of a file, ready for a model, with what the file had for them."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from streamnb.model.rows import frames
from streamnb.model.values import Kind


class Chunk(NamedTuple):
    rows: pa.Table | list[dict[str, Any]]
    labels: frames.Column
    weights: list[float] | None
    ids: list[Any] | None
    raw: pa.Table
    lines: Sequence[int] = ()
    times: list[tuple[float, float]] | None = None
    kinds: Mapping[str, Kind] = {}
    declared: Mapping[str, Kind] = {}
    """Those of the kinds that a model would not find by itself."""

    def cut(self, start: int, stop: int | None = None) -> "Chunk":
        *columns, kinds, declared = self
        rows = slice(start, stop)
        cut: Any = (None if each is None else each[rows] for each in columns)
        return Chunk._make([*cut, kinds, declared])

    def contents(self) -> pa.Array:
        """Each row as the file has it, in text that does not depend on where chunks end."""
        with contextlib.suppress(pa.ArrowException):
            texts = [column.cast(pa.large_string()).fill_null("") for column in self.raw.columns]
            end, between = (pa.scalar(text, pa.large_string()) for text in ("\n", "\x1f"))
            return pc.binary_join_element_wise(*texts, end, between).combine_chunks()
        encode = msgspec.json.Encoder(enc_hook=str).encode
        return pa.array([encode(row) + b"\n" for row in self.raw.to_pylist()], pa.large_binary())

    def content(self) -> bytes:
        if not len(rows := self.contents()):
            return b""
        return bytes(rows.buffers()[2][: pc.sum(pc.binary_length(rows)).as_py()])
