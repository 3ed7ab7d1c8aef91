"""Giving each column its kind once, and holding every later value to it."""

import contextlib
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from streamnb.errors import InvalidFile, InvalidRow
from streamnb.files import cells, inference
from streamnb.files.reading import Reading
from streamnb.model.rows import frames
from streamnb.model.values import MAX_NUMBER, Kind, number_of, shown, string_of


def folded(name: str) -> str:
    """A name or label without regard to case and spacing."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())


class Columns:
    def __init__(self, reading: Reading, known: Mapping[str, Kind], infer: bool) -> None:
        self.reading, self.known, self._infer = reading, known, infer
        self.kinds: dict[str, Kind] = {}
        self.unused: list[str] = []
        self.separator: str | None = None
        """Set when all cells are text."""
        self.unit = "line"
        self._mark = reading.decimal
        self._names: dict[str, str] = {}  # The file's name for a column -> the model's.
        self._missing = (*cells.MISSING, *reading.missing)

    def categories(self, name: str, column: pa.Array) -> pa.Array:
        """A column of labels or categories, with null where it is missing."""
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if pa.types.is_floating(column.type):
            return pc.if_else(pc.is_nan(column), None, column)
        if column.type not in (pa.string(), pa.large_string()):
            return column
        column = cells.without(
            column, self._missing if self.separator else ("", *self.reading.missing)
        )
        is_category = self.separator and self.kinds.get(name) != "text"
        return cells.spelled_alike(column) if is_category else column

    def from_table(self, table: pa.Table, lines: Sequence[int]) -> pa.Table | list[dict[str, Any]]:
        if not table.column_names:
            raise InvalidFile("the file has no column for features")
        self._meet(table.column_names)
        columns = {
            self._names[name]: frames.as_column(table[name])
            for name in table.column_names
            if name in self._names
        }
        if self.separator:
            return self._from_cells(columns, lines)
        columns = {name: self.categories(name, column) for name, column in columns.items()}
        wanted = {name: column for name, column in columns.items() if self._is_wanted(name, column)}
        for name, column in wanted.items():
            self._check(name, self._doubtful(name, column, lines))
        return self._table(wanted, len(table))

    def from_objects(
        self, rows: list[dict[str, Any]], lines: Sequence[int], skip: str | None = None
    ) -> pa.Table | list[dict[str, Any]]:
        if (table := frames.columnar(rows)) is not None:
            return self.from_table(table.drop_columns([skip] if skip else []), lines)
        found: dict[str, list[tuple[int, Any]]] = defaultdict(list)
        for line, row in zip(lines, rows, strict=True):
            for key, value in row.items():
                found[key].append((line, value))
        found.pop(skip or "", None)
        self._meet(found)
        wanted = {}
        for key, name in ((key, self._names[key]) for key in found if key in self._names):
            if self._is_wanted(name, [value for _, value in found[key]]):
                wanted[key] = name
                self._check(
                    name, (each for each in found[key] if each[1] not in self.reading.missing)
                )
        missing = self.reading.missing
        return [
            {
                wanted[key]: value
                for key, value in row.items()
                if key in wanted and value not in missing
            }
            for row in rows
        ]

    def _is_wanted(self, name: str, values: frames.Column) -> bool:
        """A column's first values give it its kind."""
        if name not in self.kinds and (
            kind := inference.kind_of_values(name, frames.as_list(values))
        ):
            self.kinds[name] = kind
        return self.kinds.get(name, "ignore") != "ignore"

    def _meet(self, keys: Iterable[str]) -> None:
        """Match new columns to the names that the user or the model has for them."""
        new = [key for key in keys if key not in self._names and key not in self.unused]
        if not new:
            return
        first, present = not self._names and not self.unused, {*new, *self._names}
        spelled = {folded(name): name for name in self.known if name not in present}
        overrides = {folded(name): kind for name, kind in self.reading.kinds.items()}
        for key in new:
            name = key if key in self.known else spelled.pop(folded(key), key)
            if name not in self.known and not self._infer:
                self.unused.append(key)
                continue
            self._names[key] = name
            override = self.reading.kinds.get(key) or overrides.get(folded(key))
            if kind := override or self.known.get(name):
                self.kinds[name] = kind
        for name in self.reading.kinds if first else ():
            if folded(name) not in map(folded, new):
                raise InvalidFile(f"--kind names {shown(name)}, which is not a feature column")
        if first and not self._names:
            raise InvalidFile(
                f"no column is one of the model's features, {shown(list(self.known))}"
            )

    def _from_cells(
        self, columns: dict[str, pa.Array], lines: Sequence[int]
    ) -> pa.Table | list[dict[str, Any]]:
        columns = {
            name: cells.without(column, self._missing)
            for name, column in columns.items()
            if self.kinds.get(name) != "ignore"
        }
        numeric = {}
        for name, column in columns.items():
            if name not in self.kinds and column.null_count < len(column):
                bare = cells.undressed(column)
                if inference.holds_numbers(bare):
                    numeric[name] = bare
                elif bare.null_count < len(bare):  # Or it is all "NA", and may yet be numbers.
                    self.kinds[name] = inference.kind_of_strings(
                        name, column.drop_null()[:2000].to_pylist()
                    )
            elif not self._mark and self.kinds.get(name) == "continuous" and not _is_whole(column):
                numeric[name] = cells.undressed(column)
        self._mark = self._mark or cells.decimal_mark(numeric, self.separator or "", lines)
        converted = {}
        for name, column in columns.items():
            if name in numeric or self.kinds.get(name) == "continuous":
                converted[name] = self._numbers(name, column, lines)
                if name not in self.kinds:
                    self.kinds[name] = inference.kind_of_numbers(
                        name, converted[name].drop_null().to_pylist()
                    )
            if self.kinds.get(name) in ("categorical", "text"):
                converted[name] = self.categories(name, column)
        self.kinds = {name: self.kinds[name] for name in self._names.values() if name in self.kinds}
        return self._table(
            {name: each for name, each in converted.items() if self.kinds[name] != "ignore"},
            len(lines),
        )

    def _numbers(self, name: str, column: pa.Array, lines: Sequence[int]) -> pa.Array:
        numbers, stray = cells.as_numbers(column, self._mark or ".")
        if stray >= 0:
            raise InvalidFile(
                f"line {lines[stray]}: column {shown(name)} holds numbers but has"
                f" {shown(column[stray].as_py())}; mend it, declare the word with --missing,"
                f" or use --kind {shown(f'{name}=categorical')}"
            )
        self._check(name, self._doubtful(name, numbers, lines))
        return numbers

    def _doubtful(
        self, name: str, column: pa.Array, lines: Sequence[int]
    ) -> Iterable[tuple[int, Any]]:
        """A typed column's values with their lines, unless it is plain to see that all are fine."""
        is_string = column.type in (pa.string(), pa.large_string())
        if (
            pa.types.is_boolean(column.type)
            or pa.types.is_integer(column.type)
            or (is_string and self.kinds.get(name) != "continuous")
        ):
            return ()
        if (
            pa.types.is_floating(column.type)
            and not pc.greater(pc.abs(column.cast(pa.float64())), MAX_NUMBER).true_count
        ):
            return ()
        return zip(lines, frames.as_list(column), strict=True)

    def _check(self, name: str, values: Iterable[tuple[int, Any]]) -> None:
        kind = self.kinds.get(name, "continuous")
        for line, value in values:
            try:
                number_of(value, name) if kind == "continuous" else string_of(value, name, kind)
            except InvalidRow as error:
                raise InvalidFile(
                    f"{self.unit} {line}: {error};"
                    f" --kind {shown(f'{name}=ignore')} skips the column"
                ) from None

    @staticmethod
    def _table(columns: dict[str, pa.Array], rows: int) -> pa.Table | list[dict[str, Any]]:
        return pa.table(columns) if columns else [{}] * rows


def _is_whole(column: pa.Array) -> bool:
    with contextlib.suppress(pa.ArrowInvalid):
        column.cast(pa.int64())
        return True
    return False
