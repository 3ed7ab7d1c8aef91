"""The weights follow from a bounded, uniform sample of the rows, and from nothing else."""

import json
import random

import numpy as np
import pandas as pd
import pytest

from streamnb import NaiveBayes
from streamnb.model.weighted import fitting
from tests.rows import FIXTURES, assert_same_bits, learned, mixed_rows, split

QUERIES = split(mixed_rows(200, seed=9))[0]


def sample_of(model):
    arrays = model.to_contents()[1].items()
    return {name[7:]: each for name, each in arrays if name.startswith("sample.")}


def assert_same_answers(model, rows):
    """As those of a model that has learned just these rows, and been fitted to all of them."""
    expected = learned(rows, weighted=True)
    expected.refit()
    ours, theirs = (pd.DataFrame(each.predict_proba_many(QUERIES)) for each in (model, expected))
    np.testing.assert_allclose(ours[theirs.columns], theirs, atol=1e-4)


def test_the_order_of_the_rows_does_not_matter():
    rows = mixed_rows(800)
    model = learned(sorted(rows, key=lambda row: (row[1], row[0]["x"])), weighted=True)
    model.refit()
    assert_same_answers(model, rows)


def test_unlearning_reaches_the_weights():
    rows, wrong = mixed_rows(500), [(x, "a") for x, _ in mixed_rows(200, seed=1)]
    model = learned(random.Random(0).sample(rows + wrong, 700), weighted=True)
    for x, y in wrong:
        model.unlearn_one(x, y)
    model.refit()
    assert_same_answers(model, rows)


def test_merging_reaches_the_weights():
    left, right = mixed_rows(400), mixed_rows(300, seed=1, classes="dcba")
    right = [({"new": 1.0 * len(x["note"])} | x, y) for x, y in right] + left[:20]
    assert_same_answers(
        learned(left, weighted=True).merge(learned(right, weighted=True)), left + right
    )


def test_relabelling_reaches_the_weights():
    rows, names = mixed_rows(800, classes="abcd"), {"b": "a", "d": None}
    model = learned(rows, weighted=True).relabel(names)
    assert_same_answers(model, [(x, names.get(y, y)) for x, y in rows if y != "d"])


def test_a_category_that_became_text_is_sampled_as_text():
    rows = [(x | {"note": "short"}, y) for x, y in mixed_rows(40)] + mixed_rows(200, seed=1)
    model = learned(rows, weighted=True)
    model.unlearn_one(*rows[0])
    model.refit()
    assert_same_answers(model, rows[:0:-1])


@pytest.mark.parametrize(
    "options",
    [{}, {"half_life": 400, "text_model": "bernoulli"}, {"limits": {"model_bytes": 2**21}}],
)
def test_batches_snapshots_and_questions_change_no_bit(options):
    rows = mixed_rows(7000, classes="aaaaaaaaaaab")
    rows = [(x | {"id": f"v{i // 3}"}, y) for i, (x, y) in enumerate(rows)]
    model, expected = NaiveBayes(weighted=True, **options), NaiveBayes(weighted=True, **options)
    for start in range(0, len(rows), 700):
        X, y = split(rows[start : start + 700])
        model.learn_many(pd.DataFrame(X) if start % 1400 else X, y)
        for row in rows[start : start + 700]:
            expected.learn_one(*row)
        for age in range(40, 0, -1):
            for each in (model, expected):
                each.unlearn_one(*rows[start + 700 - age], age=age - 1)
            model.predict_one(X[0])
        model = NaiveBayes.from_bytes(model.to_bytes())
    assert_same_bits(model, expected)
    assert (model.to_contents()[1]["weights.recent_inputs"] >= 0).any()


def test_the_sample_is_bounded_and_uniform_and_spares_the_rare_class():
    X = np.column_stack([np.arange(40_000), np.random.default_rng(0).normal(size=(40_000, 9))])
    model = NaiveBayes(weighted=True, limits={"model_bytes": 2**22})
    model.learn_many(X, ["rare"] * 5 + ["common"] * 39_995)
    assert len(model.to_bytes()) < 1.1 * model.summary().model_bytes <= 2**22 / 8
    sample = sample_of(model)
    assert (sample["labels"] == 0).sum() == 5
    masses = np.histogram(sample["numbers"][sample["lanes"] == 0], 4, weights=sample["masses"])[0]
    assert masses == pytest.approx([10_000] * 4, rel=0.2)


def test_a_lower_limit_thins_the_sample():
    model = learned(mixed_rows(3000), weighted=True)
    smaller = model.clone({"limits": {"model_bytes": 2**20}}, include_attributes=True)
    assert smaller.summary().model_bytes <= 2**17 < model.summary().model_bytes


def test_a_half_life_makes_the_sample_recent():
    model = NaiveBayes(weighted=True, half_life=500)
    model.learn_many(np.arange(20_000.0)[:, None], np.arange(20_000) % 2)
    sample = sample_of(model)
    age = 20_000 - np.average(sample["numbers"], weights=sample["masses"])
    assert age == pytest.approx(500 / np.log(2), rel=0.15)
    assert len(sample["labels"]) < 3000


