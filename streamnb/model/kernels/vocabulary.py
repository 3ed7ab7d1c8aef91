"""One hash table from (field, UTF-8 bytes) to a slot, for all categories and words."""

from typing import Any, NamedTuple

import numpy as np

from streamnb.model import words
from streamnb.model.kernels.layout import MOMENT_NAMES
from streamnb.model.kernels.state import Vocabulary
from streamnb.native.arrays import Array, Record
from streamnb.native.jit import also_in_kernels, inlined, int64, kernel
from streamnb.native.memory import address_of, load, part

AS_IS, AS_WORD = range(2)
"""How a value's bytes are read: as they are, or with ASCII letters lowered."""

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_ONES = np.uint64(0x0101010101010101)
_HIGH_BITS = _ONES * np.uint64(0x80)
_LANE_BYTES = 8 * len(MOMENT_NAMES)
_TRUE, _FALSE = (np.uint64(int.from_bytes(word, "little")) for word in (b"true", b"false"))
_ZERO, _POINT, _MINUS, _E = b"0.-e"

_is_sentence = kernel(words.is_sentence)


class Key(NamedTuple):
    """A value's place in some text. A cell has the same fields."""

    hash: int
    start: int
    stop: int
    fold: int


@also_in_kernels
def model_bytes(
    weighted: bool, classes: int, lanes: int, fields: int, slots: int, text: int
) -> int:
    """The size that `limits.model_bytes` bounds, which is about that of a snapshot."""
    plain = classes * (lanes * _LANE_BYTES + fields * 8 + slots * 8) + slots * 8 + text
    return plain + weighted * (lanes * (16 * classes + 68) + fields * 12 + slots * 4)


@kernel
def _last_bytes(address: int, length: int) -> Any:
    word = np.uint64(0)
    for i in range(length):
        word |= np.uint64(load(address + i, np.uint8)) << np.uint64(8 * i)
    return word


@inlined
def _eight_bytes(text: Array, start: int, stop: int, fold: int) -> Any:
    """One to eight bytes as one number, padded with zeros."""
    address, length = address_of(text) + start, min(stop - start, 8)
    if start + 8 <= len(text):
        word = load(address, np.uint64) & (~np.uint64(0) >> np.uint64(64 - 8 * length))
    else:
        word = _last_bytes(address, length)
    if fold:  # Adding these carries into a byte's high bit from "A" on, and from past "Z" on.
        low = word & ~_HIGH_BITS
        from_a, past_z = low + _ONES * np.uint64(0x80 - 0x41), low + _ONES * np.uint64(0x80 - 0x5B)
        word |= (from_a & ~past_z & ~word & _HIGH_BITS) >> np.uint64(2)
    return word


@inlined
def _mixed(state: Any, word: Any) -> Any:
    product = (state ^ word) * _GOLDEN
    return product ^ (product >> np.uint64(29))


@inlined
def digest(seed: int, text: Array, start: int, stop: int, fold: int) -> Any:
    """Each step can be undone, so values of one length up to 8 bytes never share a digest."""
    result = _mixed(np.uint64(seed + stop - start) * _GOLDEN, _eight_bytes(text, start, stop, fold))
    while start + 8 < stop:
        start += 8
        result = _mixed(result, _eight_bytes(text, start, stop, fold))
    return result


@inlined
def key_of(salt: int, field: int, text: Array, start: int, stop: int, fold: int) -> Key:
    """The salt keeps senders from choosing words that collide."""
    return Key(int64(digest(salt + (field << 32), text, start, stop, fold)), start, stop, fold)


@inlined
def _first_bucket(buckets: Array, key: Key) -> Any:
    return int64((np.uint64(key.hash) * _GOLDEN) >> np.uint64(32)) & (len(buckets) - 1)


@inlined
def find(v: Vocabulary, field: int, text: Array, key: Key) -> int:
    """The slot of a value, or -1."""
    bucket, length = _first_bucket(v.buckets, key), key.stop - key.start
    while v.buckets[bucket]:
        slot: int = v.buckets[bucket] - 1
        value = v.values[slot]
        if value.hash == key.hash and value.field == field and value.length == length:
            same = 0 if length > 8 else length
            while same < length and _eight_bytes(
                text, key.start + same, key.stop, key.fold
            ) == _eight_bytes(v.text, value.start + same, value.start + length, AS_IS):
                same += 8
            if same >= length:
                return slot
        bucket = (bucket + 1) & (len(v.buckets) - 1)
    return -1


