"""Behaviour that must be the same on fakeredis and on a real server."""

import contextlib
import json
import math
import selectors

import numpy as np
import pandas as pd
import polars as pl
import pytest

from streamnb import InvalidConfig, InvalidRow, InvalidSnapshot, NaiveBayes, NoWorker, RequestFailed
from streamnb.model import statistics
from streamnb.service.embedded import worker_thread
from streamnb.service.reader import Reader
from streamnb.wire.address import Address
from streamnb.wire.channel import OwnChannel
from streamnb.wire.keys import Keys
from streamnb.wire.link import Link
from tests.rows import FIXTURES, assert_same_bits, learned, mixed_rows, split
from tests.servers import eventually

KEYS = Keys("default")


def ask(raw, message, token="me"):
    raw.xadd(KEYS.requests, {"json": message if isinstance(message, str) else json.dumps(message)})
    return json.loads(raw.blpop(KEYS.replies + token, 4)[1])


@pytest.mark.parametrize("config", [{}, {"weighted": True, "half_life": 40}])
def test_every_way_in_gives_the_local_model(client, raw, config):
    client.configure(config)
    rows = [(x, y, 1 + i % 2) for i, (x, y) in enumerate(mixed_rows(250))]
    for x, y, w in rows[:25]:
        raw.xadd(
            KEYS.events,
            {"json": json.dumps({"features": x | {"gap": math.nan}, "label": y, "weight": w})},
        )
    for row in rows[25:50]:
        client.learn(*row)
    frames = (
        list,
        pd.DataFrame,
        pl.DataFrame,
        lambda X: pd.DataFrame(X).astype({"colour": "category"}),
    )
    for start, frame in zip(range(50, 250, 50), frames, strict=True):
        X, y, w = split(rows[start : start + 50])
        position = client.learn_many(frame(X), y, w)
    local = learned(rows, **config)
    x = rows[0][0]
    answer = client.predict(x, after=position)
    assert (answer.label, answer.proba, answer.position) == (
        local.predict_one(x),
        local.predict_proba_one(x),
        position,
    )
    assert_same_bits(client.snapshot(), local)


@pytest.mark.parametrize("odd", [2, True, 2**60 + 1, "1", None])
def test_a_long_list_of_dicts_keeps_each_value_as_it_is(client, odd):
    client.configure({"default_kind": "categorical"})
    rows = [({"c": 1.5}, "a")] * 600 + [({"c": odd, "d": 1}, "b")]
    client.learn_many(*split(rows))
    assert_same_bits(client.snapshot(), learned(rows, default_kind="categorical"))


def test_the_plain_protocol(client, raw):
    raw.xadd(KEYS.events, {"json": '{"features":{"color":"green"},"label":"good"}'})
    position = raw.xadd(KEYS.events, {"json": '{"features":{"color":"pale"},"label":"bad"}'})
    reply = ask(raw, {"features": {"color": "green", "new": 1}, "reply": "me", "after": position})
    proba = pytest.approx({"good": 2 / 3, "bad": 1 / 3})
    assert reply == {
        "label": "good",
        "proba": proba,
        "position": position,
        "ignored": {"new": "unseen feature"},
    }
    assert (raw.xlen(KEYS.requests), raw.xpending(KEYS.requests, "workers")["pending"]) == (0, 0)


def test_labels_keep_their_types_through_redis(client):
    position = client.learn_many(np.array([[0.0], [1.0], [10.0], [11.0]]), [True, True, 7, 7])
    answer = client.predict({0: np.float32(0.5)}, after=position, explain=True)
    assert (answer.label, list(answer.proba), answer.explanation["runner_up"]) == (
        True,
        [True, 7],
        7,
    )
    assert client.predict_many(np.array([[0.5], [12]])).labels == [True, 7]


