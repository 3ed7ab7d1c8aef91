"""What Redis holds about a model at one instant: the reply of the script `facts`."""

import json
import time
from collections.abc import Collection
from typing import Any, Literal

from streamnb.wire.encoding import paired
from streamnb.wire.keys import START

ALIVE_SECONDS = 5.0
IDLE_SECONDS = 60.0
"""How long a worker of many models may leave one alone while nothing is sent to it."""

Verdict = Literal["intact", "trimmed", "replaced", "diverged"]

_DEAD_SECONDS = 30
_ARCHIVER_SECONDS = 10


class RedisFacts:
    """The log, the newest checkpoint and the workers' reports, all read in one atomic step."""

    def __init__(self, reply: list[Any]) -> None:
        now, meta, workers, deleted, verdict, added, length, last, following, last_kept, waiting = (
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
        self.deleted = int(deleted)
        """When a model of this name was last deleted, or 0."""
        self.last_kept = int(last_kept)
        """When the newest snapshot of the history was kept, or 0."""
        self.verdict: Verdict = verdict.decode()
        """What became of the log at the cursor that was asked about."""
        self.waiting: int = waiting
        """Predictions without a label."""
        self.added: int = added
        """Entries that the log has ever had."""
        self.removed: int = added - length
        self.last: str = last.decode()
        """The position of the log's end."""
        self.following: str = following.decode()
        """The entry after that cursor, or ""."""

        # These describe the newest checkpoint. Without one, `origin` is 0.
        self.lineage = self.text("lineage")
        self.position = self.text("position") or START
        self.damaged = bool(self.number("damaged"))
        self.origin = self.number("origin")
        self.consumed = self.number("consumed")

    def text(self, name: str) -> str:
        """A field of the model's `meta` hash, or ""."""
        return str(self._meta.get(name.encode(), b"").decode())

    def number(self, name: str) -> int:
        """A field of the model's `meta` hash, or 0."""
        return int(self.text(name) or 0)

    def missing_after(self, consumed: int) -> int:
        """Entries that were removed unread. Holes in mid-log can only be counted at its end."""
        if self.verdict == "trimmed":
            reached = self.removed
        elif self.following:
            reached = 0
        else:
            reached = self.added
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
        """Whether a worker that looks gone may only be resting, which the roster would tell."""
        silent = self.reports.keys() - self.workers
        return any(self.reports[name].get("on_roster") for name in silent)

    @property
    def has_archiver(self) -> bool:
        """Whether one has shown life lately."""
        return self.now - self.number("archive_seen") < 1000 * _ARCHIVER_SECONDS

    def archive(self) -> dict[str, Any] | None:
        """What `status` says of the model's archive, if it has one."""
        if not self.text("archive"):
            return None
        report = json.loads(self.text("archive"))
        return {
            "directory": report["directory"],
            "is_running": self.has_archiver,
            "position": self.text("archive_position") or None,
            "gaps": report["gaps"],
        }

    def any_worker_can(self, *jobs: str) -> bool:
        """Whether a worker is alive, and has no trouble with these jobs."""
        troubles = (report.get("troubles", {}) for report in self.workers.values())
        return any(each.keys().isdisjoint(jobs) for each in troubles)

    def dead_workers(self) -> list[str]:
        """The workers that have been silent for so long that their reports can be removed."""
        dead = []
        for name, report in self.reports.items():
            allowed_seconds: float = _DEAD_SECONDS
            if report.get("on_roster"):
                allowed_seconds += 2 * IDLE_SECONDS
            if self.now - report["seen"] > 1000 * allowed_seconds:
                dead.append(name)
        return dead

    @property
    def checkpoint_age(self) -> float:
        """Seconds since the newest checkpoint was stored."""
        return (self.now - self.number("time")) / 1000
