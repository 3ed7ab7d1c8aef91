"""When each of a file's rows happened, and when its label became known."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from streamnb.errors import InvalidFile
from streamnb.files import cells
from streamnb.files.batch import Batch
from streamnb.files.reading import Reading, folded
from streamnb.files.written_dates import WrittenDates
from streamnb.model.times import seconds_of
from streamnb.model.values import as_scalar, shown


class Timing:
    """Reads the columns of --time and --labelled-at, and counts what would mislead a backtest."""

    def __init__(self, reading: Reading, has_cells: bool, dates: WrittenDates) -> None:
        self._dates = dates
        self._reading = reading
        self._has_cells = has_cells
        self._latest = -math.inf
        self._labels_without_time = 0
        self._rows_out_of_order = 0

    def split_off_times(self, batch: Batch) -> list[tuple[float, float]] | None:
        """Each row's time and its label's, in seconds. None if the user named no such columns.

        The label's time leaves the batch, since as a feature it would give the label away.
        """
        if not self._reading.times or not len(batch.rows):
            return None
        row_name, label_name = self._reading.times
        names = {folded(name): name for name in batch.names()}
        # In JSON, a whole batch may lack the label's time, as none of its labels has come.
        required = [row_name, label_name] if self._has_cells else [row_name]
        for name in required:
            if folded(name) not in names:
                raise InvalidFile(f"there is no column {shown(name)}")

        row_column = names[folded(row_name)]
        label_column = names.get(folded(label_name))
        row_times = self._times_in(batch, row_column)
        if label_column is None:
            label_times: list[Any] = [None] * len(row_times)
        elif label_column == row_column:
            label_times = row_times
        else:
            label_times = self._times_in(batch, label_column)
            batch.drop(label_column)
        return self._in_seconds(row_times, label_times, batch.lines)

    def remarks(self) -> Iterator[str]:
        """What about the times makes the scores less true to life."""
        if self._labels_without_time and not self._reading.predictions_expire:
            count = self._labels_without_time
            yield f"labels without a time, which were learned only at the end: {count:,}"
        if self._rows_out_of_order:
            count = self._rows_out_of_order
            yield f"rows out of time order, which flatters the scores; sort the file: {count:,}"

    def _times_in(self, batch: Batch, name: str) -> list[Any]:
        values = batch.values(name, self._cleaned)
        spelled = [str(each) if type(each) is int else each for each in values]  # As 20270104 is.
        return self._dates.in_list(name, spelled, batch.lines)

    def _cleaned(self, column: pa.Array) -> pa.Array:
        return cells.cleaned(column, self._has_cells, self._reading.missing)

    def _in_seconds(
        self, row_times: list[Any], label_times: list[Any], lines: Sequence[int]
    ) -> list[tuple[float, float]]:
        """A label without a time is known only at the end."""
        pairs = []
        rows = zip(lines, map(as_scalar, row_times), map(as_scalar, label_times), strict=True)
        for line, row_time, label_time in rows:
            try:
                happened = seconds_of(row_time)
                labelled = math.inf if label_time is None else seconds_of(label_time)
            except (ValueError, TypeError):
                raise InvalidFile(
                    f"line {line}: {shown(row_time)} and {shown(label_time)} are not both times"
                    " like '2026-01-31T14:05:00', or Unix times"
                ) from None
            if label_time is None:
                self._labels_without_time += 1
            if happened < self._latest:
                self._rows_out_of_order += 1
            self._latest = max(self._latest, happened)
            pairs.append((happened, labelled))
        return pairs
