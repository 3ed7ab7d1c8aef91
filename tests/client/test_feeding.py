"""A file's rows are learned once, however often and in whatever state it is fed."""

import contextlib
import io
import json
import sys

import pandas as pd
import pytest

from streamnb import NaiveBayes
from streamnb.client import feeding
from streamnb.files.dataset import Dataset
from streamnb.files.reading import Reading
from streamnb.wire.keys import Keys
from tests.rows import assert_same_bits, learned, mixed_rows, split
from tests.servers import ReplyDropper

ROWS = mixed_rows(10_000)
TABLE = pd.DataFrame(split(ROWS)[0]).assign(label=split(ROWS)[1])


def write(path, table=TABLE):
    if path.suffix == ".parquet":
        table.to_parquet(path)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in table.to_dict("records")))
    else:
        table.to_csv(path, index=False)
    return path


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_a_file_is_learned_once_as_it_grows(client, cli, tmp_path, suffix):
    path = tmp_path / f"rows.{suffix}"
    assert "sent 300 rows" in cli("feed", write(path, TABLE[:300]), "--label", "label").out
    assert "skipped 300 rows" in cli("feed", path, "--label", "label").err
    assert "sent 9,700 rows" in cli("feed", write(path), "--label", "label").out
    assert "sent 0 rows" in cli("feed", write(tmp_path / f"copy.{suffix}"), "--label", "label").out
    cli("evaluate", path, "--label", "label", "--save", tmp_path / "model.snb")
    assert_same_bits(client.snapshot(), learned(ROWS))
    assert_same_bits(client.snapshot(), NaiveBayes.load(tmp_path / "model.snb"))


def test_again_and_a_reset_let_a_file_be_fed_anew(client, cli, tmp_path):
    feed = "feed", write(tmp_path / "rows.csv", TABLE[:100]), "--label", "label"
    cli(*feed)
    assert "has learned 200" in cli(*feed, "--again").out
    assert "has learned 200" in cli(*feed).out
    client.reset()
    assert "has learned 100" in cli(*feed).out


@pytest.mark.parametrize("other", [TABLE[:50], TABLE[:200].drop(index=70)])
def test_a_file_that_starts_alike_but_differs_is_refused(client, cli, tmp_path, other):
    cli("feed", write(tmp_path / "a.csv", TABLE[:100]), "--label", "label")
    result = cli("feed", write(tmp_path / "b.csv", other), "--label", "label", code=1)
    assert "--again" in result.err
    assert client.status()["learned"] == 100


def test_a_feed_stopped_by_a_bad_row_resumes_once_it_is_mended(client, cli, tmp_path):
    broken = TABLE.astype({"x": object})
    broken.loc[9000, "x"] = "oops"
    result = cli("feed", write(tmp_path / "rows.csv", broken), "--label", "label", code=1)
    assert "line 9002" in result.err
    assert "skipped 8,192 rows" in cli("feed", write(tmp_path / "rows.csv"), "--label", "label").err
    assert_same_bits(client.snapshot(), learned(ROWS))


def test_rows_are_not_doubled_when_redis_forgets_the_file(client, raw, cli, tmp_path):
    cli("feed", write(tmp_path / "rows.csv", TABLE[:100]), "--label", "label")
    raw.delete(Keys("default").key("feeds"))
    cli("feed", write(tmp_path / "rows.csv", TABLE[:150]), "--label", "label")
    assert_same_bits(client.snapshot(), learned(ROWS[:150]))


def test_a_feed_whose_reply_was_dropped_goes_on(server, start_worker, connect, stack, tmp_path):
    start_worker(server.url)
    proxy = stack.enter_context(contextlib.closing(ReplyDropper(server.port)))
    proxy.drop_after = b"progress"
    client = connect(proxy.url)
    path = write(tmp_path / "rows.csv")
    fed = client.perform(feeding.feed, lambda known: Dataset(path, Reading("label"), known), False)
    assert (fed.sent, fed.skipped, proxy.dropped) == (10_000, 0, 1)
    assert_same_bits(client.snapshot(), learned(ROWS))


def test_after_a_restore_only_the_rows_that_the_snapshot_lacks_are_learned(client, cli, tmp_path):
    cli("feed", write(tmp_path / "rows.csv", TABLE[:100]), "--label", "label")
    snapshot = client.snapshot()
    cli("feed", write(tmp_path / "rows.csv", TABLE[:150]), "--label", "label")
    client.restore(snapshot)
    cli("feed", tmp_path / "rows.csv", "--label", "label")
    assert_same_bits(client.snapshot(), learned(ROWS[:150]))


def test_a_conflict_of_kinds_is_refused_before_any_row(client, cli, tmp_path):
    client.wait(client.learn({"x": "a category"}, "a"))
    feed = "feed", write(tmp_path / "rows.csv", TABLE[:100]), "--label", "label"
    assert "is categorical in the model" in cli(*feed, "--kind", "x=continuous", code=1).err
    assert client.status()["learned"] == 1
    assert "has learned 101" in cli(*feed).out


def test_the_models_settings_decide_a_columns_kind(client, cli, tmp_path):
    client.configure({"features": {"x": "categorical", "y": "ignore"}})
    path = write(tmp_path / "rows.csv", TABLE[:100][["colour", "x", "y", "label"]])
    assert "categorical: colour, x" in cli("feed", path, "--label", "label").err


def test_events_from_stdin_keep_their_ids_and_weights(client, cli, monkeypatch):
    lines = "".join(
        json.dumps({"features": x, "label": y, "id": i % 5, "weight": 2}) + "\n"
        for i, (x, y) in enumerate(ROWS[:8])
    )
    for command in (("feed", "-"), ("evaluate", "-", "--json")):
        monkeypatch.setattr(
            sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(lines.encode())))
        )
        result = cli(*command)
    assert json.loads(result.out)["rows"] == 5
    assert_same_bits(client.snapshot(), learned((x, y, 2) for x, y in ROWS[:5]))


def test_without_a_worker_the_rows_wait(url, cli, tmp_path, start_worker, connect, monkeypatch):
    monkeypatch.setattr("streamnb.cli.feed._GRACE_SECONDS", 0.05)
    result = cli(
        "feed", write(tmp_path / "rows.csv", TABLE[:100]), "--label", "label", "--redis", url
    )
    assert "streamnb worker" in result.err
    start_worker(url)
    assert_same_bits(connect(url).snapshot(), learned(ROWS[:100]))


def test_files_that_differ_only_in_large_ids_are_two_files(client, cli, tmp_path):
    for first in (2**60, 2**60 + 2):
        table = pd.DataFrame({"code": [first, first + 1], "x": 1.5, "label": ["a", "b"]})
        cli("feed", write(tmp_path / "rows.parquet", table), "--label", "label")
    assert client.status()["learned"] == 4
