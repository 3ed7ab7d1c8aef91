import copy
import random

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamnb import InvalidRow, NaiveBayes
from tests.model import oracle
from tests.rows import (
    KINDS,
    assert_distribution,
    assert_same_bits,
    assert_same_statistics,
    features,
    labelled_rows,
    learned,
    mixed_rows,
    split,
)

PLAIN = [
    {},
    {"alpha": 0},
    {"alpha": 0.3, "ddof": 1},
    {"text_model": "bernoulli"},
    {"text_model": "complement"},
]
FADING = [{"half_life": 4}, {"half_life": 3.5, "text_model": "bernoulli", "ddof": 1}]
EVERY = st.sampled_from(
    [
        *PLAIN,
        *FADING,
        {"half_life": 1},
        {"weighted": True},
        {"weighted": True, "half_life": 2},
        {"limits": {"values": 2}},
    ]
)


def filled(rows):
    return [{name: row.get(name) for name in reversed(KINDS)} for row in rows]


CONTAINERS = [
    list,
    pd.DataFrame,
    lambda rows: pd.DataFrame(filled(rows)).astype({"colour": "category"}),
    lambda rows: pa.Table.from_pylist(filled(rows * 2)).slice(len(rows)),
    lambda rows: pl.DataFrame(filled(rows)),
]


@given(labelled_rows, features, st.sampled_from(PLAIN + FADING))
def test_the_kernels_agree_with_the_oracle(rows, query, options):
    model = learned(rows, features=KINDS, **options)
    expected = oracle.joint_log_likelihood(rows, KINDS, query, **options)
    assert model.joint_log_likelihood(query) == pytest.approx(expected, rel=1e-5, abs=1e-8)


@given(labelled_rows, EVERY, st.randoms(use_true_random=False), st.booleans())
def test_any_batching_gives_the_same_bits(rows, options, chance, numbers_only):
    if numbers_only:
        rows = [({name: x[name] for name in "xy" if name in x}, y, w) for x, y, w in rows]
    batched, rest = NaiveBayes(KINDS, **options), rows
    while rest:
        count = chance.randint(1, 12)
        (X, y, w), rest = split(rest[:count]), rest[count:]
        batched.learn_many(chance.choice(CONTAINERS[:2] if numbers_only else CONTAINERS)(X), y, w)
        if chance.random() < 0.3:
            batched = NaiveBayes.from_bytes(batched.to_bytes())
        batched.predict_one(X[0])
    shuffled = [(dict(chance.sample(list(x.items()), len(x))), y, w) for x, y, w in rows]
    by_rows = learned(shuffled, features=KINDS, **options)
    assert batched.to_bytes() == by_rows.to_bytes()
    for x, _, _ in rows[:3]:
        assert batched.predict_proba_one(x) == by_rows.predict_proba_one(x)


@given(labelled_rows.filter(len), st.lists(features, min_size=1, max_size=6), EVERY, st.booleans())
def test_a_batch_is_predicted_as_its_rows_are(rows, queries, options, with_text):
    model = learned(rows, features=KINDS, **options)
    table = pa.Table.from_pylist(filled(queries)).drop_columns([] if with_text else ["note"])
    expected = [model.predict_proba_one(x) for x in table.to_pylist()]
    assert model.predict_proba_many(table).to_pylist() == expected
    assert model.predict_many(table).to_pylist() == [
        model.predict_one(x) for x in table.to_pylist()
    ]
    assert_distribution(expected[0])


