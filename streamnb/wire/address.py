"""Which server holds a model now, behind Sentinel or in a Cluster.

A primary that was replaced may go on taking writes, or hang with its connections open. So a thread
keeps asking who the primaries are, and cuts the connections to any that is one no more.
"""

import contextlib
import os
import threading
import time
import weakref
from collections.abc import Iterator
from typing import Any, Protocol

import redis

from streamnb.errors import RedisRefused, RedisUnavailable
from streamnb.wire.url import Node, Url

_SENTINEL_SECONDS, _CLUSTER_SECONDS, _UNUSED_SECONDS = 0.2, 0.5, 5.0


class Open(Protocol):
    node: Node

    def sever(self) -> None:
        """From any thread. Whoever waits on the connection gets an error."""


class Address(Url):
    def __init__(self, url: str) -> None:
        super().__init__(url)
        self.changes = 0
        """Goes up whenever some slot's node may be another."""
        self._first: Node | None = None if self.service else self.nodes[0]
        self._ranges: list[tuple[int, int, Node]] = []
        self._redirected: dict[int, Node] = {}
        self._open: weakref.WeakSet[Open] = weakref.WeakSet()
        self._lock, self._watching_in = threading.RLock(), 0
        self._is_alone = self.scheme == "unix"

    def node_of(self, slot: int) -> Node | None:
        owners = (node for first, last, node in self._ranges if first <= slot <= last)
        return self._redirected.get(slot) or next(owners, self._first)

    def candidates(self, slot: int) -> Iterator[Node]:
        """Where to try to connect, best first. Any node of a Cluster redirects to the right one."""
        if self.service and (self._watching_in != os.getpid() or not self._first):
            self._look({})
        others = [] if self.service else [*self.nodes, *(node for *_, node in self._ranges)]
        yield from dict.fromkeys(filter(None, [self.node_of(slot), *others]))

    def primaries(self, afresh: bool = False) -> dict[Node | None, int]:
        """Each with one of its slots."""
        if afresh and not self._is_alone:
            self._look({})
        return {node: first for first, _, node in self._ranges} or {self._first: 0}

    def redirect(self, slot: int, node: Node) -> None:
        self._redirected[slot] = node
        self.changes += 1

    def suspect(self, node: Node) -> None:
        """It has stopped answering, so ask another first, even if no lookout is allowed to."""
        if not self.service and (others := [each for each in self.nodes if each != node]):
            self._redirected, self._first = {}, others[0]
            self.nodes = others + [node] * (node in self.nodes)
            self.changes += 1

    def watch(self, connection: Open) -> None:
        if self._is_alone:
            return
        if self._watching_in not in (0, os.getpid()):  # A fork has the lock but not the thread.
            self._lock, self._open = threading.RLock(), weakref.WeakSet()
        with self._lock:
            self._open.add(connection)
            if self._watching_in != os.getpid():
                self._watching_in = os.getpid()
                threading.Thread(target=self._keep_looking, daemon=True).start()

    def unwatch(self, connection: Open) -> None:
        if self._watching_in == os.getpid():
            with self._lock:
                self._open.discard(connection)

    def _keep_looking(self) -> None:
        lookouts: dict[Node, Any] = {}
        used = time.monotonic()
        while True:
            with contextlib.suppress(RedisRefused, RedisUnavailable):
                self._look(lookouts, keep=True)
            with self._lock:
                used = time.monotonic() if self._open else used
                if self._is_alone or time.monotonic() - used > _UNUSED_SECONDS:
                    self._watching_in = 0
                    break
            time.sleep(_SENTINEL_SECONDS if self.service else _CLUSTER_SECONDS)
        for lookout in lookouts.values():
            lookout.disconnect()

    def _look(self, lookouts: dict[Node, Any], keep: bool = False) -> None:
        """Ask whoever answered last, and then the others."""
        refusal = None
        for node in dict.fromkeys([*lookouts, *self.nodes, *(each for *_, each in self._ranges)]):
            lookout, answered = lookouts.pop(node, None) or self.lookout(node), False
            try:
                answered = (
                    self._ask_sentinel(lookout) if self.service else self._ask_node(lookout, node)
                )
            except (redis.AuthenticationError, redis.ResponseError) as error:
                refusal = error
            except (redis.RedisError, OSError):
                pass
            if answered and keep:
                lookouts[node] = lookout
            else:
                lookout.disconnect()
            if answered:
                return
        if self.service and refusal:
            raise RedisRefused(
                f"a sentinel of {self} refused its password or user; give them in the URL as"
                " sentinel_password and sentinel_username"
            )
        if self.service:
            raise RedisUnavailable(f"no sentinel names a primary for {self}")
        self._is_alone = bool(refusal) and not self._ranges

    def _ask_sentinel(self, lookout: Any) -> bool:
        lookout.send_command("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self.service)
        if (reply := lookout.read_response()) and (
            node := (reply[0].decode(), int(reply[1]))
        ) != self._first:
            self._first = node
            self._sever_all_but({node})
        return bool(reply)

    def _ask_node(self, lookout: Any, asked: Node) -> bool:
        lookout.send_command("CLUSTER", "SLOTS")
        ranges = sorted(
            (first, last, (asked[0] if host in (None, b"", b"?") else host.decode(), port))
            for first, last, (host, port, *_), *_ in lookout.read_response()
        )
        if ranges != self._ranges:
            before, after = ({node for *_, node in each} for each in (self._ranges, ranges))
            self._ranges, self._redirected = ranges, {}
            self.changes += 1
            if before - after:
                self._sever_all_but(after)
        return bool(ranges)

    def _sever_all_but(self, primaries: set[Node]) -> None:
        self.changes += 1
        with self._lock:
            for connection in list(self._open) if self._watching_in == os.getpid() else ():
                if connection.node not in primaries:
                    connection.sever()
