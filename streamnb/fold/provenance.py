"""Where a served model's statistics came from. It is stored inside the model, as bytes.

So it comes back with a restore, also after the model has been served under another name, changed in
a user's process, or merged with another.
"""

from collections.abc import Collection
from typing import Self

import msgspec

from streamnb.errors import InvalidSnapshot
from streamnb.fold import former_names
from streamnb.fold.accounts import MOST_NOTED, Account, Coverage
from streamnb.metrics.learned_rows import LearnedRows
from streamnb.model.ledger import Merged, Note, Relabelled, Restarted
from streamnb.model.options import Renames
from streamnb.wire.feeds import FeedProgress
from streamnb.wire.keys import Position


class Provenance(Account):
    """The account of the log that the model follows, and what holds whichever log that is."""

    others: list[Account] = []
    """The accounts of logs that it followed before, and of the models that were merged into it."""
    feeds: dict[str, FeedProgress] = {}
    """Which rows of each fed file the model has learned."""
    decimal_comma: bool = False
    """Whether a fed file has had one, so that 1.250 in another may be over a thousand."""
    former_names: Renames = {}
    """See `former_names.py`."""
    learned_rows: LearnedRows = msgspec.field(default_factory=LearnedRows)

    @property
    def accounts(self) -> list[Account]:
        """Those of the present log."""
        return [self, *(each for each in self.others if each.origin == self.origin)]

    def skip(self, after: Position, through: Position) -> None:
        """Note that the model has not learned a stretch of the log, later than all such before."""
        for coverage in (self.counted, *(each.superseded for each in self.others)):
            coverage.skip(after, through)

    def follow_all(self, notes: Collection[Note], here: Position | None) -> None:
        """Note changes to the model: at a position, or with None away from any log."""
        for note in notes:
            if isinstance(note, Merged):
                self._absorb(Provenance.read(note.provenance, note.notes), note.clock_lead)
                continue
            self.follow(note, here)
            for account in self.others:
                account.follow(note, None)
            if isinstance(note, Relabelled):
                self.former_names = former_names.after(self.former_names, note.renames)
            if isinstance(note, Restarted):
                self.learned_rows.drop(note.features)

    def _absorb(self, other: "Provenance", clock_lead: int) -> None:
        accounts = other._separate_accounts()
        for account in accounts:
            account.set_clock_forward(clock_lead)
        self.others += accounts
        learned = {file: each for file, each in self.feeds.items() if each.has(is_taken_back=False)}
        self.feeds = self.feeds | other.feeds | learned
        self.decimal_comma |= other.decimal_comma
        self.former_names = other.former_names | self.former_names

    def _separate_accounts(self) -> list[Account]:
        own = Account(**{name: getattr(self, name) for name in Account.__struct_fields__})
        return [each for each in (own, *self.others) if each.counted.edges]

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

    @classmethod
    def read(cls, provenance: bytes, notes: Collection[Note]) -> Self:
        """The provenance of a model that follows no log, from its ledger."""
        result = cls.from_bytes(provenance) if provenance else cls(origin=0)
        for account in result.others:
            if account.superseded.is_open:
                account.superseded.edges += result.counted.edges[-1:]
        result.follow_all(notes, None)
        return result

    def replaced_by(self, theirs: "Provenance", here: Position) -> "Provenance":
        """The provenance of a model that replaces this one's at a position."""
        own = None
        others = []
        for account in theirs._separate_accounts():
            is_of_this_log = account.origin == self.origin and account.counted.edges[-1] <= here
            if is_of_this_log and not own:
                own = account
                continue
            if is_of_this_log:
                account.superseded.edges.append(here)
            elif account.origin == self.origin:  # Redis has lost that part of the log.
                continue
            others.append(account)
        own = own or Account(self.origin)
        own.counted.edges.append(here)
        # The metrics go on, and must still know which labels they never got.
        own.refused = sorted({*own.refused, *self.refused})[-MOST_NOTED:]
        return msgspec.structs.replace(theirs, others=others, **msgspec.structs.asdict(own))
