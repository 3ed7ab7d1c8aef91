"""When a replica saves its state, and the one background job that it may have running for that.

A *checkpoint* is what a worker starts from, and lets the log be trimmed. A *snapshot* goes to the
history, from which a user can restore it. `storage.py` does the writing.
"""

import functools
import math
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from streamnb.fold.state import FoldState, KeptModel
from streamnb.service.host import Host
from streamnb.service.reader import Reader
from streamnb.service.storage import Job, Storage
from streamnb.service.troubles import CHECKPOINT, SNAPSHOT, Troubles
from streamnb.wire.facts import RedisFacts
from streamnb.wire.link import Link
from streamnb.wire.parts import WHOLE_BYTES, Preceded
from streamnb.wire.url import NotReady

_RETRY_SECONDS = 2
_CHECKPOINT_BYTES_PER_SECOND = 5 * 2**20  # A large model is checkpointed less often.
_COMMIT_ATTEMPTS = 5


class _RunningJob(NamedTuple):
    writes: str
    """`CHECKPOINT` or `SNAPSHOT`."""
    future: Future[object]


class _Snapshotted(NamedTuple):
    """When a scheduled snapshot was taken, by Redis's clock, and at which position."""

    time: int = 0
    position: str = ""


class Saver:
    """Gets a replica's checkpoints, snapshots and dead letters into Redis."""

    def __init__(self, reader: Reader, storage: Storage, host: Host, troubles: Troubles) -> None:
        self.reader = reader
        self.storage = storage
        self.host = host
        self.troubles = troubles
        self.link = reader.link
        self.log = reader.log
        self.stored = -1
        """How many entries Redis's checkpoint had consumed when this last looked."""
        self.wanted = -1
        """How many the checkpoint must have consumed that a client waits for, or -1."""
        self.due_at_size = math.inf
        """The bytes of folded log at which a checkpoint is due, however young the last is."""
        self.job: _RunningJob | None = None
        self._background_link = Link(host.address, reader.keys.slot, host.background_pool)
        self._snapshot_written = _Snapshotted()
        self._snapshot_started = _Snapshotted()
        self._failed_at = -math.inf
        self._unlogged_rejections = 0

    def note_checkpoint(self, state: FoldState, facts: RedisFacts) -> None:
        """Note how far Redis's checkpoint reaches, whichever replica wrote it."""
        self.stored = _covered(facts)
        if self.stored >= state.progress.consumed:
            self.troubles.pop(CHECKPOINT, None)

    def start_what_is_due(self, state: FoldState, facts: RedisFacts, was_busy: bool) -> None:
        """Start a job, unless one has just failed or was running when the facts were fetched."""
        self.due_at_size = facts.number("folded_bytes") + self.storage.log_bytes(facts)
        if time.monotonic() - self._failed_at < _RETRY_SECONDS:
            self.due_at_size = math.inf
        elif not was_busy:
            self._start_next(state, facts)

    def _start_next(self, state: FoldState, facts: RedisFacts) -> None:
        storage = self.storage
        lineage = self.reader.lineage
        if state.for_history:  # Before a checkpoint passes the entries that made them.
            job = functools.partial(
                storage.move_to_history, lineage=lineage, for_history=state.for_history
            )
            self._start(SNAPSHOT, lambda: job)
            return
        checkpoint_is_due = self._checkpoint_is_due(state, facts)
        # While snapshots fail, as on a full disk, they must not keep checkpoints from running.
        checkpoint_goes_first = checkpoint_is_due and SNAPSHOT in self.troubles
        if self._snapshot_is_due(state, facts) and not checkpoint_goes_first:
            self._snapshot_started = _Snapshotted(facts.now, state.progress.position)
            self._start(SNAPSHOT, lambda: storage.snapshot_job(state, lineage))
        elif checkpoint_is_due:
            self._start(CHECKPOINT, lambda: storage.checkpoint_job(state, lineage, facts))
            self.due_at_size = state.progress.size + storage.log_bytes(facts)

    def _checkpoint_is_due(self, state: FoldState, facts: RedisFacts) -> bool:
        consumed = state.progress.consumed
        if consumed < facts.consumed:  # Another replica's is ahead of this state.
            return False
        if facts.damaged or facts.consumed < self.wanted:
            return True
        # Even with nothing new, a second checkpoint lets the log be trimmed past the first.
        if consumed == facts.number("fallback_consumed"):
            return False
        for_size = facts.number("size") / _CHECKPOINT_BYTES_PER_SECOND
        interval = max(self.host.checkpoint_seconds(), for_size)
        is_young = 0 <= facts.checkpoint_age < interval
        return state.progress.size >= self.due_at_size or not is_young

    def _snapshot_is_due(self, state: FoldState, facts: RedisFacts) -> bool:
        if not self._snapshot_written.time:  # The first interval runs from what Redis has.
            self._snapshot_written = _Snapshotted(max(facts.last_kept, state.progress.origin))
            self._snapshot_started = self._snapshot_written
        last = self._snapshot_written
        if last.position == state.progress.position or not state.model.learned:
            return False
        return facts.now - last.time >= self.host.settings.snapshot_seconds * 1000

    def deliver(self, state: FoldState) -> None:
        """Write the dead letters, and the replaced models unless they need a job of their own."""
        self._unlogged_rejections += len(state.dead_letters)
        if state.dead_letters and self.troubles.may_warn():
            latest = state.dead_letters[-1]
            count = self._unlogged_rejections
            self._unlogged_rejections = 0
            where = latest.source.decode()
            self.log.warning("%d rejected, the latest at %s: %s", count, where, latest.reason)
        self.storage.write_dead_letters(self.link, state, self.reader.lineage)
        for_history = state.for_history[:]  # A job may be removing them.
        job_has_them = self.job is not None and self.job.writes == SNAPSHOT
        if for_history and not job_has_them and sum(map(_bytes_of, for_history)) <= WHOLE_BYTES:
            self.storage.move_to_history(self.link, self.reader.lineage, state.for_history)

    def checkpoint_now(self, state: FoldState) -> None:
        """Return once Redis has a checkpoint at this state's position or later."""
        self.finish_job()
        self.deliver(state)
        self.storage.move_to_history(self.link, self.reader.lineage, state.for_history)
        for _ in range(_COMMIT_ATTEMPTS):
            facts = self.reader.fetch_facts(state)
            if facts.lineage == self.reader.lineage and _covered(facts) >= state.progress.consumed:
                return
            if self.reader.is_in_step(facts):
                commit = self.storage.checkpoint_job(state, facts.lineage, facts)
                if commit(self.link):
                    return
        raise NotReady("this replica is out of step with the log")

    def _start(self, writes: str, prepare: Callable[[], Job]) -> None:
        try:
            future = self.host.executor.submit(prepare(), self._background_link)
            self.job = _RunningJob(writes, future)
        except (MemoryError, RuntimeError) as error:  # For the copy, or for the thread.
            self._note_failure(writes, error)

    def is_busy(self) -> bool:
        """Whether a job is running. One that has ended is cleared away."""
        if self.job and self.job.future.done():
            self.finish_job()
        return self.job is not None

    def finish_job(self) -> None:
        """Wait for the running job, if there is one, and note how it went."""
        job = self.job
        if not job:
            return
        self.job = None
        error = job.future.exception()
        if not error:
            self.troubles.pop(job.writes, None)
            self._snapshot_written = self._snapshot_started
        elif not isinstance(error, Preceded):  # That only means that another replica is writing.
            self._note_failure(job.writes, error)

    def _note_failure(self, writes: str, error: BaseException) -> None:
        why = "out of memory" if isinstance(error, MemoryError) else error
        if writes not in self.troubles or self.troubles.may_warn():
            self.log.warning("a %s was not written: %s", writes, why)
        self.troubles[writes] = f"a {writes} was not written: {why}"
        self._failed_at = time.monotonic()
        self._snapshot_started = self._snapshot_written


def _covered(facts: RedisFacts) -> int:
    """The entries that Redis's checkpoint covers. One less if damaged, so that it is rewritten."""
    return facts.consumed - 1 if facts.damaged else facts.consumed


def _bytes_of(model: KeptModel) -> int:
    _, arrays = model.contents
    return sum(each.nbytes for each in arrays.values())
