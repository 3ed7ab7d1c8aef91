"""Three workers, two producers and an archiver under random faults. `make chaos` runs it at length.

It runs once on one Redis, and then for a fifth as long on a Cluster that is resharded.
Arguments: the number of faults, the number of events, and a seed.
"""

import contextlib
import json
import random
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hiredis
import pandas as pd
import pyarrow as pa

from streamnb import Client, NaiveBayes
from streamnb.wire.encoding import paired
from streamnb.wire.keys import Keys, position_of
from tests.archive.archives import caught_up
from tests.rows import assert_same_bits, mixed_rows, split
from tests.servers import ArchiverProcess, Cluster, Server, WorkerProcess, eventually

KEYS = Keys("default")
FAULTS = "kill", "pause", "drop", "restart"
ARCHIVE_FAULTS = "rebuild", "kill archiver"
SINGLES = 20
LATE = 4


def produce(url, name, rounds, events, turn):
    """Each round sends events by every way in. Each has a label that says whose it is."""
    with Client(url, timeout=120) as client:
        for number in range(rounds):
            turn.wait()
            X = split(mixed_rows(events, seed=f"{name}{number}"))[0]
            for x in X[:SINGLES]:
                client.learn(x, name)
                time.sleep(0.005)
            for i, x in enumerate(X[SINGLES : SINGLES + LATE]):
                client.predict(x, id=f"{name}{number}.{i}")
                client.label(f"{name}{number}.{i}", "wrong")
                client.label(f"{name}{number}.{i}", name)
            for part in (X[SINGLES + LATE :: 2], pd.DataFrame(X[SINGLES + LATE + 1 :: 2])):
                client.learn_many(part, [name] * len(part))


def inflict(fault, servers, cluster, workers, chance):
    worker = chance.choice(workers)
    server = cluster.holder(KEYS.slot) if cluster else servers[0]
    time.sleep(chance.uniform(0, 0.15))
    if fault == "kill":
        worker.restart()
    elif fault == "pause":
        worker.pause()
        threading.Timer(chance.uniform(0.1, 3), worker.resume).start()
    elif fault == "drop":
        for _ in range(5):
            server.redis.client_kill_filter(_type="normal")
            time.sleep(0.02)
    elif fault == "reshard":
        cluster.move(KEYS.slot, lambda: time.sleep(0.02))
    else:
        server.restart()


def rebuild_without_a_bad_row(url, archive, patience):
    """The first attempt is killed after some seconds, and faults may spoil the next ones."""
    with Client(url, timeout=120) as client:
        client.learn({"colour": "bad"}, "bad")
    command = [sys.executable, "-m", "streamnb", "rebuild", archive, "--redis", url]
    command += "--without", "colour=bad", "--apply", "--yes"
    for seconds in (patience, *[None] * 20):
        with contextlib.suppress(subprocess.TimeoutExpired):
            done = subprocess.run(command, capture_output=True, text=True, timeout=seconds)
            assert "Traceback" not in done.stderr, done.stderr
            if not done.returncode:
                return
    raise AssertionError(done.stderr)


def model_of_log(directories, before_rebuilds):
    """Learn the whole log, which the append-only file still has, without the worker's code.

    `before_rebuilds` gets the class counts before each rebuild, by position.
    """
    reader = hiredis.Reader()
    model = NaiveBayes()
    seen = set()
    position = None
    labels = {}
    for directory in directories:
        for path in sorted(directory.glob("appendonlydir/*.incr.aof")):
            reader.feed(path.read_bytes())
    commands = iter(reader.gets, False)
    appended = [
        each
        for each in commands
        if [each[0].upper(), *each[1:2]] == [b"XADD", KEYS.events.encode()]
    ]
    for command in sorted(appended, key=lambda each: position_of(each[2])):
        fields = paired(command[3:])
        if b"rebuilt" in fields:
            before_rebuilds[position] = model.class_counts
        position = command[2].decode()
        if fields.keys() & {b"rebuilt", b"note"} or b'"bad"' in fields.get(b"json", b""):
            continue
        if b"late" in fields:
            x = json.loads(fields[b"prediction"].split(b"\n")[1])
            new = json.loads(fields[b"label"])
            old = labels.get(fields[b"late"])
            labels[fields[b"late"]] = new
            if old != new:
                model.learn_one(x, new)
                if old:
                    model.unlearn_one(x, old)
        elif (stamp := (fields[b"producer"], fields[b"seq"])) not in seen:
            seen.add(stamp)
            if b"arrow" in fields:
                table = pa.ipc.open_stream(fields[b"arrow"]).read_all()
                model.learn_many(table.select(range(2, table.num_columns)), table[0])
            for line in (fields.get(b"json") or fields.get(b"jsonl", b"")).splitlines():
                model.learn_one(*json.loads(line).values())
    return model


