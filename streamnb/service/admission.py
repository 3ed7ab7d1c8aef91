"""Which of the names that match a worker's patterns become models, and which get its places.

A request alone creates nothing, as its name may be mistyped. It gets the answer of a model that has
learned nothing. And a model to which no event was ever sent gives its place to one that has events.
"""

import contextlib
import enum
import itertools
from collections.abc import Iterator

from streamnb.config import ModelConfig
from streamnb.errors import InvalidRow, RedisRefused, RedisUnavailable
from streamnb.fold.state import FoldState
from streamnb.service import requests
from streamnb.service.answerer import Answerer
from streamnb.service.host import Host, log
from streamnb.service.replica import Replica
from streamnb.wire.encoding import Entry
from streamnb.wire.keys import Keys
from streamnb.wire.scripts import script

_REQUESTS_PER_TURN = 256
_RECHECKS_PER_ROUND = 4


class Demand(enum.IntEnum):
    """What Redis holds under a name."""

    NOTHING = 0
    REQUESTS = 1
    """And no model."""
    BLANK_MODEL = 2
    """Which has requests or remembered predictions, but has never had an event."""
    EVENTS = 3


class Admission:
    """Adds replicas to a worker's, and takes them away."""

    def __init__(self, host: Host, replicas: dict[str, Replica]) -> None:
        self._host = host
        self._replicas = replicas
        self._blank = FoldState.new(host.settings.config or ModelConfig(), origin=0)
        self._without_events: set[str] = set()
        """The served models that had none when they were admitted."""
        self._undecided: set[str] = set()
        """Names to look at again in the next round."""
        self.unserved: dict[str, None] = {}
        """Models that need a place and have none, in the order in which to look at them again."""

    def consider(self, name: str) -> Replica | None:
        """Give the replica of a name that is not served yet, if it needs one and there is room."""
        try:
            demand = self._demand(name)
            if demand is Demand.REQUESTS and self._answer_as_blank(name):
                self._undecided.add(name)  # Until its stream is gone.
                demand = Demand.NOTHING
            has_place = demand is not Demand.NOTHING and self._make_room(demand)
        except (RedisUnavailable, RedisRefused):  # Even for a mistyped name, a replica says why.
            self._undecided.add(name)
            demand = Demand.BLANK_MODEL
            has_place = self._has_room()
        was_full = bool(self.unserved)
        self.unserved.pop(name, None)
        if has_place:
            if demand is not Demand.EVENTS:
                self._without_events.add(name)
            self._replicas[name] = Replica(self._host, name, is_found=True)
        elif demand is not Demand.NOTHING and len(self.unserved) < self._host.settings.max_models:
            if not was_full:
                log.error("not serving %s, nor any other new model, past --max-models", name)
            self.unserved[name] = None
        return self._replicas.get(name)

    def second_looks(self) -> Iterator[str]:
        """The names to `consider` again: one may have been deleted, or a place become free."""
        names = {*self._undecided, *itertools.islice(self.unserved, _RECHECKS_PER_ROUND)}
        self._undecided = set()
        return (name for name in names if name not in self._replicas)

    def dismiss(self, name: str, checkpoint: bool) -> None:
        """Stop serving a model."""
        self._without_events.discard(name)
        self._replicas.pop(name).close(checkpoint)

    def _demand(self, name: str) -> Demand:
        keys = Keys(name)
        return Demand(self._host.link(keys).call(script("demand", keys)))

    def _has_room(self) -> bool:
        return len(self._replicas) < self._host.settings.max_models

    def _make_room(self, demand: Demand) -> bool:
        while demand is Demand.EVENTS and self._without_events and not self._has_room():
            name = self._without_events.pop()
            if self._demand(name) is not Demand.EVENTS:
                self.dismiss(name, checkpoint=True)
                self._undecided.add(name)
        return self._has_room()

    def _answer_as_blank(self, name: str) -> bool:
        """Answer the requests to a model that does not exist, unless one of them needs it to."""
        keys = Keys(name)
        link = self._host.link(keys)
        entries = link.call(("XRANGE", keys.requests, "-", "+", "COUNT", _REQUESTS_PER_TURN))
        # Asked again, as an event that came before one of these must be in its answer.
        if any(map(self._needs_model, entries)) or link.call(("EXISTS", keys.events, keys.meta)):
            return False
        answerer = Answerer(keys, self._host.settings.name, self._host.channel(keys), link)
        answerer.clock_offset = self._host.clock_offset
        answerer.answer_now(self._blank, entries)
        return True

    def _needs_model(self, entry: Entry) -> bool:
        _, flat = entry
        with contextlib.suppress(InvalidRow):
            question, fields = requests.read(flat, self._blank.config.limits.event_bytes)
            is_remembered = getattr(question, "id", None) is not None
            return is_remembered or bool(question.after) or b"ask" in (fields or {})
        return False
