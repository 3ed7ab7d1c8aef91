"""Getting a mirror's answers remembered in Redis, in the background and in batches."""

import contextlib
import itertools
import logging
import math
import threading
import time
from collections import deque
from typing import NamedTuple

from streamnb.client.conversation import Target
from streamnb.errors import RedisRefused, RedisUnavailable
from streamnb.wire.link import Link
from streamnb.wire.scripts import portions, script

MOST_WAITING = 100_000
MOST_BYTES = 64 * 2**20

_PAUSE_SECONDS = 0.02
_RETRY_SECONDS = 0.2
_AT_ONCE = 250  # Redis does nothing else meanwhile.
_MONITORED = 50
_MONITORED_BYTES = 2**18
"""The most of a batch's rows that also go to a worker's check of inputs."""

log = logging.getLogger(__name__)


class Rules(NamedTuple):
    """What a model's settings say of its remembered predictions."""

    most_bytes: int = 0
    """0 for as many as the workers allow."""
    may_drop_unlabelled: bool = True


class Recorder:
    """A bounded queue of predictions, and the thread that empties it. Any thread may `add`."""

    def __init__(self, target: Target) -> None:
        self.rules = Rules()
        self.dropped = 0
        """How many found the queue full, or could not be stored."""
        self._target = target
        self._queue: deque[tuple[str, bytes]] = deque()
        self._bytes = 0
        self._reported = 0
        """How many of the dropped ones Redis has counted."""
        self._lock = threading.Lock()
        self._is_closed = False
        self._give_up_at = math.inf
        self._thread: threading.Thread | None = None

    def add(self, id: str, record: bytes) -> None:
        """Queue a prediction's record, as a worker would store it."""
        with self._lock:
            if len(self._queue) >= MOST_WAITING or self._bytes + len(record) > MOST_BYTES:
                self.dropped += 1
            else:
                self._queue.append((id, record))
                self._bytes += len(record)
            if not self._thread:
                # No daemon, as a child of multiprocessing waits for threads but skips `atexit`.
                self._thread = threading.Thread(
                    target=self._run, name="streamnb recorder", daemon=False
                )
                self._thread.start()

    def close(self) -> None:
        """Return once Redis has all that waits, or has been away for the client's timeout."""
        self._is_closed = True
        if thread := self._thread:
            thread.join()

    def _run(self) -> None:
        with contextlib.closing(Link(self._target.address, self._target.keys.slot)) as link:
            while True:
                is_ending = self._is_closed or not threading.main_thread().is_alive()
                with self._lock:
                    has_news = self._queue or self.dropped > self._reported
                    if is_ending and not has_news:
                        self._thread = None
                        return
                if is_ending:
                    self._give_up_at = min(
                        self._give_up_at, time.monotonic() + self._target.timeout
                    )
                if has_news:
                    self._send_some(link)
                if len(self._queue) < _AT_ONCE and not is_ending:
                    time.sleep(_PAUSE_SECONDS)

    def _send_some(self, link: Link) -> None:
        """They stay in the queue until Redis has them. Sending one twice does no harm."""
        with self._lock:
            some = list(itertools.islice(self._queue, _AT_ONCE))
            dropped = self.dropped
        arguments = next(portions(some), [])
        rules = self.rules.most_bytes, int(self.rules.may_drop_unlabelled)
        unreported = dropped - self._reported
        try:
            monitored = _as_lines(arguments[1::2])
            link.call(
                script("served", self._target.keys, *rules, unreported, monitored, *arguments)
            )
        except RedisUnavailable as error:
            if time.monotonic() < self._give_up_at:
                time.sleep(_RETRY_SECONDS)
            else:
                self._drop(len(self._queue), error)
            return
        except RedisRefused as error:
            self._drop(len(self._queue), error)
            return
        if unreported and not self._reported:
            log.warning("a mirror's queue was full, so some predictions are not remembered")
        self._reported = dropped
        self._remove(len(arguments) // 2)

    def _remove(self, count: int) -> None:
        with self._lock:
            for _ in range(count):
                self._bytes -= len(self._queue.popleft()[1])

    def _drop(self, count: int, error: Exception) -> None:
        if not self._reported:
            log.warning("a mirror's predictions are not remembered: %s", error)
        self._remove(count)
        with self._lock:
            self.dropped += count
            self._reported = self.dropped


def _as_lines(records: list[bytes]) -> bytes:
    """Some of the records' rows, as in a batch request."""
    lines: list[bytes] = []
    size = 0
    for record in records[:: 1 + len(records) // (_MONITORED + 1)]:
        size += len(record)
        if lines and size > _MONITORED_BYTES:
            break
        lines.append(b'{"features":%b}' % record.partition(b"\n")[2])
    return b"\n".join(lines)
