"""The compiled shortcut from a dict to the record that the kernels read.

`rows/encoding.py` packs any row in Python, and notes in `Lookups` each key and spelling that has
passed its rules. A row made only of those is packed here into the same record, in three steps:
`gather` walks the dict and lists its values as items, `_sort` puts them in the record's order,
and `_write` makes the bytes. Nothing is refused here. At any doubt the result is None, and the
rules decide.

As in `gathering.py`, an `int` is often a Python object's address.
"""

import functools
from collections.abc import Callable
from types import MethodType
from typing import Any

import numpy as np

from streamnb.model.kernels.gathering import (
    FEW_ITEMS,
    FIRST_LEFT_OUT,
    FIRST_STRING,
    FIRST_VECTOR,
    NEEDS_RULES,
    as_number,
    by_type,
    gather,
)
from streamnb.model.kernels.layout import HEADER, NUMBER, STRING
from streamnb.model.kernels.lookups import CLASSES, REPORTS, Lookups
from streamnb.model.kernels.packing_vectors import copy_vector
from streamnb.model.kernels.sparse import write_digits
from streamnb.model.values import MAX_WEIGHT, Row
from streamnb.native import objects as py
from streamnb.native.arrays import Array, Record
from streamnb.native.jit import entry, inlined, kernel, specialise
from streamnb.native.memory import address_of, array_at, padded, part

QUEUE_BYTES = 2**16
"""Past this size, the queue of records must be learned before it takes another row."""

_HEADER_BYTES = HEADER.itemsize
_NUMBER_BYTES = NUMBER.itemsize
_STRING_BYTES = STRING.itemsize

Packer = Callable[..., bytes | None]


@inlined
def _follows(a: Record, b: Record) -> bool:
    """A record's order: by feature, then a list's items as they came, and a map's by token."""
    if a.order != b.order:
        return bool(a.order > b.order)
    if a.rank != b.rank:
        return bool(a.rank > b.rank)
    return bool(py.compare(a.string, b.string) > 0)


@inlined
def _repeats(items: Array) -> tuple[bool, bool]:
    """Whether two keys name one feature, as 1 and "1" do, and whether a list has many numbers."""
    has_listed_numbers = False
    for i in range(1, len(items)):
        if items[i].order == items[i - 1].order:
            if items[i].source != items[i - 1].source:
                return True, False
            has_listed_numbers |= items[i].order < FIRST_STRING
    return False, has_listed_numbers


@inlined
def _sort(items: Array, used: int) -> None:
    """Shell's (1959) sort, which needs no memory but the spare item."""
    gap = 1
    while gap < used // 8:
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, used):
            if _follows(items[i - gap], items[i]):
                items[used] = items[i]
                j = i
                while j >= gap and _follows(items[j - gap], items[used]):
                    items[j] = items[j - gap]
                    j -= gap
                items[j] = items[used]
        gap //= 3


@inlined
def _averaged(items: Array, used: int) -> int:
    """Replace each list's numbers by their mean, and give the new number of items."""
    kept = start = 0
    while start < used:
        stop = start + 1
        total = items[start].number
        is_number = items[start].order < FIRST_STRING
        while is_number and stop < used and items[stop].order == items[start].order:
            total += items[stop].number
            stop += 1
        if stop > kept + 1:
            items[kept] = items[start]
            items[kept].number = total / (stop - start)
        kept += 1
        start = stop
    return kept


