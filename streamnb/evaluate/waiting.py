"""Labels on their way to a backtest's model, under the same rules as a worker's late labels."""

import heapq
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from streamnb.config import LateLabels
from streamnb.model.classifier import NaiveBayes
from streamnb.model.results import Scored
from streamnb.model.values import RECENT_ROWS, Row, text_of

_DAY = 86_400
_LONG_AGO = 3 * RECENT_ROWS // 2
"""In labels since a row was predicted. A worker draws the line between one and two times that."""


@dataclass(slots=True)
class _Prediction:
    """A row that has been predicted, and waits for its label or for a correction."""

    row: Row
    weight: float
    labels_before: int
    label: Any = None
    """The one that the model has learned for it."""
    clock: int = 0
    """How many labels the model had learned by then."""


class Waiting:
    """Predicts rows, and teaches the model each label when its time has come.

    Without `rules` a prediction waits for ever.
    """

    def __init__(self, rules: LateLabels | None) -> None:
        self._rules = rules
        self._due: list[tuple[float, int, _Prediction, Any]] = []
        """A heap of each label's time, its turn among equal times, its prediction and itself."""
        self._turns = itertools.count()
        self._learned = 0
        self.too_late = 0
        """How many labels came after their prediction was gone."""

    def begin(self, model: NaiveBayes) -> None:
        """Start a stretch of rows, whose answers `end` gives."""
        self._model = model
        self._run = model.start_run()
        self._answers: list[Scored] = []

    def predict(
        self,
        x: Row,
        y: Any,
        w: float,
        now: float,
        known: float,
        earlier: Sequence[tuple[float, Any]] = (),
    ) -> None:
        """Teach what is due `now`, predict the row, and keep its label until it is `known`.

        The `earlier` labels, each after its time, are taught and corrected before that.
        """
        self.teach_until(now)
        self._run.ask(x)
        prediction = _Prediction(x, w, self._learned)
        for time, label in (*earlier, *self._arrivals(y, now, known)):
            heapq.heappush(self._due, (time, next(self._turns), prediction, label))

    def end(self) -> list[Scored]:
        """End the stretch, and give the answers to its rows in their order."""
        return self._answers + self._run.finish()

    def teach_until(self, now: float) -> None:
        """Teach each label whose time has come. One that corrects another replaces it."""
        while self._due and self._due[0][0] <= now:
            _, _, prediction, label = heapq.heappop(self._due)
            if not prediction.weight:
                continue
            if prediction.label is not None:
                self._take_back(prediction)
            is_late = self._learned - prediction.labels_before > _LONG_AGO
            self._run.add(prediction.row, label, prediction.weight, is_late)
            self._learned += 1
            prediction.label = label
            prediction.clock = self._learned

    def _take_back(self, prediction: _Prediction) -> None:
        self._answers += self._run.finish()
        age = self._learned - prediction.clock
        self._model.unlearn_one(prediction.row, prediction.label, prediction.weight, age)

    def _arrivals(self, label: Any, now: float, known: float) -> Iterator[tuple[float, Any]]:
        """When the row gets which label."""
        rules = self._rules
        if rules is None or known <= now + rules.keep_days * _DAY:
            yield known, label
            return
        expiry = now + rules.keep_days * _DAY
        if rules.default is not None:
            yield expiry, rules.default
            if text_of(label, "the label") == text_of(rules.default, "the label"):
                return
            if known <= expiry + rules.correctable_days * _DAY:
                yield known, label
                return
        if known < math.inf:
            self.too_late += 1
