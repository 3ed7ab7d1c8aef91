"""`streamnb dead`, for the entries that a worker refused."""

from typing import Annotated

import typer

from streamnb.cli.options import AsJson, Client, Yes, with_client
from streamnb.cli.terminal import confirm, counted, group, print_json, say
from streamnb.errors import InvalidConfig
from streamnb.model.values import printable

app = group("See, retry and delete what was refused.")

_DATA_SHOWN = 300


@app.command("list")
@with_client
def list_(
    client: Client,
    limit: Annotated[int, typer.Option(min=1, help="How many to show.")] = 20,
    as_json: AsJson = False,
) -> None:
    """List the newest dead letters with their reasons."""
    letters = client.dead_letters(limit)
    if as_json:
        print_json(*letters)
        return
    for letter in letters:
        print(printable(f"{letter['id']}  {letter['reason']}"))
        data = letter["data"]
        if len(data) > _DATA_SHOWN:
            data = f"{data[:_DATA_SHOWN]}..."
        print(printable(f"  {data}"))
    if not letters:
        say("there are no dead letters")


@app.command()
@with_client
def retry(
    client: Client,
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="[ID...]", help="By default, all.")
    ] = None,
) -> None:
    """Send dead letters through again, such as after a change of settings."""
    print(f"sent {counted(client.retry_dead(ids or None), 'dead letter')} again")


@app.command()
@with_client
def delete(
    client: Client,
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID...]")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every dead letter.")] = False,
    yes: Yes = False,
) -> None:
    """Remove dead letters for good."""
    if bool(ids) == everything:
        raise InvalidConfig("give either the ids that `streamnb dead list` shows, or --all")
    if everything:
        confirm("Delete every dead letter for good?", yes)
    deleted = client.delete_dead(ids or None)
    print(f"deleted {counted(deleted, 'dead letter')}")
    missing = len(set(ids or ())) - deleted
    if missing > 0:
        raise InvalidConfig(f"{missing:,} of the ids are not in `streamnb dead list`")
