"""Text as it is sent: long, in HTML, with links and with typos."""

import random

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamnb import InvalidConfig, NaiveBayes
from streamnb.model.tokens import counted
from streamnb.model.words import tokenize
from tests.rows import (
    FIXTURES,
    assert_same_bits,
    assert_same_statistics,
    learned,
    mixed_rows,
    public,
    split,
)

BOTH = pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
TEXT = {"features": {"t": "text"}}
FRAGMENTS = [
    *("card", "Cards", "a", "to", "v2", "größe", "西瓜很甜", "สวัสดี", "🍉", "x" * 41, "\x7f", "~"),
    *("<p>", "</b>", "<", "&amp;", "&", "jo@x.org", "@", "WWW.", "http://", "a.io", ".", " ", " "),
]


def log_of(lines):
    chance = random.Random(0)
    events = "request finished with status", "connection reset", "cache miss for key"
    return "\n".join(
        f"2027-01-04T10:{i % 60:02}:{chance.randrange(60):02}Z INFO [pool-{i % 9}]"
        f" {chance.choice(events)} {chance.randrange(9999)} id={chance.getrandbits(32):08x}"
        for i in range(lines)
    )


def tickets(count, seed):
    """Each team's own words, among some that all use."""
    chance = random.Random(seed)
    rows = []
    for i in range(count):
        team = "abcdef"[i % 6]
        topics = chance.choices([team, "all", *"abcdef"], [5, 8, *[0.7] * 6], k=10)
        words = (topic + "ghijklmnopqrstuvwxyz"[int(20 * chance.random() ** 2)] for topic in topics)
        rows.append(({"t": " ".join(words)}, team))
    return rows


def recall(model, rows, label):
    X, _ = split([row for row in rows if row[1] == label])
    return np.mean([each == label for each in model.predict_many(X)])


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("<div class='x'>One</div><div>t<b>w</b>o<br>three</div>", "one two three"),
        ("<html><style>p {color: red}</style><script>go()</script><p>Hi<!-- no --></html>", "hi"),
        ("<p>Hi</p></body></html> footer", "hi footer"),
        ('<a href="https://t.example.com/c?id=1">Open</a>', "t.example.com open"),
        ("caf&eacute; Q&amp;A&nbsp;now &#8364;5 R&D", "café q a now 5 r d"),
        ("Jo <jo@example.org> wrote: a < b", "jo jo example.org example org wrote a b"),
        ("See HTTPS://WWW.Example.com/a.", "see https example.com www example com a"),
        ("http://bank.com@evil.test:80", "http evil.test bank com evil test 80"),
        ("http://10.0.0.1/x @united 2@3.50", "http 10.0.0.1 10 0 0 1 x united 2 3 50"),
        ("https://пример.рф", "https пример.рф пример рф"),
    ],
)
def test_markup_is_read_and_links_count_as_their_hosts(text, tokens):
    assert tokenize(text) == tokens.split()
    assert set(learned([({"t": text}, "a")], **TEXT).describe().counts("t")) == set(tokens.split())


def test_without_markup_tags_are_words():
    model = learned([({"t": "<p>jo@x.org</p>"}, "a")], markup=False, **TEXT)
    assert list(model.describe().counts("t")) == ["p", "jo", "x", "org"]


@given(
    st.lists(
        st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=40).map("".join), min_size=1
    ),
    st.sampled_from([1, 3, 200]),
    st.booleans(),
    st.booleans(),
)
def test_every_route_counts_the_tokens_that_the_rules_give(texts, max_words, subwords, markup):
    options = TEXT | {"max_words": max_words, "subwords": subwords, "markup": markup}
    rows = [({"t": text}, "a") for text in texts * 2]
    model, framed = learned(rows, **options), NaiveBayes(**options)
    framed.learn_many(pd.DataFrame({"t": texts * 2}), ["a"] * len(rows))
    assert_same_bits(model, framed)
    maps = [({"t": counted(x["t"], model.options.text_rules)}, y) for x, y in rows]
    assert_same_statistics(model, learned(maps, **options))
    for row in rows:
        model.unlearn_one(*row)
    assert model.describe().counts("t") == {}


def test_a_long_text_counts_each_word_once_and_a_map_stays_as_given():
    long = "Retry 1 retry 2 retry 3 and then give up"
    model = learned([({"t": long}, "a"), ({"t": {"x": 500, "y": 1}}, "b")], max_words=3, **TEXT)
    once = dict.fromkeys(["retry", "and", "then"], {"a": 1})  # noqa: RUF024
    assert model.describe().counts("t") == once | {"x": {"b": 500}, "y": {"b": 1}}


def test_a_long_text_of_nothing_but_codes_keeps_them():
    model = learned([({"t": "p1 p2 p1 p3"}, "a")], max_words=2, **TEXT)
    assert list(model.describe().counts("t")) == ["p1", "p2"]


