"""Rows of other shapes than the reference. None may be slower than river."""

import random
from functools import partial

from river import feature_extraction, naive_bayes

from benchmarks import data
from benchmarks.harness import assert_close, heading, in_turns, line, rate, rates
from benchmarks.library import alternate, learn, per_row, predict, river_text
from benchmarks.peers import River, Sklearn
from streamnb import NaiveBayes


def some_of(rows, count, chance=random.Random(0)):  # noqa: B008
    return [(dict(chance.sample(list(x.items()), count)), y) for x, y in rows]


def shapes():
    def rows(*args, **options):
        return data.pairs(*data.frame(*args, **options))

    gaussian, wide = naive_bayes.GaussianNB, rows(2000, 2, numbers=1000, categories=0)
    numbers = rows(20_000, 2, categories=0)
    yield "1 number", gaussian, {}, rows(20_000, 2, numbers=1, categories=0)
    yield "1 category", naive_bayes.CategoricalNB, {}, rows(20_000, 2, numbers=0, categories=1)
    yield "1,000 numbers", gaussian, {}, wide
    yield "keys vary: 10 of 1,000 numbers", gaussian, {}, some_of(wide * 10, 10)
    yield "half of 8 numbers missing", gaussian, {}, some_of(numbers, 4)
    yield "half of the reference row missing", River, {}, some_of(rows(20_000, 2), 7)
    yield (
        "whole numbers and float labels",
        gaussian,
        {},
        [({name: int(9 * value) for name, value in x.items()}, float(y[-1])) for x, y in numbers],
    )
    yield (
        "8 booleans",
        naive_bayes.CategoricalNB,
        {},
        [({name: value > 0 for name, value in x.items()}, y) for x, y in numbers],
    )
    yield "77 classes", River, {}, rows(10_000, 77)
    yield (
        "a million distinct values",
        River,
        {"features": {"c": "categorical"}},  # Or it would be taken for an id, and not learned.
        [({"n": float(i % 7), "c": f"v{i}"}, "ab"[i % 2]) for i in range(1_000_000)],
    )
    yield (
        "200,000 distinct whole-number categories",
        naive_bayes.CategoricalNB,
        {"default_kind": "categorical"},
        [({"id": 7 * i}, "ab"[i % 2]) for i in range(200_000)],
    )
    messages = data.pairs(*data.texts(5000, 77))
    yield "text, 77 classes", river_text, {}, messages
    bag = feature_extraction.BagOfWords(on="text").transform_one
    yield (
        "bags of words",
        naive_bayes.MultinomialNB,
        {"default_kind": "counts"},
        [(dict(bag(x)), y[-1]) for x, y in messages],
    )


def beside(theirs, ours):
    return f"{rate(ours)} ({ours / theirs:,.1f}x)"


def by_rows():
    heading(
        "Other shapes, a row at a time (ratio to river)",
        "Shape",
        "learn",
        "predict",
        "predict, then learn",
    )
    for name, theirs, options, rows in shapes():
        ours = partial(NaiveBayes, **options)
        turns = [(per_row(learn, theirs, rows), per_row(learn, ours, rows))]
        their_model, our_model = learn(theirs(), rows), learn(ours(), rows)
        few = rows[: 3 if len(rows) > 10**5 else 200]  # river sums over all values for each.
        turns += [
            (
                per_row(work, lambda model=their_model: model, few),
                per_row(work, lambda model=our_model: model, rows[:2000]),
            )
            for work in (predict, alternate)
        ]
        line(name, *(beside(*1 / in_turns(*turn, budget=2)) for turn in turns))


def frames():
    yield "10 rows", *data.frame(10, 2)
    yield "1,000 rows", *data.frame(1000, 2)
    yield "1,000 numbers and 1 category", *data.frame(20_000, 2, numbers=1000, categories=1)
    yield "1 number and 100 categories", *data.frame(20_000, 2, numbers=1, categories=100)
    yield "77 classes", *data.frame(100_000, 77)
    yield "500,000 distinct values", *data.frame(700_000, 2, 1, 1, values=1_000_000)


def in_batches():
    heading("Other shapes, as frames (ratio to scikit-learn)", "Shape", "learn", "predict")
    for name, X, y in frames():
        theirs, ours = Sklearn().fit(X, y), NaiveBayes()
        ours.learn_many(X, y)
        proba = ours.predict_proba_many(X[:1000]).sort_index(axis=1)
        assert_close(proba, theirs.predict_proba(X[:1000]))
        turns = (
            (partial(Sklearn().fit, X, y), lambda X=X, y=y: NaiveBayes().learn_many(X, y)),
            (partial(theirs.predict_proba, X), partial(ours.predict_proba_many, X)),
        )
        line(name, *(beside(*rates(len(X), *turn)) for turn in turns))


def as_they_come():
    X, y = data.frame(20_000, 2)
    flat = X.to_dict("records")

    def nested(x):
        names, card = list(x), {"c0": x["c0"], "c1": x["c1"]}
        card["issuer"] = {name: x[name] for name in names[10:]}
        return {"order": {name: x[name] for name in names[:8]}, "card": card}

    heading(
        "The reference row as it really comes",
        "Shape",
        "`learn_one`",
        "`predict_proba_one`",
        "`learn_many`",
    )
    for name, rows in (
        ("flat", flat),
        ("in three objects, two deep", list(map(nested, flat))),
        ("with three tags", [x | {"tags": [x["c0"], x["c1"], "new"]} for x in flat]),
        (
            "with an ISO 8601 time",
            [x | {"at": f"2027-01-02T{i % 24:02}:00:00Z"} for i, x in enumerate(flat)],
        ),
        ("with a list that is left out", [x | {"prices": [x["n0"]]} for x in flat]),
    ):
        pairs = list(zip(rows, y.tolist(), strict=True))
        model = learn(NaiveBayes(), pairs)
        timers = (
            per_row(learn, NaiveBayes, pairs),
            per_row(predict, lambda model=model: model, pairs),
        )
        in_a_batch = rates(len(rows), lambda rows=rows: NaiveBayes().learn_many(rows, y))
        line(name, *map(rate, [*1 / in_turns(*timers, budget=2), *in_a_batch]))


def main():
    by_rows()
    in_batches()
    as_they_come()
