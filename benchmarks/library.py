"""The library against river and scikit-learn."""

import numpy as np
import pandas as pd
from river import feature_extraction, forest, naive_bayes
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.naive_bayes import GaussianNB, MultinomialNB

from benchmarks import data
from benchmarks.harness import (
    assert_close,
    duration,
    heading,
    in_turns,
    line,
    rates,
    ratio,
    ratio_heading,
    seconds,
    timer,
)
from benchmarks.peers import River, Sklearn
from streamnb import NaiveBayes
from streamnb.metrics.scorecard import Metrics

RIVER_FLOOR = 1e-3
"""How far river's probabilities may be from the textbook's, as it adds 1e-9 to each density."""


def learn(model, rows):
    for x, y in rows:
        model.learn_one(x, y)
    if isinstance(model, NaiveBayes):
        assert model.learned  # Which also learns the rows that wait.
    return model


def predict(model, rows):
    for x, _ in rows:
        model.predict_proba_one(x)


def alternate(model, rows):
    for x, y in rows:
        model.predict_proba_one(x)
        model.learn_one(x, y)


def per_row(work, new_model, rows):
    """A timer that gives the seconds for each row."""
    run = timer(lambda model: work(model, rows), new_model)
    return lambda: run() / len(rows)


def compare(path, peer, work, theirs, ours, rows):
    """`theirs` and `ours` make a model each. The peer gets fewer rows where it is slow."""
    some = rows if work is learn else rows[: len(rows) // 10]
    ratio(path, peer, *1 / in_turns(per_row(work, theirs, some), per_row(work, ours, rows)))


def by_rows(classes):
    rows = data.pairs(*data.frame(50_000, classes))
    theirs, ours = learn(River(), rows), learn(NaiveBayes(), rows)
    for x, _ in rows[:100]:
        assert_close(ours.predict_proba_one(x), theirs.predict_proba_one(x), RIVER_FLOOR)
    compare("`learn_one`", "river", learn, River, NaiveBayes, rows)
    numbers = data.pairs(*data.frame(50_000, classes, categories=0))
    compare("`learn_one`, 8 numbers", "river", learn, naive_bayes.GaussianNB, NaiveBayes, numbers)
    compare("`predict_proba_one`", "river", predict, lambda: theirs, lambda: ours, rows)


def arrays(classes):
    table, labels = data.frame(1_000_000, classes, categories=0)
    X, y = np.ascontiguousarray(table), labels.factorize()[0]
    codes, theirs, ours = pd.Series(y), GaussianNB(var_smoothing=0).fit(X, y), NaiveBayes()
    ours.learn_many(X, y)
    assert_close(ours.predict_proba_many(X[:1000]), theirs.predict_proba(X[:1000]))
    sklearn, river, own = rates(
        len(X),
        lambda: GaussianNB().partial_fit(X, y, range(classes)),
        lambda: naive_bayes.GaussianNB().learn_many(table, codes),
        lambda: NaiveBayes().learn_many(X, y),
    )
    peer = ("river", river) if river > sklearn else ("scikit-learn", sklearn)
    ratio("`learn_many`, array", *peer, own)
    both = rates(len(X), lambda: theirs.predict_proba(X), lambda: ours.predict_proba_many(X))
    ratio("`predict_proba_many`, array", "scikit-learn", *both)


def mixed_frames(classes):
    X, y = data.frame(300_000, classes)
    theirs, ours, n = Sklearn().fit(X, y), NaiveBayes(), len(X)
    ours.learn_many(X, y)
    assert_close(
        ours.predict_proba_many(X[:1000]).sort_index(axis=1), theirs.predict_proba(X[:1000])
    )
    both = rates(n, lambda: Sklearn().fit(X, y), lambda: NaiveBayes().learn_many(X, y))
    ratio("`learn_many`, mixed frame", "scikit-learn", *both)
    both = rates(n, lambda: theirs.predict_proba(X), lambda: ours.predict_proba_many(X))
    ratio("`predict_proba_many`, mixed frame", "scikit-learn", *both)


def river_text():
    return feature_extraction.BagOfWords(on="text") | naive_bayes.MultinomialNB()


def text(classes):
    X, y = data.texts(50_000, classes)
    hasher, messages, n = (
        HashingVectorizer(alternate_sign=False, norm=None, n_features=2**16),
        X["text"].tolist(),
        len(X),
    )
    codes = y.factorize()[0]
    theirs, ours = MultinomialNB().fit(hasher.transform(messages), codes), NaiveBayes()
    ours.learn_many(X, codes)
    # Hashing also smooths over empty buckets, so the check is against the exact vocabulary.
    words = CountVectorizer().fit_transform(messages)
    exact = MultinomialNB().fit(words, codes).predict_proba(words[:1000])
    assert_close(ours.predict_proba_many(X[:1000]), exact)
    both = rates(
        n,
        lambda: MultinomialNB().fit(hasher.transform(messages), codes),
        lambda: NaiveBayes().learn_many(X, y),
    )
    ratio("text, `learn_many`", "scikit-learn", *both)
    both = rates(
        n,
        lambda: theirs.predict_proba(hasher.transform(messages)),
        lambda: ours.predict_proba_many(X),
    )
    ratio("text, `predict_proba_many`", "scikit-learn", *both)

    rows = data.pairs(X[:20_000], y[:20_000])
    theirs, ours = learn(river_text(), rows), learn(NaiveBayes(), rows)
    for x, _ in rows[:100]:
        assert_close(ours.predict_proba_one(x), theirs.predict_proba_one(x))
    compare("text, `learn_one`", "river", learn, river_text, NaiveBayes, rows)
    compare("text, `predict_proba_one`", "river", predict, lambda: theirs, lambda: ours, rows)


def weighted():
    name, (X, y) = (
        ("elec2", found)
        if (found := data.public("elec2"))
        else ("8 numbers", data.frame(45_000, 2, categories=0))
    )
    rows = data.pairs(X, y)

    def scored_batch():
        Metrics().record(NaiveBayes(weighted=True).score_then_learn(X, y))

    theirs, by_row, in_batch = len(rows) / in_turns(
        timer(lambda: alternate(forest.ARFClassifier(seed=1), rows)),
        timer(lambda: alternate(NaiveBayes(weighted=True), rows)),
        timer(scored_batch),
        budget=40,
    )
    ratio_heading(f"Weighted model, test-then-train on {name}")
    ratio("by rows", "river's forest", theirs, by_row)
    ratio("in a batch", "river's forest", theirs, in_batch)


def fits():
    heading("Fits", "A weighted model that has learned", "One fit")
    for name, (X, y) in {
        "1,000 reference rows": data.frame(1000, 2),
        "300,000 reference rows": data.frame(300_000, 2),
        "the same with 10 classes": data.frame(300_000, 10),
        "the same with 50,000 values in each category": data.frame(300_000, 2, values=50_000),
        "5,000 rows of 1,000 numbers": data.frame(5000, 10, numbers=1000, categories=0),
        "20,000 texts of 1,000 classes": data.texts(20_000, 1000),
    }.items():
        model = NaiveBayes(weighted=True)
        model.learn_many(X, y)
        line(name, duration(seconds(model.refit)))


def main():
    for classes in (2, 10):
        ratio_heading(f"Library, {classes} classes")
        for part in (by_rows, arrays, mixed_frames, text):
            part(classes)
    weighted()
    fits()
