"""Two ways to keep a backtest's answers: all of them in a file, or the worst mistakes."""

import contextlib
import heapq
import pickle
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from streamnb.files.chunk import Chunk
from streamnb.model.results import Scored
from streamnb.model.rows import frames
from streamnb.model.values import NO_ANSWER, Row

_FORMULA = re.compile(r"\s*[-+=@＋－＝＠]|[\t\r\n]")
_NUMBER = re.compile(r"-\d+(\.\d+)?")
_MOST_MISTAKES = 5
_ROWS_TO_SETTLE = 200  # A model that knows one class is sure of it.


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


class Predictions:
    """The columns are known only at the end, so until then the answers wait in a temporary file."""

    def __init__(self) -> None:
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115
        self._classes: dict[str, None] = {}

    def watch(self, chunk: Chunk, rows: Sequence[int], scored: Scored) -> None:
        self._classes |= dict.fromkeys(scored.classes)
        pickle.dump((np.asarray(chunk.lines)[rows], scored), self._spool)

    def _tables(self) -> Iterator[pa.Table]:
        self._spool.seek(0)
        with self._spool, contextlib.suppress(EOFError):
            while True:
                lines, (proba, choices, truths, classes) = pickle.load(self._spool)
                names, by_class = (
                    pa.array(map(_inert, classes)),
                    dict(zip(classes, proba.T, strict=True)),
                )
                answers = names.take(pa.array(choices, mask=choices < 0))
                columns = {"line": lines, "label": names.take(truths), "answer": answers}
                for name in self._classes:
                    columns[f"p({name})"] = pa.array(
                        by_class.get(name, np.zeros(len(lines))), mask=choices == NO_ANSWER
                    )
                yield pa.table(columns)

    def write(self, path: Path) -> None:
        with path.open("wb") as file:
            file.write("\ufeff".encode())  # Without it, Excel does not take the text for UTF-8.
            for number, table in enumerate(self._tables()):
                pa.csv.write_csv(table, file, pa.csv.WriteOptions(include_header=not number))


class Mistake(NamedTuple):
    confidence: float
    line: int
    label: str
    answer: str
    row: Row


class Mistakes:
    """The wrong answers that the model was surest of. Among equals the latest, as it knew most."""

    def __init__(self) -> None:
        self.worst: list[Mistake] = []
        self._rows = 0

    def watch(self, chunk: Chunk, rows: Sequence[int], scored: Scored) -> None:
        proba, choices, truths, classes = scored
        wrong = np.flatnonzero((choices >= 0) & (choices != truths))
        wrong = wrong[np.add(wrong, self._rows) >= _ROWS_TO_SETTLE]
        self._rows += len(rows)
        confidences = proba[wrong, choices[wrong]]
        for i in wrong[np.argsort(confidences, kind="stable")[-_MOST_MISTAKES:]]:
            row = next(frames.rows_of(chunk.rows[rows[i] : rows[i] + 1]))
            self.worst.append(
                Mistake(
                    proba[i, choices[i]],
                    chunk.lines[rows[i]],
                    classes[truths[i]],
                    classes[choices[i]],
                    row,
                )
            )
        self.worst = heapq.nlargest(_MOST_MISTAKES, self.worst, key=lambda each: each[:2])
