"""Hearing of new entries where Redis does not allow CLIENT TRACKING.

Each model gets a connection on which one read of all its streams waits. One read cannot serve many
models, as in a Cluster they are in different slots. Past `MOST_WATCHED`, models are polled.
"""

import time
from collections.abc import Collection, Iterator

from streamnb.errors import RedisRefused, RedisUnavailable
from streamnb.service.host import Host
from streamnb.wire.channel import OwnChannel
from streamnb.wire.keys import Keys

MOST_WATCHED = 500  # Well within the usual limit of 1,024 open files.

UNLIKELY = "?"
"""In place of a changed key: look, but do not take the model for busy unless it is."""

_BLOCK_SECONDS = 50  # Load balancers close a connection that is silent for a minute.
_OVERDUE_SECONDS = _BLOCK_SECONDS + 10
_RETRY_SECONDS = 0.2
_POLL_SECONDS = 0.01
_POLL_SECONDS_PER_MODEL = 0.001


class _Lookout:
    """Waits for the next entry of one model."""

    def __init__(self, host: Host, name: str) -> None:
        keys = Keys(name)
        streams = keys.events, keys.labels, keys.requests
        block = "BLOCK", 1000 * _BLOCK_SECONDS
        self._read = ("XREAD", "COUNT", 1, *block, "STREAMS", *streams, "$", "$", "$")
        self.channel = OwnChannel(host.address, keys.slot, host.selector)
        self.due = 0.0
        """When to start over, if nothing is heard until then."""

    def step(self, now: float) -> str | None:
        """Gives what to ring the model with, if it may have something new."""
        try:
            replies = self.channel.receive() or []
            if not replies and now >= self.due:
                self.channel.close()
            elif not replies:
                return None
            elif _is_the_time(replies[-1]):
                return UNLIKELY
            # What comes before the read is in place is missed. The reply to TIME shows that it is,
            # and so calls for one more look.
            self.channel.send(("TIME",), unawaited=self._read)
            self.due = now + _OVERDUE_SECONDS
        except (RedisUnavailable, RedisRefused):  # The replica meets the same, and says so.
            self.channel.close()
            self.due = now + _RETRY_SECONDS
            return ""
        has_entries = bool(replies) and replies[-1] is not None
        return "" if has_entries else None


def _is_the_time(reply: object) -> bool:
    return isinstance(reply, list) and isinstance(reply[0], bytes)


class Lookouts:
    """A lookout for each model of a worker."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._lookouts: dict[str, _Lookout] = {}
        self._polled: list[str] = []
        self._demotions = host.address.demotions
        self.due = 0.0
        """When `rung` must be called, even if no socket has anything."""
        self._poll_due = 0.0

    def rung(self, models: Collection[str]) -> Iterator[tuple[str, str]]:
        """Those of the models that may have something new, each with "" or `UNLIKELY`."""
        now = time.monotonic()
        if self._demotions != self._host.address.demotions:
            self._demotions = self._host.address.demotions
            self.close()
        if {*self._lookouts, *self._polled} != set(models):
            self._watch(models)
        for name, lookout in self._lookouts.items():
            needs_step = lookout.channel.readable or now >= lookout.due
            key = lookout.step(now) if needs_step else None
            if key is not None:
                yield name, key
        self.due = min((each.due for each in self._lookouts.values()), default=now + 1)
        if self._polled:
            if now >= self._poll_due:
                self._poll_due = now + _POLL_SECONDS + len(self._polled) * _POLL_SECONDS_PER_MODEL
                yield from ((name, "") for name in self._polled)
            self.due = min(self.due, self._poll_due)

    def _watch(self, models: Collection[str]) -> None:
        for name in self._lookouts.keys() - set(models):
            self._lookouts.pop(name).channel.close()
        self._polled = []
        for name in models:
            if name in self._lookouts:
                continue
            if len(self._lookouts) < MOST_WATCHED:
                self._lookouts[name] = _Lookout(self._host, name)
            else:
                self._polled.append(name)

    def close(self) -> None:
        """Hang up. The next `rung` connects again."""
        self._watch(())
