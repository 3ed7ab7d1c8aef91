import math

import pytest

from streamnb import InvalidRow, NaiveBayes
from streamnb.model.explaining import Share
from tests.rows import learned, mixed_rows

ROWS = [({"c": "u"}, "ok")] * 8 + [({"c": "u"}, "fraud"), ({"c": "v"}, "fraud")]


@pytest.mark.parametrize("weighted", [False, True])
def test_fixed_priors_replace_the_learned_ones(weighted):
    model = learned(ROWS, priors={"ok": 1, "fraud": 3}, weighted=weighted)
    assert model.predict_proba_one({}) == pytest.approx(
        {"ok": 0.25, "fraud": 0.75}, abs=0.2 * weighted or None
    )


def test_the_answer_is_the_class_of_least_expected_cost():
    p_fraud = learned(ROWS).predict_proba_one({"c": "u"})["fraud"]
    break_even = (1 - p_fraud) / p_fraud
    for cost, expected in ((break_even * 0.99, "ok"), (break_even * 1.01, "fraud")):
        model = learned(ROWS, costs={"fraud": {"ok": cost}})
        assert (model.predict_one({"c": "u"}), model.predict_many([{"c": "u"}])) == (
            expected,
            [expected],
        )
        assert model.predict_proba_one({"c": "u"})["fraud"] == p_fraud


def test_the_model_abstains_below_its_confidence():
    model = learned(ROWS, min_confidence=0.85)
    assert model.predict_many([{"c": "u"}, {"c": "v"}]) == ["ok", None]
    assert model.predict_one({"c": "v"}) is None
    assert model.explain_one({"c": "v"}).label == "fraud"


@pytest.mark.parametrize(
    "options", [{"labels": ["ok", "fraud"]}, {"priors": {"ok": 1, "fraud": 1}}]
)
def test_a_closed_list_refuses_a_mistyped_label(options):
    with pytest.raises(InvalidRow, match="'fruad' is not one of"):
        learned(ROWS, **options).learn_one({}, "fruad")


def test_an_explanation_gives_each_share_and_what_was_ignored():
    rows = [
        ({"t": "Win a prize now", "k": 1, "c": "u"}, "spam"),
        ({"t": "see you at noon", "k": 1, "c": "u"}, "ham"),
    ]
    model = learned([*rows, ({}, "spam")], features={"id": "ignore"})
    explanation = model.explain_one(
        {"t": "WIN win lottery", "k": 2, "c": "w", "id": 7, "new": 1, "gap": None}
    )
    assert (explanation.label, explanation.runner_up) == ("spam", "ham")
    assert explanation.prior == pytest.approx(math.log(2))
    assert explanation.shares == [Share("t", "win", pytest.approx(2 * math.log(2)))]
    assert explanation.unseen_words == {"t": ["lottery"]}
    assert explanation.ignored == {
        "k": "never varied",
        "c": "unseen value",
        "id": "declared as ignore",
        "new": "unseen feature",
        "gap": "missing",
    }


def test_an_explanation_says_when_every_class_was_ruled_out():
    model = learned([({"c": "u", "d": "u"}, "a")] * 3 + [({"c": "v", "d": "v"}, "b")], alpha=0)
    explanation = model.explain_one({"c": "u", "d": "v"})
    assert (explanation.log_odds, explanation.shares) == (pytest.approx(math.log(3)), [])
    assert set(explanation.ignored.values()) == {"every class is ruled out"}
    assert model.explain_one({"c": "u"}).log_odds == math.inf


def test_telling_values_point_to_their_classes():
    telling = {
        (each.value, each.label) for each in learned(mixed_rows(500)).describe().telling_values(8)
    }
    assert telling >= {("free", "a"), ("red", "a"), ("grey", "c")}


def test_past_the_values_limit_new_values_are_ignored_and_counted():
    model = learned(
        (({"id": f"v{i}", "c": "uv"[i % 2]}, "a") for i in range(10)), limits={"values": 3}
    )
    assert model.describe().distinct() == {"c": 2, "id": 3}
    assert model.to_contents()[1]["overflow"].tolist() == [0, 7]
    model.unlearn_one({"id": "v9", "c": "v"}, "a")
    assert model.learned == 9


@pytest.mark.parametrize(
    ("limits", "row"),
    [
        ({"classes": 1}, ({}, "b")),
        ({"model_bytes": 1024}, (dict.fromkeys("abcdefghijklm", 1), "a")),
    ],
)
def test_a_row_past_a_limit_is_refused(limits, row):
    model = learned([({"a": 1}, "a")], limits=limits)
    before = model.to_bytes()
    with pytest.raises(InvalidRow, match=f"limits.{next(iter(limits))}"):
        model.learn_one(*row)
    assert model.to_bytes() == before


def test_values_stop_at_the_size_limit_and_learning_goes_on():
    model = NaiveBayes(limits={"model_bytes": 20_000})
    model.learn_many([{"id": f"v{i}"} for i in range(5000)], ["a"] * 5000)
    assert 19_000 < len(model.to_bytes()) < 22_000
    assert model.learned == 5000
