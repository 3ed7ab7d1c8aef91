"""Embeddings and messy text through Redis and from files, and the queue of what to label."""

import asyncio
import json

import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pytest

from streamnb import AsyncClient, InvalidConfig, InvalidRow, NaiveBayes
from streamnb.fold.state import FoldState
from streamnb.model import container
from tests.rows import FIXTURES, assert_same_statistics, embedded_rows, learned, split

ROWS = embedded_rows(600)
MESSY = {"note": "<p>Mail jo@example.org &amp; " + "free prize meeting " * 80 + "</p>"}


def test_vectors_reach_a_worker_by_every_route(client, raw):
    X, y = split(ROWS)
    raw.xadd("snb:{default}:events", {"json": json.dumps({"features": X[0], "label": y[0]})})
    client.learn(X[1] | {"embedding": np.float32(X[1]["embedding"])}, y[1])
    client.predict(X[2], id=1)
    client.label(1, "c" if y[2] == "a" else "a")
    client.label(1, y[2])
    client.learn_many(pl.DataFrame(X[3:40]), y[3:40])
    client.learn_many(pd.DataFrame(X[40:60]), y[40:60])
    position = client.learn_many(
        [x | {"embedding": np.array(x["embedding"])} for x in X[60:]], y[60:]
    )
    answers = client.predict_many(pl.DataFrame(X), after=position)
    expected = learned(ROWS)
    assert answers.labels == expected.predict_many(X)
    assert_same_statistics(client.snapshot(), expected)
    status = client.status()
    assert (status["rejected"], status["features"]["embedding"]) == (0, "vector")
    assert status["inputs"]["warnings"] == []


def test_a_wrong_length_is_named_in_the_status_or_if_declared_refused(client):
    short = {"embedding": [0.5] * 20, "x": 1}
    client.learn_many(*split(ROWS[:5]))
    client.wait(client.learn(short, "a"))
    assert client.status()["left_out"] == {"embedding": 1}
    client.configure({"features": {"embedding": "vector"}})
    client.wait(client.learn(short, "a"))
    assert "vectors of 24 numbers but got one of 20" in client.dead_letters()[0]["reason"]
    with pytest.raises(InvalidRow, match="vectors of 24 numbers"):
        client.predict(short)


