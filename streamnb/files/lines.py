"""A text's lines in batches: from a file, from one that is still growing, or from a live pipe."""

import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator

_PATIENCE_SECONDS = 0.3
_READ_AHEAD = 8192


def _never() -> bool:
    return False


class Lines(Iterator[str]):
    """With `is_growing`, a last line without a line end may be half-written."""

    def __init__(self, text: Iterable[str], is_growing: Callable[[], bool] | None = None) -> None:
        self._text, self._is_growing = iter(text), is_growing
        self._count = 0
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
        self._text, self._count = itertools.chain(lines, self._text), self._count - len(lines)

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
        return list(itertools.islice(self._text, most))

    def excuses(self, line: int) -> bool:
        """Whether a fault in that line only shows that it is half-written. It is then left out."""
        self.held_back |= line == self.unended
        return line == self.unended


class LiveLines(Lines):
    """Gives what has come, rather than wait for a full batch. A thread does the waiting."""

    def __init__(self, text: Iterable[str]) -> None:
        super().__init__((), _never)
        self._come: deque[str] = deque()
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

    def put_back(self, lines: list[str]) -> None:
        self._come.extendleft(reversed(lines))
        self._count -= len(lines)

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
