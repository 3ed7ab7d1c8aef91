"""The metrics and the drift detector against river's."""

import json
import random

import numpy as np
import pandas as pd
import pytest
from river import drift, metrics
from sklearn.metrics import average_precision_score, roc_auc_score

from streamnb import NaiveBayes
from streamnb.metrics.drift import SETTINGS, Drift
from streamnb.metrics.scorecard import Metrics
from streamnb.model import container
from tests.rows import mixed_rows, split

ROWS = mixed_rows(1500)


def by_hand(rows, delay=0, **options):
    """Each scored row's label, answer and probabilities."""
    model = NaiveBayes(**options)
    scored = []
    for i, (x, y) in enumerate(rows):
        if i > delay:
            model.learn_one(*rows[i - delay - 1])
        proba = model.predict_proba_one(x)
        if proba and (delay or y in proba):
            scored.append((y, model.predict_one(x), {y: 0.0} | proba))
    return scored


def assert_equals_river(summary, scored):
    accuracy = metrics.Accuracy()
    loss = metrics.CrossEntropy()
    confusion = metrics.ConfusionMatrix()
    for y, answer, proba in scored:
        loss.update(y, proba)
        if answer is not None:
            accuracy.update(y, answer)
            confusion.update(y, answer)
    assert (summary["scored"], summary["abstained"]) == (
        len(scored),
        len(scored) - confusion.n_samples,
    )
    assert (summary["accuracy"], summary["log_loss"]) == pytest.approx((accuracy.get(), loss.get()))
    assert summary["classes"]["a"]["precision"] == pytest.approx(
        metrics.Precision(confusion, pos_val="a").get()
    )
    if not summary["abstained"]:
        assert summary["classes"]["a"]["recall"] == pytest.approx(
            metrics.Recall(confusion, pos_val="a").get()
        )
    bins = pd.DataFrame([(max(p.values()), max(p, key=p.get) == y) for y, _, p in scored])
    gaps = (bins[0] - bins[1]).groupby(np.minimum(bins[0] * 10 // 1, 9)).sum()
    assert summary["calibration_error"] == pytest.approx(gaps.abs().sum() / len(scored))


def observed(rows, step, **options):
    model = NaiveBayes(**options)
    found = Metrics()
    for start in range(0, len(rows), step):
        found.record(model.score_then_learn(*split(rows[start : start + step])))
        found = Metrics.from_contents(found.to_contents())
    return found


@pytest.mark.parametrize("options", [{}, {"min_confidence": 0.8, "costs": {"a": {"b": 9}}}])
def test_overall_and_recent_metrics_equal_rivers(options):
    found = observed(ROWS, 400, **options)
    scored = by_hand(ROWS, **options)
    assert_equals_river(found.overall(), scored)
    assert_equals_river(found.recent(), scored[-1000:])


def test_metrics_do_not_depend_on_batching():
    assert (
        len({container.pack(*observed(ROWS[:300], step).to_contents()) for step in (1, 7, 300)})
        == 1
    )


def test_the_baselines_guess_the_majority_and_the_previous_label():
    summary = observed(
        [({}, y) for y in "aabbbab"], 3
    ).overall()  # The first a and b are not scored.
    assert (summary["majority_accuracy"], summary["previous_accuracy"]) == (2 / 5, 3 / 5)


@pytest.mark.parametrize(("delay", "weighted"), [(0, False), (0, True), (50, False)])
def test_the_backtest_gives_the_same_figures(cli, tmp_path, delay, weighted):
    pd.DataFrame(split(ROWS)[0]).assign(label=split(ROWS)[1]).to_csv(
        tmp_path / "rows.csv", index=False
    )
    options = "--delay", delay, *["--weighted"] * weighted
    result = json.loads(
        cli("evaluate", tmp_path / "rows.csv", "--label", "label", "--json", *options).out
    )
    assert_equals_river(result, by_hand(ROWS, delay, weighted=weighted))
    assert (result["rows"], result["features"]["note"]) == (1500, "text")


def errors(rates, seed=0):
    return np.random.default_rng(seed).binomial(32, rates).tolist()


def test_drift_is_where_rivers_adwin_sees_it_and_only_for_the_worse():
    stream = errors([0.1] * 500 + [0.2] * 500 + [0.05] * 500)
    ours = Drift()
    theirs = drift.ADWIN(**SETTINGS)
    found = list(ours.rises(stream))
    expected = []
    for i, each in enumerate(stream):
        theirs.update(each)
        expected += [i] * theirs.drift_detected
    assert found == expected[:1]
    assert 500 < found[0] < 560 < 1000 < expected[1]


@pytest.mark.parametrize("rate", [0.01, 0.3])
def test_a_steady_stream_raises_no_alarm_and_a_reloaded_detector_agrees(rate):
    detector = Drift()
    chance = random.Random(0)
    assert not list(detector.rises(errors([rate] * (30_000 + chance.randrange(99)))))
    twin = Drift(detector.errors)
    worse = errors([rate + 0.1] * 200)
    assert list(detector.rises(worse)) == list(twin.rises(worse)) != []


def test_the_recent_areas_are_scikit_learns_also_after_a_merge_of_classes():
    scorecard = Metrics()
    parts = NaiveBayes().score_then_learn(*split(ROWS))
    scorecard.record(parts)
    proba = pd.concat(pd.DataFrame(each.proba, columns=each.classes) for each in parts)[-1000:]
    truths = pd.Series(split(ROWS)[1][-1000:])
    merged = scorecard.relabelled({"b": "a"})
    for each, scores, is_own in (
        (scorecard, proba["a"], truths == "a"),
        (merged, proba["a"] + proba["b"], truths != "c"),
    ):
        figures = each.recent()["classes"]["a"]
        assert figures["average_precision"] == pytest.approx(
            average_precision_score(is_own, scores)
        )
        assert figures["roc_auc"] == pytest.approx(roc_auc_score(is_own, scores))
