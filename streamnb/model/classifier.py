"""`NaiveBayes`: the only door into the model."""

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
from streamnb.model.describing import Description
from streamnb.model.engine import Engine
from streamnb.model.explaining import Explanation, explain
from streamnb.model.kernels.layout import JOINT, PREDICT
from streamnb.model.kernels.packer import QUEUE_BYTES
from streamnb.model.options import DefaultKind, Options, TextModel, checked_renames
from streamnb.model.reconfiguring import reconfigured
from streamnb.model.relabelling import relabelled
from streamnb.model.results import Answered, Reasons, Scored, Summary
from streamnb.model.rows import batches, frames
from streamnb.model.rows.records import Skipped, as_late
from streamnb.model.schema import Schema
from streamnb.model.values import Kind, Label, Row, shown


def _setting(name: str) -> Any:
    return property(lambda model: model.options.model_dump(include={name})[name])


class NaiveBayes(base.Classifier):
    """Naive Bayes over numbers, categories and text, learned a row or a batch at a time.

    Threads may share a model. Their calls take turns.

    Parameters
    ----------
    features
        Kinds by feature name: "continuous", "categorical", "text", "time" or "ignore". An
        undeclared feature takes its kind from its name and first value.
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
        The answer is None when no class is at least this probable.
    labels
        If given, any other label is refused.
    limits
        Bounds on "features", "classes", "values" per feature and "model_bytes".

    Examples
    --------
    >>> model = NaiveBayes()
    >>> model.learn_one({"amount": 12.5, "country": "NO"}, "legit")
    >>> model.learn_one({"amount": 990.0, "country": "XX"}, "fraud")
    >>> model.predict_one({"amount": 20, "country": "NO"})
    'legit'
    """

    features, alpha, ddof, weighted = map(_setting, ("features", "alpha", "ddof", "weighted"))
    half_life, default_kind, text_model = map(_setting, ("half_life", "default_kind", "text_model"))
    priors, costs, min_confidence = map(_setting, ("priors", "costs", "min_confidence"))
    labels, limits = map(_setting, ("labels", "limits"))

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
    ) -> None:
        given = locals()
        settings = {name: given[name] for name in Options.model_fields if given[name] is not None}
        self._open(Engine(Schema(Options.checked(settings))))

    def _open(self, engine: Engine) -> Self:
        self._engine, self._lock = engine, threading.RLock()
        self._ledger = snapshot.Ledger()
        return self

    @property
    def options(self) -> Options:
        return self._engine.schema.options

    @property
    def kinds(self) -> dict[str, Kind]:
        """The kind of every feature that was declared or met."""
        with self._lock:
            self._engine.settle()
            return self._engine.schema.kinds()

    @property
    def class_counts(self) -> dict[Label, float]:
        """Each label's total weight, in the order of `predict_proba_many`'s columns."""
        with self._lock:
            self._engine.settle()
            labels, weights = self._engine.schema.labels, self._engine.statistics.class_weights()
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
        """Learn a frame, an Arrow table, a 2-D array or a list of dicts, in order."""
        with self._lock:
            self._engine.learn(lambda encoder: batches.to_learn(encoder, X, y, w), scoring=False)

    def score_then_learn(self, X: Any, y: Any, w: Any = None) -> list[Scored]:
        """`learn_many`, which also gives each row's answer from just before it was learned."""
        with self._lock:
            return self._engine.learn(lambda encoder: batches.to_learn(encoder, X, y, w), True)

    def start_run(self) -> "Run":
        """`score_then_learn` for rows that come, and may be refused, one by one."""
        return Run(self)

    def unlearn_one(self, x: Row, y: Any, w: float = 1.0, age: int | None = None) -> None:
        """Take back a learned row. With a half-life, `age` is the number of rows learned since."""
        if self.options.half_life and not (isinstance(age, int | np.integer) and 0 <= age < 2**62):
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
            self._engine.settle()
            if self.options.weighted and self._engine.schema.labels:
                self._engine.statistics.fit(is_forced=True)

    def joint_log_likelihood(self, x: Row) -> dict[Label, float]:
        """log P(class) + log P(x | class)."""
        with self._lock:
            return self._engine.score_row(x, PREDICT | JOINT)

    def predict_proba_one(self, x: Row) -> dict[Label, float]:  # type: ignore[override]
        with self._lock:
            return self._engine.score_row(x, PREDICT)

    def predict_one(self, x: Row) -> Label | None:  # type: ignore[override]
        """The answer, or None if nothing is learned yet or the model abstains."""
        with self._lock:
            self._engine.score_row(x, PREDICT)
            return self._engine.chosen_label()

    def answer_one(self, x: Row) -> tuple[Label | None, dict[Label, float], Reasons]:
        """The answer, the probabilities, and the features that added nothing."""
        ignored: Reasons = {}
        with self._lock:
            proba = self._engine.score_row(x, PREDICT, ignored)
            return self._engine.chosen_label(), proba, ignored

    def answer_many(self, X: Any, reasons: bool = False, joint: bool = False) -> Answered:
        """The same as arrays. With `joint`, the values are log scores and nothing is chosen."""
        with self._lock:
            return self._engine.score_batch(X, PREDICT | (JOINT * joint), reasons)

    def predict_proba_many(self, X: Any) -> Any:
        answered = self.answer_many(X)
        return frames.probabilities_like(X, answered.values, answered.labels)

    def predict_many(self, X: Any) -> Any:
        answered = self.answer_many(X)
        return frames.labels_like(X, answered.choices, answered.labels)

    def explain_one(self, x: Row) -> Explanation:
        """Each feature's and word's share of the log odds of the answer over the runner-up."""
        with self._lock:
            return explain(self._engine, x)

    def describe(self) -> Description:
        """The statistics as they are now: `moments(feature)`, `counts(feature)` and more."""
        with self._lock:
            return Description(*self._engine.copied())

    def summary(self) -> Summary:
        with self._lock:
            return self._engine.summary()

    def merge(self, other: "NaiveBayes") -> Self:
        """Add everything that `other` has learned to this model, and return this model."""
        with other._lock:  # One lock at a time, or two models that merge each other would hang.
            theirs = merging.at_unit_scale(other._engine)
        with self._lock:
            self._engine.encoder.admit_no_label()  # Or rows could still join the old queue.
            self._engine = merging.merged(self._engine, theirs)
        return self

    def relabel(self, changes: Mapping[Any, Any]) -> Self:
        """Rename classes, merge those that get one name, and retire those that get None."""
        renames = checked_renames(changes)
        with self._lock:
            self._engine.encoder.admit_no_label()
            self._engine = relabelled(self._engine, renames)
        return self

    def reconfigured(self, options: Options) -> Self:
        """A copy under other settings, without the features that `options.would_drop` names."""
        with self._lock:
            return self.__new__(type(self))._open(reconfigured(self._engine, options))

    def to_contents(self) -> container.Contents:
        with self._lock:
            header, arrays = snapshot.contents_of(self._engine)
        return header, arrays | self._ledger.to_arrays()

    @classmethod
    def from_contents(cls, contents: container.Contents) -> Self:
        model = cls.__new__(cls)._open(snapshot.engine_from(contents))
        model._ledger = snapshot.Ledger.from_arrays(contents[1])
        return model

    def to_bytes(self) -> bytes:
        return container.pack(*self.to_contents())

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls.from_contents(container.unpack(data))

    def save(self, path: str | os.PathLike[str]) -> None:
        write_atomically(path, self.to_bytes())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        return cls.from_bytes(Path(path).read_bytes())

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        clone = super().clone(new_params)
        return self.reconfigured(clone.options) if include_attributes else clone

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_bytes, (self.to_bytes(),)

    @property
    def _multiclass(self) -> bool:
        return True


