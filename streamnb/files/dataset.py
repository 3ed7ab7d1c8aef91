"""A file as a stream of chunks whose columns have kinds. Every command reads through this."""

import contextlib
import itertools
import os
from collections.abc import Iterator
from typing import Any, Self

import pyarrow as pa

from streamnb.errors import InvalidFile, InvalidRow
from streamnb.files import events
from streamnb.files.batch import Rows
from streamnb.files.cells import CODED
from streamnb.files.chunk import Chunk
from streamnb.files.columns import Columns
from streamnb.files.features import Features
from streamnb.files.formats import Parsing
from streamnb.files.labelling import Labelling
from streamnb.files.reading import Known, Reading
from streamnb.files.source import CHUNK_ROWS, Raw, Source
from streamnb.files.spellings import Spellings
from streamnb.files.timing import Timing
from streamnb.files.unpacking import Unpacking
from streamnb.model.values import Kind

_CATEGORIES_COMPARED = 100
_ROWS_COMPARED = 500


class Dataset:
    """An open file, which can be iterated once for its chunks. Use it in a `with`.

    The first chunk is read at once, so that the kinds are known and a bad file fails early.

    Parameters
    ----------
    path
        The file, or "-" for standard input.
    reading
        What the user said about it.
    known
        What the model has already. Its kinds are taken as they are.
    labelled
        False for rows to predict. Only the known columns are then read.
    live
        Whether the file may still be written to.
    keeps_text
        If false the file is read faster, but chunks have no `content`, and differ in their types.

    Raises
    ------
    InvalidFile
        Here or while iterating, with the file's name, the line and the way out.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        reading: Reading,
        known: Known | None = None,
        labelled: bool = True,
        live: bool = False,
        keeps_text: bool = True,
    ) -> None:
        known = known or Known()
        self.name = "standard input" if path == "-" else os.fspath(path)
        self.reading = reading
        self._labelled = labelled
        self._keeps_text = keeps_text
        self.source = Source(path, reading.encoding)
        try:
            header_names = [reading.label or ""] if labelled else known.kinds
            with self._explaining_errors():
                parsing = Parsing(self.source, self.name, reading, header_names, live, keeps_text)
            self._parsing = parsing
            self.columns = Columns(reading, known, labelled, parsing)
            self._spellings = Spellings()
            self._unpacking = Unpacking(reading, parsing, self.columns)
            self._labelling = Labelling(reading, known, parsing, self._spellings)
            self._timing = Timing(reading, parsing.has_cells, self.columns.dates)
            self._features = Features(reading, parsing, self.columns)
            self._chunks = self._read()
            self._first: Chunk | None = self._read_first()
        except BaseException:
            self.source.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.source.close()

    def __iter__(self) -> Iterator[Chunk]:
        first = [self._first] if self._first else []
        self._first = None
        return itertools.chain(first, self._chunks)

    def read_on(self) -> None:
        """Set the threads that read ahead to work, before the first chunk is asked for."""
        may_be_large = self._first and len(self._first.rows) > CHUNK_ROWS // 2
        if may_be_large:
            next_two = list(itertools.islice(self._chunks, 2))
            self._chunks = itertools.chain(next_two, self._chunks)

    @property
    def kinds(self) -> dict[str, Kind]:
        """Each column's kind. One that has been empty so far joins with its first values."""
        return self.columns.kinds

    @property
    def label_column(self) -> str | None:
        """The file's own spelling of the label's column. None if events bring their labels."""
        return self._labelling.column

    @property
    def unlabelled(self) -> int:
        """How many rows have been left out so far because they have no label."""
        return self._labelling.unlabelled

    def remarks(self) -> list[str]:
        """What the user should know about the rows read so far."""
        return [
            *self._spellings.remarks(),
            *self._labelling.remarks(),
            *self._parsing.remarks(),
            *self._timing.remarks(),
            *self.columns.remarks(),
        ]

    @contextlib.contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        """Turn whatever is wrong with the file into an InvalidFile that names it."""
        try:
            with self.source.explaining_damage():
                yield
        except (InvalidFile, InvalidRow) as error:
            raise InvalidFile(f"{self.name}: {error}") from None

    def _read_first(self) -> Chunk:
        first = next(self._chunks, None)
        if first is None:
            problem = "no row has a label" if self.unlabelled else "the file has no rows"
            raise InvalidFile(f"{self.name}: {problem}")
        for name, kind in self.kinds.items():
            if kind == "categorical":
                self._spellings.note(name, _some_categories(first.rows, name))
        return first

    def _read(self) -> Iterator[Chunk]:
        with self._explaining_errors():
            for raw in self._parsing.chunks:
                self.columns.may_ignore = not self._parsing.lines.has_paused
                chunk = self._chunk_of(raw)
                self._tell_parser_the_types()
                if len(chunk.rows):
                    yield chunk

    def _chunk_of(self, raw: Raw) -> Chunk:
        batch = self._unpacking.batch_of(raw)
        weights = ids = times = None
        if self._labelled:
            self._labelling.split_off_labels(batch)
            events.refuse_unlearning(batch.events)
            weights = events.weights_of(batch.events, batch.lines)
            ids = events.ids_of(batch.events)
            times = self._timing.split_off_times(batch)
        elif batch.label_column:
            batch.drop(batch.label_column)
        features = self._features.of(batch)  # This may add to the kinds.
        return Chunk(
            rows=features,
            labels=batch.labels,
            weights=weights,
            ids=ids,
            raw=batch.raw,
            lines=batch.lines,
            times=times,
            kinds=dict(self.kinds),
            declared=dict(self.columns.declared),
            date_order=self.columns.dates.order,
        )

    def _tell_parser_the_types(self) -> None:
        """Later cells can be parsed straight into numbers and codes, if nobody needs their text."""
        if self._parsing.delimited and not self._keeps_text:
            types = self._features.cell_types()
            if self.label_column:
                types[self.label_column] = CODED
            self._parsing.delimited.types = types


def _some_categories(rows: Rows, name: str) -> list[Any]:
    if isinstance(rows, list):
        return [row.get(name) for row in rows[:_ROWS_COMPARED]]
    if name not in rows.column_names or pa.types.is_nested(rows[name].type):
        return []
    return list(rows[name].unique()[:_CATEGORIES_COMPARED].to_pylist())
