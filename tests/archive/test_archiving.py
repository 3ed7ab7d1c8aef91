"""`streamnb archive`: each row once, in files that other tools read."""

import json
import time

import duckdb
import pandas as pd
import pytest

from streamnb import InvalidConfig, NaiveBayes
from streamnb.archive import following, writing
from streamnb.archive.archiver import Archiver
from streamnb.archive.folder import Folder
from streamnb.wire.keys import Keys
from tests.archive.archives import archiving, caught_up
from tests.rows import assert_same_statistics, learned, mixed_rows, split
from tests.servers import ArchiverProcess, eventually
from tests.service.test_deployments import DOCUMENTED_ACL, SECRET

ROWS = mixed_rows(300)
X, Y = split(ROWS)
KEYS = Keys("default")


def test_it_has_what_was_learned_by_every_route_and_nothing_else(client, archive, raw):
    first = client.learn(X[0], Y[0], id="one", w=2.5)
    client.learn(X[0], Y[0], id="one")  # A repeat.
    raw.xadd(KEYS.events, {"json": "not JSON"})
    client.learn_many(X[1:100], Y[1:100])
    client.learn_many(pd.DataFrame(X[100:]), Y[100:])
    client.unlearn(X[1], Y[1])
    rows = caught_up(client, archive)
    assert rows["features"].tolist() == [*X, X[1]]
    assert rows["label"].tolist() == [*Y, Y[1]]
    assert rows["weight"].tolist() == [2.5] + [1] * 300
    assert rows["taken_back"].tolist() == [False] * 300 + [True]
    assert (rows["position"][0], rows["id"][0]) == (first, "one")
    assert rows["time"][0].value // 10**6 == int(first.partition("-")[0])


def test_a_late_label_has_its_predictions_time_and_answer(client, archive):
    client.wait(client.learn_many(X, Y))
    answer = client.predict(X[0], id=7)
    predicted_at = client.lookup(7)["time"]
    for label in ("a", "a", "b"):
        client.label(7, label)
    client.forget(7)
    rows = caught_up(client, archive)[300:]
    assert list(zip(rows["label"], rows["taken_back"], strict=True)) == [
        ("a", False),
        ("a", True),
        ("b", False),
        ("b", True),
    ]
    assert set(rows["id"]) == {"7"}
    assert rows["predicted_at"].iloc[0].timestamp() == pytest.approx(predicted_at, abs=0.001)
    assert json.loads(rows["answer"].iloc[0])["proba"] == answer.proba


def test_duckdb_reads_it_while_it_grows(client, archive):
    client.learn_many(X, Y)
    client.configure({"weighted": True})
    client.learn({"colour": "red", "user": {"plan": "Ünï\n"}}, True)
    caught_up(client, archive)
    query = f"""SELECT label, count(*) FROM '{archive}/*.parquet'
        WHERE (features->>'colour') = 'red' AND time > '2020-01-01' GROUP BY label"""
    reds = [y for x, y in ROWS if x["colour"] == "red"]
    assert dict(duckdb.sql(query).fetchall()) == {"a": len(reds), "true": 1}


def test_it_begins_with_the_model_as_it_was_and_records_changes(client, start_archiver):
    client.learn_many(X[:100], Y[:100])
    client.snapshot()
    folder = Folder(start_archiver())
    client.configure({"half_life": 50})
    client.relabel({"a": "z"})
    client.restore(learned(ROWS[:5]))
    client.reset()
    assert caught_up(client, folder.path).empty
    segments = folder.segments()
    kinds = [each.header.base or next(iter(each.header.change)) for each in segments]
    assert kinds == ["start", "configure", "relabel", "restore", "reset"]
    bases = [NaiveBayes.load(path) for path in sorted(folder.path.glob("_snapshots/*.snb"))]
    assert [each.learned for each in bases] == [100, 5, 0]


def test_trimming_waits_for_an_archiver_that_is_away(client, url, folder, raw, cli):
    with archiving(folder, url):
        caught_up(client, folder)
    for x, y in ROWS[:5]:
        client.learn(x, y)
        client.snapshot()
    assert raw.xlen(KEYS.events) == 5
    raw.hset(KEYS.meta, "archive_seen", 0)
    assert "no archiver is running" in cli("health").err
    assert "No archiver is running" in cli("status").out
    with archiving(folder, url):
        assert caught_up(client, folder)["features"].tolist() == X[:5]
        eventually(lambda: raw.xlen(KEYS.events) <= 2)
        assert not cli("health").err


def test_past_the_bound_learning_goes_on_and_the_gap_is_shown(
    client, url, folder, raw, cli, monkeypatch
):
    monkeypatch.setattr(following, "_MOST_HELD", 5000)
    with archiving(folder, url):
        client.learn(X[0], Y[0])
        caught_up(client, folder)
    for start in range(1, 200, 50):
        client.learn_many(X[start : start + 50], Y[start : start + 50])
        client.snapshot()
    assert raw.xlen(KEYS.events) <= 2
    assert "too far behind" in cli("health").err
    with archiving(folder, url):
        eventually(lambda: client.status()["archive"]["gaps"])
        client.learn(X[201], Y[201])
        assert caught_up(client, folder)["features"].tolist() == [X[0], X[201]]
        assert "has a gap that ends at" in cli("health").err
        shown = cli("rebuild", folder, "--output", folder.parent / "out.snb")
    assert "201 rows inside the snapshot from after a gap" in shown.err
    assert_same_statistics(NaiveBayes.load(folder.parent / "out.snb"), learned(ROWS[:202]))


