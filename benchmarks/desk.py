"""What a support desk sends: embeddings, HTML, long mails, and sparse matrices."""

import numpy as np
import pyarrow as pa
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer
from sklearn.linear_model import SGDClassifier
from sklearn.naive_bayes import MultinomialNB

from benchmarks import data
from benchmarks.harness import (
    assert_close,
    duration,
    heading,
    line,
    rate,
    rates,
    ratio,
    ratio_heading,
    seconds,
)
from streamnb import NaiveBayes
from streamnb.sklearn import NaiveBayesClassifier

CLASSES = 77


def embeddings(rows, length=384):
    """Noisy enough that about one row in ten is mistaken, as mistakes make a fit's work."""
    rng = np.random.default_rng(0)
    y = rng.integers(CLASSES, size=rows)
    X = rng.normal(size=(CLASSES, length))[y] + rng.normal(0, 0.26 * length**0.5, (rows, length))
    X = (X / np.linalg.norm(X, axis=1, keepdims=True)).astype(np.float32)
    return X, y, pa.table({"embedding": pa.FixedSizeListArray.from_arrays(X.ravel(), length)})


def learned(X, y, **settings):
    model = NaiveBayes(**settings)
    model.learn_many(X, y)
    return model


def one_by_one(rows, y, **settings):
    model = NaiveBayes(**settings)
    for x, label in zip(rows, y, strict=True):
        model.learn_one(x, label)
    return model.learned


def learning_vectors():
    ratio_heading("Learning vectors of 384 numbers, 77 classes")
    classes = np.arange(CLASSES)
    for rows in (10_000, 100_000):
        X, y, table = embeddings(rows)
        theirs, *ours = rates(
            rows,
            lambda X=X, y=y: SGDClassifier("log_loss").partial_fit(X, y, classes),
            lambda table=table, y=y: learned(table, y),
            lambda table=table, y=y: learned(table, y, weighted=True),
        )
        for name, each in zip(("plain", "weighted"), ours, strict=True):
            ratio(f"{name}, {rows:,} rows at once", "`SGDClassifier.partial_fit`", theirs, each)
    peer = SGDClassifier("log_loss").partial_fit(X[:1], y[:1], classes)
    (theirs,) = rates(30, lambda: [peer.partial_fit(X[i : i + 1], y[i : i + 1]) for i in range(30)])
    dicts, labels = [{"embedding": x} for x in X[:10_000]], y[:10_000].tolist()
    for name, weighted in (("plain", False), ("weighted", True)):
        (ours,) = rates(10_000, lambda w=weighted: one_by_one(dicts, labels, weighted=w))
        ratio(f"{name}, a row at a time", "the same", theirs, ours)


def scoring_vectors():
    heading("Scoring a vector, 77 classes", "Model", "An array", "A list", "In a batch")
    for length in (384, 1536):
        X, y, table = embeddings(5000, length)
        arrays = [{"embedding": x} for x in X]
        lists = [{"embedding": x} for x in X.tolist()]
        for name, weighted in (("plain", False), ("weighted", True)):
            model = learned(table, y, weighted=weighted)
            works = [
                lambda m=model, rows=rows: all(map(m.predict_proba_one, rows))
                for rows in (arrays, lists)
            ]
            works.append(lambda m=model, table=table: m.predict_proba_many(table))
            line(
                f"{name}, {length:,} numbers", *(duration(1 / each) for each in rates(5000, *works))
            )


def texts():
    ratio_heading("Text as it is sent, `learn_many`, 10 classes")
    short, y = data.texts(20_000, 10)
    long, _ = data.texts(2000, 10, words=600)
    html = short.assign(text="<div><p>" + short["text"] + "</p><br><p>Thanks!</p></div>")
    links = short.assign(text=short["text"] + " https://example.com/help")
    pieces = {"analyzer": "char_wb", "ngram_range": (4, 4)}
    for title, X, settings, vectorizing in (
        ("`subwords`", short, {"subwords": True}, pieces),
        ("600 words", long, {}, {}),
        ("with a link", links, {}, {}),
        ("HTML, which the peer does not read", html, {}, {}),
    ):
        vectorizer = HashingVectorizer(alternate_sign=False, n_features=2**17, **vectorizing)
        labels = y[: len(X)]
        ratio(
            title,
            "scikit-learn",
            *rates(
                len(X),
                lambda X=X, y=labels, v=vectorizer: MultinomialNB().fit(v.transform(X["text"]), y),
                lambda X=X, y=labels, settings=settings: learned(X, y, **settings),
            ),
        )


def sparse():
    ratio_heading("`NaiveBayesClassifier` on a sparse matrix of 100,000 texts")
    for classes, vectorizer in ((2, CountVectorizer()), (CLASSES, TfidfVectorizer())):
        frame, labels = data.texts(100_000, classes)
        X, y = vectorizer.fit_transform(frame["text"]), labels.to_numpy(str)
        models = MultinomialNB().fit(X, y), NaiveBayesClassifier().fit(X, y)
        assert_close(*(each.predict_proba(X[:100]) for each in models))
        about = f"{type(vectorizer).__name__}, {classes} classes"
        fits = (lambda each=each, X=X, y=y: each.fit(X, y) for each in models)
        ratio(f"`fit`, {about}", "`MultinomialNB`", *rates(len(y), *fits))
        answers = (lambda each=each, X=X: each.predict_proba(X) for each in models)
        ratio(f"`predict_proba`, {about}", "`MultinomialNB`", *rates(len(y), *answers))


def through_redis():
    from benchmarks.processes import server, worker
    from streamnb import Client

    heading("Vectors of 384 numbers through Redis, 77 classes", "Call", "Rate")
    X, y, table = embeddings(20_000)
    rows = [{"embedding": x} for x in X]
    with server() as url, worker(url), Client(url, timeout=120) as client:
        for title, count, work in (
            ("`learn_many`, a table", len(y), lambda: client.wait(client.learn_many(table, y))),
            ("`learn_many`, dicts", len(y), lambda: client.wait(client.learn_many(rows, y))),
            ("`learn`", 1000, lambda: client.wait([*map(client.learn, rows[:1000], y)][-1])),
            ("`predict`", 1000, lambda: [*map(client.predict, rows[:1000])]),
        ):
            line(title, rate(count / seconds(work)))
        for i, row in enumerate(rows[:10_000]):
            client.predict(row, id=i)
        line(
            "`unlabelled`, waiting predictions searched", rate(10_000 / seconds(client.unlabelled))
        )


def main():
    learning_vectors()
    scoring_vectors()
    texts()
    sparse()
    through_redis()
