"""One Arrow table as bytes, and back from bytes that nobody vouches for."""

import io
import itertools
import struct

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from streamnb.errors import InvalidRow
from streamnb.model.rows.vector_columns import holds_vectors
from streamnb.wire.encoding import within

_SAMPLE = 256

# The numbers of some flatbuffer fields, from Schema.fbs and Message.fbs of the Arrow format.
_MESSAGE_HEADER = 2
_SCHEMA_ENDIANNESS = 0
_DICTIONARY_DATA = 1
_DICTIONARY_IS_DELTA = 2
_BATCH_COMPRESSION = 3


def is_readable_type(kind: pa.DataType) -> bool:
    """Whether a worker takes a column of this type: scalars, vectors or their structs."""
    if types.is_struct(kind):
        return all(
            is_readable_type(field.type) and not types.is_string_view(field.type) for field in kind
        )
    tests = types.is_floating, types.is_integer, types.is_boolean, types.is_null, _is_string
    return any(test(kind) for test in tests) or holds_vectors(kind)


def _is_string(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _width(kind: pa.DataType) -> int:
    """How many columns a type is made of, counting a struct and each of its fields."""
    return 1 + sum(_width(field.type) for field in kind) if types.is_struct(kind) else 1


def _compact(column: pa.Array) -> pa.Array:
    """Strings that repeat go as codes, which Redis stores and a worker reads in far less time."""
    sample = column[:_SAMPLE]
    if not _is_string(column.type) or 2 * len(sample.unique()) > len(sample):
        return column
    coded = column.dictionary_encode()
    width = pa.int8() if len(coded.dictionary) < 2**7 else pa.int32()
    codes = coded.indices.cast(width, safe=False)
    return pa.DictionaryArray.from_arrays(codes, coded.dictionary, safe=False)


def write_table(batch: pa.RecordBatch) -> bytes:
    """The batch as an uncompressed IPC stream, which `read_table` reads."""
    batch = pa.RecordBatch.from_arrays(list(map(_compact, batch.columns)), batch.schema.names)
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue()


def _field(flatbuffer: bytes, table: int, index: int) -> int:
    """Where a field of a flatbuffer table is, or 0 if it is absent."""
    layout = table - struct.unpack_from("<i", flatbuffer, table)[0]
    if 4 + 2 * index >= struct.unpack_from("<H", flatbuffer, layout)[0]:
        return 0
    offset: int = struct.unpack_from("<H", flatbuffer, layout + 4 + 2 * index)[0]
    return table + offset if offset else 0


def _target(flatbuffer: bytes, pointer: int) -> int:
    """Where the offset that is stored at `pointer` leads."""
    return pointer + int(struct.unpack_from("<I", flatbuffer, pointer)[0])


def _is_nonzero(flatbuffer: bytes, table: int, index: int, size: int) -> bool:
    """Whether a field of `size` bytes is there, and is not 0."""
    start = _field(flatbuffer, table, index)
    return bool(start) and any(flatbuffer[start : start + size])


def _needs_unpacking(message: pa.ipc.Message) -> bool:
    """Whether Arrow would copy the data, to any size, to swap, join or inflate it.

    pyarrow does not say, so this reads the message's flatbuffer.
    """
    metadata = message.metadata.to_pybytes()
    root = _target(metadata, 0)
    header = _target(metadata, _field(metadata, root, _MESSAGE_HEADER))
    if message.metadata_version < pa.MetadataVersion.V5:
        return True
    if message.type == "schema":
        return _is_nonzero(metadata, header, _SCHEMA_ENDIANNESS, size=2)
    if message.type == "dictionary":
        if _is_nonzero(metadata, header, _DICTIONARY_IS_DELTA, size=1):
            return True
        header = _target(metadata, _field(metadata, header, _DICTIONARY_DATA))
    return bool(_field(metadata, header, _BATCH_COMPRESSION))


def _check_messages(stream: pa.Buffer) -> None:
    """Refuse any stream but one uncompressed batch of readable types, before Arrow decodes it."""
    messages = pa.ipc.MessageReader.open_stream(stream)
    first = next(messages, None)
    # Arrow crashes on a message of another type than it was asked to read.
    if first is None or first.type != "schema":
        raise ValueError("it must hold a schema first")
    schema = pa.ipc.read_schema(first)
    expected = []
    for name, kind in zip(schema.names, schema.types, strict=True):
        if types.is_dictionary(kind) and _is_string(kind.value_type):
            expected.append("dictionary")
        elif not is_readable_type(kind):
            raise ValueError(
                f"column {name!r} is not numbers, booleans, strings or vectors, or a struct of them"
            )
    found = list(itertools.islice(messages, len(expected) + 2))
    if [each.type for each in found] != [*expected, "record batch"]:
        raise ValueError("it must hold one record batch and its dictionaries")
    if any(map(_needs_unpacking, [first, *found])):
        raise ValueError("it must be little-endian, without compression or delta dictionaries")


def _buffer_bytes(columns: list[pa.Array]) -> int:
    return sum(buffer.size for column in columns for buffer in column.buffers() if buffer)


def _spelled_out_bytes(coded: pa.DictionaryArray) -> int:
    """The length of the strings that a column's codes stand for."""
    lengths = pc.binary_length(coded.dictionary.cast(pa.large_string()))
    return int(pc.sum(lengths.take(coded.indices), min_count=0).as_py())


def _viewed_bytes(column: pa.Array) -> int:
    """Any number of views may show the same bytes. Each starts with its length."""
    if not types.is_string_view(column.type) or not len(column):
        return 0
    views = np.frombuffer(column.buffers()[1] or b"", np.uint32, 4 * (column.offset + len(column)))
    return int(views[4 * column.offset :: 4].sum(dtype=np.uint64))


def _validate(batch: pa.RecordBatch, max_bytes: int) -> None:
    """Columns may share their bytes, and nulls have none, so the entry's size proves little."""
    columns = batch.columns
    coded = [column for column in columns if isinstance(column, pa.DictionaryArray)]
    dictionaries = [column.dictionary for column in coded]
    dictionary_bytes = _buffer_bytes(dictionaries)
    stored_bytes = dictionary_bytes + _buffer_bytes(columns)
    viewed_bytes = sum(map(_viewed_bytes, [*columns, *dictionaries]))
    cells = len(batch) * sum(map(_width, batch.schema.types))
    size = max(stored_bytes, viewed_bytes, cells // 8)  # A cell counts for at least a bit.
    if size <= max_bytes:
        batch.validate(full=True)
        if len(batch) * dictionary_bytes > max_bytes:  # Spelled out, the codes might be too long.
            size = sum(map(_spelled_out_bytes, coded))
    if size > max_bytes:
        raise ValueError(f"decoded, it is past limits.batch_bytes ({max_bytes:,})")


def read_table(data: bytes, max_rows: int, max_bytes: int) -> pa.RecordBatch:
    """Decode and fully validate a table, so that a kernel can trust its offsets and text."""
    try:
        stream = pa.py_buffer(within(data, max_bytes, "batch_bytes"))
        _check_messages(stream)
        batch = pa.ipc.open_stream(stream).read_next_batch()
        if not 0 <= batch.num_rows <= max_rows:
            raise ValueError(f"it is past limits.batch_rows ({max_rows:,})")
        _validate(batch, max_bytes)
    except (pa.ArrowException, ValueError, OSError, struct.error) as error:
        raise InvalidRow(f"bad Arrow batch: {str(error)[:200]}") from None
    return batch
