"""What both clients promise: sharing, retries, forks and the checks before sending."""

import asyncio
import contextlib
import datetime
import math
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from streamnb import AsyncClient, Client, InvalidRow
from streamnb.wire.keys import Keys, position_of
from tests.rows import assert_same_bits, learned, mixed_rows, split
from tests.servers import ReplyDropper, eventually

META = Keys("default").meta

ROWS = mixed_rows(200)


def test_the_async_client_has_every_method():
    def public_names(kind):
        return [name for name in dir(kind) if not name.startswith("_")]

    assert public_names(Client) == public_names(AsyncClient)


def test_importing_the_client_loads_nothing_heavy():
    check = "from streamnb import Client; import streamnb.cli.app, sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", check], text=True).split()
    assert not {"numba", "pyarrow", "river", "pydantic", "rich"} & set(loaded)


def test_threads_that_share_a_client_each_get_their_own_answer(client):
    local = learned(ROWS)
    with ThreadPoolExecutor(8) as threads:
        positions = threads.map(lambda row: client.learn({}, "other"), ROWS)
        client.wait(max(positions, key=position_of))
        assert client.status()["learned"] == 200
        client.restore(local)
        answers = list(threads.map(lambda row: client.predict(row[0]).proba, ROWS))
    assert answers == [local.predict_proba_one(x) for x, _ in ROWS]


def test_tasks_that_share_a_client_each_get_their_own_answer(url, client):
    async def main():
        async with AsyncClient(url) as shared:
            position = await shared.learn_many(*split(ROWS))
            assert_same_bits(await shared.snapshot(), learned(ROWS))
            return await asyncio.gather(*(shared.predict(x, after=position) for x, _ in ROWS[:80]))

    X, _ = split(ROWS[:80])
    assert [each.proba for each in asyncio.run(main())] == learned(ROWS).predict_proba_many(X)


def test_a_late_reply_does_not_reach_the_next_caller(server, start_process):
    worker = start_process(server.url).serving()

    async def main():
        async with AsyncClient(server.url) as client:
            await client.wait(await client.learn_many([{"c": "u"}, {"c": "v"}], ["u", "v"]))
            worker.pause()
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(client.predict({"c": "u"}), 0.2)
            worker.resume()
            return await client.predict({"c": "v"})

    assert asyncio.run(main()).label == "v"


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_is_another_producer(server, start_process, connect):
    start_process(server.url).serving()
    client = connect(server.url)
    client.learn({}, "parent")
    child = os.fork()
    if not child:
        with contextlib.suppress(Exception):
            client.learn({}, "child")
        os._exit(0)
    os.waitpid(child, 0)
    client.wait(client.learn({}, "parent"))
    assert client.status()["class_counts"] == {"parent": 2, "child": 1}


def test_a_dropped_reply_is_retried_without_doubling(server, start_worker, connect, stack):
    start_worker(server.url)
    proxy = stack.enter_context(contextlib.closing(ReplyDropper(server.port)))
    client = connect(proxy.url)
    X, y = split(ROWS)
    client.status()
    for marker, call in (
        (b"reset", client.reset),
        (b"XADD", lambda: client.learn(*ROWS[0])),
        (b"jsonl", lambda: client.learn_many(X[1:100], y[1:100])),
        (b"arrow", lambda: client.learn_many(pd.DataFrame(X[100:199]), y[100:199])),
        (b"XADD", lambda: client.predict(X[199], id="t")),
        (b"log_label", lambda: client.label("t", y[199])),
    ):
        proxy.drop_after = marker
        call()
    assert_same_bits(client.snapshot(), learned(ROWS))
    assert (proxy.dropped, client.status()["duplicates"]) == (6, 4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda client: client.learn({}, None), "label is missing"),
        (lambda client: client.learn({}, "a", -1), "weight"),
        (lambda client: client.learn([1], "a"), "must map"),
        (lambda client: client.learn({"x": "\ud800"}, "a"), "cannot be sent"),
        (
            lambda client: client.learn_many([{}] * 2000 + [{"x": "\ud800"}], ["a"] * 2001),
            "row 2000",
        ),
        (lambda client: client.label("t", math.nan), "label is missing"),
    ],
)
def test_what_cannot_be_sent_is_refused_and_nothing_goes(client, call, message):
    with pytest.raises(InvalidRow, match=message):
        call(client)
    assert client.status()["position"] == "0-0"


def test_a_row_means_the_same_through_redis_as_locally(client):
    features = {"t": "text"}
    client.configure({"features": features})
    row = {
        1.0: np.float32(2),
        ("a", "b"): True,
        "when": datetime.date(2026, 1, 1),
        "t": {("x", "y"): 2},
    }
    client.learn(row, "a")
    client.learn_many([row, {"raw": b"abc"}], ["a", "a"])
    assert_same_bits(
        client.snapshot(), learned([(row, "a"), (row, "a"), ({}, "a")], features=features)
    )
    assert client.status()["left_out"] == {"raw": 1}


def test_a_tiny_event_limit_does_not_lock_the_client_out(client):
    client.configure({"limits": {"event_bytes": 64}})
    assert client.status()["config"]["limits"]["event_bytes"] == 64


def test_a_miscount_of_batches_does_not_hold_producers_back(server, start_worker, connect):
    start_worker(server.url)
    client = connect(server.url)
    client.learn_many(*split(ROWS[:10]))
    client.snapshot()

    def is_fallback_current():
        meta = server.redis.hgetall(META)
        return meta[b"consumed"] == meta[b"fallback_consumed"]

    eventually(is_fallback_current)
    server.redis.hincrby(META, "sent", 2**30)  # Counts that come after the last checkpoint.
    client.learn_many(*split(ROWS[10:]))
    assert_same_bits(client.snapshot(), learned(ROWS))