@pytest.mark.parametrize("frame", [list, pd.DataFrame])
def test_a_batch_gets_the_answers_that_its_rows_get(client, frame):
    client.wait(client.learn_many(*split(mixed_rows(100))))
    rows = [{"x": 1.0, "colour": "red"}, {"x": 2.0, "colour": "pink", "new": 1.0}, {"y": 90.0}]
    answers = client.predict_many(frame(rows * 2000))
    assert answers[:3] == answers[-3:] == [client.predict(x) for x in rows]
    assert answers[1].ignored == {"colour": "unseen value", "new": "unseen feature"}
    with pytest.raises(InvalidRow, match="row 6000: feature 'x'"):
        client.predict_many(frame([*rows * 2000, {"x": math.inf}]))


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"json": "{oops"}, "Invalid JSON"),
        ({"json": "[1]"}, "object"),
        ({"json": '{"features":{"x":1}}'}, "'label' is missing"),
        ({"json": '{"features":{"x":1},"label":"a","wieght":2}'}, "no field 'wieght'"),
        ({"json": '{"features":{"x":"many"},"label":"a"}'}, "'x' is continuous"),
        ({"json": '{"features":{"x":Infinity},"label":"a"}'}, "'x' got inf"),
        (
            {"json": '{"features":{"z":' + "[" * 10**5 + "]" * 10**5 + '},"label":"a"}'},
            "nested over",
        ),
        ({"json": '{"features":{"z":"' + "a" * 2**20 + '"},"label":"a"}'}, "limits.event_bytes"),
        ({"data": "{}"}, "needs a field named 'json'"),
        ({"arrow": "not arrow"}, "bad Arrow batch"),
    ],
    ids=range(10),
)
def test_a_bad_event_becomes_a_dead_letter_and_the_rest_is_learned(client, raw, fields, reason):
    client.configure({"features": {"x": "continuous"}})
    client.learn({"x": 1}, "a")
    source = raw.xadd(KEYS.events, fields)
    client.wait(client.learn({"x": 2}, "a"))
    status = client.status()
    (letter,) = client.dead_letters()
    assert (status["learned"], status["rejected"], letter["source"]) == (2, 1, source)
    assert reason in letter["reason"]
    assert next(iter(fields.values())) in letter["data"] or "arrow" in fields


@pytest.mark.parametrize("frame", [list, pd.DataFrame])
def test_only_the_bad_rows_of_a_batch_are_refused(client, frame):
    X = [{"x": 1.0}, {"x": math.inf}, {"x": 3.0}, {"x": 4.0}]
    client.wait(client.learn_many(frame(X), ["a", "a", "b", None]))
    assert_same_bits(client.snapshot(), learned([(X[0], "a"), (X[2], "b")]))
    assert [json.loads(each["data"])["features"] for each in client.dead_letters()] == [X[3], X[1]]


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ('{"reply":"me","features":', "bad_request"),
        ({"reply": "me"}, "bad_request"),
        ({"reply": "me", "features": {}, "after": "yesterday"}, "bad_request"),
        ({"reply": "me", "features": {}, "timeout": -1}, "bad_request"),
        ({"reply": "me", "features": {"x": "many"}}, "bad_row"),
        ({"reply": "me", "features": {}, "id": []}, "bad_row"),
        ({"reply": "me", "features": {}, "after": "9999999999999-0", "timeout": 0.2}, "behind"),
    ],
)
def test_a_bad_request_gets_an_error_reply(client, raw, message, code):
    client.configure({"features": {"x": "continuous"}})
    client.wait(client.learn({"x": 1}, "a"))
    assert ask(raw, message)["error"]["code"] == code
    assert client.predict({}).label == "a"


def test_a_reply_token_is_never_a_key_name_and_reply_lists_expire(client, raw):
    for token in ("../meta", "a}b", "x" * 200, "me\n", "fine"):
        raw.xadd(KEYS.requests, {"json": json.dumps({"features": {}, "reply": token})})
    eventually(lambda: not raw.xlen(KEYS.requests))
    assert raw.keys("*replies*") == [KEYS.replies + "fine"]
    assert 0 < raw.ttl(KEYS.replies + "fine") <= 60


def test_a_request_past_its_deadline_is_dropped(url, raw, start_worker):
    raw.xadd(KEYS.requests, {"json": '{"features":{},"reply":"late"}'}, id="1000-0")
    start_worker(url)
    assert "label" in ask(raw, {"features": {}, "reply": "me"})
    assert not raw.exists(KEYS.replies + "late")


def test_a_dead_workers_requests_are_taken_over_and_its_consumer_removed(url, raw, start_worker):
    raw.xgroup_create(KEYS.requests, "workers", "0", mkstream=True)
    entry = raw.xadd(KEYS.requests, {"json": '{"features":{},"reply":"me"}'})
    raw.xreadgroup("workers", "dead", {KEYS.requests: ">"})
    raw.xclaim(KEYS.requests, "workers", "dead", 0, [entry], idle=5000)
    start_worker(url)
    assert "label" in json.loads(raw.blpop(KEYS.replies + "me", 4)[1])
    eventually(
        lambda: (
            "dead" not in [each["name"] for each in raw.xinfo_consumers(KEYS.requests, "workers")]
        )
    )