@pytest.mark.parametrize(
    "options", [{}, {"weighted": True}, {"half_life": 50, "text_model": "bernoulli"}]
)
def test_growing_every_table_keeps_the_bits(options):
    chance = random.Random(1)
    rows = [
        (
            {f"n{j}": chance.random() for j in range(min(i // 40, 40))}
            | {
                "id": f"value {i}",
                "t": " ".join(f"w{chance.randrange(3000)}" for _ in range(chance.choice([4, 300]))),
            },
            f"class {chance.randrange(1 + i // 150)}",
        )
        for i in range(2000)
    ]
    batched = NaiveBayes(**options)
    batched.learn_many(pd.DataFrame(split(rows)[0]), split(rows)[1])
    assert_same_bits(batched, learned(rows, **options))
    assert batched.learned == 2000


@given(labelled_rows, labelled_rows, features, st.sampled_from(PLAIN))
def test_merging_equals_learning_everything(left, right, query, options):
    merged = learned(left, features=KINDS, **options).merge(
        learned(right, features=KINDS, **options)
    )
    whole = learned(left + right, features=KINDS, **options)
    assert_same_statistics(merged, whole)
    assert merged.joint_log_likelihood(query) == pytest.approx(
        whole.joint_log_likelihood(query), rel=1e-5
    )


@given(
    labelled_rows,
    labelled_rows,
    features,
    st.sampled_from(PLAIN[:3]),
    st.randoms(use_true_random=False),
)
def test_unlearning_equals_never_having_learned(kept, dropped, query, options, chance):
    everything = chance.sample(kept + dropped, len(kept + dropped))
    half = len(everything) // 2
    model = learned(everything[:half], features=KINDS, **options).merge(
        learned(everything[half:], features=KINDS, **options)
    )
    for row in dropped:
        model.unlearn_one(*row)
    expected = learned(kept, features=KINDS, **options)
    assert_same_statistics(model, expected)
    assert model.joint_log_likelihood(query) == pytest.approx(
        expected.joint_log_likelihood(query), rel=1e-5
    )
    assert model.learned == len(kept)


@given(labelled_rows.filter(len), st.data())
def test_unlearning_with_a_half_life_takes_back_what_is_left_of_a_row(rows, data):
    index, model = (
        data.draw(st.integers(0, len(rows) - 1)),
        learned(rows, features=KINDS, half_life=4),
    )
    model.unlearn_one(*rows[index], age=len(rows) - 1 - index)
    faded = [
        (x, y, w * 0.5 ** ((len(rows) - 1 - i) / 4))
        for i, (x, y, w) in enumerate(rows)
        if i != index
    ]
    assert_same_statistics(model, learned(faded, features=KINDS), rel=1e-6)


@given(labelled_rows, features, EVERY.filter(lambda options: options != {"alpha": 0}))
def test_the_shares_of_an_explanation_add_up_to_the_log_odds(rows, query, options):
    model = learned(mixed_rows(60) + rows, features=KINDS, **options)
    explanation, scores = model.explain_one(query), model.joint_log_likelihood(query)
    assert explanation.label == model.predict_one(query)
    if len(scores) > 1:
        first, second, *_ = sorted(scores.values(), reverse=True)
        total = explanation.prior + sum(share.log_odds for share in explanation.shares)
        assert total == pytest.approx(explanation.log_odds)
        assert total == pytest.approx(first - second, rel=1e-6, abs=1e-6 * abs(first) + 1e-9)


def test_a_copy_is_independent_and_equal():
    model = learned(mixed_rows(30))
    for twin in (copy.deepcopy(model), model.clone(include_attributes=True)):
        assert twin.to_bytes() == model.to_bytes()
        twin.learn_one({"x": 1}, "z")
        assert "z" not in model.class_counts


@given(
    labelled_rows.filter(len), st.integers(1024, 1500), st.sampled_from([{}, *FADING]), st.data()
)
def test_a_batch_meets_the_limits_as_its_rows_do(rows, size, options, data):
    rows = [(x | {"id": f"{i}" * 20}, y, w) for i, (x, y, w) in enumerate(rows)]
    limits = {"model_bytes": size, "values": 25, "classes": data.draw(st.integers(2, 3))}
    by_rows, batched = (NaiveBayes(KINDS, limits=limits, **options) for _ in range(2))
    X, y, w = split(rows)
    X = data.draw(st.sampled_from(CONTAINERS[:2]))(X)
    try:
        for row in rows:
            by_rows.learn_one(*row)
    except InvalidRow:
        with pytest.raises(InvalidRow, match="limit"):
            batched.learn_many(X, y, w)
        by_rows = by_rows.clone()
    else:
        batched.learn_many(X, y, w)
    assert batched.to_bytes() == by_rows.to_bytes()
