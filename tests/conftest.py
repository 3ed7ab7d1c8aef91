import contextlib
import os
import shutil
from types import SimpleNamespace

import hypothesis
import pytest
import redis

from streamnb import Client
from streamnb.cli.app import main
from streamnb.service.embedded import fake_server, worker_thread
from streamnb.service.settings import WorkerSettings
from streamnb.service.warm_up import warm_up
from tests.servers import Cluster, Server, WorkerProcess

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None
)
hypothesis.settings.load_profile("seeded")


def pytest_sessionstart():
    warm_up()  # Once, before any parallel process would compile the same kernels.


@pytest.fixture(autouse=True)
def _own_settings(monkeypatch):
    """No test may reach a Redis that it did not start, whatever the environment names."""
    monkeypatch.setenv("STREAMNB_REDIS_URL", "unix:///nonexistent/streamnb.sock")
    monkeypatch.delenv("STREAMNB_MODEL", raising=False)


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def start_server(stack, tmp_path_factory):
    if not shutil.which("redis-server"):
        give_up = pytest.fail if os.environ.get("STREAMNB_REQUIRE_REDIS") else pytest.skip
        give_up("redis-server is not installed, so this is not tested on a real server")
    return lambda *config, **options: stack.enter_context(
        Server(tmp_path_factory.mktemp("redis"), *config, **options)
    )


@pytest.fixture
def server(start_server):
    return start_server()


@pytest.fixture
def start_cluster(start_server):
    def start(primaries, *config, replicas=0):
        nodes = [start_server(*Cluster.settings(), *config) for _ in range(primaries + replicas)]
        return Cluster(nodes[:primaries], nodes[primaries:])

    return start


@pytest.fixture(params=["fakeredis", "redis-server"])
def url(request, stack):
    if request.param == "fakeredis":
        return stack.enter_context(fake_server())
    return request.getfixturevalue("server").url


@pytest.fixture
def raw(url):
    with redis.Redis.from_url(url, protocol=2, decode_responses=True) as connection:
        yield connection


@pytest.fixture
def start_worker(stack):
    """A worker in a thread, which checkpoints often."""

    def start(url, *models, **settings):
        settings = WorkerSettings.checked({"checkpoint_seconds": 0.1} | settings)
        return stack.enter_context(worker_thread(url, *(models or ["default"]), settings=settings))

    return start


@pytest.fixture
def start_process(stack, tmp_path_factory):
    return lambda *args, **options: stack.enter_context(
        WorkerProcess(tmp_path_factory.mktemp("worker"), *args, **options)
    )


@pytest.fixture
def connect(stack):
    return lambda *args, **options: stack.enter_context(Client(*args, **options))


@pytest.fixture
def client(url, start_worker, connect, monkeypatch):
    """A client of a served model, which commands reach too."""
    start_worker(url)
    monkeypatch.setenv("STREAMNB_REDIS_URL", url)
    return connect(url)


@pytest.fixture
def cli(capsys):
    def run(*arguments, code=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_:
            main([str(each) for each in arguments])
        out, err = capsys.readouterr()
        assert (exit_.value.code or 0) == code, err
        return SimpleNamespace(out=out, err=err)

    return run
