"""A file's rows in a random order, which is the same each time."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from streamnb.files.chunk import Chunk
from streamnb.files.source import CHUNK_ROWS
from streamnb.model.rows import frames


def shuffled(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """All rows are held in memory."""
    parts = list(chunks)
    rows, labels = _joined([part.rows for part in parts]), _flat(parts, "labels", None)
    weights, ids = _flat(parts, "weights", 1.0), _flat(parts, "ids", None)
    lines = [line for part in parts for line in part.lines]
    order = np.random.default_rng(0).permutation(len(rows))
    for start in range(0, len(order), CHUNK_ROWS):
        some = order[start : start + CHUNK_ROWS].tolist()
        x, y, w, id, numbers = (_take(each, some) for each in (rows, labels, weights, ids, lines))
        yield Chunk(x, y, w, id, pa.table({}), numbers, None, parts[-1].kinds, parts[-1].declared)


def _take(values: Any, rows: list[int]) -> Any:
    return (
        values.take(rows) if isinstance(values, pa.Table) else values and [values[i] for i in rows]
    )


def _joined(batches: list[Any]) -> Any:
    if all(isinstance(each, pa.Table) and each.schema == batches[0].schema for each in batches):
        return pa.concat_tables(batches).combine_chunks()
    return [row for each in batches for row in frames.rows_of(each)]


def _flat(parts: list[Chunk], name: str, default: Any) -> list[Any] | None:
    columns = [(getattr(part, name), len(part.rows)) for part in parts]
    if all(column is None for column, _ in columns):
        return None
    lists = ([default] * n if column is None else frames.as_list(column) for column, n in columns)
    return list(itertools.chain.from_iterable(lists))
