"""Learning and scoring, such that an exception at any point leaves a whole model.

The kernels' arrays are the truth, and change a whole row at a time. Two things run ahead of them:

- The queue holds checked rows. The kernel marks each as it learns it, so none is learned twice.
  It is all that a thread without the model's lock may touch.
- While rows are checked, the schema gains their new classes and features. Unless all of the rows
  are then learned, `settle` cuts it back to what the arrays have.
"""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from streamnb.errors import InvalidRow, NeverLearned
from streamnb.model.arrays import Arrays
from streamnb.model.kernels import unlearning
from streamnb.model.kernels.layout import LEARN, PREDICT, STRING, Scores, new_scores
from streamnb.model.kernels.loop import BECOMES_TEXT
from streamnb.model.kernels.state import Size
from streamnb.model.results import Answered, Reasons, Scored, Summary
from streamnb.model.rows import batches, frames, records
from streamnb.model.rows.records import UNSEEN_FEATURE, RowEncoder, Skipped, new_features
from streamnb.model.schema import Schema
from streamnb.model.statistics import NO_SCORES, BecomesText, Statistics
from streamnb.model.values import Label, Row, amount_of, name_of, shown
from streamnb.model.weighted import storing

UNSEEN_VALUE, UNSEEN_WORDS = "unseen value", "no known word"
_NO_WEIGHT = bytes(8)


