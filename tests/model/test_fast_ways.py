"""The packer, the tables, the tiles and the quads give exactly what the ordinary ways do.

A fast way hands what it doubts to the ordinary one, so equal results alone would not show that it
ran. Each case that is meant to take one also counts its rows with `spying`.
"""

import contextlib
import dataclasses
import itertools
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
from streamnb.model import statistics
from streamnb.model.kernels.elementary import exp, log
from streamnb.model.kernels.layout import HEADER, NUMBER, STRING
from streamnb.model.kernels.plain.tiles import run_tiles
from streamnb.model.rows import encoding
from streamnb.model.rows.tables import EncodedTable
from streamnb.native.simd import four
from tests.model import oracle
from tests.rows import assert_same_bits, learned


@dataclasses.dataclass
class RowsByWay:
    tables: int = 0  # Encoded a column at a time.
    tiles: int = 0  # Of those, the rows that were learned or scored in tiles.
    rules: int = 0  # Packed in Python, and so neither in a table nor by the compiled packer.


@contextlib.contextmanager
def spying():
    """Count the rows that take each way inside the block."""
    rows = RowsByWay()
    real_call = statistics.call
    real_parts = EncodedTable.parts
    real_by_rules = encoding.RowEncoder._by_rules

    def call(kernel, *arguments):
        result = real_call(kernel, *arguments)
        if kernel is run_tiles:
            *_, start, _stop, _steps = arguments
            rows.tiles += result - start
        return result

    def parts(table):
        rows.tables += table.rows
        return real_parts(table)

    def by_rules(*arguments):
        rows.rules += 1
        return real_by_rules(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(statistics, "call", call)
        patch.setattr(EncodedTable, "parts", parts)
        patch.setattr(encoding.RowEncoder, "_by_rules", by_rules)
        yield rows


@pytest.fixture(autouse=True)
def _packer_from_the_first_row(monkeypatch):
    """A process leaves its first rows to the rules, which would tie a test to those before it."""
    monkeypatch.setattr(encoding, "_rows_so_far", itertools.count(encoding._ROWS_BEFORE_PACKER))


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
    by_rows = NaiveBayes(kinds, **options)
    run = by_rows.start_run()
    for row in zip(rows, y, w, strict=True):
        run.add(*row)
    expected = by_row(run.finish())

    batched = NaiveBayes(kinds, **options)
    with spying() as scoring_and_learning:
        found = by_row(batched.score_then_learn(X, y, w))
    assert len(found) == 700
    assert found == expected
    assert_same_bits(batched, by_rows)

    unwatched = NaiveBayes(kinds, **options)
    with spying() as learning:
        unwatched.learn_many(X, y, w)
    assert_same_bits(unwatched, by_rows)

    queries, *_ = eventful_table(1, 300, *shape)
    with spying() as scoring:
        proba = batched.predict_proba_many(queries).to_dict("records")
    assert proba == [batched.predict_proba_one(x) for x in queries.to_dict("records")]

    assert scoring_and_learning.tables == learning.tables == 700
    assert scoring.tables == 300
    assert scoring.tiles > 250


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("shape", SHAPES)
def test_a_table_of_known_classes_and_values_is_learned_in_tiles_as_its_rows_are(shape, options):
    """A new class or value stops a tile, so the first time through few of the rows are in one."""
    X, y, w, kinds = eventful_table(sum(shape), 700, *shape)
    rows = list(zip(X.to_dict("records"), y, w, strict=True))
    by_rows, batched, unwatched = (learned(rows, features=kinds, **options) for _ in range(3))
    run = by_rows.start_run()
    for row in rows:
        run.add(*row)
    expected = by_row(run.finish())
    with spying() as scoring_and_learning:
        found = by_row(batched.score_then_learn(X, y, w))
    with spying() as learning:
        unwatched.learn_many(X, y, w)
    assert found == expected
    assert_same_bits(batched, by_rows)
    assert_same_bits(unwatched, by_rows)
    fewest = 10 if "limits" in options else 700  # A value that the limit keeps out stays new.
    assert scoring_and_learning.tiles >= fewest
    assert learning.tiles >= fewest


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
    with spying() as learning:
        batched.learn_many(pa.table(X).slice(3), y[3:], w[3:])
    assert learning.tables == 39_997
    assert learning.tiles > 1000  # Many rows bring a new value, which stops a tile.
    rows = zip(X[3:].to_dict("records"), y[3:], w[3:], strict=True)
    assert_same_bits(batched, learned(rows, features=kinds))


def test_a_very_wide_table_is_learned_and_scored_as_its_rows_are():
    X, y, w, kinds = eventful_table(0, 1000, 3, 301, 2)
    rows = X.to_dict("records")
    batched = NaiveBayes(kinds)
    with spying() as learning:
        batched.learn_many(X, y, w)
    by_rows = learned(zip(rows, y, w, strict=True), features=kinds)
    assert_same_bits(batched, by_rows)
    with spying() as scoring:
        proba = batched.predict_proba_many(X[X.columns[::-1]])  # Its curves are all stale.
    assert learning.tables == scoring.tables == 1000
    assert learning.tiles > 250  # It is too wide to be scored in tiles.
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
    X = rng.integers(99, size=(7000, 40)) / 4
    y = rng.integers(3, size=7000)
    w = rng.random(7000)
    X[rng.random(X.shape) < 0.1] = np.nan
    X[0] = 1
    rows = [dict(enumerate(x)) for x in X]
    expected = learned(zip(rows, y.tolist(), w, strict=True))
    model = NaiveBayes()
    with spying() as learning:
        model.learn_many(layout(X), y, w)
    with spying() as scoring:
        proba = model.predict_proba_many(layout(X))
    assert learning.tables == scoring.tables == 7000
    assert learning.tiles > 6900
    assert scoring.tiles == 7000
    assert_same_bits(model, expected)
    assert np.array_equal(proba, expected.predict_proba_many(X))
    X[-1, -1] = -np.inf
    with pytest.raises(InvalidRow, match="row 6999: feature '39' got -inf"):
        model.learn_many(layout(X), y)
    assert_same_bits(model, expected)


@pytest.mark.parametrize("labels", [[3, 0, 255, 3], [256, 1, 0, 1], [-1, 5, 5, 0]])
def test_whole_labels_become_classes_in_order_of_appearance(labels):
    model = NaiveBayes()
    with spying() as learning:
        model.learn_many(np.ones((4, 1)), np.array(labels))
    assert learning.tables == 4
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
    single_keys = [{key: value} for key in row for value in (None, row[key])]
    for x in [*single_keys, row]:
        with contextlib.suppress(InvalidRow):
            familiar.predict_one(x)
    fresh = NaiveBayes.from_bytes(familiar.to_bytes())
    with spying() as packing:
        expected = outcome(fresh, row)
    assert packing.rules > 0
    assert outcome(familiar, row) == expected


def without_padding(record):
    """A record with zeros after each string. The packer leaves those bytes as it found them."""
    record = bytearray(record)
    header = np.frombuffer(record, HEADER, 1)[0]
    at = HEADER.itemsize + header["numbers"] * NUMBER.itemsize
    for _ in range(header["strings"]):
        length = np.frombuffer(record, STRING, 1, at)[0]["length"]
        end = at + STRING.itemsize + length
        at = end + -length % 8
        record[end:at] = bytes(at - end)
    return record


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
    model = learned([first, (row, "yes")], features=kinds | {"skip": "ignore"})
    encoder = model._engine.encoder
    with spying() as packing:
        packed = encoder.encode(row, 0, 1.0, [])
        model.learn_one(row, "yes")
    assert packing.rules == 0
    assert without_padding(packed) == without_padding(encoder._by_rules(row, 0, 1.0, []))


@pytest.mark.parametrize("kind", [int, float])
def test_whole_numbers_are_spelled_as_the_rules_spell_them(kind):
    edges = [0, 2**53 + 1, -5, *(10**k + step for k in range(18) for step in (-1, 0))]
    values = [kind(each) for each in edges]
    model = learned([({"id": "first"}, "a")] * 2, default_kind="categorical")
    for value in values:
        with spying() as packing:
            model.learn_one({"id": value}, "a")
        is_exact_as_float = 0 <= value < 2**53
        if is_exact_as_float:
            assert packing.rules == 0
    assert set(model.describe().counts("id")) == {"first", *(str(int(each)) for each in values)}


def test_a_refused_rows_feature_does_not_keep_its_place():
    model = NaiveBayes()
    with pytest.raises(InvalidRow):
        model.learn_many([{"gone": 1.0}, {"gone": 1e200}], ["a", "a"])
    rows = [({"kept": 5.0}, "a"), ({"gone": 2.0}, "a")]
    for row in rows:
        model.learn_one(*row)
    assert_same_bits(model, learned(rows))


def test_a_wide_frame_may_have_ignored_and_empty_columns_but_no_twins():
    X = pd.DataFrame(np.random.default_rng(0).random((9, 40))).add_prefix("n").assign(n7=np.nan)
    y = list("abc") * 3
    kinds = {"n3": "ignore"}
    model = NaiveBayes(kinds)
    with spying() as learning:
        model.learn_many(X, y)
    assert learning.tables == 9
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
        assert shortcut(good, 0, 1.0, [])
        assert shortcut(bad, 0, 1.0, []) is None
    bytes_in_use, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert list(map(sys.getrefcount, watched_objects)) == before
    assert bytes_in_use < 20_000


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
    with spying() as learning:
        model.learn_many(X, ["a", "b"])
    assert learning.tables == 2
    assert_same_bits(model, learned([({"x": 1.0}, "a"), ({"x": 2.0}, "b")]))


def test_an_empty_column_need_not_have_offsets():
    empty = pa.Array.from_buffers(pa.string(), 0, [None, pa.py_buffer(b""), pa.py_buffer(b"")])
    model = learned([({"c": "x"}, "a")])
    assert model.predict_many(pa.record_batch({"c": empty})).to_pylist() == []
