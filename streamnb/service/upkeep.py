"""What a replica does about once a second: heartbeat, checkpoints, expiry and clearing up."""

import math
import operator
import random
import time
from concurrent.futures import Executor, Future
from typing import Any

from streamnb.errors import StreamNBError
from streamnb.fold.state import State
from streamnb.service.reader import OutOfStep, Reader
from streamnb.service.storage import Job, Storage
from streamnb.wire.address import NotReady
from streamnb.wire.encoding import encode
from streamnb.wire.facts import RedisFacts
from streamnb.wire.keys import GROUP, position_of
from streamnb.wire.link import Link
from streamnb.wire.scripts import script

_DAY = 86_400_000
_EXPIRIES_PER_CALL = 200
_QUIET_SECONDS = 10
_FORGET_WORKER_MILLISECONDS = 30_000
_CHECKPOINT_BYTES_PER_SECOND = 5 * 2**20  # A large model is checkpointed less often.


class Upkeep:
    def __init__(self, reader: Reader, storage: Storage, executor: Executor) -> None:
        self.reader, self.storage, self.executor = reader, storage, executor
        self.keys, self.link, self.settings = reader.keys, reader.link, storage.settings
        self.log = reader.log
        self.due = 0.0
        self.figures: dict[str, float] = {}
        self._full_at = math.inf  # The size of folded log at which a checkpoint is due.
        self._background_link = Link(self.link.address)
        self._job: Future[object] | None = None
        self._archived = 0, ""
        self._complained = -math.inf
        self._unlogged = 0
        self._rates = time.monotonic(), 0, 0

    def is_due(self, state: State) -> bool:
        if state.progress.size >= self._full_at and not self._is_busy():
            return True
        return time.monotonic() >= self.due

    def run(self, state: State, answered: int) -> RedisFacts:
        interval = min(1.0, self.settings.checkpoint_seconds)
        self.due = time.monotonic() + interval * random.uniform(0.8, 1)
        busy = self._is_busy()  # Before the facts, which must show a finished job's checkpoint.
        facts = self.reader.facts(state)
        if not self.reader.is_in_step(facts):
            raise OutOfStep
        self.show_life(state, facts, answered)
        self.deliver(state)
        self._expire_predictions(state, facts)
        self._full_at = facts.number("folded_bytes") + self.storage.log_bytes(facts)
        if busy:
            return facts
        if self._archive_is_due(state, facts):
            self._archived = facts.now, state.progress.position
            self._start(self.storage.archive(state, self.reader.lineage))
        elif self._checkpoint_is_due(state, facts):
            self._start(self.storage.checkpoint(state, self.reader.lineage, facts))
            self._full_at = state.progress.size + self.storage.log_bytes(facts)
        return facts

    def show_life(self, state: State, facts: RedisFacts, answered: int) -> None:
        backlog = max(facts.added - state.progress.consumed, 0)
        self.figures = {"backlog": backlog, "checkpoint_age_seconds": facts.checkpoint_age}
        before, self._rates = self._rates, (time.monotonic(), state.model.learned, answered)
        seconds, learned, answers = map(operator.sub, self._rates, before)
        report = {
            "seen": facts.now,
            "position": state.progress.position,
            "backlog": backlog,
            "learned_per_second": max(learned, 0) / seconds if self.due else 0.0,
            "answered_per_second": answers / seconds,
        }
        oldest, name = facts.now - _FORGET_WORKER_MILLISECONDS, self.settings.name
        dead = {other for other, each in facts.reports.items() if each["seen"] < oldest} - {name}
        beat: Any = self.reader.lineage, GROUP, name, encode(report), *dead
        self.link.call(script("heartbeat", self.keys, *beat))

    def deliver(self, state: State) -> None:
        self._unlogged += len(state.letters)
        if state.letters and self.may_complain():
            latest = state.letters[-1]
            count, self._unlogged = self._unlogged, 0
            where = latest.source.decode()
            self.log.warning("%d rejected, the latest at %s: %s", count, where, latest.reason)
        self.storage.deliver(self.link, state, self.reader.lineage)

    def may_complain(self) -> bool:
        """At most one warning every few seconds, however much goes wrong."""
        if time.monotonic() - self._complained < _QUIET_SECONDS:
            return False
        self._complained = time.monotonic()
        return True

    def checkpoint_now(self, state: State) -> None:
        """Return once Redis has a checkpoint at this state's position or later."""
        self._finish_job()
        self.deliver(state)
        for _ in range(5):
            facts = self.reader.facts(state)
            covered = facts.consumed >= state.progress.consumed + facts.damaged
            if facts.lineage == self.reader.lineage and covered:
                return
            if self.reader.is_in_step(facts) and self.storage.checkpoint(
                state, facts.lineage, facts
            )(self.link):
                return
        raise NotReady("this replica is out of step with the log")

    def sign_off(self, state: State) -> None:
        self._finish_job()
        self._background_link.close()
        self.link.call(("HDEL", self.keys.key("workers"), self.settings.name))
        self.checkpoint_now(state)

    def _checkpoint_is_due(self, state: State, facts: RedisFacts) -> bool:
        if facts.damaged and state.progress.consumed >= facts.consumed:
            return True
        # Even with nothing new, a second checkpoint lets the log be trimmed past the first.
        consumed = state.progress.consumed
        if consumed < facts.consumed or consumed == facts.number("fallback_consumed"):
            return False
        for_size = facts.number("size") / _CHECKPOINT_BYTES_PER_SECOND
        interval = max(self.settings.checkpoint_seconds, for_size)
        return state.progress.size >= self._full_at or not 0 <= facts.checkpoint_age < interval

    def _archive_is_due(self, state: State, facts: RedisFacts) -> bool:
        if not self._archived[0]:
            self._archived = max(facts.archived, state.progress.origin), ""
        last, position = self._archived
        if position == state.progress.position or not state.model.learned:
            return False
        return facts.now - last >= self.settings.snapshot_seconds * 1000

    def _expire_predictions(self, state: State, facts: RedisFacts) -> None:
        if facts.following and facts.now - position_of(facts.following)[0] > 2000:
            return  # Further on in the log the times may have been raised.
        late = state.config.late_labels
        days = late.keep_days, late.correctable_days, late.early_days
        default = b"" if late.default is None else encode(late.default)
        rules: Any = *(int(each * _DAY) for each in days), default
        expire = script("expire", self.keys, self.reader.lineage, _EXPIRIES_PER_CALL, *rules)
        if self.link.call(expire) >= _EXPIRIES_PER_CALL:
            self.due = time.monotonic() + 0.01

    def _start(self, job: Job) -> None:
        self._job = self.executor.submit(job, self._background_link)

    def _is_busy(self) -> bool:
        if self._job and self._job.done():
            self._finish_job()
        return self._job is not None

    def _finish_job(self) -> None:
        job, self._job = self._job, None
        try:
            if job:
                job.result()
        except (StreamNBError, OSError) as error:
            self.log.warning("a checkpoint or snapshot was not written: %s", error)
