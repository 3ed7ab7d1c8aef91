"""`streamnb feed`, which teaches a served model from a file. `client.feeding` does the work."""

from typing import Annotated

import typer

from streamnb.cli.options import Client, File, with_client, with_reading
from streamnb.cli.terminal import counted, file_progress, progress, say
from streamnb.errors import InvalidConfig, NoWorker
from streamnb.files.reading import Reading

_GRACE_SECONDS = 3


@with_client
@with_reading
def feed(
    client: Client,
    reading: Reading,
    file: File,
    again: Annotated[
        bool, typer.Option("--again", help="Send rows that were fed before, too.")
    ] = False,
    unlearn: Annotated[
        bool, typer.Option("--unlearn", help="Take back the file's rows, which were learned.")
    ] = False,
) -> None:
    """Send a file's rows to be learned, and wait until they are."""
    from streamnb.client import feeding
    from streamnb.files.dataset import Dataset

    before = client.status()
    has_half_life = before["config"] and before["config"].get("half_life")
    if unlearn and has_half_life:
        raise InvalidConfig(
            "under a half-life a row can only be taken back with its age, which a file does not"
            " tell; restore an earlier snapshot, or let the rows fade"
        )
    with file_progress("sending") as watched:
        fed = client.perform(
            feeding.feed,
            lambda known: Dataset(file, reading, known, live=True),
            again,
            watched,
            unlearn,
        )
    for remark in fed.remarks:
        say(remark)
    if fed.skipped:
        why = "already taken back, or never fed" if unlearn else "already fed"
        say(f"skipped {counted(fed.skipped, 'row')} {why}; --again sends them anew")
    sent = f"sent {counted(fed.sent, 'row')}"
    if unlearn:
        sent += " to unlearn"
    try:
        with progress("learning"):
            client.perform(feeding.wait_for_end, _GRACE_SECONDS)
    except NoWorker as error:
        print(sent)
        say(f"they wait in Redis, because {error}")
        return
    after = client.status()
    print(f"{sent}; the model has learned {after['learned']:,}")
    rejected = after["rejected"] - before["rejected"]
    if rejected > 0:
        say(f"{counted(rejected, 'row')} rejected meanwhile; `streamnb dead list` says why")
