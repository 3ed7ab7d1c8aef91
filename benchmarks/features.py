"""Everything else that users call, small and ten times larger."""

import asyncio
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import redis

from benchmarks import data
from benchmarks.harness import duration, heading, line, rate, seconds
from benchmarks.processes import poll, preload, resident_megabytes, server, time_backlog, worker
from streamnb import AsyncClient, NaiveBayes
from streamnb.wire.keys import Keys

FIRST_ANSWER = """
from streamnb import NaiveBayes
model = NaiveBayes()
model.learn_one({"amount": 12.5, "country": "NO"}, "legit")
model.learn_one({"amount": 990.0, "country": "XX"}, "fraud")
model.predict_one({"amount": 20})
"""


def command(*arguments):
    """A command's seconds and peak megabytes. A small launcher keeps our memory out of that."""
    measure = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True,"
        " stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    taken, peak = subprocess.check_output(
        [sys.executable, "-c", measure, sys.executable, *map(str, arguments)]
    ).split()
    return float(taken), int(peak) / (2**20 if sys.platform == "darwin" else 2**10)


def commands(directory):
    heading("Commands, start to exit (peak memory)", "Command", "100,000 rows", "1,000,000 rows")
    X, y = data.frame(1_000_000, 2)
    table, sizes = X.round(4).assign(label=y), (100_000, 1_000_000)
    for rows in sizes:
        table[:rows].to_csv(directory / f"{rows}.csv", index=False)
        table[:rows].to_parquet(directory / f"{rows}.parquet")
        table[:rows].to_json(directory / f"{rows}.jsonl", orient="records", lines=True)
    with server() as url, worker(url):
        feed = ["feed", "--redis", url, "--label", "label", "--again"]
        for name, suffix, arguments in (
            ("`feed`, CSV", "csv", feed),
            ("`feed`, Parquet", "parquet", feed),
            ("`feed`, JSON Lines", "jsonl", feed),
            ("`predict --file`, CSV", "csv", ["predict", "--redis", url, "--file"]),
            ("`evaluate --json`, CSV", "csv", ["evaluate", "--json", "--label", "label"]),
            ("`evaluate`, both models, CSV", "csv", ["evaluate", "--label", "label"]),
        ):
            results = (
                command("-m", "streamnb", *arguments, directory / f"{rows}.{suffix}")
                for rows in sizes
            )
            line(name, *(f"{duration(taken)} ({peak:.0f} MB)" for taken, peak in results))


def models(directory):
    heading("Snapshots and merging", "Model", "Size", "`save`", "`load`", "`merge`")
    for name, batch in (
        ("reference", data.frame(10_000, 2)),
        ("a million values", data.frame(3_000_000, 2, 0, 1, 1_050_000)),
    ):
        model, path = NaiveBayes(), directory / "model.snb"
        model.learn_many(*batch)
        times = (
            seconds(lambda model=model, path=path: model.save(path)),
            seconds(lambda path=path: NaiveBayes.load(path)),
            seconds(
                lambda copy, model=model: copy.merge(model), lambda path=path: NaiveBayes.load(path)
            ),
        )
        line(name, f"{path.stat().st_size / 1000:,.0f} kB", *map(duration, times))


