import math

import numpy as np
import pandas as pd
import pytest
from river import naive_bayes
from scipy.special import softmax
from sklearn import naive_bayes as sk
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import OrdinalEncoder

from streamnb import NaiveBayes
from streamnb.model.words import tokenize
from tests.rows import learned, mixed_rows, public, split


def assert_same_proba(model, X, expected, classes):
    ours = pd.DataFrame(model.predict_proba_many(X), columns=list(model.class_counts))[
        list(classes)
    ]
    np.testing.assert_allclose(ours, expected, rtol=0, atol=1e-9)


def generated():
    X, y = split(mixed_rows(500))
    return pd.DataFrame(X), pd.Series(y)


def credit():
    X = pd.read_csv(public("credit-g.csv.gz"), keep_default_na=False)
    return X, X.pop("class")


def messages():
    X = pd.read_csv(public("sms-spam.csv.gz"), keep_default_na=False, nrows=1500).rename(
        columns={"text": "note"}
    )
    return X, X.pop("label")


@pytest.mark.parametrize("load", [load_wine, load_breast_cancer])
@pytest.mark.parametrize("offset", [0, 1e4])
def test_moments_equal_scikit_learns(load, offset):
    X, y = load(return_X_y=True)
    X, weights = X + offset, np.random.default_rng(0).uniform(0.1, 3, len(y))
    theirs, ours = sk.GaussianNB(var_smoothing=0).fit(X, y, weights), NaiveBayes()
    ours.learn_many(X, y, weights)
    description = ours.describe()
    for feature, label in np.ndindex(theirs.var_.T.shape):
        moments, mean, variance = (
            description.moments(str(feature))[label],
            theirs.theta_[label, feature],
            theirs.var_[label, feature],
        )
        assert moments.mean == pytest.approx(mean, rel=1e-12)
        assert moments.variance == pytest.approx(
            variance, rel=1e-12 * max(1, abs(mean) / variance**0.5)
        )
    if not offset:
        assert_same_proba(ours, X, theirs.predict_proba(X), theirs.classes_)


@pytest.mark.parametrize("load", [generated, credit, messages])
def test_probabilities_equal_scikit_learns_models_together(load):
    X, y = load()
    numbers, categories = (
        X.select_dtypes("number"),
        X.select_dtypes(exclude=["number", "bool"]).drop(columns="note", errors="ignore"),
    )
    parts = []
    if numbers.size:
        parts += [
            (sk.GaussianNB(var_smoothing=0), numbers),
            (sk.CategoricalNB(), OrdinalEncoder().fit_transform(categories)),
        ]
    if "note" in X:
        parts.append(
            (sk.MultinomialNB(), CountVectorizer(analyzer=tokenize).fit_transform(X["note"]))
        )
    prior = np.log(y.value_counts(normalize=True).sort_index())
    scores = sum(
        model.fit(part, y).predict_joint_log_proba(part) - prior.values for model, part in parts
    )
    ours = NaiveBayes({"note": "text"})
    ours.learn_many(X, y)
    assert_same_proba(ours, X, softmax(scores + prior.values, axis=1), prior.index)


@pytest.mark.parametrize("load", [generated, messages])
@pytest.mark.parametrize(
    ("name", "kind"), [("bernoulli", sk.BernoulliNB), ("complement", sk.ComplementNB)]
)
def test_the_other_text_models_equal_scikit_learns(load, name, kind):
    X, y = load()
    words, weights = (
        CountVectorizer(analyzer=tokenize).fit_transform(X["note"]),
        np.arange(len(y)) % 3 + 0.5,
    )
    theirs, ours = (
        kind(alpha=0.5).fit(words, y, weights),
        NaiveBayes({"note": "text"}, alpha=0.5, text_model=name),
    )
    ours.learn_many(X[["note"]], y, weights)
    assert_same_proba(ours, X[["note"]], theirs.predict_proba(words), theirs.classes_)


@pytest.mark.parametrize("load", [generated, messages])
def test_the_other_text_models_equal_rivers(load):
    X, y = load()
    bags = [
        (pd.Series(tokenize(note)).value_counts().to_dict(), label)
        for note, label in zip(X["note"][:400], y, strict=False)
    ]
    bernoulli, complement = naive_bayes.BernoulliNB(), naive_bayes.ComplementNB()
    for bag in bags:
        bernoulli.learn_one(*bag)
        complement.learn_one(*bag)
    ours = {
        name: learned(bags, default_kind="counts", text_model=name)
        for name in ("bernoulli", "complement")
    }
    for bag, _ in bags[:10]:
        assert ours["complement"].predict_proba_one(bag) == pytest.approx(
            complement.predict_proba_one(bag), abs=1e-9
        )
        for label, score in ours["bernoulli"].joint_log_likelihood(bag).items():
            present = {
                word: bernoulli.p_feature_given_class(word, label)
                for word in bernoulli.feature_counts
            }
            terms = (math.log(p if word in bag else 1 - p) for word, p in present.items())
            assert score == pytest.approx(
                math.log(bernoulli.p_class(label)) + math.fsum(terms), abs=1e-9
            )
