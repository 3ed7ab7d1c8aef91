"""Two ways to wait for a stream's entries while the worker does other things."""

import selectors
import time
from typing import Any

from streamnb.errors import RedisUnavailable
from streamnb.wire.address import Address
from streamnb.wire.link import REPLY_SECONDS, Command, Connection, Link

BLOCK_MILLISECONDS = 500


class OwnChannel:
    """A connection of its own, on which a blocked read is left waiting."""

    block: Command = "BLOCK", BLOCK_MILLISECONDS
    is_worth_reading = True

    def __init__(self, address: Address, slot: int, selector: selectors.BaseSelector) -> None:
        self._link, self._selector = Link(address, slot), selector
        self._connection: Connection | None = None
        self._replies: list[Any] = []
        self._descriptor, self._heard = 0, 0.0
        self.expected = 0
        self.readable = False
        """Set by whoever waits on the selector."""

    @property
    def needs_step(self) -> bool:
        return self.readable or not self.expected

    def wake(self) -> None:
        pass

    def read(self, *commands: Command) -> None:
        self.send(*commands)

    def prepare(self, *commands: Command) -> None:
        """Connect, and wait until these have been carried out."""
        try:
            self._link.calls(*commands)
            self._open()
        except BaseException:
            self.close()
            raise

    def _open(self) -> Connection:
        if not self._connection:
            connection = self._link.connect()
            self._descriptor = connection.socket.fileno()
            self._selector.register(self._descriptor, selectors.EVENT_READ, self)
            self._connection = connection
        return self._connection

    def send(self, *commands: Command) -> None:
        try:
            self._open().send(commands)
        except BaseException:
            self.close()
            raise
        self.expected += len(commands)
        self._heard = time.monotonic()

    def receive(self) -> list[Any] | None:
        """The replies to all that was sent, once the last has come."""
        if not self.readable or not self._connection:
            return None
        self.readable, self._heard = False, time.monotonic()
        try:
            self._connection.replies.check(found := self._connection.receive())
        except BaseException:
            self.close()
            raise
        self._replies += found
        if not self._replies or len(self._replies) < self.expected:
            return None
        replies, self._replies, self.expected = self._replies, [], 0
        return replies

    def check_alive(self) -> None:
        is_silent = not self.readable and time.monotonic() - self._heard > REPLY_SECONDS
        if self._connection and self.expected and is_silent:
            self._link.address.suspect(self._connection.node)
            raise RedisUnavailable(f"Redis at {self._link.address} has stopped answering")

    def close(self) -> None:
        if self._connection:
            self._selector.unregister(self._descriptor)
        self._link.close()
        self._connection, self._replies, self.expected, self.readable = None, [], 0, False


class SharedChannel:
    """Reads without blocking, on a link that many models share, and only after `wake`."""

    block: Command = ()

    def __init__(self, link: Link) -> None:
        self._link = link
        self._replies: list[Any] = []
        self.expected, self.is_worth_reading = 0, True

    @property
    def needs_step(self) -> bool:
        return self.is_worth_reading or bool(self.expected)

    def wake(self) -> None:
        self.is_worth_reading = True

    def read(self, *commands: Command) -> None:
        self.is_worth_reading = False
        self.send(*commands)

    def send(self, *commands: Command) -> None:
        self._replies += self._link.calls(*commands)
        self.expected = len(self._replies)

    def receive(self) -> list[Any] | None:
        replies, self._replies, self.expected = self._replies, [], 0
        return replies or None

    def check_alive(self) -> None:
        pass

    def close(self) -> None:
        self._replies = []
        self.expected, self.is_worth_reading = 0, True


Channel = OwnChannel | SharedChannel