def test_equal_rows_take_one_entry_and_leave_room_for_the_others():
    rng = np.random.default_rng(0)
    x = np.where(rng.random(200_000) < 0.98, 0, rng.normal(size=200_000))
    y = np.where(x == 0, rng.random(len(x)) < 0.3, x > 0.5)
    model = NaiveBayes(weighted=True)
    model.learn_many(x[:, None], y)
    assert len(sample_of(model)["labels"]) == np.count_nonzero(x) + 2
    proba = model.predict_proba_many(np.array([[0.0], [-1], [1.5]]))[
        :, [*model.class_counts].index(True)
    ]
    assert proba == pytest.approx([0.3, 0, 1], abs=0.06)


def test_taking_back_some_of_many_equal_rows_leaves_the_rest_in_the_sample():
    model = NaiveBayes(weighted=True, limits={"model_bytes": 2**18})
    x = np.where(np.arange(20_000) % 2, 0, np.arange(20_000.0))
    model.learn_many(x[:, None], ["a"] * len(x))
    for _ in range(2000):
        model.unlearn_one({0: 0.0}, "a")
    sample = sample_of(model)
    assert sample["masses"][sample["numbers"] == 0] == pytest.approx([8001], rel=0.02)


def test_one_heavy_row_does_not_take_over_the_fit():
    rows = mixed_rows(900)
    model = learned([(*rows[0], 1e6), *rows[1:]], weighted=True)
    model.unlearn_one(*rows[0], 1e6)
    model.refit()
    assert_same_answers(model, rows[1:])


def test_an_unlearned_row_is_gone_from_the_snapshot():
    secret = {"x": 1234.5678, "colour": "red", "note": "free confidential meeting"}
    model = learned(mixed_rows(3000), weighted=True)
    model.learn_one(secret, "a")
    model.learn_many(*split(mixed_rows(50, seed=1)))
    traces = np.float64(secret["x"]).tobytes(), b"confidential"
    assert all(trace in model.to_bytes() for trace in traces)
    model.unlearn_one(secret, "a")
    assert not any(trace in model.to_bytes() for trace in traces)
    assert len(sample_of(model)["labels"]) == 3050


def test_an_interrupted_fit_is_done_again(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    rows = mixed_rows(300)
    model = learned(rows[:100], weighted=True)
    assert model.learned == 100
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(fitting, "trained", interrupt)
        model.learn_many(*split(rows[100:]))
    assert 100 <= model.learned < 300
    model.learn_many(*split(rows[model.learned :]))
    assert_same_bits(model, learned(rows, weighted=True))


def test_refit_leaves_a_plain_or_an_empty_model_as_it_is():
    for model in (learned(mixed_rows(9)), NaiveBayes(weighted=True)):
        before = model.to_bytes()
        model.refit()
        assert model.to_bytes() == before


def crossed_rows(count, seed):
    """Only a number and a category together tell the class."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.normal(size=count), "shape": rng.choice([*"ABCD"], count)})
    X["noise"] = rng.integers(5, size=count)
    return X, np.where((X["x"] > 0) == (X["shape"] < "C"), "yes", "no")


@pytest.mark.parametrize("number", [1, 2])
def test_weights_of_an_older_format_keep_their_accuracy_until_the_sample_takes_over(number):
    before = json.loads((FIXTURES / f"format-{number}-crossed.json").read_text())["accuracy"]
    model, (X, y) = (
        NaiveBayes.load(FIXTURES / f"format-{number}-crossed.snb"),
        crossed_rows(5000, 1),
    )
    assert (model.learned, before > 0.95) == (6000, True)
    for seed in range(2, 14):
        assert (model.predict_many(X) == y).mean() > before - 0.01
        model.learn_many(*crossed_rows(500, seed))
    assert not sample_of(model)["awaited"].any()


def test_rows_that_format_2_kept_can_be_taken_out_of_the_sample():
    model, (X, y) = NaiveBayes.load(FIXTURES / "format-2-crossed.snb"), crossed_rows(6000, 0)
    assert len(sample_of(model)["labels"]) == 2 * 2048
    model.unlearn_one(X.iloc[-1].to_dict(), y[-1])
    assert len(sample_of(model)["labels"]) == 2 * 2048 - 1


def test_a_model_that_is_left_without_classes_learns_on():
    emptied = learned(mixed_rows(50), weighted=True).relabel(dict.fromkeys("abc"))
    for model in (NaiveBayes(weighted=True).merge(NaiveBayes(weighted=True)), emptied):
        model = NaiveBayes.from_bytes(model.to_bytes())
        model.learn_many(*split(mixed_rows(100)))
        model.refit()
        assert_same_answers(model, mixed_rows(100))


def test_missing_numbers_do_not_make_a_tables_row_too_large_to_sample():
    X = np.random.default_rng(0).normal(size=(200, 40))
    X[1:, 3:] = np.nan
    options = {"weighted": True, "limits": {"model_bytes": 50_000}}
    model = NaiveBayes(**options)
    model.learn_many(X, X[:, 0] > 0)
    rows = [({i: x for i, x in enumerate(row) if x == x}, bool(row[0] > 0)) for row in X.tolist()]
    assert len(sample_of(model)["labels"]) > 20
    assert_same_bits(model, learned(rows, **options))


@pytest.mark.parametrize("weighted", [False, True])
def test_merging_adds_up_two_classes_that_are_spelled_as_one(weighted):
    rows = [({"c": "u"}, "1")] * 3 + [({"c": "u"}, "1.0")] * 2
    theirs = learned(rows, labels=["1", "1.0"], weighted=weighted)
    model = learned([({"c": "v"}, "z")], weighted=weighted).merge(theirs)
    assert model.class_counts == {"z": 1, "1": 5}
    assert model.describe().counts("c")["u"] == {"1": 5}
