"""Rows as they really come: nested, with lists and times, and with kinds that show only later."""

import datetime
import random
import unicodedata
import zoneinfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from river.feature_extraction import TFIDF, BagOfWords

from streamnb import InvalidRow, NaiveBayes
from streamnb.model.numerals import read_number
from streamnb.model.values import MAX_DEPTH, time_of
from streamnb.model.words import tokenize
from tests.rows import FIXTURES, assert_same_bits, assert_same_statistics, learned, public, split

MODELS = [{}, {"weighted": True}, {"text_model": "bernoulli"}, {"weighted": True, "half_life": 20}]


def nested(depth, value):
    return value if not depth else {"a": nested(depth - 1, value)}


def test_objects_are_learned_as_their_flat_twins():
    rows = [
        ({"geo": {"lat": 59.9 + i}, "card": {"brand": "visa", "x": None}}, "a") for i in range(150)
    ]
    flat = [({"geo.lat": x["geo"]["lat"], "card.brand": "visa"}, y) for x, y in rows]
    assert_same_bits(learned(rows), learned(flat))
    assert learned(rows).kinds == {"geo.lat": "continuous", "card.brand": "categorical"}


def test_what_is_too_deep_or_no_tag_is_left_out_and_named():
    row = {"ok": nested(MAX_DEPTH, 1), "deep": nested(500, 1), "prices": [1, 2.5], "n": 1.5}
    model = learned([(row, "a")] * 150, features={"n": "continuous"})
    assert list(model.kinds) == ["n", "ok" + ".a" * MAX_DEPTH]
    assert model.answer_one(row | {"n": [1]})[2] == {
        "deep" + ".a" * MAX_DEPTH: "nested more than 16 deep",
        "prices": "a list of fractions",
        "n": "a list, where the feature is continuous",
    }


@pytest.mark.parametrize(
    "options",
    [
        {"features": {"user": "ignore", "user.email": "categorical"}},
        {"features": {"card.brand": "categorical"}, "default_kind": "ignore"},
    ],
)
def test_ignoring_an_object_ignores_all_below_it(options):
    rows = [{"user": {"email": "e"}, "card": {"brand": "visa"}}, {"user.email": "e", "user.n": 1}]
    model = learned([(row, "a") for row in rows * 100], **options)
    assert model.summary().learned_kinds == {"card.brand": "categorical"}


@pytest.mark.parametrize("options", MODELS[:2])
def test_each_item_of_a_list_counts_whole(options):
    first = {"tags": ["web", "New York", "web"], "items": [{"sku": 7, "gift": True}, {"sku": 8}]}
    second = {"tags": ("web", "needs a quick reply")}
    model = learned([(first, "a"), (second, "b")] * 100, **options)
    assert set(model.kinds.values()) == {"categorical"}
    assert model.describe().counts("tags") == {
        "web": {"a": 200, "b": 100},
        "New York": {"a": 100},
        "needs a quick reply": {"b": 100},
    }
    assert list(model.describe().counts("items.sku")) == ["7", "8"]
    assert model.predict_one({"tags": ["new", "web", "needs a quick reply"]}) == "b"
    assert model.predict_one({"tags": ["web", "New York"]}) == "a"


@pytest.mark.parametrize(
    ("value", "parts"),
    [
        ("2027-01-02T23:30:00-08:00", ("23", "Saturday")),
        ("2027-01-02 03:30:00.123 UTC", ("3", "Saturday")),
        ("20270102T1415", ("14", "Saturday")),
        (datetime.datetime(2027, 1, 3, 1, tzinfo=zoneinfo.ZoneInfo("Asia/Tokyo")), ("1", "Sunday")),
        (pd.Timestamp("2027-01-04 05:00"), ("5", "Monday")),
        (np.datetime64("2027-01-04T05:00"), ("5", "Monday")),
        (datetime.date(2024, 2, 29), ("Thursday",)),
        (1798900000, ("14", "Saturday")),
        ("1798900000123", ("14", "Saturday")),
    ],
)
def test_a_time_gives_its_hour_and_weekday_as_written(value, parts):
    model = learned([({"created_at": value}, "a")] * 150 + [({}, "b")])
    model.learn_many(pd.DataFrame({"created_at": [value, None]}), ["a", "a"])
    assert model.kinds == {"created_at": "time"}
    assert model.describe().counts("created_at.weekday") == {parts[-1]: {"a": 151}}
    shares = model.explain_one({"created_at": value}).shares
    assert {(each.feature, each.value) for each in shares} == set(
        zip(["created_at.weekday", "created_at.hour"], reversed(parts), strict=False)
    )
    with pytest.raises(InvalidRow, match="'created_at' is a time but got '2027-02-29'"):
        NaiveBayes({"created_at": "time"}).learn_one({"created_at": "2027-02-29"}, "a")


