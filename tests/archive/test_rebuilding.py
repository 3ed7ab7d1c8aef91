"""`streamnb rebuild`, with --apply and --erase, and `streamnb evaluate` on an archive."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from streamnb import NaiveBayes, NoWorker
from streamnb.archive import erasing
from streamnb.wire.keys import Keys
from tests.archive.archives import archiving, caught_up, holds_text, moment
from tests.rows import assert_same_statistics, embedded_rows, learned, mixed_rows, split

ROWS = mixed_rows(600)
X, Y = split(ROWS)


@pytest.fixture
def rebuilt(cli, folder):
    def build(*options):
        cli("rebuild", folder, "--output", folder.parent / "out.snb", *options)
        return NaiveBayes.load(folder.parent / "out.snb")

    return build


@pytest.fixture
def settings(tmp_path):
    def write(text):
        (tmp_path / "model.toml").write_text(text)
        return tmp_path / "model.toml"

    return write


def labelled(client, id, x, *labels):
    client.predict(x, id=id)
    for label in labels:
        client.label(id, label)


@pytest.mark.parametrize("options", [{}, {"half_life": 200}, {"weighted": True}])
def test_with_no_option_it_equals_the_live_model(client, archive, rebuilt, options):
    rows = embedded_rows(900, classes=["a", 2, True])
    X, Y = split(rows)
    client.configure(options)
    client.learn_many(X[:300], Y[:300], [0.5, 1, 2] * 100)
    labelled(client, 1, X[300], "a", 2)
    labelled(client, 2, X[301], "a")
    client.relabel({"a": "z"})
    client.learn_many(pd.DataFrame(X[400:]), ["z", "y"] * 250)
    client.learn({"user": {"tags": ["p", "q"], "at": "2026-01-02T03:04:05Z"}, "x": "n/a"}, "a")
    client.unlearn(X[-1], "y", **({"age": 1} if "half_life" in options else {}))
    client.forget(2)
    client.label(1, True)
    model, live = rebuilt(), client.snapshot()
    assert_same_statistics(model, live)
    assert model.kinds == live.kinds
    for x in X[:20]:
        assert model.predict_proba_one(x) == pytest.approx(live.predict_proba_one(x), abs=1e-6)


def test_it_equals_the_live_model_after_files_and_json_of_any_shape(
    client, archive, rebuilt, cli, tmp_path
):
    lines = (f"{1000 + i},0{i % 7}1,{i / 7},3/4/2026,{'ab'[i % 2]}\n" for i in range(200))
    (tmp_path / "rows.csv").write_text("ticket_id,zip,amount,day,label\n" + "".join(lines))
    cli("feed", tmp_path / "rows.csv", "--label", "label", "--date-order", "dmy")
    for i in range(300):  # Alike at first, as far as a sample sees.
        client.learn({"n": 2**53 + i if i > 250 else i, "v": i / 3 if i < 200 else i}, "a")
    client.learn_many([{"n": None, "v": float("nan")}, {"n": True, "v": "high"}], ["a", "b"])
    assert_same_statistics(rebuilt(), client.snapshot())
    assert (
        "not send the ignored ticket_id"
        in cli("rebuild", archive, "--without", "ticket_id=1000").err
    )


def test_a_bad_hour_is_left_out_with_what_it_took_back(client, archive, rebuilt, cli):
    client.learn_many(X[:300], Y[:300])
    labelled(client, "kept", X[300], Y[300])
    labelled(client, "forgotten", X[301], Y[301])
    start = moment(client)
    client.learn_many(X[:200], ["bad"] * 200)
    client.unlearn(X[0], Y[0])
    client.label("kept", "bad")
    client.forget("forgotten")
    labelled(client, "corrected", X[302], "bad")
    end = moment(client)
    client.unlearn(X[1], "bad")
    client.label("corrected", Y[302])
    client.learn_many(X[303:], Y[303:])
    assert_same_statistics(rebuilt("--without-time", start, end), learned(ROWS[:301] + ROWS[302:]))
    shown = cli("rebuild", archive, "--without-time", start, end).out
    assert "without 202 rows" in shown
    assert ["bad", "200", "0"] in [line.split() for line in shown.splitlines()]
    live, new = shown.partition("log loss")[2].split()
    assert float(new) < float(live)


@pytest.mark.parametrize("value", [17, "17", 17.0, ["x", 17]])
def test_a_value_is_found_however_it_was_sent(client, archive, rebuilt, value):
    client.configure({"features": {"user.id": "categorical"}})
    client.learn({"user": {"id": value}}, "gone")
    client.learn({"user": {"id": 170}, "other": 17}, "stays")
    assert rebuilt("--without", "user.id=17").class_counts == {"stays": 1}


def test_a_feature_changes_its_kind_and_keeps_its_rows(client, archive, cli, rebuilt, settings):
    rows = [({"zip": 10_000 + i % 7, "x": i / 9}, "ab"[i % 2]) for i in range(200)]
    client.configure({"min_confidence": 0.9})
    client.learn_many(*split(rows[:100]))
    labelled(client, 1, rows[100][0], "wrong")
    cli(
        "rebuild", archive, "--config", settings('features.zip = "categorical"'), "--apply", "--yes"
    )
    client.label(1, rows[100][1])
    client.learn_many(*split(rows[101:]))
    expected = learned(rows, features={"zip": "categorical"})
    assert_same_statistics(client.snapshot(), expected)
    assert_same_statistics(rebuilt(), expected)
    assert rebuilt().options.min_confidence == client.snapshot().options.min_confidence != 0.9


def test_it_says_what_it_cannot_reach(client, start_archiver, cli, settings):
    client.learn_many(X[:100], Y[:100])
    client.snapshot()
    folder = start_archiver()
    config = settings('features.x = "categorical"')
    said = cli("rebuild", folder, "--without", "colour=red", "--config", config).err
    assert "the 100 rows inside the archive's starting snapshot" in said
    assert "that snapshot has rows with colour=red" in said
    assert "loses what it had of x" in said
    assert "no row within reach" in said


def test_after_applying_corrections_subtract_just_what_is_held(client, archive, cli, rebuilt):
    client.learn_many(X[:300], Y[:300])
    labelled(client, "before", X[300], "wrong")
    start = moment(client)
    client.learn(X[301], "wrong", id="event")
    labelled(client, "corrected", X[302], "wrong")
    labelled(client, "forgotten", X[303], Y[0])
    end = moment(client)
    old = client.snapshot()
    cli("rebuild", archive, "--without-time", start, end, "--apply", "--yes")
    client.label("before", Y[300])
    client.learn(X[301], Y[301], id="event")
    client.label("corrected", Y[302])
    client.forget("forgotten")
    assert_same_statistics(client.snapshot(), learned(ROWS[:303]))
    assert_same_statistics(rebuilt(), learned(ROWS[:303]))
    assert client.status()["dead_letters"] == 0
    assert caught_up(client, archive)["left_out"].sum() == 3
    (kept,) = (each for each in client.snapshots() if each["reason"] == "before rebuild")
    client.restore(client.snapshot(kept["id"]))
    assert_same_statistics(client.snapshot(), old)
    assert_same_statistics(rebuilt(), old)


def test_applying_under_traffic_loses_and_doubles_nothing(client, url, connect, archive, cli):
    stop = threading.Event()

    def produce():
        producer, sent = connect(url), 0
        while not stop.is_set():
            producer.learn({"who": "event"}, "good", id=f"e{sent}")
            producer.learn({"who": "event"}, "good", id=f"e{sent // 2}")
            producer.learn_many(pd.DataFrame({"who": ["batch"] * 3}), ["good"] * 3)
            labelled(producer, sent, {"who": "late"}, "wrong", "good")
            sent += 1
        return sent

    with client.mirror() as mirror, ThreadPoolExecutor(1) as threads:
        producing = threads.submit(produce)
        try:
            for name in ("one", "two", "three"):
                client.learn({"who": name}, "bad")
                cli("rebuild", archive, "--without", f"who={name}", "--apply", "--yes")
        finally:
            stop.set()
        sent = producing.result()
        assert client.snapshot().class_counts == {"good": 5 * sent}
        after = client.learn({}, "last")
        assert mirror.predict({}, after=after) == client.predict({}, after=after)
    rows = caught_up(client, archive)
    assert (len(rows), rows["left_out"].sum()) == (7 * sent + 4, 3)


def test_erasing_leaves_no_trace_of_a_customer(client, archive, cli, raw, server, rebuilt):
    def theirs(i):
        return X[i] | {"customer": "c-4711", "mail": "ada@example.com"}

    client.configure({"features": {"x": "continuous"}})
    client.learn_many(X[:100], Y[:100])
    client.configure({"half_life": 1e12})  # So that the history has a snapshot from before.
    client.configure({"features": {"x": "continuous"}})
    client.reset()
    client.learn(theirs(0), "a")
    client.reset()
    client.learn_many([theirs(1), *X[:100]], ["a", *Y[:100]])
    client.learn_many(pd.DataFrame([theirs(2)]), ["a"])
    labelled(client, "labelled", theirs(3), "a", "b")
    labelled(client, "waiting", theirs(4))
    labelled(client, "replaced", theirs(5))
    labelled(client, "replaced", X[5])
    labelled(client, "other", X[100], "wrong")
    client.learn(theirs(6) | {"x": 1e200}, "a")
    client.learn({"x": 1e200}, "a")
    raw.xadd(Keys("default").events, {"json": json.dumps(theirs(7))[:-1]})
    client.snapshot()
    said = cli("rebuild", archive, "--without", "customer=c-4711", "--erase", "--yes").out
    assert "3 remembered predictions, 2 dead letters, 1 snapshot" in said
    assert client.status()["dead_letters"] == 1
    assert client.snapshots()

    def is_in_redis(text):
        """A stream's dump has trimmed entries too, until Redis frees their block."""
        server.redis.config_set("rdbcompression", "no")
        keys = server.redis.keys()
        streams = [server.redis.xrange(k) for k in keys if server.redis.type(k) == b"stream"]
        dumps = [server.redis.dump(k) for k in keys if server.redis.type(k) != b"stream"]
        return text in repr([streams, dumps])

    for text in ("c-4711", "ada@example.com"):
        assert not holds_text(archive, text)
        assert text not in json.dumps(client.status())
        assert not is_in_redis(text)
    client.label("other", Y[100])
    assert_same_statistics(client.snapshot(), learned(ROWS[:101]))
    assert_same_statistics(rebuilt(), learned(ROWS[:101]))


