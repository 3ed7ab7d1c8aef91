"""`streamnb label`"""

from typing import Annotated

import typer

from streamnb.cli.options import Client, with_client
from streamnb.cli.terminal import say
from streamnb.errors import InvalidRow
from streamnb.model.values import shown

Id = Annotated[str, typer.Argument(metavar="ID", help="The id that the prediction was given.")]


@with_client
def label(client: Client, id: Id, label: Annotated[str, typer.Argument(metavar="LABEL")]) -> None:
    """Give a remembered prediction its label, or correct the one it has."""
    if position := client.label(id, label):
        report(client, position, f"labelled {shown(id)} as {shown(label)}")
    else:
        say(f"the label waits in Redis for the prediction {shown(id)}, or for a worker")


@with_client
def forget(client: Client, id: Id) -> None:
    """Unlearn a remembered prediction and delete its features."""
    if position := client.forget(id):
        report(client, position, f"forgot {shown(id)}")
    else:
        say(f"{shown(id)} had not been learned, or waits for a worker to unlearn it")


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
