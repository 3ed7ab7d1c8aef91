"""A file as a stream of chunks whose columns have kinds. Every command reads through this."""

import dataclasses
import functools
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from streamnb.errors import InvalidFile, InvalidRow
from streamnb.files.chunk import Chunk
from streamnb.files.columns import CODED, Columns, Rows
from streamnb.files.delimited import Delimited
from streamnb.files.labels import Labels, as_in_json
from streamnb.files.lines import Lines
from streamnb.files.reading import Known, Reading, folded
from streamnb.files.source import CHUNK_ROWS, Raw, Source
from streamnb.files.spellings import Spellings
from streamnb.files.structured import JsonLines, json_array_chunks, table_chunks, workbook_lines
from streamnb.files.timing import Timing
from streamnb.model.rows import frames
from streamnb.model.values import Kind, amount_of, name_of, plain, shown, text_of

T = TypeVar("T")


def _checked(
    rule: Callable[[Any, str], T], values: list[Any], lines: Sequence[int], what: str
) -> list[T]:
    """Each value as the rule gives it, which is asked once for each distinct one."""
    results: list[T] = []
    once = functools.lru_cache(1024, typed=True)(rule)
    try:
        for value in values:
            results.append((rule if type(value) in (list, dict) else once)(value, what))
    except InvalidRow as error:
        raise InvalidFile(f"line {lines[len(results)]}: {error}") from None
    return results


def _schema_to_expect(
    features: pa.Schema, events: list[Any], label: str | None
) -> pa.Schema | None:
    """Events can come as a table if they have only features, and labels of one type."""
    if not events:
        return features
    labels = frames.columnar([{**each, "features": None} for each in events[:100]])
    if (
        labels is None
        or set(labels.column_names) != {"features", "label"}
        or "label" in features.names
        or label
    ):
        return None
    return pa.schema({"features": pa.struct(features), "label": labels["label"].type})


def _as_rows(events: pa.Table, lines: Sequence[int]) -> pa.Table:
    features = events["features"].combine_chunks()
    if features.null_count:
        raise _no_features(lines[pc.index(features.is_null(), True).as_py()])
    return pa.Table.from_struct_array(features).append_column("label", events["label"])


def _no_features(line: int) -> InvalidFile:
    return InvalidFile(f"line {line} has no object named 'features', as the first has")


