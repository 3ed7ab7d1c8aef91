"""What keeps a replica from learning or storing, as `health`, `status` and Prometheus show it."""

import math
import time

LEARNING = "learning"
CHECKPOINT = "checkpoint"
SNAPSHOT = "snapshot"
MEMORY = "memory"
UPGRADE = "upgrade"
CAUSES = (LEARNING, CHECKPOINT, SNAPSHOT, MEMORY, UPGRADE)

_QUIET_SECONDS = 10


class Troubles(dict[str, str]):
    """A sentence for each of the `CAUSES` that is wrong now. Whoever adds one also removes it."""

    _warned_at = -math.inf

    @property
    def is_stalled(self) -> bool:
        """Whether something that lasts keeps the replica from following the log."""
        return LEARNING in self or UPGRADE in self

    def may_warn(self) -> bool:
        """True once every few seconds, so that the log stays short however much goes wrong."""
        if time.monotonic() - self._warned_at < _QUIET_SECONDS:
            return False
        self._warned_at = time.monotonic()
        return True
