"""`streamnb health`"""

import socket
from typing import Annotated

import typer

from streamnb.cli.options import Client, with_client
from streamnb.cli.terminal import listed
from streamnb.errors import NoWorker
from streamnb.model.values import printable


@with_client
def health(
    client: Client,
    here: Annotated[bool, typer.Option("--here", help="Count only workers on this host.")] = False,
) -> None:
    """Exit with 0 if a worker's loop has shown life in the last few seconds."""
    from streamnb.client.conversation import Conversation

    names = client.perform(Conversation.facts).workers
    alive = [name for name in names if not here or name.startswith(f"{socket.gethostname()}:")]
    if not alive:
        raise NoWorker(
            f"no worker {'on this host ' * here}is alive; start one with `streamnb worker`"
        )
    print(printable(listed(alive)))