class Run:
    """Rows that are each scored and then learned, at the latest by `finish`."""

    def __init__(self, model: NaiveBayes) -> None:
        self._lock, self._engine = model._lock, model._engine
        self._records: list[bytes] = []
        self._scored: list[Scored] = []
        self.left_out: list[str] = []
        """A name for each value that could not be used. Whoever reads it may clear it."""

    def add(self, x: Row, y: Any, w: Any = 1.0, late: bool = False) -> bool:
        """Raises at once if the row is refused. False if it has no weight, and so no score."""
        skipped: Skipped = []
        if not (record := self._engine.encoder.pack_example(skipped, x, y, w)):
            with self._lock:
                if (record := self._engine.familiar_record(x, y, w, skipped)) is None:
                    self._scored = self.finish()
                    self._scored += (scored := self._engine.learn_row(x, y, w, True, late))
                    self.left_out += self._engine.left_out(x) if scored else ()
                    return bool(scored)
            if not record:
                return False
        if skipped:
            self.left_out += sorted(name for name, *_ in skipped)
        self._records.append(as_late(record) if late else record)
        return True

    def ask(self, x: Row) -> None:
        """A row that is only scored. Its truth is given as -1."""
        with self._lock:
            self._records.append(self._engine.encoder.encode(x, -1, 1.0, []))

    def finish(self) -> list[Scored]:
        """The scores of the rows added since the last call."""
        with self._lock:
            scored, records, self._scored, self._records = self._scored, self._records, [], []
            self._engine.settle()
            return scored + self._engine.run(batches.from_records(records), scoring=True)
