import random
import statistics

import numpy as np
import pytest

from streamnb import InvalidConfig, InvalidRow, NaiveBayes
from tests.rows import assert_distribution, assert_same_statistics, learned, mixed_rows


@pytest.mark.parametrize("outliers", [[1e12], [-1e12, 3e11, 7e11], [1e40]])
@pytest.mark.parametrize("place", [0, 100, 200])
@pytest.mark.parametrize("weight", [1, 0.3])
def test_unlearning_outliers_leaves_the_right_variance(outliers, place, weight):
    chance = random.Random(0)
    values = [chance.gauss(50, 10) for _ in range(200)]
    model = learned(({"x": x}, "a", weight) for x in values[:place] + outliers + values[place:])
    for x in outliers:
        model.unlearn_one({"x": x}, "a", weight)
    moments = model.describe().moments("x")["a"]
    assert moments.mean == pytest.approx(statistics.fmean(values), rel=1e-12)
    assert moments.variance == pytest.approx(statistics.pvariance(values), rel=1e-9)


def test_unlearning_an_outlier_from_values_with_a_large_offset():
    values = [1.8e9 + i % 5 for i in range(100)]
    model = learned(({"x": x}, "a") for x in [1e12, *values])
    model.unlearn_one({"x": 1e12}, "a")
    assert model.describe().moments("x")["a"].variance == pytest.approx(2, rel=1e-7)


@pytest.mark.parametrize("other", [0.7, 1e12])
def test_a_constant_class_is_constant_again_after_unlearning(other):
    rows = [({"x": 0.1}, "a")] * 5000 + [({"x": 1.0}, "b"), ({"x": 3.0}, "b")]
    model = learned([({"x": other}, "a"), *rows])
    model.unlearn_one({"x": other}, "a")
    assert model.describe().moments("x")["a"].variance == 0
    assert model.joint_log_likelihood({"x": 0.1}) == pytest.approx(
        learned(rows).joint_log_likelihood({"x": 0.1})
    )


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (({"x": 1}, "z"), "class does not have"),
        (({"x": 1}, "a", 5), "class does not have"),
        (({"x": 500}, "a"), "'x' never had"),
        (({"x": 4}, "b"), "'x' never had"),
        (({"x": 1, "c": "v"}, "a"), "'c' never had"),
        (({"x": 1, "c": "w"}, "a"), "'c' never had"),
        (({"t": "one one one"}, "a"), "'t' never had"),
        (({"other": 1}, "a"), "'other' never had"),
    ],
)
def test_what_cannot_have_been_learned_is_refused(row, message):
    model = learned(
        [
            ({"x": 1, "c": "u", "t": "one two one two"}, "a"),
            ({"x": 2}, "a"),
            ({"x": 5, "c": "v"}, "b"),
        ]
    )
    before = model.to_bytes()
    with pytest.raises(InvalidRow, match=message):
        model.unlearn_one(*row)
    assert model.to_bytes() == before


@pytest.mark.parametrize("options", [{}, {"weighted": True}, {"text_model": "bernoulli"}])
def test_an_unlearned_class_and_its_words_are_gone(options):
    rows, secret = mixed_rows(50), ({"note": "hunter2 is my password", "x": 0.5}, "z")
    model = learned([secret, *rows], **options)
    model.unlearn_one(*secret)
    assert b"hunter2" not in model.to_bytes()
    assert (
        model.predict_proba_one(secret[0]).keys()
        == model.predict_proba_many([secret[0]])[0].keys()
        == set("abc")
    )
    assert model.predict_many([x for x, _ in rows]) == [model.predict_one(x) for x, _ in rows]
    if not options.get("weighted"):
        assert model.predict_proba_one(rows[0][0]) == pytest.approx(
            learned(rows, **options).predict_proba_one(rows[0][0])
        )


def test_a_row_counts_half_after_a_half_life():
    model = learned([({}, "old")] + [({}, "new")] * 100, half_life=100)
    assert model.class_counts["old"] == pytest.approx(0.5)


@pytest.mark.parametrize("options", [{}, {"weighted": True}, {"text_model": "bernoulli"}])
def test_an_endless_stream_neither_overflows_nor_grows(options):
    model, sizes = NaiveBayes({"id": "text"}, half_life=20, **options), []
    step = 2400 if options.get("weighted") else 10_000  # Either passes 2**1024 in all.
    for start in range(0, 10 * step, step):
        rows = [{"id": f"v{i:07}", "x": float(i % 7)} for i in range(start, start + step)]
        model.learn_many(rows, np.arange(step) % 2)
        sizes.append((len(model.to_bytes()), len(model._engine.statistics.state.vocabulary.values)))
    assert (np.max(sizes[5:], axis=0) < 1.2 * np.max(sizes[:5], axis=0)).all()
    assert 16 * 20 <= model.describe().distinct()["id"] <= 20 * 20
    assert sum(model.class_counts.values()) == pytest.approx(1 / (1 - 0.5 ** (1 / 20)))
    assert_distribution(model.predict_proba_one(rows[-1]))


def test_a_half_life_follows_a_change_that_the_plain_model_does_not():
    rows = [({"c": "u"}, "a"), ({"c": "v"}, "b")] * 1000 + [
        ({"c": "u"}, "b"),
        ({"c": "v"}, "a"),
    ] * 100
    assert [learned(rows, half_life=each).predict_one({"c": "u"}) for each in (None, 50)] == [
        "a",
        "b",
    ]


def test_unlearning_with_a_half_life_needs_the_age():
    with pytest.raises(InvalidRow, match="age"):
        learned([({}, "a")], half_life=5).unlearn_one({}, "a")


def test_merging_adds_what_is_left_of_each_models_rows():
    left, right = mixed_rows(23), mixed_rows(17, seed=1)
    faded = [
        (x, y, 0.5 ** (age / 5))
        for rows in (left, right)
        for age, (x, y) in enumerate(reversed(rows))
    ]
    assert_same_statistics(
        learned(left, half_life=5).merge(learned(right, half_life=5)), learned(faded)
    )


def test_models_that_disagree_on_a_kind_do_not_merge():
    model = learned([({"size": 1}, "a")])
    with pytest.raises(InvalidConfig, match="'size'"):
        model.merge(learned([({"size": "XL"}, "b")]))
    assert model.class_counts == {"a": 1}


def test_bernoulli_scores_do_not_depend_on_earlier_predictions():
    options = {"features": {"t": "text"}, "text_model": "bernoulli", "half_life": 30, "alpha": 1e-9}
    rows = [({"t": "always"}, "a", 1e15), *[({"t": "other"}, "b")] * 20]
    asked = learned(rows[:2], **options)
    asked.predict_one({"t": "other"})
    for row in rows[2:]:
        asked.learn_one(*row)
    expected = learned(rows, **options).joint_log_likelihood({"t": "other"})
    assert asked.joint_log_likelihood({"t": "other"}) == expected
