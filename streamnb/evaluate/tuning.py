"""Trying both models with half-lives and subwords, and writing the best as a model.toml."""

import math
from collections.abc import Iterable, Iterator, Mapping

import tomli_w

from streamnb.config import ModelConfig
from streamnb.evaluate import figures
from streamnb.evaluate.backtest import Trial
from streamnb.files.chunk import Chunk
from streamnb.model.values import Kind

HALF_LIVES = None, 300_000, 30_000, 3000, 300, 30

_WORTH_IT = 0.99
"""Of the log loss. A half-life forgets, so it must gain more than noise."""
_HOPELESS = 1.2
"""Of the leader's log loss, after both so many half-lives and so many rows."""
_HALF_LIVES_TO_PROVE = 20
_ROWS_TO_PROVE = 20_000


def candidates(settings: ModelConfig, has_order: bool, has_text: bool) -> list[ModelConfig]:
    """The settings to try, simplest first. Their own half-life is tried too."""
    half_lives = {*HALF_LIVES, settings.half_life} if has_order else {None}
    subwords_choices = (False, True) if has_text else (settings.subwords,)
    return [
        settings.model_copy(
            update={"weighted": weighted, "half_life": half_life, "subwords": subwords}
        )
        for half_life in sorted(half_lives, key=lambda each: -(each or math.inf))
        for subwords in subwords_choices
        for weighted in (False, True)
    ]


def best(trials: Iterable[Trial]) -> Trial:
    """The first trial, unless a later one that has not been dropped is clearly better."""
    found, *others = (trial for trial in trials if not trial.is_dropped)
    for trial in others:
        is_other_half_life = trial.model.options.half_life != found.model.options.half_life
        if is_other_half_life and _outlasts_file(trial):
            continue
        if trial.log_loss < _WORTH_IT * found.log_loss:
            found = trial
    return found


def _outlasts_file(trial: Trial) -> bool:
    """Such a half-life has hardly acted, so any gain of it is noise."""
    return (trial.model.options.half_life or 0) > trial.rows


def dropping_hopeless(chunks: Iterable[Chunk], trials: list[Trial]) -> Iterator[Chunk]:
    """Pass the chunks on, and between them drop the slow trials that are far behind.

    Weighted models with a half-life are fitted so often that they would take most of the time.
    """
    for chunk in chunks:
        yield chunk
        leader = best(trials)
        for trial in trials:
            options = trial.model.options
            scored = trial.metrics.headline()["scored"]
            if options.weighted and options.half_life:
                enough = max(_HALF_LIVES_TO_PROVE * options.half_life, _ROWS_TO_PROVE)
                if scored > enough and trial.log_loss > _HOPELESS * leader.log_loss:
                    trial.is_dropped = True


def _comparison(trials: list[Trial]) -> Iterator[str]:
    winner = best(trials)
    has_subwords = any(trial.model.options.subwords for trial in trials)
    yield f"model     half_life{'  subwords' * has_subwords}  log loss  accuracy"
    for trial in trials:
        options = trial.model.options
        headline = trial.metrics.headline()
        if _outlasts_file(trial):
            continue
        half_life = f"{options.half_life:,.10g}" if options.half_life else "none"
        loss = figures.decimal(headline["log_loss"])
        accuracy = figures.percent(headline["accuracy"])
        subwords = f" {'yes' if options.subwords else 'no':>9}" * has_subwords
        line = f"{trial.name:9} {half_life:>9}{subwords} {loss:>9} {accuracy:>9}"
        if trial is winner:
            line += "  best"
        elif trial.is_dropped:
            line += f"  dropped after {trial.rows:,} rows"
        yield line


def model_toml(trials: list[Trial], settings: ModelConfig, more_kinds: Mapping[str, Kind]) -> str:
    """The settings with the best trial's choices and kinds, under a table of all the trials."""
    options = best(trials).model.options
    chosen = settings.model_dump(
        exclude_defaults=True, exclude={"weighted", "half_life", "subwords"}
    )
    chosen["weighted"] = options.weighted
    if options.half_life is not None:
        chosen["half_life"] = options.half_life
    if options.subwords:
        chosen["subwords"] = True
    if options.date_order:
        chosen["date_order"] = options.date_order
    features = {**more_kinds, **options.features}
    if features:
        chosen["features"] = features
    comments = "".join(f"# {line}\n" for line in _comparison(trials))
    return f"{comments}\n{tomli_w.dumps(chosen)}"
