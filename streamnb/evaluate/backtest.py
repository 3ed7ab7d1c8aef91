"""Test-then-train over a file: each row is predicted before its label is learned."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamnb.config import ModelConfig
from streamnb.errors import InvalidConfig, InvalidRow
from streamnb.evaluate import figures
from streamnb.evaluate.waiting import Waiting
from streamnb.files.chunk import Chunk
from streamnb.fold.ids import IdWindow, key_of
from streamnb.fold.trainer import Trainer
from streamnb.metrics.scorecard import Metrics
from streamnb.model import serving
from streamnb.model.classifier import NaiveBayes
from streamnb.model.results import Scored
from streamnb.model.rows import frames
from streamnb.model.values import text_of

_POINTS_PER_DOUBLING = 16

Watcher = Callable[[Chunk, Sequence[int], Scored], None]
"""Is shown a chunk, some of its rows' numbers, and how those were answered."""


class Point(NamedTuple):
    rows: int
    metrics: dict[str, Any]


class WarmUp(NamedTuple):
    """Rows that are learned and not scored: the first so many, or all before a Unix time."""

    rows: int = 0
    until: float | None = None


class Run:
    """One model's pass over the file. A label comes `delay` rows late, or when its chunk says.

    In that case the settings' `late_labels` hold, if they are given.
    """

    def __init__(self, config: ModelConfig, delay: int = 0, warm_up: WarmUp | None = None) -> None:
        self.trainer = Trainer(NaiveBayes(**config.for_model()), IdWindow(config.limits.id_window))
        self.delay = delay
        self.curve: list[Point] = []
        self.watchers: list[Watcher] = []
        self.rows = 0
        self.warm_up = warm_up
        """None once it is over."""
        self.is_dropped = False
        """Set it to spare the run the rest of the file."""
        has_rules = "late_labels" in config.model_fields_set and not delay
        self.waiting = Waiting(config.late_labels if has_rules else None)

    @property
    def model(self) -> NaiveBayes:
        return self.trainer.model

    @property
    def metrics(self) -> Metrics:
        return self.trainer.metrics

    @property
    def name(self) -> str:
        return "weighted" if self.model.options.weighted else "plain"

    @property
    def log_loss(self) -> float:
        loss = self.metrics.headline()["log_loss"]
        return math.inf if loss is None else float(loss)

    def take(self, chunk: Chunk) -> None:
        options = self.model.options
        if not chunk.declared.items() <= options.features.items():
            self.trainer.switch_to(self.model.reconfigured(options.declaring(chunk.declared)))
        if self.warm_up:
            chunk = self._warm_up_on(chunk, self.warm_up)
        while len(chunk.rows):
            stride = max((1 << self.rows.bit_length() >> 1) // _POINTS_PER_DOUBLING, 8)
            count = stride - self.rows % stride
            self._take_part(chunk.cut(0, count), self.watchers)
            chunk = chunk.cut(count)
            if self.rows % stride == 0:
                self._add_point()

    def finish(self) -> None:
        if self.warm_up:
            raise InvalidConfig(f"--score-from leaves none of the {self.rows:,} rows to score")
        self.waiting.begin(self.model)
        self.waiting.teach_until(math.inf)
        self.waiting.end()
        self._add_point()

    def _warm_up_on(self, chunk: Chunk, warm_up: WarmUp) -> Chunk:
        """Gives the rest of the chunk."""
        count = max(warm_up.rows - self.rows, 0)
        if warm_up.until is not None:
            are_scored = [time >= warm_up.until for time, _ in chunk.times or ()]
            count = [*are_scored, True].index(True)
        if count:
            self._take_part(chunk.cut(0, count), [])
        self.trainer.metrics = Metrics()
        self.trainer.drifts.clear()
        if count < len(chunk.rows):
            self.warm_up = None
        return chunk.cut(count)

    def _take_part(self, part: Chunk, watchers: list[Watcher]) -> None:
        scores = self.trainer.scores = list[Scored]()
        has_late_labels = self.delay or part.times
        taken = self._take_late(part, scores) if has_late_labels else self._take_at_once(part)
        for scored in scores:
            rows, taken = taken[: len(scored.truths)], taken[len(scored.truths) :]
            for watch in watchers:
                watch(part, rows, scored)

    def _take_at_once(self, part: Chunk) -> Sequence[int]:
        """Gives the rows that were scored."""
        count, taken = len(part.rows), []
        if not part.ids and not part.weights:
            self.trainer.learn_many(
                range(self.rows + 1, self.rows + count + 1), part.rows, part.labels
            )
            self.rows += count
            return range(count)
        for i, (x, y, w, id) in enumerate(_examples(part)):
            if self.trainer.learn(self.rows + 1, x, y, w, id):
                self.rows += 1
                taken += [i] * bool(w)
        self.trainer.catch_up()
        return taken

    def _take_late(self, part: Chunk, scores: list[Scored]) -> Sequence[int]:
        ids, first = self.trainer.ids, self.rows
        self.waiting.begin(self.model)
        taken, truths = [], []
        for i, (x, y, w, id) in enumerate(_examples(part)):
            if id is not None:
                if (key := key_of(id)) in ids.known:
                    continue
                ids.add(key)
            self.rows += 1
            now, known = part.times[i] if part.times else (self.rows, self.rows + self.delay + 1)
            self.waiting.predict(x, y, w, now, known)
            taken.append(i)
            truths.append(y)
        answers = self.waiting.end()
        names = {
            y: text_of(serving.known_spelling(self.model, y), "the label") for y in set(truths)
        }
        remaining = map(names.__getitem__, truths)
        scores += filter(None, (_with_truths(each, remaining) for each in answers))
        self.trainer.drifts += [first + row + 1 for row in self.metrics.record(scores, late=True)]
        return taken

    def _add_point(self) -> None:
        self.curve.append(Point(self.rows, self.metrics.headline()))

    def is_sorted(self) -> bool:
        """Whether the label changes a tenth as often as it would by chance, or less."""
        summary = self.metrics.overall()
        counts = [each["support"] for each in summary["classes"].values()]
        rows = sum(counts)
        by_chance = rows - sum(count**2 for count in counts) / (rows or 1)
        changes = rows * (1 - (summary["previous_accuracy"] or 0))
        return bool(by_chance >= 5 and changes <= by_chance / 10)

    def summary(self) -> dict[str, Any]:
        about: dict[str, Any] = {"rows": self.rows, "delay": self.delay}
        about["weighted"] = self.model.options.weighted
        about["half_life"] = self.model.options.half_life
        found: dict[str, Any] = {"features": self.model.kinds, "drift_rows": self.trainer.drifts}
        found["sorted_by_label"] = self.is_sorted()
        return about | self.metrics.overall(self.model.options.costs) | found


def _examples(part: Chunk) -> Iterable[tuple[Any, Any, float, Any]]:
    weights, ids = part.weights or itertools.repeat(1.0), part.ids or itertools.repeat(None)
    return zip(frames.rows_of(part.rows), frames.as_list(part.labels), weights, ids, strict=False)


def _with_truths(scored: Scored, labels: Iterable[str]) -> Scored | None:
    """Of a run's rows, those that were only asked about, with the next of the labels."""
    if not (asked := scored.truths < 0).any():
        return None
    classes = {name: c for c, name in enumerate(scored.classes)}
    truths = [
        classes.setdefault(name, len(classes)) for name in itertools.islice(labels, asked.sum())
    ]
    proba = np.zeros((len(truths), len(classes)))
    proba[:, : len(scored.classes)] = scored.proba[asked]
    return Scored(proba, scored.choices[asked], np.array(truths, np.int32), list(classes))


def backtest(chunks: Iterable[Chunk], runs: list[Run]) -> None:
    try:
        for chunk in chunks:
            for run in runs:
                if not run.is_dropped:
                    run.take(chunk)
        for run in runs:
            run.finish()
    except InvalidRow as error:  # Its row number is within a slice, which the user never sees.
        raise InvalidRow(error.reason) from None


def scoreboard(runs: Mapping[str, Run]) -> list[list[str]]:
    """The models side by side, under a row of headings."""
    summaries = [run.summary() for run in runs.values()]
    lines = figures.lines(summaries[0], any(each["abstained"] for each in summaries))
    return [["", *runs], *([title, *map(show, summaries)] for title, show in lines)]
