"""Learning and scoring, such that an exception at any point leaves a whole model.

The kernels' arrays are the truth, and change a whole row at a time. Two things run ahead of them:

- The queue holds checked rows. The kernel marks each as it learns it, so none is learned twice.
  It is all that a thread without the model's lock may touch.
- While rows are checked, the schema gains their new classes and features. Unless all of the rows
  are then learned, `catch_up` brings it back to what the arrays have.
"""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from streamnb.errors import InvalidRow, NeverLearned
from streamnb.model.arrays import Arrays
from streamnb.model.becoming_text import with_text
from streamnb.model.kernels.layout import LEARN, PREDICT, STRING, Scores, new_scores
from streamnb.model.kernels.loop import PAUSED
from streamnb.model.kernels.state import Size
from streamnb.model.kernels.statistics.steps import NO_OBJECTION, NO_SUCH_CLASS, NO_SUCH_NUMBER
from streamnb.model.names import lineage
from streamnb.model.results import Answered, Reasons, Scored, Summary
from streamnb.model.rows import batches, records
from streamnb.model.rows.encoding import UNSEEN, RowEncoder, Skipped, new_features
from streamnb.model.schema import MANY_KEYS, Schema
from streamnb.model.statistics import NO_SCORES, Statistics
from streamnb.model.values import ABSTAINED, NO_ANSWER, Label, Row, amount_of, name_of, shown
from streamnb.model.weighted import storing

UNSEEN_VALUE = "unseen value"
UNSEEN_WORDS = "no known word"


