"""No entry, model or state of Redis stops a worker, and what does go wrong is said."""

import itertools
import resource
import subprocess
import sys
import urllib.request

import numpy as np
import pytest

from streamnb import InvalidSnapshot, NaiveBayes, RedisUnavailable
from streamnb.config import ModelConfig
from streamnb.fold.provenance import Provenance
from streamnb.fold.state import FoldState
from streamnb.model import container
from streamnb.service.embedded import free_port, worker_thread
from streamnb.wire.keys import Keys
from tests.rows import assert_same_bits, mixed_rows, split
from tests.servers import eventually

KEYS = Keys("default")
ROWS = mixed_rows(60)
linux = pytest.mark.skipif(
    sys.platform != "linux", reason="limits on a process are set with prlimit"
)

WORST_ENTRIES = """
import json, resource, sys
from streamnb.config import ModelConfig
from streamnb.fold.state import FoldState
from streamnb.service.warm_up import warm_up
from tests.fold.test_routes import folded, late

warm_up()
pages = int(open("/proc/self/statm").read().split()[0])
resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + 3 * 2**29,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (90, 90))

def event(features, label=0):
    return b"json", json.dumps({"features": features, "label": label}, ensure_ascii=False).encode()

distinct = {"t": " ".join(f"{i:x}" for i in range(170_000))}
marks, lists = {"t": "a" + "\u0301\u0316" * 250_000}, {"l": [[[{"a": 1}]]] * 70_000}
for classes, weighted, rows in (
    (1000, False, [{"t": "0 1 " * 250_000}, distinct, distinct, {"l": list(range(120_000))}]),
    (2, True, [distinct, marks, lists]),
    (2, False, [{f"f{i}": value for i in range(45_000)} for value in ("a", "a b c d", "a b c d")]),
):
    config = ModelConfig.checked({"weighted": weighted, "limits": {"model_bytes": 2**27}})
    state = FoldState.new(config, 1)
    folded(*(event({"t": "a b c d"}, c) for c in range(classes)), state=state)
    folded(*map(event, rows), late(rows[0], 0), state=state)
    folded(late(rows[0], 1, b"%d-0 0\\n" % state.progress.entries), state=state)
    summary = FoldState.from_contents(state.to_contents()).summary()
    assert summary["corrected"] == 1, state.dead_letters[-1].reason
    assert summary["model_bytes"] <= 2**27
"""


@linux
def test_the_worst_entries_take_memory_and_time_within_the_limits():
    subprocess.run([sys.executable, "-c", WORST_ENTRIES], check=True)


def test_metrics_and_ticks_stay_small():
    state = FoldState.new(ModelConfig.checked({"limits": {"classes": 8300}}), origin=1)
    X = np.random.default_rng(0).normal(size=(8300, 1))
    for start in (*range(0, 8300, 500), 0):
        state.trainer.learn_many(
            [b""] * 500, X[start : start + 500], range(start, min(start + 500, 8300))
        )
    assert len(container.pack(*state.to_contents())) < 2**24
    provenance = Provenance(1)
    for tick in range(200_000):
        provenance.note_tick((tick + 1, 0), tick, half_life=50_000)
    assert len(provenance.ticks) < 12_000
    assert provenance.tick_of((199_000, 0)) == 198_999
    assert 0 <= provenance.tick_of((1001, 0)) - 1000 < 50_000 / 256


def scraped(port):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}/metrics") as page:
        return page.read().decode()


def test_a_model_without_a_good_checkpoint_is_reported_and_the_others_served(
    server, start_process, connect, cli
):
    with worker_thread(server.url, "default"):
        connect(server.url).learn_many(*split(ROWS))
    good = server.redis.get(KEYS.key("snapshot"))
    server.redis.mset({KEYS.key(name): "junk" for name in ("snapshot", "previous")})
    worker = start_process(
        server.url, "--model", "default,other", "--metrics-port", port := free_port()
    ).serving()
    assert connect(server.url, "other").predict({}).proba == {}
    eventually(lambda: connect(server.url).status()["workers"])
    said = [
        cli("health", "--redis", server.url, "--model", "other,default", code=1).err,
        cli("status", "--redis", server.url).out,
    ]
    assert all("no good checkpoint" in text for text in (*said, worker.log))
    assert 'streamnb_trouble{cause="learning",model="default"} 1' in scraped(port)
    server.redis.set(KEYS.key("snapshot"), good)
    eventually(lambda: connect(server.url).status()["workers"][0]["troubles"] == {})


def test_a_checkpoint_that_fails_is_reported(server, start_worker, connect, cli, caplog):
    start_worker(server.url)
    client = connect(server.url)
    server.redis.execute_command("ACL SETUSER default -rename")
    client.learn(*ROWS[0])
    eventually(lambda: client.status()["workers"][0]["troubles"])
    assert "a checkpoint was not written" in cli("health", "--redis", server.url, code=1).err
    assert "a checkpoint was not written" in caplog.text
    server.redis.execute_command("ACL SETUSER default +rename")
    eventually(lambda: not client.status()["workers"][0]["troubles"])


