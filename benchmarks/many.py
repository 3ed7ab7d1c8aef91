"""One worker with a thousand models, beside one with a single model."""

import itertools
import json
import time

import numpy as np
import psutil
import redis

from benchmarks import data
from benchmarks.harness import duration, heading, line
from benchmarks.processes import poll, resident_megabytes, running, server, worker
from benchmarks.service import median_round_trips
from streamnb import Client
from streamnb.wire.keys import Keys

MODELS = 1000


def asker(url, names):
    """Asks the models in turn, on one connection."""
    connection, turns = (
        redis.Redis.from_url(url, protocol=2),
        itertools.cycle(list(map(Keys, names))),
    )

    def predict(x):
        keys, pipeline = next(turns), connection.pipeline(transaction=False)
        pipeline.xadd(keys.requests, {"json": json.dumps({"features": x, "reply": "me"})})
        assert pipeline.blpop(keys.replies + "me", 4).execute()[1]

    return predict


def idle_shares(process, connection, seconds=30):
    def used():
        theirs = connection.info("cpu")
        return np.array(
            [
                sum(psutil.Process(process.pid).cpu_times()[:2]),
                theirs["used_cpu_sys"] + theirs["used_cpu_user"],
            ]
        )

    before = used()
    time.sleep(seconds)
    return (used() - before) / seconds


def main():
    X, y = data.frame(200, 2)
    rows, names = data.pairs(X, y), [f"shop-{i}" for i in range(MODELS)]
    with (
        server() as url,
        running("streamnb", "worker", "--redis", url, "--model", "shop-*") as process,
        server() as single_url,
        worker(single_url) as (_, single),
    ):
        single.wait(single.learn_many(X, y))
        connection, firsts = redis.Redis.from_url(url), []
        for name in names:
            with Client(url, name, timeout=120) as client:
                start = time.perf_counter()
                client.wait(client.learn_many(X, y))
                firsts.append(time.perf_counter() - start)
        askers = asker(single_url, ["default"]), asker(url, names[:1]), asker(url, names)
        alone, *times = median_round_trips(rows, *askers)
        for name in names:
            poll(
                lambda name=name: (
                    connection.xlen(Keys(name).events) == 1
                    and connection.hget(Keys(name).meta, "fallback_consumed") == b"1"
                ),
                400,
            )
        time.sleep(45)
        ours, theirs = idle_shares(process, connection)
        connections = len(connection.client_list()) - 3  # Less this benchmark's own.
        heading(f"One worker with {MODELS:,} models of 200 reference rows", "Figure", "Value")
        line("Connections", connections)
        line("Share of a core when idle: the worker, and Redis", f"{ours:.1%}, {theirs:.1%}")
        line("Memory", f"{resident_megabytes(process):.0f} MB")
        line(
            "A new model's first rows learned: median, and slowest",
            f"{duration(np.median(firsts))}, {duration(max(firsts[1:]))}",
        )
        for which, each in zip(("the same model", "each model in turn"), times, strict=True):
            line(
                f"Round trip to {which}", f"{duration(each)} ({each / alone:.1f}x a single model's)"
            )
