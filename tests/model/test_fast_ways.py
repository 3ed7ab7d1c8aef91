"""The packer, the tiles and the quads give exactly what the plain ways do."""

import contextlib
import sys
import tracemalloc
from collections import Counter
from decimal import Decimal

import numba
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamnb import InvalidRow, NaiveBayes
from streamnb.model.kernels.elementary import exp, log
from streamnb.native.simd import four
from tests.model import oracle
from tests.rows import assert_same_bits, learned


def eventful_table(seed, rows, classes, numbers, categories):
    """Mostly ordinary rows, and now and then each thing that a tile must stop at."""
    rng = np.random.default_rng(seed)
    y = np.minimum(rng.integers(classes, size=rows), np.arange(rows) // 20)
    columns = {}
    for i in range(numbers):
        x = rng.normal(y, 1) * np.where(rng.random(rows) < 0.002, 1e9, 1)
        x[(rng.random(rows) < 0.05) | (np.arange(rows) < 40 * (i == 1))] = np.nan
        columns[f"n{i:02}"] = np.where(y == 1, 7.0, x) if i == 5 else x
    for i in range(categories):
        codes = np.where(rng.random(rows) < 0.01, np.arange(rows), (y + rng.poisson(1, rows)) % 6)
        values = pd.Series([f"{'long ' * i}{code}" for code in codes]).mask(rng.random(rows) < 0.05)
        columns[f"c{i}"] = values.astype("category") if i % 2 else values
    kinds = {name: "continuous" if name[0] == "n" else "categorical" for name in columns}
    return pd.DataFrame(columns), y.tolist(), rng.choice([1, 1, 0.5, 3], rows).tolist(), kinds


def by_row(parts):
    """Each row's probabilities, choice and class."""
    return [
        (np.trim_zeros(proba, "b").tolist(), choice, truth)
        for part in parts
        for proba, choice, truth in zip(*part[:3], strict=True)
    ]


SHAPES = [(1, 4, 0), (2, 8, 3), (3, 0, 2), (4, 5, 1), (5, 19, 4), (13, 4, 2)]
OPTIONS = [
    {},
    {"alpha": 1e-12, "ddof": 1},
    {"text_model": "complement", "min_confidence": 0.6},
    {"priors": {k: k + 1 for k in range(13)}, "costs": {0: {1: 9}}},
    {"limits": {"values": 4}},
]


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("shape", SHAPES)
def test_a_table_is_scored_and_learned_as_its_rows_are(shape, options):
    X, y, w, kinds = eventful_table(sum(shape), 700, *shape)
    rows = X.to_dict("records")
    by_rows, batched, unwatched = (NaiveBayes(kinds, **options) for _ in range(3))
    run = by_rows.start_run()
    for row in zip(rows, y, w, strict=True):
        run.add(*row)
    expected, found = by_row(run.finish()), by_row(batched.score_then_learn(X, y, w))
    unwatched.learn_many(X, y, w)
    for model in (batched, unwatched):
        assert_same_bits(model, by_rows)
    assert len(found) == 700 and found == expected
    queries = eventful_table(1, 300, *shape)[0]
    proba = [batched.predict_proba_one(x) for x in queries.to_dict("records")]
    assert batched.predict_proba_many(queries).to_dict("records") == proba


@pytest.mark.parametrize("shape", SHAPES)
def test_wide_rows_and_many_classes_agree_with_the_oracle(shape):
    X, y, w, kinds = eventful_table(3, 300, *shape)
    rows = [
        ({name: value for name, value in x.items() if value == value}, label, weight)
        for x, label, weight in zip(X.to_dict("records"), y, w, strict=True)
    ]
    model = NaiveBayes(kinds)
    for done, (x, label, weight) in enumerate(rows):
        scores = model.joint_log_likelihood(x)  # So that curves are refitted class by class.
        if done % 37 == 36:
            expected = oracle.joint_log_likelihood(rows[:done], kinds, x)
            assert scores == pytest.approx(expected, rel=1e-6)
        model.learn_one(x, label, weight)


def test_a_table_longer_than_a_part_is_learned_as_its_rows_are():
    X, y, w, kinds = eventful_table(0, 40_000, 3, 2, 2)
    batched = NaiveBayes(kinds)
    batched.learn_many(pa.table(X).slice(3), y[3:], w[3:])
    rows = zip(X[3:].to_dict("records"), y[3:], w[3:], strict=True)
    assert_same_bits(batched, learned(rows, features=kinds))


def test_a_very_wide_table_is_learned_and_scored_as_its_rows_are():
    X, y, w, kinds = eventful_table(0, 1000, 3, 301, 2)
    rows, batched = X.to_dict("records"), NaiveBayes(kinds)
    batched.learn_many(X, y, w)
    by_rows = learned(zip(rows, y, w, strict=True), features=kinds)
    assert_same_bits(batched, by_rows)
    proba = batched.predict_proba_many(X[X.columns[::-1]])  # Its curves are all stale.
    expected = pd.DataFrame(map(by_rows.predict_proba_one, rows))
    np.testing.assert_allclose(proba, expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("code", [-1, 2, 300])
def test_a_label_code_outside_its_dictionary_is_refused(code):
    labels = pa.DictionaryArray.from_arrays([0, code], ["a", "b"], safe=False)
    with pytest.raises(InvalidRow):
        NaiveBayes().learn_many(np.ones((2, 1)), labels)


LAYOUTS = [
    np.asfortranarray,
    lambda X: np.asfortranarray(np.vstack([X[:3], X, X[:5]]))[3:-5],
    lambda X: np.asfortranarray(X[:, ::-1])[:, ::-1],
    lambda X: np.asfortranarray(X[::-1])[::-1],
    lambda X: np.asfortranarray(X, ">f8"),
    lambda X: X.astype(np.float32),
    lambda X: X.astype(">f8"),
    lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    lambda X: pd.DataFrame(X, copy=False),
    lambda X: pd.DataFrame(X).iloc[:, ::-1],
]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_array_means_the_same_in_any_layout(layout):
    rng = np.random.default_rng(0)
    X, y, w = rng.integers(99, size=(7000, 40)) / 4, rng.integers(3, size=7000), rng.random(7000)
    X[rng.random(X.shape) < 0.1], X[0] = np.nan, 1
    model, expected = (
        NaiveBayes(),
        learned(zip(map(dict, map(enumerate, X)), y.tolist(), w, strict=True)),
    )
    model.learn_many(layout(X), y, w)
    assert_same_bits(model, expected)
    assert np.array_equal(model.predict_proba_many(layout(X)), expected.predict_proba_many(X))
    X[-1, -1] = -np.inf
    with pytest.raises(InvalidRow, match="row 6999: feature '39' got -inf"):
        model.learn_many(layout(X), y)
    assert_same_bits(model, expected)


@pytest.mark.parametrize("labels", [[3, 0, 255, 3], [256, 1, 0, 1], [-1, 5, 5, 0]])
def test_whole_labels_become_classes_in_order_of_appearance(labels):
    model = NaiveBayes()
    model.learn_many(np.ones((4, 1)), np.array(labels))
    assert list(model.class_counts.items()) == list(Counter(labels).items())


KINDS = {"1": "continuous", "2": "categorical", "3": "text", "4": "ignore", "true": "categorical"}
_scalars = st.sampled_from(
    [
        *(None, True, False, 0, 1, 1.0, -1, -0.0, 2.5, 10**20, 10**400, 1e101, np.inf, np.nan),
        *("", "1", "4.9", "a", "Two words", "STRAßE", "西瓜", "nul\0", "\ud800", b"a", (1,)),
        *(np.float32(0.1), np.float64(1), np.int64(1), np.bool_(1), np.str_("a"), Decimal(1)),
        *(np.float32("nan"), np.timedelta64(1, "s"), pd.NA),
    ]
)
_values = _scalars | st.dictionaries(st.sampled_from(["a", "b", "é", "", 1, "1"]), _scalars)
_keys = st.sampled_from([*KINDS, 1, 2, 3, 4, 5, 2.0, True, ("3",), np.str_("2"), np.int64(1)])
_rows = st.dictionaries(_keys, _values, max_size=3)


def outcome(model, row):
    try:
        model.learn_one(row, "yes")
    except InvalidRow as error:
        return str(error)
    return model.to_bytes()


@settings(max_examples=400)
@given(_rows, st.sampled_from([None, "counts", "ignore"]))
def test_a_row_means_the_same_once_its_keys_and_values_are_familiar(row, default_kind):
    first = {"1": 1.0, "2": "a", "3": "a", "true": "a"}
    familiar = learned([(first, "yes")], features=KINDS, default_kind=default_kind)
    for x in (*({key: value} for key in row for value in (None, row[key])), row):
        with contextlib.suppress(InvalidRow):
            familiar.predict_one(x)
    fresh = NaiveBayes.from_bytes(familiar.to_bytes())
    assert outcome(familiar, row) == outcome(fresh, row)


@pytest.mark.parametrize(
    "row",
    [
        {"n": 1, "m": np.float32(2), "c": True, "d": 7, "e": "é", "t": "two words", "skip": []},
        {"n": None, "c": np.nan, "t": {"b": 1, "a": 2.5}},
        {0: 1.0, 1: "a"},
    ],
)
def test_everyday_rows_take_the_shortcut(row):
    kinds = {"n": "continuous", "c": "categorical", "d": "categorical", "t": "text"}
    first = ({"n": 0, "c": "a"}, "yes")
    encoder = learned([first, (row, "yes")], features=kinds | {"skip": "ignore"})._engine.encoder
    assert len(encoder._pack(row, 0, 1.0, [])) == len(encoder._by_rules(row, 0, 1.0, []))


@pytest.mark.parametrize("kind", [int, float])
def test_whole_numbers_are_spelled_as_the_rules_spell_them(kind):
    edges = [0, 2**53 + 1, -5, *(10**k + step for k in range(18) for step in (-1, 0))]
    values = [kind(each) for each in edges]
    model = learned([({"id": each}, "a") for each in values], default_kind="categorical")
    assert set(model.describe().counts("id")) == {str(int(each)) for each in values}


def test_a_refused_rows_feature_does_not_keep_its_place():
    model = NaiveBayes()
    with pytest.raises(InvalidRow):
        model.learn_many([{"gone": 1.0}, {"gone": "no number"}], ["a", "a"])
    rows = [({"kept": 5.0}, "a"), ({"gone": 2.0}, "a")]
    for row in rows:
        model.learn_one(*row)
    assert_same_bits(model, learned(rows))


def test_a_wide_frame_may_have_ignored_and_empty_columns_but_no_twins():
    X = pd.DataFrame(np.random.default_rng(0).random((9, 40))).add_prefix("n").assign(n7=np.nan)
    model, y, kinds = NaiveBayes({"n3": "ignore"}), list("abc") * 3, {"n3": "ignore"}
    model.learn_many(X, y)
    assert_same_bits(model, learned(zip(X.to_dict("records"), y, strict=True), features=kinds))
    with pytest.raises(InvalidRow, match="two columns are named 'n1'"):
        model.learn_many(X.rename(columns={"n2": "n1"}), y)


def test_the_packer_leaks_neither_references_nor_memory():
    good = {"n": float("1.5"), "c": str(123456), "t": {str(654321): 1.0}}
    bad = good | {"c": "\ud800"}
    shortcut = learned([(good, "yes")])._engine.encoder._pack
    watched_objects = [good, bad, *good, *good.values()]
    before = list(map(sys.getrefcount, watched_objects))
    tracemalloc.start()
    for _ in range(20_000):
        assert shortcut(good, 0, 1.0, []) and shortcut(bad, 0, 1.0, []) is None
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert list(map(sys.getrefcount, watched_objects)) == before and held < 20_000


@pytest.mark.parametrize(
    ("ours", "theirs", "x", "ulp"),
    [
        (exp, np.exp, -np.geomspace(1e-20, 706, 8000), 2),
        (log, np.log, np.r_[np.geomspace(1e-306, 1e308, 4000), np.linspace(0.5, 2, 4000)], 3),
    ],
)
def test_the_elementary_functions_are_numpys_to_a_few_ulp(ours, theirs, x, ulp):
    @numba.njit
    def apply(values):
        for i in range(0, len(values), 4):
            values[four(i)] = ours(values[four(i)])
        return values

    assert (np.abs(apply(x.copy()) - theirs(x)) <= ulp * np.abs(np.spacing(theirs(x)))).all()


def test_a_dict_of_another_class_is_read_through_its_items():
    class Doubled(dict):
        def items(self):
            return [(name, 2 * value) for name, value in super().items()]

    assert_same_bits(learned([(Doubled(x=1.0), "a")] * 3), learned([({"x": 2.0}, "a")] * 3))


@pytest.mark.filterwarnings("error")
def test_ignored_columns_of_pandas_own_types_raise_no_warning():
    times = pd.date_range("2026-01-01", periods=2, tz="UTC")
    X = pd.DataFrame({"x": [1.0, 2.0], "at": times, "span": pd.interval_range(0, 2)})
    model = NaiveBayes({"at": "ignore", "span": "ignore"})
    model.learn_many(X, ["a", "b"])
    assert_same_bits(model, learned([({"x": 1.0}, "a"), ({"x": 2.0}, "b")]))


def test_an_empty_column_need_not_have_offsets():
    empty = pa.Array.from_buffers(pa.string(), 0, [None, pa.py_buffer(b""), pa.py_buffer(b"")])
    assert not len(learned([({"c": "x"}, "a")]).predict_many(pa.record_batch({"c": empty})))
