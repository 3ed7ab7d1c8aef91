"""Noticing that a file holds rows of one that was fed before, though it starts with another row.

Exports that put the newest row first, or that cover the last so many days, do that. Of each fed
file Redis keeps checksums of the first rows and of the last.
"""

import zlib
from collections.abc import Iterable

import numpy as np

from streamnb.errors import InvalidFile
from streamnb.files.chunk import Chunk
from streamnb.files.dataset import Dataset

_ROWS = 16
_FEWEST_DISTINCT = 3  # Fewer may well meet again by chance.
_WIDTH = 4


def _checksums(chunk: Chunk) -> bytes:
    rows = chunk.contents().cast("large_binary").to_pylist()
    return np.fromiter(map(zlib.crc32, rows), "<u4", len(rows)).tobytes()


class Ends:
    def __init__(self) -> None:
        self.first = self.last = b""

    def note(self, chunk: Chunk) -> None:
        if len(self.first) < _ROWS * _WIDTH:
            self.first = (self.first + _checksums(chunk.cut(0, _ROWS)))[: _ROWS * _WIDTH]
        self.last = (self.last + _checksums(chunk.cut(-_ROWS)))[-_ROWS * _WIDTH :]


def refuse_overlap(dataset: Dataset, ends: Iterable[bytes]) -> None:
    ends = [end for end in set(ends) if len(set(np.frombuffer(end, "<u4"))) >= _FEWEST_DISTINCT]
    starts = np.array([np.frombuffer(end, "<u4")[0] for end in ends], "<u4")
    seen, lines = b"", list[int]()
    for chunk in dataset if ends else ():
        seen, lines = seen[-_ROWS * _WIDTH :] + _checksums(chunk), [*lines[-_ROWS:], *chunk.lines]
        for row in np.flatnonzero(np.isin(np.frombuffer(seen, "<u4"), starts)).tolist():
            if seen.startswith(tuple(ends), row * _WIDTH):
                raise InvalidFile(
                    f"{dataset.name}: line {lines[row]} and those after it were fed before, from"
                    " another file; feed only the new rows, or all of them with --again"
                )