def test_a_restarted_worker_resumes_and_the_log_is_trimmed(url, raw, connect, start_worker):
    rows = mixed_rows(60)
    client = connect(url)
    with worker_thread(url, "default"):
        client.wait([client.learn(*row, id=i) for i, row in enumerate(rows[:30])][-1])
        metrics = client.status()["metrics"]
    assert client.status()["metrics"] == metrics
    for i, row in enumerate(rows):
        client.learn(*row, id=str(i))
    assert (client.status()["backlog"], client.status()["workers"]) == (60, [])
    start_worker(url)
    assert_same_bits(client.snapshot(), learned(rows))
    assert client.status()["duplicates"] == 30
    eventually(lambda: raw.xlen(KEYS.events) == 1)
    assert_same_bits(
        NaiveBayes.from_bytes(raw.execute_command("GET", KEYS.key("snapshot"), NEVER_DECODE=True)),
        learned(rows),
    )


def test_a_checkpoint_of_format_1_is_resumed_whole(url, connect, start_worker, raw):
    from streamnb.model.container import unpack

    data = (FIXTURES / "format-1-checkpoint.snb").read_bytes()
    books = unpack(data)[0]["worker"]["books"]
    for number in range(1, books["consumed"]):
        raw.xadd(KEYS.events, {"note": "{}"}, id=f"1-{number}")
    raw.xadd(KEYS.events, {"note": "{}"}, id=books["position"])
    raw.set(KEYS.key("snapshot"), data)
    start_worker(url)
    client = connect(url)
    client.wait(client.learn({}, "a", id=7))
    status = client.status()
    assert (status["learned"], status["duplicates"], status["labelled"]) == (61, 1, 1)
    assert status["metrics"]["overall"]["scored"] > 50


def test_an_id_is_forgotten_only_after_its_window(client):
    client.configure({"limits": {"id_window": 3}})
    client.wait(client.learn_many([{}] * 7, list("aaaaaaa"), ids=[1, 2, 3, 1, 4, 1, 4]))
    assert (client.status()["learned"], client.status()["duplicates"]) == (5, 2)


def test_dead_letters_are_bounded_and_can_be_retried(client):
    limits = {"dead_letters": 3}
    client.configure({"labels": ["a"], "limits": limits})
    client.wait(client.learn_many([{"i": i} for i in range(5)], list("bbbbb"), ids=range(5)))
    assert (client.status()["dead_letters"], client.status()["dead_letters_dropped"]) == (3, 2)
    client.configure({"limits": limits})
    assert client.retry_dead([client.dead_letters()[0]["id"]]) == 1
    assert (client.retry_dead(), client.retry_dead(), client.status()["learned"]) == (2, 0, 3)


def test_status_names_a_feature_that_is_past_its_values_limit(client):
    client.configure({"limits": {"values": 5}})
    client.wait(client.learn_many([{"user": f"u{i}"} for i in range(12)], ["a"] * 12))
    assert (client.status()["overflow"], client.status()["learned"]) == ({"user": 7}, 12)


def test_a_change_of_kind_drops_only_that_feature_and_only_when_allowed(client):
    rows = mixed_rows(40)
    client.learn_many(*split(rows))
    config = {"features": {"x": "categorical", "colour": "ignore"}, "alpha": 2}
    with pytest.raises(InvalidConfig, match="would drop"):
        client.configure(config, drop=["x"])
    with pytest.raises(InvalidConfig, match=r"'[bc]' is not one of"):
        client.configure({"labels": ["a"]})
    client.configure(config, drop=["x", "colour"])
    assert_same_bits(
        client.snapshot(), learned(({"y": x["y"], "note": x["note"]}, y) for x, y in rows)
    )
    assert (client.snapshot().alpha, client.snapshots()[0]["reason"]) == (2, "before configure")


def test_a_workers_config_only_creates_a_model(url, start_worker, connect, caplog):
    start_worker(url, config={"alpha": 2})
    start_worker(url, config={"alpha": 3})
    assert connect(url).status()["config"]["alpha"] == 2
    assert "differ from --config" in caplog.text


def test_restore_and_reset_keep_the_model_that_they_replace(url, connect, start_worker):
    start_worker(url, snapshot_keep=2)
    client = connect(url)
    rows = mixed_rows(30)
    other = learned(mixed_rows(9, seed=1), alpha=3)
    client.learn_many(*split(rows))
    client.restore(other)
    assert_same_bits(client.snapshot(), other)
    assert_same_bits(client.snapshot(client.snapshots()[0]["id"]), learned(rows))
    client.reset()
    assert (client.status()["learned"], client.status()["config"]["alpha"]) == (0, 3)
    client.learn({}, "a")
    client.reset()
    assert [each["learned"] for each in client.snapshots()] == [1, 9]
    with pytest.raises(InvalidSnapshot, match="truncated"):
        client.restore(other.to_bytes()[:-9])


