"""Remembering which events and entries have come, so that one sent twice is learned once."""

from array import array
from collections import OrderedDict
from collections.abc import Iterable
from hashlib import blake2b
from typing import Any, Self

import numpy as np

from streamnb.model.values import name_of

PRODUCERS = 50_000


def fingerprint(text: bytes) -> int:
    """64 bits: a new id matches one of a million others about once in 2e13 events."""
    return int.from_bytes(blake2b(text, digest_size=8).digest(), signed=True)


def key_of(id: Any) -> int | None:
    """The fingerprint of an event's id, if it has one."""
    return None if id is None else fingerprint(name_of(id, "the id").encode())


class IdWindow:
    """The fingerprints of the most recent ids: a set to look in, and a ring for their order."""

    def __init__(self, size: int, oldest_first: Iterable[int] = ()) -> None:
        self._size = size
        self._oldest = 0  # Where in a full ring the next fingerprint goes.
        self._ring = array("q", oldest_first)[-size:]
        self.known = set(self._ring)
        self.added = 0
        """How many have come since the window was made."""

    @classmethod
    def from_bytes(cls, size: int, oldest_first: bytes) -> Self:
        """A window with the fingerprints that a snapshot has stored."""
        return cls(size, array("q", oldest_first))

    def add(self, key: int | None) -> None:
        """Remember a fingerprint. In a full window it takes the oldest one's place."""
        if key is None:
            return
        if len(self._ring) < self._size:
            self._ring.append(key)
        else:
            self.known.discard(self._ring[self._oldest])
            self._ring[self._oldest] = key
            self._oldest = (self._oldest + 1) % self._size
        self.known.add(key)
        self.added += 1

    def cancel_opposites(self, latest: int) -> None:
        """Let the latest ids, which were learned or taken back, go the other way once more.

        An id that was taken back is kept as its fingerprint inverted.
        """
        ring = np.frombuffer(self._ring, np.int64)
        places = self._oldest - 1 - np.arange(min(latest, len(ring)))
        self.discard((~ring[places]).tolist())

    def discard(self, keys: Iterable[int]) -> None:
        """Let the ids with these fingerprints come again."""
        found = self.known.intersection(keys)
        if found:
            self.known -= found
            ring = np.frombuffer(self._ring, np.int64)
            ring[np.isin(ring, list(found))] = 0

    def oldest_first(self) -> "array[int]":
        """A copy of the fingerprints, in the order in which they came."""
        return self._ring[self._oldest :] + self._ring[: self._oldest]


class Producers(OrderedDict[int, int]):
    """The last sequence number of each recent producer, which shows up its retries."""

    def is_repeat(self, producer: bytes, sequence: int) -> bool:
        """Whether that sequence number has been passed. If not, it is noted."""
        key = fingerprint(producer)
        if sequence <= self.get(key, -1):
            return True
        self[key] = sequence
        self.move_to_end(key)
        if len(self) > PRODUCERS:
            self.popitem(last=False)
        return False
