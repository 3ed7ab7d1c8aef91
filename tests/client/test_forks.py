"""Clients and mirrors that were made before a fork, as under gunicorn's --preload."""

import asyncio
import multiprocessing

import pytest

from streamnb import AsyncClient

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def in_children(count, job):
    children = [multiprocessing.get_context("fork").Process(target=job) for _ in range(count)]
    for child in children:
        child.start()
    for child in children:
        child.join(20)
        child.kill()
    assert [child.exitcode for child in children] == [0] * count


def test_no_event_of_a_forked_async_client_is_taken_for_a_retry(server, start_process, connect):
    async def learn(rows):
        for _ in range(rows):
            await client.learn({}, "a")

    start_process(server.url).serving()
    client = AsyncClient(server.url)
    with asyncio.Runner() as parent:
        parent.run(learn(1))
        in_children(4, lambda: asyncio.run(learn(100)))
        parent.run(learn(1))
        parent.run(client.close())
    assert connect(server.url).snapshot().learned == 402


@pytest.mark.parametrize("first", ["lag_seconds", "position", "close"])
def test_a_forked_mirror_notices_in_any_call(server, start_process, connect, first):
    def child():
        if first == "lag_seconds":
            assert mirror.lag_seconds < 1
        if first == "position":
            assert mirror.position == position
        mirror.close()

    start_process(server.url).serving()
    client = connect(server.url)
    position = client.learn({}, "a")
    with client.mirror(max_lag=1) as mirror:
        mirror.predict({}, after=position)
        with mirror._lock:  # As when the fork comes while the thread folds.
            mirror._fresh_at -= 60
            in_children(1, child)
