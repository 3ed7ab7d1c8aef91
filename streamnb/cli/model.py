"""`streamnb model`, for what changes a served model as a whole."""

from collections.abc import Container
from pathlib import Path
from typing import Annotated

import typer

import streamnb
from streamnb.cli.label import report
from streamnb.cli.options import (
    Client,
    CredentialProvider,
    RedisUrl,
    Yes,
    load_provider,
    with_client,
)
from streamnb.cli.terminal import confirm, console, group, listed, say, table
from streamnb.errors import InvalidConfig, RedisRefused
from streamnb.model.names import Covering
from streamnb.model.values import printable, shown
from streamnb.wire.keys import DEFAULT_URL

app = group("List, configure, relabel, reset and delete models.")


@app.command("list")
def list_(redis: RedisUrl = DEFAULT_URL, credential_provider: CredentialProvider = None) -> None:
    """List the models in Redis."""
    from streamnb.wire.catalog import model_names

    rows = []
    provider = load_provider(credential_provider)
    for name in model_names(redis, provider):
        try:
            with streamnb.Client(redis, name, credential_provider=provider) as client:
                status = client.status()
        except RedisRefused as error:  # As for a key of the wrong type.
            say(printable(f"{name} cannot be read: {error}"))
            rows.append([name, "?", "?", "?", "?"])
            continue
        classes = len(status["class_counts"])
        workers = len(status["workers"])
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

    config = ModelConfig.read(file)
    status = client.status()
    former = ModelConfig.checked(status["config"]) if status["config"] else config
    dropped = config.would_drop(status["features"], former, status["mixed"])
    # By the declarations that cover them, as an object may gain features meanwhile.
    declared = Covering({name: name for name in config.features})
    agreed = {next(iter(declared.of(name)), name): None for name in dropped}
    if agreed:
        confirm(f"This drops what was learned about {listed(agreed)}. Go on?", yes)
    report(client, client.configure(config, drop=agreed), "configured")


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
    status = client.status()
    known = {*status["class_counts"], *status["former_names"]}
    changes += [_old_and_new(each, known) for each in renames or ()]
    names_one_twice = len(dict(changes)) < len(changes)
    if not changes or names_one_twice:
        raise InvalidConfig("name each class that changes once, as OLD=NEW or with --retire")
    if retire:
        confirm(f"This forgets what was learned about {listed(retire)}. Go on?", yes)
    report(client, client.relabel(dict(changes)), "relabelled")


def _old_and_new(rename: str, known: Container[str]) -> tuple[str, str]:
    """Split OLD=NEW. Labels may hold = too, and then the split is after a `known` one."""
    cuts = [i for i, letter in enumerate(rename) if letter == "="]
    if len(cuts) > 1:
        cuts = [i for i in cuts if rename[:i] in known]
    if len(cuts) != 1:
        raise InvalidConfig(f"cannot read {shown(rename)} as OLD=NEW; --retire forgets a class")
    cut = cuts[0]
    return rename[:cut], rename[cut + 1 :]


@app.command()
@with_client
def reset(client: Client, yes: Yes = False) -> None:
    """Forget all that was learned, and keep the settings. The old model goes to the history."""
    learned = client.status()["learned"]
    confirm(f"Reset model {client.model!r}, which has learned {learned:,} rows?", yes)
    report(client, client.reset(), "reset")


@app.command()
@with_client
def delete(client: Client, yes: Yes = False) -> None:
    """Remove the model from Redis for good, with its log, snapshots and waiting predictions."""
    confirm(f"Delete model {client.model!r} and its snapshots for good?", yes)
    if not client.delete():
        raise InvalidConfig(f"there is no model {client.model!r}")
    print("deleted")
