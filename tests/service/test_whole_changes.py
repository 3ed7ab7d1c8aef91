"""Particular sequences of changes, and what a user is told of them."""

import json

import pandas as pd
import pytest

from streamnb import InvalidConfig, NaiveBayes
from streamnb.metrics.scorecard import Metrics
from tests.client.test_feeding import ROWS, TABLE, write
from tests.rows import assert_same_statistics, learned
from tests.servers import eventually

X = {"x": 1.0}


@pytest.fixture
def url(server):
    return server.url


def counts(client):
    return client.status()["class_counts"]


def labelled(client, id, *labels):
    client.predict(X, id=id)
    for label in labels:
        client.wait(client.label(id, label))


def test_a_change_that_fails_late_leaves_nothing_behind(client, monkeypatch):
    labelled(client, "t", "a")
    before = client.status()
    monkeypatch.setattr(Metrics, "relabelled", lambda *_: int("a bug"))
    with pytest.raises(InvalidConfig):
        client.relabel({"a": "b"})
    assert [client.status()[key] for key in ("class_counts", "former_names", "config")] == [
        before[key] for key in ("class_counts", "former_names", "config")
    ]
    assert client.snapshots() == []
    client.label("t", "c")
    assert counts(client) == {"c": 1}


def test_classes_can_be_relabelled_after_one_was_retired(client):
    for label in "abc":
        labelled(client, label, label)
    client.relabel({"c": None})
    client.relabel({"a": "z"})
    client.label("a", "b")
    assert counts(client) == {"b": 2}


def test_a_correction_and_then_a_merge_of_its_classes_can_be_forgotten(client):
    client.configure({"half_life": 2})
    labelled(client, "t", "a")
    client.learn_many([{}] * 6, ["other"] * 6)
    client.label("t", "b")
    client.relabel({"a": "b"})
    client.forget("t")
    assert counts(client).keys() == {"other"}


def test_a_former_name_is_followed_by_every_route_until_that_is_undone(client, cli):
    client.learn_many([X] * 3, [1, 2, 3])
    client.relabel({1: 2, 3: None})
    client.learn(X, "1.0")
    client.learn_many(pd.DataFrame([X] * 2), [1, 2])
    client.learn_many(pd.DataFrame([X] * 2), [1, 3])
    labelled(client, "t", 1)
    client.unlearn(X, 1)
    assert counts(client) == {"2": 6}
    assert client.status()["former_names"] == {"1": 2, "3": None}
    assert "relabel it as itself" in client.dead_letters()[0]["reason"]
    cli("model", "relabel", "3=3", "1=1")
    client.retry_dead()
    client.learn(X, 1)
    client.forget("t")
    assert counts(client) == {"1": 1, "2": 5, "3": 1}


def test_a_row_that_a_rollback_brings_back_is_not_called_forgotten(client, cli, tmp_path):
    labelled(client, "t", "a")
    cli("snapshot", "save", tmp_path / "old.snb")
    cli("forget", "t")
    later = client.snapshot()
    assert "1 row forgotten since" in cli("snapshot", "restore", tmp_path / "old.snb").err
    assert "brought back 1 forgotten row" in cli("status").out
    assert "give the row to `unlearn`" in cli("forget", "t", code=1).err
    client.unlearn(X, "a", id="t")
    assert (counts(client), client.status()["brought_back"]) == ({}, 0)
    client.restore(later)
    assert client.status()["brought_back"] == 0


def test_forgetting_fails_while_a_replaced_label_stays_learned(client):
    client.configure({"half_life": 1e9})
    labelled(client, "t", "a")
    client.configure({})
    client.label("t", "b")
    client.wait(client.forget("t"))
    assert (counts(client).keys(), client.status()["forgotten"]) == ({"a"}, 0)
    assert "stays learned" in client.dead_letters()[0]["reason"]


def test_a_file_can_be_taken_back_mended_and_fed_again(client, cli, tmp_path):
    def feed(table, *more):
        cli("feed", write(tmp_path / "rows.csv", table), "--label", "label", *more)
        return client.status()["learned"]

    wrong = TABLE[:100].copy()
    wrong.loc[70, "label"] = "typo"
    assert [feed(wrong), feed(wrong, "--unlearn"), feed(wrong, "--unlearn")] == [100, 0, 0]
    assert [feed(TABLE[:80]), feed(TABLE[:120], "--unlearn"), feed(TABLE[:120])] == [80, 0, 120]
    assert feed(TABLE[:120:2], "--unlearn") == 60
    assert client.status()["rejected"] == 0
    assert_same_statistics(client.snapshot(), learned(ROWS[1:120:2]))


def test_a_file_that_was_half_taken_back_can_be_fed_again(client, cli, tmp_path, monkeypatch):
    from streamnb.client import feeding

    feed = "feed", write(tmp_path / "rows.csv", TABLE[:2000]), "--label", "label"
    cli(*feed)
    parts = feeding.event_parts

    def first_part_only(*arguments):
        yield next(iter(parts(*arguments)))
        raise InvalidConfig("interrupted")

    with monkeypatch.context() as patch:
        patch.setattr(feeding, "event_parts", first_part_only)
        cli(*feed, "--unlearn", code=1)
    assert "sent 512 rows" in cli(*feed).out
    assert_same_statistics(client.snapshot(), learned(ROWS[:2000]))


