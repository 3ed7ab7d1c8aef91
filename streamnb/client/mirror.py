"""An application's own copy of a served model: the reader and the fold, in a thread."""

import contextlib
import math
import os
import selectors
import threading
import time
from typing import Any, Self

from streamnb.client.answers import Answer, Answers
from streamnb.client.conversation import Target
from streamnb.client.recording import Recorder, Rules
from streamnb.errors import InvalidConfig, InvalidRow, NoWorker, RequestFailed, Stale
from streamnb.fold.state import FoldState
from streamnb.model.values import Row, name_of
from streamnb.service.decision import Action, decide
from streamnb.service.reader import OutOfStep, Reader
from streamnb.service.replies import answers_reply
from streamnb.service.warm_up import warm_up
from streamnb.wire.channel import OwnChannel
from streamnb.wire.encoding import encode, loads, prediction_record, sendable, within
from streamnb.wire.keys import position_of
from streamnb.wire.link import Link
from streamnb.wire.top import likeliest
from streamnb.wire.url import NotReady

_BLOCK_MILLISECONDS = 100
_RETRY_SECONDS = 0.2
_ENTRIES_PER_TURN = 32  # A prediction waits for at most this many.
_FORKS: dict[int, threading.Lock] = {}  # By process, as a fork may copy a lock that is held.


