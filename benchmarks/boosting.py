"""LightGBM as users would run it on a stream: fitted anew whenever the history has grown."""

import lightgbm
import numpy as np

FIRST_FIT, GROWTH = 40, 1.25


def fitted(X, y, classes):
    """The latest fifth of the history picks the number of rounds, and then all of it is fitted."""
    objective = {"objective": "multiclass", "num_class": classes}
    settings = {"verbose": -1, "seed": 0} | ({"objective": "binary"} if classes == 2 else objective)
    cut = int(0.8 * len(X))
    trial = lightgbm.train(
        settings,
        lightgbm.Dataset(X[:cut], y[:cut]),
        1000,
        valid_sets=[lightgbm.Dataset(X[cut:], y[cut:])],
        callbacks=[lightgbm.early_stopping(20, verbose=False)],
    )
    return lightgbm.train(settings, lightgbm.Dataset(X, y), max(trial.best_iteration, 1))


def answers(X, labels):
    """Each row's probabilities by label, from before it was learned."""
    X = X.astype(dict.fromkeys(X.select_dtypes("str"), "category"))
    X.columns = [f"f{i}" for i in range(X.shape[1])]
    y, names = labels.factorize()
    counts = np.cumsum(np.eye(len(names))[y[:FIRST_FIT]], axis=0) + 1
    early = counts - np.eye(len(names))[y[:FIRST_FIT]]  # Too few to fit: the smoothed prior.
    parts, start = [early / early.sum(axis=1, keepdims=True)], FIRST_FIT
    while start < len(X):
        stop = int(start * GROWTH)
        proba = fitted(X[:start], y[:start], len(names)).predict(X[start:stop])
        parts.append(np.column_stack([1 - proba, proba]) if proba.ndim == 1 else proba)
        start = stop
    return [dict(zip(names, row, strict=True)) for row in np.concatenate(parts).tolist()]


class Replayed:
    """Gives answers that were worked out beforehand, as a model that learns by rows would."""

    def __init__(self, answers):
        self.answers, self.row = answers, 0

    def predict_proba_one(self, x):
        return self.answers[self.row]

    def learn_one(self, x, y):
        self.row += 1