WRITERS = {
    "jsonl": lambda frame, path: frame.to_json(
        path, orient="records", lines=True, double_precision=15
    ),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "csv": lambda frame, path: frame.to_csv(path, index=False),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_vectors_come_from_files(suffix, client, cli, tmp_path):
    X, y = split(ROWS)
    X[7] = X[7] | {"embedding": None}
    path = tmp_path / f"tickets.{suffix}"
    WRITERS[suffix](pd.DataFrame(X).assign(team=y), path)
    expected = learned(zip(X, y, strict=True))
    assert 'embedding = "vector"' in cli("init", path, "--label", "team").out
    report = "--report", tmp_path / "report.html"
    cli("evaluate", path, "--label", "team", "--save", tmp_path / "model.snb", *report)
    assert_same_statistics(NaiveBayes.load(tmp_path / "model.snb"), expected)
    assert "24 numbers" in cli("snapshot", "show", tmp_path / "model.snb").out
    cli("feed", path, "--label", "team")
    assert_same_statistics(client.snapshot(), expected)
    answers = [
        json.loads(line)["label"] for line in cli("predict", "--file", path).out.splitlines()
    ]
    assert answers == expected.predict_many(X)


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_file_with_a_vector_of_a_wrong_length_says_so(suffix, cli, tmp_path):
    X, y = split(ROWS[:50])
    X[7] = X[7] | {"embedding": [0.5] * 20}
    path = tmp_path / f"tickets.{suffix}"
    WRITERS[suffix](pd.DataFrame(X).assign(team=y), path)
    result = cli("evaluate", path, "--label", "team", "--json")
    assert "left out of 'embedding'" in result.err
    assert "got one of 20" in result.err
    error = cli("evaluate", path, "--label", "team", "--kind", "embedding=vector", code=1).err
    assert {"csv": "line 9", "jsonl": "line 8", "parquet": "row 8"}[suffix] in error


@pytest.mark.parametrize("weighted", [False, True])
def test_a_correction_takes_back_a_text_as_it_was_read(weighted, client):
    client.configure({"weighted": weighted, "markup": False, "max_words": 1000})
    client.wait(client.learn_many(*split(ROWS[:50])))
    client.predict(MESSY, id=1)
    client.label(1, "a")
    client.configure({"weighted": weighted})
    client.wait(client.label(1, "b"))
    model = client.snapshot()
    assert_same_statistics(model, learned([*ROWS[:50], (MESSY, "b")]))
    if weighted:
        assert model.to_contents()[1]["sample.copies"].sum() == 51


def test_a_correction_subtracts_no_vector_that_an_older_release_left_out():
    from streamnb.fold.apply import fold

    state = FoldState.from_contents(
        container.unpack((FIXTURES / "format-2-checkpoint.snb").read_bytes())
    )
    old_position = state.progress.position
    state.model.learn_one({}, "a")  # As that release learned a row with nothing but a vector.
    events = [{"features": {"v": x["embedding"]}, "label": "a"} for x, _ in ROWS[:9]]
    fold(
        state,
        [
            (b"9999999999999-%d" % i, [b"json", msgspec.json.encode(each)])
            for i, each in enumerate(events)
        ],
    )
    before = state.model.describe().means("v")["a"]
    prediction = b'{"label":null,"proba":{}}\n' + msgspec.json.encode(events[0]["features"])
    history = f'{old_position} "a"\n'.encode()
    fields = [b"late", b"1", b"label", b'"b"', b"prediction", prediction, b"history", history]
    fold(state, [(b"9999999999999-99", fields)])
    assert state.progress.counts["corrected"] == 1
    assert state.model.describe().means("v")["a"].tolist() == before.tolist()


def test_the_least_sure_predictions_come_first(client, url, cli):
    assert "no prediction waits" in cli("unlabelled").err
    client.predict({"x": 1}, id="before any learning")
    client.wait(client.learn_many(*split(ROWS)))
    margins = {"before any learning": 0}
    for i, x in enumerate(np.linspace(-2, 4, 220)):
        _, second, first = sorted(client.predict({"x": x}, id=i).proba.values())
        margins[str(i)] = first - second
    order = sorted(margins, key=margins.get)
    client.label(order.pop(1), "a")
    client.forget(order.pop(1))
    waiting = client.unlabelled(30)
    assert [(each["id"], each["margin"]) for each in waiting] == [
        (id, margins[id]) for id in order[:30]
    ]
    assert waiting[1] == client.lookup(order[1]) | {"id": order[1], "margin": margins[order[1]]}
    assert len(client.unlabelled(1000)) == 219
    assert client.unlabelled(1, least_sure=False)[0]["id"] == "before any learning"
    assert json.loads(cli("unlabelled", "--limit", 2, "--json").out.splitlines()[1]) == waiting[1]

    async def ask():
        async with AsyncClient(url) as other:
            return await other.unlabelled(30)

    assert asyncio.run(ask()) == waiting
    with pytest.raises(InvalidConfig, match="above 0"):
        client.unlabelled(0)


def test_the_queue_shows_users_text_as_text_and_no_vectors(client, cli):
    client.wait(client.learn_many(*split(ROWS)))
    client.predict({"a": {"note": "free\x1b[2J\nprize", "v": [0.5] * 99}}, id="T-1")
    first, second = cli("unlabelled").out.splitlines()
    assert first.startswith("T-1  ")
    assert second == "  a.note: free\\x1b[2J prize"


def test_tuning_finds_that_subwords_help_and_the_report_lists_words(cli, tmp_path):
    chance = np.random.default_rng(0)
    stems = {"<billing>": "refund", "login": "password"}
    rows = []
    for i in range(100):
        for team, stem in stems.items():
            ending = "".join(chance.choice(list("abcdefgh"), 4))
            rows.append((f"help me with {stem}{ending} {stem * (i % 9 == 0)}", team))
    path, page = tmp_path / "tickets.csv", tmp_path / "report.html"
    pd.DataFrame(rows, columns=["text", "team"]).to_csv(path, index=False)
    assert (
        "\nsubwords = true"
        in cli("evaluate", path, "--label", "team", "--tune", "--report", page).out
    )
    assert "<td>&lt;billing&gt;<td>refund" in page.read_text()
    assert "~" not in page.read_text().partition("Telling words by class")[2]
