"""Hearing which of many models has something new, on one connection to each Redis node.

Redis announces every key that changes under a prefix, as it would to a client that caches them
(CLIENT TRACKING). Where it will not, every model is rung in turn instead.
"""

import fnmatch
import os
import time
from collections.abc import Iterator, Sequence

from streamnb.errors import RedisRefused, RedisUnavailable
from streamnb.service.host import Host, log
from streamnb.wire import catalog
from streamnb.wire.channel import OwnChannel
from streamnb.wire.keys import is_pattern
from streamnb.wire.link import Link
from streamnb.wire.url import Node

ALL = "*"
"""Rung in place of a model when any may have something."""

Ring = tuple[str, str]
"""A model, and which of its keys has changed."""

_POLL_SECONDS, _POLL_SECONDS_PER_MODEL = 0.01, 0.001


class Doorbell:
    def __init__(self, host: Host, names: Sequence[str]) -> None:
        self._host, self._patterns = host, list(filter(is_pattern, names))
        literal = (
            name[: next((i for i, c in enumerate(name) if c in "*?["), len(name))] for name in names
        )
        self._prefix = "snb:{" + os.path.commonprefix(list(literal))  # noqa: RUF071
        self._channels: dict[Node | None, OwnChannel] = {}
        self._scans: list[Iterator[set[str]]] = []
        self._due = self._poll_due = 0.0
        self.is_tracking = True

    def matches(self, model: str) -> bool:
        return any(fnmatch.fnmatchcase(model, pattern) for pattern in self._patterns)

    def idle_seconds(self) -> float:
        due = self._due if self.is_tracking else min(self._due, self._poll_due)
        return 0.0 if self._scans else max(due - time.monotonic(), 0.0)

    def rings(self, models: int) -> list[Ring]:
        found: list[Ring] = []
        try:
            for channel in self._channels.values():
                for reply in channel.receive() or ():
                    if type(reply) is not bytes and reply[:1] == [b"invalidate"]:
                        found += (
                            filter(None, map(catalog.model_of, reply[1]))
                            if reply[1]
                            else [(ALL, "")]
                        )
            if (now := time.monotonic()) >= self._due:
                self._due = now + 1
                found += self._tune_in()
            if not self.is_tracking and now >= self._poll_due:
                self._poll_due = now + _POLL_SECONDS + models * _POLL_SECONDS_PER_MODEL
                found.append((ALL, ""))
            if self._scans and (page := next(self._scans[0], None)) is not None:
                found += ((model, "") for model in page)
            elif self._scans:
                del self._scans[0]
        except (RedisUnavailable, RedisRefused):  # The replicas meet the same, and say so.
            self.close()
            self._due = time.monotonic() + 0.2
        return found

    def _tune_in(self) -> list[Ring]:
        """Listen on every primary, and look for what came while nobody did."""
        host, found, is_scanning = self._host, list[Ring](), bool(self._scans)
        primaries = host.address.primaries()
        for node in self._channels.keys() - primaries.keys():
            self._channels.pop(node).close()
        for node, slot in primaries.items():
            if channel := self._channels.get(node):
                channel.check_alive()
                if not channel.expected:
                    channel.send(("TIME",))  # Or Redis's `timeout` may close it.
                continue
            if self.is_tracking:
                self._listen(node, slot)
                found.append((ALL, ""))
            if self._patterns and (self.is_tracking or not is_scanning):
                self._scans.append(catalog.scan(Link(host.address, slot, host.pool)))
        return found

    def _listen(self, node: Node | None, slot: int) -> None:
        channel = OwnChannel(self._host.address, slot, self._host.selector)
        try:
            channel.prepare(
                ("HELLO", 3), ("CLIENT", "TRACKING", "ON", "BCAST", "PREFIX", self._prefix)
            )
            self._channels[node] = channel
        except RedisRefused as error:
            Link(self._host.address, slot, self._host.pool).call(
                ("TIME",)
            )  # Unless all is refused.
            log.warning("polling each model, which is slower than CLIENT TRACKING: %s", error)
            self.is_tracking = False

    def close(self) -> None:
        self._scans.clear()
        while self._channels:
            self._channels.popitem()[1].close()
