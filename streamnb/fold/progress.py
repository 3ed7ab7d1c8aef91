"""How far into the log the fold has come, and what it has counted on the way."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec

from streamnb.fold.accounts import Relabels
from streamnb.fold.forgotten import Forgotten
from streamnb.model.options import Renames
from streamnb.model.values import RECENT_ROWS
from streamnb.wire.encoding import Entry
from streamnb.wire.keys import START, Position, position_of


class Progress(msgspec.Struct):
    """The fold's bookkeeping. Checkpoints store it field by field, under these names."""

    origin: int
    """When the model was created, in Redis's milliseconds. It tells the model from an earlier or
    a later one of the same name."""
    position: str = START
    """The id of the last entry that was folded."""
    consumed: int = 0
    """Entries of the present stream up to the position, read or lost."""
    entries: int = 0
    """The same over the model's whole life, in which the stream may have been replaced."""
    size: int = 0
    """The bytes that were folded. Enough of them since a checkpoint make the next one due."""
    batch_bytes_sent: int = msgspec.field(default=0, name="mark")
    """The clients' running count of batch bytes, at the latest batch. They compare it with the
    present count to see how far ahead of the workers they are."""
    counts: dict[str, int] = {}
    """By the names in `counters.py`."""
    refusals: dict[str, str] = {}
    """Why recent changes were refused, by position."""
    rollbacks: dict[str, int] = {}
    """How many entries Redis lost in recent failovers, by the last position that it kept."""
    relabels: Relabels = []
    """Those that the metrics have followed. A restore does not undo them."""
    former_names: Relabels = []
    """The classes' former names that were in force from each of these positions on."""
    forgotten: list[Forgotten] = []
    """The latest forgettings."""
    brought_back: list[int] = []
    """The keys of those that a restore has undone."""
    default_names: list[str] = []
    """What the default label has been called, to restore a snapshot from before a relabelling."""
    erasures: list[str] = []
    """The position of the latest rebuild that erased rows, if there was one."""
    milestones: list[str] = []
    """The latest two positions at which `entries` was a multiple of `RECENT_ROWS`."""

    def __post_init__(self) -> None:
        self.counts = Counter(self.counts)

    def advance(self, entries: Sequence[Entry]) -> None:
        """Move the position past entries that have been folded."""
        if not entries:
            return
        first_milestone = RECENT_ROWS - 1 - self.entries % RECENT_ROWS
        for position, _ in entries[first_milestone::RECENT_ROWS]:
            self.milestones = [*self.milestones[-1:], position.decode()]
        last_position, _ = entries[-1]
        self.position = last_position.decode()
        self.consumed += len(entries)
        self.entries += len(entries)

    def former_names_at(self, position: Position) -> Renames:
        """The classes' former names, as they were at that position."""
        return next((names for at, names in reversed(self.former_names) if at < position), {})

    def is_long_ago(self, position: str) -> bool:
        """Whether several hundred entries have come since that position."""
        return len(self.milestones) == 2 and position_of(position) < position_of(self.milestones[0])


def put_bounded(recent: dict[str, Any], key: str, value: Any, most: int) -> None:
    """Store a value as the newest, and drop the oldest if that makes more than `most`."""
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > most:
        del recent[next(iter(recent))]
