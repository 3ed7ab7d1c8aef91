"""Test-then-train: each row is scored, then learned, once per id."""

from collections.abc import Iterable, Sequence
from typing import Any

from streamnb.fold.ids import IdWindow, key_of
from streamnb.metrics.scorecard import Given, Metrics
from streamnb.model import serving
from streamnb.model.classifier import NaiveBayes
from streamnb.model.results import Scored
from streamnb.model.values import Row

_MOST_QUEUED = 1024
_MOST_NAMED = 100


class Trainer:
    """A model with its metrics and recent ids, as the fold and the backtest both train it.

    Single rows are queued and learned together, so the model is up to date only after `catch_up`.
    A row's `source` says where it came from, as a position or a row number. It is noted in `drifts`
    if the error rate was seen to rise at that row.
    """

    def __init__(self, model: NaiveBayes, ids: IdWindow, metrics: Metrics | None = None) -> None:
        self.model = model
        self.ids = ids
        self.metrics = metrics or Metrics()
        self.drifts: list[Any] = []
        self.scores: list[Scored] | None = None
        """Whoever wants each row's answer puts a list here."""
        self.left_out: dict[str, int] = {}
        """By feature, how many values could not be used."""
        self._queue = model.start_run()
        self._sources: list[Any] = []
        self._late: list[tuple[Any, Given]] = []

    def learn(self, source: Any, x: Row, y: Any, w: Any = 1.0, id: Any = None) -> bool:
        """Queue a row. Gives False, and does nothing, for an id that was learned before."""
        if id is not None:
            key = key_of(id)
            if key in self.ids.known:
                return False
        if self._queue.add(x, y, w):
            self._sources.append(source)
            if len(self._sources) == _MOST_QUEUED:
                self.catch_up()
        if id is not None:
            self.ids.add(key)
        return True

    def unlearn(self, x: Row, y: Any, w: Any, id: Any, age: int | None) -> bool:
        """Take a row back. Gives False, and does nothing, for an id that was unlearned before."""
        # Inverted, because the id may be that of the event which taught the row.
        key = None if id is None else ~(key_of(id) or 0)
        if key in self.ids.known:
            return False
        self.catch_up()
        self.model.unlearn_one(x, y, w, age)
        self.ids.add(key)
        return True

    def learn_many(self, sources: Sequence[Any], X: Any, y: Any, w: Any = None) -> None:
        """Score and learn a batch at once. It has one source for each row."""
        self.catch_up()
        with serving.noting_left_out(self.model) as left_out:
            self._record(sources, self.model.score_then_learn(X, y, w))
        self.note_left_out(left_out)

    def _record(self, sources: Sequence[Any], scored: list[Scored]) -> None:
        self.drifts += [sources[row] for row in self.metrics.record(scored)]
        if self.scores is not None:
            self.scores += scored

    def catch_up(self) -> None:
        """Bring the model and the metrics up to the last row that `learn` took."""
        self.learn_queued()
        if self._late:
            self._record_late()

    def learn_queued(self) -> None:
        """Learn the queued rows. Late answers that came since may still wait to be scored."""
        if self._sources:
            self._record_late()
            self._record(self._sources, self._queue.finish())
            self._sources.clear()
            self.note_left_out(self._queue.left_out)
            self._queue.left_out.clear()

    def note_left_out(self, names: Iterable[str]) -> None:
        """Count a value of each of these features as unusable."""
        for name in names:
            if name not in self.left_out and len(self.left_out) >= _MOST_NAMED:
                name = "(others)"
            self.left_out[name] = self.left_out.get(name, 0) + 1

    def score_late(self, source: Any, given: Given) -> None:
        """Score, by the next `catch_up`, an answer that was given before its label was known."""
        self._late.append((source, given))

    def _record_late(self) -> None:
        late = self._late
        self._late = []
        for row in self.metrics.record_answers(given for _, given in late):
            source, _ = late[row]
            self.drifts.append(source)

    def switch_to(self, model: NaiveBayes) -> None:
        """Go on with another model, and the same ids and metrics."""
        self.catch_up()
        self._queue = model.start_run()
        self.model = model
