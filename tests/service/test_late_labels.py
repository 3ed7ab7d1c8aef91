import json
import random

import pytest
from river import datasets, metrics

from streamnb import InvalidConfig
from streamnb.wire.keys import Keys
from tests.rows import assert_same_statistics, learned, mixed_rows, split
from tests.servers import eventually

KEYS = Keys("default")
X = {"x": 1.0, "c": "u"}
SECOND = 1 / 86_400


def counts(client):
    return client.status()["class_counts"]


def test_a_label_is_learned_once_can_be_corrected_and_forgotten(client, raw):
    client.predict(X, id="t", after=client.learn({"x": 5.0}, "old"))
    assert client.status()["waiting_predictions"] == 1
    client.label("t", "a")
    client.label("t", "a")
    assert counts(client) == {"old": 1, "a": 1}
    client.predict({"x": 99.0}, id="t")
    client.label("t", "b")
    assert_same_statistics(client.snapshot(), learned([({"x": 5.0}, "old"), (X, "b")]))
    client.forget("t")
    status = client.status()
    assert [
        status[name] for name in ("learned", "labelled", "duplicates", "corrected", "forgotten")
    ] == [1] * 5
    assert status["metrics"]["overall"]["scored"] == status["metrics"]["recent"]["scored"] == 0
    assert not raw.exists(KEYS.key("predictions"), KEYS.key("labelled"), KEYS.key("labelled_since"))


def test_labels_work_through_plain_commands(client, raw):
    client.predict(X, id=9)
    for message in ({"id": "9", "label": "a"}, {"id": 9, "label": "b"}, {"id": 9}, {"label": "a"}):
        raw.xadd(KEYS.labels, {"json": json.dumps(message)})
    eventually(lambda: client.status()["rejected"] == 2)
    assert counts(client) == {"b": 1}
    assert [each["reason"] for each in client.dead_letters()] == [
        "the field 'id' is missing",
        "the label is missing",
    ]
    raw.xadd(KEYS.labels, {"json": '{"id":9,"forget":true}'})
    eventually(lambda: not counts(client))


def test_a_label_waits_for_its_prediction_or_becomes_a_dead_letter(client):
    assert client.label("soon", "a") is None
    client.label("never", "b")
    client.predict(X, id="soon")
    assert (counts(client), client.status()["waiting_labels"]) == ({"a": 1}, 1)
    client.configure({"late_labels": {"early_days": SECOND / 10}})
    (letter,) = eventually(client.dead_letters)
    assert json.loads(letter["data"]) == {"id": "never", "label": "b"}
    client.predict(X, id="never")
    client.retry_dead()
    eventually(lambda: counts(client) == {"a": 1, "b": 1})


def test_predictions_expire_and_are_counted(client, raw):
    client.configure({"late_labels": {"keep_days": SECOND / 10}})
    client.predict(X, id="t")
    eventually(lambda: client.status()["expired"] == 1)
    assert (counts(client), raw.exists(KEYS.key("predictions"))) == ({}, 0)


def test_a_default_label_stays_correctable_for_a_while(client, raw):
    client.configure({"late_labels": {"keep_days": SECOND / 10, "default": "legit"}})
    client.predict(X, id="t")
    eventually(lambda: counts(client) == {"legit": 1})
    client.label("t", "fraud")
    assert counts(client) == {"fraud": 1}
    assert all(raw.ttl(key) == -1 for key in raw.scan_iter())
    client.configure({"late_labels": {"correctable_days": SECOND / 10}})
    eventually(lambda: not raw.exists(KEYS.key("predictions")))
    assert (client.label("t", "legit"), counts(client)) == (None, {"fraud": 1})


def test_a_correction_does_not_subtract_a_label_that_was_refused(client):
    client.configure({"labels": ["a", "b"]})
    client.learn(X, "a")
    client.predict(X, id="t")
    for label, expected in (
        ("typo", {"a": 1}),
        ("a", {"a": 2}),
        ("typo", {"a": 2}),
        ("b", {"a": 1, "b": 1}),
    ):
        client.label("t", label)
        assert counts(client) == expected
    assert client.status()["rejected"] == 2


