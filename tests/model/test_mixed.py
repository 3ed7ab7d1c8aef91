"""An undeclared feature's first value is no bet, and no id fills the model."""

import datetime
import enum
import json
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamnb import InvalidConfig, InvalidRow, NaiveBayes
from streamnb.model.rows.encoding import RowEncoder
from streamnb.wire.batches import event_parts
from streamnb.wire.encoding import dumps, sendable
from tests.fold.test_routes import folded
from tests.model.test_fast_ways import spying
from tests.rows import assert_same_bits, assert_same_statistics, learned, mixed_rows, split

SCALARS = st.sampled_from(
    [
        *(None, True, False, 0, 7, -3, 12.5, 20270104, 1772445600000, 10**30),
        *("", "0", "7", "007", "17.4", "12.0", "17.4.1", "$49.99", "1,234", "n/a", "inf", "1e999"),
        *("C08", "2027-01-04", "2027-01-04T09:00", "0000-00-00", "01/02/2026", "T01:00"),
        *("never", "€3.50", "13/Jan/26 1:05 PM", "I was charged twice this month"),
    ]
)
KEYS = st.sampled_from(["amount", "ts", "v", "id", "value", "N", "$date"])
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)
ROWS = st.lists(
    st.tuples(st.dictionaries(KEYS, SCALARS | VALUES, max_size=3), st.sampled_from("ab")),
    min_size=2,
    max_size=12,
)


@settings(max_examples=300)
@given(ROWS, st.booleans())
def test_no_order_of_json_values_makes_an_undeclared_feature_refuse_a_row(rows, weighted):
    learned(mixed_rows(101))  # After so many rows, the packer is in use.
    rows = rows * 2
    model = NaiveBayes(weighted=weighted)
    for x, y in rows:
        model.predict_one(x)
        model.learn_one(x, y)
        model.explain_one(x)
    assert model.learned == len(rows)
    with mock.patch.object(RowEncoder, "_load_packer", lambda *_: None):
        assert_same_bits(learned(rows, weighted=weighted), model)
    assert NaiveBayes.from_bytes(model.to_bytes()).to_bytes() == model.to_bytes()


@settings(max_examples=200)
@given(st.lists(SCALARS, min_size=2, max_size=8), KEYS, st.integers(0, 8))
def test_mixed_values_give_one_model_by_every_route_and_can_be_taken_back(values, name, cut):
    rows = [({name: value}, "ab"[i % 2]) for i, value in enumerate(values)]
    expected = learned(rows)
    model = learned(rows[:cut])
    for x, y in rows[cut:]:
        model.learn_many(pd.DataFrame([x]), [y])
    assert_same_bits(model, expected)
    parts = [(kind.encode(), data) for kind, data, _ in event_parts(*split(rows))]
    assert_same_bits(folded(*parts).model, expected)
    assert_same_statistics(NaiveBayes().merge(expected), expected)
    # Text has split the earlier categories, and an unclear date may have been left out.
    if "text" not in str(expected.summary()) and "01/02/2026" not in values:
        for row in rows:
            model.unlearn_one(*row)
        assert model.class_counts == {}


@pytest.mark.parametrize("first", ["n/a", "unknown", False, "0000"])
@pytest.mark.parametrize("write", [float, "{:.2f}".format, "${:.2f}".format])
def test_amounts_are_numbers_whatever_came_first(first, write):
    chance = np.random.default_rng(0)
    amounts = chance.normal(np.tile([100, 200], 500), 15).round(2) + 0.001
    rows = [({"amount": write(each)}, "ab"[i % 2]) for i, each in enumerate(amounts)]
    model = learned([({"amount": first}, "a"), *rows[:500]])
    with spying() as ways:
        assert np.mean([model.predict_one(x) == y for x, y in rows[500:]]) > 0.99
    assert ways.rules < 20 or "$" in str(rows[0])
    assert model.summary().mixed == {"amount": ["categorical", "continuous"]}
    assert model.explain_one(rows[0][0]).shares[0].feature == "amount"


def test_declaring_a_mixed_feature_keeps_the_values_of_that_kind():
    model = learned([({"x": "n/a"}, "a"), ({"x": 1.5}, "a"), ({"x": 2.5}, "a")])
    settled = model.clone({"features": {"x": "continuous"}}, include_attributes=True)
    assert settled.describe().moments("x")["a"].mean == 2
    assert (settled.kinds, settled.summary().mixed) == ({"x": "continuous"}, {})
    with pytest.raises(InvalidRow, match="continuous but got 'much'"):
        settled.learn_one({"x": "much"}, "a")


