"""JSON, Parquet, Arrow and workbooks, whose values have types of their own."""

import contextlib
import csv
import io
import itertools
import json
from collections.abc import Iterable, Iterator
from typing import IO, Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from streamnb.errors import InvalidFile
from streamnb.files.lines import Lines
from streamnb.files.source import CHUNK_ROWS, Raw, rows_per_chunk
from streamnb.model.values import shown

_decode_object = msgspec.json.Decoder(dict[str, Any]).decode


def _object(text: str, line: int) -> dict[str, Any]:
    try:
        value = json.loads(text)  # Unlike msgspec, it reads the NaN that Python writes.
    except (ValueError, RecursionError) as error:
        why = getattr(error, "msg", "it is nested too deeply or a number is too long")
        raise InvalidFile(
            f"line {line} is not JSON ({why}); the file needs one object per line"
        ) from None
    if not isinstance(value, dict):
        raise InvalidFile(f"line {line} is not a JSON object; the file needs one object per line")
    return value


def _objects(texts: list[str], lines: list[int]) -> list[dict[str, Any]]:
    """By the fast decoder, or else by the one that is lenient and can name the line."""
    try:
        return list(map(_decode_object, texts))
    except (ValueError, RecursionError):
        return list(map(_object, texts, lines))


class JsonLines:
    """A file with one JSON object on each line."""

    def __init__(self, lines: Lines, keeps_text: bool) -> None:
        self._lines = lines
        self._keeps_text = keeps_text
        self._schema: pa.Schema | None = None

    def expect(self, schema: pa.Schema) -> None:
        """Later lines of this shape may come as a table."""
        earlier = self._schema or schema
        with contextlib.suppress(pa.ArrowException):  # If the two clash, the newer one holds.
            schema = pa.unify_schemas([earlier, schema], promote_options="permissive")
        self._schema = schema
        self._lines.read_ahead(self._regular_rows)

    def _regular_rows(self, block: bytes) -> pa.Table | None:
        """A row for each line, parsed by Arrow. None if any line is not as expected."""
        text = np.frombuffer(block, np.uint8)
        line_ends = np.flatnonzero(text == ord("\n"))
        first_bytes = text[np.append(0, line_ends[:-1] + 1)]
        # Arrow takes `null` for a row, and its release 21 crashes on one that starts a block.
        if (first_bytes != ord("{")).any():
            return None
        try:
            table = pa.json.read_json(
                pa.py_buffer(block),
                pa.json.ReadOptions(use_threads=False, block_size=len(block)),
                pa.json.ParseOptions(self._schema, unexpected_field_behavior="error"),
            ).combine_chunks()
            table.validate(full=True)
        except pa.ArrowException:
            return None
        return table if len(table) == len(line_ends) else None

    def chunks(self) -> Iterator[Raw]:
        """The rows: as objects, or as tables once `expect` has been told their shape."""
        start = 1
        while True:
            if parsed := self._lines.take_parsed():
                block, table = parsed
                texts = _lines_of(block) if self._keeps_text else ()
                yield Raw(table, range(start, start + len(table)), texts)
                start += len(table)
                continue
            batch = self._lines.take(CHUNK_ROWS)
            if not batch:
                return
            yield from self._any_rows(batch, start)
            start += len(batch)

    def _any_rows(self, batch: list[str], start: int) -> Iterator[Raw]:
        stripped = list(map(str.strip, batch))
        numbers = list(itertools.compress(itertools.count(start), stripped))
        texts = list(filter(None, stripped))
        if texts and numbers[-1] == self._lines.unended:
            try:
                _object(texts[-1], numbers[-1])
            except InvalidFile:
                self._lines.excuses(numbers.pop())
                texts.pop()
        if texts:
            yield Raw(_objects(texts, numbers), numbers, texts)


def _lines_of(block: bytes) -> pa.Array:
    """A block's lines without the blanks around them, and without a Python string for each."""
    ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n")) + 1
    buffers = [None, pa.py_buffer(np.append(0, ends).astype(np.int64)), pa.py_buffer(block)]
    return pc.ascii_trim_whitespace(pa.Array.from_buffers(pa.large_string(), len(ends), buffers))


