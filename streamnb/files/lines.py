"""A text's lines in batches: from a file, from one that is still growing, or from a live pipe."""

import io
import itertools
import threading
import time
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import IO

import pyarrow as pa

from streamnb.files.ahead import Parser, parsed_blocks

_PATIENCE_SECONDS = 0.3
_READ_AHEAD = 8192
_NO_BLOCK = b"", None


def _never() -> bool:
    return False


class Lines(Iterator[str]):
    """The lines of a text, which are counted as they are taken.

    With `is_growing`, a last line without a line end may be half-written. With `utf8`, the seekable
    file behind the text, it can `read_ahead`.
    """

    def __init__(
        self,
        text: Iterable[str],
        is_growing: Callable[[], bool] | None = None,
        utf8: IO[bytes] | None = None,
    ) -> None:
        self._text = iter(text)
        self._is_growing = is_growing
        self._utf8 = utf8
        self._waiting: deque[str] = deque()
        """Lines that have been read and not yet taken."""
        self._blocks: Iterator[tuple[bytes, pa.Table | None]] | None = None
        self._count = 0
        self._offset = 0
        """How many bytes the lines from `_text` had, which is where reading ahead starts."""
        self._has_line_feeds = False
        self.has_paused = False
        """Whether the latest batch ended because nothing more had come yet."""
        self.unended = 0
        """The number of a last line that may be half-written."""
        self.is_unended_left_out = False
        """Whether that line was left out."""

    def __next__(self) -> str:
        lines = self.take(1)
        if not lines:
            raise StopIteration
        return lines[0]

    def put_back(self, lines: list[str]) -> None:
        """Return lines that were only looked at, so that they come again."""
        self._waiting.extendleft(reversed(lines))
        self._count -= len(lines)

    def read_ahead(self, parse: Parser) -> None:
        """From now on, `take_parsed` may give many lines at once."""
        if self._utf8 and self._has_line_feeds and not self._blocks:
            self._utf8.seek(0)
            has_bom = self._utf8.read(len(BOM_UTF8)) == BOM_UTF8
            start = len(BOM_UTF8) if has_bom else 0
            self._utf8.seek(start + self._offset)
            self._blocks = parsed_blocks(self._utf8, parse)

    def take_parsed(self) -> tuple[bytes, pa.Table] | None:
        """The next lines and their rows, or None if they are to be had from `take`."""
        if not self._blocks or self._waiting:
            return None
        block, table = next(self._blocks, _NO_BLOCK)
        if table is None:
            self._split(block)
            return None
        self._count += len(table)
        return block, table

    def take(self, most: int) -> list[str]:
        """Up to so many lines, and none only at the end."""
        lines = self._take(most)
        self._count += len(lines)
        lacks_line_end = lines and lines[-1][-1] not in "\r\n"
        if self._is_growing and lacks_line_end and not self.unended:
            self.unended = self._count
            if self._is_growing():
                self.is_unended_left_out = True
                self._text = iter(())  # Or the rest of that line would come as a new one.
                lines.pop()
        return lines

    def _take(self, most: int) -> list[str]:
        if self._blocks:
            if not self._waiting:
                block, _ = next(self._blocks, _NO_BLOCK)
                self._split(block)
            return self._take_waiting(most)
        lines = self._take_waiting(most)
        more = list(itertools.islice(self._text, most - len(lines)))
        if more and self._utf8:
            self._offset += len("".join(more).encode())
            self._has_line_feeds = more[-1].endswith("\n")
        return lines + more

    def _take_waiting(self, most: int) -> list[str]:
        return [self._waiting.popleft() for _ in range(min(most, len(self._waiting)))]

    def _split(self, block: bytes) -> None:
        self._waiting.extend(io.StringIO(block.decode(), newline=""))

    def excuses(self, line: int) -> bool:
        """Whether a fault in that line only shows that it is half-written. It is then left out."""
        if line != self.unended:
            return False
        self.is_unended_left_out = True
        return True


class LiveLines(Lines):
    """Gives what has come, rather than wait for a full batch. A thread does the waiting."""

    def __init__(self, text: Iterable[str]) -> None:
        super().__init__((), _never)
        self._has_ended = threading.Event()
        self._has_room = threading.Event()
        self._error: Exception | None = None
        threading.Thread(target=self._read, args=(iter(text),), daemon=True).start()

    def _read(self, text: Iterator[str]) -> None:
        try:
            for first in text:
                self._waiting.append(first)
                self._waiting.extend(itertools.islice(text, _READ_AHEAD))  # Each shows at once.
                while len(self._waiting) > 2 * _READ_AHEAD:
                    self._has_room.wait()
                    self._has_room.clear()
        except Exception as error:
            self._error = error
        self._has_ended.set()

    def _take(self, most: int) -> list[str]:
        self.has_paused = False
        deadline = None  # It runs from the first line, as no lines would mean the end.
        while len(self._waiting) < most:
            if self._has_ended.wait(0.002 if deadline else 0.02):
                break
            if not self._waiting:
                continue
            if deadline is None:
                deadline = time.monotonic() + _PATIENCE_SECONDS
            elif time.monotonic() > deadline:
                self.has_paused = True
                break
        if self._error and len(self._waiting) < most:
            raise self._error
        lines = self._take_waiting(most)
        self._has_room.set()
        return lines
