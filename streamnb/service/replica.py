"""One model in one worker: it drives the reader, the answerer and the upkeep in turn."""

import contextlib
import random
import selectors
import time
from concurrent.futures import Executor

from streamnb.errors import RedisRefused, RedisUnavailable
from streamnb.fold.state import State
from streamnb.service.answerer import Answerer
from streamnb.service.labels import take_labels
from streamnb.service.logs import ModelLog
from streamnb.service.reader import OutOfStep, Reader
from streamnb.service.recovery import Recovery
from streamnb.service.settings import WorkerSettings
from streamnb.service.storage import Storage
from streamnb.service.upkeep import Upkeep
from streamnb.wire.address import Address, Moved, NotReady
from streamnb.wire.channel import Channel
from streamnb.wire.keys import Keys
from streamnb.wire.link import Link

_LONGEST_BACKOFF = 2.0
_WAIT_SECONDS = 0.25


class Replica:
    def __init__(
        self,
        url: str,
        model: str,
        settings: WorkerSettings,
        selector: selectors.BaseSelector,
        executor: Executor,
    ) -> None:
        self.keys, self.address = Keys(model), Address(url)
        self.link, self.log = Link(self.address), ModelLog(model)
        self.reader = Reader(self.keys, self.link, Channel(self.address, selector))
        self.answerer = Answerer(
            self.keys, settings.name, Channel(self.address, selector), self.link
        )
        storage = Storage(self.keys, settings)
        self.recovery = Recovery(self.reader, storage)
        self.upkeep = Upkeep(self.reader, storage, executor)
        self.connected = self.following = False
        self._retry_at = self._backoff = 0.0
        self._started = False

    def check_server(self) -> None:
        with contextlib.suppress(NotReady):
            self.recovery.check_server()

    def idle_seconds(self) -> float:
        """How long the worker may wait for a socket before this needs another step."""
        if self.following and (self.reader.queue or not self.reader.channel.expected):
            return 0.0
        if self.answerer.held:
            return 0.01
        return max(0.0, (self.upkeep.due if self.following else self._retry_at) - time.monotonic())

    def step(self) -> None:
        try:
            if not self.following and time.monotonic() >= self._retry_at:
                self._resume()
            if self.connected and (state := self.reader.state):
                self._answer(state)
                if self.following:
                    self._follow(state)
        except (RedisUnavailable, RedisRefused) as error:
            if not self._started and not isinstance(error, NotReady):
                raise
            self._disconnect(error)
        except MemoryError:
            self._disconnect("out of memory")

    def _answer(self, state: State, read_on: bool = True) -> None:
        self.answerer.step(state, read_on)
        if self.answerer.awaiting_checkpoint:
            self.upkeep.checkpoint_now(state)
            self.answerer.confirm_checkpoint(state)

    def _follow(self, state: State) -> None:
        try:
            if labels := self.reader.receive():
                limit = state.config.limits.event_bytes
                # Ahead of the next read, so that Redis works on them while the fold goes on.
                self.reader.channel.send(take_labels(self.keys, labels, limit))
                self.reader.read_on(state)
            self.reader.step(state)
            if self.upkeep.is_due(state):
                self.reader.channel.check_alive()
                self.answerer.channel.check_alive()
                facts = self.upkeep.run(state, self.answerer.counts["answered"])
                self.answerer.clock_offset = facts.clock_offset
                self.answerer.take_over(state)
            elif state.letters or state.archives:
                self.upkeep.deliver(state)
        except OutOfStep:
            self.reader.stop()
            self.following, self._retry_at = False, 0.0

    def _resume(self) -> None:
        if not self.connected:
            self.recovery.check_server()
        in_step = self.recovery.reconcile(reconnected=not self.connected)
        self._retry_at = time.monotonic() + _WAIT_SECONDS
        if state := self.reader.state:
            facts = in_step or self.reader.facts(state)
            self.answerer.clock_offset = facts.clock_offset
            self.upkeep.show_life(state, facts, self.answerer.counts["answered"])
        else:
            self.answerer.stop()
        if not self.connected:
            self.log.info("serving on %s", self.address)
        self.connected, self._started, self.following = True, True, in_step is not None
        self._backoff = 0.0

    def _disconnect(self, error: Exception | str) -> None:
        is_news = not isinstance(error, Moved) and self._backoff in (0.0, _LONGEST_BACKOFF)
        if is_news and self.upkeep.may_complain():
            self.log.warning("%s; trying again", error)
        self._close_links()
        self._backoff = min(_LONGEST_BACKOFF, 2 * self._backoff or 0.05)
        self._retry_at = time.monotonic() + self._backoff * random.uniform(0.5, 1)

    def _close_links(self) -> None:
        self.reader.stop()
        self.answerer.stop()
        self.link.close()
        self.connected = self.following = False

    def drain(self) -> bool:
        """Answer what the last read brings, and start no other. Gives True when that is done."""
        self.reader.stop()
        try:
            if self.connected and self.reader.state:
                self._answer(self.reader.state, read_on=False)
        except (RedisUnavailable, RedisRefused):
            self._close_links()
        return not self.answerer.channel.expected

    def close(self, checkpoint: bool) -> None:
        try:
            if checkpoint and self.reader.state:
                self.upkeep.sign_off(self.reader.state)
        except (RedisUnavailable, RedisRefused) as error:
            self.log.warning("no last checkpoint, so the next start replays more: %s", error)
        finally:
            self._close_links()
