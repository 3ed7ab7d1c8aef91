"""Remembering which events have been learned."""

from array import array
from collections import OrderedDict
from collections.abc import Iterable
from hashlib import blake2b
from typing import Any, Self

from streamnb.model import serving
from streamnb.model.classifier import NaiveBayes
from streamnb.model.values import name_of

PRODUCERS = 50_000


def fingerprint(text: bytes) -> int:
    """64 bits: a new id matches one of a million others about once in 2e13 events."""
    return int.from_bytes(blake2b(text, digest_size=8).digest(), signed=True)


def key_of(id: Any) -> int | None:
    return None if id is None else fingerprint(name_of(id, "the id").encode())


class IdWindow:
    """The fingerprints of the most recent ids."""

    def __init__(self, size: int, oldest_first: Iterable[int] = ()) -> None:
        self._size, self._oldest = size, 0
        self._ring = array("q", oldest_first)[-size:]
        self.known = set(self._ring)

    @classmethod
    def taken_from(cls, model: NaiveBayes, size: int) -> Self:
        """The ids of the events that a snapshot holds."""
        stored, serving.ledger_of(model).event_ids = serving.ledger_of(model).event_ids, b""
        return cls(size, array("q", stored))

    def add(self, key: int | None) -> None:
        if key is None:
            return
        if len(self._ring) < self._size:
            self._ring.append(key)
        else:
            self.known.discard(self._ring[self._oldest])
            self._ring[self._oldest] = key
            self._oldest = (self._oldest + 1) % self._size
        self.known.add(key)

    def oldest_first(self) -> "array[int]":
        return self._ring[self._oldest :] + self._ring[: self._oldest]


class Producers(OrderedDict[int, int]):
    """The last sequence number of each recent producer, which shows up its retries."""

    def is_repeat(self, producer: bytes, sequence: int) -> bool:
        key = fingerprint(producer)
        if sequence <= self.get(key, -1):
            return True
        self[key] = sequence
        self.move_to_end(key)
        if len(self) > PRODUCERS:
            self.popitem(last=False)
        return False