def check_each_replica(workers, client, expected):
    for worker in workers:
        for other in workers:
            other.resume() if other is worker else other.pause()
        client.learn({}, "last")  # So that this replica must write the next checkpoint.
        expected.learn_one({}, "last")
        model = client.snapshot()
        assert model.class_counts == expected.class_counts, "events were lost or doubled"
        assert_same_bits(model, expected)


def check_archive(client, archive, before_rebuilds, events):
    """A rebuild would mend a worker's mistakes, so the replaced models are checked too."""
    replaced = [each["id"] for each in client.snapshots() if each["reason"] == "before rebuild"]
    assert replaced
    for id in replaced:
        counts = client.snapshot(id).class_counts
        counts.pop("bad", None)
        assert counts == before_rebuilds[id], "events were lost or doubled"
    rows = caught_up(client, archive)
    assert rows["left_out"].equals(rows["label"] == "bad")
    rows = rows[rows["label"].isin(["p", "q"])]
    assert len(rows) == len({x["x"] for x in rows["features"]}) == events
    assert not client.status()["archive"]["gaps"]


def run(
    directory,
    faults,
    events,
    seed,
    worker_module="workers.nb_worker",
    clustered=False,
    archived=True,
):
    chance = random.Random(seed)
    per_round = events // faults // 2
    with contextlib.ExitStack() as stack:
        places = [Path(tempfile.mkdtemp(dir=directory)) for _ in range(5)]
        durable = "appendonly yes", "appendfsync always", "auto-aof-rewrite-percentage 0"
        servers = [
            stack.enter_context(Server(place, *durable, *Cluster.settings()[: 2 * clustered]))
            for place in places[: 1 + clustered]
        ]
        server = servers[0]
        cluster = clustered and Cluster(servers)
        kinds = (*ARCHIVE_FAULTS * archived, *FAULTS, *["reshard"] * 3 * clustered)
        workers = [
            stack.enter_context(WorkerProcess(place, server.url, module=worker_module)).serving()
            for place in places[2:]
        ]
        archiver = ArchiverProcess(Path(tempfile.mkdtemp(dir=directory)), server.url)
        processes = [*workers]
        if archived:
            processes.append(stack.enter_context(archiver).following())
        rebuilding = None

        def revive():
            """One that starts while Redis is down exits, as it should."""
            for each in processes:
                if each.process.poll() is not None:
                    last_words = each.log.splitlines()[-1]
                    assert "no Redis answers" in last_words or "broke" in last_words, each.log
                    each.start()

        turn = threading.Barrier(3, timeout=180)
        with ThreadPoolExecutor(3) as threads, contextlib.ExitStack() as on_failure:
            on_failure.callback(turn.abort)  # Or the producers would wait for their next turn.
            producers = [
                threads.submit(produce, server.url, name, faults, per_round, turn) for name in "pq"
            ]
            for number in range(faults):
                turn.wait()
                fault = kinds[number] if number < len(kinds) else chance.choice(kinds)
                if fault == "kill archiver":
                    archiver.restart()
                elif fault != "rebuild":
                    inflict(fault, servers, cluster, workers, chance)
                elif not rebuilding or rebuilding.done():
                    assert not rebuilding or not rebuilding.result()
                    arguments = server.url, archiver.archive, chance.uniform(2, 8)
                    rebuilding = threads.submit(rebuild_without_a_bad_row, *arguments)
                revive()
            on_failure.pop_all()
            eventually(lambda: revive() or not rebuilding or rebuilding.done(), 300)
            assert not rebuilding or not rebuilding.result()
            for producer in producers:
                producer.result()
        client = stack.enter_context(Client(server.url, timeout=60))

        def all_serve():
            revive()
            for worker in workers:
                worker.resume()
            status = client.status()
            pids = {int(each["name"].split(":")[1]) for each in status["workers"]}
            return (
                pids >= {worker.process.pid for worker in workers}
                and not status["backlog"]
                and status
            )

        status = eventually(all_serve, 60)
        sent = dict.fromkeys("pq", per_round * faults)
        assert (status["class_counts"], status["lost"], status["rejected"]) == (sent, 0, 0), (
            "events were lost or doubled"
        )
        time.sleep(3)  # Until every pause has ended.
        before_rebuilds = {}
        check_each_replica(workers, client, model_of_log(places[:2], before_rebuilds))
        if archived:
            check_archive(client, archiver.archive, before_rebuilds, sum(sent.values()))
        assert not any("Traceback" in each.log for each in processes)
        return status | {"rebuilds": len(before_rebuilds)}


if __name__ == "__main__":
    faults, events, seed = map(int, sys.argv[1:])
    for clustered, share in ((False, 1), (True, 5)):
        with tempfile.TemporaryDirectory() as scratch:
            status = run(scratch, faults // share, events // share, seed, clustered=clustered)
        print(
            f"{faults // share} faults{' on a Cluster' * clustered}: {status['learned']:,} learned,"
            f" {status['lost']} lost, {status['duplicates']} retries dropped, 3 replicas equal,"
            f" {status['rebuilds']} rebuilds applied, each row archived once"
        )
