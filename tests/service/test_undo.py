"""Can I see what happened, and undo it?"""

import json
import time

import pytest

from streamnb import NaiveBayes
from tests.client.test_feeding import TABLE, write
from tests.rows import assert_same_statistics, learned, mixed_rows

ROWS = mixed_rows(300)


def test_a_remembered_prediction_can_be_looked_up(client, cli):
    position = client.learn({"x": 1}, "a")
    client.predict(row := {"x": 2, "card": {"tags": ["new"]}}, id=7, after=position)
    labels = [{"label": y, "position": client.label(7, y)} for y in ("a", "b")]
    assert (
        client.lookup("7")
        == json.loads(cli("lookup", 7).out)
        == {
            "features": row,
            "answer": {"label": "a", "proba": {"a": 1}},
            "time": pytest.approx(time.time(), abs=60),
            "position": position,
            "labels": labels,
            "earlier": [],
        }
    )
    assert client.lookup("other") is None
    assert "no prediction" in cli("lookup", "other", code=1).err


def test_after_a_restore_an_id_is_a_duplicate_only_if_the_model_holds_it(client, tmp_path):
    def send_both():
        client.learn({}, "one", id="e1")
        client.wait(client.learn({}, "two", id="e2"))
        return client.status()["class_counts"]

    client.learn({}, "one", id="e1")
    client.snapshot().save(tmp_path / "early.snb")
    send_both()
    for snapshot in (tmp_path / "early.snb", client.snapshot(), NaiveBayes()):
        client.restore(snapshot)
        assert send_both() == {"one": 1, "two": 1}


def test_forget_and_label_say_what_is_true_of_an_id(client, cli):
    client.learn({"x": "secret"}, "a", id="e1")
    for command in (["forget", "e1"], ["label", "e1", "b"]):
        assert "is an event's id" in cli(*command, code=1).err
    assert "nothing was unlearned" in cli("forget", "other", code=1).err
    client.predict({}, id="t")
    assert "had no label" in cli("forget", "t").out
    assert client.status()["waiting_labels"] == 0


@pytest.mark.parametrize("weighted", [False, True])
def test_a_row_is_taken_back_once_and_its_values_go(client, raw, weighted):
    client.configure({"weighted": weighted})
    row = {"email": "jo@example.org", "note": "my diagnosis is private", "x": 2.5}
    for x, y in [*ROWS[:20], (row, "a"), (row, "a")]:
        client.learn(x, y, 2)
    assert b"diagnosis" in client.snapshot_bytes()
    event = {"features": row, "label": "a", "weight": 2, "id": "u1", "unlearn": True}
    for _ in range(2):
        raw.xadd("snb:{default}:events", {"json": json.dumps(event)})
    client.unlearn(row, "a", 2)
    client.unlearn(row, "a", 2)
    assert [word for word in (b"diagnosis", b"jo@example") if word in client.snapshot_bytes()] == []
    assert_same_statistics(client.snapshot(), learned((x, y, 2) for x, y in ROWS[:20]))
    assert [client.status()[name] for name in ("unlearned", "duplicates", "rejected")] == [2, 1, 1]
    assert "cannot have been learned" in client.dead_letters()[0]["reason"]


def test_a_file_is_taken_back_once(client, cli, tmp_path):
    cli("feed", write(tmp_path / "all.csv", TABLE[:300]), "--label", "label")
    undo = "feed", "--unlearn", write(tmp_path / "bad.csv", TABLE[:100]), "--label", "label"
    assert "100 rows to unlearn; the model has learned 200" in cli(*undo).out
    assert "skipped 100 rows" in cli(*undo).err
    assert_same_statistics(client.snapshot(), learned(ROWS[100:]))
    client.configure({"half_life": 100})
    assert "half-life" in cli(*undo, code=1).err
    client.wait(client.unlearn(*ROWS[100], age=0))
    assert client.status()["learned"] == 199
