"""Which late labels and fed files a model has really counted."""

import bisect
from typing import Any, Self

import msgspec

from streamnb.errors import InvalidSnapshot
from streamnb.model.options import Renames, renamed
from streamnb.model.values import HALF_LIVES_KEPT, name_of
from streamnb.wire.batches import FeedProgress
from streamnb.wire.keys import Position

MOST_REFUSALS = 100_000
_EXACT_TICKS, _TICKS_PER_HALF_LIFE = 8192, 256


Relabels = list[tuple[Position, Renames]]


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
        self.edges += [after, max(after, through)]


class Provenance(msgspec.Struct):
    """Travels inside a model, so that it comes back with a restored snapshot."""

    origin: int
    counted: Coverage
    refused: list[Position] = []
    feature_since: dict[str, Position] = {}
    """Features whose earlier statistics were dropped."""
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
        self.ticks.clear()
        self.fading_since = at
        if had_one:
            self.weights_since = at

    def refuse(self, position: Position) -> None:
        self.refused.append(position)
        del self.refused[:-MOST_REFUSALS]

    def was_refused(self, position: Position) -> bool:
        index = bisect.bisect_left(self.refused, position)
        return self.refused[index : index + 1] == [position]

    def note_tick(self, position: Position, tick: int, half_life: float) -> None:
        self.ticks.append((position, tick))
        if len(self.ticks) % 1024 == 0:
            oldest, spacing = (
                tick - 2 * HALF_LIVES_KEPT * half_life,
                half_life / _TICKS_PER_HALF_LIFE,
            )
            earlier = [each for each in self.ticks[:-_EXACT_TICKS] if each[1] >= oldest]
            # The last of a stretch stands for it, so that all of a row is taken back.
            last_of = {each[1] // spacing: each for each in earlier}
            self.ticks[:-_EXACT_TICKS] = sorted({*earlier[:1], *last_of.values()})

    def tick_of(self, position: Position) -> int | None:
        if position < self.fading_since:
            return 0
        index = bisect.bisect_left(self.ticks, (position, 0))
        found = self.ticks[index : index + 1]
        return next((tick for at, tick in found if index or at == position), None)

    def sealed(self, at: Position) -> bytes:
        """The provenance of the model as it is at that position."""
        closed = msgspec.structs.replace(self, counted=Coverage([*self.counted.edges, at]))
        return msgspec.msgpack.encode(closed)

    @classmethod
    def unsealed(cls, provenance: bytes) -> Self:
        try:
            return msgspec.msgpack.decode(provenance, type=cls)
        except ValueError as error:
            raise InvalidSnapshot(f"the snapshot's provenance is malformed: {error}") from None

    def restored(self, provenance: bytes, at: Position) -> "Provenance":
        """The provenance of a model that replaces this one's at a position."""
        theirs = self.unsealed(provenance) if provenance else None
        if not theirs or theirs.origin != self.origin or theirs.counted.edges[-1:] > [at]:
            feeds, comma = (theirs.feeds, theirs.decimal_comma) if theirs else ({}, False)
            theirs = Provenance(self.origin, Coverage([]), feeds=feeds, decimal_comma=comma)
        theirs.counted.edges.append(at)
        theirs.refused = self.refused
        return theirs