def test_a_file_of_events_with_ids_can_go_back_and_forth(client, cli, tmp_path):
    events = ({"features": x, "label": y, "id": i % 5} for i, (x, y) in enumerate(ROWS[:8]))
    (tmp_path / "events.jsonl").write_text("".join(json.dumps(each) + "\n" for each in events))
    for expected, more in [(5, []), (0, ["--unlearn"])] * 2:
        cli("feed", tmp_path / "events.jsonl", *more)
        assert client.status()["learned"] == expected


def test_a_files_declarations_outlast_a_restore_and_new_settings(client, cli, tmp_path):
    table = TABLE[:50].assign(ticket_id=range(50))
    client.configure({"features": {"gone": "ignore"}})
    cli("feed", write(tmp_path / "rows.csv", table), "--label", "label")
    client.restore(client.snapshot())
    client.configure({"alpha": 2})
    client.learn({"ticket_id": 7, "gone": 1}, "a")
    kinds = client.status()["features"]
    assert (kinds["ticket_id"], kinds["gone"]) == ("ignore", "continuous")


def test_a_merged_model_knows_the_ids_of_both(client):
    snapshots = []
    for id in ("first", "second"):
        client.reset()
        client.learn(X, id, id=id)
        snapshots.append(client.snapshot())
    client.restore(NaiveBayes().merge(snapshots[0]).merge(snapshots[1]).to_bytes())
    client.learn_many([X, X], ["first", "second"], ids=["first", "second"])
    assert counts(client) == {"first": 1, "second": 1}


def test_changes_do_not_push_scheduled_snapshots_out(url, start_worker, connect, cli):
    def reasons():
        return sorted(each["reason"] for each in client.snapshots())

    start_worker(url, snapshot_seconds=2, snapshot_keep=2)
    client = connect(url)
    client.learn(X, "a")
    (scheduled,) = eventually(client.snapshots)
    client.learn(X, "a")
    for alpha in range(2, 7):
        client.configure({"alpha": alpha})
    client.snapshot()  # Whose checkpoint comes after the history is written.
    assert reasons().count("before configure") == 2
    assert scheduled in client.snapshots()
    cli("snapshot", "delete", scheduled["id"], "--yes", "--redis", url)
    assert scheduled not in client.snapshots()
    assert not client.delete_snapshot(scheduled["id"])
    assert "no snapshot" in cli("snapshot", "delete", "1-0", "--redis", url, code=1).err


def test_dead_letters_can_be_deleted(client, cli):
    client.wait(client.learn_many([{"x": 1e200}] * 3, ["a"] * 3))
    first, *others = eventually(client.dead_letters)
    assert cli("dead", "delete", first["id"]).out == "deleted 1 dead letter\n"
    assert client.dead_letters() == others
    assert "not in" in cli("dead", "delete", first["id"], code=1).err
    assert "--all" in cli("dead", "delete", code=1).err
    cli("dead", "delete", "--all", "--yes")
    assert client.status()["dead_letters"] == 0


def test_a_label_in_another_spelling_follows_its_class(client):
    client.learn(X, True)
    labelled(client, "t", "TRUE")
    client.relabel({True: "fraud"})
    client.label("t", "legit")
    assert counts(client) == {"fraud": 1, "legit": 1}


def test_a_correction_to_a_class_that_has_no_room_changes_nothing(client):
    row = {f"n{i}": 1.5 for i in range(20)}
    client.predict(row, id="t")
    client.wait(client.label("t", "a"))
    client.configure({"limits": {"model_bytes": client.status()["model_bytes"] + 100}})
    client.label("t", "b")
    assert (counts(client), client.status()["rejected"]) == ({"a": 1}, 1)


def test_a_number_can_be_forgotten_after_its_mixed_feature_was_declared(client):
    client.learn({"x": "n/a"}, "a")
    labelled(client, "t", "a")
    client.configure({"features": {"x": "continuous"}}, drop=["x"])
    client.forget("t")
    assert client.snapshot().describe().moments("x") == {}


def test_a_mixed_features_words_are_not_dropped_unasked(client):
    client.learn_many([X, {"x": "I was charged twice"}], ["a", "a"])
    with pytest.raises(InvalidConfig, match="would drop"):
        client.configure({"text_model": "bernoulli"})


def test_what_is_left_out_of_a_frame_is_counted(client):
    client.learn_many(pd.DataFrame({"x": 1.5, "day": ["01/02/2026"] * 3}), ["a"] * 3)
    assert client.status()["left_out"] == {"day": 3}


@pytest.mark.parametrize("former", [None, "mdy"])
def test_a_date_is_forgotten_as_it_was_read(client, former):
    client.configure({"date_order": former})
    client.learn({"day": "2026-02-01"}, "a")
    client.predict({"day": "01/02/2026"}, id="t")
    client.wait(client.label("t", "a"))
    client.configure({"date_order": "dmy"})
    client.forget("t")
    assert client.snapshot().describe().counts("day.weekday") == {"Sunday": {"a": 1}}
