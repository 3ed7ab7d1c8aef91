"""One model in one worker: it drives the reader, the answerer and the upkeep in turn."""

import contextlib
import random
import time

from streamnb.errors import RedisRefused, RedisUnavailable, StreamNBError
from streamnb.fold.state import State
from streamnb.service.answerer import Answerer
from streamnb.service.host import Host
from streamnb.service.labels import take_labels
from streamnb.service.logs import ModelLog
from streamnb.service.reader import OutOfStep, Reader
from streamnb.service.recent import MOST_BYTES
from streamnb.service.recovery import Recovery
from streamnb.service.storage import Storage
from streamnb.service.upkeep import Upkeep
from streamnb.wire.facts import RedisFacts
from streamnb.wire.keys import Keys
from streamnb.wire.replies import Moved

_LONGEST_BACKOFF = 2.0
_WAIT_SECONDS = 0.25
_RECENT_BYTES = 64 * 2**20  # Of all models' recent requests together.


class Replica:
    """Whatever goes wrong here stays here, so that the worker's other models are served."""

    def __init__(self, host: Host, model: str, is_found: bool = False) -> None:
        """A model that `is_found` by a pattern is created only once something is sent to it."""
        self.host, self.keys, self.log = host, Keys(model), ModelLog(model)
        link, storage = host.link(self.keys), Storage(self.keys, host.settings)
        self.reader = Reader(self.keys, link, host.channel(self.keys))
        self.answerer = Answerer(self.keys, host.settings.name, host.channel(self.keys), link)
        self.recovery = Recovery(self.reader, storage, waits_to_be_wanted=is_found)
        self.upkeep = Upkeep(self.reader, storage, host)
        self.connected = self.following = self.has_served = False
        self.failure: Exception | None = None
        """What stops it, if waiting for Redis will not help."""
        self._retry_at = self._backoff = self._failed_at = 0.0
        host.models += 1

    @property
    def due(self) -> float:
        if self.following or "learning" not in self.upkeep.troubles:
            return self.upkeep.due if self.following else self._retry_at
        return min(self._retry_at, self.upkeep.due)

    @property
    def is_gone(self) -> bool:
        return self.connected and not self.reader.state and self.recovery.waits_to_be_wanted

    def idle_seconds(self) -> float:
        """How long the worker may wait for a socket before this needs another step."""
        reader, answerer = self.reader, self.answerer
        if self.following and (
            reader.queue or reader.channel.needs_step or answerer.channel.needs_step
        ):
            return 0.0
        return 0.01 if answerer.held else max(0.0, self.due - time.monotonic())

    def wake(self, key: str) -> None:
        """That key of the model has changed, or with "" any may have."""
        if key in ("requests", ""):
            self.answerer.channel.wake()
        if key != "requests":
            self.reader.channel.wake()
        if self.is_gone:
            self._retry_at, self.connected = 0.0, False
        self.upkeep.stir()

    def step(self) -> None:
        started = time.monotonic()
        try:
            if not self.following and started >= self._retry_at:
                self._resume()
            if self.connected and (state := self.reader.state):
                self._answer(state)
                if self.following:
                    self._follow(state)
        except Exception as error:
            self._disconnect(error, time.monotonic() - started)
        if not self.following and "learning" in self.upkeep.troubles and started >= self.upkeep.due:
            with contextlib.suppress(RedisUnavailable, RedisRefused):
                self.upkeep.show_trouble()

    def _answer(self, state: State, read_on: bool = True) -> None:
        self.answerer.step(state, read_on)
        if self.answerer.awaiting_checkpoint and self.upkeep.has_checkpoint_of(
            state, self.answerer.awaited
        ):
            self.answerer.confirm_checkpoint(state)

    def _follow(self, state: State) -> None:
        try:
            if labels := self.reader.receive():
                # Ahead of the next read, so that Redis works on them while the fold goes on.
                self.reader.channel.send(
                    *take_labels(self.keys, labels, state.config.limits.event_bytes)
                )
                self.reader.read_on(state)
            self.reader.step(state)
            if self.upkeep.is_due(state):
                self.reader.channel.check_alive()
                self.answerer.channel.check_alive()
                if self._backoff and time.monotonic() - self._failed_at > 1:
                    self._backoff = 0.0
                    self.upkeep.troubles.pop("learning", None)
                self._tell_answerer(
                    facts := self.upkeep.run(state, self.answerer.counts["answered"])
                )
                if facts.following:
                    self.reader.channel.wake()
                self.answerer.take_over(state)
            elif state.letters or state.archives:
                self.upkeep.deliver(state)
        except OutOfStep:
            self.reader.stop()
            self.following, self._retry_at = False, 0.0

    def _tell_answerer(self, facts: RedisFacts) -> None:
        self.answerer.clock_offset = facts.clock_offset
        self.answerer.recent.most_bytes = min(MOST_BYTES, _RECENT_BYTES // max(self.host.models, 1))
        self.answerer.prediction_bytes = self.host.prediction_bytes(
            self.host.memory(self.reader.link)
        )

    def _resume(self) -> None:
        if not self.connected:
            self.host.check_server(self.reader.link)
        in_step = self.recovery.reconcile(reconnected=not self.connected)
        self._retry_at = time.monotonic() + _WAIT_SECONDS
        if state := self.reader.state:
            facts = in_step or self.reader.facts(state)
            self._tell_answerer(facts)
            self.upkeep.show_life(state, facts, self.answerer.counts["answered"])
            if not self.connected:
                self.log.info("serving on %s", self.host.address)
            self.upkeep.stir()
        else:
            self.answerer.stop()
        self.connected, self.has_served, self.following = True, True, in_step is not None
        self.failure = None

    def _disconnect(self, error: Exception, seconds_lost: float) -> None:
        is_expected = isinstance(error, StreamNBError | MemoryError | OSError)
        why = (
            "out of memory"
            if isinstance(error, MemoryError)
            else str(error)
            if is_expected
            else repr(error)
        )
        is_passing = isinstance(error, RedisUnavailable)
        is_news = not isinstance(error, Moved) and (
            not is_passing or self._backoff in (0.0, _LONGEST_BACKOFF)
        )
        is_lasting = not is_passing or self._backoff >= _LONGEST_BACKOFF / 4
        is_first = is_lasting and "learning" not in self.upkeep.troubles
        if (is_news and self.upkeep.may_complain()) or is_first:
            self.log.warning("%s; trying again", why, exc_info=None if is_expected else error)
        if is_lasting:
            self.upkeep.troubles["learning"] = f"it cannot learn: {why}"
        self.failure = error if isinstance(error, StreamNBError) and not is_passing else None
        self._close_channels()
        self._backoff, self._failed_at = (
            min(_LONGEST_BACKOFF, 2 * self._backoff or 0.05),
            time.monotonic(),
        )
        # A failure that takes long, as loading damaged checkpoints does, must leave others time.
        pause = max(self._backoff * random.uniform(0.5, 1), 0 if is_passing else 10 * seconds_lost)
        self._retry_at = self._failed_at + pause

    def _close_channels(self) -> None:
        self.reader.stop()
        self.answerer.stop()
        self.connected = self.following = False

    def drain(self) -> bool:
        """Answer what the last read brings, and start no other. Gives True when that is done."""
        self.reader.stop()
        try:
            if self.connected and self.reader.state:
                self._answer(self.reader.state, read_on=False)
        except (RedisUnavailable, RedisRefused):
            self._close_channels()
        return not self.answerer.channel.expected

    def close(self, checkpoint: bool) -> None:
        try:
            if checkpoint and self.reader.state:
                self.upkeep.sign_off(self.reader.state)
        except (RedisUnavailable, RedisRefused) as error:
            self.log.warning("no last checkpoint, so the next start replays more: %s", error)
        finally:
            self._close_channels()
            self.host.models -= 1
            self.host.awake.discard(self.keys.model)
            self.host.remembering.discard(self.keys.model)
