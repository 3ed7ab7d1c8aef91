"""Finding a file's labels, taking them out of its rows, and leaving out rows that have none."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from streamnb.errors import InvalidFile
from streamnb.files import cells
from streamnb.files.batch import Batch
from streamnb.files.checks import each_checked
from streamnb.files.formats import Parsing
from streamnb.files.labels import Labels, as_in_json
from streamnb.files.reading import Known, Reading, folded
from streamnb.files.spellings import Spellings
from streamnb.model.rows import frames
from streamnb.model.values import as_scalar, name_of, shown, text_of

_COLUMNS_LISTED = 30


class Labelling:
    """Splits the labels off each batch of one file."""

    def __init__(
        self, reading: Reading, known: Known, parsing: Parsing, spellings: Spellings
    ) -> None:
        self.column: str | None = None
        """The file's spelling of --label, once it is found."""
        self.unlabelled = 0
        self._reading = reading
        self._parsing = parsing
        self._spellings = spellings
        self._labels = Labels(reading, known)

    def split_off_labels(self, batch: Batch) -> None:
        """Move the labels from the batch's rows to its `labels`, and drop the rows without one."""
        distinct = self._split_off_array(batch) if batch.was_table else self._split_off_list(batch)

        def line_of(label: Any) -> int:
            return batch.lines[frames.as_list(batch.labels).index(label)]

        self._labels.admit(distinct, self._parsing.has_cells, line_of)
        self._spellings.note("", distinct)

    def remarks(self) -> Iterator[str]:
        """How many rows had no label, if any."""
        if self.unlabelled:
            yield f"rows left out because they have no label: {self.unlabelled:,}"

    def _split_off_array(self, batch: Batch) -> list[Any]:
        """A table's labels stay in Arrow, for speed. Gives the distinct ones."""
        table: pa.Table = batch.rows
        name = batch.label_column or self._find_column(table.column_names)
        column = cells.as_text_if_utf8(frames.as_column(table[name]))
        coded = self._coded_labels(column)
        if coded is not None:
            batch.labels = coded
            distinct = coded.dictionary
        else:
            labels = cells.cleaned(column, self._parsing.has_cells, self._reading.missing)
            if labels.null_count and self._reading.default_label is not None:
                default = text_of(self._reading.default_label, "the default label")
                labels = labels.cast(pa.string()).fill_null(default)
            self.unlabelled += labels.null_count
            if self._parsing.has_cells:
                ends_each_line = name == table.column_names[-1]
                if ends_each_line and self._is_last_half_written(labels, batch.lines[-1]):
                    labels = pa.concat_arrays([labels[:-1], pa.nulls(1, labels.type)])
                labels = as_in_json(labels)
            batch.labels = labels
            if labels.null_count:
                batch.keep(labels.is_valid().to_pylist())
            distinct = batch.labels.unique()
        batch.drop(name)
        return list(distinct.to_pylist())

    def _split_off_list(self, batch: Batch) -> list[Any]:
        """Objects' labels may be of any type, so each is checked. Gives the distinct ones."""
        labels = self._take_from_objects(batch)
        missing = (None, *self._reading.missing)
        default = self._reading.default_label
        if default is not None:
            labels = [default if as_scalar(label) in missing else label for label in labels]
        batch.labels = labels
        has_label = [as_scalar(label) not in missing for label in labels]
        if not all(has_label):
            self.unlabelled += has_label.count(False)
            batch.keep(has_label)
        each_checked(name_of, batch.labels, batch.lines, "the label")
        return list(dict.fromkeys(batch.labels))

    def _take_from_objects(self, batch: Batch) -> list[Any]:
        """An event's label is beside its features, unless --label names one of those."""
        if batch.events and self._reading.label in (None, "label"):
            return [each.get("label") for each in batch.events]
        beside_features = dict.fromkeys(itertools.chain.from_iterable(batch.events))
        name = self._find_column(itertools.chain(beside_features, batch.names()))
        if name in beside_features:
            return [each.get(name) for each in batch.events]
        labels = batch.values(name)
        batch.drop(name)
        return labels

    def _find_column(self, names: Iterable[str]) -> str:
        """The column that --label names: exactly, or else the only one that is spelled alike."""
        if self.column is not None:
            return self.column
        names = list(dict.fromkeys(names))
        wanted = self._reading.label
        if wanted is None:
            raise self._no_column("give --label", names)
        alike = [name for name in names if folded(name) == folded(wanted)]
        if wanted in names:
            self.column = wanted
        elif len(alike) == 1:
            self.column = alike[0]
        else:
            raise self._no_column(f"there is no column {shown(wanted)}", names)
        return self.column

    def _no_column(self, problem: str, names: list[str]) -> InvalidFile:
        listed = ", ".join(map(shown, names[:_COLUMNS_LISTED]))
        if len(names) > _COLUMNS_LISTED:
            listed += ", ..."
        if self._parsing.has_cells and self._reading.header:
            listed += " (if that row is data, use --no-header)"
        return InvalidFile(f"{problem}; the columns are {listed}")

    def _coded_labels(self, column: pa.Array) -> pa.DictionaryArray | None:
        """Cells that were parsed as codes stay so. None if they were not, or some are missing."""
        if not self._parsing.has_cells or column.type != cells.CODED:
            return None
        values = cells.cleaned(column.dictionary, True, self._reading.missing)
        if values.null_count:
            return None
        return pa.DictionaryArray.from_arrays(column.indices, as_in_json(values), safe=False)

    def _is_last_half_written(self, labels: pa.Array, last_line: int) -> bool:
        """Whether the file ends in the middle of a label, which would become a class of its own."""
        lines = self._parsing.lines
        if last_line != lines.unended or not labels[-1].is_valid:
            return False
        others = labels[:-1].unique().to_pylist()
        return self._labels.is_cut_short(labels[-1].as_py(), others) and lines.excuses(last_line)
