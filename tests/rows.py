"""Rows to learn, and ways to compare what was learned."""

import os
import random
from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies as st

from streamnb import NaiveBayes

FIXTURES = Path(__file__).parent / "fixtures"
KINDS = {"x": "continuous", "y": "continuous", "colour": "categorical", "note": "text"}
WORDS = ["free", "Prize", "meeting", "straße", "西瓜很甜", "a", "internationalisation"]


def public(name):
    path = Path(os.environ.get("STREAMNB_DATA", Path(__file__).parents[2] / "shared/data"), name)
    if not path.exists():
        pytest.skip(f"the public data set {name} is not here; STREAMNB_DATA names its directory")
    return path


def mixed_rows(count, seed=0, classes="abc"):
    chance, rows = random.Random(seed), []
    for _ in range(count):
        k = chance.randrange(len(classes))
        x = {
            "x": chance.gauss(k, 1),
            "y": chance.gauss(100 - 3 * k, 5),
            "colour": chance.choice(["red", "green", "blue", "grey"][k % 3 : k % 3 + 2]),
            "note": " ".join(chance.choices(WORDS[k % 3 :], k=5)),
        }
        rows.append((x, classes[k]))
    return rows


def embedded_rows(count, seed=0, classes="abc", length=24, noise=1.0):
    """`mixed_rows` with a vector, whose numbers a float32 holds exactly."""
    means = np.random.default_rng(length).normal(size=(len(classes), length))
    noises = np.random.default_rng(seed).normal(0, noise, size=(count, length))
    return [
        (x | {"embedding": (means[classes.index(y)] + gap).astype(np.float32).tolist()}, y)
        for (x, y), gap in zip(mixed_rows(count, seed, classes), noises, strict=True)
    ]


_numbers = st.one_of(st.integers(-3, 3).map(float), st.floats(-1e3, 1e3).map(lambda x: round(x, 3)))
_values = {
    "x": _numbers,
    "y": _numbers.map(lambda x: x + 1e6),
    "colour": st.sampled_from(["red", "green", "nul\0", "a long name of a colour", "绿"]),
    "note": st.lists(st.sampled_from(WORDS), min_size=1, max_size=6).map(", ".join),
}
features = st.fixed_dictionaries({}, optional=_values)
labelled_rows = st.lists(
    st.tuples(features, st.sampled_from("abc"), st.sampled_from([1.0, 1.0, 0.1, 2.5])), max_size=30
)


def learned(rows, **options):
    model = NaiveBayes(**options)
    for row in rows:
        model.learn_one(*row)
    return model


def split(rows):
    """Rows as the arguments of `learn_many`."""
    return [list(column) for column in zip(*rows, strict=True)]


def assert_same_bits(ours, theirs):
    """Everything learned is identical. Declared kinds and provenance may differ."""
    (a, arrays_a), (b, arrays_b) = ours.to_contents(), theirs.to_contents()
    assert a["model"]["labels"] == b["model"]["labels"]
    names_and_kinds = ([each[:2] for each in header["model"]["features"]] for header in (a, b))
    assert next(names_and_kinds) == next(names_and_kinds)
    for name in (arrays_a.keys() | arrays_b.keys()) - {"provenance", "worker.ids", "ledger"}:
        assert arrays_a[name].tobytes() == arrays_b[name].tobytes(), name


def statistics(model):
    description = model.describe()
    found = {("class", label): weight for label, weight in model.class_counts.items()}
    for name, kind in description.schema.members:
        if kind == "vector":
            for label, mean in description.means(name).items():
                found |= {(name, i, label): each for i, each in enumerate(mean)}
    for name in (description.schema.lanes[lane] for lane in description.schema.number_lanes()):
        for label, moments in description.moments(name).items():
            found |= {(name, label, key): value for key, value in vars(moments).items()}
    for name in description.schema.fields:
        for value, counts in description.counts(name).items():
            found |= {(name, value, label): count for label, count in counts.items()}
    return found


def assert_same_statistics(ours, theirs, rel=1e-7):
    assert statistics(ours) == pytest.approx(statistics(theirs), rel=rel, abs=1e-9)


def assert_distribution(proba):
    values = np.array(list(proba.values()))
    assert (values >= 0).all()
    assert values.sum() == pytest.approx(1, abs=1e-12)
