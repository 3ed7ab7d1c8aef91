"""A mirror's predictions with an id, and second predictions under one id."""

import multiprocessing

import pytest

from streamnb import InvalidRow
from streamnb.client import recording
from tests.rows import assert_same_statistics, learned, mixed_rows, split
from tests.service.test_deployments import DOCUMENTED_ACL, SECRET

ROWS = mixed_rows(900)
X, Y = split(ROWS)


def test_the_very_answer_is_remembered_while_the_model_moves(client):
    client.wait(client.learn_many(X[:100], Y[:100]))
    answers = {}
    with client.mirror() as mirror:
        for i in range(100, 200):
            row = dict(X[i])
            answers[i] = mirror.predict(row, id=i)
            row["x"] = "changed by the caller"
            client.label(i, Y[i])  # Which may overtake its prediction.
    for i, answer in answers.items():
        found = client.lookup(i)
        assert found["answer"] == {"label": answer.label, "proba": answer.proba}
        assert (found["features"], found["position"]) == (X[i], answer.position)
    assert_same_statistics(client.snapshot(), learned(ROWS[:200]))
    assert client.status()["labelled"] == 100
    assert mirror.dropped == 0


def test_all_probabilities_are_remembered_whatever_top_says(client):
    with client.mirror() as mirror:
        answer = mirror.predict(X[0], id="t", top=1, after=client.learn_many(X, Y))
        for bad in ({"id": ["a list"]}, {"id": "t", "top": 0}):
            with pytest.raises(InvalidRow):
                mirror.predict(X[1], **bad)
    assert (len(answer.proba), len(client.lookup("t")["answer"]["proba"])) == (1, 3)
    assert client.lookup("t")["earlier"] == []


def test_the_input_monitor_sees_them(client):
    with client.mirror() as mirror:
        mirror.predict({}, after=client.learn_many(X, Y))
        for i, x in enumerate(X):
            mirror.predict(x | {"x": 1000 * x["x"]}, id=i)
    warnings = client.status()["inputs"]["warnings"]
    assert [each["feature"] for each in warnings if each["feature"]] == ["x"]


def test_a_full_queue_drops_counts_and_shows(server, start_worker, connect, monkeypatch, cli):
    monkeypatch.setattr(recording, "MOST_WAITING", 10)
    start_worker(server.url)
    client = connect(server.url)
    with client.mirror() as mirror:
        server.pause()
        for i in range(25):
            mirror.predict(X[i], id=i)
        server.resume()
    status = client.status()
    assert (mirror.dropped, status["predictions_dropped"], status["waiting_predictions"]) == (
        15,
        15,
        10,
    )
    assert "dropped for lack of room: 15" in cli("status", "--redis", server.url).out


def test_they_wait_out_a_restart(start_server, start_worker, connect):
    server = start_server("appendonly yes", "appendfsync always")
    start_worker(server.url)
    client = connect(server.url)
    with client.mirror() as mirror:
        server.kill()
        for i in range(600):
            mirror.predict(X[i], id=i)
        server.start()
    assert client.status()["waiting_predictions"] == 600


def test_a_user_who_may_not_write_is_told(server, start_worker, connect, caplog):
    rules = DOCUMENTED_ACL["mirror"].replace("PASSWORD", SECRET)
    server.redis.execute_command("ACL SETUSER mirror", *rules.split())
    start_worker(server.url)
    with connect(server.url.replace("//", f"//mirror:{SECRET}@")).mirror() as mirror:
        mirror.predict(X[0], id=1)
    assert mirror.dropped == 1
    assert "are not remembered" in caplog.text


def predict_and_end(mirror):
    mirror.predict(X[1], id="child")


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_sends_its_own_before_it_ends(server, start_process, connect):
    start_process(server.url).serving()
    client = connect(server.url)
    with client.mirror() as mirror:
        mirror.predict(X[0], id="parent")
        child = multiprocessing.get_context("fork").Process(target=predict_and_end, args=[mirror])
        child.start()
        child.join()
    assert [client.lookup(id)["features"] for id in ("parent", "child")] == X[:2]


def test_predicting_again_keeps_the_first_answer_and_the_latest_ones(client):
    client.wait(client.learn_many(X[:100], Y[:100]))
    answers = [client.predict(x, id="t") for x in X[100:112]]
    found = client.lookup("t")
    assert found["features"] == X[111]
    assert [each["features"] for each in found["earlier"]] == [X[100], *X[104:111]]
    assert found["earlier"][0]["answer"]["proba"] == answers[0].proba
    client.label("t", Y[111])
    assert_same_statistics(client.snapshot(), learned([*ROWS[:100], ROWS[111]]))
    client.forget("t")
    client.predict(X[0], id="t")
    assert client.lookup("t")["earlier"] == []
