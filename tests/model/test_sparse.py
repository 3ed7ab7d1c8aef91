"""Sparse matrices, strings and dicts, as scikit-learn's pipelines hand them on."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import naive_bayes
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from streamnb import InvalidRow, NaiveBayes
from streamnb.sklearn import NaiveBayesClassifier
from tests.rows import assert_same_statistics, embedded_rows, learned, mixed_rows, split

ROWS, LABELS = split(mixed_rows(200))
TEXTS = [x["note"] for x in ROWS]
PEERS = {
    "multinomial": naive_bayes.MultinomialNB,
    "bernoulli": naive_bayes.BernoulliNB,
    "complement": naive_bayes.ComplementNB,
}


def counts(rows, columns, seed=0):
    """With empty rows, and with columns that no row has."""
    chance = np.random.default_rng(seed)
    X = sparse.random_array((rows, columns), density=3 / columns, format="csr", rng=chance)
    X.data = np.ceil(3 * X.data)
    return X, chance.integers(3, size=rows)


@pytest.mark.parametrize(
    "vectorizer", [CountVectorizer(), TfidfVectorizer(), HashingVectorizer(alternate_sign=False)]
)
def test_after_a_vectorizer_it_equals_multinomial_nb(vectorizer):
    ours, theirs = (
        make_pipeline(vectorizer, each).fit(TEXTS, LABELS).predict_proba([*TEXTS, "", "unseen"])
        for each in (NaiveBayesClassifier(alpha=0.3), naive_bayes.MultinomialNB(alpha=0.3))
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-12)


@pytest.mark.parametrize("text_model", PEERS)
@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_in_parts_and_with_weights_it_equals_scikit_learn(text_model, form):
    (X, y), (asked, _) = counts(2500, 9000), counts(50, 9000, seed=1)
    weights = np.arange(2500) % 3 + (np.arange(2500) > 100)
    ours, theirs = NaiveBayesClassifier(text_model=text_model), PEERS[text_model]()
    for model in (ours, theirs):
        for rows in (slice(100), slice(100, None)):
            model.partial_fit(form(X[rows]), y[rows], [0, 1, 2], weights[rows])
    np.testing.assert_allclose(
        ours.predict_proba(form(asked)), theirs.predict_proba(asked), atol=1e-9
    )


def test_a_matrix_too_large_to_be_dense_is_learned():
    X, y = counts(20_000, 10**7)
    model = NaiveBayesClassifier(weighted=True).fit(X, y)
    assert model.predict_proba(X).shape == (20_000, 3)


def test_a_sparse_row_is_a_bag_of_its_columns_numbers():
    X, y = counts(100, 50)
    model = NaiveBayes(default_kind="counts")
    model.learn_many(X, y)
    bags = [{i: count for i, count in enumerate(row) if count} for row in X.toarray()]
    assert_same_statistics(model, learned(zip(bags, y, strict=True), default_kind="counts"))
    assert model.predict_many(X) == model.predict_many(bags)


def test_a_sparse_matrix_that_holds_no_counts_is_refused():
    X = sparse.csr_array([[1.0, 0], [0, -2]])
    with pytest.raises(InvalidRow, match=r"row 1.*column 1 has -2"):
        NaiveBayesClassifier().fit(X, [0, 1])
    with pytest.raises(InvalidRow, match='default_kind="counts"'):
        NaiveBayes().learn_many(abs(X), [0, 1])


@pytest.mark.parametrize("form", [list, tuple, np.array, pd.Series])
def test_strings_are_texts_however_short(form):
    model = NaiveBayesClassifier().fit(form(["Refund me", "Log in"]), ["billing", "login"])
    assert model.predict(form(["a refund", "cannot log on"])).tolist() == ["billing", "login"]


def test_dicts_are_rows():
    rows = embedded_rows(200)
    assert_same_statistics(NaiveBayesClassifier().fit(*split(rows)).model_, learned(rows))
    assert cross_val_score(NaiveBayesClassifier(weighted=True), *split(rows), cv=2).min() > 0.95


def test_one_text_by_itself_is_refused():
    with pytest.raises(ValueError, match="put a single text or dict into a list"):
        NaiveBayesClassifier().fit(TEXTS, LABELS).predict("free prize")
