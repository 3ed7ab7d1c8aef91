"""One worker for a model per customer."""

import contextlib
import json
import time

import pytest

from streamnb import InvalidConfig, NoWorker
from streamnb.config import ModelConfig
from streamnb.service.embedded import worker_thread
from streamnb.service.settings import WorkerSettings
from streamnb.wire.keys import Keys
from tests.rows import assert_same_bits, learned, mixed_rows, split
from tests.servers import eventually

ROWS = mixed_rows(300)


def test_a_pattern_serves_old_and_new_models_from_any_client(url, raw, start_worker, connect):
    connect(url, "shop-old").learn_many(*split(ROWS))
    start_worker(url, "shop-*", config=ModelConfig(alpha=2))
    assert_same_bits(connect(url, "shop-old").snapshot(), learned(ROWS))
    raw.xadd(Keys("shop-new").requests, {"json": json.dumps({"features": {}, "reply": "me"})})
    assert raw.blpop(Keys("shop-new").replies + "me", 4)
    client = connect(url, "shop-new")
    client.predict({}, id="t")
    raw.xadd(Keys("shop-new").labels, {"json": '{"id":"t","label":"a"}'})
    eventually(lambda: client.status()["labelled"])
    assert client.status()["config"]["alpha"] == 2
    with pytest.raises(NoWorker):
        connect(url, "other", timeout=0.3).predict({})


def test_resting_models_cost_nothing_yet_count_as_served(server, connect, cli):
    def commands():
        return server.redis.info("stats")["total_commands_processed"]

    names = [f"shop-{i}" for i in range(40)]
    settings = WorkerSettings(checkpoint_seconds=0.1)
    with worker_thread(server.url, "shop-*", settings=settings) as worker:
        for name in names:
            with contextlib.closing(connect(server.url, name)) as client:
                assert client.predict({}, after=client.learn({}, name)).label == name
        eventually(lambda: not worker.host.active_models)
        before = commands()
        time.sleep(3)
        assert commands() - before < 100
        assert len(server.redis.client_list()) <= 5
        cli("health", "--here", "--redis", server.url, "--model", "shop-*,shop-7,shop-8")
        assert client.predict({}, after=client.learn({}, "next")).proba["next"] == 0.5
        client.delete()
        eventually(lambda: names[-1] not in worker.replicas)
    assert server.redis.keys(f"*{names[-1]}*") == [Keys(names[-1]).key("deleted").encode()]
    assert "no worker" in cli("health", "--redis", server.url, "--model", "shop-*", code=1).err


def test_a_resting_model_still_expires_its_predictions(server, start_worker, connect):
    worker = start_worker(server.url, "*")
    client = connect(server.url)
    client.wait(client.configure({"late_labels": {"keep_days": 6 / 86_400, "default": "legit"}}))
    client.predict({}, id="t")
    eventually(lambda: not worker.host.active_models)
    eventually(lambda: server.redis.hget(Keys("default").meta, "expired"), seconds=10)
    assert client.status()["class_counts"] == {"legit": 1}


def test_a_busy_model_does_not_starve_another(server, start_worker, connect):
    start_worker(server.url, "*")
    busy = connect(server.url, "busy")
    quiet = connect(server.url, "quiet")
    quiet.predict({})
    event = json.dumps({"features": ROWS[0][0], "label": "a"})
    script = "for _ = 1, 200000 do redis.call('XADD', KEYS[1], '*', 'json', ARGV[1]) end"
    server.redis.eval(script, 1, Keys("busy").events, event)
    busy.predict({})
    assert quiet.predict({}, after=quiet.learn({}, "a")).label == "a"
    assert busy.predict({}).position != (last := busy.learn({}, "b"))
    assert busy.wait(last) is None


def test_models_past_the_limit_are_named(server, start_worker, connect, cli):
    start_worker(server.url, "*", max_models=2)
    for name in "abc":
        connect(server.url, name).learn({}, "x")
    eventually(
        lambda: b"c" in b"".join(server.redis.hvals("snb:{*}:workers")).partition(b"troubles")[2]
    )
    assert (
        "c: not served, past --max-models"
        in cli("health", "--redis", server.url, "--model", "*", code=1).err
    )


