"""A file as a stream of chunks whose columns have kinds. Every command reads through this."""

import contextlib
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple, Self, TypeVar

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from streamnb.errors import InvalidFile, InvalidRow
from streamnb.files.columns import Columns, folded
from streamnb.files.delimited import HEAD_LINES, Delimited
from streamnb.files.reading import Reading
from streamnb.files.source import Raw, Source
from streamnb.files.structured import json_chunks, parquet_chunks
from streamnb.model.rows import frames
from streamnb.model.values import Kind, amount_of, name_of, plain, shown

_MOST_COMPARED = 10_000

T = TypeVar("T")


class Chunk(NamedTuple):
    rows: pa.Table | list[dict[str, Any]]
    labels: frames.Column
    weights: list[float] | None
    ids: list[Any] | None
    raw: pa.Table
    kinds: Mapping[str, Kind] = {}

    def cut(self, start: int, stop: int | None = None) -> "Chunk":
        rows = slice(start, stop)
        weights, ids = (None if each is None else each[rows] for each in (self.weights, self.ids))
        return Chunk(self.rows[rows], self.labels[rows], weights, ids, self.raw[rows], self.kinds)

    def content(self) -> bytes:
        """The rows as the file has them, in bytes that do not depend on where chunks end."""
        with contextlib.suppress(pa.ArrowException):
            if len(self.raw):
                texts = [
                    column.cast(pa.large_string()).fill_null("") for column in self.raw.columns
                ]
                end, between = (pa.scalar(text, pa.large_string()) for text in ("\n", "\x1f"))
                joined = pc.binary_join_element_wise(*texts, end, between).combine_chunks()
                return bytes(joined.buffers()[2][: pc.sum(pc.binary_length(joined)).as_py()])
        return msgspec.json.Encoder(enc_hook=str).encode_lines(self.raw.to_pylist())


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


class Dataset:
    """`known` kinds are taken as they are. With `labelled=False` only those columns are read."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        reading: Reading,
        known: Mapping[str, Kind] | None = None,
        labelled: bool = True,
    ) -> None:
        self.name = "standard input" if path == "-" else os.fspath(path)
        self.reading, self._labelled = reading, labelled
        self.columns = Columns(reading, known or {}, infer=labelled)
        self.unlabelled = 0
        self.label_column: str | None = None
        self._spellings: dict[tuple[str, str], set[str]] = {}
        self._delimited: Delimited | None = None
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

    def __iter__(self) -> Iterator[Chunk]:
        first, self._first = self._first, None
        return itertools.chain([first] if first else [], self._chunks)

    @property
    def kinds(self) -> dict[str, Kind]:
        """A column that has been empty so far joins these with its first values."""
        return self.columns.kinds

    def remarks(self) -> list[str]:
        """What the user should know about the rows read so far."""
        alike = [(column, each) for (column, _), each in self._spellings.items() if len(each) > 1]
        remarks = [
            f"{' and '.join(map(shown, sorted(values)))} differ only in case, spacing or"
            " Unicode form, and"
            + (f" are separate values of {shown(column)}" if column else " are separate classes")
            for column, values in sorted(alike, key=lambda each: each[0])[:10]
        ]
        if self.unlabelled:
            remarks.append(f"rows left out because they have no label: {self.unlabelled:,}")
        if self._delimited and self._delimited.has_unnamed_values:
            remarks.append("columns without a name were not read")
        return remarks

    def _read(self) -> Iterator[Chunk]:
        try:
            with self.source.explaining_damage():
                for raw in self._raw_chunks():
                    is_table = isinstance(raw.rows, pa.Table)
                    chunk = self._from_table(raw) if is_table else self._from_objects(raw)
                    if len(chunk.rows):
                        yield chunk._replace(kinds=dict(self.kinds))
        except InvalidFile as error:
            raise InvalidFile(f"{self.name}: {error}") from None

    def _raw_chunks(self) -> Iterator[Raw]:
        if self.source.format() == "parquet":
            self.columns.unit = "row"
            return parquet_chunks(self.source.seekable())
        text = self.source.text()
        head = list(itertools.islice(text, HEAD_LINES))
        start = "".join(head[:20]).lstrip()
        if "\0" in start[:4]:
            raise UnicodeError  # UTF-16 without a byte-order mark is valid UTF-8.
        if not start:
            return iter(())
        named_json = self.name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson"))
        if named_json or start.startswith(("{", "[{", "[\n", "[\r", "[ ")):
            return json_chunks(itertools.chain(head, text))
        wanted = {
            folded(name)
            for name in ([self.reading.label or ""] if self._labelled else self.columns.known)
        }
        self._delimited = Delimited(
            head, text, self.reading, lambda cell: folded(cell) in wanted - {""}
        )
        self.columns.separator = self._delimited.separator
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
        table, lines = raw.rows, raw.lines
        assert isinstance(table, pa.Table)
        if not self._labelled:
            return Chunk(self.columns.from_table(table, lines), [], None, None, table)
        label = self._find_label(table.column_names)
        labels = self.columns.categories(label, frames.as_column(table[label]))
        if labels.null_count:
            self.unlabelled += labels.null_count
            lines = list(itertools.compress(lines, labels.is_valid().to_pylist()))
            table, labels = table.filter(labels.is_valid()), labels.drop_null()
        self._note_spellings("", labels.unique().to_pylist())
        return Chunk(
            self.columns.from_table(table.drop_columns(label), lines), labels, None, None, table
        )

    def _from_objects(self, raw: Raw) -> Chunk:
        objects, lines = raw.rows, raw.lines
        texts = pa.table({"line": pa.array(raw.texts, pa.large_string())})
        events = isinstance(objects[0].get("features"), dict)
        for line, each in zip(lines, objects, strict=True) if events else ():
            if not isinstance(each.get("features"), dict):
                raise InvalidFile(f"line {line} has no object named 'features', as the first has")
        if not self._labelled:
            rows = [each["features"] for each in objects] if events else objects
            return Chunk(self.columns.from_objects(rows, lines), [], None, None, texts)
        label = "label" if events else self._find_label(itertools.chain.from_iterable(objects))
        kept = [plain(each.get(label)) is not None for each in objects]
        self.unlabelled += kept.count(False)
        objects = list(itertools.compress(objects, kept))
        lines = list(itertools.compress(lines, kept))
        labels = list(map(itemgetter(label), objects))
        _checked(name_of, labels, lines, "the label")
        weights = [each.get("weight", 1.0) for each in objects] if events else []
        weights = _checked(amount_of, weights, lines, "the weight")
        self._note_spellings("", set(labels))
        ids = [each.get("id") for each in objects] if events else []
        rows = [each["features"] for each in objects] if events else objects
        return Chunk(
            self.columns.from_objects(rows, lines, skip=None if events else label),
            labels,
            weights if set(weights) - {1.0} else None,
            ids if any(each is not None for each in ids) else None,
            texts.filter(pa.array(kept)),
        )

    def _note_spellings(self, column: str, values: Iterable[Any]) -> None:
        """Of a column's categories, or with "" of the labels."""
        for value in values:
            if isinstance(value, str):
                key = column, folded(value)
                if key in self._spellings or len(self._spellings) < _MOST_COMPARED:
                    self._spellings.setdefault(key, set()).add(value)

    def _note_categories(self, rows: pa.Table | list[dict[str, Any]]) -> None:
        for name in rows.column_names if isinstance(rows, pa.Table) else ():
            if self.kinds[name] == "categorical":
                self._note_spellings(name, rows[name].unique()[:100].to_pylist())
