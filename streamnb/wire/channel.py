"""A link on which a blocked read is left waiting while the worker does other things."""

import selectors
import time
from typing import Any

from streamnb.errors import RedisUnavailable
from streamnb.wire.address import Address
from streamnb.wire.link import INCOMPLETE, REPLY_SECONDS, Command, Link

BLOCK_MILLISECONDS = 500


class Channel:
    def __init__(self, address: Address, selector: selectors.BaseSelector) -> None:
        self._link, self._selector = Link(address), selector
        self._descriptor: int | None = None
        self._replies: list[Any] = []
        self._heard = 0.0
        self.expected = 0
        self.readable = False
        """Set by whoever waits on the selector."""

    def send(self, *commands: Command) -> None:
        if self._descriptor is None:
            self._descriptor = self._link.connect().fileno()
            self._selector.register(self._descriptor, selectors.EVENT_READ, self)
        try:
            self._link.send(*commands)
        except BaseException:
            self.close()
            raise
        self.expected += len(commands)
        self._heard = time.monotonic()

    def receive(self) -> list[Any] | None:
        """The replies to all that was sent, once the last has come."""
        if not self.readable:
            return None
        self.readable = False
        try:
            self._link.fill()
            while (
                len(self._replies) < self.expected
                and (reply := self._link.poll()) is not INCOMPLETE
            ):
                self._replies.append(reply)
        except BaseException:
            self.close()
            raise
        if not self.expected or len(self._replies) < self.expected:
            self._heard = time.monotonic()
            return None
        replies, self._replies, self.expected = self._replies, [], 0
        return replies

    def check_alive(self) -> None:
        if self.expected and not self.readable and time.monotonic() - self._heard > REPLY_SECONDS:
            raise RedisUnavailable(f"Redis at {self._link.address} has stopped answering")

    def close(self) -> None:
        if self._descriptor is not None:
            self._selector.unregister(self._descriptor)
        self._link.close()
        self._descriptor, self._replies, self.expected, self.readable = None, [], 0, False
