"""Seeded rows to time, and the public data sets where they are at hand."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

PUBLIC = Path(os.environ.get("STREAMNB_DATA", Path(__file__).parents[2] / "shared/data"))


def frame(rows, classes, numbers=8, categories=6, values=12, seed=0):
    """By default the reference row: 8 numbers, and 6 categories of 12 strings each."""
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=rows)
    columns = {f"n{i}": rng.normal(y / classes, 1) for i in range(numbers)}
    for i in range(categories):
        codes = (rng.integers(values, size=rows) + y * (rng.random(rows) < 0.2)) % values
        columns[f"c{i}"] = "value" + pd.Series(codes).astype(str)
    return pd.DataFrame(columns), "class" + pd.Series(y).astype(str)


def pairs(X, y):
    return list(zip(X.to_dict("records"), y.tolist(), strict=True))


def texts(rows, classes, words=20, vocabulary=20_000, seed=0):
    """Messages whose words follow Zipf's law, some of them telling of the class."""
    rng = np.random.default_rng(seed)
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    lexicon = np.array(
        ["".join(rng.choice(letters, rng.integers(2, 9))) for _ in range(vocabulary)]
    )
    y = rng.integers(classes, size=rows)
    ranks = rng.zipf(1.2, (rows, words)) + y[:, None] * (rng.random((rows, words)) < 0.3)
    messages = [" ".join(row).capitalize() + "." for row in lexicon[ranks % vocabulary]]
    return pd.DataFrame({"text": messages}), "class" + pd.Series(y).astype(str)


def public(name):
    """A data set with its label in the last column, or None if it is not there."""
    if not (path := PUBLIC / f"{name}.csv.gz").exists():
        return None
    X = pd.read_csv(path, keep_default_na=False, na_values=[""])
    X = X.drop(columns="customerID", errors="ignore").dropna(axis=1, how="all")
    return X, X.pop(X.columns[-1]).astype(str)