class Dataset:
    """`known` kinds are taken as they are. With `labelled=False` only those columns are read.
    A `live` file may still be written to. Without `keeps_text` it is read faster, but chunks have
    no `content`, and differ in their types."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        reading: Reading,
        known: Known | None = None,
        labelled: bool = True,
        live: bool = False,
        keeps_text: bool = True,
    ) -> None:
        self.name = "standard input" if path == "-" else os.fspath(path)
        self.reading, self._labelled, self._live = reading, labelled, live
        self.columns = Columns(reading, known or Known(), infer=labelled)
        self._labels, self._lines = Labels(reading, known or Known()), Lines(())
        self._timing = Timing()
        self._other_sheets: list[str] = []
        self.unlabelled = 0
        self.label_column: str | None = None
        self._spellings = Spellings()
        self._delimited: Delimited | None = None
        self._json: JsonLines | None = None
        self._keeps_text, self._has_events = keeps_text, False
        self.source = Source(path, reading.encoding)
        try:
            self._chunks = self._read()
            self._first = next(self._chunks, None)
            if self._first is None:
                problem = "no row has a label" if self.unlabelled else "the file has no rows"
                raise InvalidFile(f"{self.name}: {problem}")
            self._note_categories(self._first.rows)
        except BaseException:
            self.source.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.source.close()

    def read_on(self) -> None:
        """Set the threads that read ahead to work, before the first chunk is asked for."""
        if self._first and len(self._first.rows) > CHUNK_ROWS // 2:
            self._chunks = itertools.chain(list(itertools.islice(self._chunks, 2)), self._chunks)

    def __iter__(self) -> Iterator[Chunk]:
        first, self._first = self._first, None
        return itertools.chain([first] if first else [], self._chunks)

    @property
    def kinds(self) -> dict[str, Kind]:
        """A column that has been empty so far joins these with its first values."""
        return self.columns.kinds

    def remarks(self) -> list[str]:
        """What the user should know about the rows read so far."""
        remarks = self._spellings.remarks()
        if self.unlabelled:
            remarks.append(f"rows left out because they have no label: {self.unlabelled:,}")
        if self._delimited and self._delimited.has_unnamed_values:
            remarks.append("columns without a name were not read")
        if self._other_sheets:
            remarks.append(
                f"only the first sheet was read; --sheet takes any of {shown(self._other_sheets)}"
            )
        if self._lines.held_back:
            remarks.append(
                f"line {self._lines.unended:,} was left out, as it is still being written"
            )
        remarks += self._timing.remarks(self.reading.predictions_expire)
        left_out = itertools.islice(self.columns.left_out.items(), 10)
        return remarks + [f"left out of {shown(name)}: {reason}" for name, reason in left_out]

    def _read(self) -> Iterator[Chunk]:
        try:
            with self.source.explaining_damage():
                for raw in self._raw_chunks():
                    self.columns.may_ignore = not self._lines.has_paused
                    is_table = isinstance(raw.rows, pa.Table)
                    chunk = self._from_table(raw) if is_table else self._from_objects(raw)
                    if self._delimited and not self._keeps_text:
                        self._delimited.types = self.columns.types() | dict.fromkeys(
                            filter(None, [self.label_column]), CODED
                        )
                    if len(chunk.rows):
                        yield chunk._replace(
                            kinds=dict(self.kinds), declared=dict(self.columns.declared)
                        )
        except (InvalidFile, InvalidRow) as error:
            raise InvalidFile(f"{self.name}: {error}") from None

    def _raw_chunks(self) -> Iterator[Raw]:
        reading, source = self.reading, self.source
        if (found := source.format()) in ("parquet", "arrow"):
            self.columns.unit = "row"
            return table_chunks(source.seekable(), found == "parquet")
        if found == "workbook":
            self._lines, self._other_sheets = workbook_lines(source.seekable(), reading.sheet)
            reading = dataclasses.replace(reading, separator=",", quoting=True)
        else:
            self._lines = source.lines(self._live)
        head = self._lines.take(1)
        while head and not head[-1].strip("[ \t\r\n") and (more := self._lines.take(1)):
            head += more
        self._lines.put_back(head)
        start = "".join(head).lstrip()
        if "\0" in start[:4]:
            raise UnicodeError  # UTF-16 without a byte-order mark is valid UTF-8.
        if not start:
            return iter(())
        if found == "text" and re.match(r"\[\s*[{\]]", start):
            self.columns.unit = "item"
            return json_array_chunks(self._lines)
        named_json = self.name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson"))
        if found == "text" and (named_json or start.startswith("{")):
            self._json = JsonLines(self._lines, self._keeps_text)
            return self._json.chunks()
        wanted = {
            folded(name)
            for name in ([self.reading.label or ""] if self._labelled else self.columns.known)
        }
        self._delimited = Delimited(
            self._lines, reading, lambda cell: folded(cell) in wanted - {""}
        )
        self.columns.marks.separator = self._delimited.separator
        return self._delimited.chunks()

    def _find_label(self, names: Iterable[str]) -> str:
        if self.label_column is None:
            names, wanted = list(dict.fromkeys(names)), self.reading.label
            alike = [
                name for name in names if wanted is not None and folded(name) == folded(wanted)
            ]
            if wanted not in names and len(alike) != 1:
                problem = (
                    "give --label" if wanted is None else f"there is no column {shown(wanted)}"
                )
                listed = ", ".join(map(shown, names[:30])) + (", ..." if len(names) > 30 else "")
                has_header = bool(self._delimited) and self.reading.header
                hint = " (if that row is data, use --no-header)" * has_header
                raise InvalidFile(f"{problem}; the columns are {listed}{hint}")
            self.label_column = wanted if wanted in names else alike[0]
        return self.label_column

    def _from_table(self, raw: Raw) -> Chunk:
        assert isinstance(raw.rows, pa.Table)
        whole, lines = (
            raw.rows.cast(pa.schema(frames.without_views(pa.struct(raw.rows.schema)))),
            raw.lines,
        )
        table = self.columns.flat_table(_as_rows(whole, raw.lines) if self._has_events else whole)
        if len(raw.texts):
            whole = pa.table({"line": raw.texts})
        if not self._labelled:
            table = table.drop_columns(["label"] * self._has_events)
            return Chunk(self.columns.from_table(table, lines), [], None, None, whole, lines)
        label = "label" if self._has_events else self._find_label(table.column_names)
        labels = coded = self._coded_labels(column := frames.as_column(table[label]))
        if coded is None:
            labels = self.columns.cleaned(column)
        if labels.null_count and self.reading.default_label is not None:
            default = text_of(self.reading.default_label, "the default label")
            labels = labels.cast(pa.string()).fill_null(default)
        self.unlabelled += labels.null_count
        if self.columns.is_text and coded is None:
            if self._ends_in_half_a_label(labels, label == table.column_names[-1], lines):
                labels = pa.concat_arrays([labels[:-1], pa.nulls(1, labels.type)])
            labels = as_in_json(labels)
        if labels.null_count:
            kept = labels.is_valid()
            lines = list(itertools.compress(lines, kept.to_pylist()))
            whole, table, labels = whole.filter(kept), table.filter(kept), labels.drop_null()
        distinct = labels.unique() if coded is None else coded.dictionary
        self._admit(distinct.to_pylist(), lambda y: lines[labels.to_pylist().index(y)])
        table, times = self._split_off_times(table.drop_columns(label), lines)
        return Chunk(self._features(table, lines), labels, None, None, whole, lines, times)

    def _coded_labels(self, column: pa.Array) -> Any:
        """Cells that were parsed as codes stay so, unless some are missing."""
        if not self.columns.is_text or column.type != CODED:
            return None
        if (values := self.columns.cleaned(column.dictionary)).null_count:
            return None
        return pa.DictionaryArray.from_arrays(column.indices, as_in_json(values), safe=False)

    def _split_off_times(self, flat: Rows, lines: Sequence[int]) -> tuple[Rows, Any]:
        """When a label came is no feature, as it would give the label away."""
        if not self.reading.times or not len(flat):
            return flat, None
        keys = itertools.chain(*flat) if isinstance(flat, list) else flat.column_names
        names = {folded(name): name for name in keys}
        for name in self.reading.times[: 1 + self.columns.is_text]:
            if folded(name) not in names:
                raise InvalidFile(f"there is no column {shown(name)}")
        time, known = (names.get(folded(name), "") for name in self.reading.times)
        if isinstance(flat, list):
            times = [row.get(time) for row in flat]
            knowns = times if known == time else [row.pop(known, None) for row in flat]
        else:
            columns = (
                frames.as_column(flat[name]) if name else pa.nulls(len(flat))
                for name in (time, known)
            )
            times, knowns = (self.columns.cleaned(each).to_pylist() for each in columns)
            flat = flat.drop_columns([known] if known not in ("", time) else [])
        return flat, self._timing.pairs(times, knowns, lines)

    def _ends_in_half_a_label(self, labels: pa.Array, is_last: bool, lines: Sequence[int]) -> bool:
        if not is_last or lines[-1] != self._lines.unended or not labels[-1].is_valid:
            return False
        others = labels[:-1].unique().to_pylist()
        return self._labels.is_cut_short(labels[-1].as_py(), others) and self._lines.excuses(
            lines[-1]
        )

    def _admit(self, distinct: list[Any], line_of: Callable[[Any], int]) -> None:
        self._labels.admit(distinct, self.columns.is_text, line_of)
        self._spellings.note("", distinct)

    def _from_objects(self, raw: Raw) -> Chunk:
        objects, lines = raw.rows, raw.lines
        texts = raw.texts
        if not isinstance(texts, pa.Table):
            texts = pa.table({"line": pa.array(texts, pa.large_string())})
        events = objects if isinstance(objects[0].get("features"), dict) else []
        for line, each in zip(lines, events, strict=False):
            if not isinstance(each.get("features"), dict):
                raise _no_features(line)
        self._has_events = bool(events)
        flat = self._flat([each["features"] for each in events] or objects, lines, events)
        if not self._labelled:
            return Chunk(self._features(flat, lines), [], None, None, texts, lines)
        flat, labels = self._split_off_labels(flat, events)
        missing = (None, *self.reading.missing)
        if self.reading.default_label is not None:
            labels = [self.reading.default_label if plain(y) in missing else y for y in labels]
        if not all(kept := [plain(label) not in missing for label in labels]):
            self.unlabelled += kept.count(False)
            lines = list(itertools.compress(lines, kept))
            labels, events = (list(itertools.compress(each, kept)) for each in (labels, events))
            flat = (
                flat.filter(kept)
                if isinstance(flat, pa.Table)
                else list(itertools.compress(flat, kept))
            )
            texts = texts.filter(kept)
        _checked(name_of, labels, lines, "the label")
        self._admit(list(dict.fromkeys(labels)), lambda y: lines[labels.index(y)])
        if any(each.get("unlearn") for each in events):
            raise InvalidFile("an event says to unlearn; give such rows to `feed --unlearn` apart")
        weights = _checked(
            amount_of, [each.get("weight", 1.0) for each in events], lines, "the weight"
        )
        ids = [each.get("id") for each in events]
        flat, times = self._split_off_times(flat, lines)
        return Chunk(
            self._features(flat, lines),
            labels,
            weights if set(weights) - {1.0} else None,
            ids if any(each is not None for each in ids) else None,
            texts,
            lines,
            times,
        )

    def _flat(self, rows: list[dict[str, Any]], lines: Sequence[int], events: list[Any]) -> Rows:
        if (table := frames.columnar(rows)) is None:
            return self.columns.flat_rows(rows, lines)
        if self._json and (schema := _schema_to_expect(table.schema, events, self.reading.label)):
            self._json.expect(schema)
        return self.columns.flat_table(pa.Table.from_batches([table]))

    def _features(self, flat: Rows, lines: Sequence[int]) -> Rows:
        if isinstance(flat, pa.Table):
            return self.columns.from_table(flat, lines)
        return self.columns.from_objects(flat, lines)

    def _split_off_labels(self, flat: Rows, events: list[dict[str, Any]]) -> tuple[Rows, list[Any]]:
        """An event's label is beside its features, unless --label names one of those."""
        beside = list(dict.fromkeys(itertools.chain.from_iterable(events)))
        names = (
            flat.column_names if isinstance(flat, pa.Table) else itertools.chain.from_iterable(flat)
        )
        if events and self.reading.label in (None, "label"):
            return flat, [each.get("label") for each in events]
        if (label := self._find_label(itertools.chain(beside, names))) in beside:
            return flat, [each.get(label) for each in events]
        if not isinstance(flat, pa.Table):
            return flat, [row.pop(label, None) for row in flat]
        if label not in flat.column_names:
            return flat, [None] * len(flat)
        return flat.drop_columns(label), flat[label].to_pylist()

    def _note_categories(self, rows: pa.Table | list[dict[str, Any]]) -> None:
        for name in rows.column_names if isinstance(rows, pa.Table) else ():
            if self.kinds[name] == "categorical":
                self._spellings.note(name, rows[name].unique()[:100].to_pylist())
