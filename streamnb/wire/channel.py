"""Two ways to wait for a stream's entries while the worker does other things.

With either, the worker calls `read` or `send`, and on later turns `receive` until that gives the
replies. A worker of one model uses `OwnChannel`, and a worker of many `SharedChannel`.
"""

import selectors
import time
from typing import Any

import hiredis

from streamnb.errors import RedisUnavailable
from streamnb.wire.address import Address
from streamnb.wire.link import REPLY_SECONDS, Command, Connection, Link
from streamnb.wire.replies import CONNECTION_ERRORS, closed_by_server

BLOCK_MILLISECONDS = 500

_INCOMPLETE = object()
_FIRST_BUFFER_BYTES = 2**16
_LARGE_BUFFER_BYTES = 2**20


class _Inbox:
    """Takes in a connection's replies piece by piece, straight from its socket.

    redis-py would wait for the rest of a reply that has begun, and requests would wait with it.
    """

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._parser: Any = hiredis.Reader(notEnoughData=_INCOMPLETE)
        self._buffer = memoryview(bytearray(_FIRST_BUFFER_BYTES))

    def take(self) -> list[Any]:
        """The replies that are whole with what has arrived. Waits only if nothing has."""
        connection = self.connection
        replies = []
        try:
            size = connection.socket.recv_into(self._buffer)
            if not size:
                raise closed_by_server()
            connection.diagnosis.has_heard = True
            self._parser.feed(self._buffer[:size])
            if size == len(self._buffer) and size < _LARGE_BUFFER_BYTES:
                self._buffer = memoryview(bytearray(_LARGE_BUFFER_BYTES))
            while (reply := self._parser.gets()) is not _INCOMPLETE:
                replies.append(reply)
        except CONNECTION_ERRORS as error:
            raise connection.broken(error) from None
        connection.diagnosis.check(replies)
        return replies


class OwnChannel:
    """A connection of its own, on which a blocked read is left waiting."""

    block: Command = "BLOCK", BLOCK_MILLISECONDS
    """The arguments that a read on this channel should have."""
    is_worth_reading = True

    def __init__(self, address: Address, slot: int, selector: selectors.BaseSelector) -> None:
        self._link = Link(address, slot)
        self._selector = selector
        self._inbox: _Inbox | None = None
        self._replies: list[Any] = []
        self._descriptor = 0
        """Kept for unregistering, as a closed socket no longer tells it."""
        self._active_at = 0.0
        self.expected = 0
        """How many replies `receive` will give."""
        self.readable = False
        """Set by whoever waits on the selector."""

    @property
    def needs_step(self) -> bool:
        """Whether there is something to receive, or it is time to send the next read."""
        return self.readable or not self.expected

    def wake(self) -> None:
        """Nothing to do, as Redis ends the blocked read when an entry comes."""

    def read(self, *commands: Command) -> None:
        """Send commands that look for new entries."""
        self.send(*commands)

    def prepare(self, *commands: Command) -> None:
        """Connect, and wait until these have been carried out."""
        try:
            inbox = self._open()
            inbox.connection.send(commands)
            answered = 0
            while answered < len(commands):
                answered += len(inbox.take())
        except BaseException:
            self.close()
            raise

    def _open(self) -> _Inbox:
        if not self._inbox:
            connection = self._link.connect()
            self._descriptor = connection.socket.fileno()
            self._selector.register(self._descriptor, selectors.EVENT_READ, self)
            self._inbox = _Inbox(connection)
        return self._inbox

    def send(self, *commands: Command, unawaited: Command = ()) -> None:
        """Send commands without waiting for their replies. One more may follow, that blocks."""
        try:
            self._open().connection.send([*commands, unawaited] if unawaited else commands)
        except BaseException:
            self.close()
            raise
        self.expected += len(commands)
        self._active_at = time.monotonic()

    def receive(self) -> list[Any] | None:
        """The replies to all that was sent, once the last has come."""
        if not self.readable or not self._inbox:
            return None
        self.readable = False
        self._active_at = time.monotonic()
        try:
            self._replies += self._inbox.take()
        except BaseException:
            self.close()
            raise
        replies = self._replies
        if not replies or len(replies) < self.expected:
            return None
        self._replies = []
        self.expected = 0
        return replies

    def check_alive(self) -> None:
        """Raise if a reply is long overdue. A server that hangs keeps its connections open."""
        if self._inbox and self._inbox.connection.diagnosis.is_stale():
            raise RedisUnavailable(f"Redis at {self._link.address} has another primary")
        is_silent = not self.readable and time.monotonic() - self._active_at > REPLY_SECONDS
        if self._inbox and self.expected and is_silent:
            self._link.address.suspect(self._inbox.connection.node)
            raise RedisUnavailable(f"Redis at {self._link.address} has stopped answering")

    def close(self) -> None:
        """Hang up and drop the replies. The next `send` connects again."""
        if self._inbox:
            self._selector.unregister(self._descriptor)
        self._link.close()
        self._inbox = None
        self._replies = []
        self.expected = 0
        self.readable = False


class SharedChannel:
    """Reads without blocking, on a link that many models share, and only after `wake`."""

    block: Command = ()

    def __init__(self, link: Link) -> None:
        self._link = link
        self._replies: list[Any] = []
        self.expected = 0
        self.is_worth_reading = True

    @property
    def needs_step(self) -> bool:
        """Whether there is something to receive, or there may be new entries."""
        return self.is_worth_reading or bool(self.expected)

    def wake(self) -> None:
        """Note that there may be new entries."""
        self.is_worth_reading = True

    def read(self, *commands: Command) -> None:
        """Look for new entries, and then rest until the next `wake`."""
        self.is_worth_reading = False
        self.send(*commands)

    def send(self, *commands: Command) -> None:
        """Carry out the commands now, and keep their replies for `receive`."""
        self._replies += self._link.calls(*commands)
        self.expected = len(self._replies)

    def receive(self) -> list[Any] | None:
        """The replies to all that was sent, if anything was."""
        replies = self._replies
        self._replies = []
        self.expected = 0
        return replies or None

    def check_alive(self) -> None:
        """Nothing to do, as no reply is ever left due."""

    def close(self) -> None:
        """Drop the replies. The link stays open for the other models."""
        self._replies = []
        self.expected = 0
        self.is_worth_reading = True


Channel = OwnChannel | SharedChannel