@pytest.mark.parametrize(
    "replace",
    [
        lambda client: client.restore(learned([(X, "a")])),
        lambda client: (client.reset(), client.learn(X, "a")),
    ],
)
def test_a_correction_does_not_subtract_a_row_that_was_dropped(client, replace):
    client.predict(X, id="t")
    client.label("t", "a")
    replace(client)
    client.label("t", "b")
    assert counts(client) == {"a": 1, "b": 1}


def test_after_a_restore_a_correction_subtracts_what_the_snapshot_had(client):
    for id_ in ("before", "after"):
        client.predict(X, id=id_)
    client.label("before", "a")
    snapshot = client.snapshot()
    client.label("before", "b")
    client.label("after", "a")
    client.restore(snapshot)
    client.label("after", "c")
    assert counts(client) == {"a": 1, "c": 1}
    client.label("before", "c")
    assert counts(client) == {"c": 2}


def test_a_correction_leaves_out_a_feature_whose_statistics_were_dropped(client):
    client.predict(X, id="t")
    client.label("t", "a")
    client.configure({"features": {"x": "categorical"}}, drop=["x"])
    client.learn(X, "a")
    client.label("t", "b")
    assert_same_statistics(
        client.snapshot(), learned([(X, "a"), (X, "b")], features={"x": "categorical"})
    )


def test_with_a_half_life_a_correction_subtracts_what_is_left(client):
    client.configure({"half_life": 10})
    rows = mixed_rows(55)
    client.predict(rows[0][0], id="t")
    client.label("t", "wrong")
    client.learn_many(*split(rows[:30]))
    client.label("t", "wrong")
    client.learn_many(*split(rows[30:]))
    client.label("t", "a")
    assert_same_statistics(client.snapshot(), learned([*rows, (rows[0][0], "a")], half_life=10))


def test_a_repeated_label_does_not_hide_where_the_row_was_learned(client):
    client.predict(X, id="t")
    client.label("t", "a")
    client.configure({"features": {"x": "categorical"}, "half_life": 1e9}, drop=["x"])
    client.learn(X, "a")
    client.label("t", "a")
    client.label("t", "b")
    assert_same_statistics(
        client.snapshot(), learned([(X, "a"), (X, "b")], features={"x": "categorical"})
    )


@pytest.mark.parametrize("config", [{"limits": {"values": 1}}, {"default_kind": "ignore"}])
def test_a_correction_skips_a_value_that_was_kept_out(client, config):
    client.configure(config)
    client.predict(X, id="t", after=client.learn({"c": "first"}, "b"))
    client.label("t", "a")
    client.configure({})
    client.label("t", "b")
    assert (counts(client), client.status()["rejected"]) == ({"b": 2}, 0)


def test_a_row_from_before_a_change_of_half_life_is_reported_as_kept(client):
    client.configure({"half_life": 10})
    client.predict(X, id="t")
    client.label("t", "a")
    client.configure({})
    client.label("t", "a")
    client.wait(client.forget("t"))
    assert (counts(client), client.status()["forgotten"]) == ({"a": 1}, 0)
    assert "stays learned" in client.dead_letters()[0]["reason"]


def test_a_clients_label_does_not_overtake_an_older_one_in_the_stream(client, raw):
    for i in range(10):
        client.predict(X, id=i)
        raw.xadd(KEYS.labels, {"json": json.dumps({"id": i, "label": "old"})})
        client.wait(client.label(i, "new"))
    assert counts(client) == {"new": 10}


def test_a_retry_does_not_bring_back_a_label_that_was_replaced(client):
    client.configure({"labels": ["a"]})
    for id_ in "tu":
        client.predict(X, id=id_)
        client.label(id_, "b")
    client.label("t", "a")
    client.configure({})
    assert client.retry_dead() == 1
    eventually(lambda: counts(client) == {"a": 1, "b": 1})


def test_a_default_label_must_be_allowed(client):
    with pytest.raises(InvalidConfig, match="'Legit' is not an allowed label"):
        client.configure({"labels": ["legit"], "late_labels": {"default": "Legit"}})


