"""Trying both models with several half-lives, and writing the best as a model.toml."""

import math
from collections.abc import Iterable, Iterator, Mapping

import tomli_w

from streamnb.config import ModelConfig
from streamnb.evaluate import figures
from streamnb.evaluate.backtest import Run
from streamnb.files.chunk import Chunk
from streamnb.model.values import Kind

HALF_LIVES = None, 300_000, 30_000, 3000, 300, 30

_WORTH_IT = 0.99
"""Of the log loss. A half-life forgets, so it must gain more than noise."""
_HOPELESS, _HALF_LIVES_TO_PROVE, _ROWS_TO_PROVE = 1.2, 20, 20_000


def candidates(settings: ModelConfig, has_order: bool) -> list[ModelConfig]:
    """Simplest first. The settings' own half-life is tried too."""
    half_lives = {*HALF_LIVES, settings.half_life} if has_order else {None}
    return [
        settings.model_copy(update={"weighted": weighted, "half_life": half_life})
        for half_life in sorted(half_lives, key=lambda each: -(each or math.inf))
        for weighted in (False, True)
    ]


def best(runs: Iterable[Run]) -> Run:
    """The first run, unless a later one that has not been dropped is clearly better."""
    found, *others = (run for run in runs if not run.is_dropped)
    for run in others:
        if run.log_loss < _WORTH_IT * found.log_loss:
            found = run
    return found


def dropping_hopeless(chunks: Iterable[Chunk], runs: list[Run]) -> Iterator[Chunk]:
    """The chunks. Between them, weighted runs with a half-life are dropped once they are far
    behind, as they are fitted so often that they would take most of the time."""
    for chunk in chunks:
        yield chunk
        leader = best(runs)
        for run in runs:
            options, scored = run.model.options, run.metrics.headline()["scored"]
            if options.weighted and options.half_life:
                has_had_its_chance = scored > max(
                    _HALF_LIVES_TO_PROVE * options.half_life, _ROWS_TO_PROVE
                )
                run.is_dropped |= has_had_its_chance and run.log_loss > _HOPELESS * leader.log_loss


def _comparison(runs: list[Run]) -> Iterator[str]:
    winner = best(runs)
    yield "model     half_life  log loss  accuracy"
    for run in runs:
        options, headline = run.model.options, run.metrics.headline()
        if options.half_life and options.half_life > run.rows and run is not winner:
            continue
        half_life = f"{options.half_life:,.10g}" if options.half_life else "none"
        loss, accuracy = (
            figures.decimal(headline["log_loss"]),
            figures.percent(headline["accuracy"]),
        )
        line = f"{run.name:9} {half_life:>9} {loss:>9} {accuracy:>9}"
        if run is winner:
            line += "  best"
        elif run.is_dropped:
            line += f"  dropped after {run.rows:,} rows"
        yield line


def model_toml(runs: list[Run], settings: ModelConfig, more_kinds: Mapping[str, Kind]) -> str:
    """The settings with the best run's choices and kinds, under a table of all the runs."""
    options = best(runs).model.options
    chosen = settings.model_dump(exclude_defaults=True, exclude={"weighted", "half_life"})
    choices = {"weighted": options.weighted, "half_life": options.half_life}
    choices["features"] = {**more_kinds, **options.features} or None  # type: ignore[assignment]
    chosen |= {name: value for name, value in choices.items() if value is not None}
    comments = "".join(f"# {line}\n" for line in _comparison(runs))
    return f"{comments}\n{tomli_w.dumps(chosen)}"
