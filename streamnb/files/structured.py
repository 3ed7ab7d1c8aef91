"""JSON, Parquet and Arrow, whose values have types of their own."""

import contextlib
import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from streamnb.errors import InvalidFile
from streamnb.files.lines import Lines
from streamnb.files.source import CHUNK_ROWS, Raw, rows_per_chunk
from streamnb.model.rows import frames
from streamnb.model.rows.vector_columns import holds_vectors
from streamnb.model.values import shown

_PANDAS_INDEX = "__index_level_"  # Starts a name that is no feature.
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
    """The objects of one JSON array, or of the only such array in an object. It is read whole."""
    try:
        rows = json.loads(_all_text(lines))
    except (ValueError, RecursionError) as error:
        raise InvalidFile(f"this is not one JSON array of objects ({error})") from None
    if isinstance(rows, dict):
        arrays = arrays_of_objects(rows)
        if len(arrays) != 1:
            found = f"{len(arrays)} arrays of objects, {shown(list(arrays))}" if arrays else "none"
            raise InvalidFile(
                f"this is one JSON object, which needs just one array of rows but has {found};"
                " or write each row as an object on a line of its own"
            )
        (rows,) = arrays.values()
    for start in range(0, len(rows), CHUNK_ROWS):
        some = rows[start : start + CHUNK_ROWS]
        numbers = range(start + 1, start + 1 + len(some))
        for number, row in zip(numbers, some, strict=True):
            if not isinstance(row, dict):
                raise InvalidFile(f"item {number} of the array is not a JSON object")
        yield Raw(some, numbers, list(map(json.dumps, some)))


def arrays_of_objects(page: dict[str, Any]) -> dict[str, list[Any]]:
    """Those in an object, or else in the objects right inside it, by their keys."""
    arrays = {
        key: value
        for key, value in page.items()
        if isinstance(value, list) and value and isinstance(value[0], dict)
    }
    inner = [each for each in page.values() if isinstance(each, dict)]
    return arrays or (arrays_of_objects(inner[0]) if len(inner) == 1 else {})


def _all_text(lines: Lines) -> str:
    taken: list[str] = []
    while batch := lines.take(CHUNK_ROWS):
        taken += batch
    return "".join(taken)


def table_chunks(batches: Callable[[], Iterable[pa.RecordBatch]], name: str) -> Iterator[Raw]:
    """The rows of a Parquet or Arrow file, numbered from 1."""
    start = 1
    try:
        for whole in batches():
            whole.validate(full=True)
            for offset in range(0, len(whole), CHUNK_ROWS):
                table = pa.Table.from_batches([whole.slice(offset, CHUNK_ROWS)])
                yield _with_json_read(table, range(start, start + len(table)))
                start += len(table)
    except (pa.ArrowException, OSError) as error:
        raise InvalidFile(f"the {name} file is damaged or cut short ({error})") from None


def parquet_batches(file: IO[bytes]) -> Iterable[pa.RecordBatch]:
    """Those of one Parquet file."""
    import pyarrow.parquet as pq

    parquet = pq.ParquetFile(
        file, pre_buffer=False, buffer_size=2**20, arrow_extensions_enabled=True
    )
    names = [name for name in parquet.schema_arrow.names if not name.startswith(_PANDAS_INDEX)]
    return (batch.select(names) for batch in parquet.iter_batches(rows_per_chunk(len(names))))


def folder_batches(folder: Path) -> Iterable[pa.RecordBatch]:
    """Those of the Parquet files in a folder, by their paths. A part like `day=3` is a column."""
    import pyarrow.dataset as ds

    try:
        found = ds.dataset(folder, format="parquet", partitioning="hive")
        # By itself Arrow would keep only the columns of the first file.
        schemas = [found.schema, *(each.physical_schema for each in found.get_fragments())]
        whole = found.replace_schema(pa.unify_schemas(schemas, promote_options="permissive"))
    except pa.ArrowException as error:
        why = str(error).rpartition(": ")[2]
        raise InvalidFile(f"a folder must hold only Parquet files of one table ({why})") from None
    names = [name for name in whole.schema.names if not name.startswith(_PANDAS_INDEX)]
    return whole.to_batches(columns=names, use_threads=False)  # type: ignore[no-any-return]


def stream_batches(file: IO[bytes]) -> Iterable[pa.RecordBatch]:
    """Those of an Arrow stream."""
    return pa.ipc.open_stream(file)  # type: ignore[no-any-return]


def arrow_batches(file: IO[bytes]) -> Iterable[pa.RecordBatch]:
    """Those of an Arrow file."""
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
        inner = (_needs_objects(field.type) for field in arrow_type)
        return frames.may_wrap(arrow_type) or any(inner)
    if holds_vectors(arrow_type):
        return False
    return bool(pa.types.is_nested(arrow_type)) or isinstance(arrow_type, pa.BaseExtensionType)
