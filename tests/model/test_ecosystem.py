import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from river import checks, datasets, evaluate, feature_extraction, metrics, preprocessing
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from streamnb import InvalidRow, NaiveBayes
from streamnb.sklearn import NaiveBayesClassifier
from tests.rows import learned, mixed_rows, split


@pytest.mark.parametrize(
    "check", list(checks.yield_checks(NaiveBayes())), ids=lambda check: check.__name__
)
def test_rivers_checks(check):
    check(NaiveBayes())


def test_it_works_in_river_pipelines():
    scaled = preprocessing.StandardScaler() | NaiveBayes(weighted=True)
    assert (
        evaluate.progressive_val_score(datasets.Phishing(), scaled, metrics.Accuracy()).get() > 0.88
    )
    messages = [
        ("win a free prize", "spam"),
        ("see you at the meeting", "ham"),
        ("free free", "spam"),
    ]
    for model in (NaiveBayes(default_kind="counts"), NaiveBayes()):
        pipeline = feature_extraction.BagOfWords(ngram_range=(1, 2)) | model
        for text, label in messages:
            pipeline.learn_one(text, label)
        assert pipeline.predict_one("a free prize") == "spam"


def test_batches_come_back_as_the_kind_of_frame_that_went_in():
    rows = mixed_rows(50, classes=[10, 20])
    model, X = learned(rows), split(rows[:3])[0]
    answers, labels = [model.predict_one(x) for x in X], list(model.class_counts)
    frame = pd.DataFrame(X, index=["p", "q", "r"])
    pd.testing.assert_series_equal(model.predict_many(frame), pd.Series(answers, frame.index))
    expected = pd.DataFrame([model.predict_proba_one(x) for x in X], frame.index, labels)
    pd.testing.assert_frame_equal(model.predict_proba_many(frame), expected)
    assert model.predict_many(pl.DataFrame(X)).equals(pl.Series(answers))
    assert model.predict_proba_many(pl.DataFrame(X)).columns == [str(label) for label in labels]
    assert model.predict_many(pa.Table.from_pylist(X)).equals(pa.array(answers))
    with pytest.raises(InvalidRow, match="none of the model's features"):
        model.predict_many(frame.to_numpy())
    assert learned([({0: 1.5}, "a")]).predict_proba_many(np.ones((3, 2))).shape == (3, 1)
    assert model.predict_many(frame[:0]).empty


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.ones((2, 2)), [1], "2 rows but 1 labels"),
        (np.ones(2), [1, 2], "2 dimensions"),
        ({"x": 1}, [1], "a batch must be"),
        ([1, 2], [1, 2], "row 0: a row must map"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), [1], "two columns are named 'a'"),
        (pd.DataFrame({"when": [1j]}), [1], "'when'"),
    ],
)
def test_a_bad_batch_is_refused_with_its_cause(X, y, message):
    with pytest.raises(InvalidRow, match=message):
        NaiveBayes().learn_many(X, y)


@pytest.mark.parametrize(
    "y", [pd.DataFrame({"y": ["a"]}), pa.table({"y": ["a"]}), np.array([["a"]])]
)
def test_labels_may_be_a_frame_of_one_column(y):
    model = NaiveBayes()
    model.learn_many([{}], y)
    assert model.class_counts == {"a": 1}


@parametrize_with_checks([NaiveBayesClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_grid_search_on_a_mixed_frame_with_missing_values():
    X, y = split(mixed_rows(300))
    X = pd.DataFrame(X).mask(np.random.default_rng(0).random((300, 4)) < 0.2)
    grid = {"alpha": [0.5, 1000], "weighted": [False, True]}
    search = GridSearchCV(
        NaiveBayesClassifier({"note": "text"}), grid, scoring="neg_log_loss", error_score="raise"
    ).fit(X, y)
    assert search.score(X, y) > -0.6
    assert search.best_params_ != {"alpha": 1000, "weighted": False}
    assert list(search.classes_) == ["a", "b", "c"]