class Mirror:
    """A copy of a served model that answers as a worker would, without leaving the process.

    Get one from `Client.mirror`, and close it or use it in a `with`. It loads the newest checkpoint
    and then follows the log in a thread. It writes to Redis only the predictions that have an id.
    Threads may share it, and it goes on working in a forked child.

    Parameters
    ----------
    target
        Which Redis and which model, and how long to wait for them. The client passes its own.
    max_lag
        Refuse to answer when out of touch with the log for this many seconds, at least 0.2. With
        None, it answers from what it has for as long as Redis is away.

    Raises
    ------
    InvalidConfig
        If `max_lag` is too small.
    NoWorker
        If no worker has created the model within the client's timeout.
    RedisUnavailable, RedisRefused
        If Redis cannot be reached, or does not let this user read.
    InvalidSnapshot
        If the model has no good checkpoint, or a later release wrote it.

    Examples
    --------
    This starts a throwaway Redis and worker. An application needs only the last block.

    >>> from contextlib import ExitStack
    >>> from streamnb import Client
    >>> from streamnb.service.embedded import embedded_redis, worker_thread
    >>> services = ExitStack()
    >>> _, server = embedded_redis()
    >>> url = services.enter_context(server)
    >>> worker = services.enter_context(worker_thread(url, "default"))

    >>> with services, Client(url) as client, client.mirror() as mirror:
    ...     position = client.learn_many([{"sky": "grey"}, {"sky": "blue"}], ["rain", "sun"])
    ...     mirror.predict({"sky": "grey"}, after=position).label
    'rain'
    """

    _lock: threading.Lock
    _recorder: Recorder | None
    _late_labels: object

    def __init__(self, target: Target, max_lag: float | None) -> None:
        if max_lag is not None and not max_lag >= 2 * _BLOCK_MILLISECONDS / 1000:
            raise InvalidConfig(f"max_lag must be at least 0.2 seconds, not {max_lag}")
        self._target = target
        self._max_lag = max_lag
        self._state: FoldState | None = None  # What answers. The thread may be loading a newer one.
        self._fresh_at = -math.inf
        self._is_closed = False
        self._error: Exception | None = None
        self._found_no_model = False
        self._clock_offset = 0.0  # Redis's clock less ours, in seconds.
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
        """How far into the log it has learned.

        Returns
        -------
        str
            The id of the last entry that it has applied, such as ``"1798761600000-0"``.

        Raises
        ------
        RequestFailed, Stale, NoWorker
            As `predict` does.
        """
        self._notice_fork()
        with self._lock:
            return self._ready(None).progress.position

    @property
    def lag_seconds(self) -> float:
        """How long ago it was last known to have the whole log.

        Returns
        -------
        float
            Seconds. Up to 0.1 is as fresh as can be.
        """
        if self._notice_fork():
            with self._lock:
                self._changed.wait_for(lambda: self._state or self._is_closed, self._target.timeout)
        return time.monotonic() - self._fresh_at

    @property
    def dropped(self) -> int:
        """How many predictions with an id this process could not get to Redis.

        Returns
        -------
        int
            Those that found the queue full, were refused, or still waited when `close` gave up.
        """
        self._notice_fork()
        return self._recorder.dropped if self._recorder else 0

    def predict(
        self,
        x: Row,
        *,
        id: Any = None,
        after: str | None = None,
        explain: bool = False,
        top: int | None = None,
    ) -> Answer:
        """Give the class of one row.

        Parameters
        ----------
        x
            The features, nested if you like.
        id
            Remember the row and this very answer under it, so that `Client.label` can teach it
            later. It reaches Redis in the background, within some hundredths of a second.
        after
            A position that `learn` or another change gave. Wait until it has been applied, for at
            most the client's timeout.
        explain
            Also say what each feature added to the answer.
        top
            Give the probabilities of only this many classes, the likeliest first.

        Returns
        -------
        Answer
            The label, the probabilities, the features that added nothing, and the position that
            the model had reached.

        Raises
        ------
        InvalidRow
            If the row, the id, `after` or `top` is not valid.
        RequestFailed
            If the mirror is closed, or with the code ``"behind"`` if `after` was not reached.
        Stale
            If it has been out of touch with the log for longer than `max_lag`.
        NoWorker
            If the model was deleted, and no worker has created it again in time.
        """
        if top is not None and top < 1:
            raise InvalidRow("top must be at least 1")
        if self._process != os.getpid():  # Spelled out, to save a call.
            self._notice_fork()
        with self._lock:
            state = self._state
            if state is None or after is not None or self._max_lag is not None:
                state = self._ready(after)  # Skipped when it has nothing to check, for speed.
            model = state.trainer.model
            label, proba, ignored = model.answer_one(x)
            explanation = loads(encode(model.explain_one(x))) if explain else None
            position = state.progress.position
            if id is not None:
                self._remember(state, id, x, label, proba)
        if top is not None:
            proba = likeliest(proba, top)
        return Answer(label, proba, position, ignored, explanation)

    def _remember(self, state: FoldState, id: Any, x: Row, label: Any, proba: Any) -> None:
        """The row is written out at once, as the caller may go on to change it."""
        if not self._recorder:
            self._recorder = Recorder(self._target)
        late = state.config.late_labels
        if late is not self._late_labels:
            self._late_labels = late
            self._recorder.rules = Rules(late.max_bytes or 0, late.default is None)
        now = time.time() + self._clock_offset
        record = prediction_record(label, proba, state.progress.position, now, sendable(x))
        within(record, state.config.limits.event_bytes, "event_bytes")
        self._recorder.add(name_of(id, "the id"), record)

    def predict_many(self, X: Any, *, after: str | None = None) -> Answers:
        """Give the classes of many rows, all from the model at one position.

        Parameters
        ----------
        X
            A data frame, an Arrow table or a list of dicts.
        after
            As for `predict`.

        Returns
        -------
        Answers
            One `Answer` for each row, in order. Its `labels` gives just the labels, much faster.

        Raises
        ------
        InvalidRow
            If a row or `after` is not valid.
        RequestFailed, Stale, NoWorker
            As `predict` does.
        """
        self._notice_fork()
        answers = Answers()
        with self._lock:
            answers.add_reply(answers_reply(self._ready(after), X))
        return answers

    def close(self) -> None:
        """Send the predictions that wait to be remembered, stop following the log, free the model.

        After this, predictions raise `RequestFailed`. Closing again does nothing.
        """
        self._is_closed = True
        self._notice_fork()
        self._thread.join(1)
        with self._lock:
            self._state = None
        if self._recorder:
            self._recorder.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self) -> None:
        self._recorder = None  # In a forked child, its queue is the parent's.
        self._late_labels = None
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._thread = threading.Thread(target=self._run, name="streamnb mirror", daemon=True)
        self._thread.start()
        self._process = os.getpid()  # Last, as other threads then use the rest.

    def _notice_fork(self) -> bool:
        """Start afresh in a forked child, and give whether that was needed.

        It has no thread, its lock may be held, and its state may be half way through an entry.
        """
        process = os.getpid()
        if self._process == process:
            return False
        with _FORKS.setdefault(process, threading.Lock()):
            if self._process != process:
                self._state = None
                self._fresh_at = -math.inf
                self._start()
        return True

    def _await_first_state(self) -> None:
        """However long loading takes, but no longer than the timeout for Redis or for a model."""
        deadline = time.monotonic() + self._target.timeout
        while not self._changed.wait_for(lambda: self._state, 0.05):
            may_pass = isinstance(self._error, NotReady) or self._found_no_model
            has_failed = self._error and not may_pass
            has_timed_out = may_pass and time.monotonic() > deadline
            if has_failed or has_timed_out:
                raise self._why_no_state()

    def _ready(self, after: str | None) -> FoldState:
        """The state, once it has that position. The caller holds the lock."""
        wanted = position_of(after or "0-0")

        def need_not_wait() -> bool:
            if self._is_closed:
                return True
            if not self._state:
                return False
            return not after or position_of(self._state.progress.position) >= wanted

        self._changed.wait_for(need_not_wait, self._target.timeout)
        if self._is_closed:
            raise RequestFailed("the mirror is closed")
        state = self._state
        if not state:
            raise self._why_no_state()
        if self._max_lag is not None:
            lag = self.lag_seconds
            if lag > self._max_lag:
                cause = f": {self._error}" if self._error else ""
                raise Stale(f"the mirror is {lag:.1f} s behind the log, past max_lag{cause}")
        if not need_not_wait():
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
        """The thread: follow the log until closed, and start over after any error."""
        keys = self._target.keys
        address = self._target.address
        with (
            selectors.DefaultSelector() as selector,
            contextlib.closing(Link(address, keys.slot)) as link,
        ):
            channel = OwnChannel(address, keys.slot, selector)
            channel.block = "BLOCK", _BLOCK_MILLISECONDS
            reader = Reader(keys, link, channel, reads_labels=False)
            while not self._is_closed:
                try:
                    state = self._resume(reader)
                    if state:
                        self._follow(reader, state, channel, selector)
                except OutOfStep:
                    continue
                except Exception as error:
                    self._error = error
                finally:
                    reader.stop()
                if not self._is_closed:
                    time.sleep(_RETRY_SECONDS)

    def _resume(self, reader: Reader) -> FoldState | None:
        """Gives a state that can read on. A hole in the log waits for a worker's checkpoint."""
        facts = reader.fetch_facts(reader.state)
        self._clock_offset = facts.clock_offset
        action = decide(facts, reader.copy)
        if action is Action.DROP:
            reader.state = None
            with self._lock:
                self._state = None
            action = decide(facts, None)
        if action is Action.LOAD or (facts.origin and reader.was_rewritten()):
            reader.load(facts)
        self._error = None
        self._found_no_model = not reader.state
        facts = reader.fetch_facts(reader.state)
        return reader.state if reader.is_in_step(facts) else None

    def _follow(
        self,
        reader: Reader,
        state: FoldState,
        channel: OwnChannel,
        selector: selectors.BaseSelector,
    ) -> None:
        """Fold the log into the state as it comes.

        A state that was just loaded may be older than the one that answers, so it takes over only
        once it has caught up.
        """
        while not self._is_closed:
            reader.keep_reading(state)
            channel.readable = bool(selector.select(0 if reader.queue else _RETRY_SECONDS))
            channel.check_alive()
            reader.receive()
            while reader.queue:
                with self._lock:
                    answering = self._state
                    if answering is state:  # If the fold raises, nobody may use what it leaves.
                        self._state = None
                    reader.fold_some(state, _ENTRIES_PER_TURN)
                    self._state = answering
                    self._changed.notify_all()
                # The workers write these to Redis.
                state.dead_letters.clear()
                state.for_history.clear()
            if reader.reached_end_at > self._fresh_at:
                with self._lock:
                    self._state = state
                    self._fresh_at = reader.reached_end_at
                    self._changed.notify_all()
