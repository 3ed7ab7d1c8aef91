"""`streamnb status`"""

import contextlib
import sys
import time
from typing import Annotated, Any

import typer

from streamnb.cli.options import AsJson, Client, with_client
from streamnb.cli.terminal import console, print_json
from streamnb.errors import StreamNBError


@with_client
def status(
    client: Client,
    as_json: AsJson = False,
    watch: Annotated[
        bool, typer.Option("--watch", help="Refresh every second, until Ctrl-C.")
    ] = False,
) -> None:
    """Show what the model has learned, how well it does, and how its workers are."""
    from streamnb.cli.dashboard import Dashboard

    dashboard, screen = Dashboard(), console()
    if as_json:
        print_json(client.status())
        while watch:
            sys.stdout.flush()
            time.sleep(1)
            print_json(client.status())
    elif not watch:
        screen.print(dashboard.render(client.status(), screen.width))
    else:
        _watch(client, dashboard)


def _watch(client: Client, dashboard: Any) -> None:
    from rich.live import Live

    screen, latest = console(), client.status()
    with (
        contextlib.suppress(KeyboardInterrupt),
        Live(console=screen, screen=True, auto_refresh=False) as live,
    ):
        while True:
            trouble = None
            try:
                dashboard.remember(latest := client.status())
            except StreamNBError as error:
                trouble = str(error)
            live.update(
                dashboard.render(latest, screen.width, screen.height, trouble), refresh=True
            )
            time.sleep(1)
