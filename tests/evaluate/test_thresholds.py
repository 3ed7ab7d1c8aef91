"""Is it good, and where do I cut?"""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from tests.rows import public


def payments(rows, rate, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < rate
    X = pd.DataFrame(
        {
            "amount": rng.normal(3 * y),
            "shop": np.char.add("s", rng.integers(0, 9 - 6 * y).astype(str)),
        }
    )
    return X.assign(label=np.where(y, "fraud", "legit"))


@pytest.fixture
def evaluate(cli, tmp_path):
    def evaluate(table, *options):
        path = tmp_path / "rows.csv"
        table.to_csv(path, index=False)
        out = tmp_path / "answers.csv"
        result = cli(
            "evaluate", path, "--label", table.columns[-1], "--json", "--predictions", out, *options
        )
        return json.loads(result.out), pd.read_csv(out, engine="pyarrow")

    return evaluate


def scored(answers):
    """A class's first row says nothing about the model."""
    return answers[answers["label"].duplicated()]


def assert_areas_equal_sklearns(result, answers):
    for name, found in result["classes"].items():
        truth = answers["label"] == name
        p = answers[f"p({name})"]
        expected = metrics.roc_auc_score(truth, p), metrics.average_precision_score(truth, p)
        assert (found["roc_auc"], found["average_precision"]) == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize("options", [[], ["--weighted"]])
@pytest.mark.parametrize("rate", [0.001, 0.3])
def test_the_areas_equal_scikit_learns(evaluate, rate, options):
    result, answers = evaluate(payments(50_000, rate), *options)
    assert_areas_equal_sklearns(result, scored(answers))


def test_ties_count_as_in_scikit_learn(client):
    table = payments(3000, 0.1)
    client.wait(client.learn_many(table[["shop"]][:100], table["label"][:100]))
    snapshot = client.snapshot()
    client.reset()
    client.restore(snapshot)
    rows = table[100:500].to_dict("records")
    answers = [client.predict({"shop": row["shop"]}, id=i).proba for i, row in enumerate(rows)]
    for i, row in enumerate(rows):
        client.label(i, "fraud") if i % 7 == 0 else None
        position = client.label(i, row["label"])
    client.wait(position)
    answers = (
        pd.DataFrame(answers)
        .rename(columns="p({})".format)
        .assign(label=[row["label"] for row in rows])
    )
    assert_areas_equal_sklearns(client.status()["metrics"]["overall"], answers)


@pytest.mark.parametrize("options", [[], ["--weighted"]])
def test_figures_for_many_classes(evaluate, options):
    result, answers = evaluate(pd.read_csv(public("banking77.csv.gz")), *options)
    answers = scored(answers)
    assert_areas_equal_sklearns(result, answers)
    names = sorted(result["classes"])
    proba = answers[[f"p({name})" for name in names]]
    assert result["macro_f1"] == pytest.approx(
        metrics.f1_score(answers["label"], answers["answer"], average="macro")
    )
    assert result["top_3_accuracy"] == pytest.approx(
        metrics.top_k_accuracy_score(answers["label"], proba, k=3), abs=0.002
    )
    sure = answers[proba.max(axis=1) >= 0.95]
    expected = {
        "min_confidence": 0.95,
        "answered": len(sure) / len(answers),
        "accuracy": (sure["label"] == sure["answer"]).mean(),
    }
    assert pytest.approx(expected) in result["coverage"]


def test_each_threshold_gives_what_its_line_says(evaluate, tmp_path):
    (tmp_path / "model.toml").write_text("[costs.fraud]\nlegit = 20\n")
    result, answers = evaluate(payments(20_000, 0.01), "--config", tmp_path / "model.toml")
    table = result["thresholds"]
    answers = scored(answers)
    assert (table["class"], [round(row["flagged"], 2) for row in table["rows"]][3:6]) == (
        "fraud",
        [0.01, 0.02, 0.05],
    )
    for row in table["rows"]:
        flagged = answers["p(fraud)"] >= row["threshold"]
        fraud = answers["label"] == "fraud"
        assert [row[key] for key in ("flagged", "precision", "recall", "cost")] == pytest.approx(
            [
                flagged.mean(),
                fraud[flagged].mean(),
                flagged[fraud].mean(),
                20 * (fraud & ~flagged).sum() + (flagged & ~fraud).sum(),
            ]
        )


def test_a_rare_class_leads_and_abstentions_are_shown(cli, client, tmp_path):
    path = tmp_path / "rows.csv"
    payments(3000, 0.05).to_csv(path, index=False)
    config = tmp_path / "model.toml"
    config.write_text("min_confidence = 0.999\n")
    cli("model", "configure", config)
    cli("feed", path, "--label", "label")
    for out in (
        cli("evaluate", path, "--label", "label", "--config", config).out,
        cli("status").out,
    ):
        assert (
            out.index("average precision, fraud") < out.index("accuracy") < out.index("no answer")
        )
    assert (
        client.status()["metrics"]["overall"]["classes"]
        == json.loads(cli("evaluate", path, "--label", "label", "--config", config, "--json").out)[
            "classes"
        ]
    )


def test_predictions_line_up_and_run_no_formula(evaluate):
    table = pd.DataFrame({"x": [1.5, 2, 3, 4, 5], "label": ["=cmd()", "-1", None, "@x", "-1"]})
    _, answers = evaluate(table, "--shuffle")
    assert sorted(zip(answers["line"], answers["label"], strict=True)) == [
        (2, "'=cmd()"),
        (3, "-1"),
        (5, "'@x"),
        (6, "-1"),
    ]


def test_labels_are_learned_when_they_were_known(evaluate):
    table = payments(600, 0.3)
    times = pd.date_range("2027-01-01", periods=600, freq="D")
    table.insert(0, "when", times)
    table.insert(0, "known", times + pd.Timedelta(days=5.5))
    options = "--time", "when", "--labelled-at", "known"
    result, answers = evaluate(table, *options)
    assert "known" not in result["features"]
    assert answers.equals(evaluate(table.drop(columns="known"), "--delay", 5)[1])
    table["known"] = table["known"].where(table["label"] == "fraud")
    assert set(evaluate(table, *options)[1]["answer"].dropna()) == {"fraud"}


def test_a_request_may_ask_for_the_likeliest_classes_only(client, cli):
    client.wait(client.learn_many([{}] * 6, [1, 2, 2, 3, 3, 3]))
    assert list(client.predict({}, top=2, id="t").proba.items()) == [
        (3, pytest.approx(1 / 2)),
        (2, pytest.approx(1 / 3)),
    ]
    assert len(client.lookup("t")["answer"]["proba"]) == 3
    assert list(json.loads(cli("predict", "{}", "--top", 1).out)["proba"]) == ["3"]
