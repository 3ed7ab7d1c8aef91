"""One hash table from (field, UTF-8 bytes) to a slot, for all categories and words."""

from typing import Any, NamedTuple

import numpy as np

from streamnb.model.kernels.layout import FIELD, VALUE
from streamnb.model.kernels.parts import BY_PART, Arrays, Lengths, Part, array
from streamnb.native.arrays import Array, Record
from streamnb.native.jit import also_in_kernels, inlined, int64, kernel
from streamnb.native.memory import address_of, load

AS_IS, AS_WORD = range(2)
"""How a value's bytes are read: as they are, or with ASCII letters lowered."""

_FEW_VALUES = 1000
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_ONES = np.uint64(0x0101010101010101)
_HIGH_BITS = _ONES * np.uint64(0x80)
_TRUE, _FALSE = (np.uint64(int.from_bytes(word, "little")) for word in (b"true", b"false"))
_ZERO, _POINT, _MINUS, _E = b"0.-e"


class Vocabulary(Part):
    """The text of each category and word. `bulk.absorb` fills it from its stored arrays."""

    name = "vocabulary"
    prefix = ""

    value_fields: Array = array("slot", points_to="field", least=0, merging=BY_PART)
    value_lengths: Array = array("slot", dtype=np.int32, least=1, merging=BY_PART)
    value_text: Array = array("byte", dtype=np.uint8, merging=BY_PART)
    overflow: Array = array("field", dtype=np.int64, least=0, is_limited=False)

    def __init__(self, room: Lengths) -> None:
        self.values = np.zeros(room["slot"], VALUE)
        self.text = np.zeros(room["byte"], np.uint8)
        self.buckets = np.zeros(2 << max(room["slot"], 1024).bit_length(), np.int32)
        """Each holds a slot + 1, or 0."""
        self.fields = np.zeros(room["field"], FIELD)

    def arrays(self) -> Arrays:
        return {
            "value_fields": self.values["field"],
            "value_lengths": self.values["length"],
            "value_text": self.text,
            "overflow": self.fields["overflow"],
        }

    def copy_in(self, arrays: Arrays) -> None:
        self.fields["overflow"][: len(arrays["overflow"])] = arrays["overflow"]


class Key(NamedTuple):
    """A value's place in some text. A cell has the same fields."""

    hash: int
    start: int
    stop: int
    fold: int


@also_in_kernels
def model_bytes(costs: Any, classes: int, lanes: int, fields: int, slots: int, text: int) -> int:
    """The size that `limits.model_bytes` bounds, which is about that of a snapshot.

    `costs` are `ByteCosts`, or the scalars, which have the same fields.
    """
    size = text
    size += lanes * (costs.lane_bytes + classes * costs.lane_class_bytes)
    size += fields * (costs.field_bytes + classes * costs.field_class_bytes)
    size += slots * (costs.slot_bytes + classes * costs.slot_class_bytes)
    return int(size)


@kernel
def _last_bytes(address: int, length: int) -> Any:
    word = np.uint64(0)
    for i in range(length):
        word |= np.uint64(load(address + i, np.uint8)) << np.uint64(8 * i)
    return word


@inlined
def _eight_bytes(text: Array, start: int, stop: int, fold: int) -> Any:
    """One to eight bytes as one number, padded with zeros."""
    address = address_of(text) + start
    length = min(stop - start, 8)
    if start + 8 <= len(text):
        word = load(address, np.uint64) & (~np.uint64(0) >> np.uint64(64 - 8 * length))
    else:
        word = _last_bytes(address, length)
    if fold:  # Adding these carries into a byte's high bit from "A" on, and from past "Z" on.
        low = word & ~_HIGH_BITS
        from_a = low + _ONES * np.uint64(0x80 - 0x41)
        past_z = low + _ONES * np.uint64(0x80 - 0x5B)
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
    bucket = _first_bucket(v.buckets, key)
    length = key.stop - key.start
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


@kernel
def respelled(salt: int, field: int, text: Array, key: Key) -> Key:
    """A category's key under `values.respelled`. It is asked only for what is not found."""
    start = key.start
    stop = key.stop
    if 4 <= stop - start <= 5:
        word = _eight_bytes(text, start, stop, AS_WORD)
        if word == (_TRUE if stop - start == 4 else _FALSE):
            return key_of(salt, field, text, start, stop, AS_WORD)
    point = first = start + int64(text[start] == _MINUS)
    while point < stop and _ZERO <= text[point] <= _ZERO + 9:
        point += 1
    is_whole = first < point < stop - 1 and text[point] == _POINT
    if not is_whole:
        return key
    for i in range(point + 1, stop):
        if text[i] != _ZERO:
            return key
    return key_of(salt, field, text, start, point, AS_IS)


@inlined
def look_up(
    v: Vocabulary, salt: int, field: int, text: Array, start: int, stop: int, fold: int
) -> tuple[Key, int]:
    """A word's or a category's key, and its slot or -1."""
    key = key_of(salt, field, text, start, stop, fold)
    slot = find(v, field, text, key)
    last = text[stop - 1]
    may_be_respelled = last == _ZERO or last | 0x20 == _E  # As "1.0" and "TRUE" end.
    if slot < 0 and may_be_respelled and not v.fields[field].is_text:
        usual = respelled(salt, field, text, key)
        if usual.hash != key.hash or usual.fold:
            return usual, find(v, field, text, usual)
    return key, slot


@kernel
def insert(v: Vocabulary, s: Record, field: int, text: Array, key: Key) -> int:
    """Give a new value the next slot. The caller has made room."""
    slot: int = s.slots
    value = v.values[slot]
    length = key.stop - key.start
    value.hash = key.hash
    value.field = field
    value.start = s.text_used
    value.length = length
    for i in range(length):
        v.text[s.text_used + i] = _eight_bytes(text, key.start + i, key.start + i + 1, key.fold)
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
def _leaves_room(s: Record, distinct: int, size: int) -> bool:
    """Whether a field of so many values may grow. It leaves a fifth of its room to the others."""
    if distinct < _FEW_VALUES or s.fields < 2:
        return True
    bytes_each = s.slot_bytes + s.classes * s.slot_class_bytes + s.live_bytes // s.live_slots
    return bool(distinct * bytes_each <= 4 * (s.max_bytes - s.reserved_bytes - size))


@inlined
def admit(v: Vocabulary, s: Record, field: int, text: Array, key: Key, is_id: bool) -> int:
    """Insert a value if the limits allow. Otherwise count it as overflow and give -1."""
    text_bytes = s.live_bytes + key.stop - key.start
    size = model_bytes(s, s.classes, s.lanes, s.fields, s.live_slots + 1, text_bytes)
    # Two new values with one hash were given room for one.
    fits = s.slots < len(v.values) and s.text_used + key.stop - key.start <= len(v.text)
    distinct = v.fields[field].distinct
    is_within_limits = distinct < s.max_values and size <= s.max_bytes - s.reserved_bytes
    if is_id or not fits or not is_within_limits or not _leaves_room(s, distinct, size):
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
