"""`streamnb evaluate`"""

import dataclasses
from pathlib import Path
from typing import Annotated

import typer

from streamnb.cli.options import AsJson, ConfigFile, File, with_reading
from streamnb.cli.terminal import console, counted, file_progress, print_json, say, table
from streamnb.errors import InvalidConfig
from streamnb.evaluate.figures import cut_table
from streamnb.files.reading import Known, Reading
from streamnb.model.values import printable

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
        typer.Option(
            "--weighted", help="Make the weighted model the one that is shown in full and saved."
        ),
    ] = False,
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
    from streamnb.config import ModelConfig
    from streamnb.files.dataset import Dataset
    from streamnb.files.shuffling import shuffled
    from streamnb.model.container import write_atomically

    if time or labelled_at:
        if not (time and labelled_at) or delay or shuffle:
            raise InvalidConfig(
                "--time and --labelled-at go together, without --delay or --shuffle"
            )
        reading = dataclasses.replace(reading, times=(time, labelled_at))
    settings = ModelConfig.read(config) if config else ModelConfig()
    chosen = "weighted" if weighted or settings.weighted else "plain"
    names = [chosen] if as_json and not report else ["plain", "weighted"]
    for output in filter(None, (report, save, predictions)):
        if output.exists() and file != "-" and output.samefile(file):
            raise InvalidConfig(f"{output} is the file being read; write to another")
    with Dataset(
        file, reading, Known(settings.features, settings.allowed_labels), keeps_text=shuffle
    ) as dataset:
        dataset.read_on()
        from streamnb.evaluate.answers import Mistakes, Predictions
        from streamnb.evaluate.backtest import Run, backtest, scoreboard

        runs = {
            name: Run(settings.model_copy(update={"weighted": name == "weighted"}), delay)
            for name in names
        }
        mistakes, answers = Mistakes(), Predictions() if predictions else None
        runs[chosen].watchers = [mistakes.watch] * bool(report) + (
            [answers.watch] if answers else []
        )
        with file_progress("evaluating") as watched:
            chunks = watched(dataset)
            backtest(shuffled(chunks) if shuffle else chunks, list(runs.values()))
    remarks = dataset.remarks() + [_SORTED] * runs[chosen].is_sorted()
    for remark in remarks:
        say(remark)
    if as_json:
        print_json(runs[chosen].summary() | {"unlabelled": dataset.unlabelled})
    else:
        print(
            f"{counted(runs[chosen].rows, 'row')}, {len(runs[chosen].model.class_counts):,} classes"
        )
        console().print(table(scoreboard(runs)))
        title, rows = cut_table(runs[chosen].summary())
        if len(rows) > 2:
            print(f"\n{printable(title)} ({chosen})")
            console().print(table(rows, left=0))
    if answers and predictions:
        answers.write(predictions)
        say(f"wrote {predictions}")
    if save:
        runs[chosen].model.save(save)
    if report:
        from streamnb.evaluate.report import report as page

        write_atomically(
            report, page(Path(dataset.name).name, runs, chosen, remarks, mistakes.worst).encode()
        )
        say(f"wrote {report}")
