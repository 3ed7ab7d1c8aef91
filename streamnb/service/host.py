"""What the replicas of one worker share: connections, a thread, and a sense of how busy all are."""

import logging
import selectors
import time
from concurrent.futures import ThreadPoolExecutor

from streamnb.errors import RedisRefused
from streamnb.service.settings import WorkerSettings
from streamnb.wire.address import Address
from streamnb.wire.channel import Channel, OwnChannel, SharedChannel
from streamnb.wire.facts import RedisFacts
from streamnb.wire.keys import ROSTER, Keys
from streamnb.wire.link import Link, Pool
from streamnb.wire.memory import Memory, info_fields
from streamnb.wire.scripts import script
from streamnb.wire.url import Node

log = logging.getLogger("streamnb.service")

_UPKEEPS_PER_SECOND = 50
_CHECKPOINTS_PER_SECOND = 10
_UNKNOWN_MEMORY = 4 * 2**30


class Host:
    """Gives replicas their connections, and their shares of time and of Redis's memory."""

    def __init__(self, url: str, settings: WorkerSettings, is_shared: bool) -> None:
        """If `is_shared`, no model has connections of its own."""
        self.address = Address(url, settings.credential_provider)
        self.settings = settings
        self.is_shared = is_shared
        self.selector = selectors.DefaultSelector()
        self.executor = ThreadPoolExecutor(1, "checkpoints")
        self.pool: Pool = {}
        self.background_pool: Pool = {}
        """The connections of the executor's thread."""
        self.models = 0
        self.active_models: set[str] = set()
        """The models that get their upkeep at the usual rate, because they are not idle."""
        self.models_with_predictions: set[str] = set()
        """The models that have remembered predictions in Redis."""
        self.may_leave_idle_models = False
        """True while the worker is on the roster, where one heartbeat speaks for all its models."""
        self.clock_offset = 0.0
        """Redis's clock less ours, in seconds, as the roster last showed it."""
        self._memories: dict[Node, tuple[float, Memory]] = {}
        self._may_ask_info = True

    def link(self, keys: Keys) -> Link:
        """A link for a model's commands that are answered at once, on the shared connections."""
        return Link(self.address, keys.slot, self.pool)

    def roster(self) -> list[str]:
        """The names of the live workers of many models, or none if this user may not see them."""
        try:
            return list(RedisFacts(self.link(ROSTER).call(script("facts", ROSTER))).workers)
        except RedisRefused:
            return []

    def channel(self, keys: Keys) -> Channel:
        """A way to wait for the entries of one of a model's streams."""
        if self.is_shared:
            return SharedChannel(self.link(keys))
        return OwnChannel(self.address, keys.slot, self.selector)

    def upkeep_seconds(self) -> float:
        """The time between a model's upkeeps. Many busy ones share a bounded rate."""
        seconds = min(1.0, self.settings.checkpoint_seconds)
        if self.may_leave_idle_models:
            return max(seconds, len(self.active_models) / _UPKEEPS_PER_SECOND)
        return seconds

    def checkpoint_seconds(self) -> float:
        """The time between a model's checkpoints. Many busy ones share a bounded rate."""
        seconds = self.settings.checkpoint_seconds
        if self.is_shared:
            return max(seconds, len(self.active_models) / _CHECKPOINTS_PER_SECOND)
        return seconds

    def prediction_bytes(self, memory: Memory) -> int:
        """One model's part of the quarter of Redis's memory that predictions may take."""
        whole = memory.limit or memory.machine or _UNKNOWN_MEMORY
        return whole // 4 // max(len(self.models_with_predictions), 1)

    def memory(self, link: Link) -> Memory:
        """That of the link's node, at most a second old. Raises if the server is too old."""
        node = link.connect().node
        asked_at, memory = self._memories.get(node, (None, Memory()))
        is_fresh = asked_at is not None and time.monotonic() - asked_at <= 1
        if is_fresh or not self._may_ask_info:
            return memory
        info = self._info(link, "memory")
        if asked_at is None:
            self._check_version(link)
        memory = Memory.from_info(info)
        self._memories[node] = time.monotonic(), memory
        return memory

    def _check_version(self, link: Link) -> None:
        version = self._info(link, "server").get("redis_version", "7")
        major, _, _ = version.partition(".")
        if int(major) < 7:
            raise RedisRefused(
                f"Redis is version {version}; streamnb needs 7.0 or newer, or Valkey"
            )

    def check_server(self, link: Link) -> None:
        """Refuse a server that may drop a model's keys without a word."""
        policy = self.memory(link).policy
        if policy.startswith("allkeys"):
            raise RedisRefused(
                f"Redis has maxmemory-policy {policy}, which can evict the model and its log;"
                " set it to noeviction"
            )

    def _info(self, link: Link, section: str) -> dict[str, str]:
        """A section of INFO, or nothing if an ACL denies that command."""
        if not self._may_ask_info:
            return {}
        try:
            return info_fields(link.call(("INFO", section)))
        except RedisRefused as error:
            link.call(("TIME",))  # If Redis refuses everything, this raises instead.
            log.warning("cannot check maxmemory-policy, which must not be allkeys-*: %s", error)
            self._may_ask_info = False
            return {}

    def close(self) -> None:
        """Wait for the background jobs, and close the shared connections."""
        self.executor.shutdown()
        for pool in (self.pool, self.background_pool):
            Link(self.address, pool=pool).close()
        self.selector.close()