@BOTH
@pytest.mark.parametrize("subwords", [False, True])
@pytest.mark.parametrize("rows", [120, 1200])
@pytest.mark.parametrize(
    "pasted",
    [log_of(2000), " ".join(x["t"] for x, _ in tickets(3000, seed=9)), "ag " * 50_000],
    ids=["a log", "other tickets", "one word"],
)
def test_one_pasted_text_costs_no_class_five_points(pasted, rows, subwords, weighted):
    usual, asked = tickets(rows, seed=1), tickets(3000, seed=2)
    options = TEXT | {"weighted": weighted, "subwords": subwords}
    clean = learned(usual, **options)
    spoiled = learned([({"t": f"{usual[0][0]['t']}\n{pasted}"}, "a"), *usual], **options)
    for model in (clean, spoiled):
        model.refit()
    for team in "abcdef":
        assert recall(spoiled, asked, team) > recall(clean, asked, team) - 0.05


def test_one_huge_map_of_tokens_does_not_spoil_a_fit():
    usual, asked = tickets(1200, seed=1), tickets(3000, seed=2)
    others = [({"t": {f"w{i}": 1 for i in range(k, 6000, 100)}}, "b") for k in range(100)]
    huge = {"t": {f"w{i}": 1e-3 for i in range(6000)}}, "a"
    X, y = split(asked)
    losses = []
    for rows in (usual + others, [huge, *usual, *others]):
        model = learned(rows, weighted=True, **TEXT)
        model.refit()
        proba = model.predict_proba_many(X)
        losses.append(-np.mean([np.log(p[label]) for p, label in zip(proba, y, strict=True)]))
    assert losses[1] < 1.05 * losses[0]


@BOTH
def test_a_ticket_with_a_log_is_routed_by_its_words(weighted):
    model, asked = learned(tickets(600, seed=1), weighted=weighted), tickets(30, seed=2)
    for x, _ in asked:
        with_log = model.predict_proba_one({"t": f"{x['t']}\n{log_of(500)}"})
        once = model.predict_proba_one({"t": dict.fromkeys(x["t"].split(), 1)})
        assert with_log == pytest.approx(once)


@BOTH
def test_subwords_let_typos_and_inflections_meet(weighted):
    rows = [({"t": "refund"}, "billing"), ({"t": "password"}, "login")] * 2
    model = learned(rows, subwords=True, weighted=weighted, **TEXT)
    assert model.predict_one({"t": "refunded"}) == "billing"
    explanation = model.explain_one({"t": "Pasword, please"})
    assert explanation.label == "login"
    assert [each.value for each in explanation.shares] == ["pasword"]
    scores = model.joint_log_likelihood({"t": "Pasword, please"})
    assert explanation.log_odds == pytest.approx(scores["login"] - scores["billing"])


def test_categories_that_become_text_are_read_by_the_same_rules():
    texts = ["Refund", "jo@x.org", "<p>Where is my refund please</p>", "I lost my card today"]
    rows = [({"t": text}, "a") for text in texts]
    assert_same_statistics(learned(rows, subwords=True), learned(rows, subwords=True, **TEXT))


def test_counts_with_and_without_subwords_are_never_mixed():
    model = learned(mixed_rows(20))
    with pytest.raises(InvalidConfig, match="same text settings"):
        model.merge(learned(mixed_rows(20), subwords=True))
    assert "note" not in model.clone({"subwords": True}, include_attributes=True).kinds
    assert "note" in model.clone({"max_words": 50}, include_attributes=True).kinds


@BOTH
def test_with_min_confidence_a_row_with_nothing_known_gets_no_answer(weighted):
    rows = [({"t": "see you at lunch", "via": "sms", "n": 1.5}, "ham")] * 18
    rows += [({"t": "win a free prize", "via": "web", "n": 2.5}, "spam")] * 2
    model = learned(rows, min_confidence=0.6, weighted=weighted)
    unknown = [{"t": "Выиграй приз", "via": "fax"}, {}, {"via": "fax"}, {"other": 1}]
    known = [{"t": "Выиграй lunch"}, {"via": "sms"}, {"n": 1.5}]
    expected = [None] * 4 + ["ham"] * 3
    assert [model.predict_one(x) for x in unknown + known] == expected
    categories = pd.DataFrame({"via": ["sms", "fax", None, "sms"]})
    assert model.predict_many(categories).isna().tolist() == [False, True, True, False]
    assert learned(rows, weighted=weighted).predict_one(unknown[0]) == "ham"


@pytest.mark.parametrize("number", [1, 2])
def test_a_model_from_an_older_release_reads_text_as_it_did(number):
    model = NaiveBayes.load(FIXTURES / f"format-{number}-plain.snb")
    assert (model.markup, model.max_words) == (False, 10**9)


@pytest.mark.parametrize("name", ["sms-spam", "airline-tweets", "banking77", "thai"])
def test_with_subwords_the_weighted_model_is_ahead_of_a_tf_idf_svm(name):
    from benchmarks.text import accuracy_in_folds, naive_bayes, svm

    data = pd.read_csv(public(f"{name}.csv.gz"), keep_default_na=False)
    ours = accuracy_in_folds(data, naive_bayes(weighted=True, subwords=True))
    assert ours > accuracy_in_folds(data, svm())
