"""An application's own copy of a served model: the reader and the fold, in a thread."""

import contextlib
import math
import os
import selectors
import threading
import time
from typing import Any, Self

from streamnb.client.answers import Answer, Answers, likeliest
from streamnb.client.conversation import Target
from streamnb.errors import InvalidConfig, InvalidRow, NoWorker, RequestFailed, Stale
from streamnb.fold.state import State
from streamnb.model.values import Row
from streamnb.service.reader import OutOfStep, Reader
from streamnb.service.replies import answers_reply
from streamnb.service.warm_up import warm_up
from streamnb.wire.channel import OwnChannel
from streamnb.wire.encoding import encode, loads
from streamnb.wire.keys import position_of
from streamnb.wire.link import Link
from streamnb.wire.url import NotReady

_BLOCK_MILLISECONDS, _RETRY_SECONDS = 100, 0.2
_ENTRIES_PER_TURN = 32  # A prediction waits for at most this many.
_FORKS = threading.Lock()


class Mirror:
    """Answers as a worker would, without leaving the process. It writes nothing to Redis, and
    threads may share it. Get one from `Client.mirror`."""

    def __init__(self, target: Target, max_lag: float | None) -> None:
        if max_lag is not None and not max_lag >= 2 * _BLOCK_MILLISECONDS / 1000:
            raise InvalidConfig(f"max_lag must be at least 0.2 seconds, not {max_lag}")
        self._target, self._max_lag = target, max_lag
        self._state: State | None = None
        self._fresh_at, self._is_closed = -math.inf, False
        self._error: Exception | None = None
        self._has_found_none = False
        warm_up()
        self._start()
        try:
            with self._lock:
                self._await_first_state()
        except BaseException:
            self.close()
            raise

    @property
    def position(self) -> str:
        """How far into the log it has learned."""
        with self._lock:
            return self._ready(None).progress.position

    @property
    def lag_seconds(self) -> float:
        """How long ago it was last known to have the whole log. Up to 0.1 is as fresh as can be."""
        return time.monotonic() - self._fresh_at

    def predict(
        self, x: Row, *, after: str | None = None, explain: bool = False, top: int | None = None
    ) -> Answer:
        if self._process != os.getpid():
            self._start_after_fork()
        with self._lock:
            state = self._state if after is None and self._max_lag is None else None
            model = (state := state or self._ready(after)).trainer.model
            label, proba, ignored = model.answer_one(x)
            explanation = loads(encode(model.explain_one(x))) if explain else None
            position = state.progress.position
        if top is not None:
            if top < 1:
                raise InvalidRow("top must be at least 1")
            proba = likeliest(proba, top)
        return Answer(label, proba, position, ignored, explanation)

    def predict_many(self, X: Any, *, after: str | None = None) -> Answers:
        if self._process != os.getpid():
            self._start_after_fork()
        answers = Answers()
        with self._lock:
            answers.add_reply(answers_reply(self._ready(after), X))
        return answers

    def close(self) -> None:
        self._is_closed = True
        self._thread.join(1)
        with self._lock:
            self._state = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self) -> None:
        self._lock, self._process = threading.Lock(), os.getpid()
        self._changed = threading.Condition(self._lock)
        self._thread = threading.Thread(target=self._run, name="streamnb mirror", daemon=True)
        self._thread.start()

    def _start_after_fork(self) -> None:
        """The child has no thread, and its state may be half way through an entry."""
        with _FORKS:
            if self._process != os.getpid():
                self._state, self._fresh_at = None, -math.inf
                self._start()

    def _await_first_state(self) -> None:
        """However long loading takes, but no longer than the timeout for Redis or for a model."""
        deadline = time.monotonic() + self._target.timeout
        while not self._changed.wait_for(lambda: self._state, 0.05):
            is_passing = isinstance(self._error, NotReady) or self._has_found_none
            if (self._error and not is_passing) or (is_passing and time.monotonic() > deadline):
                raise self._why_no_state()

    def _ready(self, after: str | None) -> State:
        """The state, once it has that position. The caller holds the lock."""
        wanted = position_of(after or "0-0")

        def has_it() -> bool:
            return self._is_closed or bool(
                self._state and (not after or position_of(self._state.progress.position) >= wanted)
            )

        self._changed.wait_for(has_it, self._target.timeout)
        if self._is_closed:
            raise RequestFailed("the mirror is closed")
        if not (state := self._state):
            raise self._why_no_state()
        if self._max_lag is not None and (lag := self.lag_seconds) > self._max_lag:
            raise Stale(
                f"the mirror is {lag:.1f} s behind the log, past max_lag"
                + f": {self._error}" * bool(self._error)
            )
        if not has_it():
            raise RequestFailed(
                f"the mirror is at {state.progress.position}, not yet at {after}", "behind"
            )
        return state

    def _why_no_state(self) -> Exception:
        model = self._target.keys.model
        return self._error or NoWorker(
            f"there is no model {model!r} yet; `streamnb worker --model {model}` creates it"
        )

    def _run(self) -> None:
        keys, address = self._target.keys, self._target.address
        with (
            selectors.DefaultSelector() as selector,
            contextlib.closing(Link(address, keys.slot)) as link,
        ):
            channel = OwnChannel(address, keys.slot, selector)
            channel.block = "BLOCK", _BLOCK_MILLISECONDS
            reader = Reader(keys, link, channel, reads_labels=False)
            while not self._is_closed:
                try:
                    if state := self._resume(reader):
                        self._follow(reader, state, channel, selector)
                except OutOfStep:
                    continue
                except Exception as error:
                    self._error = error
                finally:
                    reader.stop()
                time.sleep(_RETRY_SECONDS * (not self._is_closed))

    def _resume(self, reader: Reader) -> State | None:
        """Gives a state that can read on. A hole in the log waits for a worker's checkpoint."""
        facts, state = reader.facts(reader.state), reader.state
        if state and state.progress.origin <= facts.deleted:
            reader.state = state = None
            with self._lock:
                self._state = None
        is_other = facts.lineage != reader.lineage or facts.verdict == "diverged"
        is_passed = (
            state and not reader.is_in_step(facts) and facts.consumed > state.progress.consumed
        )
        if facts.origin and (not state or is_other or is_passed or reader.was_rewritten()):
            reader.load(facts)
        self._error, self._has_found_none = None, not reader.state
        return reader.state if reader.is_in_step(reader.facts(reader.state)) else None

    def _follow(
        self, reader: Reader, state: State, channel: OwnChannel, selector: selectors.BaseSelector
    ) -> None:
        """A state that was just loaded is older than the last one, until it has caught up."""
        while not self._is_closed:
            reader.keep_reading(state)
            channel.readable = bool(selector.select(0 if reader.queue else _RETRY_SECONDS))
            channel.check_alive()
            reader.receive()
            while reader.queue:
                with self._lock:
                    # If the fold raises, nobody may use what it leaves.
                    shown, self._state = self._state, None if self._state is state else self._state
                    reader.fold_some(state, _ENTRIES_PER_TURN)
                    self._state = shown
                    self._changed.notify_all()
                state.letters.clear()
                state.archives.clear()
            if reader.reached_end_at > self._fresh_at:
                with self._lock:
                    self._state, self._fresh_at = state, reader.reached_end_at
                    self._changed.notify_all()
