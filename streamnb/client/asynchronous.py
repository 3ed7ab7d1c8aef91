"""The client for asyncio."""

import asyncio
import functools
import time
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self

from streamnb.client import learning, managing
from streamnb.client.conversation import Conversation, Steps, T, Target
from streamnb.wire.async_link import AsyncLink
from streamnb.wire.keys import DEFAULT_MODEL, DEFAULT_URL
from streamnb.wire.link import Command

if TYPE_CHECKING:
    from streamnb.client.mirror import Mirror

P = ParamSpec("P")

MOST_CONNECTIONS = 64


def _method(
    operation: Callable[Concatenate[Conversation, P], Steps[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    @functools.wraps(operation)
    async def method(client: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await client.perform(operation, *args, **kwargs)

    return method


class AsyncClient:
    """`Client` with every method awaitable. The tasks of one event loop may share it."""

    def __init__(
        self, url: str = DEFAULT_URL, model: str = DEFAULT_MODEL, timeout: float = 10.0
    ) -> None:
        self.model, self.timeout = model, timeout
        self._target = Target(url, model, timeout)
        self._idle: list[tuple[Conversation, AsyncLink]] = []
        self._turns = asyncio.Semaphore(MOST_CONNECTIONS)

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

    async def perform(
        self,
        operation: Callable[Concatenate[Conversation, P], Steps[T]],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Drive an operation on a connection that no other task is using."""
        async with self._turns:
            if not self._idle:
                self._idle.append((Conversation(self._target), AsyncLink(self._target.address)))
            conversation, link = self._idle.pop()
            try:
                steps, replies = operation(conversation, *args, **kwargs), None
                while True:
                    step = steps.send(replies)
                    replies = await (
                        self._send(link, step) if isinstance(step, list) else asyncio.sleep(step)
                    )
            except StopIteration as finished:
                return finished.value  # type: ignore[no-any-return]
            finally:
                self._idle.append((conversation, link))

    async def _send(self, link: AsyncLink, commands: list[Command]) -> list[Any]:
        target, since = self._target, time.monotonic()
        while commands:
            try:
                replies = await link.calls(commands, target.slot_of(commands), target.patience)
                target.reached = True
                return replies
            except BaseException as error:
                await link.close()  # Or the next task would get a cancelled one's replies.
                commands, pause = target.retry(commands, error, since)
                await asyncio.sleep(pause)
        return []

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop()[1].close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
