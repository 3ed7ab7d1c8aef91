"""What a worker has noted about a model, which travels with the model's snapshots.

The model never reads a worker's notes. It only adds what is done to it away from the worker, so
that after a restore a correction still knows which rows the model holds, and in which class.
"""

import dataclasses
from collections.abc import Collection
from typing import Self

import msgspec
import numpy as np

from streamnb.errors import InvalidSnapshot
from streamnb.model.dates import DateOrder
from streamnb.model.options import Mixed, Options, Renames
from streamnb.model.tokens import TextRules
from streamnb.model.values import Kind
from streamnb.native.arrays import Array

MOST_IDS = 5_000_000


class Relabelled(msgspec.Struct, tag=True):
    """Classes were renamed, merged or retired."""

    renames: Renames


class Restarted(msgspec.Struct, tag=True):
    """These features' statistics begin anew, and so hold none of the earlier rows."""

    features: list[str]


class HalfLifeChanged(msgspec.Struct, tag=True):
    """The clock starts again at 0, under another half-life or none."""

    had_one: bool


class DateOrderChanged(msgspec.Struct, tag=True):
    """A date like 01/02/2026 is read otherwise than in the earlier rows."""

    former: DateOrder | None


class TextRulesChanged(msgspec.Struct, tag=True):
    """A string's words are counted otherwise than in the earlier rows."""

    former: TextRules


class Merged(msgspec.Struct, tag=True):
    """Another model was added, which had this provenance and then these notes."""

    provenance: bytes
    notes: "list[Note]"
    clock_lead: int
    """How far this model's clock was ahead of the other's."""


Change = Relabelled | Restarted | HalfLifeChanged | DateOrderChanged | TextRulesChanged
Note = Change | Merged


def notes_on_options(
    old: Options, new: Options, learned: dict[str, Kind], mixed: Mixed
) -> list[Note]:
    """What a change of settings does to the rows of a model with these features."""
    no_longer_ignored = [
        name
        for name in dict.fromkeys((*old.features, *new.features))
        if old.declared_kind(name) == "ignore"
        and new.declared_kind(name) != "ignore"
        and name not in learned
    ]
    dropped = new.would_drop(learned, old)
    # What is ignored from now on is noted once that ends, under the one name that covers it all.
    # A mixed feature that is declared as one of its kinds keeps the values of that kind.
    restarted = [
        name for name in dropped if new.declared_kind(name) not in ("ignore", *mixed.get(name, ()))
    ]
    restarted += no_longer_ignored
    notes: list[Note] = [Restarted(restarted)] if restarted else []
    return notes + _notes_on_half_life(old, new) + _notes_on_reading(old, new)


def _notes_on_half_life(old: Options, new: Options) -> list[Note]:
    return [] if new.half_life == old.half_life else [HalfLifeChanged(bool(old.half_life))]


def _notes_on_reading(old: Options, new: Options) -> list[Note]:
    notes: list[Note] = []
    if new.date_order != old.date_order:
        notes.append(DateOrderChanged(old.date_order))
    if new.text_rules != old.text_rules:
        notes.append(TextRulesChanged(old.text_rules))
    return notes


class _Stored(msgspec.Struct):
    from_files: list[str] = []
    notes: list[Note] = []


@dataclasses.dataclass(frozen=True)
class Ledger:
    """A model that no worker has served has an empty one."""

    provenance: bytes = b""
    """Which entries of a Redis log the model has counted."""
    event_ids: bytes = b""
    """The fingerprints of the latest events' ids, oldest first."""
    from_files: Collection[str] = ()
    """The features whose kinds a fed file declared, and not the settings."""
    notes: Collection[Note] = ()
    """What was done to the model since the provenance was written."""

    @property
    def is_empty(self) -> bool:
        """Whether there is no provenance that a change could outdate."""
        return not self.provenance and not self.notes

    def noting(self, *notes: Note) -> Self:
        """The ledger of the model after a change."""
        if self.is_empty:
            return self
        return dataclasses.replace(self, notes=(*self.notes, *notes))

    def merged(
        self, other: Self, options: tuple[Options, Options], clocks: tuple[int, int]
    ) -> Self:
        """The ledger of two merged models. Each pair has this model's value and the other's."""
        if other.is_empty:
            return self
        our_options, their_options = options
        our_clock, their_clock = clocks
        restart = _notes_on_half_life(their_options, our_options)
        lead = our_clock if restart else our_clock - their_clock
        reread = _notes_on_reading(their_options, our_options)
        note = Merged(other.provenance, [*other.notes, *restart, *reread], lead)
        ids = _interleaved(self.event_ids, other.event_ids)
        return dataclasses.replace(self, event_ids=ids, notes=(*self.notes, note))

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Self:
        """Read it from a snapshot's arrays, which need not have one."""
        ids = arrays.get("worker.ids", np.zeros(0))
        event_ids = ids.tobytes() if ids.dtype == np.int64 else b""
        try:
            stored = msgspec.json.decode(bytes(arrays.get("ledger", b"{}")), type=_Stored)
        except (ValueError, RecursionError) as error:
            raise InvalidSnapshot(f"the snapshot's ledger is malformed: {error}") from None
        return cls(bytes(arrays.get("provenance", b"")), event_ids, stored.from_files, stored.notes)

    def to_arrays(self) -> dict[str, Array]:
        """The arrays that it is stored in."""
        arrays: dict[str, Array] = {"provenance": np.frombuffer(self.provenance, np.uint8)}
        if not self.is_empty:
            arrays["worker.ids"] = np.frombuffer(self.event_ids, np.int64)
        if self.from_files or self.notes:
            stored = _Stored(list(self.from_files), list(self.notes))
            arrays["ledger"] = np.frombuffer(msgspec.json.encode(stored), np.uint8)
        return arrays


def _interleaved(ours: bytes, theirs: bytes) -> bytes:
    """Both models' ids by their age, so that too small a window keeps each one's latest."""
    parts = [np.frombuffer(each, np.int64) for each in (ours, theirs)]
    ages = np.concatenate([np.arange(len(each))[::-1] for each in parts])
    newest_first = np.concatenate(parts)[np.argsort(ages, kind="stable")]
    _, firsts = np.unique(newest_first, return_index=True)
    return newest_first[np.sort(firsts)[:MOST_IDS]][::-1].tobytes()
