"""Writing a model's state to Redis and to disk."""

import itertools
import json
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from streamnb.atomic import write_atomically
from streamnb.fold.state import Archive, State
from streamnb.model import container
from streamnb.service.settings import WorkerSettings
from streamnb.wire import parts
from streamnb.wire.encoding import encode
from streamnb.wire.facts import RedisFacts
from streamnb.wire.keys import Keys
from streamnb.wire.link import Link
from streamnb.wire.scripts import portions, script

Job = Callable[[Link], object]
"""Slow work on a copy of the state, which another thread can do on its own link."""

_LOG_BYTES = 16 * 2**20
_SUMMARY_BYTES = 2**20
_SECONDS_PER_PART = 0.01  # So that Redis's replicas keep up.


class Storage:
    def __init__(self, keys: Keys, settings: WorkerSettings) -> None:
        self.keys, self.settings = keys, settings
        self.redis_memory = 0
        """This model's part of Redis's `maxmemory`, or 0."""

    def log_bytes(self, facts: RedisFacts) -> int:
        """How much log to fold before a checkpoint is due, however young the last one is."""
        worthwhile = max(_LOG_BYTES, 2 * facts.number("size"))
        return min(worthwhile, self.redis_memory // 16 or worthwhile)

    def file_letters(self, link: Link, state: State, lineage: str) -> None:
        limits, by_source = (
            state.config.limits,
            itertools.groupby(state.letters, lambda each: each.source),
        )
        numbered = (
            (source, i, *letter[1:]) for source, some in by_source for i, letter in enumerate(some)
        )
        for some in portions((*first, reason.encode()) for *first, reason in numbered):
            link.call(
                script(
                    "dead_letters",
                    self.keys,
                    lineage,
                    limits.dead_letters,
                    limits.dead_bytes,
                    *some,
                )
            )
        state.letters.clear()

    def keep_all(self, link: Link, lineage: str, archives: list[Archive]) -> None:
        while archives:
            self.keep(link, lineage, archives[0])
            del archives[0]

    def _stored(self, link: Link, pieces: list[Any], purpose: str) -> bytes:
        return bytes(link.perform(parts.store(self.keys, pieces, purpose), _SECONDS_PER_PART))

    def keep(self, link: Link, lineage: str, model: Archive, min_age: float = 0) -> list[Any]:
        """Add a model to the history, and give its bytes in pieces."""
        pieces = container.pieces(*model.contents)
        size = sum(map(len, pieces))
        about = json.dumps({"reason": model.reason, "learned": model.learned, "bytes": size})
        kept, age, value = (
            self.settings.snapshot_keep,
            int(min_age * 1000),
            self._stored(link, pieces, "snapshot"),
        )
        link.call(script("keep", self.keys, lineage, kept, age, model.position, about, value))
        return pieces

    def checkpoint(self, state: State, lineage: str, facts: RedisFacts) -> Job:
        """The job commits only if no other checkpoint has come since `facts`, and says whether."""
        progress, contents = state.progress, state.to_contents()
        arguments = (
            *(facts.number("serial"), progress.origin, lineage),
            *(progress.position, progress.consumed, progress.size, progress.mark),
            *(3 * self.log_bytes(facts), _brief(state.summary())),
        )

        def job(link: Link) -> object:
            pieces = container.pieces(*contents)
            value = self._stored(link, pieces, "checkpoint")
            return link.call(script("commit", self.keys, *arguments, sum(map(len, pieces)), value))

        return job

    def archive(self, state: State, lineage: str) -> Job:
        model = state.archived("scheduled")

        def job(link: Link) -> None:
            pieces = self.keep(link, lineage, model, min_age=0.9 * self.settings.snapshot_seconds)
            if self.settings.snapshot_dir:
                self._copy_to(self.settings.snapshot_dir, pieces)

        return job

    def _copy_to(self, directory: Path, pieces: list[Any]) -> None:
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        write_atomically(directory / f"{self.keys.model}-{stamp}.snb", *pieces)
        ours = re.compile(rf"{re.escape(self.keys.model)}-\d{{8}}T\d{{6}}Z\.snb")
        copies = sorted(path for path in directory.iterdir() if ours.fullmatch(path.name))
        for path in copies[: -self.settings.snapshot_keep]:
            path.unlink(missing_ok=True)


def _brief(summary: dict[str, Any]) -> bytes:
    """What `status` shows while no worker is alive. A huge model's lacks its largest tables."""
    for name in ("metrics", "config", "features", "overflow", "class_counts"):
        if len(data := encode(summary)) <= _SUMMARY_BYTES:
            return data
        del summary[name]
    return encode(summary)
