"""`streamnb status`, once or refreshed. `dashboard` lays it out."""

import contextlib
import os
import select
import sys
import time
from collections.abc import Callable, Iterator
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
        bool, typer.Option("--watch", help="Refresh every second, until q or Ctrl-C.")
    ] = False,
) -> None:
    """Show what the model has learned, how well it does, and how its workers are."""
    from streamnb.cli.dashboard import Dashboard

    dashboard = Dashboard()
    screen = console()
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

    screen = console()
    latest = client.status()
    with (
        contextlib.suppress(KeyboardInterrupt),
        _keys() as pressed,
        Live(console=screen, screen=True, auto_refresh=False) as live,
    ):
        while True:
            trouble = None
            try:
                latest = client.status()
                dashboard.remember(latest)
            except StreamNBError as error:  # The last status stays up while Redis is away.
                trouble = str(error)
            picture = dashboard.render(latest, screen.width, screen.height, trouble)
            live.update(picture, refresh=True)
            if "q" in pressed(1).lower():
                return


@contextlib.contextmanager
def _keys() -> Iterator[Callable[[float], str]]:
    """A function that waits so many seconds for a key, and gives it."""
    if sys.platform == "win32" or not sys.stdin.isatty():
        yield _key_without_terminal
        return
    import termios
    import tty

    before = termios.tcgetattr(sys.stdin)
    try:
        tty.setcbreak(sys.stdin)
        yield _key_from_terminal
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSADRAIN, before)


def _key_from_terminal(seconds: float) -> str:
    readable, _, _ = select.select([sys.stdin], [], [], seconds)
    if not readable:
        return ""
    typed = os.read(sys.stdin.fileno(), 64).decode(errors="replace")
    return typed or "q"  # Nothing to read means that the terminal is gone.


def _key_without_terminal(seconds: float) -> str:
    time.sleep(seconds)
    if sys.platform == "win32":
        import msvcrt

        return msvcrt.getwch() if msvcrt.kbhit() else ""
    return ""