@inlined
def _write(lookups: int, items: Array, label: int, weight: float) -> int:
    """New bytes with the record of these sorted items. 0 for a bad vector, or short of memory."""
    numbers = text = vector_bytes = 0
    for item in items:
        if item.order < FIRST_STRING:
            numbers += 1
        elif item.order < FIRST_VECTOR:
            text += padded(item.length)
        else:
            vector_bytes += item.length
    strings = len(items) - numbers
    size = _HEADER_BYTES + numbers * _NUMBER_BYTES + strings * _STRING_BYTES + text + vector_bytes
    result: int = py.new_bytes(0, size)
    if not result:
        return 0
    at = py.bytes_start(result)
    header = array_at(at, 1, HEADER)[0]
    header.label = label
    header.weight = weight
    header.numbers = numbers
    header.strings = strings
    header.size = size
    header.cells = len(items) + text // 2  # At most every other byte starts a word.
    header.is_late = False
    at += _HEADER_BYTES
    for item in part(items, 0, numbers):
        number = array_at(at, 1, NUMBER)[0]
        number.lane = item.order
        number.value = item.number
        at += _NUMBER_BYTES
    for item in part(items, numbers, len(items)):
        string = array_at(at, 1, STRING)[0]
        string.field = item.order % FIRST_STRING
        string.length = item.length
        string.count = item.number
        if item.order >= FIRST_VECTOR:
            vector = array_at(at + _STRING_BYTES, item.length // 8, np.float64)
            if not copy_vector(lookups, item.string, vector):
                py.release(result)
                return 0
        elif item.utf8:
            py.copy(at + _STRING_BYTES, item.utf8, item.length)
        else:
            write_digits(array_at(at + _STRING_BYTES, item.length, np.uint8), item.string)
        at += _STRING_BYTES + padded(item.length)
    return result


@inlined
def _without_fractions(lookups: int, items: Array, used: int, skipped: int) -> int:
    """Report each list that is left out to `skipped`, and give the number of items before them."""
    kept = used
    has_fraction = False
    while kept and items[kept - 1].order >= FIRST_LEFT_OUT:
        kept -= 1
        has_fraction |= items[kept].number % 1 != 0
        starts_list = not kept or items[kept - 1].order != items[kept].order
        if starts_list:
            if not has_fraction:
                return NEEDS_RULES  # A list of only whole numbers is a new feature.
            has_fraction = False
    if skipped == py.none():
        return kept
    for i in range(kept, used):
        starts_list = i == kept or items[i].order != items[i - 1].order
        if starts_list:
            reports = py.tuple_item(lookups, REPORTS)
            report = py.list_item(reports, items[i].order - FIRST_LEFT_OUT)
            has_failed = py.append(skipped, report)
            if has_failed:
                return NEEDS_RULES
    return kept


@kernel
def _record(lookups: int, row: int, label: int, weight: float, skipped: int) -> int:
    """New bytes, or 0 if the row needs the rules or memory is short."""
    if py.type_of(row) != py.dict_type():
        return 0
    items, used = gather(lookups, row)
    if used != NEEDS_RULES:
        _sort(items, used)
        is_given_twice, has_listed_numbers = _repeats(part(items, 0, used))
        if is_given_twice:
            used = NEEDS_RULES
        else:
            used = _averaged(items, used) if has_listed_numbers else used
            used = _without_fractions(lookups, items, used, skipped)
    record = 0
    if used != NEEDS_RULES:
        record = _write(lookups, part(items, 0, used), label, weight)
    if len(items) > FEW_ITEMS:
        py.free(address_of(items))
    return record


@inlined
def _or_none(record: int) -> Any:
    """The record as a Python object. For 0 it is None, without the error of a failed call."""
    if not record:
        py.clear_error()
        py.own(py.none())
    return py.object_at(record or py.none())


@entry
def _pack(lookups: Lookups, row: Row, label: int, weight: float, skipped: list[Any]) -> Any:
    """The row's record, or None. What it leaves out is added to `skipped`."""
    return _or_none(_record(py.id_of(lookups), py.id_of(row), label, weight, py.id_of(skipped)))


@entry
def _pack_example(lookups: Lookups, queue: bytearray | list[Any], row: Row, y: Any, w: Any) -> Any:
    """The record of a row of a known class, which also joins the queue. A list in place of that
    gets what is left out.

    No other thread runs between its checks and that, so it needs no lock, which would cost as
    much as all the rest.
    """
    lookups_at = py.id_of(lookups)
    queue_at = py.id_of(queue)
    is_queue = py.type_of(queue_at) != py.list_type()
    label = by_type(lookups_at, CLASSES, py.id_of(y))
    weight = as_number(lookups_at, py.id_of(w))
    is_full = is_queue and py.length(queue_at) > QUEUE_BYTES
    record = 0
    if label and 0 < weight <= MAX_WEIGHT and not is_full:
        skipped = py.none() if is_queue else queue_at
        record = _record(lookups_at, py.id_of(row), py.as_int(label), weight, skipped)
    if record and is_queue:
        extended = py.extend(queue_at, record)
        if extended:
            py.release(extended)  # It is a new reference to the queue.
        else:
            py.release(record)
            record = 0
    return _or_none(record)


@functools.cache
def _compiled() -> tuple[Packer, Packer]:
    if not py.has_expected_layout():
        return decline, decline
    pack = specialise(_pack, py.OBJECT, py.OBJECT, 0, 1.0, py.OBJECT)
    pack_example = specialise(_pack_example, py.OBJECT, py.OBJECT, py.OBJECT, py.OBJECT, py.OBJECT)
    return pack, pack_example


def decline(*_: Any) -> None:
    """A packer that leaves every row to the rules, by giving None."""


def packers(lookups: Lookups) -> list[Packer]:
    """`_pack` and `_pack_example`, which give None where a row needs the rules."""
    return [MethodType(each, lookups) for each in _compiled()]
