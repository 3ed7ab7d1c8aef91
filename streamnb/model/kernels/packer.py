"""A dict into a record, if each of its values plainly needs no rule."""

import datetime
import functools
import operator
from collections.abc import Callable
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from streamnb.model import times
from streamnb.model.kernels.bulk import parts_of_text, parts_of_unix_time
from streamnb.model.kernels.layout import HEADER, NUMBER, STRING
from streamnb.model.values import MAX_DEPTH, MAX_NUMBER, MAX_WEIGHT, Kind, Row
from streamnb.native import objects as py
from streamnb.native.arrays import Array, Record, record
from streamnb.native.jit import entry, inlined, int64, kernel, specialise
from streamnb.native.memory import address_of, array_at, load, padded, part

_PLACES, _LEFT_OUT = 2**40, 2**41
"""Items are in order: numbers, from `_PLACES` on strings, and from `_LEFT_OUT` on the rest."""
CONTINUOUS, CATEGORICAL, TEXT, TIME, IGNORED, _NO_CODE, _FRACTIONS = range(7)
_KINDS = {"continuous": CONTINUOUS, "categorical": CATEGORICAL, "text": TEXT, "time": TIME}
_NUMPY_NUMBERS = (np.dtype(code).type for code in np.typecodes["AllInteger"] + "efd?")
_ITEM = record(floats="number", integers="order string utf8 length source rank")
"""A number, a string, or with no `utf8` a whole number in `string` that stands for its digits.
The items of one map or list share their `source`, and a list's have their `rank` in it."""
_FRAME = record(integers="position container node codes code source")
"""An object or a list that is being gone through. `source` is 0 outside all lists."""
_new_frames = py.stack_space((MAX_DEPTH + 1) * _FRAME.itemsize)
_FEW_ITEMS = 64
_new_items = py.stack_space(_FEW_ITEMS * _ITEM.itemsize)
_ITEM_BYTES, _HEADER_BYTES = _ITEM.itemsize, HEADER.itemsize
_FRAME_BYTES = _FRAME.itemsize
_NUMBER_BYTES, _STRING_BYTES = NUMBER.itemsize, STRING.itemsize
QUEUE_BYTES = 2**16
_UNFIT, _ZERO = -1, ord("0")

Packer = Callable[..., bytes | None]


Node = tuple[dict[str | int, int], dict[str | int, "Node"]]
"""For the keys of one object that have passed the rules: their `code_of`, and what is below."""


class Lookups(NamedTuple):
    root: Node
    spellings: dict[type, dict[Any, str]]
    """The text of values that are not strings, by type first, because True equals 1."""
    classes: dict[type, dict[Any, int]]
    """The labels for which `_pack_example` may take a row."""
    left_out: list[Any]
    """What to report of each name that has had a list of fractions."""
    number_types: frozenset[type] = frozenset({int, float, bool, *_NUMPY_NUMBERS})
    time_texts: tuple[Any, ...] = times.HOURS, times.WEEKDAYS
    time_getters: tuple[Any, ...] = operator.attrgetter("hour"), datetime.datetime.weekday
    time_type: type = datetime.datetime


_ROOT, _SPELLINGS, _CLASSES, _REPORTS, _NUMBER_TYPES, _TIME_TEXTS, _TIME_GETTERS, _TIME_TYPE = (
    range(8)
)
_CODES, _BELOW = range(2)


def code_of(kind: Kind, place: int) -> int:
    return 8 * place + _KINDS[kind]


def code_of_fractions(report: int) -> int:
    return 8 * report + _FRACTIONS


@inlined
def _next_pair(mapping: int, position: int) -> tuple[int, int]:
    """Zeros after the last."""
    key, value = py.new_word(), py.new_word()
    py.dict_next(mapping, position, key, value)
    return load(key, np.int64), load(value, np.int64)


@inlined
def _number(lookups: int, value: int) -> float:
    """Infinite if the value is no plain number."""
    kind = py.type_of(value)
    if kind == py.float_type():
        return py.float_of(value)
    if py.set_contains(py.tuple_item(lookups, _NUMBER_TYPES), kind) != 1:
        return np.inf
    number: float = py.as_float(value)
    return np.inf if number == -1 and py.has_error() else number


@kernel
def _parsed(string: int) -> float:
    number = py.parse_float(string)
    result = py.float_of(number) if number else np.inf
    py.release(number)
    return result


