"""What a replica does about once a second: heartbeat, checkpoints, expiry and clearing up."""

import math
import random
import time

from streamnb.fold.state import FoldState
from streamnb.service.heartbeat import Heartbeat
from streamnb.service.host import Host
from streamnb.service.reader import OutOfStep, Reader
from streamnb.service.saving import Saver
from streamnb.service.storage import Storage
from streamnb.service.troubles import MEMORY, Troubles
from streamnb.wire.encoding import encode
from streamnb.wire.facts import IDLE_SECONDS, RedisFacts
from streamnb.wire.keys import position_of
from streamnb.wire.parts import WHOLE_BYTES
from streamnb.wire.scripts import script

_DAY = 86_400_000
_EXPIRIES_PER_CALL = 200
_MOST_EARLY_LABELS = 100_000
_FAR_BEHIND_MILLISECONDS = 2000
_ACTIVE_SECONDS = 3  # Long enough to take over a request from a worker that died with it.


class Upkeep:
    """Runs a replica's periodic work, and says when it is next due.

    A worker of many models puts it off, by up to a minute, for a model that is idle.
    """

    def __init__(self, reader: Reader, storage: Storage, host: Host) -> None:
        self.reader = reader
        self.storage = storage
        self.host = host
        self.keys = reader.keys
        self.link = reader.link
        self.log = reader.log
        self.troubles = Troubles()
        self.heartbeat = Heartbeat(reader, host, self.troubles)
        self.saver = Saver(reader, storage, host, self.troubles)
        self.due = 0.0
        """When to `run` next, by the monotonic clock. It is 0 until the first time."""
        self._active_at = -math.inf

    def note_activity(self) -> None:
        """Something has come for the model, so it is not idle."""
        self._active_at = time.monotonic()
        if self.keys.model not in self.host.active_models:
            self.host.active_models.add(self.keys.model)
            self.due = min(self.due, self._active_at + self.host.upkeep_seconds())

    def is_due(self, state: FoldState) -> bool:
        """Whether its time has come, or so much was folded that a checkpoint cannot wait for it."""
        if state.progress.size >= self.saver.due_at_size and not self.saver.is_busy():
            return True
        return time.monotonic() >= self.due

    def run(self, state: FoldState, answered: int) -> RedisFacts:
        """Do one round, and give what Redis held. Raises `OutOfStep` if the state is stranded."""
        # The jitter keeps replicas and models from all coming due at once.
        self.due = time.monotonic() + self.host.upkeep_seconds() * random.uniform(0.8, 1)
        # Before the facts, which must show a finished job's checkpoint.
        was_busy = self.saver.is_busy()
        facts = self.reader.fetch_facts(state)
        if not self.reader.is_in_step(facts):
            raise OutOfStep
        self.saver.note_checkpoint(state, facts)
        self._watch_memory()
        self._watch_predictions(facts)
        self.show_life(state, facts, answered)
        self.saver.deliver(state)
        expiry_seconds = self._expire_predictions(state, facts)
        self.saver.start_what_is_due(state, facts, was_busy)
        if self._is_idle(state, facts):
            self.host.active_models.discard(self.keys.model)
            pause = min(IDLE_SECONDS * random.uniform(0.5, 1), self.host.settings.snapshot_seconds)
            self.due = max(self.due, time.monotonic() + pause)
        self.due = min(self.due, time.monotonic() + expiry_seconds)
        return facts

    def _is_idle(self, state: FoldState, facts: RedisFacts) -> bool:
        """Whether nothing will need doing until something is sent to the model."""
        if not self.host.may_leave_idle_models or self.saver.job or self.troubles:
            return False
        is_trimmed = state.progress.consumed == facts.number("fallback_consumed")
        quiet_seconds = time.monotonic() - self._active_at
        return is_trimmed and quiet_seconds > _ACTIVE_SECONDS + self.host.upkeep_seconds()

    def _watch_memory(self) -> None:
        memory = self.host.memory(self.link)
        was_full = self.troubles.pop(MEMORY, None)
        if memory.is_full:
            self.troubles[MEMORY] = "Redis is full and refuses events and requests; raise maxmemory"
            if not was_full and self.troubles.may_warn():
                self.log.warning(self.troubles[MEMORY])

    def _watch_predictions(self, facts: RedisFacts) -> None:
        if facts.number("remembered"):
            self.host.models_with_predictions.add(self.keys.model)
        else:
            self.host.models_with_predictions.discard(self.keys.model)
        dropped = facts.number("predictions_dropped")
        dropped_before = self.heartbeat.figures.get("predictions_dropped", dropped)
        if dropped > dropped_before and self.troubles.may_warn():
            self.log.warning(
                "%d predictions were dropped for lack of room; see late_labels.max_bytes", dropped
            )

    def show_life(self, state: FoldState, facts: RedisFacts, answered: int) -> None:
        """Send a heartbeat. `answered` counts the requests since the worker started."""
        self.heartbeat.send(state, facts, answered, has_just_loaded=not self.due)

    def show_trouble(self) -> None:
        """In place of `run`, for a replica that cannot follow the log: tell Redis why."""
        self.due = time.monotonic() + 1
        self.heartbeat.send_stalled()

    def has_checkpoint_of(self, state: FoldState, consumed: int) -> bool:
        """Ask for a checkpoint that covers that many entries, and say whether Redis has it.

        A small model's is written at once. A large one's comes later, so ask again.
        """
        saver = self.saver
        if saver.wanted != consumed:
            if state.model.summary().model_bytes <= WHOLE_BYTES // 2:
                saver.checkpoint_now(state)
                return True
            saver.wanted = consumed
            saver.stored = -1  # What was seen before the request may have been damaged since.
        self.due = min(self.due, time.monotonic() + 0.05)
        if saver.stored < consumed:
            return False
        saver.wanted = -1
        return True

    def sign_off(self, state: FoldState | None) -> None:
        """Leave the model's list of workers, and write a last checkpoint of the state."""
        self.saver.finish_job()
        self.link.call(("HDEL", self.keys.key("workers"), self.host.settings.name))
        if state:
            self.saver.checkpoint_now(state)

    def _expire_predictions(self, state: FoldState, facts: RedisFacts) -> float:
        """End what has waited too long for a label. Gives the seconds until there is more to do."""
        if facts.following:
            next_entry_time, _ = position_of(facts.following)
            if facts.now - next_entry_time > _FAR_BEHIND_MILLISECONDS:
                return 1.0  # Further on in the log the times may have been raised.
        late = state.config.late_labels
        command = script(
            "expire",
            self.keys,
            self.reader.lineage,
            _EXPIRIES_PER_CALL,
            _MOST_EARLY_LABELS,
            int(late.keep_days * _DAY),
            int(late.correctable_days * _DAY),
            int(late.early_days * _DAY),
            b"" if late.default is None else encode(late.default),
            self.host.prediction_bytes(self.host.memory(self.link)),
        )
        milliseconds = int(self.link.call(command))
        return max(milliseconds / 1000, 0.01)
