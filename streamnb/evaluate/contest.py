"""The trials that one `streamnb evaluate` runs, and which of them its results are about."""

from collections.abc import Iterable

from streamnb.config import ModelConfig
from streamnb.evaluate import tuning
from streamnb.evaluate.answers import Mistakes, Predictions
from streamnb.evaluate.backtest import Trial, WarmUp, backtest
from streamnb.files.chunk import Chunk


class Contest:
    """A trial for each of the `configs`, which has the plain model first and the weighted last.

    If it `tunes`, the best trial is the result. Otherwise that is the plain model, or the
    `weighted` one if the user asked for it.
    """

    def __init__(
        self,
        configs: list[ModelConfig],
        delay: int,
        warm_up: WarmUp | None,
        tunes: bool,
        weighted: bool,
    ) -> None:
        self.trials = [Trial(config, delay, warm_up) for config in configs]
        self.mistakes: dict[Trial, Mistakes] = {}
        self.predictions: dict[Trial, Predictions] = {}
        self._tunes = tunes
        self._weighted = weighted

    def keep_mistakes(self) -> None:
        """Have each trial keep its worst mistakes, as any may turn out to be the one shown."""
        for trial in self.trials:
            self.mistakes[trial] = Mistakes()
            trial.watchers.append(self.mistakes[trial].watch)

    def keep_predictions(self) -> None:
        """Keep all answers of the trials that may turn out to be the one chosen."""
        candidates = self.trials if self._tunes else [self.chosen()]
        for trial in candidates:
            self.predictions[trial] = Predictions()
            trial.watchers.append(self.predictions[trial].watch)

    def run(self, chunks: Iterable[Chunk]) -> None:
        """Take the trials through the file."""
        if self._tunes:
            chunks = tuning.dropping_hopeless(chunks, self.trials)
        backtest(chunks, self.trials)

    def chosen(self) -> Trial:
        """The trial whose JSON, predictions and model the user gets."""
        if self._tunes:
            return tuning.best(self.trials)
        return self.trials[-1] if self._weighted else self.trials[0]

    def shown(self) -> Trial:
        """The trial that is shown in full: the best, unless the weighted one was asked for."""
        return self.chosen() if self._weighted else tuning.best(self.trials)

    def compared(self) -> dict[str, Trial]:
        """The best plain and the best weighted trial, by name. The one that is shown is in it."""
        compared = {}
        for name in sorted({trial.name for trial in self.trials}):
            compared[name] = tuning.best(trial for trial in self.trials if trial.name == name)
        shown = self.shown()
        compared[shown.name] = shown
        return compared
