"""`streamnb health`, a probe for containers and monitors."""

import socket
from typing import Annotated, Any

import typer

import streamnb
from streamnb.cli.options import RedisUrl, Timeout, split_at_commas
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
    for name in split_at_commas(model):
        troubles = _troubles(redis, name, timeout)
        if here:
            host = f"{socket.gethostname()}:"
            troubles = {each: troubles[each] for each in troubles if each.startswith(host)}
        for worker, each in troubles.items():
            for trouble in each:
                say(f"{name}: worker {worker}: {trouble}")
        if not troubles:
            nobody = "no worker on this host" if here else "no worker"
            raise NoWorker(f"{nobody} is alive for {name}; start one with `streamnb worker`")
        untroubled = [worker for worker, each in troubles.items() if not each]
        if not untroubled:
            raise typer.Exit(1)
        healthy |= dict.fromkeys(untroubled)
    print(printable(listed(healthy)))


def _troubles(url: str, name: str, timeout: float) -> dict[str, list[str]]:
    """The live workers of a model or a pattern, each with its troubles."""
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
