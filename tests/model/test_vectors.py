"""Vectors, such as embeddings, in one process."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.stats import multivariate_normal
from sklearn.linear_model import LogisticRegression

from streamnb import InvalidConfig, InvalidRow, InvalidSnapshot, NaiveBayes
from streamnb.model import container
from tests.rows import assert_same_bits, assert_same_statistics, embedded_rows, learned, split

BOTH = pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
FRACTIONS = [0.5 + i for i in range(16)]


def only_vectors(rows):
    return [({"embedding": x["embedding"]}, y) for x, y in rows]


def with_vectors_as(convert, X):
    return [x | {"embedding": convert(x["embedding"])} for x in X]


def recall(model, rows, label):
    return np.mean([model.predict_one(x) == y for x, y in rows if y == label])


def clusters(rows, seed, classes=12, length=64):
    """Most of the noise lies in a few directions, as it does in real embeddings."""
    layout, chance = np.random.default_rng(0), np.random.default_rng(seed)
    means, loud = layout.normal(size=(classes, length)), layout.normal(size=(6, length))
    y = np.arange(rows) % classes
    noise = 1.5 * chance.normal(size=(rows, length)) + 2 * chance.normal(size=(rows, 6)) @ loud
    return means[y] + noise + 3, y


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        (FRACTIONS, "vector"),
        (tuple(FRACTIONS), "vector"),
        (np.array([FRACTIONS], np.float16), "vector"),
        (list(np.array(FRACTIONS, np.float32)), "vector"),
        ([0] * 15 + [0.5], "vector"),
        (str(FRACTIONS), "vector"),
        (list(range(16)), "categorical"),
        (FRACTIONS[:15], None),
    ],
)
def test_sixteen_numbers_with_a_fraction_are_a_vector(value, kind):
    assert learned([({"v": value}, "a")]).kinds.get("v") == kind


@pytest.mark.parametrize("length", [16, 23, 50])
def test_the_plain_score_is_a_gaussian_with_one_variance(length):
    rows = [(x | {"a": 1.0}, y) for x, y in only_vectors(embedded_rows(60, length=length))]
    X, y = np.array([x["embedding"] for x, _ in rows]), np.array([y for _, y in rows])
    means = {label: X[y == label].mean(axis=0) for label in "abc"}
    variance = np.mean([(x - means[label]) ** 2 for x, label in zip(X, y, strict=True)])
    expected = {
        label: np.log(np.mean(y == label)) + multivariate_normal(mean, variance).logpdf(X[0] / 2)
        for label, mean in means.items()
    }
    model = learned(rows)
    assert model.joint_log_likelihood({"embedding": X[0] / 2}) == pytest.approx(expected, rel=1e-12)
    assert model.describe().means("embedding")["a"] == pytest.approx(means["a"])


ROUTES = {
    "dicts": lambda X: X,
    "float32": lambda X: with_vectors_as(np.float32, X),
    "strided": lambda X: with_vectors_as(lambda each: np.repeat(each, 2)[::2], X),
    "tuples": lambda X: with_vectors_as(tuple, X),
    "pandas": pd.DataFrame,
    "pandas of arrays": lambda X: pd.DataFrame(with_vectors_as(np.array, X)),
    "written out": lambda X: pa.Table.from_pylist(with_vectors_as(str, X)),
    "arrow": pa.Table.from_pylist,
    "polars": lambda X: pl.DataFrame(X).cast({"embedding": pl.Array(pl.Float32, 24)}),
}


@BOTH
@pytest.mark.parametrize("route", ROUTES)
def test_every_route_gives_the_same_bits(route, weighted):
    rows = embedded_rows(300)
    X, y = split(rows)
    model, expected = NaiveBayes(weighted=weighted), learned(rows, weighted=weighted)
    model.learn_many(ROUTES[route](X), y)
    assert_same_bits(model, expected)
    values = model.answer_many(ROUTES[route](X)).values
    assert values.tolist() == [list(expected.predict_proba_one(x).values()) for x in X]


@BOTH
def test_vectors_may_be_missing_nested_several_and_late(weighted):
    rows = embedded_rows(400)
    for i, (x, _) in enumerate(rows):
        vector = x.pop("embedding")
        x["of"] = {"body": vector if i > 40 and i % 7 else None, "title": vector[:17]}
    X, y = split(rows)
    model = NaiveBayes(weighted=weighted)
    model.learn_many(pa.Table.from_pylist(X), y)
    assert model.kinds["of.body"] == model.kinds["of.title"] == "vector"
    assert_same_bits(model, learned(rows, weighted=weighted))


def test_the_vectors_of_a_list_of_objects_give_their_mean():
    row = {"messages": [{"v": FRACTIONS}, {"v": np.array(FRACTIONS) + 2}]}
    means = learned([(row, "a")]).describe().means("messages.v")
    assert means["a"].tolist() == [each + 1 for each in FRACTIONS]


@BOTH
def test_a_declared_vector_may_be_short_and_of_bytes(weighted):
    rows = [({"v": np.int8([k * 50, -k * 50, i % 5])}, k) for i in range(150) for k in (0, 1)]
    model = learned(rows, features={"v": "vector"}, weighted=weighted)
    assert model.predict_one({"v": [45, -52, 0]}) == 1
    assert model.describe().means("v")[1].tolist() == pytest.approx([50, -50, 2])


BAD = {
    "short": (
        FRACTIONS,
        "has vectors of 24 numbers but got one of 16",
        "16 numbers, and not of 24",
    ),
    "long": (np.ones(25) / 3, "but got one of 25", "25 numbers"),
    "with a gap": ([None, *[0.5] * 23], "a number that is missing", "missing or infinite"),
    "with NaN": (np.array([np.nan, *[0.5] * 23]), "a number that is missing", "missing or inf"),
    "infinite": ([np.inf, *[0.5] * 23], r"over 1e\+100", "missing or infinite"),
    "huge": ([0.5] * 20_000, "2 to 16,384 numbers", "too long"),
}


@pytest.mark.parametrize("fault", BAD)
def test_a_bad_vector_is_refused_if_declared_and_otherwise_named(fault):
    value, error, reason = BAD[fault]
    rows = embedded_rows(150)
    declared, undeclared = learned(rows, features={"embedding": "vector"}), learned(rows)
    bad = {"x": 1.0, "embedding": value}
    with pytest.raises(InvalidRow, match=error):
        declared.learn_one(bad, "a")
    with pytest.raises(InvalidRow, match=f"row 1.*{error}"):
        declared.learn_many(pa.Table.from_pylist([rows[0][0], bad]), ["a", "a"])
    assert declared.learned == 150
    undeclared.learn_one(bad, "a")
    assert_same_bits(undeclared, learned([*rows, ({"x": 1.0}, "a")]))
    assert reason in undeclared.answer_one(bad)[2]["embedding"]


def test_a_bad_first_vector_sets_no_length():
    rows = embedded_rows(15)
    model = learned([({"embedding": [None, *FRACTIONS]}, "a"), *rows])
    assert len(model.describe().means("embedding")["a"]) == 24


def test_a_placeholder_does_not_hide_the_vectors_that_follow():
    rows = only_vectors(embedded_rows(150))
    model = learned([({"embedding": [0.0] * 24}, "a"), *rows])
    assert recall(model, rows, "b") > 0.95


@pytest.mark.parametrize("options", [{}, {"weighted": True}, {"half_life": 20}])
def test_merging_unlearning_and_loading_are_exact(options):
    rows = embedded_rows(200)
    whole = learned(rows, **options)
    outlier = {"embedding": [1e9 + 0.5] * 24}, "b"
    loaded = NaiveBayes.from_bytes(learned(rows[:90], **options).to_bytes())
    loaded.learn_many(*split(rows[90:]))
    assert_same_bits(loaded, whole)
    if options.get("half_life"):
        loaded.learn_one(*outlier)
        whole.learn_one({}, "b")
        loaded.unlearn_one(*outlier, age=0)
        whole.unlearn_one({}, "b", age=0)
        assert_same_statistics(loaded, whole, rel=1e-6)
        return
    merged = learned(rows[120:], **options).merge(learned([outlier, *rows[:120]], **options))
    merged.unlearn_one(*outlier)
    assert_same_statistics(merged, whole)
    merged.refit()
    whole.refit()
    for x, _ in embedded_rows(10, seed=5, noise=3):
        assert merged.predict_proba_one(x) == pytest.approx(whole.predict_proba_one(x), abs=1e-4)


def test_a_vector_that_was_never_learned_cannot_be_unlearned():
    model = learned(only_vectors(embedded_rows(30)))
    with pytest.raises(InvalidRow, match="'embedding' never had this value"):
        model.unlearn_one({"embedding": [50.5] * 24}, "a")


def test_models_with_vectors_of_different_lengths_do_not_merge():
    with pytest.raises(InvalidConfig, match=r"'embedding'.*vectors of one length"):
        learned(embedded_rows(5)).merge(learned(embedded_rows(5, length=32)))


@BOTH
def test_vectors_follow_changes_of_classes_and_settings(weighted):
    rows = embedded_rows(200)
    model = learned(rows, weighted=weighted).relabel({"a": "b"})
    merged = [(x, y.replace("a", "b")) for x, y in rows]
    assert_same_statistics(model, learned(merged))
    model = model.clone({"features": {"x": "ignore"}, "weighted": True}, include_attributes=True)
    assert recall(model, only_vectors(merged), "c") > 0.95
    model = model.clone({"features": {"embedding": "ignore"}}, include_attributes=True)
    model.refit()
    assert not model.to_contents()[1]["sample.codes"].any()
    assert model.predict_one({"embedding": rows[0][0]["embedding"]}) == "b"


@BOTH
def test_one_row_of_each_class_is_enough(weighted):
    rows = only_vectors(embedded_rows(100, noise=0.5))
    firsts = {y: (x, y) for x, y in rows}.values()
    model = learned(firsts, weighted=weighted)
    assert all(model.predict_one(x) == y for x, y in rows)


@BOTH
def test_a_class_that_has_had_no_vector_is_not_ruled_out(weighted):
    rows = embedded_rows(60)
    rare = [({"note": "please erase my data now"}, "privacy")] * 10
    model = learned(rare + rows, weighted=weighted)
    asked = {"note": "erase my data", "embedding": np.mean([x["embedding"] for x, _ in rows], 0)}
    assert model.predict_one(asked) == "privacy"
    assert recall(model, only_vectors(rows), "a") > 0.95


@BOTH
def test_a_vector_is_one_share_of_an_explanation(weighted):
    rows = embedded_rows(300, noise=4)
    model = learned(rows, weighted=weighted)
    x = rows[0][0]
    explanation, scores = model.explain_one(x), model.joint_log_likelihood(x)
    assert [each.value for each in explanation.shares if each.feature == "embedding"] == [None]
    gap = scores[explanation.label] - scores[explanation.runner_up]
    assert explanation.log_odds == pytest.approx(gap)


@pytest.mark.parametrize("order", ["shuffled", "sorted"])
@pytest.mark.parametrize("unit", [1, 1e-6])
def test_the_weighted_model_keeps_up_with_logistic_regression(order, unit):
    (X, y), (asked, truth) = clusters(2400, seed=1), clusters(2400, seed=2)
    batch = LogisticRegression(C=0.1, max_iter=500).fit(X, y).score(asked, truth)
    rows = np.argsort(y, kind="stable") if order == "sorted" else slice(None)
    accuracies = []
    for weighted in (False, True):
        model = NaiveBayes(weighted=weighted)
        model.learn_many([{"v": each} for each in X[rows] * unit], y[rows])
        accuracies.append(np.mean(model.predict_many([{"v": x} for x in asked * unit]) == truth))
    assert accuracies[0] < batch - 0.1
    assert accuracies[1] > batch - 0.03


def test_the_sample_has_room_for_ten_thousand_embeddings():
    X, y = clusters(10_000, seed=1, classes=4, length=384)
    model = NaiveBayes(weighted=True)
    model.learn_many(pa.table({"v": pa.FixedSizeListArray.from_arrays(X.ravel(), 384)}), y)
    assert len(model.to_contents()[1]["sample.labels"]) == 10_000


def test_a_snapshot_whose_vectors_reach_past_their_arrays_is_refused():
    header, arrays = learned(embedded_rows(20), weighted=True).to_contents()
    for name in ("sample.vector_lengths", "sample.vector_lanes", "sample.code_ends"):
        with pytest.raises(InvalidSnapshot):
            NaiveBayes.from_bytes(container.pack(header, arrays | {name: arrays[name] + 1}))
    header["model"]["features"][-1][-1] = 10**9
    with pytest.raises(InvalidSnapshot, match="wrong length"):
        NaiveBayes.from_bytes(container.pack(header, arrays))
