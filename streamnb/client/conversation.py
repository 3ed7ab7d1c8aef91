"""The protocol's building blocks, without I/O.

An operation is a generator that yields commands to send or seconds to pause, and gets the replies.
`Client` and `AsyncClient` each drive them. Every step is safe to send twice, and is sent again
when the connection breaks.
"""

import itertools
import secrets
import time
from collections.abc import Generator, Iterable
from typing import Any, TypeAlias, TypeVar

import msgspec

from streamnb.errors import (
    InvalidConfig,
    InvalidRow,
    NoWorker,
    RedisRefused,
    RedisUnavailable,
    RequestFailed,
)
from streamnb.wire.address import Address
from streamnb.wire.encoding import dumps
from streamnb.wire.facts import RedisFacts
from streamnb.wire.keys import ROSTER, Keys
from streamnb.wire.link import Command
from streamnb.wire.scripts import script
from streamnb.wire.url import Full, NotReady

T = TypeVar("T")
Step: TypeAlias = list[Command] | float
Steps: TypeAlias = Generator[Step, Any, T]

BLOCK_SECONDS = 1.0


class Special(list[Command]):
    """A step that is not just sent to the model's node."""

    def __init__(
        self,
        commands: list[Command],
        keys: Keys | None = None,
        when_full: list[Command] | None = None,
        is_optional: bool = False,
    ) -> None:
        super().__init__(commands)
        self.keys, self.when_full, self.is_optional = keys, when_full, is_optional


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

    def slot_of(self, step: list[Command]) -> int:
        return self.keys.slot if type(step) is list else (step.keys or self.keys).slot  # type: ignore[attr-defined]

    def retry(
        self, step: list[Command], error: BaseException, since: float
    ) -> tuple[list[Command], float]:
        """What to send after a failed step, if anything, and after how many seconds. Or raises."""
        if isinstance(step, Special):
            if isinstance(error, Full) and step.when_full:
                return step.when_full, 0.0
            if isinstance(error, RedisRefused) and step.is_optional:
                return [], 0.0
        if not isinstance(error, RedisUnavailable):
            raise error
        self.reached |= isinstance(error, NotReady)
        waited = time.monotonic() - since
        # A server that was never there is a wrong URL more often than an outage.
        if waited >= self.timeout or not (self.reached or self.address.service):
            raise error
        return step, min(0.5, waited / 2 + 0.001)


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

    def run(self, name: str, *arguments: Any, more_keys: Iterable[str] = ()) -> Steps[Any]:
        return (yield [script(name, self.keys, *arguments, more_keys=more_keys)])[0]

    def facts(self, *cursor: Any) -> Steps[RedisFacts]:
        return (yield from self._with_roster((yield from self.run("facts", *cursor))))

    def facts_if_allowed(self) -> Steps[RedisFacts | None]:
        """A user who may only learn and predict cannot run scripts."""
        replies = yield Special([script("facts", self.keys)], is_optional=True)
        return (yield from self._with_roster(replies[0])) if replies else None

    def roster(self) -> Steps[dict[str, Any]]:
        """The reports of the live workers of many models."""
        replies = yield Special([script("facts", ROSTER)], ROSTER, is_optional=True)
        return RedisFacts(replies[0]).workers if replies else {}

    def _with_roster(self, reply: list[Any]) -> Steps[RedisFacts]:
        if (facts := RedisFacts(reply)).needs_roster:
            facts.roster = yield from self.roster()
        return facts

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
        entry, found = yield self._asking(send, ("BLPOP", keys.replies + token, block))
        while not found and (left := deadline - time.monotonic()) > 0:
            pop: Command = ("BLPOP", keys.replies + token, min(BLOCK_SECONDS, max(left, 0.01)))
            # A request that is gone with no reply was lost in a failover, or its reply was.
            waiting, found = yield [("XRANGE", keys.requests, entry, entry), pop]
            if not found and not waiting and time.monotonic() < deadline:
                entry, found = yield self._asking(send, pop)
        if not found:
            yield [("XDEL", keys.requests, entry)]
            raise self.no_worker((yield from self.facts_if_allowed()))
        reply: bytes = found[1]
        if reply.startswith(b'{"error":'):
            error = msgspec.json.decode(reply)["error"]
            if error["code"] == "bad_row":
                raise InvalidRow(error.get("reason", error["message"]), error.get("row"))
            raise RequestFailed(error["message"], error["code"])
        return reply

    def _asking(self, send: Command, pop: Command) -> list[Command]:
        """Questions about the model, unlike predictions, go even to a full Redis."""
        if send[5:6] != ("ask",):
            return [send, pop]
        return Special([send, pop], when_full=[script("ask", self.keys, *send[3:]), pop])

    def ask(self, what: str, after: str | None, timeout: float | None = None) -> Steps[Any]:
        return msgspec.json.decode(
            (yield from self.request({"after": after}, "ask", what, timeout=timeout))
        )

    def no_worker(self, facts: RedisFacts | None) -> NoWorker:
        model, address = self.keys.model, self.target.address
        for report in facts.workers.values() if facts else ():
            for trouble in report.get("troubles", {}).values():
                return NoWorker(
                    f"no worker for model {model!r} answered in time, and one says: {trouble}"
                )
        if facts and facts.workers:
            return NoWorker(
                f"no worker for model {model!r} answered in time; `streamnb status` shows the load"
            )
        return NoWorker(
            f"no worker is serving model {model!r} at {address};"
            f" start one with `streamnb worker --model {model}`"
        )