@inlined
def _set_string(item: Record, field: int, string: int, count: float) -> bool:
    if not string or py.type_of(string) != py.str_type():
        return False
    length = py.new_word()
    item.order, item.string, item.number = _PLACES + field, string, count
    item.utf8 = py.utf8(string, length)
    item.length = load(length, np.int64)
    return bool(item.utf8)


@inlined
def _set_whole_number(item: Record, field: int, lookups: int, value: int) -> bool:
    """Ids are too many for their spellings to be remembered."""
    kind = py.type_of(value)
    number = _number(lookups, value) if kind == py.int_type() or kind == py.float_type() else np.inf
    if not 0 <= number < 2**53 or number != int(number):
        return False
    item.order, item.string, item.number, item.utf8, item.length = _PLACES + field, number, 0, 0, 1
    power = 10
    while number >= power:
        item.length, power = item.length + 1, 10 * power
    return True


@inlined
def _write_digits(text: Array, number: int) -> None:
    for i in range(len(text) - 1, -1, -1):
        text[i] = _ZERO + number % 10
        number //= 10


@inlined
def _by_type(lookups: int, table: int, value: int) -> int:
    entries = py.dict_item(py.tuple_item(lookups, table), py.type_of(value))
    return int(py.dict_item(entries, value)) if entries else 0


@inlined
def _add_tokens(lookups: int, items: Array, used: int, field: int, counts: int) -> int:
    first, position = used, py.new_word()
    for _ in range(py.dict_size(counts)):
        token, value = _next_pair(counts, position)
        count = _number(lookups, value)
        if not (0 < count <= MAX_WEIGHT and _set_string(items[used], field, token, count)):
            return _UNFIT
        used += items[used].length > 0
    return used if used > first else _UNFIT


@inlined
def _got(lookups: int, part: int, moment: int) -> int:
    result = py.call(py.tuple_item(py.tuple_item(lookups, _TIME_GETTERS), part), moment)
    number = py.as_int(result) if result else times.NONE
    py.release(result)
    return int(number)


@kernel
def _add_time(lookups: int, items: Array, used: int, field: int, value: int) -> int:
    if py.type_of(value) == py.tuple_item(lookups, _TIME_TYPE):
        hour, weekday = _got(lookups, 0, value), _got(lookups, 1, value)
    elif _set_string(items[used], field, value, 0.0):
        hour, weekday = parts_of_text(array_at(items[used].utf8, items[used].length, np.uint8))
    elif py.type_of(value) == py.int_type() or py.type_of(value) == py.float_type():
        hour, weekday = parts_of_unix_time(_number(lookups, value))
    else:
        return _UNFIT
    texts = py.tuple_item(lookups, _TIME_TEXTS)
    if hour != times.NONE:
        used += _set_string(items[used], field, py.tuple_item(py.tuple_item(texts, 0), hour), 0.0)
    if weekday == times.NONE:
        return _UNFIT
    name = py.tuple_item(py.tuple_item(texts, 1), weekday)
    return used + _set_string(items[used], field + 1, name, 0.0)


@inlined
def _add_value(lookups: int, items: Array, used: int, code: int, value: int, in_list: bool) -> int:
    item, place, kind, is_float = (
        items[used],
        code >> 3,
        code & 7,
        py.type_of(value) == py.float_type(),
    )
    if kind == _FRACTIONS:
        item.order, item.number = _LEFT_OUT + place, _number(lookups, value)
        return used + 1 if in_list and abs(item.number) < np.inf else _UNFIT
    if kind == _NO_CODE or (in_list and kind != CATEGORICAL):
        return _UNFIT
    if kind == CONTINUOUS:
        is_string = py.type_of(value) == py.str_type()
        item.order, item.number = place, _parsed(value) if is_string else _number(lookups, value)
        return _UNFIT if abs(item.number) > MAX_NUMBER else used + int(item.number == item.number)
    if kind == TIME:
        return _add_time(lookups, items, used, place, value)
    if py.type_of(value) == py.dict_type():
        return _add_tokens(lookups, items, used, place, value)
    if is_float and np.isnan(py.float_of(value)):
        return used
    if not _set_whole_number(item, place, lookups, value):
        is_string = py.type_of(value) == py.str_type()
        if in_list and not is_string and _number(lookups, value) % 1:
            return _UNFIT
        text = value if is_string else _by_type(lookups, _SPELLINGS, value)
        if not _set_string(item, place, text, 0.0):
            return _UNFIT
        if kind == TEXT and py.characters(item.string) != item.length:
            return _UNFIT  # Its words need Unicode's tables.
    item.number = in_list
    return used + int(item.length > 0)