def calls():
    heading("Other calls, on the reference row", "Call", "Rate")
    X, y = data.frame(5000, 2)
    rows, model = data.pairs(X, y), NaiveBayes()

    def timed(name, work, **options):
        line(name, rate(len(rows) / seconds(work, **options)))

    def learned():
        model.learn_many(X, y)
        return model

    learned()
    timed("`explain_one`", lambda: [model.explain_one(x) for x, _ in rows])
    timed("`unlearn_one`", lambda model: [model.unlearn_one(*row) for row in rows], prepare=learned)
    with server() as url, worker(url) as (process, client):
        connection = redis.Redis.from_url(url)

        async def many_tasks():
            async with AsyncClient(url) as shared:
                await asyncio.gather(*(shared.predict(x) for x, _ in rows))

        timed("`Client.learn`, one caller", lambda: [client.learn(*row) for row in rows])
        many, labels = [x for x, _ in rows] * 40, y.tolist() * 40
        line(
            "`Client.learn_many`, a list of dicts",
            rate(len(many) / seconds(lambda: client.wait(client.learn_many(many, labels)))),
        )
        timed("`AsyncClient.predict`, many tasks", lambda: asyncio.run(many_tasks()))
        timed(
            "`Client.predict` with `explain`",
            lambda: [client.predict(x, explain=True) for x, _ in rows],
        )
        timed(
            "`Client.predict` with an id",
            lambda: [client.predict(x, id=i) for i, (x, _) in enumerate(rows)],
        )
        for i in range(len(rows), 10 * len(rows), len(rows)):
            preload(
                url,
                Keys("default").requests,
                [{"features": x, "reply": "nobody", "id": i + j} for j, (x, _) in enumerate(rows)],
            )
        client.predict({})
        for name, count in (("late labels", 1), ("corrections", 2)):
            messages = [
                {"id": i, "label": f"class{(i + count) % 2}"} for i in range(10 * len(rows))
            ]
            taken = time_backlog(
                process,
                lambda messages=messages: preload(url, Keys("default").labels, messages),
                lambda _: (
                    poll(lambda: not connection.xlen(Keys("default").labels))
                    or client.wait(client.learn({}, "class0"))
                ),
            )
            line(f"{name} from the labels stream", rate(len(messages) / taken))
        keys = Keys("default")
        for start in range(0, 1_000_000, 100_000):
            asks = [
                {"features": rows[0][0], "reply": "nobody", "id": f"w{i}"}
                for i in range(start, start + 100_000)
            ]
            preload(url, keys.requests, asks)
            client.predict({})
        assert client.status()["waiting_predictions"] >= 1_000_000
        timed(
            "`Client.predict` with an id, a million waiting",
            lambda: [client.predict(x, id=f"n{i}") for i, (x, _) in enumerate(rows)],
        )


def long_stream():
    heading("One worker on a long stream", "Rows learned", "Time", "Worker's memory")
    X, y = data.frame(1_000_000, 2)
    with server() as url, worker(url) as (process, client):
        start = time.perf_counter()
        for millions in range(1, 101):
            client.wait(client.learn_many(X, y))
            if millions in (1, 10, 100):
                taken, memory = time.perf_counter() - start, resident_megabytes(process)
                line(f"{client.status()['learned']:,}", duration(taken), f"{memory:.0f} MB")


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def start_up(directory):
    heading("Starting and idling", "What", "Measured")
    for name, arguments in (
        ("`streamnb --help`", ("-m", "streamnb", "--help")),
        ("`from streamnb import Client`", ("-c", "from streamnb import Client")),
    ):
        line(name, duration(min(command(*arguments)[0] for _ in range(5))))
    with server() as url:

        def first_answer():
            start = time.perf_counter()
            with worker(url):
                return time.perf_counter() - start

        line(
            "worker's first answer, warm cache",
            duration(min(first_answer() for _ in range(3))),
        )
        with worker(url) as (process, _):
            line("idle worker's memory", f"{resident_megabytes(process):.0f} MB")
            if sys.platform == "linux":
                before = cpu_seconds(process)
                time.sleep(10)
                line("idle worker's CPU", f"{(cpu_seconds(process) - before) / 10:.1%}")
        os.environ["STREAMNB_CACHE_DIR"] = str(directory / "cold")
        line("worker's first answer, empty cache", duration(first_answer()))
        os.environ["STREAMNB_CACHE_DIR"] = str(directory / "also cold")
        line("library's first answer, empty cache", duration(command("-c", FIRST_ANSWER)[0]))
        del os.environ["STREAMNB_CACHE_DIR"]
    line("library's first answer, warm cache", duration(command("-c", FIRST_ANSWER)[0]))


def main():
    with tempfile.TemporaryDirectory() as directory:
        commands(Path(directory))
        models(Path(directory))
        calls()
        long_stream()
        start_up(Path(directory))
