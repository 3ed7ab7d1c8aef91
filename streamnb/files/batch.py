"""Rows on their way from the parser to a chunk.

Rows that are alike stay an Arrow table, which is many times as fast. Ragged ones are a list of
dicts. `Batch` hides that difference, so that each step of reading is written once.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import pyarrow as pa

from streamnb.model.rows import frames

Rows: TypeAlias = pa.Table | list[dict[str, Any]]


@dataclass
class Batch:
    """Flat rows, and what belongs to each of them. The steps of reading change it in place."""

    rows: Rows
    lines: Sequence[int]
    """Where each row is in the file."""
    raw: pa.Table
    """Each row as the file has it."""
    was_table: bool
    """Whether the parser gave a table. Objects may have become one since."""
    events: list[dict[str, Any]] = field(default_factory=list)
    """The objects around the rows, if the parser gave events as objects."""
    label_column: str | None = None
    """The column that has the events' labels, if the parser gave events as a table."""
    labels: Any = field(default_factory=list)
    """A list or an Arrow array, once they are split off."""

    def names(self) -> Iterable[str]:
        """The names of the columns. A name may come many times."""
        if isinstance(self.rows, list):
            return itertools.chain.from_iterable(self.rows)
        return list(self.rows.column_names)

    def values(self, name: str, clean: Callable[[pa.Array], pa.Array] | None = None) -> list[Any]:
        """A column, with None for each row that lacks it. A table's column can be cleaned first."""
        if isinstance(self.rows, list):
            return [row.get(name) for row in self.rows]
        if name not in self.rows.column_names:
            return [None] * len(self.rows)
        column = self.rows[name]
        if clean:
            column = clean(frames.as_column(column))
        values: list[Any] = column.to_pylist()
        return values

    def drop(self, name: str) -> None:
        """Remove a column, if it is there."""
        if isinstance(self.rows, list):
            for row in self.rows:
                row.pop(name, None)
        elif name in self.rows.column_names:
            self.rows = self.rows.drop_columns(name)

    def keep(self, kept: list[bool]) -> None:
        """Remove the rows that are not to be kept, with all that belongs to them."""
        mask = pa.array(kept, pa.bool_())

        def filtered(values: Any) -> Any:
            if isinstance(values, pa.Table | pa.Array):
                return values.filter(mask)
            return list(itertools.compress(values, kept))

        self.rows = filtered(self.rows)
        self.lines = filtered(self.lines)
        self.raw = filtered(self.raw)
        self.events = filtered(self.events)
        self.labels = filtered(self.labels)