@inlined
def _next_value(frame: Record, position: int) -> tuple[int, int, int]:
    """The container's next value or 0, its code, and the node for the objects in it or 0."""
    if py.type_of(frame.container) == py.list_type():
        frame.position += 1
        is_past = frame.position > py.length(frame.container)
        value = 0 if is_past else py.list_item(frame.container, frame.position - 1)
        return value, frame.code, frame.node
    key, value = _next_pair(frame.container, position)
    if not value or (py.type_of(key) != py.str_type() and py.type_of(key) != py.int_type()):
        return value, int64(_NO_CODE), 0
    code, node = py.dict_item(frame.codes, key), 0
    if py.type_of(value) == py.dict_type() or py.type_of(value) == py.list_type():
        node = py.dict_item(py.tuple_item(frame.node, _BELOW), key)
    return value, py.as_int(code) if code else _NO_CODE, node


@inlined
def _gather(lookups: int, row: int) -> tuple[Array, int]:
    """The items, which have one to spare and must be freed if many, and how many are in use."""
    frames, depth, sources = array_at(_new_frames(), MAX_DEPTH + 1, _FRAME), 0, 0
    frame, items, used = frames[0], array_at(_new_items(), _FEW_ITEMS, _ITEM), 0
    frame.container, frame.node = row, py.tuple_item(lookups, _ROOT)
    frame.position, frame.source, frame.codes = 0, 0, py.tuple_item(frame.node, _CODES)
    while depth >= 0 and used != _UNFIT:
        frame, sources = frames[depth], sources + 1
        value, code, node = _next_value(frame, address_of(frames) + depth * _FRAME_BYTES)
        depth -= not value
        if not value or value == py.none() or code == IGNORED:
            continue
        is_object = py.type_of(value) == py.dict_type()
        if py.type_of(value) == py.list_type() or (is_object and code & 7 != TEXT):
            if depth == MAX_DEPTH or (is_object and not node):
                return items, _UNFIT
            depth += 1
            inner = frames[depth]
            inner.container, inner.position, inner.node, inner.code = value, 0, node, code
            inner.codes = py.tuple_item(node, _CODES) if is_object else 0
            inner.source = frame.source or (0 if is_object else sources)
            continue
        needed = used + 3 + (py.dict_size(value) if is_object else 0)
        if needed > len(items):
            room, is_first = max(2 * needed, py.dict_size(row) + 3), len(items) == _FEW_ITEMS
            address = py.reallocate(0 if is_first else address_of(items), room * _ITEM_BYTES)
            if not address:
                return items, _UNFIT
            if is_first:
                py.copy(address, address_of(items), used * _ITEM_BYTES)
            items = array_at(address, room, _ITEM)
        first, used = used, _add_value(lookups, items, used, code, value, frame.source != 0)
        while first < used:
            items[first].source, items[first].rank = frame.source or sources, sources
            first += 1
    return items, used


@inlined
def _follows(a: Record, b: Record) -> bool:
    if a.order != b.order:
        return bool(a.order > b.order)
    return bool(a.rank > b.rank if a.rank != b.rank else py.compare(a.string, b.string) > 0)


@inlined
def _is_given_twice(items: Array) -> bool:
    """Two keys may name one feature, as 1 and "1" do."""
    for i in range(1, len(items)):
        if items[i].order == items[i - 1].order and items[i].source != items[i - 1].source:
            return True
    return False


@inlined
def _sort(items: Array, used: int) -> None:
    """Shell's (1959) sort, which needs no memory but the spare item."""
    gap = 1
    while gap < used // 8:
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, used):
            if _follows(items[i - gap], items[i]):
                items[used], j = items[i], i
                while j >= gap and _follows(items[j - gap], items[used]):
                    items[j] = items[j - gap]
                    j -= gap
                items[j] = items[used]
        gap //= 3


