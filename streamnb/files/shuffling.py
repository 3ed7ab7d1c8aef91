"""A file's rows in a random order, which is the same each time."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from streamnb.files.chunk import Chunk
from streamnb.files.source import CHUNK_ROWS
from streamnb.model.rows import frames


def shuffled(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """The same rows in new chunks, without their text and times. All are read into memory."""
    parts = list(chunks)
    rows = _joined([part.rows for part in parts])
    labels = _flat(parts, "labels", None)
    weights = _flat(parts, "weights", 1.0)
    ids = _flat(parts, "ids", None)
    lines = [line for part in parts for line in part.lines]
    order = np.random.default_rng(0).permutation(len(rows))
    for start in range(0, len(order), CHUNK_ROWS):
        some = order[start : start + CHUNK_ROWS].tolist()
        yield Chunk(
            rows=_take(rows, some),
            labels=_take(labels, some),
            weights=_take(weights, some),
            ids=_take(ids, some),
            raw=pa.table({}),
            lines=_take(lines, some),
            kinds=parts[-1].kinds,
            declared=parts[-1].declared,
            date_order=parts[-1].date_order,
        )


def _take(values: Any, rows: list[int]) -> Any:
    if values is None:
        return None
    if isinstance(values, pa.Table):
        return values.take(rows)
    return [values[i] for i in rows]


def _joined(batches: list[Any]) -> Any:
    """One table if all batches are tables of one schema, and otherwise a list of rows."""
    if all(isinstance(each, pa.Table) and each.schema == batches[0].schema for each in batches):
        return pa.concat_tables(batches).combine_chunks()
    return [row for each in batches for row in frames.rows_of(each)]


def _flat(parts: list[Chunk], name: str, default: Any) -> list[Any] | None:
    """One field of all chunks, with a default for the rows of those that lack it."""
    if all(getattr(part, name) is None for part in parts):
        return None
    values = []
    for part in parts:
        column = getattr(part, name)
        if column is None:
            values += [default] * len(part.rows)
        else:
            values += frames.as_list(column)
    return values
