"""What the replicas of one worker share: connections, a thread, and a sense of how busy all are."""

import logging
import selectors
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from streamnb.errors import RedisRefused
from streamnb.service.settings import WorkerSettings
from streamnb.wire.address import Address
from streamnb.wire.channel import Channel, OwnChannel, SharedChannel
from streamnb.wire.keys import Keys
from streamnb.wire.link import Link, Pool
from streamnb.wire.url import Node

log = logging.getLogger("streamnb.service")

_UPKEEPS_PER_SECOND, _CHECKPOINTS_PER_SECOND = 50, 10
_UNKNOWN_MEMORY = 4 * 2**30


class Memory(NamedTuple):
    """A Redis node's, in bytes. `limit` is its `maxmemory`, or 0."""

    limit: int = 0
    used: int = 0
    machine: int = 0
    policy: str = ""

    @property
    def is_full(self) -> bool:
        return bool(self.limit) and self.used >= 0.99 * self.limit


class Host:
    def __init__(self, url: str, settings: WorkerSettings, is_shared: bool) -> None:
        """If `is_shared`, no model has connections of its own."""
        self.address, self.settings, self.is_shared = Address(url), settings, is_shared
        self.selector = selectors.DefaultSelector()
        self.executor = ThreadPoolExecutor(1, "checkpoints")
        self.pool: Pool = {}
        self.background_pool: Pool = {}
        self.models = 0
        self.awake: set[str] = set()
        """The models that are not resting."""
        self.remembering: set[str] = set()
        """The models that have predictions in Redis."""
        self.may_rest = False
        """Whether Redis tells of new entries, and the roster shows this worker's life."""
        self._memories: dict[Node, tuple[float, Memory]] = {}
        self._may_ask = True

    def link(self, keys: Keys) -> Link:
        return Link(self.address, keys.slot, self.pool)

    def channel(self, keys: Keys) -> Channel:
        if self.is_shared:
            return SharedChannel(self.link(keys))
        return OwnChannel(self.address, keys.slot, self.selector)

    def upkeep_seconds(self) -> float:
        """Many busy models share a bounded part of the worker's time."""
        spread = len(self.awake) / _UPKEEPS_PER_SECOND * self.may_rest
        return max(min(1.0, self.settings.checkpoint_seconds), spread)

    def checkpoint_seconds(self) -> float:
        spread = len(self.awake) / _CHECKPOINTS_PER_SECOND * self.is_shared
        return max(self.settings.checkpoint_seconds, spread)

    def prediction_bytes(self, memory: Memory) -> int:
        """One model's part of the quarter of Redis's memory that predictions may take."""
        whole = memory.limit or memory.machine or _UNKNOWN_MEMORY
        return whole // 4 // max(len(self.remembering), 1)

    def memory(self, link: Link) -> Memory:
        """At most a second old. Raises if the server is too old."""
        node = link.connect().node
        when, memory = self._memories.get(node, (None, Memory()))
        if self._may_ask and (when is None or time.monotonic() - when > 1):
            info = self._info(link, "memory")
            if when is None:
                version = self._info(link, "server").get("redis_version", "7")
                if int(version.partition(".")[0]) < 7:
                    raise RedisRefused(
                        f"Redis is version {version}; streamnb needs 7.0 or newer, or Valkey"
                    )
            sizes = (
                int(info.get(name, 0))
                for name in ("maxmemory", "used_memory", "total_system_memory")
            )
            limit, used, machine = sizes
            used -= int(info.get("mem_not_counted_for_evict", 0))
            memory = Memory(limit, used, machine, info.get("maxmemory_policy", ""))
            self._memories[node] = time.monotonic(), memory
        return memory

    def check_server(self, link: Link) -> None:
        """Refuse a server that may drop a model's keys without a word."""
        if (policy := self.memory(link).policy).startswith("allkeys"):
            raise RedisRefused(
                f"Redis has maxmemory-policy {policy}, which can evict the model and its log;"
                " set it to noeviction"
            )

    def _info(self, link: Link, section: str) -> dict[str, str]:
        try:
            report = link.call(("INFO", section)).decode() if self._may_ask else ""
        except RedisRefused as error:
            link.call(("TIME",))  # Unless that was the only thing refused.
            log.warning("cannot check maxmemory-policy, which must not be allkeys-*: %s", error)
            self._may_ask, report = False, ""
        return dict(line.partition(":")[::2] for line in report.splitlines())

    def close(self) -> None:
        self.executor.shutdown()
        for pool in (self.pool, self.background_pool):
            Link(self.address, pool=pool).close()
        self.selector.close()
