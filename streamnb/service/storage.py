"""Writing a model's state to Redis and to disk. `saving.py` decides when.

Each write names a lineage, so that Redis can refuse a replica which another has forked away from.
"""

import itertools
import json
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from streamnb.atomic import write_atomically
from streamnb.fold.state import DeadLetter, FoldState, KeptModel
from streamnb.model import container
from streamnb.service.settings import WorkerSettings
from streamnb.wire import parts
from streamnb.wire.encoding import encode
from streamnb.wire.facts import RedisFacts
from streamnb.wire.keys import Keys
from streamnb.wire.link import Link
from streamnb.wire.memory import Memory
from streamnb.wire.scripts import portions, script

Job = Callable[[Link], object]
"""Slow work on a copy of the state, which another thread can do on its own link."""

_SUMMARY_BYTES = 2**20
_SECONDS_PER_PART = 0.01  # So that Redis's replicas keep up.


class Storage:
    """The writes of one model: checkpoints, the history of snapshots, and dead letters."""

    def __init__(self, keys: Keys, settings: WorkerSettings, memory: Callable[[], Memory]) -> None:
        self.keys = keys
        self.settings = settings
        self._memory = memory

    def log_bytes(self, facts: RedisFacts) -> int:
        """How much log to fold before a checkpoint is due, however young the last one is."""
        return self._memory().log_per_checkpoint(facts.number("size"))

    def write_dead_letters(self, link: Link, state: FoldState, lineage: str) -> None:
        """Move the state's dead letters to Redis."""
        limits = state.config.limits
        bounds = limits.dead_letters, limits.dead_bytes
        for some in portions(_numbered(state.dead_letters)):
            link.call(script("dead_letters", self.keys, lineage, *bounds, *some))
        state.dead_letters.clear()

    def move_to_history(self, link: Link, lineage: str, for_history: list[KeptModel]) -> None:
        """Empty the list into the history. Each stays in it until it is written."""
        while for_history:
            self.add_to_history(link, lineage, for_history[0])
            del for_history[0]

    def _stored(self, link: Link, pieces: list[Any], purpose: str) -> bytes:
        """What a script is given for these bytes: themselves, or the name of their parts."""
        return bytes(link.perform(parts.store(self.keys, pieces, purpose), _SECONDS_PER_PART))

    def add_to_history(
        self, link: Link, lineage: str, model: KeptModel, min_age: float = 0
    ) -> list[Any]:
        """Add a model, unless the newest is younger than `min_age` seconds. Gives its bytes."""
        pieces = container.pieces(*model.contents)
        self.add_bytes_to_history(link, lineage, model, pieces, min_age)
        return pieces

    def add_bytes_to_history(
        self, link: Link, lineage: str, model: KeptModel, pieces: list[Any], min_age: float = 0
    ) -> None:
        """`add_to_history` for a model that is stored as these bytes."""
        size = sum(map(len, pieces))
        about = json.dumps({"reason": model.reason, "learned": model.learned, "bytes": size})
        kept = self.settings.snapshot_keep
        age = int(min_age * 1000)
        value = self._stored(link, pieces, "snapshot")
        link.call(script("keep", self.keys, lineage, kept, age, model.position, about, value))

    def checkpoint_job(self, state: FoldState, lineage: str, facts: RedisFacts) -> Job:
        """Copy the state now, and give the job that stores it as the checkpoint.

        The job commits only if no other checkpoint has come since `facts`, and says whether it did.
        """
        progress = state.progress
        contents = state.to_contents()
        arguments = (
            facts.number("serial"),
            progress.origin,
            lineage,
            progress.position,
            progress.consumed,
            progress.size,
            progress.batch_bytes_sent,
            self._memory().room_in_log(facts.number("size")),
            _brief(state.summary()),
        )

        def job(link: Link) -> object:
            pieces = container.pieces(*contents)
            value = self._stored(link, pieces, "checkpoint")
            return link.call(script("commit", self.keys, *arguments, sum(map(len, pieces)), value))

        return job

    def snapshot_job(self, state: FoldState, lineage: str) -> Job:
        """Copy the state now, and give the job that adds it to the history and the directory."""
        model = state.kept("scheduled")

        def job(link: Link) -> None:
            min_age = 0.9 * self.settings.snapshot_seconds  # Each replica tries, and one is enough.
            pieces = self.add_to_history(link, lineage, model, min_age)
            if self.settings.snapshot_dir:
                self._copy_to(self.settings.snapshot_dir, pieces)

        return job

    def _copy_to(self, directory: Path, pieces: list[Any]) -> None:
        """Write a snapshot file, and remove this model's oldest ones."""
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        write_atomically(directory / f"{self.keys.model}-{stamp}.snb", *pieces)
        ours = re.compile(rf"{re.escape(self.keys.model)}-\d{{8}}T\d{{6}}Z\.snb")
        copies = sorted(path for path in directory.iterdir() if ours.fullmatch(path.name))
        for path in copies[: -self.settings.snapshot_keep]:
            path.unlink(missing_ok=True)


def _brief(summary: dict[str, Any]) -> bytes:
    """What `status` shows while no worker is alive. A huge model's lacks its largest tables."""
    for name in ("metrics", "config", "declared", "features", "mixed", "overflow", "class_counts"):
        data = encode(summary)
        if len(data) <= _SUMMARY_BYTES:
            return data
        del summary[name]
    return encode(summary)


def _numbered(letters: list[DeadLetter]) -> Iterator[tuple[bytes, int, bytes, bytes, bytes]]:
    """Number each entry's letters. Every replica numbers them alike, so Redis keeps each once."""
    for source, of_one_entry in itertools.groupby(letters, lambda each: each.source):
        for number, letter in enumerate(of_one_entry):
            yield source, number, letter.field, letter.value, letter.reason.encode()
