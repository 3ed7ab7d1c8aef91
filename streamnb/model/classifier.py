"""`NaiveBayes`, the public face of the model. It checks arguments, locks, and calls the engine."""

import html
import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from river import base

from streamnb.atomic import write_atomically
from streamnb.errors import InvalidRow
from streamnb.model import container, merging, snapshot
from streamnb.model.dates import DateOrder
from streamnb.model.describing import Description, listed
from streamnb.model.engine import Engine
from streamnb.model.explaining import Explanation, explain
from streamnb.model.kernels.layout import JOINT, PREDICT
from streamnb.model.kernels.packer import QUEUE_BYTES
from streamnb.model.ledger import Ledger, Relabelled, notes_on_options
from streamnb.model.options import DefaultKind, Options, TextModel, checked_renames
from streamnb.model.reconfiguring import reconfigured
from streamnb.model.relabelling import relabelled
from streamnb.model.results import Answered, Reasons, Scored, Summary
from streamnb.model.rows import batches, libraries
from streamnb.model.rows.encoding import Skipped
from streamnb.model.rows.records import as_late
from streamnb.model.schema import Schema
from streamnb.model.values import Kind, Label, Row, printable, shown


def _setting(name: str) -> Any:
    about = f"The setting `{name}`, as the class describes it."
    return property(lambda model: model.options.model_dump(include={name})[name], doc=about)