def test_a_request_alone_creates_no_model(url, raw, start_worker, connect, cli):
    worker = start_worker(url, "shop-*")
    assert connect(url, "shop-typo").predict({"x": 1}).proba == {}
    assert len(connect(url, "shop-typo").predict_many([{"x": 1}] * 3)) == 3
    assert "no models" in cli("model", "list", "--redis", url).err
    eventually(lambda: not raw.keys("*typo*"))
    assert not worker.replicas


def test_models_without_events_give_way_also_after_a_restart(server, connect, cli):
    def health(code=0):
        return cli("health", "--redis", server.url, "--model", "*", code=code).err

    def troubles():
        (report,) = server.redis.hvals("snb:{*}:workers")
        return json.loads(report)["troubles"].keys()

    settings = WorkerSettings(max_models=3)
    typos = [connect(server.url, f"typo-{i}") for i in range(3)]
    real = [connect(server.url, f"real-{i}") for i in range(3)]
    with worker_thread(server.url, "*", settings=settings):
        for client in typos:
            client.predict({}, id="t")
        for client in real:
            client.wait(client.learn({}, "a"))
    with worker_thread(server.url, "*", settings=settings):
        assert [client.predict({}).label for client in real] == ["a"] * 3
        eventually(lambda: len(troubles()) == 3)
        assert "typo-0: not served" in health(code=1)
        for client in typos[1:]:
            client.delete()
        real[0].delete()
        eventually(lambda: not troubles())
        health()
        typos[0].wait(typos[0].label("t", "b"))


def test_a_key_of_the_wrong_type_does_not_hide_the_other_models(server, connect, cli):
    connect(server.url, "good").learn({}, "a")
    server.redis.set(Keys("bad").events, "text")
    result = cli("model", "list", "--redis", server.url)
    assert "good" in result.out
    assert "bad cannot be read" in result.err


@pytest.mark.parametrize("served", ["shop-*", "shop-1"])
def test_a_change_to_a_model_that_does_not_exist_is_awaited(server, start_worker, connect, served):
    start_worker(server.url, served)
    client = connect(server.url, "shop-1")
    client.delete()
    with pytest.raises(InvalidConfig, match="no class 'a'"):
        client.relabel({"a": "b"})
    client.delete()
    client.restore(learned(ROWS))
    assert client.status()["learned"] == len(ROWS)


def test_without_tracking_resting_models_are_not_polled(server, start_worker, connect):
    def commands():
        return server.redis.info("stats")["total_commands_processed"]

    server.redis.execute_command("ACL SETUSER default -client|tracking")
    worker = start_worker(server.url, "shop-*")
    clients = [connect(server.url, f"shop-{i}") for i in range(20)]
    positions = [client.learn({}, "a") for client in clients]
    for client, position in zip(clients, positions, strict=True):
        client.wait(position)
    eventually(lambda: not worker.host.active_models)
    before = commands()
    time.sleep(3)
    assert commands() - before < 3 * 20
    for client in clients:
        client.predict({}, id="t")
        server.redis.xadd(Keys(client.model).labels, {"json": '{"id":"t","label":"b"}'})
        eventually(lambda client=client: client.predict({}).proba.get("b"), seconds=5)


def test_without_tracking_models_past_the_connections_are_polled(
    server, start_worker, connect, monkeypatch
):
    monkeypatch.setattr("streamnb.service.lookouts.MOST_WATCHED", 1)
    server.redis.execute_command("ACL SETUSER default -client|tracking")
    start_worker(server.url, "*")
    for label in "xyz":
        for client in (connect(server.url, name) for name in "abc"):
            assert label in client.predict({}, after=client.learn({}, label)).proba


@pytest.mark.parametrize("may_track", [True, False])
def test_nothing_is_missed_over_a_lost_connection(server, start_worker, connect, may_track):
    if not may_track:
        server.redis.execute_command("ACL SETUSER default -client|tracking")
    start_worker(server.url, "*")
    clients = [connect(server.url, name) for name in "ab"]
    clients[0].wait(clients[0].learn({}, "x"))
    server.redis.client_kill_filter(_type="normal")
    for client in clients:
        client.wait(client.learn({}, "y"))
    assert [client.status()["learned"] for client in clients] == [2, 1]
