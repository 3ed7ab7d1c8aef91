"""`Link` for asyncio, on redis-py's asyncio connections."""

import asyncio
import contextlib
from collections.abc import Sequence
from typing import Any

import hiredis
import redis
import redis.asyncio.connection

from streamnb.errors import RedisRefused
from streamnb.wire.address import Address
from streamnb.wire.link import Command, packed
from streamnb.wire.replies import (
    CONNECTION_ERRORS,
    Diagnosis,
    closed_by_server,
    error_reply,
    is_error,
)
from streamnb.wire.url import Node


class _Connection:
    """A connection to one node. Its owner opens it, and closes it after any failure."""

    def __init__(self, address: Address, node: Node) -> None:
        self.address = address
        self.node = node
        self.diagnosis = Diagnosis(address, node)
        self._opened = address.connection(redis.asyncio.connection, node)
        self._loop = asyncio.get_running_loop()
        self._deadline: asyncio.Timeout | None = None
        """That of the exchange under way."""
        self._is_severed = False

    async def open(self) -> None:
        """Connect and log in."""
        try:
            await self._opened.connect()
        except (redis.RedisError, OSError) as error:
            raise self.address.note_failure(self.node, error) from None
        self.address.failures.pop(self.node, None)
        self._opened.socket_timeout = None  # An exchange has one deadline for all of its I/O.
        self.address.watch(self)

    def sever(self) -> None:
        """From any thread, make the exchange under way fail, and any later one."""
        self._is_severed = True
        with contextlib.suppress(RuntimeError):  # The loop is closed, so nobody waits.
            self._loop.call_soon_threadsafe(self._end_exchange)

    def _end_exchange(self) -> None:
        if self._deadline and not self._deadline.expired():
            self._deadline.reschedule(self._loop.time())

    async def exchange(self, commands: Sequence[Command], patience: float) -> list[Any]:
        """Send the commands and give their replies, among which may be errors."""
        replies: list[Any] = []
        try:
            if self._is_severed:
                raise closed_by_server()
            async with asyncio.timeout(patience) as self._deadline:
                await self._opened.send_packed_command(packed(commands), check_health=False)
                for _ in commands:
                    try:
                        replies.append(await self._opened.read_response(disconnect_on_error=False))
                    except redis.RedisError as error:
                        replies.append(error_reply(error))
                    self.diagnosis.has_heard = True
        except CONNECTION_ERRORS as error:
            failure = self.diagnosis.broken(closed_by_server() if self._is_severed else error)
            self.diagnosis.check(replies)  # Redis may have said why it hung up.
            raise failure from None
        finally:
            self._deadline = None
        return replies

    async def close(self) -> None:
        """Hang up, without waiting for a server that may never answer."""
        self.address.unwatch(self)
        with contextlib.suppress(redis.RedisError, OSError):
            await self._opened.disconnect(nowait=True)


class AsyncLink:
    """The way to a Cluster slot's node, for one task at a time. It never repeats a command."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self._connection: _Connection | None = None
        self._slot = 0
        self._changes_seen = -1

    async def calls(self, commands: Sequence[Command], slot: int, patience: float) -> list[Any]:
        """Send the commands in one round trip and give their replies. The first error is raised."""
        try:
            connection = self._reusable(slot) or await self._connect(slot)
            replies = await connection.exchange(commands, patience)
            if hiredis.ReplyError not in map(type, replies):
                return replies
            for index, node in connection.diagnosis.detours(replies):
                async with contextlib.AsyncExitStack() as stack:
                    detour = _Connection(self.address, node)
                    stack.push_async_callback(detour.close)
                    await detour.open()
                    asking = [("ASKING",), commands[index]]
                    permission, reply = await detour.exchange(asking, patience)
                if not is_error(permission):
                    replies[index] = reply
            connection.diagnosis.check(replies)
        except BaseException:
            await self.close()  # Or the next task would get a cancelled one's replies.
            raise
        return replies

    def _reusable(self, slot: int) -> _Connection | None:
        """The last connection, unless another node is known to have the slot."""
        changes = self.address.changes
        is_same_way = slot == self._slot and changes == self._changes_seen
        self._slot = slot
        self._changes_seen = changes
        last = self._connection
        if not last or last.diagnosis.is_stale():
            return None
        return last if is_same_way or last.node == self.address.node_of(slot) else None

    async def _connect(self, slot: int) -> _Connection:
        await self.close()
        # In a thread, as finding the candidates may mean waiting for a sentinel.
        for node in await asyncio.to_thread(list, self.address.candidates(slot)):
            connection = _Connection(self.address, node)
            try:
                await connection.open()
            except (RedisRefused, ConnectionError) as error:
                failure = error
                continue
            self._connection = connection
            return connection
        raise failure

    async def close(self) -> None:
        """Hang up. The next call connects again."""
        connection = self._connection
        self._connection = None
        if connection:
            await connection.close()
