"""`streamnb label`, `forget`, `lookup` and `unlabelled`, for remembered predictions."""

from typing import Annotated

import typer

from streamnb.cli.options import AsJson, Client, with_client
from streamnb.cli.terminal import print_json, say
from streamnb.errors import InvalidRow
from streamnb.evaluate.figures import excerpt
from streamnb.model.values import printable, shown
from streamnb.wire.top import likeliest

Id = Annotated[str, typer.Argument(metavar="ID", help="The id that the prediction was given.")]


@with_client
def label(client: Client, id: Id, label: Annotated[str, typer.Argument(metavar="LABEL")]) -> None:
    """Give a remembered prediction its label, or correct the one it has."""
    _refuse_event(
        client,
        id,
        "only a prediction's can be labelled; take the row back with"
        " `streamnb feed --unlearn`, and send it anew",
    )
    position = client.label(id, label)
    if position:
        report(client, position, f"labelled {shown(id)} as {shown(label)}")
    else:
        say(f"the label waits in Redis for the prediction {shown(id)}, or for a worker")


@with_client
def forget(client: Client, id: Id) -> None:
    """Unlearn a remembered prediction and delete its features."""
    _refuse_event(
        client,
        id,
        "the model keeps no copy of it to forget; give the row to `streamnb feed --unlearn`",
    )
    found = client.lookup(id)
    position = client.forget(id)
    if position:
        report(client, position, f"forgot {shown(id)}")
    elif not found:
        if client.status()["brought_back"]:
            _raise_if_brought_back(client, id)
        raise InvalidRow(
            f"{_unknown(id)}, so nothing was unlearned;"
            " if it was an event's id, give the row to `streamnb feed --unlearn`"
        )
    elif client.lookup(id):
        say("this waits until a worker runs; start one with `streamnb worker`")
    else:
        print(f"forgot {shown(id)}, which had no label and so had not been learned")


@with_client
def lookup(client: Client, id: Id) -> None:
    """Print a remembered prediction: its features, answer, time, position and labels."""
    found = client.lookup(id)
    if not found:
        raise InvalidRow(_unknown(id))
    print_json(found)


@with_client
def unlabelled(
    client: Client,
    limit: Annotated[int, typer.Option(min=1, help="How many to show.")] = 20,
    least_sure: Annotated[
        bool, typer.Option("--least-sure/--oldest", help="Which come first.")
    ] = True,
    as_json: AsJson = False,
) -> None:
    """List the predictions that wait for a label, those that would teach the most first."""
    waiting = client.unlabelled(limit, least_sure)
    if as_json:
        print_json(*waiting)
        return
    for each in waiting:
        proba = likeliest(each["answer"]["proba"], 2)
        guesses = ", ".join(f"{name} {p:.0%}" for name, p in proba.items())
        print(printable(f"{each['id']}  {guesses or 'nothing had been learned'}"))
        print(printable(f"  {excerpt(each['features'])}"))
    if not waiting:
        say("no prediction waits for a label; one does once it is asked for with an id")


def _unknown(id: str) -> str:
    return f"no prediction with the id {shown(id)} is remembered"


def _raise_if_brought_back(client: Client, id: str) -> None:
    """Only a worker knows that, and says it in a dead letter."""
    from streamnb.fold.entries import label_message

    for letter in client.dead_letters(20):
        if letter["data"] == label_message(id, None).decode():
            raise InvalidRow(f"{shown(id)}: {letter['reason']}")


def _refuse_event(client: Client, id: str, why: str) -> None:
    """An event's id is easily taken for a prediction's, but no row is kept under it."""
    from streamnb.client.labelling import is_event

    if not client.lookup(id) and client.perform(is_event, id):
        raise InvalidRow(f"{shown(id)} is an event's id, and {why}")


def report(client: Client, position: str, done: str) -> None:
    """Say that an entry has taken effect, or that it waits for a worker."""
    if not client.status()["workers"]:
        say("this waits in the log until a worker runs; start one with `streamnb worker`")
        return
    client.wait(position)
    for letter in client.dead_letters(20):
        if letter["source"] == position:
            raise InvalidRow(letter["reason"])
    print(done)
