import math
from collections import defaultdict
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from streamnb import InvalidConfig, InvalidRow, NaiveBayes
from streamnb.model.words import tokenize
from tests.rows import KINDS, assert_same_bits, learned, mixed_rows, split

GOOD = {"x": 1.0, "y": 2.0, "colour": "red"}
BAD = [
    ({"x": math.inf}, "a", 1, "'x' got inf"),
    ({"x": -1e200}, "a", 1, "'x' got -1e"),
    ({"x": 10**400}, "a", 1, "'x' got inf"),
    ({"x": "lots"}, "a", 1, "'x' is continuous but got 'lots'"),
    ({"x": "1,234"}, "a", 1, "decimals or thousands"),
    ({"colour": b"red"}, "a", 1, "'colour'"),
    ({"colour": math.inf}, "a", 1, "'colour'"),
    ({"colour": "\ud800"}, "a", 1, "'colour'.*Unicode"),
    ({"new": b"raw"}, "new class", 1, "'new'"),
    ({"note": {"free": -1}}, "a", 1, "count of 'free' in feature 'note'"),
    ({"7": 1, 7: 2}, "a", 1, "'7' is given twice"),
    ({}, None, 1, "label is missing"),
    ({}, math.nan, 1, "label is missing"),
    ({}, ["a"], 1, "label must be"),
    ({}, "a" * 2000, 1, "longer than"),
    ({}, "a", -1, "weight"),
    ({}, "a", math.nan, "weight"),
    ({"x": "lots"}, "a", 0, "'x' is continuous"),
]


@pytest.mark.parametrize(("change", "label", "weight", "message"), BAD)
def test_a_bad_row_is_refused_by_name_and_changes_nothing(change, label, weight, message):
    declared = {"x": "continuous", "note": "text"}
    model = learned([*mixed_rows(20), (GOOD, "a")], features=declared)  # The shortcut knows these.
    before, row = model.to_bytes(), GOOD | change
    with pytest.raises(InvalidRow, match=message):
        model.learn_one(row, label, weight)
    for batch in (
        [GOOD | {"other": 1}, row],
        pd.DataFrame([GOOD | {"other": 1}, row], dtype=object),
    ):
        with pytest.raises(InvalidRow, match=f"row 1: .*{message}|two columns"):
            model.learn_many(batch, ["fresh", label], [1, weight])
    assert model.to_bytes() == before


def test_a_bad_number_in_an_array_is_refused_with_its_row():
    model, X = NaiveBayes(), np.ones((5000, 3))
    X[4321, 2] = 1e200
    with pytest.raises(InvalidRow, match="row 4321: feature '2'"):
        model.learn_many(X, np.zeros(5000))
    assert model.to_bytes() == NaiveBayes().to_bytes()
    assert X.flags.writeable


@pytest.mark.parametrize(
    "kind",
    [
        np.int8,
        np.uint8,
        np.int16,
        np.int32,
        np.int64,
        np.uint64,
        np.float16,
        np.float32,
        np.float64,
        np.longdouble,
        Decimal,
    ],
)
def test_other_scalars_behave_as_pythons(kind):
    def rows(kind, boolean, text):
        return [
            (
                {"x": kind(i), "c": kind(i % 3), "b": boolean(i % 2), "s": text("u")},
                kind(i % 2),
                kind(2),
            )
            for i in range(40)
        ]

    plain = float if "float" in kind.__name__ or kind in (Decimal, np.longdouble) else int
    ours = learned(rows(kind, np.bool_, np.str_), features={"c": "categorical"})
    assert_same_bits(ours, learned(rows(plain, bool, str), features={"c": "categorical"}))
    assert {type(label) for label in ours.class_counts} == {plain}


def test_labels_compare_by_text_and_come_back_as_first_learned():
    model = learned([({}, 2), ({}, "2"), ({}, 2.0), ({}, True), ({}, "true")])
    assert list(model.class_counts.items()) == [(2, 3), (True, 2)]
    with pytest.raises(InvalidRow, match="1 cannot be told from True"):
        model.learn_one({}, 1)


@pytest.mark.parametrize("missing", [None, math.nan, np.float32("nan"), pd.NA, ""])
def test_missing_values_add_nothing(missing):
    rows = mixed_rows(30)
    gaps = [(dict.fromkeys([*KINDS, "never"], missing), "a")] * 3
    assert_same_bits(learned(gaps + rows + gaps), learned([({}, "a")] * 3 + rows + [({}, "a")] * 3))


