"""Folding an archive again from its latest base, without some rows or under other settings.

The result is a state like a worker's, whose provenance counts just the labels that it has learned.
So a later correction subtracts what this model holds, and not what the live one did.
"""

import itertools
from collections import Counter, defaultdict
from typing import Any

import numpy as np
import pyarrow as pa

from streamnb.archive.folder import Folder, Header, Segment, position_at
from streamnb.archive.rows import Row, each_row, features_of, labels_of
from streamnb.archive.selection import Selection, fingerprint
from streamnb.archive.settings import Settings
from streamnb.archive.writing import rows_through
from streamnb.config import ModelConfig
from streamnb.errors import InvalidRow
from streamnb.fold import former_names, late_labels
from streamnb.fold.accounts import MOST_NOTED
from streamnb.fold.entries import LateLabel
from streamnb.fold.ids import key_of
from streamnb.fold.state import FoldState
from streamnb.native.arrays import Array
from streamnb.wire.keys import Position, text_of_position

RECENT = 1000
_ROWS_AT_ONCE = 16_384
_MOST_REASONS = 5


def since_last_base(segments: list[Segment]) -> list[Segment]:
    """The segments that a replay goes through."""
    first = max(i for i, each in enumerate(segments) if each.header.base)
    return segments[first:]


def take_back(state: FoldState, row: Row) -> None:
    """Subtract a row, if it is a late label's then as far as the state holds it."""
    if row.answer is None:
        state.model.unlearn_one(row.features, row.label, row.weight, row.details.age)
        return
    _fold_label(state, row, None)
    milliseconds, sequence = row.position
    edges = state.provenance.superseded.edges
    edges[:] = sorted([*edges, (milliseconds, sequence - 1), row.position])


def _fold_label(state: FoldState, row: Row, label: Any) -> None:
    details = row.details
    entry = LateLabel(
        str(row.id), label, row.features, row.answer or {}, details.history, details.is_late
    )
    late_labels.relearn(state, row.position, entry)


