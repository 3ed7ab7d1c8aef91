"""The weighted model is right in whatever order labels come."""

import mmap
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks import order
from streamnb import NaiveBayes
from streamnb.model import container
from tests.rows import FIXTURES, assert_same_bits, learned, mixed_rows, public, split


def fraud(rows, seed, rate=0.02):
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < rate
    shops = np.where(y & (rng.random(rows) < 0.4), 0, rng.integers(1, 50, rows))
    X = pd.DataFrame({"amount": rng.normal(1.5 * y), "shop": shops.astype(str)})
    return X, np.where(y, "fraud", "legit")


def weighted(X, y, **options):
    model = NaiveBayes(weighted=True, **options)
    model.learn_many(X, y)
    return model


def mean_fraud(model):
    return model.predict_proba_many(fraud(5000, 99)[0])["fraud"].mean()


def kept_labels(model):
    header, arrays = model.to_contents()
    return [header["model"]["labels"][each] for each in arrays["kept.labels"]]


def test_the_last_of_two_runs_does_not_take_the_others_rows():
    rows = [({"text": f"please refund my invoice {i}"}, "billing") for i in range(100)]
    rows += [({"text": f"please fix my crash {i}"}, "tech") for i in range(100)]
    model = learned(rows, weighted=True)
    assert model.predict_proba_one({"text": "please refund my invoice"})["billing"] > 0.9
    assert model.predict_proba_one({"text": "please fix my crash"})["tech"] > 0.9


@pytest.mark.parametrize("label", ["fraud", "legit"])
def test_a_long_run_of_one_label_leaves_the_probabilities_near_the_true_rate(label):
    model, (X, y) = weighted(*fraud(60_000, 0)), fraud(20_000, 1)
    model.learn_many(X[y == label], y[y == label])
    assert 0.01 < mean_fraud(model) < 0.04


def test_a_burst_does_not_hold_up_the_rows_after_it_for_good():
    model, (X, y) = weighted(*fraud(60_000, 0)), fraud(20_000, 1)
    model.learn_many(X[y == "fraud"], y[y == "fraud"])
    assert model.to_contents()[1]["kept.pacing"][:, 3].sum() > 300
    model.learn_many(*fraud(20_000, 2))
    assert model.to_contents()[1]["kept.pacing"][:, 3].sum() < 48


def test_wrong_labels_that_are_corrected_leave_little_trace():
    model, (X, y) = weighted(*fraud(60_000, 0)), fraud(400, 1)
    rows, before = X[y == "legit"].to_dict("records"), mean_fraud(model)
    model.learn_many(rows, ["fraud"] * len(rows))
    for x in rows:
        model.unlearn_one(x, "fraud")
        model.learn_one(x, "legit")
    assert mean_fraud(model) == pytest.approx(before, rel=1 / 3)


def test_a_class_that_has_stopped_coming_does_not_stop_the_learning():
    X = np.random.default_rng(0).normal(size=(14_000, 4))
    y = np.where(np.arange(len(X)) < 100, "old", np.where(X[:, 0] * X[:, 1] > 0, "a", "b"))
    model = weighted(X[:100], y[:100]).merge(weighted(X[:5000] + 9, ["other"] * 5000))
    model.learn_many(X[100:-1000], y[100:-1000])
    assert (model.predict_many(X[-1000:]) == y[-1000:]).mean() > 0.9


@pytest.mark.parametrize(
    "options",
    [{}, {"half_life": 40, "text_model": "bernoulli"}, {"limits": {"model_bytes": 2**22}}],
)
def test_held_and_replayed_rows_give_the_same_bits_however_they_are_batched(options):
    rows = sorted(mixed_rows(7000), key=lambda row: row[1])
    rows = [(x | {"id": f"v{i // 3}"}, y) for i, (x, y) in enumerate(rows)]
    model = NaiveBayes(weighted=True, **options)
    for start in range(0, len(rows), 700):
        X, y = split(rows[start : start + 700])
        model.learn_many(pd.DataFrame(X) if start % 1400 else X, y)
        model = NaiveBayes.from_bytes(model.to_bytes())
    assert_same_bits(model, learned(rows, weighted=True, **options))
    assert model.to_contents()[1]["weighted.clock"][0] != len(rows)  # Some were held or replayed.


