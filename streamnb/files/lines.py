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


def _never() -> bool:
    return False


class Lines(Iterator[str]):
    """With `is_growing`, a last line without a line end may be half-written."""

    def __init__(
        self,
        text: Iterable[str],
        is_growing: Callable[[], bool] | None = None,
        utf8: IO[bytes] | None = None,
    ) -> None:
        """With the seekable file that the text is the `utf8` of, it can `read_ahead`."""
        self._text, self._is_growing, self._utf8 = iter(text), is_growing, utf8
        self._come: deque[str] = deque()
        self._blocks: Iterator[tuple[bytes, pa.Table | None]] | None = None
        self._count = self._offset = 0
        self._has_line_feeds = False
        self.has_paused = False
        """Whether the latest batch ended because nothing more had come yet."""
        self.unended = 0
        """The number of a last line that may be half-written."""
        self.held_back = False
        """Whether that line was left out."""

    def __next__(self) -> str:
        if not (lines := self.take(1)):
            raise StopIteration
        return lines[0]

    def put_back(self, lines: list[str]) -> None:
        self._come.extendleft(reversed(lines))
        self._count -= len(lines)

    def read_ahead(self, parse: Parser) -> None:
        """From now on, `take_parsed` may give many lines at once."""
        if self._utf8 and self._has_line_feeds and not self._blocks:
            self._utf8.seek(0)
            self._utf8.seek(self._offset + len(BOM_UTF8) * self._utf8.read(3).startswith(BOM_UTF8))
            self._blocks = parsed_blocks(self._utf8, parse)

    def take_parsed(self) -> tuple[bytes, pa.Table] | None:
        """The next lines and their rows, or None if they are to be had from `take`."""
        block, table = (
            next(self._blocks, (b"", None)) if self._blocks and not self._come else (b"", None)
        )
        if table is None:
            self._come.extend(io.StringIO(block.decode(), newline=""))
            return None
        self._count += len(table)
        return block, table

    def take(self, most: int) -> list[str]:
        """No lines only at the end."""
        lines = self._take(most)
        self._count += len(lines)
        if self._is_growing and lines and lines[-1][-1] not in "\r\n" and not self.unended:
            self.unended = self._count
            if self._is_growing():
                self.held_back, self._text = True, iter(())
                lines.pop()
        return lines

    def _take(self, most: int) -> list[str]:
        if self._blocks and not self._come:
            self._come.extend(io.StringIO(next(self._blocks, (b"",))[0].decode(), newline=""))
        lines = [self._come.popleft() for _ in range(min(most, len(self._come)))]
        if not self._blocks and (more := list(itertools.islice(self._text, most - len(lines)))):
            lines += more
            if self._utf8:
                self._offset += len("".join(more).encode())
                self._has_line_feeds = more[-1].endswith("\n")
        return lines

    def excuses(self, line: int) -> bool:
        """Whether a fault in that line only shows that it is half-written. It is then left out."""
        self.held_back |= line == self.unended
        return line == self.unended


class LiveLines(Lines):
    """Gives what has come, rather than wait for a full batch. A thread does the waiting."""

    def __init__(self, text: Iterable[str]) -> None:
        super().__init__((), _never)
        self._has_ended, self._has_room = threading.Event(), threading.Event()
        self._error: Exception | None = None
        threading.Thread(target=self._read, args=(iter(text),), daemon=True).start()

    def _read(self, text: Iterator[str]) -> None:
        try:
            for first in text:
                self._come.append(first)
                self._come.extend(itertools.islice(text, _READ_AHEAD))  # Each shows as it comes.
                while len(self._come) > 2 * _READ_AHEAD:
                    self._has_room.wait()
                    self._has_room.clear()
        except Exception as error:
            self._error = error
        self._has_ended.set()

    def _take(self, most: int) -> list[str]:
        deadline, self.has_paused = None, False
        while len(self._come) < most and not self._has_ended.wait(0.002 if deadline else 0.02):
            if self._come and time.monotonic() > (
                deadline := deadline or time.monotonic() + _PATIENCE_SECONDS
            ):
                self.has_paused = True
                break
        if self._error and len(self._come) < most:
            raise self._error
        lines = [self._come.popleft() for _ in range(min(most, len(self._come)))]
        self._has_room.set()
        return lines
