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
_CHECKSUM_BYTES = 4
_END_BYTES = _ROWS * _CHECKSUM_BYTES


def _checksums(chunk: Chunk) -> bytes:
    rows = chunk.contents().cast("large_binary").to_pylist()
    return np.fromiter(map(zlib.crc32, rows), "<u4", len(rows)).tobytes()


class Ends:
    """The checksums of a file's first rows, and of the last that have been read."""

    def __init__(self) -> None:
        self.first = b""
        self.last = b""

    def note(self, chunk: Chunk) -> None:
        """Take in the file's next rows."""
        if len(self.first) < _END_BYTES:
            self.first = (self.first + _checksums(chunk.cut(0, _ROWS)))[:_END_BYTES]
        self.last = (self.last + _checksums(chunk.cut(-_ROWS)))[-_END_BYTES:]


def refuse_overlap(dataset: Dataset, ends: Iterable[bytes]) -> None:
    """Raise `InvalidFile` if the rows of any of these ends come, in order, anywhere in the file."""
    telling_ends = tuple(
        end for end in set(ends) if len(set(np.frombuffer(end, "<u4"))) >= _FEWEST_DISTINCT
    )
    if not telling_ends:
        return
    first_checksums = np.array([np.frombuffer(end, "<u4")[0] for end in telling_ends], "<u4")
    window = b""
    lines: list[int] = []
    for chunk in dataset:
        # The last rows of the chunk before stay, as an end may lie across two chunks.
        window = window[-_END_BYTES:] + _checksums(chunk)
        lines = [*lines[-_ROWS:], *chunk.lines]
        may_start_an_end = np.isin(np.frombuffer(window, "<u4"), first_checksums)
        for row in np.flatnonzero(may_start_an_end).tolist():
            if window.startswith(telling_ends, row * _CHECKSUM_BYTES):
                raise InvalidFile(
                    f"{dataset.name}: line {lines[row]} and those after it were fed before, from"
                    " another file; feed only the new rows, or all of them with --again"
                )
