"""Which late labels and fed files a model has really counted.

The log says what was sent. After a reset, a restore, a refusal or a loss, the model holds less than
that. A correction must subtract only what is there, and a file that is fed again must add only what
is not.
"""

import bisect
from typing import Any, Self

import msgspec

from streamnb.errors import InvalidSnapshot
from streamnb.model.options import Renames, renamed
from streamnb.model.values import HALF_LIVES_KEPT, name_of
from streamnb.wire.batches import FeedProgress
from streamnb.wire.keys import Position

MOST_REFUSALS = 100_000
_EXACT_TICKS = 8192
_TICKS_PER_HALF_LIFE = 256
_THIN_TICKS_EVERY = 1024


Relabels = list[tuple[Position, Renames]]
"""Each relabelling and its position, oldest first."""


def name_now(label: Any, given_at: Position, relabels: Relabels) -> str | None:
    """The text of the class that a label has become since. None if that was retired."""
    name: str | None = name_of(label, "a label")
    for at, renames in relabels:
        if at > given_at:
            name = renamed(name, renames)
    return name


class Coverage(msgspec.Struct):
    """Stretches of the log. Each runs from after one edge to the next, and the last may be open."""

    edges: list[Position]

    def __contains__(self, position: Position) -> bool:
        return bisect.bisect_left(self.edges, position) % 2 == 1

    def skip(self, after: Position, through: Position) -> None:
        """Leave a gap in the open stretch, for entries that were lost."""
        self.edges += [after, max(after, through)]


class Provenance(msgspec.Struct):
    """Where in the log a model's statistics came from.

    It is stored inside the model, under these field names, so a restore brings it back.
    """

    origin: int
    """When the served model was created. Another model's positions mean nothing here."""
    counted: Coverage
    """The stretches of the log that the model has learned."""
    refused: list[Position] = []
    """The late labels within them that it refused."""
    feature_since: dict[str, Position] = {}
    """Where the statistics begin of each feature whose earlier ones were dropped."""
    ticks: list[tuple[Position, int]] = []
    """With a half-life: the model's clock at the latest labels, and at some of the earlier ones
    that have not yet faded."""
    fading_since: Position = (0, 0)
    """Where the half-life began, with its clock at 0."""
    weights_since: Position = (0, 0)
    """What is left of rows before this cannot be told, because the half-life changed."""
    feeds: dict[str, FeedProgress] = {}
    """How far into each fed file the model has learned."""
    relabels: Relabels = []
    decimal_comma: bool = False
    """Whether a fed file has had one, so that 1.250 in another may be over a thousand."""

    def change_half_life(self, at: Position, had_one: bool) -> None:
        """Note that the model's clock starts again, under another half-life or none."""
        self.ticks.clear()
        self.fading_since = at
        if had_one:
            self.weights_since = at

    def refuse(self, position: Position) -> None:
        """Note that the late label at that position was not learned."""
        self.refused.append(position)
        del self.refused[:-MOST_REFUSALS]

    def was_refused(self, position: Position) -> bool:
        """Whether `refuse` noted that position."""
        index = bisect.bisect_left(self.refused, position)
        return self.refused[index : index + 1] == [position]

    def note_tick(self, position: Position, tick: int, half_life: float) -> None:
        """Note the model's clock at a late label, from which a correction gets the row's age."""
        self.ticks.append((position, tick))
        if len(self.ticks) % _THIN_TICKS_EVERY == 0:
            self._thin_ticks(tick, half_life)

    def _thin_ticks(self, now: int, half_life: float) -> None:
        """Bound the list: of the earlier ticks, drop the faded and keep a few per half-life."""
        oldest = now - 2 * HALF_LIVES_KEPT * half_life
        spacing = half_life / _TICKS_PER_HALF_LIFE
        earlier = [(at, tick) for at, tick in self.ticks[:-_EXACT_TICKS] if tick >= oldest]
        # The last of a stretch stands for it, so that all of a row is taken back.
        last_of_stretch = {tick // spacing: (at, tick) for at, tick in earlier}
        self.ticks[:-_EXACT_TICKS] = sorted({*earlier[:1], *last_of_stretch.values()})

    def tick_of(self, position: Position) -> int | None:
        """The model's clock at that late label, or a little after. None if the row has faded."""
        if position < self.fading_since:
            return 0
        index = bisect.bisect_left(self.ticks, (position, 0))
        if index == len(self.ticks):
            return None
        at, tick = self.ticks[index]
        is_before_all = index == 0 and at != position
        return None if is_before_all else tick

    def to_bytes(self, at: Position) -> bytes:
        """What a snapshot taken at that position stores. Its open stretch is closed there."""
        closed = msgspec.structs.replace(self, counted=Coverage([*self.counted.edges, at]))
        return msgspec.msgpack.encode(closed)

    @classmethod
    def from_bytes(cls, provenance: bytes) -> Self:
        """Read what `to_bytes` wrote. The last stretch stays closed."""
        try:
            return msgspec.msgpack.decode(provenance, type=cls)
        except ValueError as error:
            raise InvalidSnapshot(f"the snapshot's provenance is malformed: {error}") from None

    def restored(self, provenance: bytes, at: Position) -> "Provenance":
        """The provenance of a model that replaces this one's at a position."""
        theirs = Provenance(self.origin, Coverage([]))
        if provenance:
            stored = self.from_bytes(provenance)
            is_from_this_log = stored.origin == self.origin and stored.counted.edges[-1:] <= [at]
            if is_from_this_log:
                theirs = stored
            else:  # Its positions mean nothing here, but it has still learned its files.
                theirs.feeds = stored.feeds
                theirs.decimal_comma = stored.decimal_comma
        theirs.counted.edges.append(at)
        theirs.refused = self.refused
        return theirs