def json_array_chunks(lines: Lines) -> Iterator[Raw]:
    """The objects of one JSON array, which is read into memory whole."""
    try:
        rows = json.loads(_all_text(lines))
    except (ValueError, RecursionError) as error:
        raise InvalidFile(f"this is not one JSON array of objects ({error})") from None
    for start in range(0, len(rows), CHUNK_ROWS):
        some = rows[start : start + CHUNK_ROWS]
        numbers = range(start + 1, start + 1 + len(some))
        for number, row in zip(numbers, some, strict=True):
            if not isinstance(row, dict):
                raise InvalidFile(f"item {number} of the array is not a JSON object")
        yield Raw(some, numbers, list(map(json.dumps, some)))


def _all_text(lines: Lines) -> str:
    taken: list[str] = []
    while batch := lines.take(CHUNK_ROWS):
        taken += batch
    return "".join(taken)


def workbook_lines(file: IO[bytes], sheet: str | None) -> tuple[Lines, list[str]]:
    """One sheet as CSV, with a line for each of its rows, and the other sheets that have cells."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(file)
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
        }
    except CalamineError as error:
        raise InvalidFile(f"this is a zip archive or a damaged workbook ({error})") from None
    filled = [name for name, each in sheets.items() if each.height]
    if sheet is not None and sheet not in sheets:
        raise InvalidFile(f"there is no sheet {shown(sheet)} among {shown(list(sheets))}")
    others: list[str] = []
    if sheet is None and filled:
        sheet, *others = filled
    text = io.StringIO(newline="")
    if sheet is not None:
        rows = sheets[sheet].to_python(skip_empty_area=False)
        csv.writer(text).writerows(map(_cell_text, row) for row in rows)
    text.seek(0)
    return Lines(text), others


def _cell_text(cell: Any) -> str:
    """On one line, so that lines count rows. A workbook stores 1 as 1.0."""
    if type(cell) is float and cell.is_integer():
        return str(int(cell))
    return " ".join(str(cell).splitlines())


def table_chunks(file: IO[bytes], is_parquet: bool) -> Iterator[Raw]:
    """The rows of a Parquet or Arrow file, numbered from 1."""
    start = 1
    try:
        batches = _parquet_batches(file) if is_parquet else _arrow_batches(file)
        for whole in batches:
            whole.validate(full=True)
            for offset in range(0, len(whole), CHUNK_ROWS):
                table = pa.Table.from_batches([whole.slice(offset, CHUNK_ROWS)])
                yield _with_json_read(table, range(start, start + len(table)))
                start += len(table)
    except (pa.ArrowException, OSError) as error:
        name = "Parquet" if is_parquet else "Arrow"
        raise InvalidFile(f"the {name} file is damaged or cut short ({error})") from None


def _parquet_batches(file: IO[bytes]) -> Iterable[pa.RecordBatch]:
    import pyarrow.parquet as pq

    parquet = pq.ParquetFile(
        file, pre_buffer=False, buffer_size=2**20, arrow_extensions_enabled=True
    )
    # pandas stores its index under such a name, and that is no feature.
    names = [name for name in parquet.schema_arrow.names if not name.startswith("__index_level_")]
    return (batch.select(names) for batch in parquet.iter_batches(rows_per_chunk(len(names))))


def _arrow_batches(file: IO[bytes]) -> Iterable[pa.RecordBatch]:
    reader = pa.ipc.open_file(file)
    return map(reader.get_batch, range(reader.num_record_batches))


def _with_json_read(table: pa.Table, rows: range) -> Raw:
    """Columns of JSON, of lists and of maps hold what only objects can."""
    if not any(map(_needs_objects, table.schema.types)):
        return Raw(table, rows)
    objects = table.to_pylist(maps_as_pydicts="lossy")
    json_fields = [field for field in table.schema if isinstance(field.type, pa.JsonType)]
    for field in json_fields:
        for number, row in zip(rows, objects, strict=True):
            try:
                row[field.name] = json.loads(row[field.name] or "null")
            except (ValueError, RecursionError):
                raise InvalidFile(f"row {number}: column {shown(field.name)} is not JSON") from None
    return Raw(objects, rows, table)


def _needs_objects(arrow_type: pa.DataType) -> bool:
    if pa.types.is_struct(arrow_type):
        return any(_needs_objects(field.type) for field in arrow_type)
    return bool(pa.types.is_nested(arrow_type)) or isinstance(arrow_type, pa.BaseExtensionType)
