"""The snapshot file: a JSON header and named arrays, versioned and checksummed.

    "STREAMNB" | format u32 | header size u32 | file size u64 | header | arrays | SHA-256

Numbers are little-endian. The header lists each array's name, type and shape, in file order.
"""

import hashlib
import json
import math
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamnb.errors import InvalidSnapshot, NewerSnapshot
from streamnb.model.migrations import MIGRATIONS

FORMAT = len(MIGRATIONS) + 1
"""The format that this release writes. Adding a migration raises it."""

PARTS_MAGIC = b"STREAMNB-PARTS "
"""Starts what Redis holds in place of a large snapshot."""

_MAGIC = b"STREAMNB"
_START = struct.Struct("<8sIIQ")
_DIGEST = hashlib.sha256().digest_size
_TYPES = ("<f8", "<f4", "<i8", "<u8", "<i4", "|u1")
_MALFORMED = ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError

Contents = tuple[dict[str, Any], dict[str, NDArray[Any]]]
"""A snapshot's header, and its arrays by name."""


def pack(header: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> bytes:
    """The bytes of a snapshot with this header and these arrays."""
    return b"".join(pieces(header, arrays))


def pieces(header: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> list[Any]:
    """The file's bytes, without a copy of the arrays."""
    listing = [(name, array.dtype.str, array.shape) for name, array in arrays.items()]
    text = json.dumps({**header, "arrays": listing}, separators=(",", ":")).encode()
    body = [
        np.ascontiguousarray(array).reshape(-1).view(np.uint8).data for array in arrays.values()
    ]
    size = _START.size + len(text) + sum(map(len, body)) + _DIGEST
    parts: list[Any] = [_START.pack(_MAGIC, FORMAT, len(text), size), text, *body]
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return [*parts, digest.digest()]


def is_complete(data: bytes) -> bool:
    """Whether the data is as long as its start says. It may still be damaged."""
    if len(data) < _START.size:
        return False
    *_, size = _START.unpack_from(data)
    return bool(len(data) >= size)


def format_of(data: bytes) -> int:
    """The format in which a snapshot that `unpack` accepts was written."""
    _, version, *_ = _START.unpack_from(data)
    return int(version)


def unpack(data: bytes) -> Contents:
    """A snapshot's contents, migrated to the present format. Its arrays may be views of `data`.

    Raises `InvalidSnapshot` if the data is foreign, cut short, altered or of a newer format.
    """
    if data.startswith(PARTS_MAGIC):
        raise InvalidSnapshot(
            "this only lists the parts of a large snapshot; get it with `streamnb snapshot save`"
        )
    if not data or not data.startswith(_MAGIC[: len(data)]):
        raise InvalidSnapshot("this is not a streamnb snapshot")
    if len(data) < _START.size:
        raise InvalidSnapshot(f"the snapshot is truncated: it has only {len(data)} bytes")
    _, version, header_size, size = _START.unpack_from(data)
    if version > FORMAT:
        raise NewerSnapshot(
            f"the snapshot has the newer format {version}, and this release reads up to {FORMAT};"
            " upgrade streamnb"
        )
    if len(data) < size:
        raise InvalidSnapshot(f"the snapshot is truncated: it has {len(data):,} of {size:,} bytes")
    if hashlib.sha256(memoryview(data)[:-_DIGEST]).digest() != data[-_DIGEST:]:
        raise InvalidSnapshot("the snapshot was altered: its checksum does not match")
    offset = _START.size + header_size
    arrays = {}
    try:
        header = json.loads(data[_START.size : offset])
        for name, dtype, shape in header.pop("arrays"):
            if dtype not in _TYPES or min(shape, default=0) < 0:
                raise ValueError(f"array {name!r} has a bad type or shape")
            arrays[name] = np.frombuffer(data, dtype, math.prod(shape), offset).reshape(shape)
            offset += arrays[name].nbytes
        for migrate in MIGRATIONS[version - 1 :]:
            arrays = migrate(header, arrays)
    except _MALFORMED as error:
        raise InvalidSnapshot(f"the snapshot is malformed: {error}") from None
    return header, arrays