def test_a_weight_of_zero_learns_nothing():
    assert learned([({"new": 1}, "class", 0)]).to_bytes() == NaiveBayes().to_bytes()


def test_predicting_changes_neither_the_model_nor_the_row():
    model = learned([(GOOD, "a")] * 50)
    before, row = model.to_bytes(), defaultdict(float, {"x": 1, "z": 2, "colour": "pink"})
    model.predict_proba_one(row)
    model.predict_many(pd.DataFrame([row]))
    assert (model.to_bytes(), len(row)) == (before, 3)


def test_a_feature_takes_its_kind_from_its_first_value():
    row = {
        "n": 1,
        "f": 0.5,
        "b": True,
        "s": "New York City",
        "t": "call me right now",
        "m": {"a": 1},
        "zh": "今天的西瓜非常甜",
    }
    assert learned([(row, "a")]).kinds == {
        "n": "continuous",
        "f": "continuous",
        "b": "categorical",
        "s": "categorical",
        "t": "text",
        "m.a": "continuous",
        "zh": "text",
    }
    assert set(learned([({"n": 1, "s": "x"}, "a")], default_kind="categorical").kinds.values()) == {
        "categorical"
    }


def test_ignored_features_are_not_even_checked():
    rows = [({"id": [i], "x": i}, "a") for i in range(40)]
    model = learned([*rows, ({"z": 1, "x": 1}, "a")], features={"id": "ignore"})
    assert model.describe().schema.lanes == ["x", "z"]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("It's @HOME_2, [now]!", ["it", "s", "home_2", "now"]),
        ("STRASSE Straße ＦＵＬＬ cafe\u0301 café", ["strasse", "strasse", "full", "café", "café"]),
        ("好瓜很甜ok 瓜", ["好瓜", "瓜很", "很甜", "ok", "瓜"]),
        ("すごい 안녕하세요", ["すご", "ごい", "안녕", "녕하", "하세", "세요"]),
        ("नमस्ते दुनिया ❤️", ["नमस्ते", "दुनिया", "❤"]),
        ("fr\u200bee pri\u00adze👍🏽🇳🇴", ["free", "prize", "👍", "🇳🇴"]),
        ("อร่อย ดี ភាសា", ["อร่", "ร่อ", "่อย", "ดี", "ភាស", "ាសា"]),
        (
            "".join(map(chr, range(128))),
            ["0123456789", "abcdefghijklmnopqrstuvwxyz", "_", "abcdefghijklmnopqrstuvwxyz"],
        ),
    ],
)
def test_the_kernel_counts_the_words_that_tokenize_gives(text, tokens):
    assert tokenize(text) == tokens
    counts = learned([({"t": text}, "a")], default_kind="text").describe().counts("t")
    assert counts == {token: {"a": tokens.count(token)} for token in tokens}


def test_a_map_of_counts_and_a_bag_of_words_equal_the_text():
    rows = mixed_rows(30)
    bags = [(pd.Series(tokenize(x["note"])).value_counts().to_dict(), y) for x, y in rows]
    as_text, as_map = (
        learned(({"t": x["note"]}, y) for x, y in rows),
        learned((({"t": bag}, y) for bag, y in bags), features={"t": "text"}),
    )
    as_bag = NaiveBayes(default_kind="counts")
    as_bag.learn_many(pd.DataFrame(split(bags)[0]), split(bags)[1])
    expected = pytest.approx(as_text.predict_proba_one({"t": rows[0][0]["note"]}))
    assert as_map.predict_proba_one({"t": bags[0][0]}) == expected
    assert as_bag.predict_proba_one(bags[0][0]) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": -1}, "alpha"),
        ({"alpha": math.nan}, "alpha"),
        ({"features": {"x": "numeric"}}, "features.x"),
        ({"half_life": 0}, "half_life"),
        ({"alpha": 0, "text_model": "bernoulli"}, "alpha above 0"),
        ({"limits": {"valeus": 3}}, "no field 'limits.valeus'"),
        ({"labels": ["a"], "costs": {"b": {"a": 1}}}, "'b'"),
    ],
)
def test_a_bad_setting_is_refused_by_name(options, message):
    with pytest.raises(InvalidConfig, match=message):
        NaiveBayes(**options)
