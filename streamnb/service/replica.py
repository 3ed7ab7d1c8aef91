"""One model in one worker: it drives the reader, the answerer and the upkeep in turn."""

import contextlib
import random
import time

from streamnb.errors import RedisRefused, RedisUnavailable, StreamNBError
from streamnb.fold.state import FoldState
from streamnb.service.answerer import Answerer
from streamnb.service.host import Host
from streamnb.service.labels import take_labels
from streamnb.service.logs import ModelLog
from streamnb.service.lookouts import UNLIKELY
from streamnb.service.reader import OutOfStep, Reader
from streamnb.service.recent import MOST_BYTES
from streamnb.service.recovery import OlderWorkers, Recovery
from streamnb.service.storage import Storage
from streamnb.service.troubles import LEARNING, UPGRADE
from streamnb.service.upkeep import Upkeep
from streamnb.wire.facts import RedisFacts
from streamnb.wire.keys import Keys
from streamnb.wire.replies import Moved

_FIRST_BACKOFF = 0.05
_LONGEST_BACKOFF = 2.0
_WAIT_SECONDS = 0.25
_RECENT_BYTES = 64 * 2**20  # Of all models' recent requests together.


class Replica:
    """One worker's copy of one model.

    Whatever goes wrong here stays here, so that the worker's other models are served: the replica
    closes its channels, waits a little, and recovers.
    """

    def __init__(self, host: Host, model: str, is_found: bool = False) -> None:
        """A model that `is_found` by a pattern is created only once something is sent to it."""
        self.host = host
        self.keys = Keys(model)
        self.log = ModelLog(model)
        link = host.link(self.keys)
        storage = Storage(self.keys, host.settings, lambda: host.memory(self.reader.link))
        self.reader = Reader(self.keys, link, host.channel(self.keys))
        self.answerer = Answerer(self.keys, host.settings.name, host.channel(self.keys), link)
        self.recovery = Recovery(self.reader, storage, host.roster, waits_to_be_wanted=is_found)
        self.upkeep = Upkeep(self.reader, storage, host)
        self.troubles = self.upkeep.troubles
        self.connected = False
        """Whether Redis has answered since the last error. Then a state answers requests."""
        self.following = False
        """Whether the state is also in step with the log, and learns from it."""
        self.has_served = False
        """Whether it has ever been connected."""
        self.failure: Exception | None = None
        """What stops it, if waiting for Redis will not help."""
        self._retry_at = 0.0
        self._backoff = 0.0
        self._failed_at = 0.0
        host.models += 1

    @property
    def due(self) -> float:
        """When it needs a step even if nothing is sent to it, by the monotonic clock."""
        if self.following:
            return self.upkeep.due
        if self.troubles.is_stalled:  # It goes on reporting why it cannot learn.
            return min(self._retry_at, self.upkeep.due)
        return self._retry_at

    @property
    def is_gone(self) -> bool:
        """Whether the model does not exist, and nothing has been sent to it."""
        return self.connected and not self.reader.state and self.recovery.waits_to_be_wanted

    def idle_seconds(self) -> float:
        """How long the worker may wait for a socket before this needs another step."""
        reader = self.reader
        has_work = reader.queue or reader.channel.needs_step or self.answerer.channel.needs_step
        if self.following and has_work:
            return 0.0
        if self.answerer.awaiting_position:  # Their deadlines must be watched.
            return 0.01
        return max(0.0, self.due - time.monotonic())

    def wake(self, key: str) -> None:
        """That key of the model has changed, or with "" or `UNLIKELY` any may have."""
        if key in ("requests", "", UNLIKELY):
            self.answerer.channel.wake()
        if key != "requests":
            self.reader.channel.wake()
        if self.is_gone:
            self._retry_at = 0.0
            self.connected = False
        if key != UNLIKELY:
            self.upkeep.note_activity()

    def step(self) -> None:
        """Do a little of whatever is due: recover, answer, fold and keep up. It does not raise."""
        started = time.monotonic()
        try:
            if not self.following and started >= self._retry_at:
                self._resume()
            state = self.reader.state
            if self.connected and state:
                self._answer(state)
                if self.following:
                    self._follow(state)
        except Exception as error:
            self._disconnect(error, time.monotonic() - started)
        if not self.following and self.troubles.is_stalled and started >= self.upkeep.due:
            with contextlib.suppress(RedisUnavailable, RedisRefused):
                self.upkeep.show_trouble()

    def _answer(self, state: FoldState, read_on: bool = True) -> None:
        answerer = self.answerer
        answerer.step(state, read_on)
        if not answerer.awaiting_checkpoint:
            return
        if self.upkeep.has_checkpoint_of(state, answerer.checkpoint_must_cover):
            answerer.confirm_checkpoint(state)

    def _follow(self, state: FoldState) -> None:
        """Fold a little of the log, and do the upkeep if it is due."""
        try:
            labels = self.reader.receive()
            if self.reader.queue and self.keys.model not in self.host.active_models:
                self.upkeep.note_activity()
            if labels:
                # Ahead of the next read, so that Redis works on them while the fold goes on.
                commands = take_labels(self.keys, labels, state.config.limits.event_bytes)
                self.reader.channel.send(*commands)
                self.reader.read_on(state)
            self.reader.step(state)
            if self.upkeep.is_due(state):
                self._keep_up(state)
            elif state.dead_letters or state.for_history:
                self.upkeep.saver.deliver(state)
        except OutOfStep:  # Requests are still answered, and the next step recovers.
            self.reader.stop()
            self.following = False
            self._retry_at = 0.0

    def _keep_up(self, state: FoldState) -> None:
        self.reader.channel.check_alive()
        self.answerer.channel.check_alive()
        has_recovered = self._backoff and time.monotonic() - self._failed_at > 1
        if has_recovered:
            self._backoff = 0.0
            self.troubles.pop(LEARNING, None)
        facts = self.upkeep.run(state, self.answerer.counts.answered)
        self._tell_answerer(facts)
        if facts.following:  # The log has an unread entry, whether or not the doorbell said so.
            self.reader.channel.wake()
        self.answerer.take_over(state)

    def _tell_answerer(self, facts: RedisFacts) -> None:
        """Pass on Redis's clock, and this model's share of the memory that models divide."""
        self.answerer.clock_offset = facts.clock_offset
        self.answerer.recent.most_bytes = min(MOST_BYTES, _RECENT_BYTES // max(self.host.models, 1))
        self.answerer.prediction_bytes = self.host.prediction_bytes(
            self.host.memory(self.reader.link)
        )

    def _resume(self) -> None:
        """Get a state that agrees with Redis, after a start, an error or a hole in the log."""
        if not self.connected:
            self.host.check_server(self.reader.link)
        facts_in_step = self.recovery.reconcile(reconnected=not self.connected)
        self._retry_at = time.monotonic() + _WAIT_SECONDS
        self.troubles.pop(UPGRADE, None)
        state = self.reader.state
        if state:
            facts = facts_in_step or self.reader.fetch_facts(state)
            self._tell_answerer(facts)
            self.upkeep.show_life(state, facts, self.answerer.counts.answered)
            if not self.connected:
                self.log.info("serving on %s", self.host.address)
            self.upkeep.note_activity()
        else:
            self.answerer.stop()
        self.connected = True
        self.has_served = True
        self.following = facts_in_step is not None
        self.failure = None

    def _disconnect(self, error: Exception, seconds_lost: float) -> None:
        """After an error: say so, close the channels, and choose when to try again."""
        may_pass = isinstance(error, RedisUnavailable)
        self._report(error, may_pass)
        self.failure = error if isinstance(error, StreamNBError) and not may_pass else None
        self._close_channels()
        self._backoff = min(_LONGEST_BACKOFF, 2 * self._backoff or _FIRST_BACKOFF)
        self._failed_at = time.monotonic()
        pause = self._backoff * random.uniform(0.5, 1)
        if not may_pass:
            # A slow failure, such as loading damaged checkpoints, must leave other models time.
            pause = max(pause, 10 * seconds_lost)
        self._retry_at = self._failed_at + pause

    def _report(self, error: Exception, may_pass: bool) -> None:
        """Log an error, unless it is one more of the same. One that lasts becomes a trouble."""
        if isinstance(error, OlderWorkers):
            if UPGRADE not in self.troubles:
                self.log.warning("%s", error)
            self.troubles[UPGRADE] = str(error)
            return
        is_expected = isinstance(error, StreamNBError | MemoryError | OSError)
        if isinstance(error, MemoryError):
            why = "out of memory"
        elif is_expected:
            why = str(error)
        else:
            why = repr(error)
        is_early_retry = may_pass and self._backoff not in (0.0, _LONGEST_BACKOFF)
        is_news = not is_early_retry and not isinstance(error, Moved)
        is_lasting = not may_pass or self._backoff >= _LONGEST_BACKOFF / 4
        is_new_trouble = is_lasting and LEARNING not in self.troubles
        if (is_news and self.troubles.may_warn()) or is_new_trouble:
            self.log.warning("%s; trying again", why, exc_info=None if is_expected else error)
        if is_lasting:
            self.troubles[LEARNING] = f"it cannot learn: {why}"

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
        """Stop serving the model, if asked with a last checkpoint."""
        try:
            if checkpoint:
                self.upkeep.sign_off(None if self.reader.older_checkpoint else self.reader.state)
        except (RedisUnavailable, RedisRefused) as error:
            self.log.warning("no last checkpoint, so the next start replays more: %s", error)
        finally:
            self._close_channels()
            self.host.models -= 1
            self.host.active_models.discard(self.keys.model)
            self.host.models_with_predictions.discard(self.keys.model)
