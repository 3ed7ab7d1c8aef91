"""Test-then-train on a large file, start to exit, beside Vowpal Wabbit."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import polars as pl

from benchmarks import data
from benchmarks.harness import duration, heading, in_turns, line, timer

ROWS = 5_000_000


def write(directory, rows=ROWS):
    X, y = data.frame(rows, 2)
    table = pl.from_pandas(X.round(4).assign(label=y))
    table.write_csv(directory / "rows.csv")
    table.write_ndjson(directory / "rows.jsonl")
    cells = [pl.format(f"{name}{':' if name[0] == 'n' else '='}{{}}", name) for name in X]
    label = pl.when(pl.col("label") == "class1").then(pl.lit("1 |")).otherwise(pl.lit("-1 |"))
    table.select(pl.concat_str([label, *cells], separator=" ")).write_csv(
        directory / "rows.vw", include_header=False, quote_style="never"
    )


def run(*arguments):
    command = [sys.executable, "-m", *map(str, arguments)]
    return timer(partial(subprocess.run, command, check=True, capture_output=True))


def main():
    with tempfile.TemporaryDirectory() as name:
        write(directory := Path(name))
        vw = "vowpalwabbit", "-d", directory / "rows.vw", "--loss_function", "logistic"
        ours = "streamnb", "evaluate", "--json", "--label", "label"
        csv, jsonl = directory / "rows.csv", directory / "rows.jsonl"
        theirs, plain, as_json, their_pairs, weighted = in_turns(
            run(*vw),
            run(*ours, csv),
            run(*ours, jsonl),
            run(*vw, "-q", "::"),
            run(*ours, "--weighted", csv),
            budget=0,
        )
    heading(
        f"Test-then-train on {ROWS:,} reference rows, start to exit",
        "Path",
        "Peer",
        "Peer's",
        "streamnb",
        "Ratio",
    )
    for path, peer, their_time, our_time in (
        ("`evaluate --json`, CSV", "Vowpal Wabbit", theirs, plain),
        ("the same with `--weighted`", "Vowpal Wabbit with `-q ::`", their_pairs, weighted),
        ("`evaluate --json`, JSON Lines", "our own CSV", plain, as_json),
    ):
        line(path, peer, duration(their_time), duration(our_time), f"{their_time / our_time:.2f}x")
