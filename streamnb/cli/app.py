"""The commands, and turning a user's mistake into one sentence."""

import atexit
import gc
import io
import os
import sys
from typing import Annotated

import typer

from streamnb import __version__
from streamnb.cli import (
    archive,
    crosscheck,
    dead,
    demo,
    evaluate,
    feed,
    health,
    init,
    label,
    model,
    predict,
    snapshot,
    status,
    worker,
)
from streamnb.cli.terminal import group, say
from streamnb.errors import StreamNBError

app = group("A naive Bayes classifier that learns live from a Redis stream. Try `streamnb demo`.")
for command in (
    demo.demo,
    worker.worker,
    feed.feed,
    predict.predict,
    label.label,
    label.forget,
    label.lookup,
    label.unlabelled,
    status.status,
    health.health,
    init.init,
    evaluate.evaluate,
    crosscheck.crosscheck,
    archive.archive,
    archive.rebuild,
):
    app.command()(command)
app.add_typer(snapshot.app, name="snapshot")
app.add_typer(dead.app, name="dead")
app.add_typer(model.app, name="model")


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    """Run a command. A mistake of the user's ends it with one line and the exit code 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # As JSON and TOML must be, whatever the locale.
    gc.set_threshold(50_000)  # A chunk of a file is that many objects, and none is garbage.
    atexit.register(gc.freeze)  # Or leaving takes a last look at all of numba's objects.
    try:
        app(arguments, prog_name="streamnb")
    except StreamNBError as error:
        say(f"streamnb: {error}")
        sys.exit(1)
    except OSError as error:
        is_path = isinstance(error.filename, str | os.PathLike)
        where = f"{os.fsdecode(error.filename)}: " if is_path else ""
        say(f"streamnb: {where}{error.strerror or error}")
        sys.exit(1)
