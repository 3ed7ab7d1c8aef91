"""The archiver, rebuilds, and a mirror's remembered answers."""

import contextlib
import itertools
import signal
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import data
from benchmarks.features import command
from benchmarks.harness import duration, heading, line, rate
from benchmarks.processes import poll, preload, running, server, time_backlog, worker
from streamnb.archive.folder import Folder
from streamnb.archive.rebuilding import await_archive
from streamnb.wire.keys import Keys


@contextlib.contextmanager
def archived():
    with (
        tempfile.TemporaryDirectory() as directory,
        server() as url,
        worker(url) as (serving, client),
        running("streamnb", "archive", directory, "--redis", url) as archiver,
    ):
        folder = Folder(Path(directory))
        poll(folder.segments)
        yield url, client, serving, archiver, folder


def keeping_up():
    heading("A backlog of 500,000 JSON events", "Process", "Alone", "Beside the other")
    events = [{"features": x, "label": y} for x, y in data.pairs(*data.frame(500_000, 2))]
    with archived() as (url, client, serving, archiver, folder):

        def load():
            return preload(url, Keys("default").events, events)

        def is_archived(_):
            await_archive(client, folder)

        alone = []
        together = []
        for _ in range(3):
            archiver.send_signal(signal.SIGSTOP)
            learning = time_backlog(serving, load, client.wait)
            alone.append((learning, time_backlog(archiver, int, is_archived)))
            for each in (serving, archiver):
                each.send_signal(signal.SIGSTOP)
            last = load()
            start = time.perf_counter()
            for each in (serving, archiver):
                each.send_signal(signal.SIGCONT)
            client.wait(last)
            learning = time.perf_counter() - start
            is_archived(last)
            together.append((learning, time.perf_counter() - start))
        medians = np.median([alone, together], axis=1).T
        for name, taken in zip(("worker", "archiver"), medians, strict=True):
            line(name, *map(rate, len(events) / taken))


def rebuilding():
    heading("Reference rows in an archive, start to exit (peak memory)", "Command", "Rows", "Rate")
    X, y = data.frame(1_000_000, 2)
    with archived() as (url, client, _, _, folder):
        for millions, more in ((1, 1), (5, 4)):
            start = time.perf_counter()
            for _ in range(more):
                client.learn_many(X, y)
            await_archive(client, folder)
            size = f"{millions * len(X):,}"
            if more > 1:
                each_row = sum(map(folder.size_of, (n for n, _ in folder.segments()))) / 5e6
                taken = time.perf_counter() - start
                title = f"archiving `learn_many`, {each_row:.0f} bytes a row"
                line(title, f"{more * len(X):,}", rate(more * len(X) / taken))
            without = "--without", f"{X.columns[-1]}={X.iloc[0, -1]}"
            for title, arguments in (
                ("`rebuild`", ("rebuild", folder.path, "--redis", url)),
                ("the same without a twelfth", ("rebuild", folder.path, "--redis", url, *without)),
                ("`evaluate --json`", ("evaluate", folder.path, "--json")),
            ):
                taken, peak = command("-m", "streamnb", *arguments)
                line(title, size, f"{rate(millions * len(X) / taken)} ({peak:.0f} MB)")
    rows = data.pairs(X[:200_000], y[:200_000])
    with archived() as (url, client, _, _, folder):
        with client.mirror() as mirror:
            for i, (x, _) in enumerate(rows):
                mirror.predict(x, id=i)
                if i % 20_000 == 0:
                    poll(lambda i=i: client.lookup(i))
        preload(
            url, Keys("default").labels, [{"id": i, "label": y} for i, (_, y) in enumerate(rows)]
        )
        poll(lambda: client.status()["labelled"] == len(rows))
        await_archive(client, folder)
        taken, peak = command("-m", "streamnb", "rebuild", folder.path, "--redis", url)
        line(
            "`rebuild`, late labels", f"{len(rows):,}", f"{rate(len(rows) / taken)} ({peak:.0f} MB)"
        )


def remembering(seconds=10):
    heading("`Mirror.predict` with an id", "Calls", "Median", "p99", "Dropped", "`close` takes")
    X, y = data.frame(20_000, 2)
    rows = [x for x, _ in data.pairs(X, y)]
    for per_second in (1000, 20_000, 30_000):
        with server() as url, worker(url) as (_, client), client.mirror() as mirror:
            mirror.predict(rows[0], after=client.learn_many(X, y))
            times = []
            start = time.perf_counter()
            for i, x in zip(range(seconds * per_second), itertools.cycle(rows)):
                before = time.perf_counter()
                mirror.predict(x, id=i)
                times.append(time.perf_counter() - before)
                if i % 20 == 0 and (ahead := start + i / per_second - before) > 0:
                    time.sleep(ahead)
            end = time.perf_counter()
            mirror.close()
            closing = time.perf_counter() - end
            assert client.lookup(i)
            figures = map(duration, np.percentile(times, [50, 99]))
            line(rate(len(times) / (end - start)), *figures, mirror.dropped, duration(closing))


def main():
    keeping_up()
    rebuilding()
    remembering()
