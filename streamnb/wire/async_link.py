"""`Link` for asyncio."""

import asyncio
import contextlib
import socket
from collections.abc import Sequence
from typing import Any

import redis
import redis.asyncio.connection

from streamnb.errors import RedisRefused
from streamnb.wire.address import Address
from streamnb.wire.link import Command, packed
from streamnb.wire.replies import INCOMPLETE, Replies, broken, is_error
from streamnb.wire.url import Node


class _Connection:
    def __init__(self, address: Address, node: Node) -> None:
        self.address, self.node, self.replies = address, node, Replies(address, node)
        self._opened = address.connection(redis.asyncio.connection, node)

    async def open(self) -> None:
        try:
            await self._opened.connect()
        except (redis.RedisError, OSError) as error:
            raise self.address.failure(error) from None
        self._socket = self._opened._writer.get_extra_info("socket")
        self.address.watch(self)

    def sever(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    async def exchange(self, commands: Sequence[Command], patience: float) -> list[Any]:
        replies: list[Any] = []
        try:
            async with asyncio.timeout(patience):
                self._opened._writer.write(packed(commands))
                while len(replies) < len(commands):
                    if (reply := self.replies.poll()) is not INCOMPLETE:
                        replies.append(reply)
                    else:
                        self.replies.feed(await self._opened._reader.read(2**20))
        except OSError as error:
            if isinstance(error, TimeoutError):
                self.address.suspect(self.node)
            self.replies.check(replies)  # Redis may have said why it hung up.
            raise broken(self.address, error, self.replies.is_first) from None
        return replies

    async def close(self) -> None:
        self.address.unwatch(self)
        with contextlib.suppress(redis.RedisError, OSError):
            await self._opened.disconnect(nowait=True)


class AsyncLink:
    def __init__(self, address: Address) -> None:
        self.address = address
        self._connection: _Connection | None = None
        self._aim = 0, -1

    async def _connect(self, slot: int) -> _Connection:
        aim, self._aim = self._aim, (slot, self.address.changes)
        if self._connection and (
            aim == self._aim or self._connection.node == self.address.node_of(slot)
        ):
            return self._connection
        await self.close()
        for node in await asyncio.to_thread(list, self.address.candidates(slot)):
            try:
                await (connection := _Connection(self.address, node)).open()
            except (RedisRefused, ConnectionError) as error:
                failure = error
                continue
            self._connection = connection
            return connection
        raise failure

    async def calls(self, commands: Sequence[Command], slot: int, patience: float) -> list[Any]:
        """The caller closes the link after any error."""
        connection = await self._connect(slot)
        replies = await connection.exchange(commands, patience)
        for i, node in connection.replies.asks(replies):
            try:
                await (detour := _Connection(self.address, node)).open()
                allowed, reply = await detour.exchange([("ASKING",), commands[i]], patience)
            finally:
                await detour.close()
            replies[i] = replies[i] if is_error(allowed) else reply
        connection.replies.check(replies)
        return replies

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()
