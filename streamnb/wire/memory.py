"""How much memory a Redis node has, and how much of it a model's log may take."""

from typing import NamedTuple, Self

_LOG_BYTES = 16 * 2**20


def info_fields(report: bytes) -> dict[str, str]:
    """The names and values in a reply to INFO."""
    lines = (line.partition(":") for line in report.decode().splitlines())
    return {name: value for name, _, value in lines}


class Memory(NamedTuple):
    """A Redis node's, in bytes. `limit` is its `maxmemory`, or 0 if it has none or will not say."""

    limit: int = 0
    used: int = 0
    machine: int = 0
    policy: str = ""

    @classmethod
    def from_info(cls, info: dict[str, str]) -> Self:
        """From the fields of INFO's memory section."""
        return cls(
            limit=int(info.get("maxmemory", 0)),
            used=int(info.get("used_memory", 0)) - int(info.get("mem_not_counted_for_evict", 0)),
            machine=int(info.get("total_system_memory", 0)),
            policy=info.get("maxmemory_policy", ""),
        )

    @property
    def is_full(self) -> bool:
        """Whether Redis is so near its limit that it refuses writes."""
        return bool(self.limit) and self.used >= 0.99 * self.limit

    def log_per_checkpoint(self, checkpoint_bytes: int) -> int:
        """The bytes of log after which a checkpoint is due, however young the last one is."""
        worthwhile = max(_LOG_BYTES, 2 * checkpoint_bytes)
        return min(worthwhile, self.limit // 16 or worthwhile)

    def room_in_log(self, checkpoint_bytes: int) -> int:
        """The bytes of batches that may await a checkpoint before producers pause."""
        return 3 * self.log_per_checkpoint(checkpoint_bytes)
