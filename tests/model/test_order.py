"""The weighted model is right however and whenever labels come."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import order, payments
from benchmarks.order import FLAGGED, fraud
from streamnb import NaiveBayes
from tests.rows import learned, public


def weighted(X, y, **options):
    model = NaiveBayes(weighted=True, **options)
    model.learn_many(X, y)
    return model


def mean_fraud(model):
    return model.predict_proba_many(fraud(5000, 99)[0])["fraud"].mean()


def made_up_payments(a_day=400, days=70):
    """Each merchant is compromised for a week, once in a while."""
    rng = np.random.default_rng(0)
    day = np.sort(rng.uniform(0, days, a_day * days))
    merchants = rng.integers(300, size=len(day))
    is_compromised = (day + rng.uniform(0, 700, 300)[merchants]) % 700 < 7
    is_fraud = is_compromised | (rng.random(len(day)) < 0.003)
    X = pd.DataFrame(
        {
            "created": (1_800_000_000 // 86_400 + day) * 86_400,
            "merchant_id": merchants,
            "amount": rng.lognormal(3.6 + 0.5 * is_fraud, 0.6),
        }
    )
    return X, pd.Series(np.where(is_fraud, "fraud", "legit")), day


def test_the_last_of_two_runs_does_not_take_the_others_rows():
    rows = [({"text": f"please refund my invoice {i}"}, "billing") for i in range(100)]
    rows += [({"text": f"please fix my crash {i}"}, "tech") for i in range(100)]
    model = learned(rows, weighted=True)
    assert model.predict_proba_one({"text": "please refund my invoice"})["billing"] > 0.9
    assert model.predict_proba_one({"text": "please fix my crash"})["tech"] > 0.9


def test_one_example_of_each_class_is_enough_to_tell_them_apart():
    rows = [({"text": f"help with my {topic} please"}, topic) for topic in ("card", "loan", "pin")]
    model = learned(rows, weighted=True)
    assert [model.predict_one({"text": f"my {y}"}) for _, y in rows] == ["card", "loan", "pin"]


@pytest.mark.parametrize("label", ["fraud", "legit"])
def test_a_long_run_of_one_label_leaves_the_probabilities_near_the_true_rate(label):
    model, (X, y) = weighted(*fraud(60_000, 0)), fraud(20_000, 1)
    model.learn_many(X[y == label], y[y == label])
    assert 0.01 < mean_fraud(model) < 0.04


def test_a_change_of_shares_is_followed_and_so_is_its_end():
    model = weighted(*fraud(20_000, 0))
    model.learn_many(*fraud(200, 1, rate=0.4))
    assert mean_fraud(model) > 0.1
    model.learn_many(*fraud(300, 2))
    assert mean_fraud(model) < 0.04


def test_late_chargebacks_among_other_labels_are_no_change_of_shares():
    model, (X, y) = weighted(*fraud(20_000, 0)), fraud(200, 1, rate=0.4)
    for x, label in zip(X.to_dict("records"), y.tolist(), strict=True):
        model.learn_one(x, label, late=label == "fraud")
    assert mean_fraud(model) < 0.04


def test_a_worker_knows_which_late_labels_are_from_long_ago(server, start_worker, connect):
    start_worker(server.url)
    client = connect(server.url)
    client.configure({"weighted": True})
    client.wait(client.learn_many(*fraud(20_000, 0)))
    X, y = fraud(200, 1, rate=0.4)
    rows = list(zip(X.to_dict("records"), y.tolist(), strict=True))

    def mean_after_labelling(name, entries_between):
        for i, (x, _) in enumerate(rows):
            client.predict(x, id=f"{name}{i}")
        between, labels = fraud(entries_between, 2)
        for x, label in zip(between.to_dict("records"), labels.tolist(), strict=True):
            client.learn(x, label)
        client.wait([client.label(f"{name}{i}", label) for i, (_, label) in enumerate(rows)][-1])
        return mean_fraud(client.snapshot())

    assert mean_after_labelling("old", 700) < 0.04
    assert mean_after_labelling("new", 0) > 0.1


@pytest.mark.parametrize("rate", [0.002, 0.01])
def test_wrong_labels_that_are_corrected_leave_little_trace(rate):
    (precision, flagged), after = order.around_corrections(rate, seed=0, wrong=400)
    assert after[0] == pytest.approx(precision, abs=0.02)
    assert after[1] == pytest.approx(flagged, rel=0.15)


def test_a_class_that_has_stopped_coming_does_not_stop_the_learning():
    X = np.random.default_rng(0).normal(size=(14_000, 4))
    y = np.where(np.arange(len(X)) < 100, "old", np.where(X[:, 0] * X[:, 1] > 0, "a", "b"))
    model = weighted(X[:100], y[:100]).merge(weighted(X[:5000] + 9, ["other"] * 5000))
    model.learn_many(X[100:-1000], y[100:-1000])
    assert (model.predict_many(X[-1000:]) == y[-1000:]).mean() > 0.9


def test_first_values_that_are_not_typical_do_not_matter():
    x = np.random.default_rng(0).uniform(0, 10, size=(9000, 1))
    x[:20] *= 1e-6
    y = np.sin(6 * x[:, 0]) > 0
    model = weighted(x[:8000], y[:8000])
    assert (model.predict_many(x[8000:]) == y[8000:]).mean() > 0.9


def test_an_ids_recent_count_tells_its_burst_from_one_that_is_over():
    X, y, day = made_up_payments(a_day=3000)
    model = weighted(X, y)
    bursts = X[y == "fraud"].assign(day=day[y == "fraud"]).groupby("merchant_id")["day"]
    ends = bursts.median()[bursts.size() > 50]
    over, going_on = (
        {"merchant_id": int(each), "amount": 50} for each in (ends.idxmin(), ends.idxmax())
    )
    assert model.predict_proba_one(going_on)["fraud"] > 0.3
    assert model.predict_proba_one(over)["fraud"] < 0.03
    shares = {share.feature: share for share in model.explain_one(going_on).shares}
    assert shares["merchant_id.recent"].value > 10


def test_ids_are_not_suspect_because_the_common_class_came_first():
    rng = np.random.default_rng(0)
    y = np.repeat(["legit", "fraud"], [30_000, 600])
    X = pd.DataFrame({"merchant_id": rng.integers(200, size=len(y)), "x": rng.normal(y == "fraud")})
    model = weighted(X, y)
    model.refit()
    assert model.predict_proba_many(X[:5000])["fraud"].mean() == pytest.approx(0.02, rel=0.4)


def test_default_labels_that_share_a_weekday_do_not_make_the_others_suspect(
    server, start_worker, connect
):
    start_worker(server.url)
    _, flagged = payments.served(server.url, connect(server.url), *made_up_payments(), 0.1)
    assert flagged < 0.08


@pytest.mark.parametrize("as_number", [False, True])
def test_nor_do_they_after_a_switch_from_plain_when_the_sample_has_no_other_day(as_number):
    rng = np.random.default_rng(0)

    def rows(count, rate, legit_weekday=None):
        X, y = fraud(count, count, rate)
        weekdays = rng.integers(7, size=count)
        if legit_weekday is not None:
            weekdays[y == "legit"] = legit_weekday
        return X.assign(weekday=weekdays if as_number else np.array([*"MTWRFSU"])[weekdays]), y

    plain = NaiveBayes()
    plain.learn_many(*rows(200_000, 0.01))
    model = plain.clone({"weighted": True}, include_attributes=True)
    model.learn_many(*rows(12_000, 0.01, legit_weekday=3))
    assert len(model.to_contents()[1]["weights.scores"])  # It has been fitted.
    assert (model.predict_proba_many(rows(5000, 0.01)[0])["fraud"] > FLAGGED).mean() < 0.06


@pytest.mark.parametrize("name", ["sick", "sms-spam"])
def test_public_data_may_come_sorted(name):
    public(f"{name}.csv.gz")
    shuffled, whole, blocks = (order.accuracy(name, each) for each in order.ORDERS)
    assert min(whole, blocks) > shuffled - 1


@pytest.mark.parametrize("name", ["sms-spam", "banking77"])
def test_with_few_examples_of_public_data_it_keeps_up_with_the_plain_model(name):
    public(f"{name}.csv.gz")
    gains = [order.gain_with_few(name, each, seeds=8)[0] for each in order.EXAMPLES[:4]]
    assert min(gains) > -3
    assert np.mean(gains) > 0


def test_a_jump_in_the_share_of_public_tweets_is_followed():
    public("airline-tweets.csv.gz")
    assert order.recall_after_a_jump("positive") >= 0.7


def test_public_payments_whose_default_labels_come_a_month_late():
    public("payments.csv.gz")
    X, y, days = payments.payments()
    precision, flagged = payments.backtested(
        X, y, days, payments.with_chargebacks(days, y == "fraud")
    )
    assert precision >= 0.4
    assert flagged <= 0.04


def test_public_payments_in_bursts_through_a_worker(server, start_worker, connect):
    public("payments.csv.gz")
    start_worker(server.url, checkpoint_seconds=5)
    days = payments.Bursts(connect(server.url))
    rate, (mean, precision) = days.fraud[days.day >= 0].mean(), days.daily(14, True)
    for each in (mean, days.only("fraud", 7), days.only("legit", 7)):
        assert rate / 2 < each < 2 * rate
    assert precision >= 0.75