@inlined
def is_sentence(utf8: Array) -> bool:
    unusual = 3 * (len(utf8) > words.LONGEST_CATEGORY)
    for i in range(0 if unusual else len(utf8)):
        unusual += not 0x20 < utf8[i] < 0x80
    return bool(unusual >= 3 and _is_sentence(utf8))  # type: ignore[arg-type]


@kernel
def respelled(salt: int, field: int, text: Array, key: Key) -> Key:
    """A category's key under `values.respelled`. It is asked only for what is not found."""
    start, stop = key.start, key.stop
    if 4 <= stop - start <= 5:
        word = _eight_bytes(text, start, stop, AS_WORD)
        if word == (_TRUE if stop - start == 4 else _FALSE):
            return key_of(salt, field, text, start, stop, AS_WORD)
    point = first = start + int64(text[start] == _MINUS)
    while point < stop and _ZERO <= text[point] <= _ZERO + 9:
        point += 1
    is_whole = first < point < stop - 1 and text[point] == _POINT
    for i in range(point + 1, stop if is_whole else 0):
        is_whole &= text[i] == _ZERO
    return key_of(salt, field, text, start, point, AS_IS) if is_whole else key


@inlined
def look_up(
    v: Vocabulary, salt: int, field: int, text: Array, start: int, stop: int, fold: int
) -> tuple[Key, int]:
    """A word's or a category's key, and its slot or -1."""
    key = key_of(salt, field, text, start, stop, fold)
    slot = find(v, field, text, key)
    last = text[stop - 1]
    if slot < 0 and (last == _ZERO or last | 0x20 == _E) and not v.fields[field].is_text:
        usual = respelled(salt, field, text, key)
        if usual.hash != key.hash or usual.fold:
            return usual, find(v, field, text, usual)
    return key, slot


@kernel
def insert(v: Vocabulary, s: Record, field: int, text: Array, key: Key) -> int:
    """Give a new value the next slot. The caller has made room."""
    slot: int = s.slots
    value, length = v.values[slot], key.stop - key.start
    value.hash, value.field, value.start, value.length = key.hash, field, s.text_used, length
    for i in range(length):
        v.text[s.text_used + i] = _eight_bytes(text, key.start + i, key.start + i + 1, key.fold)
    if v.fields[field].may_become_text:
        value.is_sentence = is_sentence(part(text, key.start, key.stop))
    bucket = _first_bucket(v.buckets, key)
    while v.buckets[bucket]:
        bucket = (bucket + 1) & (len(v.buckets) - 1)
    v.buckets[bucket] = slot + 1
    v.fields[field].distinct += 1
    s.slots += 1
    s.live_slots += 1
    s.text_used += length
    s.live_bytes += length
    return slot


@inlined
def admit(v: Vocabulary, s: Record, field: int, text: Array, key: Key) -> int:
    """Insert a value if the limits allow. Otherwise count it as overflow and give -1."""
    text_bytes = s.live_bytes + key.stop - key.start
    size = model_bytes(s.weighted, s.classes, s.lanes, s.fields, s.live_slots + 1, text_bytes)
    # Two new values with one hash were given room for one.
    fits = s.slots < len(v.values) and s.text_used + key.stop - key.start <= len(v.text)
    if (
        v.fields[field].distinct >= s.max_values
        or size > s.max_bytes - s.reserved_bytes
        or not fits
    ):
        v.fields[field].overflow += 1
        return -1
    return insert(v, s, field, text, key)


@inlined
def drop(v: Vocabulary, s: Record, slot: int) -> None:
    """Make a value unseen again. Its slot is never reused, so slot order survives a snapshot."""
    value = v.values[slot]
    v.fields[value.field].distinct -= 1
    value.field = -1
    s.live_slots -= 1
    s.live_bytes -= value.length
