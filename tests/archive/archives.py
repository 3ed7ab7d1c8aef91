"""An archiver in a thread, and ways to look at what it wrote."""

import contextlib
import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pandas as pd

from streamnb.archive.archiver import Archiver
from streamnb.archive.folder import Folder
from streamnb.archive.rebuilding import await_archive
from streamnb.wire.keys import position_of
from tests.servers import eventually


@contextlib.contextmanager
def archiving(directory, url, *models, keep_days=None):
    archiver = Archiver(directory, url, models or ["default"], keep_days)
    with ThreadPoolExecutor(1) as threads:
        running = threads.submit(archiver.run)
        try:
            yield
        finally:
            archiver.stopping = True
            running.result()


def caught_up(client, directory):
    """The archive's rows, once it has all that was sent."""
    eventually(lambda: list(directory.glob("*.parquet")))
    await_archive(client, Folder(directory))
    rows = pd.read_parquet(directory)
    return rows.assign(features=rows["features"].map(json.loads))


def moment(client):
    """A time after all that was sent, and before all that will be."""
    time.sleep(0.003)
    now = time.time()
    time.sleep(0.003)
    assert position_of(client.status()["position"])[0] < 1000 * now
    return datetime.fromtimestamp(now, UTC).isoformat()


def holds_text(directory, text):
    """Whether any file has it, as it is or in a Parquet column."""
    files = [each for each in directory.rglob("*") if each.is_file()]
    in_rows = text in pd.read_parquet(directory).to_csv()
    return in_rows or any(text.encode() in each.read_bytes() for each in files)