@given(st.datetimes(timezones=st.just(datetime.UTC)))
def test_times_agree_with_the_calendar(moment):
    expected = str(moment.hour), moment.strftime("%A")
    assert time_of(moment, "t") == expected
    if 1974 < moment.year < 5000:
        assert time_of(int(moment.timestamp()) * 1000, "t") == expected


@pytest.mark.parametrize(
    ("name", "value", "kind"),
    [
        *[
            (name, 596, "categorical")
            for name in ("merchant_id", "userId", "customerid", "Order No", "card.bin", "zip")
        ],
        *[(name, 596, "continuous") for name in ("paid", "grid", "education-num", "response_time")],
        *[("x", value, "continuous") for value in ("12.50", "$1,234.50", "40%", "(3.25)")],
        *[("x", value, "categorical") for value in ("12", "007", "1,2", "2.14.10", "PC 1700")],
        ("amount", "12", "continuous"),
        ("amount", 1798900000, "continuous"),
    ],
)
def test_a_kind_follows_from_the_name_and_the_value(name, value, kind):
    assert learned([({name: value}, "a")]).kinds == {name: kind}


@pytest.mark.parametrize(
    ("text", "number"),
    [
        *[
            (text, -85)
            for text in ("$(85.00)", "($85.00)", "-$85", "$-85", "85.00-", "85.00 DR", "−85")
        ],
        *[
            (text, 1234.5)
            for text in ("USD 1,234.50", "1 234.50 kr", "CHF 1'234.50", "1,234.50 CR")
        ],
        (" $-  ", 0),
        ("1,23,456", 123456),
        *[(text, None) for text in ("5-", "1 2", "$", "12 apples", "--5", "1.2.3")],
    ],
)
def test_money_as_it_is_written(text, number):
    assert read_number(text, ".") == number


def test_a_spreadsheets_spellings_are_jsons():
    model = learned([({"vip": False, "shop_id": 7}, False), ({"vip": "True"}, True)])
    model.learn_one({"vip": "FALSE", "shop_id": "7.0"}, "FALSE")
    model.learn_many(pd.DataFrame({"vip": ["TRUE", "False"]}), ["True", "false"])
    assert model.describe().counts("vip") == {"false": {False: 3}, "true": {True: 2}}
    assert model.describe().counts("shop_id") == {"7": {False: 2}}


def messages(short, long):
    chance = random.Random(0)
    rows = [
        (
            {"m": chance.choice(["Refund please", "Größe, bitte", "crash"]), "n": 0.5 + i},
            "ab"[i % 2],
        )
        for i in range(short)
    ]
    words = ["refund", "my", "Größe", "app", "西瓜很甜", "now"]
    return rows + [
        ({"m": " ".join(chance.choices(words, k=5)), "n": 1.5}, "abc"[i % 3]) for i in range(long)
    ]


@pytest.mark.parametrize("options", MODELS[::2])
def test_a_category_becomes_text_with_all_that_it_held(options):
    assert learned(messages(200, 100), **options).kinds["m"] == "categorical"
    assert learned(messages(200, 120), **options).kinds["m"] == "text"  # At a review.
    for rows in (messages(1, 3), messages(200, 300)):
        model, expected = learned(rows, **options), learned(rows, features={"m": "text"}, **options)
        assert_same_statistics(model, expected)
        assert model.predict_proba_one(rows[0][0]) == pytest.approx(
            expected.predict_proba_one(rows[0][0])
        )
    assert learned(rows, features={"m": "categorical"}).kinds["m"] == "categorical"


@pytest.mark.parametrize("options", MODELS)
def test_it_becomes_text_at_the_same_row_by_every_route(options):
    rows = messages(2200, 1500)
    (X, y), expected = split(rows), learned(rows, **options)
    for batch in (X, pd.DataFrame(X), pd.DataFrame(X).astype({"m": "category"})):
        model = NaiveBayes(**options)
        scored = model.score_then_learn(batch, y)
        assert "".join(part.classes[c] for part in scored for c in part.truths) == "".join(y)
        assert_same_bits(model, expected)
    resumed = NaiveBayes.from_bytes(learned(rows[:2205], **options).to_bytes())
    resumed.learn_many(pd.DataFrame(X[2205:]), y[2205:])
    assert_same_bits(NaiveBayes.from_bytes(resumed.to_bytes()), expected)


def test_a_refused_batch_leaves_a_category_a_category():
    model = learned(messages(3, 0), limits={"model_bytes": 2000})
    before, (X, y) = model.to_bytes(), split(messages(0, 30))
    many = [{"m": f"a{i} b{i} c{i} d{i}"} for i in range(30)]
    with pytest.raises(InvalidRow, match="model_bytes"):
        model.learn_many(X + many + [{}], ["a"] * len(y + many) + ["new"])
    assert model.to_bytes() == before


