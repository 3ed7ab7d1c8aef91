"""The worker and the client against a river worker, on a real Redis over loopback."""

import contextlib
import json
import time
from functools import partial

import numpy as np
import redis

from benchmarks import data, river_worker
from benchmarks.harness import (
    assert_close,
    duration,
    heading,
    in_turns,
    line,
    rate,
    ratio,
    ratio_heading,
    seconds,
    timer,
)
from benchmarks.library import RIVER_FLOOR
from benchmarks.processes import poll, preload, running, server, time_backlog, worker
from streamnb.service.embedded import free_port
from streamnb.wire.keys import Keys

CALLERS = 100


def round_trips(predict, rows, for_seconds):
    times, end = [], time.perf_counter() + for_seconds
    while (start := time.perf_counter()) < end:
        predict(rows[len(times) % len(rows)][0])
        times.append(time.perf_counter() - start)
    return np.array(times)


def backlogs(url, process, streams, rows, learned, requests):
    """Two timers, which give the seconds for each event and for each request of a backlog."""
    events = [{"features": x, "label": y} for x, y in rows]
    asks = [
        {"features": x, "reply": f"caller{i % CALLERS}"} for i, (x, _) in enumerate(rows[:requests])
    ]
    connection, last = redis.Redis.from_url(url), f"{streams[2]}caller{CALLERS - 1}"

    def answered(_):
        poll(lambda: connection.llen(last) == requests // CALLERS)
        connection.delete(last)

    def per_message(stream, messages, until):
        taken = time_backlog(process, lambda: preload(url, stream, messages), until)
        return taken / len(messages)

    return (
        partial(per_message, streams[0], events, learned),
        partial(per_message, streams[1], asks, answered),
    )


@contextlib.contextmanager
def river(url, rows):
    """A running river worker's timers of learning and answering, and a way to ask it."""
    connection = redis.Redis.from_url(url, protocol=2)
    streams = river_worker.EVENTS, river_worker.REQUESTS, river_worker.REPLIES

    def is_idle():
        return all(
            not group["lag"] and not group["pending"]
            for group in connection.xinfo_groups(streams[0])
        )

    def predict(x):
        pipeline = connection.pipeline(transaction=False)
        pipeline.xadd(streams[1], {"json": json.dumps({"features": x, "reply": "me"})})
        return json.loads(pipeline.blpop(streams[2] + "me", 2).execute()[1][1])["proba"]

    with running("benchmarks.river_worker", url) as process:
        poll(lambda: connection.exists(streams[1]))
        yield *backlogs(url, process, streams, rows, lambda _: poll(is_idle), 5000), predict


def median_round_trips(rows, *predictors):
    """In short turns, as the machine's speed drifts by more than the ratio's margin."""
    turns = [[round_trips(each, rows, 0.25) for each in predictors] for _ in range(12)]
    return [np.median(np.concatenate(times)) for times in zip(*turns, strict=True)]


def compare(classes):
    X, y = data.frame(1_000_000, classes)
    rows, keys, peer = data.pairs(X[:60_000], y[:60_000]), Keys("default"), "river worker"
    with (
        server() as their_url,
        river(their_url, rows) as (learning, answering, their_predict),
        server() as url,
        worker(url, "--metrics-port", free_port()) as (process, client),
    ):
        ours = backlogs(
            url, process, (keys.events, keys.requests, keys.replies), rows, client.wait, 40_000
        )
        learning(), ours[0]()  # Both have now learned the same rows.
        assert_close(client.predict(rows[0][0]).proba, their_predict(rows[0][0]), RIVER_FLOOR)
        ratio_heading(f"Through Redis, {classes} classes")
        in_batches = timer(lambda: client.wait(client.learn_many(X, y)))
        theirs, top_rate, batches = 1 / in_turns(learning, ours[0], in_batches, budget=40)
        ratio("one JSON event per entry, metrics on", peer, theirs, top_rate)
        ratio("`Client.learn_many` until learned", peer, theirs, batches * len(X))
        round_trip = median_round_trips(rows, their_predict, client.predict)
        ratio("one predict round trip, median", peer, *round_trip, duration)
        in_batches = timer(lambda: client.predict_many(X).labels)
        theirs, singly, batches = 1 / in_turns(answering, ours[1], in_batches, budget=20)
        ratio("one request per entry, under load", peer, theirs, singly)
        ratio("`Client.predict_many`", peer, theirs, batches * len(X))
    return top_rate


def latency_under_load(top_rate):
    X, y = data.frame(1000, 2)
    rows = data.pairs(X, y)
    with server() as url, worker(url) as (_, client):
        client.wait(client.learn_many(X, y))
        idle = round_trips(client.predict, rows, 3)
        with running("benchmarks.producer", url, top_rate / 2, 20):
            poll(lambda: client.status()["learned"] > 10_000)
            before, start = client.status()["learned"], time.perf_counter()
            busy = round_trips(client.predict, rows, 12)
            learning = (client.status()["learned"] - before) / (time.perf_counter() - start)
    heading(
        "Predicting while the worker learns at half its top rate and checkpoints",
        "Idle median",
        "Learning",
        "Median",
        "p99",
        "p99 / idle median",
    )
    times = np.percentile(busy, 99) / np.median(idle)
    line(
        duration(np.median(idle)),
        rate(learning),
        *map(duration, np.percentile(busy, [50, 99])),
        f"{times:.1f}x",
    )


def mirror():
    X, y = data.frame(1000, 2)
    rows = data.pairs(X, y)
    heading(
        "`predict` on a mirror",
        "While",
        "Round trip, median",
        "Mirror, median",
        "Ratio",
        "Mirror, p99",
    )

    def spaced_out(length):
        """As a web server's calls come, so that the mirror's thread gets in between."""
        times, end = [], time.perf_counter() + length
        while time.perf_counter() < end:
            time.sleep(0.0005)
            start = time.perf_counter()
            local.predict(rows[len(times) % len(rows)][0])
            times.append(time.perf_counter() - start)
        return times

    def measure(name):
        theirs, ours = median_round_trips(rows, client.predict, local.predict)
        p99 = np.percentile(spaced_out(4), 99)
        line(name, duration(theirs), duration(ours), f"{theirs / ours:.0f}x", duration(p99))

    with server() as url, worker(url) as (_, client), client.mirror() as local:
        assert local.predict(rows[0][0], after=client.learn_many(X, y)) == client.predict(
            rows[0][0]
        )
        measure("idle")
        with running("benchmarks.producer", url, 10_000, 20):
            poll(lambda: client.status()["learned"] > 5000)
            measure("10,000 events a second arrive")
            assert local.lag_seconds < 0.5


def synced():
    X, y = data.frame(200_000, 2)
    rows, found = data.pairs(X[:2000], y[:2000]), []
    for is_synced in (False, True):
        with server(is_synced) as url, worker(url) as (_, client):
            found.append(
                {
                    "`Client.learn`, one caller": len(rows)
                    / seconds(lambda: [client.learn(*row) for row in rows]),
                    "`Client.predict`, one caller": len(rows)
                    / seconds(lambda: [client.predict(x) for x, _ in rows]),
                    "`Client.learn_many` until learned": len(X)
                    / seconds(lambda: client.wait(client.learn_many(X, y))),
                }
            )
    heading(
        "With `appendfsync always`, as in the compose file",
        "Call",
        "No persistence",
        "Synced",
        "Slower by",
    )
    for name, without in found[0].items():
        line(name, rate(without), rate(found[1][name]), f"{without / found[1][name]:.1f}x")


def main():
    top_rate = compare(2)
    compare(10)
    latency_under_load(top_rate)
    mirror()
    synced()
