"""Connections to Redis. redis-py opens them; commands and replies go through hiredis raw.

That skips redis-py's retries, which repeat commands, and its reply parsing, which costs more than
the server does. It also lets a worker wait on several blocked reads at once.
"""

import contextlib
import socket
import ssl
import time
from collections.abc import Generator, Sequence
from typing import Any, TypeVar, cast

import hiredis
import redis

from streamnb.errors import RedisRefused
from streamnb.wire.address import Address
from streamnb.wire.replies import INCOMPLETE, Replies, broken, is_error
from streamnb.wire.url import Node

T = TypeVar("T")
Command = tuple[str | bytes | int | float, ...]

REPLY_SECONDS = 10.0

_CHUNK = 2**20
_IDLE_SECONDS = 0.9  # Redis's `timeout` closes connections after a second at the soonest.


def packed(commands: Sequence[Command]) -> bytes:
    return b"".join(map(hiredis.pack_command, commands))  # type: ignore[arg-type]


class Connection:
    """To one node. Any error of its socket closes it for good."""

    def __init__(self, address: Address, node: Node) -> None:
        self.address, self.node, self.replies = address, node, Replies(address, node)
        self._opened = address.connection(redis.connection, node)
        try:
            self._opened.connect()
        except (redis.RedisError, OSError) as error:
            raise address.failure(error) from None
        self.socket = cast(socket.socket, self._opened._sock)
        self._buffer = memoryview(bytearray(2**16))
        self._is_open, self._patience, self._used = True, -1.0, time.monotonic()
        address.watch(self)

    def is_usable(self) -> bool:
        """Only while no reply is due."""
        if self._is_open and time.monotonic() - self._used > _IDLE_SECONDS:
            self._wait_at_most(0.0)
            try:
                self.socket.recv(1)
            except (BlockingIOError, ssl.SSLWantReadError):
                return True
            except OSError:
                pass
            return False
        return self._is_open

    def sever(self) -> None:
        self._is_open = False
        with contextlib.suppress(OSError):
            socket.socket.shutdown(self.socket, socket.SHUT_RDWR)  # TLS's own is not thread-safe.

    def close(self) -> None:
        self._is_open = False
        self.address.unwatch(self)
        with contextlib.suppress(redis.RedisError, OSError):
            self._opened.disconnect()

    def _wait_at_most(self, seconds: float) -> None:
        if seconds != self._patience:
            self.socket.settimeout(seconds)
            self._patience = seconds

    def _broken(self, error: OSError) -> Exception:
        self.close()
        if isinstance(error, TimeoutError):
            self.address.suspect(self.node)
        return broken(self.address, error, self.replies.is_first)

    def send(self, commands: Sequence[Command], patience: float = REPLY_SECONDS) -> None:
        data, self._used = memoryview(packed(commands)), time.monotonic()
        try:
            self._wait_at_most(patience)
            for start in range(0, len(data), _CHUNK):  # The timeout is per call.
                self.socket.sendall(data[start : start + _CHUNK])
        except OSError as error:
            raise self._broken(error) from None

    def receive(self) -> list[Any]:
        """The replies that are whole once what has arrived is taken in. Waits if nothing has."""
        try:
            size = self.socket.recv_into(self._buffer)
            self.replies.feed(self._buffer[:size])
            if size == len(self._buffer) < _CHUNK:
                self._buffer = memoryview(bytearray(_CHUNK))
            found = []
            while (reply := self.replies.poll()) is not INCOMPLETE:
                found.append(reply)
        except OSError as error:
            raise self._broken(error) from None
        return found

    def exchange(self, commands: Sequence[Command], patience: float) -> list[Any]:
        try:
            self.send(commands, patience)
            replies = self.receive()
            while len(replies) < len(commands) and not (replies and _is_farewell(replies[0])):
                replies += self.receive()
        except BaseException:
            self.close()  # Or the next caller would get this one's replies.
            raise
        if _is_farewell(replies[0]):
            self.close()
        return replies


def _is_farewell(reply: Any) -> bool:
    return is_error(reply) and "max number of clients" in str(reply)


Pool = dict[Node, Connection]


class Link:
    """The way to one Cluster slot, wherever it is. Links of one thread may share a pool."""

    def __init__(self, address: Address, slot: int = 0, pool: Pool | None = None) -> None:
        self.address, self._slot, self._pool = address, slot, {} if pool is None else pool
        self._connection: Connection | None = None
        self._changes = -1

    def aim(self, slot: int) -> None:
        if slot != self._slot:
            self._slot, self._connection = slot, None

    def connect(self) -> Connection:
        found = self._connection
        if found and self._changes == self.address.changes and found.is_usable():
            return found
        self._changes, failure = self.address.changes, None
        for node in self.address.candidates(self._slot):
            if (found := self._pool.get(node)) and not found.is_usable():
                self._pool.pop(node).close()
            try:
                self._connection = self._pool[node] = self._pool.get(node) or Connection(
                    self.address, node
                )
                return self._connection
            except (RedisRefused, ConnectionError) as error:
                failure = error
        raise failure or AssertionError

    def close(self) -> None:
        while self._pool:
            self._pool.popitem()[1].close()

    def calls(self, *commands: Command, patience: float = REPLY_SECONDS) -> list[Any]:
        connection = self.connect()
        replies = connection.exchange(commands, patience)
        if hiredis.ReplyError in map(type, replies):
            for i, node in connection.replies.asks(replies):
                with contextlib.closing(Connection(self.address, node)) as detour:
                    allowed, reply = detour.exchange([("ASKING",), commands[i]], patience)
                replies[i] = replies[i] if is_error(allowed) else reply
            try:
                connection.replies.check(replies)
            except RedisRefused:
                connection.close()  # Some servers hang up after such an error.
                raise
        return replies

    def call(self, command: Command) -> Any:
        return self.calls(command)[0]

    def perform(self, steps: Generator[Any, Any, T], pause: float = 0.0) -> T:
        """Send each list of commands that the generator yields, and give it the replies."""
        try:
            commands = next(steps)
            while True:
                commands = steps.send(self.calls(*commands))
                time.sleep(pause)
        except StopIteration as finished:
            return cast(T, finished.value)
