"""The weighted model on tables without drift, half of which its constants were not chosen on."""

import statistics
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn.datasets
from river import datasets

from benchmarks import data
from benchmarks.harness import heading, line
from streamnb import NaiveBayes

# The log loss of release 0.2.0, whose weights took a step on each row.
TUNING = {
    "credit-g": 0.5265,
    "sick": 0.0883,
    "adult": 0.2888,
    "letter": 0.5173,
    "Bananas": 0.3032,
    "wine": 0.0904,
    "digits": 0.2078,
    "xor": 0.1074,
    "yeast": 0.5174,
    "solar-flare": 0.6350,
}
HELD_OUT = {
    "mushroom": 0.0120,
    "telco-churn": 0.4224,
    "Phishing": 0.2170,
    "ImageSegments": 0.1689,
    "iris": 0.1549,
    "breast_cancer": 0.1039,
    "bank": 0.2497,
    "shuttle": 0.0034,
    "diabetes": 0.5360,
    "hypercube": 0.7216,
}


def shuffled(X, y):
    order = X.sample(frac=1, random_state=0).index
    return X.loc[order].reset_index(drop=True), y[order].astype(str).reset_index(drop=True)


def from_river(file):
    return pd.read_csv(Path(datasets.__file__).with_name(file))


def table(name):
    """Its features and labels, or None for public data that is not there."""
    match name:
        case "Phishing" | "Bananas" | "ImageSegments":
            X, y = zip(*getattr(datasets, name)(), strict=True)
            return pd.DataFrame(X), pd.Series(y).astype(str)
        case "iris" | "wine" | "breast_cancer" | "digits" | "diabetes":
            X, y = getattr(sklearn.datasets, f"load_{name}")(return_X_y=True, as_frame=True)
            return shuffled(X, y > 140 if name == "diabetes" else y)
        case "yeast":
            X = from_river("yeast.csv.gz")
            return shuffled(X.filter(like="Att"), X["Class1"])
        case "shuttle":
            X = from_river("shuttle.csv.gz")
            return shuffled(X.iloc[:, :-1], X.iloc[:, -1])
        case "solar-flare":
            X = from_river("solar-flare.csv.zip")
            return shuffled(X.iloc[:, 1:10].astype(str), X.iloc[:, 0])
        case "xor":
            X = pd.DataFrame(np.random.default_rng(0).normal(size=(5000, 6)), columns=[*"abcdef"])
            return X, (X["b"] * X["e"] > 0).astype(str)
        case "hypercube":
            shape = {"n_informative": 8, "n_redundant": 8, "n_classes": 3, "flip_y": 0.1}
            X, y = sklearn.datasets.make_classification(3000, 40, **shape, random_state=0)
            return pd.DataFrame(X).add_prefix("f"), pd.Series(y).astype(str)
        case "bank" if (path := data.PUBLIC / "as-saved/bank-semicolons.csv").exists():
            X = pd.read_csv(path, sep=";")
            return shuffled(X.drop(columns="y"), X["y"])
    return data.public(name)


def log_loss(X, y):
    """Test-then-train. A row whose label is new is not scored."""
    kinds = {name: "categorical" if X[name].dtype == "str" else "continuous" for name in X}
    parts = NaiveBayes(kinds, weighted=True).score_then_learn(X, y)
    proba = np.concatenate([each.proba[np.arange(len(each.truths)), each.truths] for each in parts])
    return -np.log(proba[y.duplicated()].clip(1e-15)).mean()


if __name__ == "__main__":
    heading("Log loss over that of release 0.2.0", "Half", "Geometric mean", "By table")
    for half, before in (("tuning", TUNING), ("held out", HELD_OUT)):
        found = {name: table(name) for name in before}
        ratios = {name: log_loss(*each) / before[name] for name, each in found.items() if each}
        by_table = ", ".join(f"{name} {ratio:.2f}" for name, ratio in ratios.items())
        line(half, f"{statistics.geometric_mean(ratios.values()):.2f}", by_table)
