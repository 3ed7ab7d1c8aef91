"""`streamnb demo`, a tour that needs no Redis and no data of the user's."""

import contextlib
import csv
import json
import shlex
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamnb.cli.crosscheck import print_outcome
from streamnb.cli.options import with_reading
from streamnb.cli.terminal import console, say, table
from streamnb.errors import StreamNBError
from streamnb.evaluate.figures import percent
from streamnb.files.reading import Reading
from streamnb.model.values import printable
from streamnb.wire.keys import DEFAULT_MODEL

if TYPE_CHECKING:
    from streamnb.client.blocking import Client
    from streamnb.files.dataset import Dataset


_MOST_ROWS = 200_000
_FIRST_STEP = 20


@with_reading
def demo(
    reading: Reading,
    file: Annotated[
        str | None, typer.Argument(metavar="[FILE]", help="By default, river's phishing data.")
    ] = None,
    keep: Annotated[
        bool, typer.Option("--keep", help="Leave Redis and the worker running, until Ctrl-C.")
    ] = False,
) -> None:
    """Run the whole product on a throwaway Redis: feed, predict, snapshot and cross-check."""
    from streamnb.files.dataset import Dataset

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # So that the server is stopped too.
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="streamnb-")))
        if file is None:
            file = _write_phishing_data(directory)
            reading = Reading(label="verdict")
        with Dataset(file, reading) as dataset:
            chunks = list(_first_chunks(dataset))

        from streamnb.client.blocking import Client
        from streamnb.config import ModelConfig
        from streamnb.evaluate.crosscheck import crosscheck
        from streamnb.service.embedded import embedded_redis, worker_thread
        from streamnb.service.settings import WorkerSettings

        server_name, server = embedded_redis()
        _heading(f"1. Starting a private {server_name} and a worker")
        url = stack.enter_context(server)
        settings = WorkerSettings(config=ModelConfig(features=dataset.kinds))
        stack.enter_context(worker_thread(url, DEFAULT_MODEL, settings=settings))
        client = stack.enter_context(Client(url, timeout=60))
        _heading(f"2. Feeding {Path(dataset.name).name}; each row is predicted, then learned")
        _feed(client, chunks)
        for remark in dataset.remarks():
            say(remark)
        _heading("3. Asking for predictions")
        row = _predict(client, chunks[-1])
        _heading("4. Saving a snapshot, resetting the model, and restoring it")
        _save_and_restore(client, directory / "demo.snb", row)
        _heading("5. Cross-checking against river")
        print_outcome(crosscheck(chunks, most_rows=20_000))
        if keep:
            _keep_running(url, row)


def _heading(text: str) -> None:
    console().print(f"\n{printable(text)}", style="bold")


def _write_phishing_data(directory: Path) -> str:
    from river.datasets import Phishing

    print("Data: web pages labelled as phishing or not (UCI), as river ships them.")
    rows = [{**x, "verdict": "phishing" if y else "legitimate"} for x, y in Phishing()]
    path = directory / "phishing.csv"
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return str(path)


def _first_chunks(dataset: "Dataset") -> Iterator[Any]:
    rows = 0
    for chunk in dataset:
        if rows >= _MOST_ROWS:
            say(f"the demo uses only the first {rows:,} rows")
            return
        rows += len(chunk.rows)
        yield chunk


def _feed(client: "Client", chunks: list[Any]) -> None:
    """Send the rows, and print the accuracy each time that their number has doubled."""
    print(f"{'rows':>9}  {'accuracy':>8}  {'majority class':>14}")
    total = sum(len(chunk.rows) for chunk in chunks)
    sent = 0
    goal = _FIRST_STEP
    for chunk in chunks:
        while len(chunk.rows):
            part = chunk.cut(0, goal - sent)
            chunk = chunk.cut(goal - sent)
            position = client.learn_many(part.rows, part.labels, part.weights, ids=part.ids)
            sent += len(part.rows)
            if sent in (goal, total):
                client.wait(position)
                _print_accuracy(client, sent)
                goal *= 2


def _print_accuracy(client: "Client", sent: int) -> None:
    metrics = client.status()["metrics"]["overall"]
    ours = percent(metrics["accuracy"])
    baseline = percent(metrics["majority_accuracy"])
    bar = "█" * round(30 * (metrics["accuracy"] or 0))
    print(f"{sent:>9,}  {ours:>8}  {baseline:>14}  {bar}")


def _predict(client: "Client", chunk: Any) -> dict[str, Any]:
    """Print the answers to the chunk's last rows, and give the very last."""
    from streamnb.model.rows.frames import as_list, rows_of

    last = chunk.cut(max(len(chunk.rows) - 3, 0))
    lines: list[list[object]] = [["label", "answer", "most telling", "probability"]]
    for row, label in zip(rows_of(last.rows), as_list(last.labels), strict=True):
        answer = client.predict(row, explain=True)
        shares = (answer.explanation or {})["shares"][:2]
        why = ", ".join(f"{share['feature']} = {share['value']}" for share in shares)
        lines.append([label, answer.label, why, percent(max(answer.proba.values(), default=None))])
    console().print(table(lines, left=3))
    return dict(row)


def _save_and_restore(client: "Client", path: Path, row: dict[str, Any]) -> None:
    before = client.predict(row).proba
    client.snapshot().save(path)
    print(f"saved {path.stat().st_size:,} bytes")
    client.reset()
    print(f"after the reset:   {client.status()['learned']:,} rows learned")
    after = client.predict(row, after=client.restore(path)).proba
    if after != before:
        raise StreamNBError(f"the restored model answers {after} and not {before}")
    print(f"after the restore: {client.status()['learned']:,} rows learned, same probabilities")


def _keep_running(url: str, row: dict[str, Any]) -> None:
    _heading("Still running. In another terminal, try:")
    program = "streamnb"
    if not shutil.which(program):
        program = shlex.join([sys.executable, "-m", "streamnb"])
    features = shlex.quote(json.dumps(row, default=str))
    print(f"  export STREAMNB_REDIS_URL={url}")
    for command in (f"predict {features} --id t1 --explain", "label t1 other", "status --watch"):
        print(f"  {program} {command}")
    print("Ctrl-C stops it and removes everything.", flush=True)
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            time.sleep(60)
