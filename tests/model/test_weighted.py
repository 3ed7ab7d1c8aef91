import numpy as np
import pandas as pd
import pytest

from streamnb import NaiveBayes
from streamnb.metrics.scorecard import Metrics
from tests.rows import public

RNG = np.random.default_rng(0)
NUMBERS = RNG.normal(size=(4000, 5))


def scored(X, y, **options):
    model, metrics = NaiveBayes(**options), Metrics()
    metrics.record(model.score_then_learn(X, y))
    return model, metrics


@pytest.mark.parametrize("as_categories", [False, True])
def test_it_learns_classes_that_only_two_features_together_separate(as_categories):
    X, y = NUMBERS > 0 if as_categories else NUMBERS, NUMBERS[:, 1] * NUMBERS[:, 3] > 0
    model, metrics = scored(X, y, weighted=True)
    assert metrics.recent()["accuracy"] > 0.93
    assert scored(X, y)[1].recent()["accuracy"] < 0.6
    row = dict(enumerate(X[np.argmax(NUMBERS[:, 1] * NUMBERS[:, 3])]))
    assert model.explain_one(row).shares[0].feature in ("1", "3")


def test_repeated_evidence_does_not_make_it_overconfident():
    X, y = NUMBERS[:, [0] * 8], NUMBERS[:, 0] + NUMBERS[:, 1] > 0
    assert scored(X, y, weighted=True)[1].overall()["calibration_error"] < 0.03
    assert scored(X, y)[1].overall()["calibration_error"] > 0.15


@pytest.mark.parametrize(("unit", "offset"), [(1e-90, 0), (1e90, 0), (1, 1.8e9)])
def test_units_and_offsets_do_not_matter(unit, offset):
    y = np.sin(3 * NUMBERS[:, 0]) > 0
    moved, plain = (
        scored(X, y, weighted=True)[1].overall() for X in (NUMBERS * unit + offset, NUMBERS)
    )
    assert moved["log_loss"] == pytest.approx(plain["log_loss"], abs=0.01)


def test_it_follows_drift_with_a_half_life():
    y = (NUMBERS[:, 0] > 0) ^ (np.arange(len(NUMBERS)) >= 2500)
    assert scored(NUMBERS, y, weighted=True, half_life=200)[1].recent()["accuracy"] > 0.9


@pytest.mark.parametrize(
    ("name", "rivers_best"), [("adult", 0.325), ("weather", 0.463), ("sms-spam", 0.8 * 0.116)]
)
def test_on_public_data_it_beats_rivers_best_and_is_calibrated(name, rivers_best):
    X = pd.read_csv(public(f"{name}.csv.gz"))
    y = X.pop(X.columns[-1])
    half_life = 3000 if name == "weather" else None  # It drifts.
    metrics = scored(X, y, weighted=True, half_life=half_life)[1].overall()
    assert metrics["log_loss"] < rivers_best
    assert metrics["calibration_error"] <= 0.02
