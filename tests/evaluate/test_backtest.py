"""The backtest's warm-up, its rules for late labels, and tuning."""

import json
import tomllib
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from streamnb import NaiveBayes
from streamnb.config import ModelConfig
from streamnb.evaluate import tuning

TIMES = "--time", "day", "--labelled-at", "known"


@pytest.fixture
def evaluate(cli, tmp_path):
    def run(rows, *options, config="", code=0):
        pd.DataFrame(rows).to_csv(tmp_path / "rows.csv", index=False)
        (tmp_path / "model.toml").write_text(config)
        given = "--label", "y", "--config", tmp_path / "model.toml", "--save", tmp_path / "out.snb"
        return cli("evaluate", tmp_path / "rows.csv", *given, *options, code=code)

    return run


def flipping(rows, every):
    x = np.random.default_rng(0).normal(size=rows)
    return {"x": x, "y": np.where((x > 0) ^ (np.arange(rows) // every % 2 == 1), "a", "b")}


def test_a_warm_up_is_learned_and_not_scored(evaluate, tmp_path):
    rows = flipping(300, 1000) | {"day": pd.date_range("2027-01-01", periods=300)}
    by_rows = json.loads(evaluate(rows, "--json", "--score-from", "100").out)
    by_time = json.loads(
        evaluate(rows, "--json", "--time", "day", "--score-from", "2027-04-11").out
    )
    assert (by_rows["rows"], by_rows["scored"]) == (300, 200)
    assert by_time["log_loss"] == pytest.approx(by_rows["log_loss"])
    evaluate(rows, "--score-from", "100", "--predictions", tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv")["line"].tolist() == list(range(102, 302))


@pytest.mark.parametrize(
    ("start", "message"), [("300", "none of the 300 rows"), ("2027-01-01", "with --time")]
)
def test_a_warm_up_that_cannot_be_is_refused(evaluate, start, message):
    assert message in evaluate(flipping(300, 1000), "--score-from", start, code=1).err


@pytest.mark.parametrize(
    ("rules", "learned", "too_late"),
    [
        ("", {"fraud": 3, "legit": 1}, False),
        ("[late_labels]\nkeep_days = 10", {"fraud": 1}, True),
        ("[late_labels]\nkeep_days = 10\ndefault = 'legit'", {"fraud": 2, "legit": 3}, True),
    ],
)
def test_predictions_expire_and_are_corrected_as_in_a_worker(
    evaluate, tmp_path, rules, learned, too_late
):
    rows = {
        "day": [f"2027-01-0{day}" for day in range(1, 6)],
        "known": ["2027-01-05", "2027-01-20", "2027-06-01", None, None],
        "y": ["fraud", "fraud", "fraud", "legit", None],
    }
    printed = evaluate(rows, "--json", *TIMES, config=rules)
    assert NaiveBayes.load(tmp_path / "out.snb").class_counts == learned
    assert ("too late" in printed.err) == too_late


def test_tuning_finds_a_half_life_where_there_is_drift(evaluate, tmp_path):
    printed = evaluate(flipping(2000, 500), "--tune", config="[costs.a]\nb = 3").out
    settings = ModelConfig.checked(tomllib.loads(printed))
    assert (settings.half_life, settings.costs) == (30, {"a": {"b": 3}})
    assert NaiveBayes.load(tmp_path / "out.snb").options.half_life == 30
    assert printed.count("best") == 1


def test_tuning_finds_none_where_there_is_no_drift(evaluate):
    x = np.random.default_rng(0).normal(size=(2, 1500))
    printed = evaluate({"u": x[0], "v": x[1], "y": x[0] * x[1] > 0}, "--tune").out
    settings = ModelConfig.checked(tomllib.loads(printed))
    assert (settings.weighted, settings.half_life) == (True, None)


def test_a_sorted_file_is_not_tuned_on(evaluate):
    rows = pd.DataFrame(flipping(300, 1000)).sort_values("y")
    assert "--shuffle" in evaluate(rows, "--tune", code=1).err
    assert "half_life =" not in evaluate(rows, "--tune", "--shuffle").out


def test_the_better_model_is_shown_and_the_plain_one_saved(evaluate, tmp_path):
    x = np.random.default_rng(0).normal(size=(2, 600))
    rows = {"u": x[0], "v": x[1], "y": x[0] * x[1] > 0}
    assert "(weighted)" in evaluate(rows, "--report", tmp_path / "out.html").out
    assert "The weighted model." in (tmp_path / "out.html").read_text()
    assert not NaiveBayes.load(tmp_path / "out.snb").weighted


def test_a_half_life_that_outlasts_the_file_does_not_win_by_noise():
    def trial(half_life, log_loss):
        model = NaiveBayes(half_life=half_life)
        return SimpleNamespace(model=model, log_loss=log_loss, rows=20_000, is_dropped=False)

    trials = [trial(None, 0.30), trial(30_000, 0.28), trial(3000, 0.29)]
    assert tuning.best(trials[:2]) is trials[0]
    assert tuning.best(trials) is trials[2]
