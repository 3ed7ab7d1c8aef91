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
_FEWEST_ROWS_PER_POINT = 8

Watcher = Callable[[Chunk, Sequence[int], Scored], None]
"""Is shown a chunk, some of its rows' numbers, and how those were answered."""


class Point(NamedTuple):
    """A point of the learning curve: the headline metrics after so many rows."""

    rows: int
    metrics: dict[str, Any]


class WarmUp(NamedTuple):
    """Rows that are learned and not scored: the first so many, or all before a Unix time."""

    rows: int = 0
    until: float | None = None


class Trial:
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
        """Set it to spare the trial the rest of the file."""
        # `late_labels` counts in days, which mean nothing to a delay in rows.
        has_rules = "late_labels" in config.model_fields_set and not delay
        self.waiting = Waiting(config.late_labels if has_rules else None)

    @property
    def model(self) -> NaiveBayes:
        """The model as it is now. Declaring a kind puts another in its place."""
        return self.trainer.model

    @property
    def metrics(self) -> Metrics:
        """The scores of the rows since the warm-up."""
        return self.trainer.metrics

    @property
    def name(self) -> str:
        """Which of the two models this is, as tables and charts call it."""
        return "weighted" if self.model.options.weighted else "plain"

    @property
    def log_loss(self) -> float:
        """What trials are ranked by. It is infinite while no row has been scored."""
        loss = self.metrics.headline()["log_loss"]
        return math.inf if loss is None else float(loss)

    def take(self, chunk: Chunk) -> None:
        """Predict and learn the file's next rows, pausing for each point of the curve."""
        options = self.model.options
        are_all_declared = chunk.declared.items() <= options.features.items()
        if not are_all_declared or (chunk.date_order and not options.date_order):
            options = options.declaring(chunk.declared, chunk.date_order)
            self.trainer.switch_to(self.model.reconfigured(options))
        if self.warm_up:
            chunk = self._warm_up_on(chunk, self.warm_up)
        while len(chunk.rows):
            stride = _rows_per_point(self.rows)
            count = stride - self.rows % stride
            self._take_part(chunk.cut(0, count), self.watchers)
            chunk = chunk.cut(count)
            if self.rows % stride == 0:
                self._add_point()

    def finish(self) -> None:
        """Teach the labels that still wait, and end the curve."""
        if self.warm_up:
            raise InvalidConfig(f"--score-from leaves none of the {self.rows:,} rows to score")
        self.waiting.begin(self.model)
        self.waiting.teach_until(math.inf)
        self.waiting.end()
        self._add_point()

    def _warm_up_on(self, chunk: Chunk, warm_up: WarmUp) -> Chunk:
        """Learn the rows that are not to be scored, and give the rest of the chunk."""
        count = max(warm_up.rows - self.rows, 0)
        if warm_up.until is not None:
            are_scored = [time >= warm_up.until for time, _ in chunk.times or ()]
            count = are_scored.index(True) if any(are_scored) else len(are_scored)
        if count:
            self._take_part(chunk.cut(0, count), [])
        self.trainer.metrics = Metrics()
        self.trainer.drifts.clear()
        if count < len(chunk.rows):
            self.warm_up = None
        return chunk.cut(count)

    def _take_part(self, part: Chunk, watchers: list[Watcher]) -> None:
        scores: list[Scored] = []
        self.trainer.scores = scores  # The trainer adds to it as it scores.
        has_late_labels = self.delay or part.times
        taken = self._take_late(part, scores) if has_late_labels else self._take_at_once(part)
        start = 0
        for scored in scores:
            stop = start + len(scored.truths)
            for watch in watchers:
                watch(part, taken[start:stop], scored)
            start = stop

    def _take_at_once(self, part: Chunk) -> Sequence[int]:
        """Learn each row right after it is predicted. Gives the rows that were scored."""
        if not part.ids and not part.weights:
            count = len(part.rows)
            numbers = range(self.rows + 1, self.rows + count + 1)
            self.trainer.learn_many(numbers, part.rows, part.labels)
            self.rows += count
            return range(count)
        taken = []
        for i, (x, y, w, id) in enumerate(_examples(part)):
            if self.trainer.learn(self.rows + 1, x, y, w, id):
                self.rows += 1
                if w:  # A row without weight is not scored.
                    taken.append(i)
        self.trainer.catch_up()
        return taken

    def _take_late(self, part: Chunk, scores: list[Scored]) -> Sequence[int]:
        """Predict each row, and let its label wait. Adds to `scores`, and gives their rows."""
        ids = self.trainer.ids
        rows_before = self.rows
        taken = []
        truths = []
        self.waiting.begin(self.model)
        for i, (x, y, w, id) in enumerate(_examples(part)):
            if id is not None:
                key = key_of(id)
                if key in ids.known:
                    continue
                ids.add(key)
            self.rows += 1
            if part.times:
                now, known = part.times[i]
            else:  # The rows are the clock.
                now = self.rows
                known = self.rows + self.delay + 1
            earlier = part.earlier_labels[i] if part.earlier_labels else ()
            self.waiting.predict(x, y, w, now, known, earlier)
            taken.append(i)
            truths.append(y)
        answers = self.waiting.end()

        names = {
            y: text_of(serving.known_spelling(self.model, y), "the label") for y in set(truths)
        }
        remaining = (names[y] for y in truths)  # Each of the answers takes its share.
        for each in answers:
            scored = _with_truths(each, remaining)
            if scored:
                scores.append(scored)
        drift_rows = self.metrics.record(scores, late=True)
        self.trainer.drifts += [rows_before + row + 1 for row in drift_rows]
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
        """The settings that matter and all metrics, as `evaluate --json` prints them."""
        options = self.model.options
        return {
            "rows": self.rows,
            "delay": self.delay,
            "weighted": options.weighted,
            "half_life": options.half_life,
            **self.metrics.overall(options.costs),
            "features": self.model.kinds,
            "drift_rows": self.trainer.drifts,
            "sorted_by_label": self.is_sorted(),
        }