class Engine:
    """A schema, its statistics, and the rows that wait. Its caller holds the model's lock."""

    def __init__(
        self, schema: Schema, arrays: Arrays | None = None, more: Size | None = None
    ) -> None:
        self.schema = schema
        self.encoder = RowEncoder(schema)
        self.statistics = Statistics(schema, arrays, more or Size())
        self.queue = bytearray()
        """Records to learn. Entering the kernel costs more than a row, so they wait for a read."""
        self._schema_may_differ = False

    def flush(self) -> None:
        """Learn the rows that wait."""
        size = len(self.queue)
        if not size:
            return
        if self._schema_may_differ:
            self._follow_texts()
        while (result := self.statistics.direct.learn(self.queue, LEARN)) < 0:
            if result != PAUSED:
                self.statistics.attend_to(result)
            elif self._review():
                size = len(self.queue)
        if self.queue.startswith(records.LEARNED):  # Unless a signal handler has flushed meanwhile.
            del self.queue[:size]  # Another thread may have added more.

    def _review(self) -> bool:
        """Turn the categories into text that are due for it. Gives whether there were any."""
        if not self.statistics.is_review_due():
            return False
        if self._schema_may_differ:
            self._follow_texts()
        fields = self.statistics.review()
        if fields:
            self.make_text(fields)
        return bool(fields)

    def make_text(self, fields: set[int]) -> None:
        """Turn categorical fields into text, with what they hold and what waits in the queue."""
        statistics = self.statistics
        self.encoder.admit_no_label()
        statistics.fit_if_due()
        old = statistics.direct
        schema = self.schema.copy_to(self.schema.extent())
        for field in fields:
            schema.set_text(field, True)
        arrays = statistics.arrays()
        if statistics.direct is not old:  # A signal handler that saves has done it meanwhile.
            return
        new = Statistics(schema, with_text(arrays, schema.options, fields), Size()).direct
        waiting = records.waiting(self.queue)
        queue = b"".join(records.with_text(each, fields, schema.options.markup) for each in waiting)
        did_differ = self._schema_may_differ
        self._schema_may_differ = True
        if statistics.direct is old:
            # One statement without a call, which no interrupt can split.
            self.queue[:], statistics.direct = queue, new
        self._follow_texts()
        self._schema_may_differ = did_differ

    def _follow_texts(self) -> None:
        """Have the schema agree with the arrays on which of the learned fields are text."""
        statistics = self.statistics
        are_text = statistics.state.vocabulary.fields["is_text"][: statistics.scalar("fields")]
        in_arrays = are_text.astype(np.uint8).tobytes()
        if self.schema.field_is_text.startswith(in_arrays):
            return
        self.encoder.forget_keys()
        for field, is_text in enumerate(in_arrays):
            if is_text != self.schema.field_is_text[field]:
                self.schema.set_text(field, bool(is_text))

    def catch_up(self) -> None:
        """Bring the arrays up to the queue, and the schema back to the arrays."""
        self.flush()
        if self._schema_may_differ:
            self._follow_texts()
            self.encoder.forget_keys()
            self.encoder.cut_to(self.statistics.extent())
            self._review()
            self._schema_may_differ = False

    def learned_schema(self) -> Schema:
        """Rows that wait bring no new class, so they need not be learned for this."""
        if self._schema_may_differ:
            self.catch_up()
        return self.schema

    def copied(self) -> tuple[Schema, Arrays]:
        """All that was learned. A signal handler may ask for it in the middle of a batch."""
        self.flush()
        self._review()
        self._follow_texts()
        return self.schema.copy_to(self.statistics.extent()), self.statistics.arrays()

    def summary(self) -> Summary:
        """The figures that are cheap to give, however large the model is."""
        self.catch_up()
        schema = self.schema
        statistics = self.statistics
        statistics.fit_if_due()
        weights = zip(schema.classes, statistics.class_weights().tolist(), strict=True)
        overflow = statistics.state.vocabulary.fields["overflow"].tolist()
        return Summary(
            {name: weight for name, weight in weights if weight},
            schema.learned_kinds(),
            {name: count for name, count in zip(schema.fields, overflow, strict=False) if count},
            statistics.size_in_bytes() + storing.bytes_used(statistics.state),
            schema.mixed(),
            self._keyed_by_ids(),
        )

    def _keyed_by_ids(self) -> dict[str, int]:
        """The objects with many keys of which a row has few, each with its number of features."""
        schema = self.schema
        if len(schema.features) < MANY_KEYS:
            return {}
        objects = schema.objects
        crowds = {name for name, keys in objects.keys.items() if name and keys >= MANY_KEYS}
        if not crowds:
            return {}
        shares = self.statistics.shares_of_rows()
        present = dict.fromkeys(crowds, 0.0)
        for name, feature in schema.features.items():
            for each in crowds.intersection(lineage(name)):
                present[each] += min(shares[feature.axis][feature.place], 1.0)
        counts = {name: objects.features[name] for name in sorted(crowds)}
        return {name: count for name, count in counts.items() if present[name] < count / 10}

    def familiar_record(self, x: Row, y: Any, w: Any, skipped: Skipped) -> bytes | None:
        """The record of a row that may wait to be learned, which is empty at a weight of 0.

        None if the row brings a class or a feature, for which a limit may refuse it.
        """
        try:
            label = self.schema.class_by_spelling[type(y)][y]
        except (KeyError, TypeError):
            return None
        if self._schema_may_differ:
            return None
        weight = amount_of(w, "the weight")
        self.encoder.admit_label(y, label)
        self.encoder.is_in_doubt = False
        record = self.encoder.encode(x, label, weight, skipped)
        if self.encoder.is_in_doubt or (skipped and new_features(skipped)):
            return None
        return record if weight else b""

    def left_out(self, x: Row) -> list[str]:
        """The names of the row's values that cannot be used."""
        skipped: Skipped = []
        self.encoder.encode(x, 0, 1.0, skipped)
        return sorted(name for name, _, reason in skipped if reason not in UNSEEN)

    def usable_part(self, x: Row, may_add: bool) -> tuple[dict[Any, Any], list[str]]:
        """Each of the row's values is tried alone. See `serving.usable_part`."""
        self.catch_up()
        usable = {}
        left_out = []
        self.encoder.admit_no_label()
        self._schema_may_differ = True  # New features are tried out.
        for name, value in self.encoder.leaves(x).pairs:
            if self._is_usable({name: value}, may_add) and name not in usable:
                usable[name] = value
            else:
                left_out.append(str(name))
        self.catch_up()
        return usable, left_out

    def _is_usable(self, row: Row, may_add: bool) -> bool:
        extent = self.schema.extent()
        skipped: Skipped = []
        try:
            if may_add:
                self.encoder.encode_adding(row, 0, 1.0)
            self.encoder.encode(row, 0, 1.0, skipped)
        except InvalidRow:
            self.encoder.cut_to(extent)
            return False
        return not skipped

    def learn_row(
        self, x: Row, y: Any, w: Any, scoring: bool = False, is_late: bool = False
    ) -> list[Scored]:
        """`learn` for one row, which may bring a class or features."""

        def encode(encoder: RowEncoder) -> batches.Encoded:
            return batches.from_records(encoder, batches.row_to_learn(encoder, x, y, w, is_late))

        return self.learn(encode, scoring)

    def learn(self, encode: Callable[[RowEncoder], batches.Encoded], scoring: bool) -> list[Scored]:
        """Learn all of some rows, or if one is refused none."""
        self.encoder.admit_no_label()
        self.catch_up()
        self._review()
        self._schema_may_differ = True
        encoded = encode(self.encoder)
        with self.statistics.all_or_nothing(encoded.rows, encoded.text_bytes):
            scored = self.run(encoded, scoring)
        self._schema_may_differ = False
        return scored

    def run(self, encoded: batches.Encoded, scoring: bool) -> list[Scored]:
        """Learn rows that no limit can refuse, or for which `learn` has seen to that."""
        scored: list[Scored] = []
        while encoded.rows:
            was_text = bytes(self.schema.field_is_text)
            done = 0
            for part in encoded.parts:
                done += self._run_part(part, was_text, scored if scoring else None)
                if self.schema.field_is_text != was_text:
                    break
            if done == encoded.rows:
                break
            changes = enumerate(zip(was_text, self.schema.field_is_text, strict=True))
            encoded = encoded.rest(done, {field for field, (was, now) in changes if was != now})
        return scored

    def _run_part(self, part: batches.Part, was_text: bytes, scored: list[Scored] | None) -> int:
        """Gives how many rows were learned before a field became text, if one did."""
        steps = LEARN if scored is None else LEARN | PREDICT
        out = NO_SCORES if scored is None else new_scores(part.rows, len(self.schema.labels))
        done = 0
        while done < part.rows and self.schema.field_is_text == was_text:
            done = self.statistics.run(part.table, part.records, range(done, part.rows), steps, out)
            self._review()
        if scored is not None and done:
            truths = part.labels()[:done]
            classes = list(self.schema.classes)
            scored.append(Scored(out.values[:done], out.choices[:done], truths, classes))
        return done

    def unlearn_row(self, x: Row, y: Any, w: Any, age: int) -> None:
        """Raises `NeverLearned`, and changes nothing, if the counts cannot have had the row."""
        self.catch_up()
        self._review()
        schema = self.schema
        weight = amount_of(w, "the weight")
        label = schema.classes.get(name_of(schema.known_spelling(y), "the label"), -1)
        skipped: Skipped = []
        record = self.encoder.encode(x, label, weight, skipped)
        if not weight:
            return
        for name, _ in new_features(skipped):
            raise _never_learned(y, name)
        if label < 0:
            raise _never_learned(y)
        objection, place = self.statistics.unlearn(record, age)
        if objection == NO_SUCH_CLASS:
            raise _never_learned(y)
        if objection == NO_SUCH_NUMBER:
            raise _never_learned(y, schema.feature_at("lane", place))
        if objection != NO_OBJECTION:
            raise _never_learned(y, schema.feature_at("field", place))

    def score_row(self, x: Row, steps: int, ignored: Reasons | None = None) -> dict[Label, float]:
        """Each class's probability or log score. `ignored` collects what added nothing."""
        if self._schema_may_differ:
            self.catch_up()
        elif self.queue:
            self.flush()
        skipped: Skipped = []
        record = self.encoder.encode(x, 0, 1.0, skipped)
        direct = self.statistics.direct
        alive = direct.score(record, steps)
        if alive < 0:
            if alive == PAUSED:
                self._review()
            else:
                self.statistics.attend_to(alive)
            return self.score_row(x, steps, ignored)
        if ignored is not None:
            for name, _, reason in skipped:
                ignored[name] = reason
            if direct.notes[0]:
                unseen_fields = direct.unseen[: direct.notes[0], 1].tolist()
                ignored.update(map(self._why, unseen_fields))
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
        """`score_row` for many. With `reasons` it also says what added nothing in each."""
        self.catch_up()
        self._review()
        encoded = batches.to_score(self.encoder, X)
        out = new_scores(encoded.rows, len(self.schema.labels))
        ignored: dict[int, Reasons] = {}
        if reasons:
            for row, name, reason in encoded.skipped:
                ignored.setdefault(row, {})[name] = reason
        start = 0
        for part in encoded.parts:
            strings = len(part.records) // STRING.itemsize + part.rows * len(part.table.strings)
            notes = np.empty((strings if reasons else 0, 2), np.int64)
            part_out = Scores(out.values[start:], out.choices[start:], notes)
            self.statistics.run(part.table, part.records, range(part.rows), steps, part_out)
            for row, field in notes[: self.statistics.scalar("notes")].tolist():
                name, reason = self._why(field)
                ignored.setdefault(start + row, {})[name] = reason
            start += part.rows
        return self._among_living_classes(out, ignored)

    def _among_living_classes(self, out: Scores, ignored: dict[int, Reasons]) -> Answered:
        """Without the classes that have faded or were unlearned."""
        is_alive = self.statistics.class_weights() > 0
        labels = list(itertools.compress(self.schema.labels, is_alive))
        if is_alive.all():
            return Answered(labels, out.values, out.choices, ignored)
        # The two choices that are no class are negative, and so index from the end.
        renumbered = np.append(np.cumsum(is_alive) - 1, [NO_ANSWER, ABSTAINED]).astype(np.int32)
        return Answered(labels, out.values[:, is_alive], renumbered[out.choices], ignored)

    def _why(self, field: int) -> tuple[str, str]:
        is_text = self.schema.field_is_text[field]
        return self.schema.fields[field], UNSEEN_WORDS if is_text else UNSEEN_VALUE


def _never_learned(label: Any, feature: str = "") -> NeverLearned:
    why = "the class does not have that much weight"
    if feature:
        why = f"feature {shown(feature)} never had this value in that class"
    return NeverLearned(f"this row cannot have been learned as {shown(label)}: {why}", feature)