def test_an_id_stops_taking_values_and_many_customers_do_not():
    rows = 60_000
    X = pd.DataFrame({"charge": [f"ch_{i}" for i in range(rows)]})
    X["customer"] = [f"cus_{i}" for i in np.random.default_rng(0).integers(10**6, size=rows)]
    y = ["a", "b"] * (rows // 2)
    model = NaiveBayes()
    model.learn_many(X, y)
    assert model.describe().distinct() == {"charge": 10_200, "customer": X["customer"].nunique()}
    assert model.summary().overflow == {"charge": 49_800}
    assert_same_bits(learned(zip(X.to_dict("records"), y, strict=True)), model)
    declared = NaiveBayes({"charge": "categorical"})
    declared.learn_many(X, y)
    assert declared.describe().distinct()["charge"] == rows


def test_a_value_that_recurs_gets_in_after_a_backfill_of_ids():
    model = NaiveBayes()
    model.learn_many([{"merchant_id": f"m{i}"} for i in range(30_000)], ["a"] * 30_000)
    model.learn_many([{"merchant_id": "new"}] * 500, ["b"] * 500)
    assert model.describe().counts("merchant_id")["new"]["b"] >= 250


@pytest.mark.parametrize("as_frame", [False, True])
@pytest.mark.parametrize(
    ("first", "low", "high"),
    [
        ({"v": "n/a"}, {"v": "$1,%03d.29"}, {"v": "$9,%03d.29"}),
        ({"total": "open"}, {"total": "€1.%03d5"}, {"total": "€9.%03d5"}),
        ({"v": "n/a"}, {"v": "22/Jan/27 7:21:00.%03d AM"}, {"v": "22/Jan/27 7:21:00.%03d PM"}),
        (
            {"v": [{"at": "never"}]},
            {"v": [{"at": "2027-01-04T01:00:00.%03d"}]},
            {"v": [{"at": "2027-01-04T09:00:00.%03d"}]},
        ),
        (
            {"v": [{"price": "n/a"}]},
            {"v": [{"price": 1.5}, {"price": "n/a"}]},
            {"v": [{"price": 9.5}]},
        ),
        ({"v": "2027-01-04"}, {"v": 5}, {"v": 32.1}),
    ],
)
def test_an_odd_first_value_hides_nothing_that_follows(first, low, high, as_frame):
    learned(mixed_rows(101))
    texts = [json.dumps(x).replace("%03d", f"{i:03}") for i in range(100) for x in (low, high)]
    rows = [(json.loads(text), "ab"[i % 2]) for i, text in enumerate(texts)]
    model = learned([(first, "a")])
    for x, y in rows[:100]:
        if as_frame:
            model.learn_many(pd.DataFrame([x]), [y])
        else:
            model.learn_one(x, y)
    assert all(model.predict_proba_one(x)[y] > 0.9 for x, y in rows[100:])


@pytest.mark.parametrize(
    ("pattern", "left"),
    [
        ("items.*.sku", {"user_id", "axb"}),
        ("*_id", {"items.sku", "axb"}),
        ("it*", {"user_id", "axb"}),
        ("a*b", {"items.sku", "user_id", "axb"}),
    ],
)
def test_a_pattern_reaches_into_lists_and_parts_of_keys(pattern, left):
    row = {"items": [{"sku": "a"}], "user_id": 3, "axb": 1.5}
    assert (
        learned([(row, "a")], features={pattern: "ignore"}).summary().learned_kinds.keys() == left
    )


def test_pairs_are_found_among_the_nulls_that_a_frame_adds():
    row = {"at": [{"name": "a", "key": None, "value": "x"}]}
    assert learned([(row, "a")]).kinds == {"at.a": "categorical"}


def test_one_feature_leaves_room_for_the_others():
    model = NaiveBayes({"charge": "categorical"}, limits={"model_bytes": 200_000})
    model.learn_many([{"charge": f"ch_{i}", "shop": "old"} for i in range(20_000)], ["a"] * 20_000)
    model.learn_many([{"shop": f"new_{i}"} for i in range(500)], ["a"] * 500)
    assert model.summary().overflow.keys() == {"charge"}


def keyed(i):
    return {"total": 1.5 * i, "items": {f"id{i}": {"sku": "a", "qty": 2}}}


def test_an_object_keyed_by_ids_is_named_early_and_costs_no_row():
    model = learned([(keyed(i), "a") for i in range(250)], limits={"features": 2000})
    assert model.summary().keyed_by_ids == {"items": 500}
    model.learn_many([keyed(i) for i in range(250, 3000)], ["a"] * 2750)
    model.learn_one({"new": 1}, "a")
    assert (model.learned, len(model.kinds)) == (3001, 1002)
    assert model.answer_one(keyed(9999))[2] == {"items.*": "past limits.features"}
    wide = learned([({"vector": dict.fromkeys(range(300), 0.5)}, "a")])
    assert wide.summary().keyed_by_ids == {}


def test_at_the_limit_of_features_the_rest_of_a_row_is_learned():
    model = learned([({"a": 1, "b": 1, "c": 1}, "y")], limits={"features": 2})
    assert model.kinds.keys() == {"a", "b"}
    assert model.answer_one({"c": 1})[2] == {"c": "past limits.features"}


@pytest.mark.parametrize(
    ("declared", "kinds"),
    [
        ({"items.*": "ignore"}, {}),
        ({"items.*.sku": "ignore"}, {"items.id1.qty": "continuous"}),
        ({"items": "text", "items.*.qty": "ignore"}, {"items.id1.sku": "text"}),
        ({"items": "categorical", "items.id1.sku": "ignore"}, {"items.id1.qty": "categorical"}),
    ],
)
def test_a_kind_holds_below_an_object_and_for_a_pattern(declared, kinds):
    model = learned([(keyed(1), "a")] * 150, features=declared)
    assert model.summary().learned_kinds == {"total": "continuous"} | kinds


def test_an_object_can_be_ignored_while_it_gains_features(client, cli, tmp_path, monkeypatch):
    def status_and_then_traffic(self):
        found = status(self)
        client.learn(keyed(len(found["features"]) + 1000), "a")
        return found

    client.learn_many([keyed(i) for i in range(250)], ["a"] * 250)
    assert '"items.*" = "ignore"' in " ".join(cli("status").out.split())
    (path := tmp_path / "model.toml").write_text('[features]\n"items.*" = "ignore"')
    status = type(client).status
    monkeypatch.setattr(type(client), "status", status_and_then_traffic)
    cli("model", "configure", path, "--yes")
    assert client.snapshot().summary().learned_kinds == {"total": "continuous"}


def test_lists_of_objects_have_numbers_times_and_keys():
    row = {
        "items": [{"price": 1, "at": "2027-01-04"}, {"price": "2.50", "at": "2027-01-05"}],
        "headers": [{"name": "To", "value": "a"}, {"name": "To", "value": "b"}],
        "tags": [{"Key": "size", "Value": 3.5}],
    }
    description = learned([(row, "y")]).describe()
    assert description.moments("items.price")["y"].mean == 1.75
    assert description.moments("tags.size")["y"].mean == 3.5
    assert description.counts("items.at.weekday").keys() == {"Tuesday"}
    assert description.counts("headers.To").keys() == {"a", "b"}
    order = {"items": [{"price": 1}, {"price": 2.5}]}
    model = learned([(order, "y")] * 150)
    with spying() as ways:
        model.learn_one(order, "y")
    assert (ways.rules, model.describe().moments("items.price")["y"].mean) == (0, 1.75)


def test_a_model_that_learned_the_wrapping_as_features_goes_on_seeing_them():
    model = learned([({"size.N": "7", "fields.id": [11], "fields.value": ["x"]}, "y")])
    assert model.answer_one({"size": {"N": "7"}, "fields": [{"id": 11, "value": "x"}]})[2] == {}


def test_a_date_that_needs_an_order_is_left_out_until_there_is_one():
    rows = [({"day": "13/01/2026"}, "y"), ({"day": "01/02/2026"}, "y")]
    assert "set date_order" in learned(rows).answer_one(rows[1][0])[2]["day"]
    weekdays = learned(rows, date_order="dmy").describe().counts("day.weekday")
    assert weekdays.keys() == {"Tuesday", "Sunday"}
    with pytest.raises(InvalidRow, match="set date_order"):
        learned(rows, features={"day": "time"})


def test_a_frames_categories_of_integers_are_categories_also_for_a_worker():
    X = pd.DataFrame({"age": pd.Categorical([1, 2, 1])})
    model = NaiveBayes()
    model.learn_many(X, list("aba"))
    assert (model.kinds, model.predict_one({"age": 2})) == ({"age": "categorical"}, "b")
    parts = [(kind.encode(), data) for kind, data, _ in event_parts(X, list("aba"))]
    assert_same_bits(folded(*parts).model, model)
    with pytest.raises(InvalidConfig, match="categorical"):
        model.describe().moments("age")


def test_enums_and_durations_are_learned_alike_here_and_by_a_worker():
    plan = enum.Enum("Plan", {"PRO": "pro", "ODD": (1, 2)})
    row = {"plan": plan.PRO, "odd": plan.ODD, "open": datetime.timedelta(minutes=2)}
    plain = {"plan": "pro", "odd": "ODD", "open": 120}
    assert json.loads(dumps(sendable(row))) == plain
    assert_same_bits(learned([(row, "y")]), learned([(plain, "y")]))
    model = NaiveBayes()
    model.learn_many(pd.DataFrame([row]), ["y"])
    assert_same_bits(model, learned([(plain, "y")]))
