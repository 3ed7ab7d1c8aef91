"""What a replica does about once a second: heartbeat, checkpoints, expiry and clearing up."""

import math
import operator
import random
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from streamnb.fold.state import State
from streamnb.service.host import Host
from streamnb.service.reader import OutOfStep, Reader
from streamnb.service.storage import Job, Storage
from streamnb.wire.encoding import encode
from streamnb.wire.facts import REST_SECONDS, RedisFacts
from streamnb.wire.keys import GROUP, position_of
from streamnb.wire.link import Link
from streamnb.wire.parts import WHOLE_BYTES, Preceded
from streamnb.wire.scripts import script
from streamnb.wire.url import NotReady

_DAY = 86_400_000
_EXPIRIES_PER_CALL, _MOST_EARLY_LABELS = 200, 100_000
_QUIET_SECONDS = 10
_AWAKE_SECONDS = 3  # Long enough to take over a request from a worker that died with it.
_RETRY_SECONDS = 2
_CHECKPOINT_BYTES_PER_SECOND = 5 * 2**20  # A large model is checkpointed less often.


class Upkeep:
    def __init__(self, reader: Reader, storage: Storage, host: Host) -> None:
        self.reader, self.storage, self.host = reader, storage, host
        self.keys, self.link, self.settings = reader.keys, reader.link, storage.settings
        self.log = reader.log
        self.due = 0.0
        self.figures: dict[str, float] = {}
        self.troubles: dict[str, str] = {}
        """By what is at stake: learning, checkpoint, snapshot or memory."""
        self._full_at = math.inf  # The size of folded log at which a checkpoint is due.
        self._background_link = Link(host.address, self.keys.slot, host.background_pool)
        self._job: tuple[str, Future[object]] | None = None
        self._archived = self._archiving = 0, ""
        self._stored = (
            self._wanted
        ) = -1  # Entries consumed by Redis's checkpoint, and by one asked for.
        self._stirred = self._complained = self._failed = -math.inf
        self._unlogged = 0
        self._rates = time.monotonic(), 0, 0

    def stir(self) -> None:
        """Something has come for the model, so it cannot rest."""
        self._stirred = time.monotonic()
        if self.keys.model not in self.host.awake:
            self.host.awake.add(self.keys.model)
            self.due = min(self.due, self._stirred + self.host.upkeep_seconds())

    def is_due(self, state: State) -> bool:
        if state.progress.size >= self._full_at and not self._is_busy():
            return True
        return time.monotonic() >= self.due

    def run(self, state: State, answered: int) -> RedisFacts:
        self.due = time.monotonic() + self.host.upkeep_seconds() * random.uniform(0.8, 1)
        busy = self._is_busy()  # Before the facts, which must show a finished job's checkpoint.
        facts = self.reader.facts(state)
        if not self.reader.is_in_step(facts):
            raise OutOfStep
        self._stored = facts.consumed - facts.damaged
        if self._stored >= state.progress.consumed:
            self.troubles.pop("checkpoint", None)
        self._watch_memory(facts)
        self.show_life(state, facts, answered)
        self.deliver(state)
        expiry_seconds = self._expire_predictions(state, facts)
        self._full_at = facts.number("folded_bytes") + self.storage.log_bytes(facts)
        if time.monotonic() - self._failed < _RETRY_SECONDS:
            self._full_at = math.inf
        elif not busy:
            self._start_job(state, facts)
        if self._may_rest(state, facts):
            self.host.awake.discard(self.keys.model)
            rest = min(REST_SECONDS * random.uniform(0.5, 1), self.settings.snapshot_seconds)
            self.due = max(self.due, time.monotonic() + rest)
        self.due = min(self.due, time.monotonic() + expiry_seconds)
        return facts

    def _start_job(self, state: State, facts: RedisFacts) -> None:
        storage, lineage = self.storage, self.reader.lineage
        if state.archives:  # Before a checkpoint passes the entries that made them.
            self._start(
                "snapshot", lambda: lambda link: storage.keep_all(link, lineage, state.archives)
            )
            return
        # While snapshots fail, as on a full disk, checkpoints go first.
        checkpoint_is_due = self._checkpoint_is_due(state, facts)
        if self._archive_is_due(state, facts) and not (
            checkpoint_is_due and "snapshot" in self.troubles
        ):
            self._archiving = facts.now, state.progress.position
            self._start("snapshot", lambda: storage.archive(state, lineage))
        elif checkpoint_is_due:
            self._start("checkpoint", lambda: storage.checkpoint(state, lineage, facts))
            self._full_at = state.progress.size + storage.log_bytes(facts)

    def _may_rest(self, state: State, facts: RedisFacts) -> bool:
        is_trimmed = state.progress.consumed == facts.number("fallback_consumed")
        is_quiet = time.monotonic() - self._stirred > _AWAKE_SECONDS + self.host.upkeep_seconds()
        return self.host.may_rest and is_trimmed and is_quiet and not (self._job or self.troubles)

    def _watch_memory(self, facts: RedisFacts) -> None:
        host, memory, was_full = (
            self.host,
            self.host.memory(self.link),
            self.troubles.pop("memory", None),
        )
        self.storage.redis_memory = memory.limit
        if memory.is_full:
            self.troubles["memory"] = (
                "Redis is full and refuses events and requests; raise maxmemory"
            )
            if not was_full and self.may_complain():
                self.log.warning(self.troubles["memory"])
        (host.remembering.add if facts.number("remembered") else host.remembering.discard)(
            self.keys.model
        )
        dropped = facts.number("predictions_dropped")
        if dropped > self.figures.get("predictions_dropped", dropped) and self.may_complain():
            self.log.warning(
                "%d predictions were dropped for lack of room; see late_labels.max_bytes", dropped
            )

    def show_life(self, state: State, facts: RedisFacts, answered: int) -> None:
        backlog = max(facts.added - state.progress.consumed, 0)
        self.figures = {
            "backlog": backlog,
            "checkpoint_time": time.time() - facts.checkpoint_age,
            "predictions_dropped": facts.number("predictions_dropped"),
            "waiting_predictions": facts.waiting,
        }
        before, self._rates = self._rates, (time.monotonic(), state.model.learned, answered)
        seconds, learned, answers = map(operator.sub, self._rates, before)
        report = {
            "position": state.progress.position,
            "backlog": backlog,
            "learned_per_second": max(learned, 0) / seconds if self.due else 0.0,
            "answered_per_second": answers / seconds,
        }
        self._report(self.reader.lineage, facts, report)

    def show_trouble(self) -> None:
        """For a replica that cannot follow the log, and may have no model."""
        self.due, facts = time.monotonic() + 1, self.reader.facts(None)
        idle = dict.fromkeys(("learned_per_second", "answered_per_second"), 0.0)
        backlog = max(facts.added - facts.consumed, 0)
        self._report("", facts, {"position": facts.position, "backlog": backlog, **idle})

    def _report(self, lineage: str, facts: RedisFacts, figures: dict[str, Any]) -> None:
        report = {"seen": facts.now, **figures, "troubles": self.troubles}
        report |= {"on_roster": True} if self.host.is_shared else {}
        name, dead = self.settings.name, facts.dead_workers()[:100]
        beat: Any = lineage, GROUP, name, encode(report), *(each for each in dead if each != name)
        self.link.call(script("heartbeat", self.keys, *beat))

    def deliver(self, state: State) -> None:
        """Write the dead letters, and the replaced models unless they need a job of their own."""
        self._unlogged += len(state.letters)
        if state.letters and self.may_complain():
            latest = state.letters[-1]
            count, self._unlogged = self._unlogged, 0
            where = latest.source.decode()
            self.log.warning("%d rejected, the latest at %s: %s", count, where, latest.reason)
        self.storage.file_letters(self.link, state, self.reader.lineage)
        arrays = (each for archive in state.archives[:] for each in archive.contents[1].values())
        if not self._keeps_archives(state) and sum(each.nbytes for each in arrays) <= WHOLE_BYTES:
            self.storage.keep_all(self.link, self.reader.lineage, state.archives)

    def _keeps_archives(self, state: State) -> bool:
        return bool(state.archives and self._job and self._job[0] == "snapshot")

    def may_complain(self) -> bool:
        """At most one warning every few seconds, however much goes wrong."""
        if time.monotonic() - self._complained < _QUIET_SECONDS:
            return False
        self._complained = time.monotonic()
        return True

    def has_checkpoint_of(self, state: State, consumed: int) -> bool:
        """A small model's is written at once. A large one's comes later, so ask again."""
        if self._wanted != consumed:
            if state.model.summary().model_bytes <= WHOLE_BYTES // 2:
                self.checkpoint_now(state)
                return True
            self._wanted, self._stored = consumed, -1
        self.due = min(self.due, time.monotonic() + 0.05)
        if self._stored < consumed:
            return False
        self._wanted = -1
        return True

    def checkpoint_now(self, state: State) -> None:
        """Return once Redis has a checkpoint at this state's position or later."""
        self._finish_job()
        self.deliver(state)
        self.storage.keep_all(self.link, self.reader.lineage, state.archives)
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
        self.link.call(("HDEL", self.keys.key("workers"), self.settings.name))
        self.checkpoint_now(state)

    def _checkpoint_is_due(self, state: State, facts: RedisFacts) -> bool:
        consumed = state.progress.consumed
        if (facts.damaged or facts.consumed < self._wanted) and consumed >= facts.consumed:
            return True
        # Even with nothing new, a second checkpoint lets the log be trimmed past the first.
        if consumed < facts.consumed or consumed == facts.number("fallback_consumed"):
            return False
        for_size = facts.number("size") / _CHECKPOINT_BYTES_PER_SECOND
        interval = max(self.host.checkpoint_seconds(), for_size)
        return state.progress.size >= self._full_at or not 0 <= facts.checkpoint_age < interval

    def _archive_is_due(self, state: State, facts: RedisFacts) -> bool:
        if not self._archived[0]:
            self._archived = self._archiving = max(facts.archived, state.progress.origin), ""
        last, position = self._archived
        if position == state.progress.position or not state.model.learned:
            return False
        return facts.now - last >= self.settings.snapshot_seconds * 1000

    def _expire_predictions(self, state: State, facts: RedisFacts) -> float:
        """Gives the seconds until there is more to do."""
        if facts.following and facts.now - position_of(facts.following)[0] > 2000:
            return 1.0  # Further on in the log the times may have been raised.
        late = state.config.late_labels
        days = late.keep_days, late.correctable_days, late.early_days
        default = b"" if late.default is None else encode(late.default)
        rules: Any = (
            _EXPIRIES_PER_CALL,
            _MOST_EARLY_LABELS,
            *(int(each * _DAY) for each in days),
            default,
        )
        return max(
            int(self.link.call(script("expire", self.keys, self.reader.lineage, *rules))) / 1000,
            0.01,
        )

    def _start(self, what: str, prepare: Callable[[], Job]) -> None:
        try:
            self._job = what, self.host.executor.submit(prepare(), self._background_link)
        except (MemoryError, RuntimeError) as error:  # For the copy, or for the thread.
            self._note_failure(what, error)

    def _is_busy(self) -> bool:
        if self._job and self._job[1].done():
            self._finish_job()
        return self._job is not None

    def _finish_job(self) -> None:
        if self._job:
            (what, job), self._job = self._job, None
            if not (error := job.exception()):
                self.troubles.pop(what, None)
                self._archived = self._archiving
            elif not isinstance(error, Preceded):
                self._note_failure(what, error)

    def _note_failure(self, what: str, error: BaseException) -> None:
        why = "out of memory" if isinstance(error, MemoryError) else error
        if what not in self.troubles or self.may_complain():
            self.log.warning("a %s was not written: %s", what, why)
        self.troubles[what] = f"a {what} was not written: {why}"
        self._failed, self._archiving = time.monotonic(), self._archived
