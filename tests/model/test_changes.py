"""New settings and new classes keep all that can be kept."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.order import fraud
from streamnb import InvalidConfig, NaiveBayes
from tests.model.test_laws import PLAIN
from tests.rows import (
    KINDS,
    assert_same_statistics,
    features,
    labelled_rows,
    learned,
    mixed_rows,
    split,
)

RENAMES = st.dictionaries(st.sampled_from("abc"), st.sampled_from(["a", "b", "z", 7, None]))


@given(labelled_rows, RENAMES, features, st.sampled_from(PLAIN))
def test_relabelling_equals_having_learned_that_way(rows, renames, query, options):
    renames = {old: new for old, new in renames.items() if old in {y for _, y, _ in rows}}
    model = learned(rows, features=KINDS, **options).relabel(renames)
    rows = [(x, renames.get(y, y), w) for x, y, w in rows if renames.get(y, y) is not None]
    expected = learned(rows, features=KINDS, **options)
    assert_same_statistics(model, expected)
    assert (model.learned, list(model.class_counts)) == (len(rows), list(expected.class_counts))
    scores = NaiveBayes.from_bytes(model.to_bytes()).joint_log_likelihood(query)
    assert scores == pytest.approx(expected.joint_log_likelihood(query), rel=1e-5)


def test_a_renamed_weighted_model_answers_and_learns_on_as_before():
    rows, names = mixed_rows(600), {"a": "b", "b": "a", "c": "z"}
    model = learned(rows[:300], weighted=True).relabel(names)
    model.learn_many(split(rows[300:])[0], [names[y] for _, y in rows[300:]])
    expected = learned(rows, weighted=True).predict_proba_one(rows[0][0])
    assert model.predict_proba_one(rows[0][0]) == {names[y]: p for y, p in expected.items()}


def test_a_weighted_model_merges_and_retires_classes():
    model = learned(mixed_rows(3000, classes="abcd"), weighted=True)
    model.relabel({"b": "a", "d": None})
    X, y = split([row for row in mixed_rows(500, seed=1, classes="abcd") if row[1] != "d"])
    assert np.mean((np.array(model.predict_many(X)) == "c") == (np.array(y) == "c")) > 0.9
    assert model.to_contents()[1]["sample.copies"].sum() == model.learned
    NaiveBayes.from_bytes(model.to_bytes()).learn_many(X, y)


def test_settings_follow_their_classes():
    costs = {"a": {"b": 2, "c": 3, "d": 4}, "b": {"c": 5}, "c": {"a": 6}}
    model = NaiveBayes(priors={"a": 1, "b": 2, "c": 3, "d": 4}, costs=costs, labels=list("abcd"))
    model.relabel({"a": "b", "c": "z", "d": None})
    assert (model.priors, model.labels) == ({"b": 3, "z": 3}, ["b", "z"])
    assert model.costs == {"b": {"z": 5}, "z": {"b": 6}}


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"A": "z"}, "no class 'A'"), ({"a": ""}, "missing"), ({"a": [1]}, "must be"), ("a", "dict")],
)
def test_a_bad_relabelling_changes_nothing(changes, message):
    model = learned(mixed_rows(9))
    before = model.to_bytes()
    with pytest.raises(InvalidConfig, match=message):
        model.relabel(changes)
    assert model.to_bytes() == before


@pytest.mark.parametrize("dropped", ["a", "b", "e"])
def test_ignoring_a_feature_equals_never_having_had_it(dropped):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(1500, 5)), columns=list("abcde"))
    y = X["c"] * X["d"] > 0
    X["b"], X["d"] = X["b"] > 0, X["d"] > 0
    model, expected = NaiveBayes(weighted=True), NaiveBayes(weighted=True)
    model.learn_many(X[:1000], y[:1000])
    expected.learn_many(X[:1000].drop(columns=dropped), y[:1000])
    expected.refit()
    changed = model.clone({"features": {dropped: "ignore"}}, include_attributes=True)
    proba = changed.predict_proba_many(X[1000:])
    np.testing.assert_allclose(proba, expected.predict_proba_many(X[1000:]), atol=1e-4)
    assert (changed.predict_many(X[1000:]) == y[1000:]).mean() > 0.93
    changed.unlearn_one(X.iloc[0].to_dict(), y[0])
    assert changed.to_contents()[1]["sample.copies"].sum() == 999


def test_a_switch_to_weighted_goes_on_from_the_plain_models_answers():
    (X, y), (later, labels), plain = fraud(5000, 1), fraud(300, 2), NaiveBayes()
    plain.learn_many(*fraud(60_000, 0))
    model = plain.clone({"weighted": True}, include_attributes=True)
    caught = (plain.predict_many(X)[y == "fraud"] == "fraud").sum()
    for _ in range(2):
        assert (model.predict_many(X)[y == "fraud"] == "fraud").sum() >= 0.95 * caught > 30
        model.learn_many(later, labels)