def test_a_replay_with_messy_labels_on_two_workers_ends_as_the_final_labels_say(
    server, start_process, connect
):
    for _ in range(2):
        start_process(server.url).serving()
    client = connect(server.url)
    chance = random.Random(0)
    rows = [(x, "phishing" if y else "fine") for x, y in datasets.Phishing()]
    answers = []
    due = []

    def send(id_, label):
        server.redis.xadd(KEYS.labels, {"json": json.dumps({"id": id_, "label": label})})

    for i, (x, y) in enumerate(rows):
        if chance.random() < 0.05:
            send(i, y)  # Before its prediction.
        answers.append(client.predict(x, id=i))
        labels = ["fine" if y == "phishing" else "phishing"] * (chance.random() < 0.2) + [
            y
        ] * chance.choice([1, 1, 2])
        due += zip(
            sorted(i + chance.randrange(200) for _ in labels),
            range(3),
            [i] * 3,
            labels,
            strict=False,
        )
        due.sort()
        while due and (due[0][0] <= i or i == len(rows) - 1):
            send(*due.pop(0)[2:])
    eventually(lambda: not client.status()["backlog"])
    assert_same_statistics(client.snapshot(), learned(rows), rel=1e-10)

    accuracy = metrics.Accuracy()
    loss = metrics.CrossEntropy()
    confusion = metrics.ConfusionMatrix()
    for answer, (_, y) in zip(answers, rows, strict=True):
        if answer.proba:
            accuracy.update(y, answer.label)
            confusion.update(y, answer.label)
            loss.update(y, {y: 0.0} | answer.proba)
    live = client.status()["metrics"]["overall"]
    assert (live["accuracy"], live["log_loss"]) == pytest.approx((accuracy.get(), loss.get()))
    assert live["confusion"] == {label: dict(row) for label, row in confusion.data.items()}
    assert live["scored"] > 1100


def test_settings_metrics_and_corrections_follow_a_relabelling(client, cli):
    client.configure({"labels": list("abcd"), "late_labels": {"default": "b"}})
    client.learn_many(*split(rows := mixed_rows(200, classes="abcd")))
    late = mixed_rows(4, seed=1)
    for id, ((x, _), y) in enumerate(zip(late, "abcc", strict=True)):
        client.predict(x, id=id, after=client.learn({}, "a", w=0))
        client.label(id, y)
    before = client.status()["metrics"]["overall"]["classes"]
    assert cli("model", "relabel", "a=z", "b=z", "--retire", "c", "--yes").out == "relabelled\n"
    status = client.status()
    assert (status["config"]["labels"], status["config"]["late_labels"]["default"]) == (
        ["z", "d"],
        "z",
    )
    support = {
        name: each["support"] for name, each in status["metrics"]["overall"]["classes"].items()
    }
    assert support == {
        "z": before["a"]["support"] + before["b"]["support"],
        "d": before["d"]["support"],
    }
    assert client.snapshots()[0]["reason"] == "before relabel"

    client.label(0, "d")
    client.label(1, "z")
    client.label(2, "d")
    client.wait(client.forget(3))
    kept = [(x, "d" if y == "d" else "z") for x, y in rows if y != "c"]
    kept += [(x, y) for (x, _), y in zip(late, "dzd", strict=False)]
    assert_same_statistics(client.snapshot(), learned(kept))
    status = client.status()
    assert (status["rejected"], status["duplicates"], status["learned"]) == (0, 1, len(kept))
    after = {
        name: each["support"] for name, each in status["metrics"]["overall"]["classes"].items()
    }
    assert after == {"z": support["z"] - 1, "d": support["d"] + 2}

    client.restore(client.snapshot(client.snapshots()[0]["id"]))
    client.wait(client.label(0, "b"))
    assert client.status()["config"]["late_labels"]["default"] == "b"
    restored = rows + [(x, y) for (x, _), y in zip(late, "bbcc", strict=True)]
    assert_same_statistics(client.snapshot(), learned(restored))


def test_a_refused_correction_leaves_the_earlier_label_learned(client):
    client.configure({"labels": ["a", "b"]})
    client.predict({"x": 1}, id=1)
    client.label(1, "a")
    client.wait(client.label(1, "typo"))
    assert (client.status()["class_counts"], client.status()["rejected"]) == ({"a": 1}, 1)


def test_forgetting_takes_a_row_out_of_a_weighted_snapshot(client):
    client.configure({"weighted": True})
    client.learn_many(*split(mixed_rows(30)))
    client.predict({"x": 0.5, "colour": "secret"}, id=1)
    client.label(1, "a")
    assert len(client.snapshot().to_contents()[1]["sample.labels"]) == 31
    client.forget(1)
    assert len(client.snapshot().to_contents()[1]["sample.labels"]) == 30
    assert b"secret" not in client.snapshot_bytes()
