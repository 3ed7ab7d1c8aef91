"""Loading a model's state from Redis and following its log. Nothing here writes to Redis."""

import math
import time
from collections.abc import Callable, Iterator

from streamnb.errors import InvalidSnapshot, NewerSnapshot
from streamnb.fold.apply import fold
from streamnb.fold.state import FoldState
from streamnb.model import container
from streamnb.service import decision
from streamnb.service.logs import ModelLog
from streamnb.wire import parts
from streamnb.wire.channel import Channel
from streamnb.wire.encoding import Entry, paired
from streamnb.wire.facts import RedisFacts
from streamnb.wire.keys import START, Keys
from streamnb.wire.link import Command, Link
from streamnb.wire.scripts import script

_WITH_SNAPSHOT = b"restore", b"rebuilt"
_MOST_ENTRIES = 512
_READ_BYTES = 4 * 2**20
# One step's share of the fold. Requests wait for at most one step.
_STEP_ENTRIES = 100
_STEP_BYTES = 2**16


class OutOfStep(Exception):
    """The log no longer goes on from the cursor, or another replica has forked."""


class NoGoodCheckpoint(InvalidSnapshot):
    """The model exists, but all its checkpoints and snapshots are missing or damaged."""


class Reader:
    """Owns a model's state, and keeps it up with the log. Workers, mirrors and archivers use it.

    Reading and folding overlap: `read_on` sends a read, `receive` queues what it brought, and
    `fold_some` works through the queue while the next read is on its way.
    """

    def __init__(self, keys: Keys, link: Link, channel: Channel, reads_labels: bool = True) -> None:
        self.keys = keys
        self.link = link
        self.channel = channel
        self.log = ModelLog(keys.model)
        self.state: FoldState | None = None
        self.lineage = ""
        """Which history of the model the state belongs to. See `decision.py`."""
        self.older_checkpoint: bytes | None = None
        """What was loaded last, if an earlier release wrote it."""
        self.queue: list[Entry] = []
        """Read and not yet folded."""
        self.reached_end_at = -math.inf
        """When a read last brought all that the log had."""
        self._reads_labels = reads_labels
        self._last_folded: Entry | None = None
        self._read_size = 16  # In entries. It starts small, as they may be large batches.
        self._last_read_size = self._read_size

    @property
    def copy(self) -> decision.Copy | None:
        """Where the state stands, if there is one."""
        if not self.state:
            return None
        progress = self.state.progress
        return decision.Copy(progress.origin, self.lineage, progress.position, progress.consumed)

    def fetch_facts(self, state: FoldState | None) -> RedisFacts:
        """What Redis holds now, seen from that state's position or else the checkpoint's."""
        cursor = (state.progress.position, state.progress.consumed) if state else ()
        return RedisFacts(self.link.call(script("facts", self.keys, *cursor)))

    def is_in_step(self, facts: RedisFacts) -> bool:
        """Whether there is a state, and reading on from its position misses nothing."""
        copy = self.copy
        return copy is not None and decision.is_in_step(facts, copy)

    def was_rewritten(self) -> bool:
        """Whether the log has another entry at the position that was folded last.

        A new primary whose clock is behind can give a lost entry's id to another.
        """
        if not self._last_folded:
            return False
        position, folded = self._last_folded
        if folded[0] in _WITH_SNAPSHOT:  # `receive` has put the snapshot in it, so it would differ.
            return False
        found = self.link.call(("XRANGE", self.keys.events, position, position))
        if not found:
            return False
        _, stored = found[0]
        return paired(stored) != paired(folded)

    def load(self, facts: RedisFacts) -> bool:
        """Take up the newest good checkpoint, if the model has any. True if it had to fall back."""
        faults = []
        damaged = False
        for name, command in self._checkpoints():
            try:
                data = self.link.perform(parts.fetch(self.keys, command))
                if data is None:
                    faults.append(f"{name} is missing")
                    continue
                state = FoldState.from_contents(container.unpack(data))
            except NewerSnapshot:
                raise  # An old worker must not replace a newer one's work.
            except InvalidSnapshot as error:
                faults.append(f"{name} is damaged ({error})")
                damaged = True
                continue
            self.state = state
            self.lineage = facts.lineage
            self.older_checkpoint = data if container.format_of(data) < container.FORMAT else None
            if faults:
                self.log.warning("%s; falling back to %s", "; ".join(faults), name)
            self.log.info(
                "loaded %d learned rows at %s", state.model.learned, state.progress.position
            )
            return bool(faults)
        # Redis is asked again, as the model may have been deleted while this looked.
        if damaged or (facts.origin and self.fetch_facts(None).origin):
            raise NoGoodCheckpoint(
                f"model {self.keys.model!r} has no good checkpoint: {'; '.join(faults)}"
            )
        return False

    def _checkpoints(self) -> Iterator[tuple[str, Command]]:
        """Each stored state's name and the command that reads it, newest first."""
        yield "the newest checkpoint", ("GET", self.keys.key("snapshot"))
        yield "the previous checkpoint", ("GET", self.keys.key("previous"))
        for each in self.link.call(("ZREVRANGE", self.keys.key("history"), 0, -1)):
            yield f"snapshot {each.decode()}", ("HGET", self.keys.key("snapshots"), each)

    def stop(self) -> None:
        """Give up the read that is on its way, and what is not folded yet. The state stays."""
        self.channel.close()
        self.queue = []

    def receive(self) -> list[Entry]:
        """Take in what the last read brought. Gives the labels that wait to join the log."""
        replies = self.channel.receive()
        if not replies:
            return []
        streams, intact = replies[-2:]  # Of the two commands that `read_on` sends.
        if not intact:
            raise OutOfStep
        found = {name.decode(): entries for name, entries in streams or ()}
        entries = found.get(self.keys.events, [])
        if len(entries) < self._last_read_size:
            self.reached_end_at = time.monotonic()
        else:
            self.channel.wake()
        if found:
            self._enqueue(entries)
        return list(found.get(self.keys.labels, ()))

    def _enqueue(self, entries: list[Entry]) -> None:
        """Queue entries for the fold, and size the next read by how large they are."""
        for _, flat in entries:
            if flat[0] in _WITH_SNAPSHOT:  # A large one is in parts, and the fold does no I/O.
                flat[1] = self.link.perform(parts.assemble(self.keys, flat[1]))
        first_and_last = entries[:1] + entries[-1:]
        bytes_of_two = sum(len(value) for _, flat in first_and_last for value in flat)
        entries_that_fit = 1 + 2 * _READ_BYTES // (bytes_of_two + 1)
        self._read_size = min(_MOST_ENTRIES, 4 * self._read_size, entries_that_fit)
        self.queue += entries

    def step(self, state: FoldState) -> None:
        """Fold a little, and keep one read on its way meanwhile."""
        self.keep_reading(state)
        self.fold_some(state)

    def fold_one_read(
        self, state: FoldState, look_at: Callable[[bytes], None] | None = None
    ) -> bool:
        """On a `SharedChannel`: read and fold some entries, and give whether there are more.

        `look_at` is first shown the name of each one's first field.
        """
        self.read_on(state)
        self.receive()
        for _, flat in self.queue if look_at else ():
            look_at(flat[0])  # type: ignore[misc]
        while self.queue:
            self.fold_some(state, _MOST_ENTRIES)
        return self.channel.is_worth_reading

    def keep_reading(self, state: FoldState) -> None:
        """Send a read, unless one is on its way, nothing is new or the queue is long."""
        may_read = not self.channel.expected and self.channel.is_worth_reading
        if may_read and len(self.queue) <= self._read_size:
            self.read_on(state)

    def fold_some(self, state: FoldState, most: int = _STEP_ENTRIES) -> None:
        """Fold at most that many entries of the queue, and fewer if they are large."""
        count = size = 0
        for _, flat in self.queue[:most]:
            count += 1
            size += len(flat[1]) if len(flat) == 2 else sum(map(len, flat))
            if size > _STEP_BYTES:
                break
        if count:
            entries = self.queue[:count]
            self.queue = self.queue[count:]
            self.state = None  # If the fold raises, it stays so, and is loaded anew.
            fold(state, entries)
            self.state = state
            self._last_folded = entries[-1]

    def read_on(self, state: FoldState) -> None:
        """Ask for the entries after those that are queued. `receive` takes the reply."""
        keys = self.keys
        cursor = self.queue[-1][0] if self.queue else state.progress.position
        consumed = state.progress.consumed + len(self.queue)
        streams: Command
        if self._reads_labels:  # From their start, as each is deleted when it joins the log.
            streams = keys.events, keys.labels, cursor, START
        else:
            streams = keys.events, cursor
        self._last_read_size = self._read_size
        self.channel.read(
            ("XREAD", "COUNT", self._read_size, *self.channel.block, "STREAMS", *streams),
            # XREAD skips trimmed entries in silence. If the cursor is still there, it did not.
            script("check", keys, self.lineage, cursor, consumed),
        )
