"""`streamnb health`"""

import socket
from typing import Annotated, Any

import typer

import streamnb
from streamnb.cli.options import RedisUrl, Timeout
from streamnb.cli.terminal import listed, say
from streamnb.errors import NoWorker
from streamnb.model.values import printable
from streamnb.wire.keys import DEFAULT_MODEL, DEFAULT_URL, is_pattern


def health(
    here: Annotated[bool, typer.Option("--here", help="Count only workers on this host.")] = False,
    redis: RedisUrl = DEFAULT_URL,
    model: Annotated[
        list[str],
        typer.Option(envvar="STREAMNB_MODEL", help="Models or patterns, as the worker takes them."),
    ] = [DEFAULT_MODEL],  # noqa: B006
    timeout: Timeout = 10.0,
) -> None:
    """Exit with 0 if each model has a live worker that can learn and checkpoint."""
    healthy: dict[str, None] = {}
    for name in (name for names in model for name in names.split(",")):
        troubles = {
            worker: each
            for worker, each in _troubles(redis, name, timeout).items()
            if not here or worker.startswith(f"{socket.gethostname()}:")
        }
        for worker, each in troubles.items():
            for trouble in each:
                say(f"{name}: worker {worker}: {trouble}")
        if not troubles:
            raise NoWorker(
                f"no worker {'on this host ' * here}is alive for {name};"
                " start one with `streamnb worker`"
            )
        if all(troubles.values()):
            raise typer.Exit(1)
        healthy |= dict.fromkeys(worker for worker, each in troubles.items() if not each)
    print(printable(listed(healthy)))


def _troubles(url: str, name: str, timeout: float) -> dict[str, list[str]]:
    """Of each live worker."""
    from streamnb.client.conversation import Conversation

    reports: dict[str, Any]
    with streamnb.Client(url, DEFAULT_MODEL if is_pattern(name) else name, timeout) as client:
        if not is_pattern(name):
            reports = client.perform(Conversation.facts).workers
            return {
                worker: list(each.get("troubles", {}).values()) for worker, each in reports.items()
            }
        reports = client.perform(Conversation.roster)
    return {
        worker: [f"{model}: {trouble}" for model, trouble in each["troubles"].items()]
        for worker, each in reports.items()
        if name in each["models"]
    }
