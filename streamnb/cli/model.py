"""`streamnb model`"""

import contextlib
from pathlib import Path
from typing import Annotated

import typer

import streamnb
from streamnb.cli.label import report
from streamnb.cli.options import Client, RedisUrl, Yes, with_client
from streamnb.cli.terminal import confirm, console, group, listed, say, table
from streamnb.errors import InvalidConfig
from streamnb.model.values import shown
from streamnb.wire.keys import DEFAULT_URL

app = group("List, configure, relabel, reset and delete models.")


@app.command("list")
def list_(redis: RedisUrl = DEFAULT_URL) -> None:
    """List the models in Redis."""
    from streamnb.wire.catalog import model_names

    rows = []
    for name in model_names(redis):
        with contextlib.suppress(InvalidConfig), streamnb.Client(redis, name) as client:
            status = client.status()
            classes, workers = len(status["class_counts"]), len(status["workers"])
            counts = status["learned"], classes, status["backlog"], workers
            rows.append([name, *(f"{count:,}" for count in counts)])
    if rows:
        console().print(table([["model", "learned", "classes", "backlog", "workers"], *rows]))
    else:
        say("there are no models yet; `streamnb worker` creates one")


@app.command()
@with_client
def configure(
    client: Client, file: Annotated[Path, typer.Argument(metavar="model.toml")], yes: Yes = False
) -> None:
    """Change the model's settings, on every worker at the same position."""
    from streamnb.config import ModelConfig

    config, status = ModelConfig.read(file), client.status()
    text_model = (status["config"] or config.model_dump())["text_model"]
    if dropped := config.would_drop(status["features"], text_model):
        confirm(f"This drops what was learned about {listed(dropped)}. Go on?", yes)
    report(client, client.configure(config, drop=dropped), "configured")


@app.command()
@with_client
def relabel(
    client: Client,
    renames: Annotated[
        list[str] | None,
        typer.Argument(metavar="[OLD=NEW...]", help="Classes that get one name are merged."),
    ] = None,
    retire: Annotated[
        list[str] | None, typer.Option(metavar="LABEL", help="Forget a class. Repeatable.")
    ] = None,
    yes: Yes = False,
) -> None:
    """Rename, merge and retire classes. The old model goes to the history."""
    changes: list[tuple[str, str | None]] = [(label, None) for label in retire or ()]
    known = client.status()["class_counts"]
    for each in renames or ():
        cuts = [i for i, letter in enumerate(each) if letter == "="]
        cuts = cuts if len(cuts) == 1 else [i for i in cuts if each[:i] in known]
        if len(cuts) != 1:
            raise InvalidConfig(f"cannot read {shown(each)} as OLD=NEW; --retire forgets a class")
        changes.append((each[: cuts[0]], each[cuts[0] + 1 :]))
    if not changes or len(dict(changes)) < len(changes):
        raise InvalidConfig("name each class that changes once, as OLD=NEW or with --retire")
    if retire:
        confirm(f"This forgets what was learned about {listed(retire)}. Go on?", yes)
    report(client, client.relabel(dict(changes)), "relabelled")


@app.command()
@with_client
def reset(client: Client, yes: Yes = False) -> None:
    """Forget all that was learned, and keep the settings. The old model goes to the history."""
    confirm(
        f"Reset model {client.model!r}, which has learned {client.status()['learned']:,} rows?", yes
    )
    report(client, client.reset(), "reset")


@app.command()
@with_client
def delete(client: Client, yes: Yes = False) -> None:
    """Remove the model from Redis for good, with its log, snapshots and waiting predictions."""
    confirm(f"Delete model {client.model!r} and its snapshots for good?", yes)
    if not client.delete():
        raise InvalidConfig(f"there is no model {client.model!r}")
    print("deleted")
