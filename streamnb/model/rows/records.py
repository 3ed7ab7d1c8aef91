"""Writing and changing *records*: rows as the bytes that the kernels read. See `layout.HEADER`."""

import struct
from typing import NamedTuple

from streamnb.model.kernels.layout import AS_VECTOR
from streamnb.model.values import Strings
from streamnb.model.words import spaced

LEARNED = bytes(8)
"""What a record starts with once the kernel has learned it: a weight of 0."""

_HEADER = struct.Struct("dqqqqqq")
_NUMBER = struct.Struct("dq")
_STRING = struct.Struct("dqq")


class _Header(NamedTuple):
    weight: float
    label: int
    numbers: int
    strings: int
    size: int
    cells: int
    """The most that the row can put into any scratch array."""
    is_late: bool


def _header_of(data: bytes | bytearray, start: int = 0) -> _Header:
    return _Header._make(_HEADER.unpack_from(data, start))


def packed(
    label: int,
    weight: float,
    numbers: dict[int, float],
    strings: dict[int, Strings],
    vectors: dict[int, bytes],
) -> bytes:
    """The record of a row's numbers by lane, strings by field, and vectors by first lane."""
    items = [_NUMBER.pack(numbers[lane], lane) for lane in sorted(numbers)]
    text_bytes = 0
    for field, value in sorted(strings.items()):
        counted = [(value, 0.0)] if isinstance(value, str) else value
        for text, count in counted:
            data = text.encode()
            padded = data + bytes(-len(data) % 8)
            items.append(_STRING.pack(count, field, len(data)) + padded)
            text_bytes += len(padded)
    for lane, data in sorted(vectors.items()):
        items.append(_STRING.pack(AS_VECTOR, lane, len(data)) + data)
    body = b"".join(items)
    size = _HEADER.size + len(body)
    cells = len(items) + text_bytes // 2  # A word takes a letter and a space.
    string_count = len(items) - len(numbers)
    return _HEADER.pack(weight, label, len(numbers), string_count, size, cells, False) + body


def waiting(queue: bytearray) -> list[bytes]:
    """The records of a queue that the kernel has not learned."""
    records = []
    start = 0
    while start < len(queue):
        header = _header_of(queue, start)
        if header.weight:
            records.append(bytes(queue[start : start + header.size]))
        start += header.size
    return records


def as_late(record: bytes) -> bytes:
    """The record of a row whose label tells nothing about the classes' present shares."""
    return _HEADER.pack(*_header_of(record)._replace(is_late=True)) + record[_HEADER.size :]


def with_text(record: bytes, fields: set[int], markup: bool) -> bytes:
    """The record as it would be had those categorical fields been text."""
    header = _header_of(record)
    at = _HEADER.size + header.numbers * _NUMBER.size
    numbers = {lane: value for value, lane in _NUMBER.iter_unpack(record[_HEADER.size : at])}
    found: dict[int, list[tuple[str, float]]] = {}
    vectors = {}
    while at < len(record):
        count, field, length = _STRING.unpack_from(record, at)
        at += _STRING.size
        if count == AS_VECTOR:
            vectors[field] = record[at : at + length]
        else:
            found.setdefault(field, []).append((record[at : at + length].decode(), count))
        at += length + -length % 8
    strings: dict[int, Strings] = dict(found)
    for field in found.keys() & fields:
        strings[field] = spaced(" ".join(text for text, _ in found[field]), markup)
    changed = packed(header.label, header.weight, numbers, strings, vectors)
    return as_late(changed) if header.is_late else changed
