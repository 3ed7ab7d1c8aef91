"""Sentinel and Cluster: a primary that dies, hangs, is replaced, or gives a model away."""

import asyncio
import contextlib
import json
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from streamnb import AsyncClient, RedisRefused
from streamnb.service.embedded import free_port
from streamnb.wire.catalog import model_names
from streamnb.wire.keys import Keys
from tests.rows import assert_same_bits, learned, mixed_rows, split
from tests.servers import ReplyDropper, eventually

ROWS = mixed_rows(60)
SECRET = "s3cr3t-w0rd"


@pytest.fixture
def guarded(start_server):
    primary = start_server(password=SECRET)
    replica = start_server(
        f"replicaof 127.0.0.1 {primary.port}", f"masterauth {SECRET}", password=SECRET
    )
    eventually(lambda: replica.redis.info("replication")["master_link_status"] == "up")
    settings = (
        f"monitor main 127.0.0.1 {primary.port} 1",
        "down-after-milliseconds main 1000",
        f"auth-pass main {SECRET}",
        "failover-timeout main 5000",
    )
    sentinel = start_server(
        *(f"sentinel {each}" for each in settings), sentinel=True, password="other"
    )
    eventually(lambda: [each for each in sentinel.redis.sentinel_slaves("main") if each["runid"]])
    sentinels = f"127.0.0.1:{free_port()},127.0.0.1:{sentinel.port}"
    url = f"redis+sentinel://:{SECRET}@{sentinels}/main/0?sentinel_password=other"
    return SimpleNamespace(primary=primary, sentinel=sentinel, url=url)


def test_a_primary_dies(guarded, start_worker, connect):
    start_worker(guarded.url)
    client = connect(guarded.url, timeout=30)
    client.wait(client.learn_many(*split(ROWS)))
    guarded.primary.redis.set("barrier", 1)
    assert guarded.primary.redis.wait(1, 5000) == 1
    guarded.primary.kill()
    client.learn_many(*split(ROWS))
    assert_same_bits(client.snapshot(), learned(ROWS * 2))
    with pytest.raises(RedisRefused, match="sentinel_password"):
        connect(guarded.url + "x").status()


@pytest.mark.parametrize("pause_first", [True, False])
def test_a_planned_failover(guarded, start_worker, connect, pause_first):
    """Each label says in which tenth of a second it was sent."""

    async def send_async():
        async with AsyncClient(guarded.url) as client:
            return [await client.learn({}, tenth) for tenth in tenths()]

    def tenths():
        for tenth in range(50):
            time.sleep(0.1)
            yield tenth

    start_worker(guarded.url)
    client = connect(guarded.url)
    with ThreadPoolExecutor(2) as threads:
        senders = (
            threads.submit(asyncio.run, send_async()),
            threads.submit(lambda: [client.learn({}, each) for each in tenths()]),
        )
        time.sleep(0.5)
        if pause_first:
            guarded.primary.redis.execute_command("CLIENT PAUSE 20000 WRITE")
        guarded.sentinel.redis.execute_command("SENTINEL FAILOVER main")
        for sender in senders:
            sender.result()
    counts = client.snapshot().class_counts
    assert max(counts.values()) == 2
    assert len([tenth for tenth in range(50) if counts.get(tenth) != 2]) <= (
        0 if pause_first else 20
    )


@pytest.mark.parametrize("models", ["abcdef", "*"])
def test_a_cluster_spreads_models_and_loses_no_label_while_one_moves(
    start_cluster, start_worker, connect, models
):
    cluster = start_cluster(3, "cluster-preferred-endpoint-type unknown-endpoint")
    keys = Keys("a")
    start_worker(cluster.url, *models)
    clients = [connect(cluster.url, name, timeout=30) for name in "abcdef"]
    for client in clients:
        client.wait(client.learn_many(*split(ROWS)))
    assert all(node.redis.dbsize() for node in cluster.nodes)
    assert model_names(cluster.url) == list("abcdef")
    client = clients[0]
    ids = [f"t{i}" for i in range(36)]
    for id in ids:
        client.predict({}, id=id)

    def send_a_label():
        message = {"json": json.dumps({"id": ids.pop(), "label": "late"})}
        client.perform(lambda c: c.call(("XADD", keys.labels, "*", "json", message["json"])))
        client.learn({}, "meanwhile")
        threads.submit(client.label, ids.pop(), "late")
        sent.append(time.sleep(0.05))

    with ThreadPoolExecutor(16) as threads:
        sent = []
        cluster.move(keys.slot, lambda: len(ids) > 4 and send_a_label())
    for id in ids:
        client.label(id, "late")
    counts = client.snapshot().class_counts
    assert (counts["late"], counts["meanwhile"], client.status()["rejected"]) == (36, len(sent), 0)


def test_a_cluster_primary_that_hangs_is_abandoned(start_cluster, start_worker, connect):
    cluster = start_cluster(3, "cluster-node-timeout 1000", replicas=1)
    hanging = cluster.nodes[0]
    name = next(each for each in "abcdef" if Keys(each).slot < 5000)
    start_worker(cluster.url, name)
    client = connect(cluster.url, name, timeout=20)
    client.wait(client.learn_many(*split(ROWS)))
    hanging.redis.set(f"{{{name}}}", 1)
    assert hanging.redis.wait(1, 5000) == 1
    hanging.pause()
    client.learn_many(*split(ROWS))
    assert_same_bits(client.snapshot(), learned(ROWS * 2))


@pytest.mark.parametrize("served", ["default", "*"])
def test_an_address_that_moves_to_a_new_primary_is_followed(
    start_server, start_worker, connect, stack, served
):
    async def learn_twice():
        async with AsyncClient(address.url) as other:
            await other.learn({}, "a")
            await asyncio.to_thread(fail_over)
            await other.wait(await other.learn({}, "a"))

    def fail_over():
        old.redis.execute_command("CLIENT PAUSE 10000 WRITE")
        offset = old.redis.info()["master_repl_offset"]
        eventually(lambda: new.redis.info()["master_repl_offset"] >= offset)
        new.redis.replicaof("NO", "ONE")
        address.port = new.port
        old.redis.replicaof("127.0.0.1", new.port)
        old.redis.execute_command("CLIENT UNPAUSE")

    old = start_server()
    new = start_server(f"replicaof 127.0.0.1 {old.port}")
    eventually(lambda: new.redis.info().get("master_link_status") == "up")
    address = stack.enter_context(contextlib.closing(ReplyDropper(old.port)))
    start_worker(address.url, served)
    client = connect(address.url)
    client.wait(client.learn({}, "a"))
    asyncio.run(learn_twice())
    client.wait(client.learn({}, "a"))
    assert client.snapshot().learned == 4
