"""`streamnb crosscheck` passes where we agree with river, and fails where we would not."""

import pandas as pd
import pytest

from streamnb import NaiveBayes
from tests.rows import mixed_rows, public, split


@pytest.fixture
def table(tmp_path):
    def write(columns, **changes):
        X, y = split(mixed_rows(600))
        pd.DataFrame(X)[columns].assign(label=y, **changes).to_csv(
            tmp_path / "rows.csv", index=False
        )
        return tmp_path / "rows.csv", "--label", "label"

    return write


@pytest.mark.parametrize(
    "columns", [["x", "y"], ["colour"], ["note"], ["x", "y", "colour", "note"]]
)
def test_it_agrees_with_river_singly_and_mixed(cli, table, columns):
    assert "agree after 600 rows" in cli("crosscheck", *table(columns)).out


@pytest.mark.parametrize(
    ("name", "label"), [("sick", "Class"), ("sms-spam", "label"), ("adult", "income")]
)
def test_it_agrees_with_river_on_public_data(cli, name, label):
    assert (
        " agree"
        in cli("crosscheck", public(f"{name}.csv.gz"), "--label", label, "--rows", 9000).out
    )


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda X: X["x"] * 1e12, "adds 1e-09"),
        (lambda X: X["x"].where(X["label"] != "a", 0.5), "no variance"),
    ],
)
def test_rivers_own_differing_answers_are_explained(cli, table, change, why):
    assert why in cli("crosscheck", *table(["x"], x=change)).out


def test_a_large_offset_widens_the_tolerance(cli, table):
    assert " agree" in cli("crosscheck", *table(["x", "y"], x=lambda X: X["x"] + 1.8e9)).out


@pytest.mark.parametrize(
    ("method", "fault", "message"),
    [
        ("learn_many", lambda real: lambda model, X, y: real(model, X[1:], y[1:]), "the count"),
        (
            "predict_proba_one",
            lambda real: lambda model, x: real(model, x | {"x": x["x"] + 1e-6}),
            "the probability",
        ),
        ("predict_one", lambda real: lambda model, x: "a", "streamnb answers 'a'"),
    ],
)
def test_it_fails_on_a_real_disagreement(cli, table, monkeypatch, method, fault, message):
    monkeypatch.setattr(NaiveBayes, method, fault(getattr(NaiveBayes, method)))
    out = cli("crosscheck", *table(["x", "colour"]), code=1).out
    assert message in out
    assert "DISAGREE" in out