@inlined
def _write(items: Array, label: int, weight: float) -> int:
    numbers = text = 0
    for item in items:
        numbers += item.order < _PLACES
        text += 0 if item.order < _PLACES else padded(item.length)
    strings = len(items) - numbers
    size = _HEADER_BYTES + numbers * _NUMBER_BYTES + strings * _STRING_BYTES + text
    result: int = py.new_bytes(0, size)
    if not result:
        return 0
    at = py.bytes_start(result)
    header = array_at(at, 1, HEADER)[0]
    header.label, header.weight, header.numbers, header.strings = label, weight, numbers, strings
    header.size, header.cells = size, len(items) + text // 2
    header.is_late = False
    at += _HEADER_BYTES
    for item in part(items, 0, numbers):
        number = array_at(at, 1, NUMBER)[0]
        number.lane, number.value = item.order, item.number
        at += _NUMBER_BYTES
    for item in part(items, numbers, len(items)):
        string = array_at(at, 1, STRING)[0]
        string.field, string.length, string.count = item.order - _PLACES, item.length, item.number
        if item.utf8:
            py.copy(at + _STRING_BYTES, item.utf8, item.length)
        else:
            _write_digits(array_at(at + _STRING_BYTES, item.length, np.uint8), item.string)
        at += _STRING_BYTES + padded(item.length)
    return result


@inlined
def _without_fractions(lookups: int, items: Array, used: int, skipped: int) -> int:
    """Report each list that is left out. One of only whole numbers needs the rules."""
    kept, has_fraction = used, False
    while kept and items[kept - 1].order >= _LEFT_OUT:
        kept -= 1
        has_fraction |= items[kept].number % 1 != 0
        if not kept or items[kept - 1].order != items[kept].order:
            if not has_fraction:
                return _UNFIT
            has_fraction = False
    for i in range(kept, used if skipped != py.none() else 0):
        if i == kept or items[i].order != items[i - 1].order:
            report = py.list_item(py.tuple_item(lookups, _REPORTS), items[i].order - _LEFT_OUT)
            if py.append(skipped, report):
                return _UNFIT
    return kept


@kernel
def _record(lookups: int, row: int, label: int, weight: float, skipped: int) -> int:
    """New bytes, or 0 if the row needs the rules or memory is short."""
    if py.type_of(row) != py.dict_type():
        return 0
    (items, used), record = _gather(lookups, row), 0
    if used != _UNFIT:
        _sort(items, used)
        is_doubtful = _is_given_twice(part(items, 0, used))
        used = _UNFIT if is_doubtful else _without_fractions(lookups, items, used, skipped)
    if used != _UNFIT:
        record = _write(part(items, 0, used), label, weight)
    if len(items) > _FEW_ITEMS:
        py.free(address_of(items))
    return record


@inlined
def _or_none(record: int) -> Any:
    if not record:
        py.clear_error()
        py.own(py.none())
    return py.object_at(record or py.none())


@entry
def _pack(lookups: Lookups, row: Row, label: int, weight: float, skipped: list[Any]) -> Any:
    return _or_none(_record(py.id_of(lookups), py.id_of(row), label, weight, py.id_of(skipped)))


@entry
def _pack_example(lookups: Lookups, queue: bytearray | list[Any], row: Row, y: Any, w: Any) -> Any:
    """The record of a row of a known class, which also joins the queue. A list in place of that
    gets what is left out.

    No other thread runs between its checks and that, so it needs no lock, which would cost as
    much as all the rest.
    """
    at, record, queued = py.id_of(lookups), 0, py.type_of(py.id_of(queue)) != py.list_type()
    label, weight = _by_type(at, _CLASSES, py.id_of(y)), _number(at, py.id_of(w))
    is_full = queued and py.length(py.id_of(queue)) > QUEUE_BYTES
    if label and 0 < weight <= MAX_WEIGHT and not is_full:
        record = _record(
            at, py.id_of(row), py.as_int(label), weight, py.none() if queued else py.id_of(queue)
        )
    if record and queued:
        longer = py.extend(py.id_of(queue), record)
        py.release(longer or record)
        record = record if longer else 0
    return _or_none(record)


@functools.cache
def _compiled() -> tuple[Packer, Packer]:
    if not py.has_expected_layout():
        return decline, decline
    objects = [py.OBJECT] * 5
    return specialise(_pack, *objects[:2], 0, 1.0, py.OBJECT), specialise(_pack_example, *objects)


def decline(*_: Any) -> None:
    return None


def packers(lookups: Lookups) -> list[Packer]:
    """`_pack` and `_pack_example`, which give None where a row needs the rules."""
    return [MethodType(each, lookups) for each in _compiled()]
