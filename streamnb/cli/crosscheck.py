"""`streamnb crosscheck`, which compares the plain model with river's on a user's own file."""

from typing import TYPE_CHECKING, Annotated

import typer

from streamnb.cli.options import File, with_reading
from streamnb.cli.terminal import console, counted, file_progress, say, table
from streamnb.files.reading import Reading
from streamnb.model.values import printable

if TYPE_CHECKING:
    from streamnb.evaluate.crosscheck import Outcome


@with_reading
def crosscheck(
    reading: Reading,
    file: File,
    rows: Annotated[int | None, typer.Option(min=1, help="Stop after this many rows.")] = None,
) -> None:
    """Learn a file with streamnb and with river, and compare. Exits with 1 if they disagree."""
    from streamnb.files.dataset import Dataset

    with Dataset(file, reading) as dataset:
        from streamnb.evaluate import crosscheck as checking

        with file_progress("learning") as watched:
            outcome = checking.crosscheck(watched(dataset), rows)
    for remark in dataset.remarks():
        say(remark)
    print_outcome(outcome)


def print_outcome(outcome: "Outcome") -> None:
    """Print what was compared and the first disagreements, and exit with 1 if there are any."""
    rows = [["", "compared", "largest difference", "disagreements"]]
    for check in outcome.checks:
        difference = "" if check.name == "answers" else f"{check.largest_difference:.1e}"
        rows.append([check.name, f"{check.compared:,}", difference, f"{len(check.failures):,}"])
    console().print(table(rows))
    for why, count in outcome.explained.items():
        print(f"river's own answer differs on {counted(count, 'sampled row')}: {why}")
    for check in outcome.checks:
        for failure in check.failures[:3]:
            print(printable(failure[:400]))
    verdict = "agree" if outcome.agrees else "DISAGREE"
    print(f"streamnb and river {verdict} after {counted(outcome.rows, 'row')}")
    if not outcome.agrees:
        raise typer.Exit(1)