def test_scheduled_snapshots_go_to_the_history_and_a_directory(
    url, connect, start_worker, tmp_path
):
    (tmp_path / "default-mine.snb").touch()
    for day in (1, 2):
        (tmp_path / f"default-2020010{day}T000000Z.snb").touch()
    start_worker(url, snapshot_seconds=0.1, snapshot_keep=2, snapshot_dir=tmp_path)
    client = connect(url)
    client.learn({}, "a")
    eventually(lambda: not (tmp_path / "default-20200101T000000Z.snb").exists())
    _, newest, _ = sorted(tmp_path.iterdir())
    assert NaiveBayes.load(newest).learned == client.snapshots()[0]["learned"] == 1


def test_a_deleted_model_stays_deleted_and_leaves_no_keys(url, connect, start_worker, raw):
    worker = start_worker(url)
    client = connect(url)
    client.predict({"x": 1}, id="t", after=client.learn({"x": []}, "a"))
    client.label("t", "a")
    client.label("early", "a")
    client.reset()
    assert client.delete()
    eventually(lambda: worker.replicas["default"].reader.state is None)
    assert raw.keys() == [KEYS.key("deleted")]
    assert client.predict({}, after=client.learn({}, "fresh")).proba == {"fresh": 1}


def test_one_worker_serves_several_models(url, connect, start_worker):
    start_worker(url, "spam", "票")
    for name in ("spam", "票"):
        client = connect(url, name)
        assert client.predict({}, after=client.learn({}, name)).proba == {name: 1}


def test_replicas_agree_and_answer_each_request_once(url, connect, start_worker, raw):
    workers = [start_worker(url) for _ in range(3)]
    client = connect(url)
    rows = mixed_rows(60)
    for i, (x, y) in enumerate(rows):
        assert client.predict(x, after=client.learn(x, y)).proba == learned(
            rows[: i + 1]
        ).predict_proba_one(x)
    client.wait(client.learn({"x": 1e200}, "a"))
    assert sum(each.replicas["default"].answerer.counts.answered for each in workers) == 60
    assert all(each.replicas["default"].answerer.counts.answered for each in workers)
    eventually(lambda: all(each["backlog"] == 0 for each in client.status()["workers"]))
    assert (raw.xlen(KEYS.dead), raw.keys("*replies*")) == (1, [])


def test_without_a_worker_the_error_says_how_to_start_one(url, connect, raw):
    client = connect(url, timeout=0.1)
    with pytest.raises(NoWorker, match="streamnb worker"):
        client.predict({})
    assert raw.xlen(KEYS.requests) == 0


def test_waiting_for_a_position_that_the_log_never_had_ends(client):
    with pytest.raises(RequestFailed, match="never had"):
        client.wait("9999999999999-0")


def test_a_passing_lack_of_memory_doubles_no_event(server, start_worker, connect, monkeypatch):
    start_worker(server.url)
    client = connect(server.url)
    rows = [({"id": f"v{i}"}, "a") for i in range(400)]
    client.wait(client.learn(*rows[0]))
    failures = [MemoryError()]
    allocate = statistics.State

    def allocate_or_fail(*arguments):
        if failures:
            raise failures.pop()
        return allocate(*arguments)

    monkeypatch.setattr(statistics, "State", allocate_or_fail)
    client.wait(client.learn_many(*split(rows[1:])))
    assert not failures
    assert_same_bits(client.snapshot(), learned(rows))


def test_a_reader_follows_the_log_as_a_user_who_may_not_write(server, start_worker, connect):
    start_worker(server.url, checkpoint_seconds=3600)
    server.redis.execute_command("ACL SETUSER reader on >secret ~* +@read +eval +time")
    address = Address(server.url.replace("//", "//reader:secret@"))
    with selectors.DefaultSelector() as selector, contextlib.closing(Link(address)) as link:
        reader = Reader(Keys("default"), link, OwnChannel(address, 0, selector))
        reader.load(reader.fetch_facts(None))
        connect(server.url).learn_many(*split(rows := mixed_rows(50)))
        for _ in range(20):
            reader.receive()
            reader.step(reader.state)
            if reader.state.model.learned:
                break
            reader.channel.readable = bool(selector.select(1))
        reader.stop()
    assert_same_bits(reader.state.model, learned(rows))
