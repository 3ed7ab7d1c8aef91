"""The protocol's building blocks, without I/O.

An operation is a generator that yields commands to send or seconds to pause, and gets the replies.
Its first parameter, `c`, is a `Conversation`. `driver.py` carries it out for both clients. Every
step is safe to send twice, and is sent again when the connection breaks.
"""

import fnmatch
import itertools
import secrets
import time
from collections.abc import Generator, Iterable
from typing import Any, TypeAlias, TypeVar

import msgspec

from streamnb.errors import InvalidConfig, InvalidRow, NoWorker, RequestFailed
from streamnb.wire.address import Address
from streamnb.wire.encoding import dumps
from streamnb.wire.facts import RedisFacts
from streamnb.wire.keys import ROSTER, Keys
from streamnb.wire.link import Command
from streamnb.wire.scripts import script

T = TypeVar("T")
Step: TypeAlias = list[Command] | float
"""Commands to send in one round trip, or seconds to pause."""
Steps: TypeAlias = Generator[Step, Any, T]

BLOCK_SECONDS = 1.0
"""The longest that one command waits for a reply list."""

_GRACE_SECONDS = 0.25  # For a reply that a worker sends right at the deadline.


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
        self.keys = keys
        """Those whose node gets the commands, if not the model's."""
        self.when_full = when_full
        """What to send instead, if Redis is out of memory."""
        self.is_optional = is_optional
        """Whether a refusal gives no replies, rather than an error."""


class Target:
    """What all of a client's connections share."""

    def __init__(self, url: str, model: str, timeout: float, credentials: Any = None) -> None:
        if not 0 < timeout <= 3600:
            raise InvalidConfig(
                f"the timeout must be above 0 and at most 3600 seconds, not {timeout}"
            )
        self.address = Address(url, credentials)
        self.keys = Keys(model)
        self.timeout = timeout
        self.patience = timeout + BLOCK_SECONDS
        """How long one reply may take."""
        self.was_reached = False
        """Whether Redis has ever answered."""


class Conversation:
    """One connection's side of the protocol. One operation uses it at a time."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.keys = target.keys
        self.timeout = target.timeout
        self.producer = secrets.token_hex(8)
        self._numbers = itertools.count(1)

    def stamp(self) -> Command:
        """Fields by which the fold tells a retry from a new entry."""
        return "producer", self.producer, "seq", next(self._numbers)

    def call(self, command: Command) -> Steps[Any]:
        """Send one command and give its reply."""
        (reply,) = yield [command]
        return reply

    def run(self, name: str, *arguments: Any, more_keys: Iterable[str] = ()) -> Steps[Any]:
        """Run one of the Lua scripts on the model's keys, and give its reply."""
        (reply,) = yield [script(name, self.keys, *arguments, more_keys=more_keys)]
        return reply

    def facts(self, *cursor: Any) -> Steps[RedisFacts]:
        """What Redis holds about the model. A cursor is a position and the entries up to it."""
        reply = yield from self.run("facts", *cursor)
        return (yield from self._with_roster(reply))

    def facts_if_allowed(self) -> Steps[RedisFacts | None]:
        """The facts, or None for a user who may only learn and predict, and so runs no scripts."""
        replies = yield Special([script("facts", self.keys)], is_optional=True)
        if not replies:
            return None
        return (yield from self._with_roster(replies[0]))

    def roster(self) -> Steps[dict[str, Any]]:
        """The reports of the live workers of many models."""
        replies = yield Special([script("facts", ROSTER)], ROSTER, is_optional=True)
        return RedisFacts(replies[0]).workers if replies else {}

    def is_on_roster(self) -> Steps[bool]:
        """Whether a live worker of many models serves this one, or will once it exists."""
        reports = yield from self.roster()
        served = (name for report in reports.values() for name in report["models"])
        return any(fnmatch.fnmatchcase(self.keys.model, name) for name in served)

    def _with_roster(self, reply: list[Any]) -> Steps[RedisFacts]:
        facts = RedisFacts(reply)
        if facts.needs_roster:
            facts.roster = yield from self.roster()
        return facts

    def request(
        self,
        message: dict[str, Any],
        *fields: str | bytes,
        timeout: float | None = None,
        even_if_full: bool = False,
    ) -> Steps[bytes]:
        """Send a request and wait for its reply. Each has its own list, so none goes astray.

        `fields` go into the entry beside the message. Questions about the model, unlike
        predictions, are sent `even_if_full`, as they are how a user finds out what is wrong.
        """
        timeout = timeout or self.timeout
        token = f"{self.producer}.{next(self._numbers)}"
        message["reply"] = token
        message["timeout"] = timeout
        requests = self.keys.requests
        reply_list = self.keys.replies + token
        deadline = time.monotonic() + timeout + _GRACE_SECONDS
        entry = ("json", dumps(message), *fields)

        pop: Command = ("BLPOP", reply_list, min(BLOCK_SECONDS, timeout + _GRACE_SECONDS))
        entry_id, popped = yield self._asking(entry, pop, even_if_full)
        while not popped:
            seconds_left = deadline - time.monotonic()
            if seconds_left <= 0:
                yield [("XDEL", requests, entry_id)]
                facts = yield from self.facts_if_allowed()
                raise self.no_worker(facts)
            pop = ("BLPOP", reply_list, min(BLOCK_SECONDS, max(seconds_left, 0.01)))
            still_waiting, popped = yield [("XRANGE", requests, entry_id, entry_id), pop]
            # A request that is gone with no reply was lost in a failover, or its reply was.
            was_lost = not popped and not still_waiting
            if was_lost and time.monotonic() < deadline:
                entry_id, popped = yield self._asking(entry, pop, even_if_full)
        reply: bytes = popped[1]
        if reply.startswith(b'{"error":'):
            raise _error_in(reply)
        return reply

    def _asking(self, entry: Command, pop: Command, even_if_full: bool) -> list[Command]:
        step = [("XADD", self.keys.requests, "*", *entry), pop]
        if even_if_full:
            return Special(step, when_full=[script("ask", self.keys, *entry), pop])
        return step

    def ask(
        self, what: str, after: str | None, timeout: float | None = None, *fields: str
    ) -> Steps[Any]:
        """Ask a worker for its "position", its "status" or a "checkpoint", once it has `after`."""
        reply = yield from self.request(
            {"after": after}, "ask", what, *fields, timeout=timeout, even_if_full=True
        )
        return msgspec.json.decode(reply)

    def no_worker(self, facts: RedisFacts | None) -> NoWorker:
        """The error for a request that nobody answered, with the reason if the facts show it."""
        model = self.keys.model
        workers = facts.workers if facts else {}
        if not workers:
            return NoWorker(
                f"no worker is serving model {model!r} at {self.target.address};"
                f" start one with `streamnb worker --model {model}`"
            )
        for report in workers.values():
            for trouble in report.get("troubles", {}).values():
                return NoWorker(
                    f"no worker for model {model!r} answered in time, and one says: {trouble}"
                )
        return NoWorker(
            f"no worker for model {model!r} answered in time; `streamnb status` shows the load"
        )


def _error_in(reply: bytes) -> InvalidRow | RequestFailed:
    error = msgspec.json.decode(reply)["error"]
    if error["code"] == "bad_row":
        return InvalidRow(error.get("reason", error["message"]), error.get("row"))
    return RequestFailed(error["message"], error["code"])