def test_a_model_that_has_seen_only_short_messages_merges_with_one_of_text():
    short, long = messages(9, 0), messages(0, 9)
    assert_same_statistics(learned(short).merge(learned(long)), learned(long + short))


_leaves = st.sampled_from([None, "", 1, 2.5, 3.0, True, "x", "TRUE", "é", "2027-01-02", "a b c d"])
_values = st.recursive(
    _leaves,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["a", "b", "a.b", 1, "1"]), inner, max_size=3)
    ),
    max_leaves=8,
)


@given(st.lists(st.dictionaries(st.sampled_from(["a", "b", "a.b"]), _values), max_size=12))
def test_the_compiled_packer_agrees_with_the_rules_on_any_shape(rows):
    def outcome(model, x):
        try:
            model.learn_one(x, "y")
            return model.answer_one(x)
        except InvalidRow as error:
            return str(error)

    fast, slow = NaiveBayes(), NaiveBayes()
    slow._engine.encoder._pack = lambda *_: None
    for x in rows * 3:
        assert outcome(fast, x) == outcome(slow, x)
    assert_same_bits(fast, slow)


def test_structs_and_lists_in_a_table_equal_their_rows():
    rows = [
        {"card": {"n": 1.5 * i, "of": {"brand": "ab"[i % 2]}} if i % 3 else None, "bag": {"x": i}}
        for i in range(9)
    ]
    for X in (rows, [row | {"tags": ["a", "b"]} for row in rows]):
        model = NaiveBayes(features={"bag": "text"})
        model.learn_many(pa.Table.from_pylist(X), ["a"] * 9)
        assert_same_bits(model, learned([(x, "a") for x in X], features={"bag": "text"}))


@pytest.mark.parametrize("vectoriser", [BagOfWords, TFIDF])
def test_a_bag_of_words_stops_early_and_names_its_setting(vectoriser):
    texts = [" ".join(f"word{i * 4 + j}" for j in range(6)) for i in range(12)]
    pipeline = vectoriser() | NaiveBayes()
    with pytest.raises(InvalidRow, match='default_kind="counts"'):
        for text in texts:
            pipeline.learn_one(text, "a")
    with pytest.raises(InvalidRow, match='default_kind="counts"'):
        NaiveBayes().learn_many(BagOfWords().transform_many(pd.Series(texts)), ["a"] * 12)


@pytest.mark.parametrize("marks", ["\u0301\u0316", "\u0f73", "\uff9e\u0301", "\u0301\u200b\u0316"])
def test_no_long_run_of_marks_reaches_the_normaliser(marks, monkeypatch):
    runs, normalize = [], unicodedata.normalize

    def watched(form, text):
        runs.append(max(map(len, text.split("\u034f"))))
        return normalize(form, text)

    monkeypatch.setattr(unicodedata, "normalize", watched)
    assert len(tokenize("a" + marks * 5000)) >= 1
    assert 0 < max(runs) < 100


@pytest.mark.parametrize("name", ["plain", "weighted", "bernoulli"])
def test_stored_phrases_become_todays_tokens_and_nothing_else_changes(name):
    model = NaiveBayes.load(FIXTURES / f"format-1-thai-{name}.snb")
    texts = ["อาหารอร่อยมาก good", "บริการแย่มาก bad อาหารอร่อยมาก", "okอาหาร ok"]
    expected = learned(
        zip(({"t": each} for each in texts), "aba", strict=True),
        default_kind="text",
        text_model=model.text_model,
    )
    expected.relabel({"a": "TRUE", "b": "x"})
    counts = model.describe().counts
    # Counts of documents cannot tell that one had a token in two of its words.
    assert {token: each.get("TRUE") for token, each in counts("t").items()} | {
        "ok": 2 - (name == "bernoulli")
    } == {token: each.get("TRUE") for token, each in expected.describe().counts("t").items()}
    assert (list(counts("m")), list(counts("c"))) == (
        ["New York", "กรุงเทพ", "x"],
        ["FALSE", "false", "1.0"],
    )
    model.learn_one({"c": "FALSE"}, "true")
    assert model.class_counts == {"TRUE": 2, "true": 2}
    assert model.answer_one({"t": "การแย่"})[2] == {}


def test_thai_is_learned():
    X, model = pd.read_csv(public("thai.csv.gz"), keep_default_na=False), NaiveBayes(weighted=True)
    y, cut = X.pop("label"), len(X) * 4 // 5
    model.learn_many(X[:cut], y[:cut])
    assert (model.predict_many(X[cut:]) == y[cut:]).mean() >= 0.68


def test_an_object_is_a_map_from_the_row_that_makes_its_name_text():
    rows = [({"m": "hi"}, "a"), *[({"m": {"b": 2}}, "a")] * 158, ({"m": "a b c d"}, "a")]
    assert learned([*rows, ({"m": {"b": 2}}, "a")]).describe().counts("m")["b"] == {"a": 3}
