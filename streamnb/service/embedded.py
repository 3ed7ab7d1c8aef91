"""A throwaway Redis and worker inside this process, for the demo and for tests."""

import contextlib
import secrets
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from streamnb.errors import RedisUnavailable
from streamnb.service.settings import WorkerSettings
from streamnb.service.worker import Worker
from streamnb.wire.address import Address
from streamnb.wire.link import Link


def free_port() -> int:
    """A loopback port that nothing listens on just now."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def wait_for_redis(url: str, seconds: float = 10) -> None:
    """Return once a starting server answers, or raise `RedisUnavailable`."""
    deadline = time.monotonic() + seconds
    while True:
        with contextlib.closing(Link(Address(url))) as link:
            try:
                link.call(("PING",))
                return
            except RedisUnavailable:
                if time.monotonic() > deadline:
                    raise
        time.sleep(0.01)


@contextlib.contextmanager
def private_server(program: str) -> Iterator[str]:
    """A real server on loopback that keeps nothing, behind a password that only its URL has."""
    port = free_port()
    password = secrets.token_hex(8)
    with tempfile.TemporaryDirectory(prefix="streamnb-") as directory:
        config = Path(directory, "redis.conf")
        config.write_text(f'bind 127.0.0.1\nport {port}\nsave ""\nrequirepass {password}\n')
        # In its own process group, so that Ctrl-C lets the worker finish first.
        with subprocess.Popen(
            [program, config], cwd=directory, stdout=subprocess.DEVNULL, process_group=0
        ) as server:
            try:
                url = f"redis://:{password}@127.0.0.1:{port}/0"
                wait_for_redis(url)
                yield url
            finally:
                server.terminate()


@contextlib.contextmanager
def fake_server() -> Iterator[str]:
    """A fakeredis server in a thread, for a machine that has no real one. Gives its URL."""
    from fakeredis import TcpFakeServer

    with TcpFakeServer(("127.0.0.1", 0), server_version=(7, 0)) as server:
        server.daemon_threads = True
        server.block_on_close = False
        server.socket.listen(socket.SOMAXCONN)  # Its queue of 5 stalls a burst of connections.
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"redis://127.0.0.1:{server.server_address[1]}/0"
        finally:
            server.shutdown()


def embedded_redis() -> tuple[str, contextlib.AbstractContextManager[str]]:
    """The best server at hand: its name, and a context that gives its URL."""
    for name in ("redis-server", "valkey-server"):
        program = shutil.which(name)
        if program and not _is_too_old(program):
            return name, private_server(program)
    return "fakeredis", fake_server()


def _is_too_old(program: str) -> bool:
    version = subprocess.run(
        [program, "--version"], capture_output=True, text=True, check=False
    ).stdout
    return any(f" v={major}." in version for major in range(7))


@contextlib.contextmanager
def worker_thread(
    url: str, *models: str, settings: WorkerSettings | None = None
) -> Iterator[Worker]:
    """A worker that is serving by the time the block starts."""
    worker = Worker(url, models, settings or WorkerSettings())
    worker.prepare()
    with ThreadPoolExecutor(1, "worker") as thread:
        running = thread.submit(worker.run)
        try:
            while not running.done() and not worker.is_serving:
                time.sleep(0.005)
            follows_any = any(each.following for each in list(worker.replicas.values()))
            if running.done() or not follows_any:
                # A worker that can serve none of its models soon gives up. Raise its error here.
                with contextlib.suppress(TimeoutError):
                    running.result(0.5 if worker.replicas else 0)
            yield worker
        finally:
            worker.stopping = True
        running.result()
