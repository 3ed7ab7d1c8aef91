"""`streamnb model`"""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamnb.cli.label import report
from streamnb.cli.options import RedisUrl, Yes, with_client
from streamnb.cli.terminal import confirm, console, group, listed, say, table
from streamnb.errors import InvalidConfig
from streamnb.wire.keys import DEFAULT_URL

if TYPE_CHECKING:
    from streamnb.client.blocking import Client


app = group("List, configure, reset and delete models.")


@app.command("list")
def list_(redis: RedisUrl = DEFAULT_URL) -> None:
    """List the models in Redis."""
    from streamnb.client.blocking import Client
    from streamnb.client.catalog import model_names

    rows = []
    for name in model_names(redis):
        with contextlib.suppress(InvalidConfig), Client(redis, name) as client:
            status = client.status()
            counts = (
                status["learned"],
                len(status["class_counts"]),
                status["backlog"],
                len(status["workers"]),
            )
            rows.append([name, *(f"{count:,}" for count in counts)])
    if rows:
        console().print(table([["model", "learned", "classes", "backlog", "workers"], *rows]))
    else:
        say("there are no models yet; `streamnb worker` creates one")


@app.command()
@with_client
def configure(
    client: "Client", file: Annotated[Path, typer.Argument(metavar="model.toml")], yes: Yes = False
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
def reset(client: "Client", yes: Yes = False) -> None:
    """Forget all that was learned, and keep the settings. The old model goes to the history."""
    confirm(
        f"Reset model {client.model!r}, which has learned {client.status()['learned']:,} rows?", yes
    )
    report(client, client.reset(), "reset")


@app.command()
@with_client
def delete(client: "Client", yes: Yes = False) -> None:
    """Remove the model from Redis for good, with its log, snapshots and waiting predictions."""
    confirm(f"Delete model {client.model!r} and its snapshots for good?", yes)
    if not client.delete():
        raise InvalidConfig(f"there is no model {client.model!r}")
    print("deleted")