class Replay:
    """A model in the making. `advance` may be called again as the archive grows."""

    def __init__(
        self,
        folder: Folder,
        segments: list[Segment],
        selection: Selection,
        config: ModelConfig | None,
    ) -> None:
        self.folder = folder
        self.selection = selection
        self.base = segments[0]
        self.state = folder.read_base(self.base.number)
        self.rows_in_base = self.state.model.learned
        self.features_in_base = self.state.model.summary().learned_kinds
        self.settings = Settings(segments, config)
        self.settings.begin(self.state, self.base.header.start)
        self.restarted = self.features_in_base.keys() - self.state.model.summary().learned_kinds
        """The base's features whose statistics do not fit the settings."""
        self.position = self.base.header.start
        self.left_out: dict[int, list[Array]] = defaultdict(list)
        """The indexes of the rows that this replay has newly left out, by segment."""
        self.rows_left_out = 0
        """Of those, how many had been learned."""
        self.ids_left_out: set[int] = set()
        self.from_base: list[Row] = []
        """Selected rows that take back something in the base, and so must not be left out."""
        self.refused = Counter[str]()
        """Why rows could not be learned, or taken back."""
        self.recent: list[pa.Table] = []
        """The latest rows that were learned."""
        self._number = self.base.number - 1
        self._not_learned: dict[str, Counter[int]] = defaultdict(Counter)
        """By label, the fingerprints of the events that were left out or refused."""
        self._without_fingerprints: list[tuple[int, Array]] = []
        """More of those that were left out: a segment's number, and their indexes in it."""

    def advance(self, segments: list[Segment], through: Position) -> None:
        """Fold what these segments have up to a position, and that was not folded before."""
        for number, header in segments:
            is_new = number > self._number
            if header.start > through or number < self._number:
                continue
            if is_new and header.change:
                self._follow_change(header)
            self._number = number
            self._fold_segment(number, through)
        self.position = through
        self.state.progress.position = text_of_position(through)

    def _follow_change(self, header: Header) -> None:
        if "relabel" in header.change:
            self._take_fingerprints()
        self.settings.follow(self.state, header)
        former = self.state.provenance.former_names
        for name in former.keys() & self._not_learned.keys():
            fingerprints = self._not_learned.pop(name)
            if former[name] is not None:
                self._not_learned[former_names.key_of(former[name])] += fingerprints

    def _fold_segment(self, number: int, through: Position) -> None:
        header, rows = self.folder.read(number)
        start = rows_through(rows, self.position)
        stop = rows_through(rows, through)
        was_out = np.asarray(rows["left_out"])
        takes_back = np.asarray(rows["taken_back"])
        is_late = np.asarray(rows["answer"].is_valid())
        by_time = self.selection.by_time(rows)
        by_value = self.selection.by_value(rows)
        is_out = was_out | (~takes_back & (by_time | by_value))
        self._leave_holes(header, rows, np.flatnonzero(is_late & ~takes_back), is_out, through)
        while start < stop:
            end = min(start + _ROWS_AT_ONCE, stop)
            if is_late[end - 1]:  # A correction's rows belong together.
                end = rows_through(rows, position_at(rows, end - 1))
            part = slice(start, end)
            if (takes_back[part] | is_late[part]).any():
                self._fold_rows(rows[part], start, is_out, by_time, by_value, was_out)
            else:
                self._note_left_out(number, rows[part], start, is_out[part] & ~was_out[part])
                self._learn_events(rows[part].filter(~is_out[part]))
            newly_out = is_out[part] & ~was_out[part]
            self.left_out[number].append(start + np.flatnonzero(newly_out))
            self.rows_left_out += int((newly_out & ~takes_back[part]).sum())
            self._note_recent(rows[part].filter(~is_out[part] & ~takes_back[part]))
            start = end

    def _leave_holes(
        self, header: Header, rows: pa.Table, labels: Array, is_out: Array, through: Position
    ) -> None:
        """Take the late labels that are not learned out of what the model counts."""

        def is_new(position: Position) -> bool:
            return self.position < position <= through

        provenance = self.state.provenance
        refused = sorted([*provenance.refused, *filter(is_new, header.refused)])
        provenance.refused = refused[-MOST_NOTED:]
        if not header.skipped and not is_out[labels].any():
            return
        marks = [(position_at(rows, i), bool(is_out[i])) for i in labels]
        marks += [(each, True) for each in header.skipped]
        forgets = np.flatnonzero(np.asarray(rows["taken_back"]) & ~is_out)
        positions = {each for each, _ in marks}
        marks += [(at, False) for i in forgets if (at := position_at(rows, i)) not in positions]
        new = sorted(each for each in marks if is_new(each[0]))
        for is_hole, group in itertools.groupby(new, key=lambda each: each[1]):
            if is_hole:
                run = [position for position, _ in group]
                milliseconds, sequence = run[0]
                provenance.skip((milliseconds, sequence - 1), run[-1])

    def _fold_rows(
        self,
        rows: pa.Table,
        first: int,
        is_out: Array,
        by_time: Array,
        by_value: Array,
        was_out: Array,
    ) -> None:
        """The slow way, for rows among which are late labels, or some that are taken back."""
        for _, group in itertools.groupby(each_row(rows, first), key=lambda row: row.position):
            of_entry = list(group)
            is_late = of_entry[0].answer is not None
            is_forget = is_late and all(row.is_taken_back for row in of_entry)
            for row in of_entry:
                if was_out[row.index]:
                    continue
                if row.is_taken_back:
                    # Nobody who was forgotten may come back with a bad hour.
                    is_undone = by_time[row.index] and not is_forget
                    is_out[row.index] = not self._holds(row, is_undone)
                if is_out[row.index] and not is_late:
                    self._note_event_left_out(row)
                elif not is_out[row.index] and by_value[row.index]:
                    self.from_base.append(row)
                if not is_out[row.index] and not is_late:
                    self._fold_entry([row])
            if is_late:
                self._fold_entry([row for row in of_entry if not is_out[row.index]])

    def _holds(self, row: Row, is_undone: bool) -> bool:
        """Whether a row that is taken back is to be subtracted."""
        if row.answer is not None:
            return not is_undone and late_labels.is_held(self.state, row.details.history)
        self._take_fingerprints()
        not_learned = self._not_learned.get(former_names.key_of(row.label))
        key = fingerprint(row.features, row.weight) if not_learned else 0
        if not_learned and not_learned[key] > 0:
            not_learned[key] -= 1
            return False
        return not is_undone

    def _fold_entry(self, rows: list[Row]) -> None:
        """One event's row, or what is left of those of one late label."""
        if not rows:
            return
        row = min(rows, key=lambda each: each.is_taken_back)
        try:
            if row.is_taken_back:
                take_back(self.state, row)
            elif row.answer is None:
                self.state.model.learn_one(row.features, row.label, row.weight)
                self.state.provenance.learned_rows.offer(self.state.model, row.features)
            else:
                _fold_label(self.state, row, row.label)
        except InvalidRow as error:
            has_room = error.reason in self.refused or len(self.refused) < _MOST_REASONS
            self.refused[error.reason if has_room else "other reasons"] += 1
            if row.answer is None and not row.is_taken_back:
                self._note_not_learned(row)

    def _learn_events(self, rows: pa.Table) -> None:
        if not len(rows):
            return
        model = self.state.model
        features = features_of(rows)
        try:
            model.learn_many(features, labels_of(rows), rows["weight"])
        except InvalidRow:  # None of them was learned.
            for row in each_row(rows):
                self._fold_entry([row])
            return
        learned_rows = self.state.provenance.learned_rows
        if isinstance(features, list):
            for x in features:
                learned_rows.offer(model, x)
        else:
            learned_rows.offer_table(model, features)

    def _note_left_out(self, number: int, events: pa.Table, first: int, are_out: Array) -> None:
        ids = events["id"].filter(are_out).drop_null().to_pylist()
        self.ids_left_out.update(filter(None, map(key_of, ids)))
        if are_out.any():
            self._without_fingerprints.append((number, first + np.flatnonzero(are_out)))

    def _take_fingerprints(self) -> None:
        """They are slow, and only needed once an event is taken back or a class is renamed."""
        for number, indexes in self._without_fingerprints:
            _, rows = self.folder.read(number)
            for row in each_row(rows.take(indexes)):
                self._note_not_learned(row)
        self._without_fingerprints.clear()

    def _note_event_left_out(self, row: Row) -> None:
        key = key_of(row.id)
        if key is not None:
            self.ids_left_out.add(~key if row.is_taken_back else key)
        if not row.is_taken_back:
            self._note_not_learned(row)

    def _note_not_learned(self, row: Row) -> None:
        self._not_learned[former_names.key_of(row.label)][
            fingerprint(row.features, row.weight)
        ] += 1

    def _note_recent(self, rows: pa.Table) -> None:
        self.recent.append(rows[-RECENT:])
        while sum(map(len, self.recent[1:])) >= RECENT:
            del self.recent[0]
