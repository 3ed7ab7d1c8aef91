"""Loading a model's state from Redis and following its log. Nothing here writes to Redis."""

import math
import time
from collections.abc import Iterator

from streamnb.errors import InvalidSnapshot, NewerSnapshot
from streamnb.fold.apply import fold
from streamnb.fold.state import State
from streamnb.model import container
from streamnb.service.logs import ModelLog
from streamnb.wire import parts
from streamnb.wire.channel import Channel
from streamnb.wire.encoding import Entry, paired
from streamnb.wire.facts import RedisFacts
from streamnb.wire.keys import START, Keys
from streamnb.wire.link import Command, Link
from streamnb.wire.scripts import script

_MOST_ENTRIES = 512
_READ_BYTES = 4 * 2**20
# One step's share of the fold. Requests wait for at most one step.
_STEP_ENTRIES, _STEP_BYTES = 100, 2**16


class OutOfStep(Exception):
    """The log no longer goes on from the cursor, or another replica has forked."""


class NoGoodCheckpoint(InvalidSnapshot):
    pass


class Reader:
    def __init__(self, keys: Keys, link: Link, channel: Channel, reads_labels: bool = True) -> None:
        self.keys, self.link, self.channel = keys, link, channel
        self.log = ModelLog(keys.model)
        self.state: State | None = None
        self.lineage = ""
        self.queue: list[Entry] = []
        """Read and not yet folded."""
        self._last_folded: Entry | None = None
        self._count = self._asked = 16
        self._labels = (keys.labels,) * reads_labels
        self.reached_end_at = -math.inf
        """When a read last brought all that the log had."""

    def facts(self, state: State | None) -> RedisFacts:
        cursor = (state.progress.position, state.progress.consumed) if state else ()
        return RedisFacts(self.link.call(script("facts", self.keys, *cursor)))

    def is_in_step(self, facts: RedisFacts) -> bool:
        if not self.state or facts.lineage != self.lineage:
            return False
        return facts.verdict == "intact" and not facts.missing_after(self.state.progress.consumed)

    def was_rewritten(self) -> bool:
        """A new primary whose clock is behind can give a lost entry's id to another."""
        if not (entry := self._last_folded) or entry[1][0] == b"restore":
            return False
        found = self.link.call(("XRANGE", self.keys.events, entry[0], entry[0]))
        return bool(found) and paired(found[0][1]) != paired(entry[1])

    def load(self, facts: RedisFacts) -> bool:
        """Take up the newest good checkpoint, if the model has any. True if it had to fall back."""
        faults, damaged = [], False
        for name, command in self._checkpoints():
            try:
                if (data := self.link.perform(parts.fetch(self.keys, command))) is None:
                    faults.append(f"{name} is missing")
                    continue
                self.state = state = State.from_contents(container.unpack(data))
            except NewerSnapshot:
                raise  # An old worker must not replace a newer one's work.
            except InvalidSnapshot as error:
                faults, damaged = [*faults, f"{name} is damaged ({error})"], True
                continue
            self.lineage = facts.lineage
            if faults:
                self.log.warning("%s; falling back to %s", "; ".join(faults), name)
            self.log.info(
                "loaded %d learned rows at %s", state.model.learned, state.progress.position
            )
            return bool(faults)
        if damaged or (facts.origin and self.facts(None).origin):
            raise NoGoodCheckpoint(
                f"model {self.keys.model!r} has no good checkpoint: {'; '.join(faults)}"
            )
        return False

    def _checkpoints(self) -> Iterator[tuple[str, Command]]:
        yield "the newest checkpoint", ("GET", self.keys.key("snapshot"))
        yield "the previous checkpoint", ("GET", self.keys.key("previous"))
        for each in self.link.call(("ZREVRANGE", self.keys.key("history"), 0, -1)):
            yield f"snapshot {each.decode()}", ("HGET", self.keys.key("snapshots"), each)

    def stop(self) -> None:
        self.channel.close()
        self.queue = []

    def receive(self) -> list[Entry]:
        """Take in what the last read brought. Gives the labels that wait to join the log."""
        if not (replies := self.channel.receive()):
            return []
        streams, intact = replies[-2:]
        if not intact:
            raise OutOfStep
        found = {name.decode(): entries for name, entries in streams or ()}
        if len(found.get(self.keys.events, ())) < self._asked:
            self.reached_end_at = time.monotonic()
        if found:
            entries = found.get(self.keys.events, [])
            if len(entries) >= self._asked:
                self.channel.wake()
            for _, flat in entries:
                if flat[0] == b"restore":
                    flat[1] = self.link.perform(parts.assemble(self.keys, flat[1]))
            sample = sum(len(value) for _, flat in entries[:1] + entries[-1:] for value in flat)
            self._count = min(_MOST_ENTRIES, 4 * self._count, 1 + 2 * _READ_BYTES // (sample + 1))
            self.queue += entries
        return list(found.get(self.keys.labels, ()))

    def step(self, state: State) -> None:
        """Fold a little, and keep one read on its way meanwhile."""
        self.keep_reading(state)
        self.fold_some(state)

    def keep_reading(self, state: State) -> None:
        if (
            not self.channel.expected
            and self.channel.is_worth_reading
            and len(self.queue) <= self._count
        ):
            self.read_on(state)

    def fold_some(self, state: State, most: int = _STEP_ENTRIES) -> None:
        count = size = 0
        for _, flat in self.queue[:most]:
            count += 1
            size += len(flat[1]) if len(flat) == 2 else sum(map(len, flat))
            if size > _STEP_BYTES:
                break
        if count:
            entries, self.queue = self.queue[:count], self.queue[count:]
            self.state = None  # If the fold raises, it stays so, and is loaded anew.
            fold(state, entries)
            self.state, self._last_folded = state, entries[-1]

    def read_on(self, state: State) -> None:
        keys, cursor = self.keys, self.queue[-1][0] if self.queue else state.progress.position
        streams = "STREAMS", keys.events, *self._labels, cursor, *(START,) * len(self._labels)
        self._asked = self._count
        self.channel.read(
            ("XREAD", "COUNT", self._count, *self.channel.block, *streams),
            # XREAD skips trimmed entries in silence. If the cursor is still there, it did not.
            script("check", keys, self.lineage, cursor, state.progress.consumed + len(self.queue)),
        )