def test_an_interrupted_erasure_is_finished_by_the_next(client, archive, cli, monkeypatch):
    def interrupt(_):
        raise NoWorker("interrupted")

    client.learn_many([{"customer": "c-4711"}, {"customer": "other"}], ["a", "b"])
    client.configure({"half_life": 100})
    assert client.snapshots()
    erase = "rebuild", archive, "--without", "customer=c-4711", "--erase", "--yes"
    with monkeypatch.context() as patch:
        patch.setattr(erasing, "outdate_log", interrupt)
        cli(*erase, code=1)
    cli(*erase)
    assert not client.snapshots()
    assert not holds_text(archive, "c-4711")


def test_erasing_reaches_a_labelled_prediction_inside_the_snapshot(
    client, start_archiver, cli, rebuilt
):
    client.learn_many(X[:100], Y[:100])
    labelled(client, 1, X[100] | {"customer": "c-4711"}, "a")
    client.snapshot()
    folder = start_archiver()
    cli("rebuild", folder, "--without", "customer=c-4711", "--erase", "--yes")
    assert_same_statistics(client.snapshot(), learned(ROWS[:100]))
    assert_same_statistics(rebuilt(), learned(ROWS[:100]))
    assert not holds_text(folder, "c-4711")


def test_erasing_fails_aloud_where_the_snapshot_has_events_of_theirs(client, start_archiver, cli):
    client.learn({"customer": "c-4711"}, "a")
    client.snapshot()
    said = cli(
        "rebuild", start_archiver(), "--without", "customer=c-4711", "--erase", "--yes", code=1
    )
    assert "still counts customer=c-4711" in said.err


