"""Sending commands to whichever node holds a model, and waiting for the replies.

This uses redis-py's connections but not its client, which repeats commands when it retries, and
takes longer to reshape a reply than the server takes to make it.
"""

import contextlib
import socket
import time
from collections.abc import Generator, Sequence
from typing import Any, TypeVar, cast

import hiredis
import redis

from streamnb.errors import RedisRefused, RedisUnavailable
from streamnb.wire.address import Address
from streamnb.wire.replies import CONNECTION_ERRORS, Diagnosis, error_reply, is_error, is_farewell
from streamnb.wire.url import Node

T = TypeVar("T")
Command = tuple[str | bytes | int | float, ...]

REPLY_SECONDS = 10.0

_WRITE_BYTES = 2**20
_IDLE_SECONDS = 0.9  # Redis's `timeout` closes connections after a second at the soonest.


def packed(commands: Sequence[Command]) -> bytes:
    """The commands in Redis's protocol, ready for one write."""
    return b"".join(map(hiredis.pack_command, commands))  # type: ignore[arg-type]


def _writes(data: bytes) -> Sequence[bytes | memoryview]:
    """The timeout is for each write, so a large command is cut up to survive a slow network."""
    if len(data) <= _WRITE_BYTES:
        return [data]
    view = memoryview(data)
    return [view[start : start + _WRITE_BYTES] for start in range(0, len(data), _WRITE_BYTES)]


class Connection:
    """An open connection to one node. Any failure closes it for good."""

    def __init__(self, address: Address, node: Node) -> None:
        self.address = address
        self.node = node
        self.diagnosis = Diagnosis(address, node)
        self._opened = address.connection(redis.connection, node)
        try:
            self._opened.connect()
        except (redis.RedisError, OSError) as error:
            raise address.note_failure(node, error) from None
        address.failures.pop(node, None)
        # Our one use of something private. redis-py has no public way to interrupt a read from
        # another thread, as `sever` must, or to wait on many connections, as a worker must.
        self.socket = cast(socket.socket, self._opened._sock)
        self._is_open = True
        self._patience = -1.0
        self._used_at = time.monotonic()
        address.watch(self)

    def is_usable(self) -> bool:
        """Whether neither side has closed it. Ask only while no reply is due."""
        if self.diagnosis.is_stale():
            return False
        if self._is_open and time.monotonic() - self._used_at > _IDLE_SECONDS:
            try:
                return not self._opened.can_read(timeout=0)  # Only its end can be there to read.
            except CONNECTION_ERRORS:
                return False
        return self._is_open

    def sever(self) -> None:
        """From any thread, make whoever waits on the connection get an error."""
        self._is_open = False
        with contextlib.suppress(OSError):
            socket.socket.shutdown(self.socket, socket.SHUT_RDWR)  # TLS's own is not thread-safe.

    def close(self) -> None:
        """Hang up. Doing so twice is harmless."""
        self._is_open = False
        self.address.unwatch(self)
        with contextlib.suppress(redis.RedisError, OSError):
            self._opened.disconnect()

    def broken(self, error: Exception) -> RedisUnavailable:
        """Close after a failure, and give the error to raise."""
        self.close()
        return self.diagnosis.broken(error)

    def send(self, commands: Sequence[Command], patience: float = REPLY_SECONDS) -> None:
        """Write the commands. From now on a write or a read may take `patience` seconds."""
        writes = _writes(packed(commands))
        self._used_at = time.monotonic()
        try:
            if not self._is_open:  # redis-py would reconnect, perhaps to a replaced primary.
                raise BrokenPipeError("it was closed")
            if patience != self._patience:
                self._opened.update_current_socket_timeout(patience)
                self._patience = patience
            self._opened.send_packed_command(writes, check_health=False)
        except CONNECTION_ERRORS as error:
            raise self.broken(error) from None

    def exchange(self, commands: Sequence[Command], patience: float) -> list[Any]:
        """Send the commands and give their replies, among which may be errors."""
        replies = []
        try:
            self.send(commands, patience)
            for _ in commands:
                try:
                    replies.append(self._opened.read_response(disconnect_on_error=False))
                except redis.RedisError as error:
                    replies.append(error_reply(error))
                    if is_farewell(replies[0]):
                        self.close()
                        break
                self.diagnosis.has_heard = True
        except BaseException as error:
            self.close()  # Or the next caller would get this one's replies.
            is_explained = isinstance(error, RedisUnavailable)
            if isinstance(error, CONNECTION_ERRORS) and not is_explained:
                raise self.diagnosis.broken(error) from None
            raise
        return replies


Pool = dict[Node, Connection]


class Link:
    """The way to one Cluster slot, wherever it is. Links of one thread may share a pool.

    It connects when first used, and again after a failure, but never repeats a command.
    """

    def __init__(self, address: Address, slot: int = 0, pool: Pool | None = None) -> None:
        self.address = address
        self._slot = slot
        self._pool = {} if pool is None else pool
        self._connection: Connection | None = None
        self._changes_seen = -1

    def aim(self, slot: int) -> None:
        """Send the following commands to this slot's node."""
        if slot != self._slot:
            self._slot = slot
            self._connection = None

    def connect(self) -> Connection:
        """A usable connection to the slot's node, or else to one that can redirect there."""
        last = self._connection
        may_have_moved = self._changes_seen != self.address.changes
        if last and not may_have_moved and last.is_usable():
            return last
        self._changes_seen = self.address.changes
        failure = None
        for node in self.address.candidates(self._slot):
            try:
                self._connection = self._pooled(node)
                return self._connection
            except (RedisRefused, ConnectionError) as error:
                failure = error
        raise failure or AssertionError

    def _pooled(self, node: Node) -> Connection:
        if node in self._pool and not self._pool[node].is_usable():
            self._pool.pop(node).close()
        if node not in self._pool:
            self._pool[node] = Connection(self.address, node)
        return self._pool[node]

    def close(self) -> None:
        """Close every connection of the pool."""
        while self._pool:
            _, connection = self._pool.popitem()
            connection.close()

    def calls(self, *commands: Command, patience: float = REPLY_SECONDS) -> list[Any]:
        """Send the commands in one round trip and give their replies. The first error is raised."""
        connection = self.connect()
        replies = connection.exchange(commands, patience)
        if hiredis.ReplyError not in map(type, replies):
            return replies
        for index, node in connection.diagnosis.detours(replies):
            with contextlib.closing(Connection(self.address, node)) as detour:
                permission, reply = detour.exchange([("ASKING",), commands[index]], patience)
            if not is_error(permission):
                replies[index] = reply
        try:
            connection.diagnosis.check(replies)
        except RedisRefused:
            connection.close()  # Some servers hang up after such an error.
            raise
        return replies

    def call(self, command: Command) -> Any:
        """Send one command and give its reply."""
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
