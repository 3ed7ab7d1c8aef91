"""Test-then-train over a file: each row is predicted before its label is learned."""

from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from streamnb.config import ModelConfig
from streamnb.errors import InvalidRow
from streamnb.evaluate.figures import decimal, percent
from streamnb.files.dataset import Chunk
from streamnb.fold.ids import IdWindow, key_of
from streamnb.fold.trainer import Trainer
from streamnb.model.classifier import NaiveBayes
from streamnb.model.rows import frames
from streamnb.model.values import text_of

_POINTS_PER_DOUBLING = 16


class Point(NamedTuple):
    rows: int
    metrics: dict[str, float | None]


class Run:
    """One model's pass over the file. With a delay, a label comes that many rows late."""

    def __init__(self, config: ModelConfig, delay: int = 0) -> None:
        self.trainer = Trainer(NaiveBayes(**config.for_model()), IdWindow(config.limits.id_window))
        self.metrics, self.delay = self.trainer.metrics, delay
        self.curve: list[Point] = []
        self.rows = 0
        self._waiting: deque[tuple[Any, ...]] = deque()

    @property
    def model(self) -> NaiveBayes:
        return self.trainer.model

    def take(self, chunk: Chunk) -> None:
        if not chunk.declared.items() <= (options := self.model.options).features.items():
            self.trainer.switch_to(self.model.reconfigured(options.declaring(chunk.declared)))
        while len(chunk.rows):
            stride = max((1 << self.rows.bit_length() >> 1) // _POINTS_PER_DOUBLING, 8)
            count = stride - self.rows % stride
            part, chunk = chunk.cut(0, count), chunk.cut(count)
            if self.delay or part.ids:
                self._take_rows(part)
            else:
                numbers = range(self.rows + 1, self.rows + len(part.rows) + 1)
                self.trainer.learn_many(numbers, part.rows, part.labels, part.weights)
                self.rows += len(numbers)
            if self.rows % stride == 0:
                self._add_point()

    def finish(self) -> None:
        while self._waiting:
            self._settle(*self._waiting.popleft())
        self._add_point()

    def _take_rows(self, part: Chunk) -> None:
        count, trainer = len(part.rows), self.trainer
        weights, ids = part.weights or [1.0] * count, part.ids or [None] * count
        rows, labels = frames.rows_of(part.rows), frames.as_list(part.labels)
        for x, y, w, id in zip(rows, labels, weights, ids, strict=True):
            if not self.delay:
                self.rows += trainer.learn(self.rows + 1, x, y, w, id)
            elif (key := key_of(id)) not in trainer.ids.known:
                trainer.ids.add(key)
                self.rows += 1
                self._waiting.append((self.rows, x, y, w, *self.model.answer_one(x)[:2]))
                if len(self._waiting) > self.delay:
                    self._settle(*self._waiting.popleft())
        trainer.catch_up()

    def _settle(self, row: int, x: Any, y: Any, w: float, answer: Any, proba: Any) -> None:
        proba = {text_of(label, "a label"): p for label, p in proba.items()}
        given = None if answer is None else text_of(answer, "a label")
        self.trainer.score_late(
            row, proba, given, text_of(self.model.known_spelling(y), "the label")
        )
        self.model.learn_one(x, y, w)

    def _add_point(self) -> None:
        self.curve.append(Point(self.rows, self.metrics.headline()))

    def is_sorted(self) -> bool:
        """Whether the label changes a tenth as often as it would by chance, or less."""
        figures = self.metrics.overall()
        counts = [each["support"] for each in figures["classes"].values()]
        rows = sum(counts)
        by_chance = rows - sum(count**2 for count in counts) / (rows or 1)
        changes = rows * (1 - (figures["previous_accuracy"] or 0))
        return bool(by_chance >= 5 and changes <= by_chance / 10)

    def summary(self) -> dict[str, Any]:
        about = {"rows": self.rows, "weighted": self.model.options.weighted, "delay": self.delay}
        found: dict[str, Any] = {"features": self.model.kinds, "drift_rows": self.trainer.drifts}
        found["sorted_by_label"] = self.is_sorted()
        return about | self.metrics.overall() | found


def backtest(chunks: Iterable[Chunk], runs: list[Run]) -> None:
    try:
        for chunk in chunks:
            for run in runs:
                run.take(chunk)
        for run in runs:
            run.finish()
    except InvalidRow as error:  # Its row number is within a slice, which the user never sees.
        raise InvalidRow(error.reason) from None


def scoreboard(runs: Mapping[str, Run]) -> list[list[str]]:
    """The models beside the baselines, under a row of headings."""
    lines = [["", "accuracy", "log loss", "calibration error"]]
    for name, run in runs.items():
        figures = run.metrics.headline()
        losses = (decimal(figures[key]) for key in ("log_loss", "calibration_error"))
        lines.append([name, percent(figures["accuracy"]), *losses])
    lines.append(["majority class", percent(figures["majority_accuracy"]), "", ""])
    return [*lines, ["previous label", percent(figures["previous_accuracy"]), "", ""]]
