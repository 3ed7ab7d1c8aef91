"""A large snapshot in Redis: stored in parts, with a short list of them in its place.

As one value it would block Redis, overflow its replicas' buffers, or be refused.
"""

import secrets
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import Any

from streamnb.errors import RedisUnavailable
from streamnb.model.container import PARTS_MAGIC, is_complete
from streamnb.wire.keys import Keys
from streamnb.wire.link import Command
from streamnb.wire.scripts import script

WHOLE_BYTES = 8_000_000
"""Up to this size a snapshot is one value."""

PART_BYTES = 2**20

Calls = Generator[list[Command], list[Any], Any]
"""Yields commands and gets their replies, so that both a worker and a client can drive it."""


class Preceded(RedisUnavailable):
    """Another worker is storing a checkpoint right now."""


def _cut(pieces: Iterable[Any]) -> Iterator[bytes]:
    for piece in pieces:
        for start in range(0, len(piece), PART_BYTES):
            yield bytes(memoryview(piece)[start : start + PART_BYTES])


def store(keys: Keys, pieces: Sequence[Any], purpose: str) -> Calls:
    """Gives the value that stands for the pieces. A script must claim it within a minute."""
    if sum(map(len, pieces)) <= WHOLE_BYTES:
        return b"".join(pieces)
    token = secrets.token_hex(8)
    count = 0
    for count, part in enumerate(_cut(pieces), 1):
        (was_stored,) = yield [script("part", keys, token, count, purpose, part)]
        if not was_stored:
            raise Preceded("another worker is storing a checkpoint")
    return PARTS_MAGIC + f"{token} {count}".encode()


def assemble(keys: Keys, value: Any) -> Calls:
    """Gives what a stored value stands for, as far as its parts are still there."""
    if not value or not value.startswith(PARTS_MAGIC):
        return value
    token, _, count = value[len(PARTS_MAGIC) :].partition(b" ")
    whole = bytearray()
    if not count.isdigit():  # It is damaged, which whoever opens the snapshot will find.
        return whole
    for number in range(1, int(count) + 1):
        (part,) = yield [("HGET", keys.key("parts"), b"%b:%d" % (token, number))]
        if part is None:
            break
        whole += part
    return whole


def fetch(keys: Keys, command: Command) -> Calls:
    """Gives the snapshot that the command reads, or None. Others may replace it meanwhile."""
    (value,) = yield [command]
    while True:
        whole = yield from assemble(keys, value)
        if whole is value or is_complete(whole):
            return whole
        (latest,) = yield [command]
        if latest == value:  # It was not replaced, so its parts are really lost.
            return whole
        value = latest
