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
from typing import Any, NamedTuple, Protocol

import redis

from streamnb.errors import RedisRefused, RedisUnavailable
from streamnb.wire.url import Node, Url

_SENTINEL_SECONDS = 0.2
_CLUSTER_SECONDS = 0.5
_UNUSED_SECONDS = 5.0  # With no connection open for this long, the thread ends.


class Severable(Protocol):
    """An open connection, as far as the thread that may cut it needs to know."""

    node: Node

    def sever(self) -> None:
        """From any thread. Whoever waits on the connection gets an error."""


class _SlotRange(NamedTuple):
    first: int
    last: int
    primary: Node


class Address(Url):
    """A URL, and what has been found out about the servers behind it. Threads may share it.

    A *lookout* is a connection that is used only to ask a sentinel or a Cluster node the way.
    """

    def __init__(self, url: str, credential_provider: Any = None) -> None:
        super().__init__(url, credential_provider)
        self.failures: dict[Node, Exception] = {}
        """Why the last try to connect failed, for each node where it did."""
        self.demotions = 0
        """Goes up whenever a node proves to be a replica. Its name may now lead to the primary, so
        connections from before are not used again."""
        self.changes = 0
        """Goes up whenever some slot's node may be another."""
        self._default: Node | None = None if self.service else self.nodes[0]
        """The node of any slot whose owner is not known. Behind Sentinel it is the primary."""
        self._ranges: list[_SlotRange] = []
        self._redirected: dict[int, Node] = {}
        self._open: weakref.WeakSet[Severable] = weakref.WeakSet()
        self._lock = threading.RLock()
        self._watching_process = 0
        """The id of the process in which the thread runs, or 0."""
        self._is_standalone = self.scheme == "unix"

    def node_of(self, slot: int) -> Node | None:
        """The node that is believed to have a slot. None until a sentinel has named one."""
        owners = (each.primary for each in self._ranges if each.first <= slot <= each.last)
        return self._redirected.get(slot) or next(owners, self._default)

    def candidates(self, slot: int) -> Iterator[Node]:
        """Where to try to connect, best first. Any node of a Cluster redirects to the right one."""
        if self.service:
            if not self._is_watching() or not self._default:
                self._look({})
            nodes = [self.node_of(slot)]
        else:
            nodes = [self.node_of(slot), *self._known_nodes()]
        yield from dict.fromkeys(filter(None, nodes))

    def primaries(self, afresh: bool = False) -> dict[Node | None, int]:
        """Every primary, with one of its slots by which a link can reach it."""
        if afresh and not self._is_standalone:
            self._look({})
        return {each.primary: each.first for each in self._ranges} or {self._default: 0}

    def note_failure(self, node: Node, error: Exception) -> Exception:
        """Remember that connecting to a node has failed, and give the error to raise."""
        failure = self.failure(error)
        if node not in self.nodes:
            failure = type(failure)(f"at its node {node[0]}:{node[1]}, {failure}")
        self.failures[node] = failure
        return failure

    def redirect(self, slot: int, node: Node) -> None:
        """Note that Redis has said which node has a slot."""
        self._redirected[slot] = node
        self.changes += 1

    def suspect(self, node: Node) -> None:
        """It has stopped answering, so ask another first, even if no lookout is allowed to."""
        others = [each for each in self.nodes if each != node]
        if self.service or not others:
            return
        self._redirected = {}
        self._default = others[0]
        if node in self.nodes:
            self.nodes = [*others, node]
        self.changes += 1

    def watch(self, connection: Severable) -> None:
        """Cut this connection if its node stops being a primary. Starts the thread if needed."""
        if self._is_standalone:
            return
        is_forked = self._watching_process not in (0, os.getpid())
        if is_forked:  # A fork has the lock but not the thread.
            self._lock = threading.RLock()
            self._open = weakref.WeakSet()
        with self._lock:
            self._open.add(connection)
            if not self._is_watching():
                self._watching_process = os.getpid()
                threading.Thread(target=self._keep_looking, daemon=True).start()

    def unwatch(self, connection: Severable) -> None:
        """Forget a connection that is being closed."""
        if self._is_watching():
            with self._lock:
                self._open.discard(connection)

    def _is_watching(self) -> bool:
        return self._watching_process == os.getpid()

    def _known_nodes(self) -> list[Node]:
        return [*self.nodes, *(each.primary for each in self._ranges)]

    def _keep_looking(self) -> None:
        lookouts: dict[Node, Any] = {}
        used_at = time.monotonic()
        while True:
            with contextlib.suppress(RedisRefused, RedisUnavailable):
                self._look(lookouts, keep=True)
            with self._lock:
                if self._open:
                    used_at = time.monotonic()
                if self._is_standalone or time.monotonic() - used_at > _UNUSED_SECONDS:
                    self._watching_process = 0
                    break
            time.sleep(_SENTINEL_SECONDS if self.service else _CLUSTER_SECONDS)
        for lookout in lookouts.values():
            lookout.disconnect()

    def _look(self, lookouts: dict[Node, Any], keep: bool = False) -> None:
        """Ask whoever answered last, and then the others. `keep` leaves that lookout open."""
        refusal = None
        for node in dict.fromkeys([*lookouts, *self._known_nodes()]):
            lookout = lookouts.pop(node, None) or self.lookout(node)
            answered = False
            try:
                if self.service:
                    answered = self._ask_sentinel(lookout)
                else:
                    answered = self._ask_node(lookout, node)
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
        # A server that is not part of a Cluster refuses the question.
        self._is_standalone = bool(refusal) and not self._ranges

    def _ask_sentinel(self, lookout: Any) -> bool:
        lookout.send_command("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self.service)
        reply = lookout.read_response()
        if not reply:
            return False
        host, port = reply
        primary = (host.decode(), int(port))
        if primary != self._default:
            self._default = primary
            self._sever_all_but({primary})
        return True

    def _ask_node(self, lookout: Any, asked: Node) -> bool:
        lookout.send_command("CLUSTER", "SLOTS")
        ranges = sorted(_slot_range(each, asked) for each in lookout.read_response())
        if ranges != self._ranges:
            old_primaries = {each.primary for each in self._ranges}
            new_primaries = {each.primary for each in ranges}
            self._ranges = ranges
            self._redirected = {}
            self.changes += 1
            if old_primaries - new_primaries:
                self._sever_all_but(new_primaries)
        return bool(ranges)

    def _sever_all_but(self, primaries: set[Node]) -> None:
        self.changes += 1
        with self._lock:
            if not self._is_watching():  # After a fork, the connections are the parent's.
                return
            for connection in list(self._open):
                if connection.node not in primaries:
                    connection.sever()


def _slot_range(reply: list[Any], asked: Node) -> _SlotRange:
    """From one item of the reply to CLUSTER SLOTS."""
    first, last, primary, *_replicas = reply
    host, port, *_ = primary
    if host in (None, b"", b"?"):  # A node that does not know its name means the host we used.
        return _SlotRange(first, last, (asked[0], port))
    return _SlotRange(first, last, (host.decode(), port))
