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
_FIRST_ROWS_SPARED = 200  # A model that knows one class is sure of it.


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


class Predictions:
    """Every answer of a trial, for a CSV file.

    The columns are known only at the end, so until then the answers wait in a temporary file.
    """

    def __init__(self) -> None:
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115
        self._classes: dict[str, None] = {}

    def watch(self, chunk: Chunk, rows: Sequence[int], scored: Scored) -> None:
        """Keep these answers. It is a `Watcher`."""
        self._classes |= dict.fromkeys(scored.classes)
        pickle.dump((np.asarray(chunk.lines)[rows], scored), self._spool)

    def _tables(self) -> Iterator[pa.Table]:
        self._spool.seek(0)
        with self._spool, contextlib.suppress(EOFError):
            while True:
                lines, scored = pickle.load(self._spool)
                yield self._table(lines, scored)

    def _table(self, lines: Sequence[int], scored: Scored) -> pa.Table:
        names = pa.array(map(_inert, scored.classes))
        choices = pa.array(scored.choices, mask=scored.choices < 0)
        columns = {"line": lines, "label": names.take(scored.truths), "answer": names.take(choices)}
        by_class = dict(zip(scored.classes, scored.proba.T, strict=True))
        for name in self._classes:
            proba = by_class.get(name, np.zeros(len(lines)))  # The class may have come later.
            columns[f"p({name})"] = pa.array(proba, mask=scored.choices == NO_ANSWER)
        return pa.table(columns)

    def write(self, path: Path) -> None:
        """Write each row's line, label, answer and probabilities. It can be done only once."""
        with path.open("wb") as file:
            file.write("\ufeff".encode())  # Without it, Excel does not take the text for UTF-8.
            for number, table in enumerate(self._tables()):
                pa.csv.write_csv(table, file, pa.csv.WriteOptions(include_header=not number))


class Mistake(NamedTuple):
    """A wrong answer, with the probability that the model gave it."""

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
        """Keep those of these answers that are among the worst so far. It is a `Watcher`."""
        choices = scored.choices
        wrong = np.flatnonzero((choices >= 0) & (choices != scored.truths))
        wrong = wrong[np.add(wrong, self._rows) >= _FIRST_ROWS_SPARED]
        self._rows += len(rows)
        confidences = scored.proba[wrong, choices[wrong]]
        surest = wrong[np.argsort(confidences, kind="stable")[-_MOST_MISTAKES:]]
        for i in surest:
            row = rows[i]
            mistake = Mistake(
                confidence=scored.proba[i, choices[i]],
                line=chunk.lines[row],
                label=scored.classes[scored.truths[i]],
                answer=scored.classes[choices[i]],
                row=next(frames.rows_of(chunk.rows[row : row + 1])),
            )
            self.worst.append(mistake)
        self.worst = heapq.nlargest(
            _MOST_MISTAKES, self.worst, key=lambda each: (each.confidence, each.line)
        )
