"""The client for ordinary code."""

import functools
import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self

from streamnb.client import learning, managing
from streamnb.client.conversation import Conversation, Steps, T, Target
from streamnb.errors import StreamNBError
from streamnb.wire.keys import DEFAULT_MODEL, DEFAULT_URL
from streamnb.wire.link import Command, Link

if TYPE_CHECKING:
    from streamnb.client.mirror import Mirror

P = ParamSpec("P")


def _method(
    operation: Callable[Concatenate[Conversation, P], Steps[T]],
) -> Callable[Concatenate["Client", P], T]:
    @functools.wraps(operation)
    def method(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return client.perform(operation, *args, **kwargs)

    return method


class Client:
    """Teaches, asks and manages one model through Redis. Threads may share it.

    `timeout` is how long, in seconds, a call rides out a broken connection or waits for a reply.
    """

    def __init__(
        self, url: str = DEFAULT_URL, model: str = DEFAULT_MODEL, timeout: float = 10.0
    ) -> None:
        self.model, self.timeout = model, timeout
        self._target = Target(url, model, timeout)
        self._idle: list[tuple[Conversation, Link]] = []
        self._process = os.getpid()

    learn = _method(learning.learn)
    learn_many = _method(learning.learn_many)
    unlearn = _method(learning.unlearn)
    wait = _method(learning.wait)
    predict = _method(learning.predict)
    predict_many = _method(learning.predict_many)
    label = _method(learning.label)
    forget = _method(learning.forget)
    lookup = _method(learning.lookup)
    status = _method(managing.status)
    snapshot = _method(managing.snapshot)
    snapshot_bytes = _method(managing.snapshot_bytes)
    snapshots = _method(managing.snapshots)
    restore = _method(managing.restore)
    configure = _method(managing.configure)
    relabel = _method(managing.relabel)
    reset = _method(managing.reset)
    delete = _method(managing.delete)
    dead_letters = _method(managing.dead_letters)
    retry_dead = _method(managing.retry_dead)

    def mirror(self, max_lag: float | None = None) -> "Mirror":
        """A copy of the model in this process, which follows the log. Use it in a `with`."""
        from streamnb.client.mirror import Mirror

        return Mirror(self._target, max_lag)

    def perform(
        self,
        operation: Callable[Concatenate[Conversation, P], Steps[T]],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Drive an operation on a connection that no other thread is using."""
        if self._process != os.getpid():  # A forked child must not speak as its parent.
            self._idle, self._process = [], os.getpid()
        try:
            conversation, link = self._idle.pop()
        except IndexError:
            conversation, link = Conversation(self._target), Link(self._target.address)
        try:
            steps, replies = operation(conversation, *args, **kwargs), None
            while True:
                step = steps.send(replies)
                if isinstance(step, list):
                    replies = self._send(link, step)
                else:
                    time.sleep(step)
        except StopIteration as finished:
            return finished.value  # type: ignore[no-any-return]
        finally:
            self._idle.append((conversation, link))

    def _send(self, link: Link, commands: list[Command]) -> list[Any]:
        target, since = self._target, time.monotonic()
        while commands:
            try:
                link.aim(target.slot_of(commands))
                replies = link.calls(*commands, patience=target.patience)
                target.reached = True
                return replies
            except StreamNBError as error:
                commands, pause = target.retry(commands, error, since)
                time.sleep(pause)
        return []

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[1].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
