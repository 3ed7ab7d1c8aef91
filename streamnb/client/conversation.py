"""The protocol's building blocks, without I/O.

An operation is a generator that yields commands to send or seconds to pause, and gets the replies.
`Client` and `AsyncClient` each drive them. Every step is safe to send twice, and is sent again
when the connection breaks.
"""

import itertools
import secrets
import time
from collections.abc import Generator
from typing import Any, TypeAlias, TypeVar

import msgspec

from streamnb.errors import InvalidConfig, InvalidRow, NoWorker, RedisUnavailable, RequestFailed
from streamnb.wire.address import Address, NotReady
from streamnb.wire.encoding import dumps
from streamnb.wire.facts import RedisFacts
from streamnb.wire.keys import Keys
from streamnb.wire.link import Command
from streamnb.wire.scripts import script

T = TypeVar("T")
Step: TypeAlias = list[Command] | float
Steps: TypeAlias = Generator[Step, Any, T]

BLOCK_SECONDS = 1.0


class Target:
    """What all of a client's connections share."""

    def __init__(self, url: str, model: str, timeout: float) -> None:
        if not 0 < timeout <= 3600:
            raise InvalidConfig(
                f"the timeout must be above 0 and at most 3600 seconds, not {timeout}"
            )
        self.address, self.keys, self.timeout = Address(url), Keys(model), timeout
        self.reached = False

    @property
    def patience(self) -> float:
        """How long one reply may take."""
        return self.timeout + BLOCK_SECONDS

    def pause_after(self, error: RedisUnavailable, since: float) -> float:
        """The seconds to wait before sending a failed step again. Raises when time is up."""
        self.reached |= isinstance(error, NotReady)
        waited = time.monotonic() - since
        # A server that was never there is a wrong URL more often than an outage.
        if waited >= self.timeout or not (self.reached or self.address.service):
            raise error
        return min(0.5, waited / 2 + 0.001)


class Conversation:
    """One connection's side of the protocol. One operation uses it at a time."""

    def __init__(self, target: Target) -> None:
        self.target, self.keys, self.timeout = target, target.keys, target.timeout
        self.producer = secrets.token_hex(8)
        self._numbers = itertools.count(1)

    def stamp(self) -> Command:
        """Fields by which the fold tells a retry from a new entry."""
        return "producer", self.producer, "seq", next(self._numbers)

    def call(self, command: Command) -> Steps[Any]:
        return (yield [command])[0]

    def run(self, name: str, *arguments: str | bytes | int | float) -> Steps[Any]:
        return (yield [script(name, self.keys, *arguments)])[0]

    def facts(self) -> Steps[RedisFacts]:
        return RedisFacts((yield from self.run("facts")))

    def request(
        self, message: dict[str, Any], *fields: str | bytes, timeout: float | None = None
    ) -> Steps[bytes]:
        """Send a request and wait for its reply. Each has its own list, so none goes astray."""
        timeout = timeout or self.timeout
        token = f"{self.producer}.{next(self._numbers)}"
        message["reply"], message["timeout"] = token, timeout
        keys, deadline = self.keys, time.monotonic() + timeout + 0.25
        block = min(BLOCK_SECONDS, timeout + 0.25)
        send: Command = ("XADD", keys.requests, "*", "json", dumps(message), *fields)
        entry, found = yield [send, ("BLPOP", keys.replies + token, block)]
        while not found and (left := deadline - time.monotonic()) > 0:
            pop: Command = ("BLPOP", keys.replies + token, min(BLOCK_SECONDS, max(left, 0.01)))
            # A request that is gone with no reply was lost in a failover, or its reply was.
            waiting, found = yield [("XRANGE", keys.requests, entry, entry), pop]
            if not found and not waiting and time.monotonic() < deadline:
                entry, found = yield [send, pop]
        if not found:
            yield [("XDEL", keys.requests, entry)]
            raise self.no_worker((yield from self.facts()))
        reply: bytes = found[1]
        if reply.startswith(b'{"error":'):
            error = msgspec.json.decode(reply)["error"]
            if error["code"] == "bad_row":
                raise InvalidRow(error.get("reason", error["message"]), error.get("row"))
            raise RequestFailed(error["message"], error["code"])
        return reply

    def ask(self, what: str, after: str | None, timeout: float | None = None) -> Steps[Any]:
        return msgspec.json.decode(
            (yield from self.request({"after": after}, "ask", what, timeout=timeout))
        )

    def no_worker(self, facts: RedisFacts) -> NoWorker:
        model, address = self.keys.model, self.target.address
        if facts.workers:
            return NoWorker(
                f"no worker for model {model!r} answered in time; `streamnb status` shows the load"
            )
        return NoWorker(
            f"no worker is serving model {model!r} at {address};"
            f" start one with `streamnb worker --model {model}`"
        )
