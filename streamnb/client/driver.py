"""Carrying out an operation's steps, the same way for `Client` and for `AsyncClient`.

The loop and its retries are one coroutine. The two clients differ only in how they send and pause.
The blocking one does both without ever suspending, so it needs no event loop.
"""

import time
from abc import ABC, abstractmethod
from typing import Any

from streamnb.client.conversation import Conversation, Special, Steps, T, Target
from streamnb.errors import RedisRefused, RedisUnavailable
from streamnb.wire.link import Command
from streamnb.wire.url import Full, NotReady

_LONGEST_PAUSE_SECONDS = 0.5


class Driver(ABC):
    """A conversation and its way to Redis. One operation uses it at a time."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.conversation = Conversation(target)

    @abstractmethod
    async def send(self, commands: list[Command], slot: int) -> list[Any]:
        """Send the commands once to a Cluster slot's node, and give their replies."""

    @abstractmethod
    async def pause(self, seconds: float) -> None:
        """Let some time pass."""

    async def run(self, steps: Steps[T]) -> T:
        """Carry out each step that an operation yields, and give the operation's result."""
        replies = None
        try:
            while True:
                step = steps.send(replies)
                if isinstance(step, list):
                    replies = await self._send_until_answered(step)
                else:
                    await self.pause(step)
        except StopIteration as finished:
            return finished.value  # type: ignore[no-any-return]

    async def _send_until_answered(self, step: list[Command]) -> list[Any]:
        target = self.target
        started = time.monotonic()
        while step:
            keys = step.keys if isinstance(step, Special) and step.keys else target.keys
            try:
                replies = await self.send(step, keys.slot)
            except (RedisUnavailable, RedisRefused) as error:
                replacement = _replacement(step, error)
                if replacement is not None:
                    step = replacement
                    continue
                waited = time.monotonic() - started
                if not self._is_worth_retrying(error, waited):
                    raise
            else:
                target.was_reached = True
                return replies
            await self.pause(min(_LONGEST_PAUSE_SECONDS, waited / 2 + 0.001))
        return []

    def _is_worth_retrying(self, error: Exception, waited: float) -> bool:
        target = self.target
        if not isinstance(error, RedisUnavailable):
            return False
        if isinstance(error, NotReady):
            target.was_reached = True
        # A server that was never there is a wrong URL more often than an outage.
        may_come_back = target.was_reached or bool(target.address.service)
        return may_come_back and waited < target.timeout


def _replacement(step: list[Command], error: Exception) -> list[Command] | None:
    """What to send in place of a step that foresaw this error: other commands, or none."""
    if not isinstance(step, Special):
        return None
    if isinstance(error, Full) and step.when_full:
        return step.when_full
    if isinstance(error, RedisRefused) and step.is_optional:
        return []
    return None
