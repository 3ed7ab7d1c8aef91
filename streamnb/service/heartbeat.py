"""A replica's report to Redis that it is alive, and how it is doing. `status` shows it."""

import time
from typing import Any, NamedTuple

from streamnb.fold.state import FoldState
from streamnb.model.container import FORMAT
from streamnb.service.host import Host
from streamnb.service.reader import Reader
from streamnb.service.troubles import Troubles
from streamnb.wire.encoding import encode
from streamnb.wire.facts import RedisFacts
from streamnb.wire.keys import GROUP
from streamnb.wire.scripts import script

_MOST_DEAD_WORKERS = 100  # That one heartbeat clears away.


class _Totals(NamedTuple):
    """What had been done by some time. Two of these give the rates."""

    time: float
    learned: int
    answered: int


class Heartbeat:
    """Sends one replica's reports, and keeps their figures for Prometheus."""

    def __init__(self, reader: Reader, host: Host, troubles: Troubles) -> None:
        self._reader = reader
        self._host = host
        self._troubles = troubles
        self._totals = _Totals(time.monotonic(), learned=0, answered=0)
        self.figures: dict[str, float] = {}

    def send(
        self, state: FoldState, facts: RedisFacts, answered: int, has_just_loaded: bool
    ) -> None:
        """Report the position and the rates. Rows that were only loaded are not in a rate."""
        backlog = max(facts.added - state.progress.consumed, 0)
        self.figures = {
            "backlog": backlog,
            "checkpoint_time": time.time() - facts.checkpoint_age,
            "predictions_dropped": facts.number("predictions_dropped"),
            "waiting_predictions": facts.waiting,
        }
        before = self._totals
        self._totals = _Totals(time.monotonic(), state.model.learned, answered)
        seconds = self._totals.time - before.time
        learned = 0 if has_just_loaded else max(self._totals.learned - before.learned, 0)
        report = {
            "position": state.progress.position,
            "backlog": backlog,
            "learned_per_second": learned / seconds,
            "answered_per_second": (answered - before.answered) / seconds,
        }
        self._report(self._reader.lineage, facts, report)

    def send_stalled(self) -> None:
        """Report for a replica that cannot follow the log, and may have no model."""
        facts = self._reader.fetch_facts(None)
        report = {
            "position": facts.position,
            "backlog": max(facts.added - facts.consumed, 0),
            "learned_per_second": 0.0,
            "answered_per_second": 0.0,
        }
        self._report("", facts, report)

    def _report(self, lineage: str, facts: RedisFacts, figures: dict[str, Any]) -> None:
        report = {"seen": facts.now, **figures, "format": FORMAT, "troubles": dict(self._troubles)}
        if self._host.is_shared:  # So this report may grow old while the worker lives.
            report["on_roster"] = True
        name = self._host.settings.name
        dead = [each for each in facts.dead_workers()[:_MOST_DEAD_WORKERS] if each != name]
        command = script(
            "heartbeat", self._reader.keys, lineage, GROUP, name, encode(report), *dead
        )
        self._reader.link.call(command)
