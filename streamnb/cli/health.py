"""`streamnb health`, a probe for containers and monitors."""

import socket
from typing import Annotated

import typer

import streamnb
from streamnb.cli.options import (
    CredentialProvider,
    RedisUrl,
    Timeout,
    load_provider,
    split_at_commas,
)
from streamnb.cli.terminal import archive_remarks, listed, say
from streamnb.errors import NoWorker
from streamnb.model.values import printable
from streamnb.service.troubles import UPGRADE
from streamnb.wire.keys import DEFAULT_MODEL, DEFAULT_URL, is_pattern


def health(
    here: Annotated[bool, typer.Option("--here", help="Count only workers on this host.")] = False,
    redis: RedisUrl = DEFAULT_URL,
    model: Annotated[
        list[str],
        typer.Option(envvar="STREAMNB_MODEL", help="Models or patterns, as the worker takes them."),
    ] = [DEFAULT_MODEL],  # noqa: B006
    timeout: Timeout = 10.0,
    credential_provider: CredentialProvider = None,
) -> None:
    """Exit with 0 if each model has a live worker that can learn and checkpoint."""
    from streamnb.wire.catalog import archive_reports

    healthy: dict[str, None] = {}
    provider = load_provider(credential_provider)
    for name in split_at_commas(model):
        any_model = DEFAULT_MODEL if is_pattern(name) else name
        with streamnb.Client(redis, any_model, timeout, credential_provider=provider) as client:
            troubles = _troubles(client, name)
        for archived, report in archive_reports(redis, name, provider):
            for remark in archive_remarks(report):
                say(f"{archived}: {remark}")
        if here:
            host = f"{socket.gethostname()}:"
            troubles = {each: troubles[each] for each in troubles if each.startswith(host)}
        for worker, each in troubles.items():
            for trouble in each.values():
                say(f"{name}: worker {worker}: {trouble}")
        if not troubles:
            nobody = "no worker on this host" if here else "no worker"
            raise NoWorker(f"{nobody} is alive for {name}; start one with `streamnb worker`")
        # One that waits for older workers is ready, or a rolling deploy would never stop those.
        untroubled = [worker for worker, each in troubles.items() if each.keys() <= {UPGRADE}]
        if not untroubled:
            raise typer.Exit(1)
        healthy |= dict.fromkeys(untroubled)
    print(printable(listed(healthy)))


def _troubles(client: "streamnb.Client", name: str) -> dict[str, dict[str, str]]:
    """The live workers of a model or a pattern, each with its troubles by their causes."""
    from streamnb.client.conversation import Conversation

    if not is_pattern(name):
        reports = client.perform(Conversation.facts).workers
        return {worker: each.get("troubles", {}) for worker, each in reports.items()}
    troubles = {}
    for worker, report in client.perform(Conversation.roster).items():
        if name in report["models"]:
            texts = [f"{model}: {trouble}" for model, trouble in report["troubles"].items()]
            troubles[worker] = {text: text for text in texts}
            if report.get(UPGRADE):
                troubles[worker][UPGRADE] = report[UPGRADE]
    return troubles