def test_kept_rows_are_bounded_and_counted_and_spare_the_rare_class():
    X, y = np.random.default_rng(0).normal(size=(3000, 60)), ["rare"] * 5 + ["common"] * 2995
    model, blank = weighted(X, y, limits={"model_bytes": 2**21}), weighted(X[4:6], y[4:6])
    size = model.summary().model_bytes
    assert 0.95 * 2**18 < size - blank.summary().model_bytes <= 2**18
    assert len(model.to_bytes()) < size <= 2**21
    assert kept_labels(model).count("rare") == 5


@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="needs Linux's /proc")
def test_room_for_rows_takes_no_memory_until_it_is_used():
    def megabytes():
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE / 2**20

    rows = mixed_rows(20)
    learned(rows, weighted=True).to_bytes()
    before = megabytes()
    models = [NaiveBayes.from_bytes(learned(rows, weighted=True).to_bytes()) for _ in range(20)]
    assert (megabytes() - before) / len(models) < 10  # The room is 48 MB.


def test_an_unlearned_row_is_gone_from_the_snapshot():
    secret = {"x": 1234.5678, "colour": "red", "note": "free confidential meeting"}
    model = learned(mixed_rows(3000), weighted=True)
    model.learn_one(secret, "a")
    model.learn_many(*split(mixed_rows(50, seed=1)))
    traces, before = (np.float64(secret["x"]).tobytes(), b"confidential"), kept_labels(model)
    assert all(trace in model.to_bytes() for trace in traces)
    model.unlearn_one(secret, "a")
    assert not any(trace in model.to_bytes() for trace in traces)
    assert len(kept_labels(model)) == len(before) - 1


def test_bins_recover_from_first_values_that_are_not_typical():
    x = np.random.default_rng(0).uniform(0, 10, size=(9000, 1))
    x[:20] *= 1e-6
    y = np.sin(6 * x[:, 0]) > 0
    model = weighted(x[:8000], y[:8000])
    assert (model.predict_many(x[8000:]) == y[8000:]).mean() > 0.9


def test_a_format_1_model_is_not_swayed_by_a_run_that_comes_first():
    model, rows = NaiveBayes.load(FIXTURES / "format-1-weighted.snb"), mixed_rows(900, seed=5)
    X, y = split(rows[:300])
    before = np.mean(np.array(model.predict_many(X)) == y)
    model.learn_many(*split([row for row in rows[300:360] if row[1] == "a"]))
    assert np.mean(np.array(model.predict_many(X)) == y) > before - 0.05
    assert container.unpack(model.to_bytes())[1]["kept.labels"].size


@pytest.mark.parametrize("name", ["sick", "adult", "sms-spam"])
def test_public_data_may_come_sorted(name):
    public(f"{name}.csv.gz")
    shuffled, whole, blocks = (order.accuracy(name, each) for each in order.ORDERS)
    assert whole > max(shuffled - 3, order.accuracy(name, "sorted", weighted=False) - 1)
    assert blocks > shuffled - 2


def test_payments_through_a_worker(server, start_worker, connect):
    public("payments.csv.gz")
    start_worker(server.url, checkpoint_seconds=5)
    days = order.Payments(server.url, connect(server.url))
    rate, (mean, precision) = days.fraud[days.day >= 0].mean(), days.daily(14, True)
    for each in (mean, days.only("fraud", 7), days.only("legit", 7)):
        assert rate / 2 < each < 2 * rate
    assert precision >= 0.9 * days.daily(14, False)[1]
    assert days.labelled("fraud", "legit") == pytest.approx(days.labelled("legit"), rel=1 / 3)
