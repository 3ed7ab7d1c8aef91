"""A worker's latest requests, to show whether they still look like what the model learned.

They are kept as they came, and read only when somebody asks, so that a request pays little for it.
"""

import contextlib
import time
from collections import deque
from typing import Any, NamedTuple

from streamnb.errors import InvalidRow
from streamnb.fold.state import FoldState
from streamnb.metrics import inputs
from streamnb.model.classifier import NaiveBayes
from streamnb.model.describing import Profile
from streamnb.model.rows import frames
from streamnb.service.replies import rows_asked
from streamnb.wire.encoding import paired
from streamnb.wire.messages import read_request

ROWS = 400
MOST_BYTES = 2 * 2**20

_OVERHEAD = 200  # Of Python's objects around one request.
_PROFILE_SECONDS = 60


class _Profiled(NamedTuple):
    """Which model a profile is of, how many rows that had learned, and when."""

    model: NaiveBayes | None = None
    learned: int = 0
    time: float = 0.0


class RecentRequests:
    """The latest requests for predictions, bounded in number and in bytes."""

    def __init__(self) -> None:
        self.most_bytes = MOST_BYTES
        self._requests: deque[tuple[int, list[bytes]]] = deque()
        self._size = 0
        self._erasures: list[str] = []
        self._profiled = _Profiled()
        self._profile = Profile({}, {})
        self._compared: dict[str, Any] | None = None

    def add(self, flat: list[bytes]) -> None:
        """Keep a request's entry, and drop the oldest ones that no longer fit."""
        requests = self._requests
        size = len(flat[-1]) + _OVERHEAD
        requests.append((size, flat))
        self._size += size
        self._compared = None
        while len(requests) > ROWS or (self._size > self.most_bytes and len(requests) > 1):
            oldest_size, _ = requests.popleft()
            self._size -= oldest_size

    def forget_if_erased(self, state: FoldState) -> None:
        """Drop all requests if rows have been erased since the last call, as some may be theirs."""
        if state.progress.erasures != self._erasures:
            self._erasures = state.progress.erasures
            self._requests.clear()
            self._size = 0
            self._compared = None
            self._profiled = _Profiled()

    def compared(self, state: FoldState) -> dict[str, Any] | None:
        """How the requests differ from what the model has learned. None before there are both."""
        self.forget_if_erased(state)
        model = state.model
        if not self._requests or not model.learned:
            return None
        if self._profile_is_stale(model):
            self._profile = model.describe().profile()
            self._profiled = _Profiled(model, model.learned, time.monotonic())
            self._compared = None
        if self._compared is None:
            given = state.trainer.metrics.answer_shares()
            learned = self._profile, state.provenance.learned_rows
            self._compared = inputs.compare(model, *learned, self._rows(state), given)
        return self._compared

    def _profile_is_stale(self, model: NaiveBayes) -> bool:
        """A profile goes through the whole model, so one serves until that has really changed."""
        profiled = self._profiled
        change = abs(model.learned - profiled.learned)
        is_old = change > 0 and time.monotonic() - profiled.time > _PROFILE_SECONDS
        return profiled.model is not model or is_old or change > profiled.learned / 20

    def _rows(self, state: FoldState) -> list[Any]:
        """The newest rows that were asked about, up to `ROWS` of them."""
        rows: list[Any] = []
        for _, flat in reversed(self._requests):
            with contextlib.suppress(InvalidRow):
                fields = paired(flat)
                if b"arrow" in fields or b"jsonl" in fields:
                    batch = rows_asked(state, fields)
                    wanted = ROWS - len(rows)
                    stride = max(len(batch) // wanted, 1)  # Spread out, as a batch may be sorted.
                    rows += frames.rows_of(batch[::stride][:wanted])
                else:
                    rows.append(read_request(fields[b"json"]).features)
            if len(rows) >= ROWS:
                break
        return rows
