"""Writing a model's state to Redis and to disk."""

import json
import re
import time
from collections.abc import Callable
from pathlib import Path

from streamnb.fold.state import Archive, State
from streamnb.model import container
from streamnb.service.settings import WorkerSettings
from streamnb.wire.encoding import encode
from streamnb.wire.facts import RedisFacts
from streamnb.wire.keys import Keys
from streamnb.wire.link import Link
from streamnb.wire.scripts import script

Job = Callable[[Link], object]
"""Slow work on a copy of the state, which another thread can do on its own link."""

_LOG_BYTES = 16 * 2**20
_LETTERS_PER_CALL = 1000


class Storage:
    def __init__(self, keys: Keys, settings: WorkerSettings) -> None:
        self.keys, self.settings = keys, settings
        self.redis_memory = 0
        """Redis's `maxmemory`, or 0."""

    def log_bytes(self, facts: RedisFacts) -> int:
        """How much log to fold before a checkpoint is due, however young the last one is."""
        worthwhile = max(_LOG_BYTES, 2 * facts.number("size"))
        return min(worthwhile, self.redis_memory // 16 or worthwhile)

    def deliver(self, link: Link, state: State, lineage: str) -> None:
        """Write the dead letters and the replaced models that the fold has produced."""
        limits, letters = state.config.limits, state.letters
        while letters:
            count = _LETTERS_PER_CALL
            while count < len(letters) and letters[count].source == letters[count - 1].source:
                count += 1  # Redis tells what it has by source, so an entry's letters go together.
            parts = (part for letter in letters[:count] for part in letter)
            bounds = limits.dead_letters, limits.dead_bytes
            link.call(script("dead_letters", self.keys, lineage, *bounds, *parts))
            del letters[:count]
        while state.archives:
            self.keep(link, lineage, state.archives[0])
            del state.archives[0]

    def keep(self, link: Link, lineage: str, model: Archive, min_age: float = 0) -> bytes:
        """Add a model to the history, and give its bytes."""
        data = container.pack(*model.contents)
        about = json.dumps({"reason": model.reason, "learned": model.learned, "bytes": len(data)})
        kept, age = self.settings.snapshot_keep, int(min_age * 1000)
        link.call(script("keep", self.keys, lineage, kept, age, model.position, about, data))
        return data

    def checkpoint(self, state: State, lineage: str, facts: RedisFacts) -> Job:
        """The job commits only if no other checkpoint has come since `facts`, and says whether."""
        progress, contents = state.progress, state.to_contents()
        arguments = (
            *(facts.number("serial"), progress.origin, lineage),
            *(progress.position, progress.consumed, progress.size, progress.mark),
            *(3 * self.log_bytes(facts), encode(state.summary())),
        )
        return lambda link: link.call(
            script("commit", self.keys, *arguments, container.pack(*contents))
        )

    def archive(self, state: State, lineage: str) -> Job:
        model = state.archived("scheduled")

        def job(link: Link) -> None:
            data = self.keep(link, lineage, model, min_age=0.9 * self.settings.snapshot_seconds)
            if self.settings.snapshot_dir:
                self._copy_to(self.settings.snapshot_dir, data)

        return job

    def _copy_to(self, directory: Path, data: bytes) -> None:
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        container.write_atomically(directory / f"{self.keys.model}-{stamp}.snb", data)
        ours = re.compile(rf"{re.escape(self.keys.model)}-\d{{8}}T\d{{6}}Z\.snb")
        copies = sorted(path for path in directory.iterdir() if ours.fullmatch(path.name))
        for path in copies[: -self.settings.snapshot_keep]:
            path.unlink(missing_ok=True)