def _rows_per_point(rows: int) -> int:
    """The curve's points move apart as the rows double, so that a long file has few of them."""
    power_of_two = 2 ** rows.bit_length() // 2
    return max(power_of_two // _POINTS_PER_DOUBLING, _FEWEST_ROWS_PER_POINT)


def _examples(part: Chunk) -> Iterable[tuple[Any, Any, float, Any]]:
    """Each row's features, label, weight and id."""
    weights = part.weights or itertools.repeat(1.0)
    ids = part.ids or itertools.repeat(None)
    return zip(frames.rows_of(part.rows), frames.as_list(part.labels), weights, ids, strict=False)


def _with_truths(scored: Scored, labels: Iterable[str]) -> Scored | None:
    """The rows that were only asked about, and not learned, each with the next of the labels."""
    asked = scored.truths < 0
    if not asked.any():
        return None
    classes = {name: c for c, name in enumerate(scored.classes)}
    truths = []
    for name in itertools.islice(labels, asked.sum()):
        truths.append(classes.setdefault(name, len(classes)))  # The model may not know it yet.
    proba = np.zeros((len(truths), len(classes)))
    proba[:, : len(scored.classes)] = scored.proba[asked]
    return Scored(proba, scored.choices[asked], np.array(truths, np.int32), list(classes))


def backtest(chunks: Iterable[Chunk], trials: list[Trial]) -> None:
    """Take all trials through the chunks side by side, so that the file is read once."""
    try:
        for chunk in chunks:
            for trial in trials:
                if not trial.is_dropped:
                    trial.take(chunk)
        for trial in trials:
            trial.finish()
    except InvalidRow as error:  # Its row number is within a slice, which the user never sees.
        raise InvalidRow(error.reason) from None


def scoreboard(trials: Mapping[str, Trial]) -> list[list[str]]:
    """The models side by side, under a row of headings."""
    summaries = [trial.summary() for trial in trials.values()]
    any_abstained = any(each["abstained"] for each in summaries)
    rows = [["", *trials]]
    for title, show in figures.lines(summaries[0], any_abstained):
        rows.append([title, *map(show, summaries)])
    return rows