class Engine:
    def __init__(
        self, schema: Schema, arrays: Arrays | None = None, more: Size | None = None
    ) -> None:
        self.schema = schema
        self.encoder = RowEncoder(schema)
        self.statistics = Statistics(schema, arrays, more or Size())
        self.queue = bytearray()
        """Records to learn. Entering the kernel costs more than a row, so they wait for a read."""
        self._schema_is_ahead = False

    def flush(self) -> None:
        if size := len(self.queue):
            while (result := self.statistics.direct.learn(self.queue, LEARN)) < 0:
                if result == BECOMES_TEXT:
                    self.make_text(self.statistics.fields_to_become_text())
                    size = len(self.queue)
                else:
                    self.statistics.attend_to(result)
            if self.queue[:8] == _NO_WEIGHT:  # Unless a signal handler has flushed meanwhile.
                del self.queue[:size]  # Another thread may have added more.

    def make_text(self, fields: set[int]) -> None:
        """Turn categorical fields into text, with what they hold and what waits in the queue."""
        self.encoder.admit_no_label()
        self.encoder.forget_keys()
        self.statistics.fit_if_due()
        statistics, old, schema = (
            self.statistics,
            self.statistics.direct,
            self.schema.copy_to(self.schema.mark()),
        )
        schema.class_by_spelling = self.schema.class_by_spelling
        for field in fields:
            schema.set_text(field, True)
        queue = b"".join(records.with_text(each, fields) for each in records.unlearned(self.queue))
        new, names = statistics.with_text(schema, fields), vars(schema)
        if statistics.direct is old:  # Unless a signal handler that saves has done it meanwhile.
            # One statement without a call, which no interrupt can split.
            self.queue[:], statistics.direct, self.schema.__dict__ = queue, new, names

    def settle(self) -> None:
        """Bring the arrays up to the queue, and the schema back to the arrays."""
        self.flush()
        if self._schema_is_ahead:
            self.encoder.forget_keys()
            self.encoder.cut_to(self.statistics.mark())
            self._schema_is_ahead = False

    def settled_schema(self) -> Schema:
        """Rows that wait bring no new class, so they need not be learned for this."""
        if self._schema_is_ahead:
            self.settle()
        return self.schema

    def copied(self) -> tuple[Schema, Arrays]:
        """All that was learned. A signal handler may ask for it in the middle of a batch."""
        self.flush()
        return self.schema.copy_to(self.statistics.mark()), self.statistics.arrays()

    def summary(self) -> Summary:
        self.settle()
        self.statistics.fit_if_due()
        schema, statistics = self.schema, self.statistics
        weights = zip(schema.classes, statistics.class_weights().tolist(), strict=True)
        overflow = zip(schema.fields, statistics.state.vocabulary.fields["overflow"].tolist())  # noqa: B905
        return Summary(
            {name: weight for name, weight in weights if weight},
            schema.learned_kinds(),
            {name: count for name, count in overflow if count},
            statistics.size_in_bytes() + storing.bytes_used(statistics.state),
        )

    def familiar_record(self, x: Row, y: Any, w: Any, skipped: Skipped) -> bytes | None:
        """The record of a row that may wait to be learned, which is empty at a weight of 0. None if
        the row brings a class or a feature, for which a limit may refuse it."""
        try:
            label = self.schema.class_by_spelling[type(y)][y]
        except (KeyError, TypeError):
            return None
        if self._schema_is_ahead:
            return None
        weight = amount_of(w, "the weight")
        self.encoder.admit_label(y, label)
        self.encoder.is_in_doubt = False
        record = self.encoder.encode(x, label, weight, skipped)
        if self.encoder.is_in_doubt or (skipped and new_features(skipped)):
            return None
        return record if weight else b""

    def left_out(self, x: Row) -> list[str]:
        skipped: Skipped = []
        self.encoder.encode(x, 0, 1.0, skipped)
        return sorted(name for name, _, reason in skipped if reason != UNSEEN_FEATURE)

    def usable_part(self, x: Row, may_add: bool) -> tuple[dict[Any, Any], list[str]]:
        self.settle()
        usable, left_out, mark = {}, [], self.schema.mark()
        self.encoder.admit_no_label()
        self._schema_is_ahead = True  # New features are tried out.
        for name, value in self.encoder.leaves(x).pairs:
            skipped: Skipped = []
            try:
                if may_add:
                    self.encoder.encode_adding({name: value}, 0, 1.0)
                self.encoder.encode({name: value}, 0, 1.0, skipped)
            except InvalidRow:
                skipped.append((name, value, ""))
                self.encoder.cut_to(mark)
            mark = self.schema.mark()
            if skipped or name in usable:
                left_out.append(str(name))
            else:
                usable[name] = value
        self.settle()
        return usable, left_out

    def learn_row(
        self, x: Row, y: Any, w: Any, scoring: bool = False, is_late: bool = False
    ) -> list[Scored]:
        def encode(encoder: RowEncoder) -> batches.Encoded:
            return batches.from_records(batches.row_to_learn(encoder, x, y, w, is_late))

        return self.learn(encode, scoring)

    def learn(self, encode: Callable[[RowEncoder], batches.Encoded], scoring: bool) -> list[Scored]:
        """Learn all of some rows, or if one is refused none."""
        self.encoder.admit_no_label()
        self.settle()
        self._schema_is_ahead = True
        encoded = encode(self.encoder)
        with self.statistics.all_or_nothing(encoded.rows, encoded.text_bytes):
            scored = self.run(encoded, scoring)
        self._schema_is_ahead = False
        return scored

    def run(self, encoded: batches.Encoded, scoring: bool) -> list[Scored]:
        """Learn rows that no limit can refuse, or for which `learn` has seen to that."""
        scored, parts, done = [], iter(encoded.parts), 0
        while part := next(parts, None):
            rows, table, packed, labels = part
            out = new_scores(rows, len(self.schema.labels)) if scoring else NO_SCORES
            try:
                self.statistics.run(table, packed, rows, LEARN | (PREDICT * scoring), out)
                done += rows
            except BecomesText as stop:
                self.make_text(fields := self.statistics.fields_to_become_text())
                rows, encoded = stop.row, encoded.rest(done + stop.row, fields)
                parts, done = iter(encoded.parts), 0
            if scoring and rows:
                classes = list(self.schema.classes)
                scored.append(
                    Scored(out.values[:rows], out.choices[:rows], labels()[:rows], classes)
                )
        return scored

    def unlearn_row(self, x: Row, y: Any, w: Any, age: int) -> None:
        self.settle()
        schema, weight = self.schema, amount_of(w, "the weight")
        label = schema.classes.get(name_of(schema.known_spelling(y), "the label"), -1)
        skipped: Skipped = []
        record, unknown = self.encoder.encode(x, label, weight, skipped), new_features(skipped)
        if not weight:
            return
        objection, place = unlearning.NO_SUCH_CLASS, 0
        if label >= 0 and not unknown:
            objection, place = self.statistics.unlearn(record, age)
        if objection == unlearning.UNLEARNED:
            return
        name, why = "", "the class does not have that much weight"
        if unknown or objection != unlearning.NO_SUCH_CLASS:
            is_number = objection == unlearning.NO_SUCH_NUMBER
            name_at = schema.lanes.__getitem__ if is_number else schema.feature_of_field
            name = unknown[0][0] if unknown else name_at(place)
            why = f"feature {shown(name)} never had this value in that class"
        raise NeverLearned(f"this row cannot have been learned as {shown(y)}: {why}", name)

    def score_row(self, x: Row, steps: int, ignored: Reasons | None = None) -> dict[Label, float]:
        """Each class's probability or log score. `ignored` collects what added nothing."""
        if self._schema_is_ahead:
            self.settle()
        elif self.queue:
            self.flush()
        skipped: Skipped = []
        record = self.encoder.encode(x, 0, 1.0, skipped)
        while (alive := (direct := self.statistics.direct).score(record, steps)) < 0:
            self.statistics.attend_to(alive)
        if ignored is not None:
            for name, _, reason in skipped:
                ignored[name] = reason
            if direct.notes[0]:
                ignored.update(map(self._why, direct.unseen[: direct.notes[0], 1].tolist()))
        labels = self.schema.labels
        scores = zip(labels, direct.values.tolist())  # noqa: B905
        if alive == len(labels):
            return dict(scores)
        return dict(itertools.compress(scores, self.statistics.class_weights()))

    def chosen_label(self) -> Label | None:
        """The answer for the row that `score_row` saw last."""
        choice = self.statistics.direct.choice[0]
        return self.schema.labels[choice] if choice >= 0 else None

    def score_batch(self, X: Any, steps: int, reasons: bool) -> Answered:
        self.settle()
        batch, labels, start = frames.as_batch(X), self.schema.labels, 0
        encoded, out = batches.to_score(self.encoder, batch), new_scores(len(batch), len(labels))
        ignored: dict[int, Reasons] = {}
        for row, name, reason in encoded.skipped if reasons else ():
            ignored.setdefault(row, {})[name] = reason
        for rows, table, packed, _ in encoded.parts:
            notes = (len(packed) // STRING.itemsize + rows * len(table.strings)) * reasons
            part = Scores(out.values[start:], out.choices[start:], np.empty((notes, 2), np.int64))
            self.statistics.run(table, packed, rows, steps, part)
            for row, field in part.unseen[: self.statistics.scalar("notes")].tolist():
                ignored.setdefault(start + row, {}).update([self._why(field)])
            start += rows
        (values, choices, _), alive = out, self.statistics.class_weights() > 0
        if not alive.all():
            values = values[:, alive]
            choices = np.append(np.cumsum(alive) - 1, [-2, -1]).astype(np.int32)[choices]
        return Answered(list(itertools.compress(labels, alive)), values, choices, ignored)

    def _why(self, field: int) -> tuple[str, str]:
        is_text = self.schema.field_is_text[field]
        return self.schema.fields[field], UNSEEN_WORDS if is_text else UNSEEN_VALUE
