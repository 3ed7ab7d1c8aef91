"""Hearing which of many models has something new, on one connection to each Redis node.

A blocked read for each model would take too many connections. Instead, Redis announces every key
that changes under a prefix, as it would to a client that caches them (CLIENT TRACKING). Where it
will not, `lookouts.py` stands in.
"""

import fnmatch
import os
import re
import time
from collections.abc import Collection, Iterator, Sequence

from streamnb.errors import RedisRefused, RedisUnavailable
from streamnb.service.host import Host, log
from streamnb.service.lookouts import Lookouts
from streamnb.wire import catalog
from streamnb.wire.channel import OwnChannel
from streamnb.wire.keys import is_pattern
from streamnb.wire.link import Link
from streamnb.wire.url import Node

ALL = "*"
"""Rung in place of a model when any may have something."""

Ring = tuple[str, str]
"""A model, and which of its keys has changed, or "" if any may have."""

_SECONDS_PER_PAGE = 0.1  # Of a scan that is repeated for ever, since nothing tells of new models.


class Doorbell:
    """Tells a worker which models to look at, and finds those that match its patterns."""

    def __init__(self, host: Host, names: Sequence[str]) -> None:
        self._host = host
        self._patterns = list(filter(is_pattern, names))
        before_wildcards = [re.split(r"[*?\[]", name)[0] for name in names]
        self._prefix = "snb:{" + os.path.commonprefix(before_wildcards)  # noqa: RUF071
        self._channels: dict[Node | None, OwnChannel] = {}
        self._scans: list[Iterator[set[Ring]]] = []
        self._connect_due = 0.0
        self._page_due = 0.0
        self._lookouts = Lookouts(host)
        self.is_tracking = True
        """False once Redis has refused CLIENT TRACKING."""

    def matches(self, model: str) -> bool:
        """Whether one of the worker's patterns covers that model."""
        return any(fnmatch.fnmatchcase(model, pattern) for pattern in self._patterns)

    def idle_seconds(self) -> float:
        """How long the worker may wait for a socket before it calls `rings` again."""
        due = self._page_due if self._scans else self._connect_due
        if not self.is_tracking:
            due = min(due, self._lookouts.due)
        return max(due - time.monotonic(), 0.0)

    def rings(self, models: Collection[str]) -> list[Ring]:
        """What has changed since the last call, among these models and any new ones."""
        found: list[Ring] = []
        try:
            for channel in self._channels.values():
                found += _announced(channel)
            now = time.monotonic()
            if now >= self._connect_due:
                self._connect_due = now + 1
                found += self._connect()
            if not self.is_tracking:
                found += self._lookouts.rung(models)
            # One page at a time, so that requests do not wait for a whole scan.
            if self._scans and now >= self._page_due:
                self._page_due = now if self.is_tracking else now + _SECONDS_PER_PAGE
                found += ((name, "") for name in self._next_page() if name not in models)
        except (RedisUnavailable, RedisRefused):  # The replicas meet the same, and say so.
            self.close()
            self._connect_due = time.monotonic() + 0.2
        return found

    def _next_page(self) -> set[str]:
        page = next(self._scans[0], None)
        if page is None:
            del self._scans[0]
        return {name for name, _ in page or ()}

    def _connect(self) -> list[Ring]:
        """Listen on every primary, and look for what came while nobody did."""
        host = self._host
        found: list[Ring] = []
        is_scanning = bool(self._scans)
        primaries = host.address.primaries()
        for node in self._channels.keys() - primaries.keys():
            self._channels.pop(node).close()
        for node, slot in primaries.items():
            channel = self._channels.get(node)
            if channel:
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
            # If Redis refuses everything, as for a wrong password, this raises instead.
            Link(self._host.address, slot, self._host.pool).call(("TIME",))
            log.warning("using a connection for each model, for lack of CLIENT TRACKING: %s", error)
            self.is_tracking = False

    def close(self) -> None:
        """Stop listening. The next `rings` connects again."""
        self._scans.clear()
        self._lookouts.close()
        while self._channels:
            _, channel = self._channels.popitem()
            channel.close()


def _announced(channel: OwnChannel) -> Iterator[Ring]:
    """The changed keys that Redis has pushed on a tracking connection."""
    for reply in channel.receive() or ():
        is_announcement = type(reply) is not bytes and reply[:1] == [b"invalidate"]
        if not is_announcement:
            continue
        keys = reply[1]
        if keys:
            yield from filter(None, map(catalog.model_of, keys))
        else:  # The database was flushed.
            yield ALL, ""
