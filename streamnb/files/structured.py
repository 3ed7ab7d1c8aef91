"""JSON, Parquet, Arrow and workbooks, whose values have types of their own."""

import csv
import io
import itertools
import json
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import IO, Any

import msgspec
import pyarrow as pa

from streamnb.errors import InvalidFile
from streamnb.files.lines import Lines
from streamnb.files.source import CHUNK_CELLS, CHUNK_ROWS, Raw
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
    try:
        return list(map(_decode_object, texts))
    except (ValueError, RecursionError):
        return list(map(_object, texts, lines))


def json_chunks(lines: Lines) -> Iterator[Raw]:
    start = 1
    while batch := lines.take(CHUNK_ROWS):
        filled = list(filter(itemgetter(1), enumerate(map(str.strip, batch), start)))
        start += len(batch)
        if filled and filled[-1][0] == lines.unended:
            try:
                _object(filled[-1][1], 0)
            except InvalidFile:
                lines.excuses(filled.pop()[0])
        if filled:
            numbers, texts = (list(map(itemgetter(i), filled)) for i in range(2))
            yield Raw(_objects(texts, numbers), numbers, texts)


def json_array_chunks(lines: Lines) -> Iterator[Raw]:
    """The whole array is held in memory."""
    try:
        rows = json.loads(
            "".join(itertools.chain.from_iterable(iter(lambda: lines.take(CHUNK_ROWS), [])))
        )
    except (ValueError, RecursionError) as error:
        raise InvalidFile(f"this is not one JSON array of objects ({error})") from None
    for start in range(0, len(rows), CHUNK_ROWS):
        some = rows[start : start + CHUNK_ROWS]
        for number, row in enumerate(some, start + 1):
            if not isinstance(row, dict):
                raise InvalidFile(f"item {number} of the array is not a JSON object")
        yield Raw(some, range(start + 1, start + 1 + len(some)), list(map(json.dumps, some)))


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
    text = io.StringIO(newline="")
    for name in filled[:1] if sheet is None else [sheet]:
        rows = sheets[name].to_python(skip_empty_area=False)
        csv.writer(text).writerows(map(_cell_text, row) for row in rows)
    text.seek(0)
    return Lines(text), filled[1:] if sheet is None else []


def _cell_text(cell: Any) -> str:
    if type(cell) is float and cell.is_integer():
        return str(int(cell))
    return " ".join(str(cell).splitlines())


def table_chunks(file: IO[bytes], is_parquet: bool) -> Iterator[Raw]:
    start = 1
    try:
        for whole in _parquet_batches(file) if is_parquet else _arrow_batches(file):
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
    names = [name for name in parquet.schema_arrow.names if not name.startswith("__index_level_")]
    size = max(256, min(CHUNK_ROWS, CHUNK_CELLS // max(len(names), 1)))
    return (batch.select(names) for batch in parquet.iter_batches(size))


def _arrow_batches(file: IO[bytes]) -> Iterable[pa.RecordBatch]:
    reader = pa.ipc.open_file(file)
    return map(reader.get_batch, range(reader.num_record_batches))


def _with_json_read(table: pa.Table, rows: range) -> Raw:
    """Columns of JSON, of lists and of maps hold what only objects can."""
    if not any(map(_needs_objects, table.schema.types)):
        return Raw(table, rows)
    objects = table.to_pylist(maps_as_pydicts="lossy")
    for field in (each for each in table.schema if isinstance(each.type, pa.JsonType)):
        for number, row in zip(rows, objects, strict=True):
            try:
                row[field.name] = json.loads(row[field.name] or "null")
            except (ValueError, RecursionError):
                raise InvalidFile(f"row {number}: column {shown(field.name)} is not JSON") from None
    return Raw(objects, rows, [json.dumps(each, default=str) for each in objects])


def _needs_objects(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return any(_needs_objects(field.type) for field in kind)
    return bool(pa.types.is_nested(kind)) or isinstance(kind, pa.BaseExtensionType)
