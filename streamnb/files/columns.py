"""Giving each column its kind once, and holding every later value to it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamnb.errors import InvalidFile, InvalidRow
from streamnb.files import cells
from streamnb.files.reading import Known, Reading, folded
from streamnb.model import kinds
from streamnb.model.rows import frames
from streamnb.model.rows.shaping import Leaves, Unusable, why_unusable
from streamnb.model.values import MAX_NUMBER, Kind, number_of, plain, shown, string_of, time_of

Rows: TypeAlias = pa.Table | list[dict[str, Any]]

_SAMPLE_CELLS, _SMALLEST_SAMPLE = 50_000, 200
_ENOUGH_FOR_A_CATEGORY = 100
CODED = pa.dictionary(pa.int32(), pa.large_string())
_STRINGS = pa.string(), pa.large_string()


class Columns:
    def __init__(self, reading: Reading, known: Known, infer: bool) -> None:
        self.reading, self.known, self._infer = reading, known.kinds, infer
        self.kinds: dict[str, Kind] = {}
        self.reasons: dict[str, str] = {}
        self.declared: dict[str, Kind] = {}
        """What a model must be told. It finds plain categories itself, and may find them text."""
        self.unused: list[str] = []
        self.left_out: dict[str, str] = {}
        self.marks = cells.DecimalMarks(reading.decimal, known.decimal_comma)
        self.unit = "line"
        self.may_ignore = True
        """False while too little of a stream has come to tell that an id does not repeat."""
        self._types: dict[str, pa.DataType] = {}
        self._names: dict[str, str] = {}  # The file's name for a column -> the model's.
        self._given = {
            folded(name): kind for name, kind in {**known.kinds, **reading.kinds}.items()
        }
        self._named_objects: set[str] = set()

    @property
    def is_text(self) -> bool:
        """Whether all cells are, as in CSV."""
        return bool(self.marks.separator)

    def types(self) -> dict[str, pa.DataType]:
        """What cells may be parsed as, by the file's names for their columns."""
        types = self._types | {
            name: CODED for name, kind in self.kinds.items() if kind == "categorical"
        }
        return {key: types[name] for key, name in self._names.items() if name in types}

    def kind_to_shape(self, name: str) -> Kind | None:
        self._named_objects.add(folded(name))
        return self.kinds.get(name) or self._given.get(folded(name))

    def cleaned(self, column: pa.Array) -> pa.Array:
        """With null where it is missing."""
        if pa.types.is_dictionary(column.type):
            column = column.dictionary.cast(frames.without_views(column.type.value_type)).take(
                column.indices
            )
        column = column.cast(frames.without_views(column.type))
        if pa.types.is_floating(column.type):
            return pc.if_else(pc.is_nan(column), None, column)
        if column.type not in _STRINGS:
            return column
        return cells.without(
            column, (*(cells.MISSING if self.is_text else [""]), *self.reading.missing)
        )

    def _feature(self, column: pa.Array) -> pa.Array:
        """Cells that were parsed as their type need little. "" and NaN are missing to a model."""
        if self.is_text and column.type == CODED:
            values = self.cleaned(column.dictionary).fill_null("")
            return pa.DictionaryArray.from_arrays(column.indices, values, safe=False)
        return column if self.is_text and column.type not in _STRINGS else self.cleaned(column)

    def flat_table(self, table: pa.Table) -> pa.Table:
        if not any(map(pa.types.is_struct, table.schema.types)):
            return table
        columns = zip(table.column_names, map(frames.as_column, table.columns), strict=True)
        names, flat = zip(*frames.flat_columns(columns, self.kind_to_shape), strict=True)
        if len(set(names)) < len(names):
            raise InvalidFile(f"two columns are named {shown(max(names, key=names.count))}")
        return pa.table(flat, names)

    def flat_rows(self, rows: list[dict[str, Any]], lines: Sequence[int]) -> list[dict[str, Any]]:
        flat: list[dict[str, Any]] = []
        try:
            flat.extend(Leaves(row, self.kind_to_shape).as_row() for row in rows)
        except InvalidRow as error:
            raise InvalidFile(f"{self.unit} {lines[len(flat)]}: {error}") from None
        return flat

    def from_table(self, table: pa.Table, lines: Sequence[int]) -> Rows:
        if not table.column_names:
            raise InvalidFile("the file has no column for features")
        self._meet(table.column_names)
        columns = {
            name: self._feature(frames.as_column(table[key]))
            for key in table.column_names
            if (name := self._names.get(key)) and self.kinds.get(name) != "ignore"
        }
        for name, column in columns.items() if self.is_text else ():
            if self.kinds.get(name, "continuous") == "continuous" and column.type in _STRINGS:
                self.marks.look_at(name, column, lines)
        wanted = {}
        for name, column in columns.items():
            if name not in self.kinds and column.null_count < len(column):
                self._judge(name, frames.as_list(_sample(column.drop_null(), len(columns))))
            if (
                (kind := self.kinds.get(name, "ignore")) == "continuous"
                and self.is_text
                and column.type in _STRINGS
            ):
                column = self._numbers(name, column, lines)
            if kind != "ignore":
                self._check(name, self._doubtful(kind, column, lines))
                wanted[name] = column
        self.kinds = {name: self.kinds[name] for name in self._names.values() if name in self.kinds}
        return pa.table(wanted) if wanted else [{}] * len(table)

    def from_objects(self, rows: list[dict[str, Any]], lines: Sequence[int]) -> Rows:
        """The rows must be flat."""
        found: dict[str, list[tuple[int, Any]]] = defaultdict(list)
        missing = self.reading.missing
        for line, row in zip(lines, rows, strict=True):
            for key, value in row.items():
                if value not in missing:
                    found[key].append((line, value))
        self._meet(found)
        wanted = {}
        for key, name in ((key, self._names[key]) for key in found if key in self._names):
            if name not in self.kinds:
                self._judge(
                    name, [each for _, each in found[key] if not self._is_left_out(name, each)]
                )
            if self.kinds.get(name, "" if name in self.left_out else "ignore") != "ignore":
                wanted[key] = name
                self._check(name, found[key])
        return [
            {
                wanted[key]: value
                for key, value in row.items()
                if key in wanted and value not in missing and type(value) is not Unusable
            }
            for row in rows
        ]

    def _judge(self, name: str, values: list[Any]) -> None:
        """A column's first values give it its kind."""
        mark = self.marks.of(name) if self.is_text else None
        if not (verdict := kinds.judge(name, values, mark, self.may_ignore)):
            return
        self.kinds[name], self.reasons[name] = verdict
        if verdict.reason == kinds.UNCLEAR_DATES:
            self.left_out[name] = verdict.reason
        first = next(each for each in values if plain(each) is not None)
        is_plain = verdict.kind == "categorical" == kinds.kind_of(name, first)
        if not is_plain or (
            len(values) >= _ENOUGH_FOR_A_CATEGORY
            and any(map(kinds.reads_as_sentence, {each for each in values if type(each) is str}))
        ):
            self.declared[name] = verdict.kind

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
            if self._is_below_ignored(key):
                self.kinds[name], self.reasons[name] = "ignore", "in an object that is ignored"
            elif kind := self.reading.kinds.get(key) or overrides.get(folded(key)):
                self.kinds[name], self.declared[name], self.reasons[name] = (
                    kind,
                    kind,
                    "set by --kind",
                )
            elif name in self.known:
                self.kinds[name] = self.known[name]
        names = {*map(folded, new), *self._named_objects}
        for name in self.reading.kinds if first else ():
            if not any(
                each == folded(name) or each.startswith(f"{folded(name)}.") for each in names
            ):
                raise InvalidFile(f"--kind names {shown(name)}, which is not a feature column")
        if first and not self._names:
            raise InvalidFile(
                f"no column is one of the model's features, {shown(list(self.known))}"
            )

    def _is_below_ignored(self, name: str) -> bool:
        above = name.rpartition(".")[0]
        return bool(above) and (
            self._given.get(folded(above)) == "ignore" or self._is_below_ignored(above)
        )

    def _numbers(self, name: str, column: pa.Array, lines: Sequence[int]) -> pa.Array:
        if (mark := self.marks.of(name)) == "." and (
            numbers := cells.plain_numbers(column)
        ) is not None:
            self._types[name] = pa.float64() if self.marks.is_settled(name) else pa.int64()
            return numbers
        self._types.pop(name, None)
        numbers, stray = cells.as_numbers(column, mark)
        if stray >= 0:
            kind = "ignore" if name in self.known else "categorical"
            raise InvalidFile(
                f"line {lines[stray]}: column {shown(name)} holds numbers but has"
                f" {shown(column[stray].as_py())}; mend it, declare the word with --missing,"
                f" or use --kind {shown(f'{name}={kind}')}"
            )
        return numbers

    @staticmethod
    def _doubtful(kind: Kind, column: pa.Array, lines: Sequence[int]) -> Iterable[tuple[int, Any]]:
        """A column's values with their lines, but for those that are plainly fine."""
        if column.type == CODED:
            return ()
        if pa.types.is_floating(column.type):
            doubts = np.abs(np.asarray(column, np.float64)) > (
                1e19 if kind == "time" else MAX_NUMBER
            )
            if not doubts.any():
                return ()
        elif kind == "time" and column.type in _STRINGS:
            doubts = _first_of_each_shape(column)
        elif (
            pa.types.is_integer(column.type)
            or (kind != "time" and pa.types.is_boolean(column.type))
            or (
                kind != "continuous"
                and (column.type in _STRINGS or pa.types.is_timestamp(column.type))
            )
        ):
            return ()
        else:
            return zip(lines, frames.as_list(column), strict=True)
        rows = pc.indices_nonzero(doubts)
        return zip(
            map(lines.__getitem__, rows.to_pylist()), column.take(rows).to_pylist(), strict=True
        )

    def _is_left_out(self, name: str, value: Any) -> bool:
        if reason := why_unusable(value, self.kinds.get(name)):
            self.left_out.setdefault(name, reason)
        return bool(reason)

    def _check(self, name: str, values: Iterable[tuple[int, Any]]) -> None:
        kind = self.kinds.get(name, "categorical")
        for line, value in values:
            try:
                if self._is_left_out(name, value):
                    continue
                if kind in ("continuous", "time"):
                    (number_of if kind == "continuous" else time_of)(value, name)
                else:
                    string_of(value, name, "text" if type(value) is dict else "categorical")
            except InvalidRow as error:
                raise InvalidFile(
                    f"{self.unit} {line}: {error};"
                    f" --kind {shown(f'{name}=ignore')} skips the column"
                ) from None


def _sample(column: pa.Array, columns: int) -> pa.Array:
    """Evenly spread, and small in a wide file."""
    step = -(-len(column) // max(_SMALLEST_SAMPLE, _SAMPLE_CELLS // columns))
    return column.take(np.arange(0, len(column), step))


def _first_of_each_shape(times: pa.Array) -> pa.Array:
    """Which cells to check: all that are unusual, and of the rest the first of each day."""
    usual = r"^.{10}([T ]([01]\d|2[0-3]):[0-5]\d[-+:.\dZ]{0,19})?$"
    days = pc.utf8_slice_codeunits(times, 0, 10)
    firsts = np.zeros(len(times), bool)
    firsts[pc.index_in(days.unique(), days).to_numpy()] = True
    return pc.or_(pc.invert(pc.match_substring_regex(times, usual)), firsts)