def test_it_works_without_redis_but_applies_only_with_an_archiver(client, url, folder, cli):
    with archiving(folder, url):
        caught_up(client, folder)
        client.learn_many(X, Y)
        caught_up(client, folder)
    offline = cli("rebuild", folder, "--redis", "unix:///nonexistent/redis.sock", "--timeout", 0.1)
    assert ["rows", "600", "600"] in [line.split() for line in offline.out.splitlines()]
    client.learn({}, "new")
    said = cli("rebuild", folder, "--apply", "--yes", "--timeout", 0.2, code=1).err
    assert "is `streamnb archive" in said


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--without", "customer"], "FEATURE=VALUE"),
        (["--without-time", "noon", "one"], "two times like"),
        (["--without-time", "2026-01-02", "2026-01-01"], "earlier time first"),
        (["--erase"], "--erase needs"),
        ([], "holds no archive"),
    ],
)
def test_bad_options_name_their_cause(cli, tmp_path, options, cause):
    assert cause in cli("rebuild", tmp_path, *options, code=1).err


def test_a_backtest_has_each_label_as_late_as_it_was(client, archive, cli, settings):
    client.wait(client.learn_many([{"word": "hello"}] * 2, ["a", "b"]))
    time.sleep(0.002)
    for i in range(20):  # All are asked before any is labelled.
        client.predict({"word": "new"}, id=i)
    time.sleep(0.002)
    for i in range(20):
        client.label(i, "a")
        client.label(i, "b")
    client.forget(0)
    time.sleep(0.002)
    client.learn({"word": "new"}, "b")
    caught_up(client, archive)
    scores = archive.parent / "scores.csv"
    summary = json.loads(cli("evaluate", archive, "--json", "--predictions", scores).out)
    assert summary["rows"] == 22
    chances = pd.read_csv(scores).iloc[:, -1].tolist()
    assert chances[-20:-1] == pytest.approx([0.5] * 19)
    assert chances[-1] > 0.9


def test_settings_are_tried_on_an_archive(client, archive, cli, settings):
    client.learn_many(X, Y)
    caught_up(client, archive)

    def accuracy(*options):
        return json.loads(cli("evaluate", archive, "--json", *options).out)["accuracy"]

    assert accuracy("--config", settings('default_kind = "ignore"')) < 0.5 < 0.8 < accuracy()
    assert "weighted" in cli("evaluate", archive, "--tune").out
    assert "its own labels" in cli("evaluate", archive, "--label", "y", code=1).err
