"""`streamnb evaluate`"""

import contextlib
import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamnb.cli.options import AsJson, ConfigFile, File, with_reading
from streamnb.cli.terminal import console, counted, file_progress, print_json, say, table
from streamnb.errors import InvalidConfig
from streamnb.evaluate.figures import cut_table
from streamnb.files.reading import Known, Reading
from streamnb.model.values import Kind, printable, shown

if TYPE_CHECKING:
    from streamnb.config import ModelConfig
    from streamnb.evaluate.backtest import Run, WarmUp

_SORTED = (
    "the rows are sorted by label, or come in long runs of one, so these scores say nothing about"
    " new rows; use --shuffle"
)


@with_reading
def evaluate(
    reading: Reading,
    file: File,
    weighted: Annotated[
        bool,
        typer.Option("--weighted", help="Show in full, and save, the weighted model."),
    ] = False,
    tune: Annotated[
        bool,
        typer.Option(
            "--tune", help="Try both models and several half-lives; print the best model.toml."
        ),
    ] = False,
    score_from: Annotated[
        str | None,
        typer.Option(metavar="ROWS|TIME", help="Learn the rows before this without scoring them."),
    ] = None,
    as_json: AsJson = False,
    report: Annotated[
        Path | None, typer.Option(metavar="OUT.html", help="Write a page with charts.")
    ] = None,
    delay: Annotated[
        int, typer.Option(min=0, metavar="ROWS", help="Each label comes this many rows late.")
    ] = 0,
    time: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="When each row happened.")
    ] = None,
    labelled_at: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="When its label became known.")
    ] = None,
    predictions: Annotated[
        Path | None, typer.Option(metavar="OUT.csv", help="Write each row's answer.")
    ] = None,
    shuffle: Annotated[
        bool, typer.Option("--shuffle", help="Take the rows in a random order, from memory.")
    ] = False,
    config: ConfigFile = None,
    save: Annotated[
        Path | None, typer.Option(metavar="OUT.snb", help="Write the model as a snapshot.")
    ] = None,
) -> None:
    """Backtest on a file, without Redis: predict each row, then learn it."""
    from streamnb.atomic import write_atomically
    from streamnb.config import ModelConfig
    from streamnb.files.dataset import Dataset
    from streamnb.files.shuffling import shuffled

    settings = ModelConfig.read(config) if config else ModelConfig()
    if time or labelled_at:
        if not time or delay or shuffle:
            raise InvalidConfig(
                "--labelled-at needs --time, and neither goes with --delay or --shuffle"
            )
        reading = _with_times(reading, settings, time, labelled_at)
    if tune and weighted:
        raise InvalidConfig("--tune chooses the model; leave out --weighted")
    for output in filter(None, (report, save, predictions)):
        if output.exists() and file != "-" and output.samefile(file):
            raise InvalidConfig(f"{output} is the file being read; write to another")
    weighted = weighted or settings.weighted
    known = Known(settings.features, settings.allowed_labels)
    with Dataset(file, reading, known, keeps_text=shuffle) as dataset:
        dataset.read_on()
        from streamnb.evaluate import tuning
        from streamnb.evaluate.answers import Mistakes, Predictions
        from streamnb.evaluate.backtest import Run, backtest

        if tune:
            configs = tuning.candidates(settings, has_order=not shuffle)
        else:
            kinds = [weighted] if as_json and not report else [False, True]
            configs = [settings.model_copy(update={"weighted": each}) for each in kinds]
        warm_up = _warm_up(score_from, has_times=bool(time))
        runs = [Run(each, delay, warm_up) for each in configs]
        asked_for = runs[-1] if weighted else runs[0]
        mistakes = {run: Mistakes() for run in runs if report}
        answers = {run: Predictions() for run in runs if predictions and (tune or run is asked_for)}
        for run, kept in mistakes.items():
            run.watchers.append(kept.watch)
        for run, written in answers.items():
            run.watchers.append(written.watch)
        with file_progress("evaluating") as watched:
            chunks = shuffled(watched(dataset)) if shuffle else watched(dataset)
            backtest(tuning.dropping_hopeless(chunks, runs) if tune else chunks, runs)

    better = asked_for if weighted and not tune else tuning.best(runs)
    chosen = better if tune else asked_for
    compared = {
        name: tuning.best(run for run in runs if run.name == name)
        for name in sorted({run.name for run in runs})
    }
    compared[better.name] = better
    remarks = dataset.remarks() + _remarks(chosen)
    if tune and chosen.is_sorted():
        raise InvalidConfig(_SORTED)
    for remark in remarks:
        say(remark)
    if as_json:
        print_json(chosen.summary() | {"unlabelled": dataset.unlabelled})
    elif tune:
        ignored: dict[str, Kind] = (
            {labelled_at: "ignore"} if labelled_at and labelled_at != time else {}
        )
        print(tuning.model_toml(runs, settings, ignored), end="")
    else:
        _print_tables(compared, better)
    if predictions:
        answers[chosen].write(predictions)
        say(f"wrote {predictions}")
    if save:
        chosen.model.save(save)
    if report:
        from streamnb.evaluate.report import report as page

        text = page(Path(dataset.name).name, compared, better.name, remarks, mistakes[better].worst)
        write_atomically(report, text.encode())
        say(f"wrote {report}")


def _with_times(
    reading: Reading, settings: "ModelConfig", time: str, labelled_at: str | None
) -> Reading:
    predictions_expire = bool(labelled_at) and "late_labels" in settings.model_fields_set
    return dataclasses.replace(
        reading,
        times=(time, labelled_at or time),
        predictions_expire=predictions_expire,
        default_label=settings.late_labels.default if predictions_expire else None,
    )


def _warm_up(score_from: str | None, has_times: bool) -> "WarmUp | None":
    from streamnb.evaluate.backtest import WarmUp
    from streamnb.files.timing import seconds_of

    if score_from is None:
        return None
    digits = score_from.replace(",", "").replace("_", "")
    is_unix_time = has_times and len(digits) >= 10
    if digits.isdecimal() and not is_unix_time:
        return WarmUp(rows=int(digits))
    if has_times:
        with contextlib.suppress(ValueError):
            return WarmUp(until=seconds_of(score_from))
    raise InvalidConfig(
        "--score-from takes a number of rows or, with --time, a time like 2026-01-31,"
        f" and not {shown(score_from)}"
    )


def _remarks(run: "Run") -> list[str]:
    remarks = [_SORTED] if run.is_sorted() else []
    if run.waiting.too_late:
        remarks.append(f"labels that came too late for [late_labels]: {run.waiting.too_late:,}")
    return remarks


def _print_tables(runs: dict[str, "Run"], better: "Run") -> None:
    from streamnb.evaluate.backtest import scoreboard

    print(f"{counted(better.rows, 'row')}, {len(better.model.class_counts):,} classes")
    console().print(table(scoreboard(runs)))
    title, rows = cut_table(better.summary())
    if len(rows) > 2:
        print(f"\n{printable(title)} ({better.name})")
        console().print(table(rows, left=0))
