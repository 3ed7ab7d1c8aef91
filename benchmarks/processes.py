"""A real Redis server and worker processes to measure against."""

import contextlib
import json
import shutil
import signal
import subprocess
import sys
import time

from streamnb import Client
from streamnb.service.embedded import private_server
from streamnb.wire.address import Address
from streamnb.wire.link import Link


@contextlib.contextmanager
def server(synced=False):
    if not (program := shutil.which("redis-server")):
        sys.exit("this benchmark needs redis-server on PATH")
    with private_server(program) as url:
        if synced:  # As the compose file has it.
            with contextlib.closing(Link(Address(url))) as link:
                link.call(("CONFIG", "SET", "appendonly", "yes", "appendfsync", "always"))
                poll(lambda: b"aof_rewrite_in_progress:0" in link.call(("INFO", "persistence")))
        yield url


@contextlib.contextmanager
def running(module, *arguments):
    with subprocess.Popen(
        [sys.executable, "-m", module, *map(str, arguments)], stderr=subprocess.DEVNULL
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def worker(url, *options):
    with (
        running("streamnb", "worker", "--redis", url, *options) as process,
        Client(url, timeout=120) as client,
    ):
        client.predict({})
        yield process, client


def preload(url, stream, messages):
    with contextlib.closing(Link(Address(url))) as link:
        for start in range(0, len(messages), 5000):
            part = messages[start : start + 5000]
            last = link.calls(*(("XADD", stream, "*", "json", json.dumps(each)) for each in part))[
                -1
            ]
    return last.decode()


def time_backlog(process, load, until):
    """The seconds that a worker, paused while `load` ran, takes to get through it."""
    process.send_signal(signal.SIGSTOP)
    loaded = load()
    start = time.perf_counter()
    process.send_signal(signal.SIGCONT)
    until(loaded)
    return time.perf_counter() - start


def poll(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the benchmark is stuck"
        time.sleep(0.002)


def resident_megabytes(process):
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(process.pid)])) / 1024
