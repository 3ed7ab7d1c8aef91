"""What Redis holds about a model at one instant: the reply of the script `facts`."""

import json
import time
from collections.abc import Collection
from typing import Any, Literal

from streamnb.wire.encoding import paired
from streamnb.wire.keys import START

ALIVE_SECONDS = 5.0
REST_SECONDS = 60.0
"""How long a worker of many models may leave one alone while nothing is sent to it."""

Verdict = Literal["intact", "trimmed", "replaced", "diverged"]


class RedisFacts:
    def __init__(self, reply: list[Any]) -> None:
        now, meta, workers, deleted, verdict, added, length, last, following, archived, waiting = (
            reply
        )
        self.now = int(now)
        """Redis's clock, in milliseconds like every time here."""
        self.clock_offset = self.now / 1000 - time.time()
        """Redis's clock less ours, in seconds."""
        self._meta = paired(meta)
        self.reports: dict[str, Any] = {
            name.decode(): json.loads(report) for name, report in paired(workers).items()
        }
        self.roster: Collection[str] = ()
        """Workers of many models that are alive. Their reports of a resting model grow old."""
        self.deleted, self.archived = int(deleted), int(archived)
        self.verdict: Verdict = verdict.decode()
        """What became of the log at the cursor that was asked about."""
        self.waiting: int = waiting
        """Predictions without a label."""
        self.added: int = added
        self.removed: int = added - length
        self.last: str = last.decode()
        self.following: str = following.decode()
        """The entry after that cursor, or ""."""
        self.lineage, self.position = self.text("lineage"), self.text("position") or START
        self.damaged = bool(self.number("damaged"))
        self.origin, self.consumed = self.number("origin"), self.number("consumed")

    def text(self, name: str) -> str:
        return str(self._meta.get(name.encode(), b"").decode())

    def number(self, name: str) -> int:
        return int(self.text(name) or 0)

    def missing_after(self, consumed: int) -> int:
        """Entries that were removed unread. Holes in mid-log can only be counted at its end."""
        reached = self.removed if self.verdict == "trimmed" else 0 if self.following else self.added
        return max(reached - consumed, 0)

    @property
    def workers(self) -> dict[str, Any]:
        """The reports of the workers that are alive."""
        oldest = self.now - ALIVE_SECONDS * 1000
        return {
            name: report
            for name, report in self.reports.items()
            if report["seen"] >= oldest or name in self.roster
        }

    @property
    def needs_roster(self) -> bool:
        return any(
            self.reports[name].get("on_roster") for name in self.reports.keys() - self.workers
        )

    def dead_workers(self) -> list[str]:
        return [
            name
            for name, report in self.reports.items()
            if self.now - report["seen"]
            > 1000 * (30 + 2 * REST_SECONDS * report.get("on_roster", 0))
        ]

    @property
    def checkpoint_age(self) -> float:
        return (self.now - self.number("time")) / 1000