def test_a_released_archive_holds_nothing_up(client, url, folder, raw, cli):
    with archiving(folder, url):
        caught_up(client, folder)
    assert "default" in cli("archive", folder, "--release").out
    for x, y in ROWS[:5]:
        client.learn(x, y)
        client.snapshot()
    assert raw.xlen(KEYS.events) <= 2
    assert client.status()["archive"] is None


@pytest.mark.parametrize("write", ["write", "write_checkpoint", "write_base"])
def test_a_failed_write_loses_and_doubles_nothing(client, archive, monkeypatch, write):
    real = getattr(Folder, write)
    calls = []

    def fails_twice(*arguments):
        calls.append(arguments)
        if len(calls) <= 2:
            raise OSError(28, "No space left on device")
        return real(*arguments)

    monkeypatch.setattr(Folder, write, fails_twice)
    client.learn_many(X[:100], Y[:100])
    client.reset()
    client.learn_many(X[100:], Y[100:])
    assert caught_up(client, archive)["features"].tolist() == X
    assert len(calls) > 2


def test_killed_again_and_again_it_has_each_row_once(client, url, stack, tmp_path):
    archiver = stack.enter_context(ArchiverProcess(tmp_path, url)).following()
    sent = 0
    for pause in (0.3, 1.1, 2.0, 2.6):
        until = time.monotonic() + pause
        while time.monotonic() < until:
            client.learn({"n": sent}, "a")
            sent += 1
        archiver.restart()
    rows = caught_up(client, archiver.archive)
    assert [x["n"] for x in rows["features"]] == list(range(sent))
    archiver.process.terminate()
    assert archiver.process.wait(10) == 0


def test_a_pattern_gives_each_model_a_folder(url, start_worker, connect, folder, cli):
    start_worker(url, "t:*")
    clients = {name: connect(url, name) for name in ("t:one", "t:..")}
    with archiving(folder, url, "t:*"):
        for name, client in clients.items():
            client.wait(client.learn({"x": 0}, "first"))
            place = folder / name.replace(":", "%3A")
            caught_up(client, place)
            client.learn({"x": 1}, name)
            assert caught_up(client, place)["label"].tolist()[-1] == name
        assert "t:one" in cli("rebuild", folder, "--model", "t:one", "--redis", url).out
        assert "name the folder of one" in cli("evaluate", folder, code=1).err
    clients["t:one"].perform(lambda c: c.call(("HSET", c.keys.meta, "archive_seen", 0)))
    assert cli("health", "--model", "t:*", "--redis", url).err.startswith("t:one: no archiver")


def test_old_rows_are_folded_into_the_snapshot(client, start_archiver, cli, monkeypatch):
    monkeypatch.setattr(writing, "_FULL_BYTES", 5000)
    folder = start_archiver(keep_days=2 / 86400)
    client.predict(X[0], id=1)
    client.label(1, "wrong")
    client.learn_many(X[1:100], Y[1:100])
    client.configure({"min_confidence": 0.6})
    client.learn_many(X[100:200], Y[100:200])
    assert len(caught_up(client, folder)) == 200
    eventually(lambda: Folder(folder).segments()[0].header.base == "kept")
    eventually(lambda: [each.header.base for each in Folder(folder).segments()] == ["kept"])
    client.label(1, Y[0])
    shown = cli("rebuild", folder, "--output", folder.parent / "out.snb")
    assert "200 rows inside the snapshot that --keep-days" in shown.err
    rebuilt = NaiveBayes.load(folder.parent / "out.snb")
    assert_same_statistics(rebuilt, client.snapshot())
    assert rebuilt.options.min_confidence == 0.6
    assert len(list(folder.glob("_snapshots/*"))) == 1


def test_a_second_archiver_is_refused(client, url, archive, tmp_path):
    with pytest.raises(InvalidConfig, match="another archiver is writing"):
        Archiver(archive, url, ["default"]).run()
    with pytest.raises(InvalidConfig, match="is being archived already"):
        Archiver(tmp_path / "other", url, ["default"]).run()


def test_a_folder_is_for_one_model(client, url, folder):
    with archiving(folder, url):
        caught_up(client, folder)
    with pytest.raises(InvalidConfig, match="is the archive of the model 'default'"):
        Archiver(folder, url, ["other"]).run()


def test_a_model_that_is_deleted_and_made_anew_goes_on_in_the_same_folder(client, archive, cli):
    client.learn(X[0], Y[0])
    caught_up(client, archive)
    client.delete()
    client.wait(client.learn(X[1], Y[1]))
    eventually(lambda: client.status()["archive"])
    client.learn(X[2], Y[2])
    assert caught_up(client, archive)["features"].tolist()[-1] == X[2]
    cli("rebuild", archive, "--output", archive.parent / "out.snb")
    assert_same_statistics(NaiveBayes.load(archive.parent / "out.snb"), learned(ROWS[1:3]))


def test_the_documented_user_is_enough(client, server, folder, cli):
    rules = DOCUMENTED_ACL["streamnb"].replace("PASSWORD", SECRET)
    server.redis.execute_command("ACL SETUSER streamnb", *rules.split())
    url = server.url.replace("//", f"//streamnb:{SECRET}@")
    with archiving(folder, url):
        caught_up(client, folder)
        client.learn_many(X, Y)
        cli("rebuild", folder, "--without", "colour=red", "--erase", "--yes", "--redis", url)
    assert server.redis.acl_log() == []


def test_a_damaged_file_is_named(client, archive, cli):
    client.learn_many(X, Y)
    client.configure({})
    caught_up(client, archive)
    path = min(archive.glob("*.parquet"))
    data = bytearray(path.read_bytes())
    data[len(data) // 3] ^= 1
    path.write_bytes(data)
    assert f"{path.name} is damaged" in cli("rebuild", archive, code=1).err