@linux
def test_a_worker_outlasts_a_lack_of_file_descriptors(server, start_process, connect):
    worker = start_process(server.url).serving()
    client = connect(server.url)
    limits = resource.prlimit(worker.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(worker.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    server.redis.client_kill_filter(_type="normal")
    eventually(lambda: "file descriptors" in worker.log)
    resource.prlimit(worker.process.pid, resource.RLIMIT_NOFILE, limits)
    assert client.predict({}, after=client.learn({}, "a")).label == "a"


def test_a_connection_that_drops_during_warm_up(server, start_worker, connect, monkeypatch):
    monkeypatch.setattr(
        "streamnb.service.worker.warm_up", lambda: server.redis.client_kill_filter(_type="normal")
    )
    start_worker(server.url)
    assert connect(server.url).predict({}).proba == {}


def test_snapshots_are_written_though_redis_closes_idle_connections(
    start_server, start_worker, connect, caplog
):
    server = start_server("timeout 1")
    start_worker(server.url, snapshot_seconds=3)
    client = connect(server.url)
    for count, row in enumerate(ROWS[:2], 1):
        client.learn(*row)
        eventually(lambda count=count: len(client.snapshots()) == count, seconds=8)
    assert "not written" not in caplog.text


@pytest.mark.parametrize("default", [None, "legit"])
def test_predictions_stay_well_inside_redis(start_server, start_worker, connect, cli, default):
    server = start_server("maxmemory 12mb")
    start_worker(server.url)
    client = connect(server.url)
    client.configure({"late_labels": {"default": default}})
    for i in range(1500):
        client.predict({"note": "x" * 10_000}, id=i)
    status = client.status()
    held = server.redis.memory_usage(KEYS.key("predictions"), samples=0)
    assert 0.8 * status["prediction_bytes"] < held < 3 * 2**20
    assert status["waiting_predictions"] + status["predictions_dropped"] == 1500
    assert "dropped for lack of room" in cli("status", "--redis", server.url).out
    client.wait(client.label(0 if default else 1499, "a"))
    client.wait(client.forget(0 if default else 1499))
    assert client.status()["prediction_bytes"] < status["prediction_bytes"]


def test_labels_status_and_settings_work_in_a_full_redis(
    server, start_worker, connect, cli, caplog
):
    start_worker(server.url)
    client = connect(server.url, timeout=1)
    client.predict({}, id="t")
    server.redis.config_set("maxmemory", 1000)
    with pytest.raises(RedisUnavailable, match="full"):
        client.learn({}, "a")
    client.wait(client.label("t", "a"))
    client.configure({"alpha": 2})
    status = client.status()
    assert (status["learned"], status["config"]["alpha"]) == (1, 2)
    eventually(lambda: client.status()["workers"][0]["troubles"])
    assert "Redis is full" in cli("health", "--redis", server.url, code=1).err
    assert "Redis is full" in caplog.text


def large(seed):
    model = NaiveBayes({"v": "categorical"})
    ids = [f"{seed}-{i}" for i in range(30_000)]
    model.learn_many(
        [{"v": each} for each in ids], list(itertools.islice(itertools.cycle(range(60)), len(ids)))
    )
    return model


def test_no_command_is_large(start_server, connect, caplog):
    server = start_server(
        "client-query-buffer-limit 10000000", "slowlog-log-slower-than 0", "slowlog-max-len 100000"
    )
    client = connect(server.url)
    models = [large(0), large(1)]
    with worker_thread(server.url, "default"):
        for model in models:
            client.restore(model)
            assert_same_bits(client.snapshot(), model)
        assert_same_bits(client.snapshot(client.snapshots()[0]["id"]), models[0])
        assert len(client.predict_many([{"v": "0"}] * 20_000)) == 20_000
        client.wait(client.learn_many(np.full((3000, 1), 1e200), ["a"] * 3000))
        assert client.status()["dead_letters"] == 3000
    with pytest.raises(InvalidSnapshot, match="streamnb snapshot save"):
        NaiveBayes.from_bytes(server.redis.get(KEYS.key("snapshot")))
    with worker_thread(server.url, "default"):
        assert_same_bits(client.snapshot(), models[1])
        for _ in range(2):
            client.learn({}, 1)
            client.snapshot()
    assert server.redis.hlen(KEYS.key("uploads")) == 3  # Two checkpoints, and one in the history.
    commands = server.redis.execute_command("SLOWLOG", "GET", -1)
    more = [
        int(words[-1][5:].split()[0])
        for _, _, _, words, *_ in commands
        if words[-1].endswith(b"more arguments)")
    ]
    assert 1000 < max(more) < 3900
    assert "trying again" not in caplog.text


def test_a_missing_part_makes_a_worker_fall_back(server, connect, caplog):
    client = connect(server.url)
    model = large(0)
    with worker_thread(server.url, "default"):
        client.restore(model)
        client.snapshot()
        client.learn({}, 1)
        client.snapshot()
    token = server.redis.hget(KEYS.meta, "snapshot_parts")
    assert server.redis.hdel(KEYS.key("parts"), token + b":3")
    with worker_thread(server.url, "default"):
        model.learn_one({}, 1)
        assert_same_bits(client.snapshot(), model)
    assert "falling back" in caplog.text
