"""A new worker beside one of an earlier release, which these tests play by its heartbeat."""

import contextlib
import json
import shutil
import threading
import time

import pytest

from streamnb import NoWorker
from streamnb.model import container
from streamnb.wire.keys import Keys
from tests.rows import FIXTURES
from tests.servers import eventually

KEYS = Keys("default")


@pytest.fixture
def old_server(server):
    server.kill()
    shutil.copy(FIXTURES / "format-1.rdb", server.directory / "dump.rdb")
    server.start()
    return server


@contextlib.contextmanager
def older_worker(server):
    def beat():
        report = {"seen": int(1000 * time.time()), "position": "0-0", "troubles": {}}
        server.redis.hset(KEYS.key("workers"), "old:1:ab", json.dumps(report))

    def run():
        while not stopped.wait(0.5):
            beat()

    stopped = threading.Event()
    beat()
    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
        server.redis.hdel(KEYS.key("workers"), "old:1:ab")


@pytest.mark.parametrize("served", ["default", "*"])
def test_a_new_worker_waits_and_then_saves_the_old_checkpoint(
    old_server, start_worker, connect, cli, served
):
    server = old_server
    checkpoint = server.redis.get(KEYS.key("snapshot"))
    lineage = server.redis.hget(KEYS.meta, "lineage")
    client = connect(server.url)
    health = "health", "--here", "--redis", server.url, "--model", served
    with older_worker(server):
        start_worker(server.url, served)
        eventually(lambda: server.redis.hlen(KEYS.key("workers")) > 1)
        eventually(lambda: "earlier release" in cli(*health).err)
        with pytest.raises(NoWorker, match="earlier release to stop: old:1:ab"):
            connect(server.url, timeout=1).predict({})
        assert server.redis.get(KEYS.key("snapshot")) == checkpoint
    assert client.predict({}).label
    assert server.redis.hget(KEYS.meta, "lineage") != lineage
    assert container.format_of(server.redis.get(KEYS.key("snapshot"))) == container.FORMAT
    for alpha in range(2, 9):
        client.configure({"alpha": alpha})
    (saved,) = [each for each in client.snapshots() if each["reason"] == "before upgrade"]
    assert client.snapshot_bytes(saved["id"]) == checkpoint
    eventually(lambda: not cli(*health).err)


def test_what_an_older_worker_refused_last_is_not_learned_twice(old_server, start_worker, connect):
    client = connect(old_server.url)
    event = json.dumps({"features": {"card": {"brand": "visa"}}, "label": "nested"})
    source = old_server.redis.xadd(KEYS.events, {"json": event})
    old_server.redis.xadd(KEYS.dead, {"json": event, "reason": "no objects", "source": source})
    old_server.redis.hset(KEYS.meta, "dead_through", source)
    start_worker(old_server.url)
    client.retry_dead()
    assert client.status()["class_counts"]["nested"] == 1
