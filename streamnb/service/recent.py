"""A worker's latest requests. They are kept as they came, and read only when somebody asks."""

import contextlib
import time
from collections import deque
from typing import Any

from streamnb.errors import InvalidRow
from streamnb.fold.state import State
from streamnb.metrics import inputs
from streamnb.model.describing import Profile
from streamnb.model.rows import frames
from streamnb.service.replies import rows_asked
from streamnb.wire.encoding import paired
from streamnb.wire.messages import read_request

ROWS = 400
MOST_BYTES = 2 * 2**20

_OVERHEAD = 200  # Of Python's objects around one request.
_PROFILE_SECONDS = 60


class RecentRequests:
    def __init__(self) -> None:
        self.most_bytes = MOST_BYTES
        self._requests: deque[tuple[int, list[bytes]]] = deque()
        self._size = 0
        self._profiled: tuple[Any, int, float] = None, 0, 0.0
        self._profile = Profile({}, {})
        self._compared: dict[str, Any] | None = None

    def add(self, flat: list[bytes]) -> None:
        requests, size = self._requests, len(flat[-1]) + _OVERHEAD
        requests.append((size, flat))
        self._size, self._compared = self._size + size, None
        while len(requests) > ROWS or (self._size > self.most_bytes and len(requests) > 1):
            self._size -= requests.popleft()[0]

    def compared(self, state: State) -> dict[str, Any] | None:
        """With what the model has learned. None before there are both."""
        model, (profiled, learned, when) = state.model, self._profiled
        if not self._requests or not model.learned:
            return None
        # A profile goes through the whole model, so one serves until that has really changed.
        is_old = model.learned != learned and time.monotonic() - when > _PROFILE_SECONDS
        if profiled is not model or is_old or abs(model.learned - learned) > learned / 20:
            self._profile, self._compared = model.describe().profile(), None
            self._profiled = model, model.learned, time.monotonic()
        if self._compared is None:
            given = state.trainer.metrics.answer_shares()
            self._compared = inputs.compare(model, self._profile, self._rows(state), given)
        return self._compared

    def _rows(self, state: State) -> list[Any]:
        rows: list[Any] = []
        for _, flat in reversed(self._requests):
            with contextlib.suppress(InvalidRow):
                if (fields := paired(flat)).keys().isdisjoint((b"arrow", b"jsonl")):
                    rows.append(read_request(fields[b"json"]).features)
                else:  # Evenly spread, as a batch may be sorted.
                    batch, wanted = rows_asked(state, fields), ROWS - len(rows)
                    rows += frames.rows_of(batch[:: len(batch) // wanted or 1][:wanted])
            if len(rows) >= ROWS:
                break
        return rows
