"""`streamnb evaluate`, the options and the output of a backtest."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from streamnb.cli.options import AsJson, ConfigFile, File, with_reading
from streamnb.cli.terminal import console, counted, file_progress, print_json, say, table
from streamnb.errors import InvalidConfig
from streamnb.evaluate.figures import cut_table
from streamnb.files.reading import Known, Reading
from streamnb.model.values import Kind, printable, shown

if TYPE_CHECKING:
    from streamnb.config import ModelConfig
    from streamnb.evaluate.backtest import Trial, WarmUp
    from streamnb.evaluate.contest import Contest
    from streamnb.files.chunk import Chunk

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
            "--tune", help="Try both models, half-lives and subwords; print the best model.toml."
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
    """Backtest on a file or an archive, without Redis: predict each row, then learn it."""
    from streamnb.config import ModelConfig
    from streamnb.files.shuffling import shuffled

    given = ModelConfig.read(config) if config else None
    _refuse_conflicts(time, labelled_at, delay, shuffle, tune, weighted)
    _refuse_overwriting(file, [report, save, predictions])
    is_archive = _is_archive(Path(file))
    if is_archive and (time or delay or shuffle or reading != Reading()):
        raise InvalidConfig("an archive has its own labels, kinds and times; give only --config")
    if time:
        reading = _with_times(reading, given or ModelConfig(), time, labelled_at)

    with _archive(file, given) if is_archive else _file(file, reading, given, shuffle) as source:
        settings = source.settings
        weighted = weighted or settings.weighted
        from streamnb.evaluate.contest import Contest
        from streamnb.evaluate.tuning import candidates

        compares = bool(report) or not as_json
        if tune:
            has_text = "text" in source.kinds.values()
            configs = candidates(settings, has_order=not shuffle, has_text=has_text)
        else:
            choices = [False, True] if compares else [weighted]
            configs = [settings.model_copy(update={"weighted": each}) for each in choices]
        warm_up = _warm_up(score_from, has_times=bool(time))
        contest = Contest(configs, delay, warm_up, tunes=tune, weighted=weighted)
        if report:
            contest.keep_mistakes()
        if predictions:
            contest.keep_predictions()
        contest.run(shuffled(source.chunks) if shuffle else source.chunks)

    chosen = contest.chosen()
    if tune and chosen.is_sorted():
        raise InvalidConfig(_SORTED)
    remarks = source.remarks() + _remarks(chosen)
    for remark in remarks:
        say(remark)

    if as_json:
        print_json(chosen.summary() | {"unlabelled": source.unlabelled()})
    elif tune:
        _print_settings(contest, given or settings, time, labelled_at)
    else:
        _print_tables(contest)

    if predictions:
        contest.predictions[chosen].write(predictions)
        say(f"wrote {predictions}")
    if save:
        chosen.model.save(save)
    if report:
        _write_report(report, Path(source.name).name, contest, remarks)


def _is_archive(path: Path) -> bool:
    if not path.is_dir():  # A file must not wait for the import.
        return False
    from streamnb.archive.folder import holds_archives

    return holds_archives(path)


class _Source(NamedTuple):
    """What a backtest reads. The functions tell of it once it has been read."""

    name: str
    settings: "ModelConfig"
    kinds: Mapping[str, Kind]
    chunks: Iterator["Chunk"]
    remarks: Callable[[], list[str]]
    unlabelled: Callable[[], int]


@contextlib.contextmanager
def _file(
    file: str, reading: Reading, given: "ModelConfig | None", shuffle: bool
) -> Iterator[_Source]:
    from streamnb.config import ModelConfig
    from streamnb.files.dataset import Dataset

    settings = given or ModelConfig()
    known = Known(settings.features, settings.allowed_labels, date_order=settings.date_order)
    with (
        Dataset(file, reading, known, keeps_text=shuffle) as dataset,
        file_progress("evaluating") as watched,
    ):
        dataset.read_on()  # At once, so that threads parse while the model's code loads.
        chunks = watched(dataset)
        yield _Source(
            dataset.name,
            settings,
            dataset.kinds,
            chunks,
            dataset.remarks,
            lambda: dataset.unlabelled,
        )


@contextlib.contextmanager
def _archive(directory: str, given: "ModelConfig | None") -> Iterator[_Source]:
    from streamnb.archive.backtesting import Backtest
    from streamnb.archive.folder import Folder
    from streamnb.archive.rebuilding import alone_in

    folder = Folder.existing(Path(directory), "")
    with alone_in(folder):
        backtest = Backtest(folder, given)
        yield _Source(
            directory, backtest.settings, backtest.kinds, backtest.chunks(), backtest.remarks, int
        )


def _refuse_conflicts(
    time: str | None, labelled_at: str | None, delay: int, shuffle: bool, tune: bool, weighted: bool
) -> None:
    lacks_time = labelled_at and not time
    has_two_orders = time and (delay or shuffle)
    if lacks_time or has_two_orders:
        raise InvalidConfig(
            "--labelled-at needs --time, and neither goes with --delay or --shuffle"
        )
    if tune and weighted:
        raise InvalidConfig("--tune chooses the model; leave out --weighted")


def _refuse_overwriting(file: str, outputs: list[Path | None]) -> None:
    for output in outputs:
        if output and output.exists() and file != "-" and output.samefile(file):
            raise InvalidConfig(f"{output} is the file being read; write to another")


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
    """What --score-from means. Beside --time, ten digits or more are a time and not rows."""
    from streamnb.evaluate.backtest import WarmUp
    from streamnb.model.times import seconds_of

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


def _remarks(trial: "Trial") -> list[str]:
    remarks = []
    if trial.is_sorted():
        remarks.append(_SORTED)
    if trial.waiting.too_late:
        remarks.append(f"labels that came too late for [late_labels]: {trial.waiting.too_late:,}")
    return remarks


def _print_settings(
    contest: "Contest", settings: "ModelConfig", time: str | None, labelled_at: str | None
) -> None:
    from streamnb.evaluate import tuning

    ignored: dict[str, Kind] = {}
    if labelled_at and labelled_at != time:
        ignored[labelled_at] = "ignore"  # So that feeding this file does not make it a feature.
    print(tuning.model_toml(contest.trials, settings, ignored), end="")


def _print_tables(contest: "Contest") -> None:
    from streamnb.evaluate.backtest import scoreboard

    trial = contest.shown()
    print(f"{counted(trial.rows, 'row')}, {len(trial.model.class_counts):,} classes")
    console().print(table(scoreboard(contest.compared())))
    title, cuts = cut_table(trial.summary())
    has_a_choice = len(cuts) > 2
    if has_a_choice:
        print(f"\n{printable(title)} ({trial.name})")
        console().print(table(cuts, left=0))


def _write_report(path: Path, file_name: str, contest: "Contest", remarks: list[str]) -> None:
    from streamnb.atomic import write_atomically
    from streamnb.evaluate.report import report

    trial = contest.shown()
    page = report(file_name, contest.compared(), trial.name, remarks, contest.mistakes[trial].worst)
    write_atomically(path, page.encode())
    say(f"wrote {path}")