class NaiveBayes(base.Classifier):
    """Naive Bayes over numbers, categories and text, learned a row or a batch at a time.

    Threads may share a model. Their calls take turns.

    Parameters
    ----------
    features
        Kinds by the name of a feature or an object, or by a pattern like "items.*.sku":
        "continuous", "categorical", "text", "time", "vector" or "ignore". An undeclared feature
        counts each value by the kind that it has.
    alpha
        Additive smoothing of categories and words.
    ddof
        1 for the sample variance, 0 for the maximum-likelihood one.
    weighted
        Also learn how far to trust each term, which gives calibrated probabilities.
    half_life
        The number of rows after which a row counts half.
    default_kind
        The kind of undeclared features, or "counts" if they are the tokens of a bag of words.
    text_model
        "multinomial", "bernoulli" or "complement".
    priors
        Fixed class priors by label, in place of the learned ones.
    costs
        `costs[truth][answer]`. The answer is then the class of least expected cost.
    min_confidence
        The answer is None when no class is at least this probable, or nothing in the row is known.
    labels
        If given, any other label is refused.
    limits
        Bounds on "features", "classes", "values" per feature and "model_bytes".
    date_order
        "dmy" or "mdy", for dates like 01/02/2026.
    max_words
        A longer text counts as at most this many different words.
    subwords
        Also count each word's runs of four characters, which helps with typos and inflections.
    markup
        Read HTML as its text, and count the host of each URL and address.

    Examples
    --------
    >>> model = NaiveBayes()
    >>> model.learn_one({"amount": 12.5, "country": "NO"}, "legit")
    >>> model.learn_one({"amount": 990.0, "country": "XX"}, "fraud")
    >>> model.predict_one({"amount": 20, "country": "NO"})
    'legit'
    >>> model
    NaiveBayes()
      rows: 2
      classes: legit, fraud
      features: amount (continuous), country (categorical)
    """

    # river finds the settings as attributes.
    features = _setting("features")
    alpha = _setting("alpha")
    ddof = _setting("ddof")
    weighted = _setting("weighted")
    half_life = _setting("half_life")
    default_kind = _setting("default_kind")
    text_model = _setting("text_model")
    priors = _setting("priors")
    costs = _setting("costs")
    min_confidence = _setting("min_confidence")
    labels = _setting("labels")
    limits = _setting("limits")
    date_order = _setting("date_order")
    max_words = _setting("max_words")
    subwords = _setting("subwords")
    markup = _setting("markup")

    def __init__(
        self,
        features: Mapping[Any, Kind] | None = None,
        alpha: float = 1.0,
        ddof: int = 0,
        weighted: bool = False,
        half_life: float | None = None,
        default_kind: DefaultKind | None = None,
        text_model: TextModel = "multinomial",
        priors: Mapping[Any, float] | None = None,
        costs: Mapping[Any, Mapping[Any, float]] | None = None,
        min_confidence: float = 0.0,
        labels: Sequence[Label] | None = None,
        limits: Mapping[str, int] | None = None,
        date_order: DateOrder | None = None,
        max_words: int = 200,
        subwords: bool = False,
        markup: bool = True,
    ) -> None:
        given = locals()
        settings = {name: given[name] for name in Options.model_fields if given[name] is not None}
        self._open(Engine(Schema(Options.checked(settings))))

    def _open(self, engine: Engine) -> Self:
        self._engine = engine
        self._lock = threading.RLock()
        self._ledger = Ledger()
        return self

    @property
    def options(self) -> Options:
        """All of the settings, checked and frozen."""
        return self._engine.schema.options

    @property
    def kinds(self) -> dict[str, Kind]:
        """The kind of every feature that was declared or met."""
        with self._lock:
            self._engine.catch_up()
            return self._engine.schema.kinds()

    @property
    def class_counts(self) -> dict[Label, float]:
        """Each label's total weight, in the order of `predict_proba_many`'s columns."""
        with self._lock:
            self._engine.catch_up()
            labels = self._engine.schema.labels
            weights = self._engine.statistics.class_weights()
            return {label: w for label, w in zip(labels, weights.tolist(), strict=True) if w}

    @property
    def learned(self) -> int:
        """The number of rows learned, less those unlearned."""
        with self._lock:
            return self._counter("rows") - self._counter("unlearned")

    @property
    def clock(self) -> int:
        """The number of rows learned under the present half-life."""
        with self._lock:
            return self._counter("clock")

    def _counter(self, name: str) -> int:
        self._engine.flush()
        return self._engine.statistics.scalar(name)

    def learn_one(self, x: Row, y: Any, w: float = 1.0, late: bool = False) -> None:
        """Learn one row.

        Parameters
        ----------
        x
            The features, nested if you like.
        y
            The label.
        w
            How many rows it counts as.
        late
            Whether the row is from long ago, as a chargeback's is. A weighted model then does not
            take its label as a sign that the class has become commoner.

        Raises
        ------
        InvalidRow
            If a value, the label or the weight is refused. Nothing is then learned.
        """
        engine = self._engine
        if not late and engine.encoder.pack_example(engine.queue, x, y, w):
            return
        with self._lock:
            engine = self._engine
            record = engine.familiar_record(x, y, w, [])
            if record is None:
                engine.learn_row(x, y, w, is_late=late)
            elif record:
                engine.queue += as_late(record) if late else record
                if len(engine.queue) > QUEUE_BYTES:
                    engine.flush()

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """Learn rows in order, which gives the same model as learning them one by one.

        Parameters
        ----------
        X
            A pandas or polars frame, an Arrow table, a 2-D array or a list of dicts.
        y
            A label for each row.
        w
            A weight for each row, or None for all 1.

        Raises
        ------
        InvalidRow
            If any row is refused. Its `row` says which, and none is learned.
        """
        with self._lock:
            self._engine.learn(lambda encoder: batches.to_learn(encoder, X, y, w), scoring=False)

    def score_then_learn(self, X: Any, y: Any, w: Any = None) -> list[Scored]:
        """`learn_many`, which also gives each row's answer from just before it was learned.

        Parameters
        ----------
        X
            A pandas or polars frame, an Arrow table, a 2-D array or a list of dicts.
        y
            A label for each row.
        w
            A weight for each row, or None for all 1.

        Returns
        -------
        list of Scored
            The probabilities and answers of the rows, in consecutive stretches.

        Raises
        ------
        InvalidRow
            If any row is refused. Its `row` says which, and none is learned.
        """
        with self._lock:
            return self._engine.learn(lambda encoder: batches.to_learn(encoder, X, y, w), True)

    def start_run(self) -> "PendingRows":
        """`score_then_learn` for rows that come, and may be refused, one by one."""
        return PendingRows(self)

    def unlearn_one(self, x: Row, y: Any, w: float = 1.0, age: int | None = None) -> None:
        """Take back a learned row.

        Parameters
        ----------
        x, y, w
            As they were learned.
        age
            With a half-life, the number of rows learned since.

        Raises
        ------
        InvalidRow
            If the row cannot have been learned, or its age is needed. Nothing is then changed.
        """
        is_an_age = isinstance(age, int | np.integer) and 0 <= age < 2**62
        if self.options.half_life and not is_an_age:
            raise InvalidRow(
                "a model with a half-life needs the row's age, the number of rows learned since,"
                f" but got {shown(age)}"
            )
        with self._lock:
            self._engine.unlearn_row(x, y, w, int(age or 0) if self.options.half_life else 0)

    def refit(self) -> None:
        """Fit a weighted model's weights to its sample now. A plain model has none.

        The model does this by itself whenever the sample has changed by enough. Call it after the
        last row of a batch job, or to get rid at once of what unlearned rows taught the weights.
        """
        with self._lock:
            self._engine.catch_up()
            if self.options.weighted and self._engine.schema.labels:
                self._engine.statistics.fit(is_forced=True)

    def joint_log_likelihood(self, x: Row) -> dict[Label, float]:
        """Give each class's log P(class) + log P(x | class).

        Parameters
        ----------
        x
            The features, nested if you like.

        Returns
        -------
        dict
            The log scores by label. A weighted model's are right up to a constant.

        Raises
        ------
        InvalidRow
            If a value does not fit its feature.
        """
        with self._lock:
            return self._engine.score_row(x, PREDICT | JOINT)

    def predict_proba_one(self, x: Row) -> dict[Label, float]:  # type: ignore[override]
        """Give each class's probability for one row.

        Parameters
        ----------
        x
            The features, nested if you like.

        Returns
        -------
        dict
            The probabilities by label. It is empty if nothing has been learned.

        Raises
        ------
        InvalidRow
            If a value does not fit its feature.
        """
        with self._lock:
            return self._engine.score_row(x, PREDICT)

    def predict_one(self, x: Row) -> Label | None:  # type: ignore[override]
        """Give the answer for one row: the likeliest class, or with `costs` the cheapest.

        Parameters
        ----------
        x
            The features, nested if you like.

        Returns
        -------
        label or None
            None if nothing has been learned, or no class reaches `min_confidence`.

        Raises
        ------
        InvalidRow
            If a value does not fit its feature.
        """
        with self._lock:
            self._engine.score_row(x, PREDICT)
            return self._engine.chosen_label()

    def answer_one(self, x: Row) -> tuple[Label | None, dict[Label, float], Reasons]:
        """Give the answer for one row, with its probabilities and what added nothing to them.

        Parameters
        ----------
        x
            The features, nested if you like.

        Returns
        -------
        tuple
            The results of `predict_one` and `predict_proba_one`, and a reason by feature name.

        Raises
        ------
        InvalidRow
            If a value does not fit its feature.
        """
        ignored: Reasons = {}
        with self._lock:
            proba = self._engine.score_row(x, PREDICT, ignored)
            return self._engine.chosen_label(), proba, ignored

    def answer_many(self, X: Any, reasons: bool = False, joint: bool = False) -> Answered:
        """`answer_one` for many rows, as arrays.

        Parameters
        ----------
        X
            A pandas or polars frame, an Arrow table, a 2-D array or a list of dicts.
        reasons
            Whether to say, for each row, which features added nothing.
        joint
            Whether to give log scores in place of probabilities. Nothing is then chosen.

        Returns
        -------
        Answered
            The labels, a row of values for each row, and each answer's index among the labels.

        Raises
        ------
        InvalidRow
            If a value does not fit its feature.
        """
        with self._lock:
            return self._engine.score_batch(X, PREDICT | JOINT if joint else PREDICT, reasons)

    def predict_proba_many(self, X: Any) -> Any:
        """Give each class's probability for many rows.

        Parameters
        ----------
        X
            A pandas or polars frame, an Arrow table, a 2-D array or a list of dicts.

        Returns
        -------
        the same kind as X
            A column for each class, in the order of `class_counts`. A pandas index is kept.

        Raises
        ------
        InvalidRow
            If a value does not fit its feature.
        """
        answered = self.answer_many(X)
        return libraries.probabilities_like(X, answered.values, answered.labels)

    def predict_many(self, X: Any) -> Any:
        """Give the answer for each of many rows.

        Parameters
        ----------
        X
            A pandas or polars frame, an Arrow table, a 2-D array or a list of dicts.

        Returns
        -------
        a column of the same kind as X
            Each as `predict_one` gives it. A pandas index is kept.

        Raises
        ------
        InvalidRow
            If a value does not fit its feature.
        """
        answered = self.answer_many(X)
        return libraries.labels_like(X, answered.choices, answered.labels)

    def explain_one(self, x: Row) -> Explanation:
        """Say why a row gets its answer.

        Parameters
        ----------
        x
            The features, nested if you like.

        Returns
        -------
        Explanation
            Each feature's and word's share of the log odds of the answer over the runner-up.

        Raises
        ------
        InvalidRow
            If a value does not fit its feature.
        """
        with self._lock:
            return explain(self._engine, x)

    def describe(self) -> Description:
        """Copy the statistics as they are now, to look into them.

        Returns
        -------
        Description
            It has `moments(feature)`, `counts(feature)` and more, and prints as an overview.
        """
        with self._lock:
            return Description(*self._engine.copied())

    def summary(self) -> Summary:
        """Give the classes, kinds, overflow and size, without the copy that `describe` makes."""
        with self._lock:
            return self._engine.summary()

    def merge(self, other: "NaiveBayes") -> Self:
        """Add everything that another model has learned to this one.

        Parameters
        ----------
        other
            It stays as it is, and its settings are not taken over.

        Returns
        -------
        NaiveBayes
            This model.

        Raises
        ------
        InvalidConfig
            If a feature's kinds differ, or the features, classes or size would pass their limits.
            Nothing is then changed.
        """
        with other._lock:  # One lock at a time, or two models that merge each other would hang.
            theirs = merging.at_unit_scale(other._engine)
            their_ledger = other._ledger
            their_clock = other.clock
        with self._lock:
            self._engine.encoder.admit_no_label()  # Or rows could still join the old queue.
            options = self.options, theirs.schema.options
            ledger = self._ledger.merged(their_ledger, options, (self.clock, their_clock))
            self._engine, self._ledger = merging.merged(self._engine, theirs), ledger
        return self

    def relabel(self, changes: Mapping[Any, Any]) -> Self:
        """Rename, merge and retire classes.

        Parameters
        ----------
        changes
            New labels by old ones. Classes that get one label are merged, and None retires one.

        Returns
        -------
        NaiveBayes
            This model.

        Raises
        ------
        InvalidConfig
            If there is no such class. Nothing is then changed.
        """
        renames = checked_renames(changes)
        with self._lock:
            self._engine.encoder.admit_no_label()
            ledger = self._ledger.noting(Relabelled(renames))
            self._engine, self._ledger = relabelled(self._engine, renames), ledger
        return self

    def reconfigured(self, options: Options) -> Self:
        """Make a copy under other settings.

        Parameters
        ----------
        options
            The copy lacks what does not fit them, in the features that `options.would_drop` names.

        Raises
        ------
        InvalidConfig
            If what was learned does not fit the settings.
        """
        with self._lock:
            model = self.__new__(type(self))._open(reconfigured(self._engine, options))
            schema = self._engine.schema
            notes = notes_on_options(self.options, options, schema.learned_kinds(), schema.mixed())
            model._ledger = self._ledger.noting(*notes)
            return model

    def to_contents(self) -> container.Contents:
        """Give the header and the arrays of a snapshot. They share no memory with the model."""
        with self._lock:
            header, arrays = snapshot.contents_of(self._engine)
            return header, arrays | self._ledger.to_arrays()

    @classmethod
    def from_contents(cls, contents: container.Contents) -> Self:
        """Make a model from what `to_contents` gave, or raise `InvalidSnapshot`."""
        model = cls.__new__(cls)._open(snapshot.engine_from(contents))
        model._ledger = Ledger.from_arrays(contents[1])
        return model

    def to_bytes(self) -> bytes:
        """Give a snapshot, as `save` would write it."""
        return container.pack(*self.to_contents())

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Make a model from a snapshot of this release or any earlier one.

        Parameters
        ----------
        data
            What `to_bytes` gave, or a snapshot file's bytes.

        Raises
        ------
        InvalidSnapshot
            If it is truncated, altered, foreign or of a newer format.
        """
        return cls.from_contents(container.unpack(data))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a snapshot. Whenever the power fails, the old file or the new one is left.

        Parameters
        ----------
        path
            The file, which is replaced if it exists.

        Raises
        ------
        OSError
            If it cannot be written.
        """
        write_atomically(path, self.to_bytes())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a snapshot. The model gives the same answers, and learns on in the same way.

        Parameters
        ----------
        path
            A file that this release or any earlier one has saved.

        Raises
        ------
        InvalidSnapshot
            If it is truncated, altered, foreign or of a newer format.
        OSError
            If it cannot be read.
        """
        return cls.from_bytes(Path(path).read_bytes())

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """Make a model with the same settings, as river's estimators do.

        Parameters
        ----------
        new_params
            Settings to change.
        include_attributes
            Whether to keep what was learned, as far as the new settings allow.
        """
        clone = super().clone(new_params)
        return self.reconfigured(clone.options) if include_attributes else clone

    def __repr__(self) -> str:
        settings = self.options.model_dump(exclude_defaults=True)
        arguments = ", ".join(f"{name}={shown(value)}" for name, value in settings.items())
        if not self.learned:
            return f"NaiveBayes({arguments})"
        with self._lock:
            schema = self._engine.schema
            classes = listed(list(schema.classes))
            features = listed([f"{name} ({kind})" for name, kind in schema.learned_kinds().items()])
        lines = f"rows: {self.learned:,}", f"classes: {classes}", f"features: {features}"
        return "\n  ".join(map(printable, (f"NaiveBayes({arguments})", *lines)))

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_bytes, (self.to_bytes(),)

    @property
    def _multiclass(self) -> bool:
        return True


class PendingRows:
    """Rows that are each scored and then learned, at the latest by `finish`."""

    def __init__(self, model: NaiveBayes) -> None:
        self._lock = model._lock
        self._engine = model._engine
        self._records: list[bytes] = []
        self._scored: list[Scored] = []
        self.left_out: list[str] = []
        """A name for each value that could not be used. Whoever reads it may clear it."""

    def add(self, x: Row, y: Any, w: Any = 1.0, late: bool = False) -> bool:
        """Raises at once if the row is refused. False if it has no weight, and so no score."""
        skipped: Skipped = []
        record = self._engine.encoder.pack_example(skipped, x, y, w)
        if not record:
            with self._lock:
                record = self._engine.familiar_record(x, y, w, skipped)
                if record is None:
                    return self._add_unfamiliar(x, y, w, late)
            if not record:
                return False
        if skipped:
            self.left_out += sorted(name for name, *_ in skipped)
        self._records.append(as_late(record) if late else record)
        return True

    def _add_unfamiliar(self, x: Row, y: Any, w: Any, late: bool) -> bool:
        """A row with a new class or feature cannot wait, as a limit may refuse it."""
        self._scored = self.finish()
        scored = self._engine.learn_row(x, y, w, scoring=True, is_late=late)
        if scored:
            self._scored += scored
            self.left_out += self._engine.left_out(x)
        return bool(scored)

    def ask(self, x: Row) -> None:
        """A row that is only scored. Its truth is given as -1."""
        with self._lock:
            self._records.append(self._engine.encoder.encode(x, -1, 1.0, []))

    def finish(self) -> list[Scored]:
        """The scores of the rows added since the last call."""
        with self._lock:
            scored = self._scored
            records = self._records
            self._scored = []
            self._records = []
            self._engine.catch_up()
            encoded = batches.from_records(self._engine.encoder, records)
            return scored + self._engine.run(encoded, scoring=True)
