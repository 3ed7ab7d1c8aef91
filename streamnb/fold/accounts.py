"""Which late labels of one log a model has counted, and what has become of their rows since.

The log says what was sent. After a reset, a restore, a refusal or a loss, the model holds less than
that, and a correction must subtract only what is there.
"""

import bisect
from typing import NamedTuple

import msgspec

from streamnb.model.dates import DateOrder
from streamnb.model.ledger import (
    Change,
    DateOrderChanged,
    HalfLifeChanged,
    Relabelled,
    Restarted,
    TextRulesChanged,
)
from streamnb.model.options import Renames, renamed
from streamnb.model.tokens import TextRules
from streamnb.model.values import HALF_LIVES_KEPT, respelled
from streamnb.wire.keys import Position

MOST_NOTED = 100_000
"""Of the refused labels, and of the stuck ones."""

_EXACT_TICKS = 8192
_TICKS_PER_HALF_LIFE = 256
_THIN_TICKS_EVERY = 1024
_END_OF_TIME = 2**64, 0

Relabels = list[tuple[Position, Renames]]
"""Each relabelling and its position, oldest first."""


class Labelled(NamedTuple):
    """A late label's position, and the text of the class that it stood for there."""

    at: Position
    name: str


def name_now(given: Labelled, relabels: Relabels, now: Position = _END_OF_TIME) -> str | None:
    """The text of the class that a label has become since. None if that was retired."""
    name: str | None = given.name
    for at, renames in relabels:
        if given.at < at < now:
            name = renamed(_as_spelled_in(renames, name), renames)
    return name


def _as_spelled_in(renames: Renames, name: str | None) -> str | None:
    """A label may have come as "TRUE" for the class true."""
    if name is None or name in renames:
        return name
    return next((old for old in renames if respelled(old) == respelled(name)), name)


def is_among(positions: list[Position], position: Position) -> bool:
    """Whether a sorted list has that position."""
    index = bisect.bisect_left(positions, position)
    return positions[index : index + 1] == [position]


class Coverage(msgspec.Struct):
    """Stretches of the log. Each runs from after one edge to the next, and the last may be open."""

    edges: list[Position] = []

    def __contains__(self, position: Position) -> bool:
        return bisect.bisect_left(self.edges, position) % 2 == 1

    @property
    def is_open(self) -> bool:
        """Whether the last stretch has no end yet."""
        return len(self.edges) % 2 == 1

    def skip(self, after: Position, through: Position) -> None:
        """Leave a gap in the open stretch, if there is one, for entries that were lost."""
        if self.is_open:
            self.edges += [after, max(after, through)]


class Account(msgspec.Struct):
    """A model's record of one log. It is stored under these field names."""

    origin: int
    """When that log's model was created. Another log's positions mean nothing here."""
    counted: Coverage = msgspec.field(default_factory=Coverage)
    """The stretches of the log that the model has learned."""
    superseded: Coverage = msgspec.field(default_factory=Coverage)
    """Where a label moved its row from this account to another. Only a merge gives one log two."""
    refused: list[Position] = []
    """The late labels that the model refused, or that repeated one in another account."""
    stuck: list[Position] = []
    """The late labels whose rows stayed in the model when they were replaced."""
    feature_since: dict[str, Position] = {}
    """Where the statistics begin of each feature whose earlier ones were dropped."""
    ticks: list[tuple[Position, int]] = []
    """With a half-life: the model's clock at the latest labels, and at some of the earlier ones
    that have not yet faded."""
    fading_since: Position = (0, 0)
    """Where the half-life began."""
    first_tick: int = 0
    """The model's clock there."""
    weights_since: Position = (0, 0)
    """What is left of rows before this cannot be told, because the half-life changed."""
    relabels: Relabels = []
    former_date_orders: list[tuple[Position, DateOrder | None]] = []
    """Where the date order changed, and what it was until then. Oldest first."""
    former_text_rules: list[tuple[Position, TextRules]] = []
    """The same for how strings were counted."""
    vectors_since: Position = (0, 0)
    """Rows before this were learned by a release that left vectors out."""

    def follow(self, note: Change, here: Position | None) -> None:
        """Note a change at a position, or with None one that came after all that was counted."""
        if here is None:
            milliseconds, sequence = max(self.counted.edges, default=(0, 0))
            here = milliseconds, sequence + 1
        match note:
            case Relabelled(renames):
                self.relabels.append((here, renames))
            case Restarted(features):
                self.feature_since.update(dict.fromkeys(features, here))
            case DateOrderChanged(former):
                self.former_date_orders.append((here, former))
            case TextRulesChanged(rules):
                self.former_text_rules.append((here, rules))
            case HalfLifeChanged(had_one):
                self.ticks.clear()
                self.fading_since = here
                self.first_tick = 0
                if had_one:
                    self.weights_since = here

    def set_clock_forward(self, ticks: int) -> None:
        """Restate the ticks by the clock of a model that this one's was merged into."""
        self.first_tick += ticks
        self.ticks = [(at, tick + ticks) for at, tick in self.ticks]

    def holds(self, history: list[Labelled]) -> Labelled | None:
        """Where the model learned a row with these labels, oldest first, and its class now."""
        held = None
        for given in history:
            if given.at in self.superseded:
                held = None
            elif given.at in self.counted:
                is_repeat = held and name_now(held, self.relabels, given.at) == given.name
                if not is_repeat:
                    held = given
        name = name_now(held, self.relabels) if held else None
        return Labelled(held.at, name) if held and name else None

    def refuse(self, position: Position) -> None:
        """Note that the late label at that position was not learned."""
        self.refused.append(position)
        del self.refused[:-MOST_NOTED]

    def note_stuck(self, position: Position) -> None:
        """Note that the row of the late label at that position could not be taken back."""
        bisect.insort(self.stuck, position)
        del self.stuck[:-MOST_NOTED]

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
            return self.first_tick
        index = bisect.bisect_left(self.ticks, (position,))
        if index == len(self.ticks):
            return None
        at, tick = self.ticks[index]
        is_before_all = index == 0 and at != position
        return None if is_before_all else tick
