"""Test-then-train: each row is scored, then learned, once per id."""

from collections.abc import Iterable, Sequence
from typing import Any

from streamnb.fold.ids import IdWindow, key_of
from streamnb.metrics.scorecard import Given, Metrics
from streamnb.model.classifier import NaiveBayes
from streamnb.model.results import Scored
from streamnb.model.values import Row

_ROWS_PER_RUN = 1024
_MOST_NAMED = 100


class Trainer:
    """A row's `mark` says where it came from. It is noted in `drifts` if the error rate rose."""

    def __init__(self, model: NaiveBayes, ids: IdWindow, metrics: Metrics | None = None) -> None:
        self.model, self.ids, self.metrics = model, ids, metrics or Metrics()
        self.drifts: list[Any] = []
        self.scores: list[Scored] | None = None
        """Whoever wants each row's answer puts a list here."""
        self.left_out: dict[str, int] = {}
        """By feature, how many values could not be used."""
        self._run = model.start_run()
        self._marks: list[Any] = []
        self._late: list[tuple[Any, Given]] = []

    def learn(self, mark: Any, x: Row, y: Any, w: Any = 1.0, id: Any = None) -> bool:
        """Gives False for an id that was learned before. `catch_up` must follow the last row."""
        if id is not None and (key := key_of(id)) in self.ids.known:
            return False
        if self._run.add(x, y, w):
            self._marks.append(mark)
            if len(self._marks) == _ROWS_PER_RUN:
                self.catch_up()
        if id is not None:
            self.ids.add(key)
        return True

    def unlearn(self, x: Row, y: Any, w: Any, id: Any, age: int | None) -> bool:
        """Gives False for an id that was unlearned before. It may be the learned event's own."""
        if (key := None if id is None else ~(key_of(id) or 0)) in self.ids.known:
            return False
        self.catch_up()
        self.model.unlearn_one(x, y, w, age)
        self.ids.add(key)
        return True

    def learn_many(self, marks: Sequence[Any], X: Any, y: Any, w: Any = None) -> None:
        self.catch_up()
        self._record(marks, self.model.score_then_learn(X, y, w))

    def _record(self, marks: Sequence[Any], scored: list[Scored]) -> None:
        self.drifts += [marks[row] for row in self.metrics.record(scored)]
        if self.scores is not None:
            self.scores += scored

    def catch_up(self) -> None:
        """Bring the model and the metrics up to the last row that `learn` took."""
        self.finish_run()
        if self._late:
            self._record_late()

    def finish_run(self) -> None:
        """The same, but late answers that came since may still wait to be scored together."""
        if self._marks:
            self._record_late()
            self._record(self._marks, self._run.finish())
            self._marks.clear()
            self.note_left_out(self._run.left_out)
            self._run.left_out.clear()

    def note_left_out(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.left_out and len(self.left_out) >= _MOST_NAMED:
                name = "(others)"
            self.left_out[name] = self.left_out.get(name, 0) + 1

    def score_late(self, mark: Any, given: Given) -> None:
        """Score, by the next `catch_up`, an answer that was given before its label was known."""
        self._late.append((mark, given))

    def _record_late(self) -> None:
        late, self._late = self._late, []
        self.drifts += [
            late[row][0] for row in self.metrics.record_answers(each for _, each in late)
        ]

    def switch_to(self, model: NaiveBayes) -> None:
        """Go on with another model, and the same ids and metrics."""
        self.catch_up()
        self.model, self._run = model, model.start_run()
