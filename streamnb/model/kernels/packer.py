"""The compiled shortcut from a dict to the record that the kernels read.

`rows/records.py` packs any row in Python, and notes in `Lookups` each key and spelling that has
passed its rules. A row made only of those is packed here into the same record, in three steps:
`_gather` walks the dict and lists its values as items, `_sort` puts them in the record's order,
and `_write` makes the bytes. Nothing is refused here. At any doubt the result is None, and the
rules decide.

Python objects are passed around as their addresses, so an `int` below is often an object, and 0
stands for none.
"""

import datetime
import functools
import operator
from collections.abc import Callable
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from streamnb.model import forms, times
from streamnb.model.kernels.bulk import (
    form_of_number,
    form_of_string,
    may_have_a_form,
    parts_of_text,
    parts_of_unix_time,
)
from streamnb.model.kernels.layout import HEADER, NUMBER, STRING
from streamnb.model.values import MAX_DEPTH, MAX_NUMBER, MAX_WEIGHT, Kind, Row
from streamnb.native import objects as py
from streamnb.native.arrays import Array, Record, record
from streamnb.native.jit import entry, inlined, int64, kernel, specialise
from streamnb.native.memory import address_of, array_at, load, padded, part

QUEUE_BYTES = 2**16
"""Past this size, the queue of records must be learned before it takes another row."""

# A key's code has its kind in the lowest bits, then the forms of the values that must go by the
# rules, and then its lane or field.
CONTINUOUS, CATEGORICAL, TEXT, TIME, IGNORED, _NO_CODE, _FRACTIONS = range(7)
_KIND_BITS = 3
_KIND_MASK = 2**_KIND_BITS - 1
_PLACE_SHIFT = _KIND_BITS + forms.BITS
_KINDS = {"continuous": CONTINUOUS, "categorical": CATEGORICAL, "text": TEXT, "time": TIME}

# An item's `order` sorts numbers first, then strings, and then what is left out of the record.
_FIRST_STRING = 2**40
_FIRST_LEFT_OUT = 2**41

_ITEM = record(floats="number", integers="order string utf8 length source rank")
"""A number, a string, or with no `utf8` a whole number in `string` that stands for its digits.
The items of one map or list share their `source`, and a list's have their `rank` in it."""
_FRAME = record(integers="position container node codes code source")
"""An object or a list that is being gone through. `source` is 0 outside all lists."""

# A kernel can take a global number as a constant, but not a dtype's `itemsize`.
_ITEM_BYTES = _ITEM.itemsize
_FRAME_BYTES = _FRAME.itemsize
_HEADER_BYTES = HEADER.itemsize
_NUMBER_BYTES = NUMBER.itemsize
_STRING_BYTES = STRING.itemsize

_FEW_ITEMS = 64  # So many fit on the stack. A wider row takes memory from the heap.
_SPARE_ITEMS = 3  # A time adds two items, and sorting needs one more.
_new_items = py.stack_space(_FEW_ITEMS * _ITEM_BYTES)
_new_frames = py.stack_space((MAX_DEPTH + 1) * _FRAME_BYTES)

_NEEDS_RULES = -1
"""Given in place of a number of items, when the row must be packed in Python."""

_ZERO = ord("0")
_NUMPY_NUMBERS = (np.dtype(code).type for code in np.typecodes["AllInteger"] + "efd?")

Packer = Callable[..., bytes | None]


Node = tuple[dict[str | int, int], dict[str | int, "Node"]]
"""For the keys of one object that have passed the rules: their `code_of`, and what is below."""


class Lookups(NamedTuple):
    """What the rules have let through so far, in objects that compiled code can search."""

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
    boolean_types: frozenset[type] = frozenset({bool, np.bool_})


# Compiled code sees only a tuple, so it reaches each field by its position.
_ROOT = Lookups._fields.index("root")
_SPELLINGS = Lookups._fields.index("spellings")
_CLASSES = Lookups._fields.index("classes")
_REPORTS = Lookups._fields.index("left_out")
_NUMBER_TYPES = Lookups._fields.index("number_types")
_TIME_TEXTS = Lookups._fields.index("time_texts")
_TIME_GETTERS = Lookups._fields.index("time_getters")
_TIME_TYPE = Lookups._fields.index("time_type")
_BOOLEAN_TYPES = Lookups._fields.index("boolean_types")
_CODES, _BELOW = range(2)  # In a `Node`.
_HOUR, _WEEKDAY = range(2)  # In `time_texts` and `time_getters`.


def code_of(kind: Kind, place: int, doubted_forms: int) -> int:
    """The code of a key that names the feature with this kind, and this lane or field."""
    return (place << _PLACE_SHIFT) + (doubted_forms << _KIND_BITS) + _KINDS[kind]


def code_of_fractions(report: int) -> int:
    """The code of a key whose list of fractions is left out, as `left_out[report]` says."""
    return (report << _PLACE_SHIFT) + _FRACTIONS


@inlined
def _next_pair(mapping: int, position: int) -> tuple[int, int]:
    """A dict's next key and value, or zeros after the last. `position` is a cursor's address."""
    key = py.new_word()
    value = py.new_word()
    py.dict_next(mapping, position, key, value)
    return load(key, np.int64), load(value, np.int64)


@inlined
def _number(lookups: int, value: int) -> float:
    """The value as a float. Infinite, and so out of every range, if it is of no number type."""
    kind = py.type_of(value)
    if kind == py.float_type():
        return py.float_of(value)
    if py.set_contains(py.tuple_item(lookups, _NUMBER_TYPES), kind) != 1:
        return np.inf
    number: float = py.as_float(value)
    return np.inf if number == -1 and py.has_error() else number


@kernel
def _parsed(string: int) -> float:
    """The number that a string spells, or infinity."""
    number = py.parse_float(string)
    result = py.float_of(number) if number else np.inf
    py.release(number)
    return result


@inlined
def _set_string(item: Record, field: int, string: int, count: float) -> bool:
    """Make the item a string. False if the object is none, or is not valid Unicode."""
    if not string or py.type_of(string) != py.str_type():
        return False
    length = py.new_word()
    item.order = _FIRST_STRING + field
    item.string = string
    item.number = count
    item.utf8 = py.utf8(string, length)
    item.length = load(length, np.int64)
    return bool(item.utf8)


@inlined
def _set_whole_number(item: Record, field: int, lookups: int, value: int) -> bool:
    """Make the item stand for a number's digits, as ids are too many to remember each spelling."""
    kind = py.type_of(value)
    if kind != py.int_type() and kind != py.float_type():
        return False
    number = _number(lookups, value)
    if not 0 <= number < 2**53 or number != int(number):
        return False
    item.order = _FIRST_STRING + field
    item.string = number
    item.number = 0
    item.utf8 = 0
    item.length = 1
    power = 10
    while number >= power:
        item.length += 1
        power *= 10
    return True


@inlined
def _write_digits(text: Array, number: int) -> None:
    for i in range(len(text) - 1, -1, -1):
        text[i] = _ZERO + number % 10
        number //= 10


@inlined
def _by_type(lookups: int, table: int, value: int) -> int:
    """`lookups[table][type(value)][value]`, or 0."""
    entries = py.dict_item(py.tuple_item(lookups, table), py.type_of(value))
    return int(py.dict_item(entries, value)) if entries else 0


@inlined
def _add_tokens(lookups: int, items: Array, used: int, field: int, counts: int) -> int:
    """Add a text's map of tokens to their counts. Gives the new number of items."""
    first = used
    position = py.new_word()
    for _ in range(py.dict_size(counts)):
        token, value = _next_pair(counts, position)
        count = _number(lookups, value)
        if not 0 < count <= MAX_WEIGHT:
            return _NEEDS_RULES
        if not _set_string(items[used], field, token, count):
            return _NEEDS_RULES
        used += items[used].length > 0  # An empty token is written over.
    return used if used > first else _NEEDS_RULES


@inlined
def _part_of_datetime(lookups: int, which: int, moment: int) -> int:
    getter = py.tuple_item(py.tuple_item(lookups, _TIME_GETTERS), which)
    result = py.call(getter, moment)
    number = py.as_int(result) if result else times.NONE
    py.release(result)
    return int(number)


@kernel
def _add_time(lookups: int, items: Array, used: int, field: int, value: int) -> int:
    """Add a time's hour, if it has one, and its weekday. Gives the new number of items."""
    if py.type_of(value) == py.tuple_item(lookups, _TIME_TYPE):
        hour = _part_of_datetime(lookups, _HOUR, value)
        weekday = _part_of_datetime(lookups, _WEEKDAY, value)
    elif _set_string(items[used], field, value, 0.0):
        hour, weekday = parts_of_text(array_at(items[used].utf8, items[used].length, np.uint8))
    elif py.type_of(value) == py.int_type() or py.type_of(value) == py.float_type():
        hour, weekday = parts_of_unix_time(_number(lookups, value))
    else:
        return _NEEDS_RULES
    texts = py.tuple_item(lookups, _TIME_TEXTS)
    if hour != times.NONE:
        hour_text = py.tuple_item(py.tuple_item(texts, _HOUR), hour)
        used += _set_string(items[used], field, hour_text, 0.0)
    if weekday == times.NONE:
        return _NEEDS_RULES
    weekday_text = py.tuple_item(py.tuple_item(texts, _WEEKDAY), weekday)
    return used + _set_string(items[used], field + 1, weekday_text, 0.0)


@inlined
def _form(lookups: int, value: int) -> int:
    """`values.form_of` for what is no string, or all forms where that is not plain to see."""
    value_type = py.type_of(value)
    if value_type == py.float_type() or value_type == py.int_type():
        return int64(form_of_number(_number(lookups, value)))
    is_boolean = py.set_contains(py.tuple_item(lookups, _BOOLEAN_TYPES), value_type) == 1
    if is_boolean or value_type == py.dict_type():
        return int64(forms.OTHER)
    number = _number(lookups, value)
    return int64(form_of_number(number) if number != np.inf else forms.ALL)


@inlined
def _has_doubted_form(lookups: int, item: Record, value: int, doubted_forms: int) -> bool:
    """It may leave a string in the item."""
    if py.type_of(value) != py.str_type():
        return bool(_form(lookups, value) & doubted_forms)
    if not _set_string(item, 0, value, 0.0):
        return True
    return _is_doubted_string(item, doubted_forms)


@inlined
def _is_doubted_string(item: Record, doubted_forms: int) -> bool:
    utf8 = array_at(item.utf8, item.length, np.uint8)
    form = form_of_string(utf8) if may_have_a_form(utf8) else forms.OTHER
    return bool(form & doubted_forms)


@inlined
def _add_value(lookups: int, items: Array, used: int, code: int, value: int, frame: Record) -> int:
    """Add the items of one value, whose key has that code. Gives the new number of items."""
    item = items[used]
    in_list = frame.source != 0
    in_listed_object = in_list and frame.codes != 0
    place = code >> _PLACE_SHIFT
    doubted_forms = (code >> _KIND_BITS) & forms.ALL
    kind = code & _KIND_MASK
    value_type = py.type_of(value)
    is_string = value_type == py.str_type()
    if kind == _FRACTIONS:
        item.order = _FIRST_LEFT_OUT + place
        item.number = _number(lookups, value)
        is_listed_number = in_list and not in_listed_object and abs(item.number) < np.inf
        return used + 1 if is_listed_number else _NEEDS_RULES
    is_averaged = kind == CONTINUOUS and in_listed_object and not doubted_forms
    if kind == _NO_CODE or (in_list and kind != CATEGORICAL and not is_averaged):
        return _NEEDS_RULES
    if in_list:
        doubted_forms = 0
    is_string_as_it_is = is_string and kind != CONTINUOUS  # Which is checked once it is read.
    must_check = doubted_forms != 0 and not is_string_as_it_is
    if must_check and _has_doubted_form(lookups, item, value, doubted_forms):
        return _NEEDS_RULES
    if kind == CONTINUOUS:
        item.order = place
        item.number = _parsed(value) if is_string else _number(lookups, value)
        if abs(item.number) > MAX_NUMBER:
            return _NEEDS_RULES
        is_present = item.number == item.number  # NaN is missing.
        return used + int(is_present)
    if kind == TIME:
        return _add_time(lookups, items, used, place, value)
    if value_type == py.dict_type():
        return _add_tokens(lookups, items, used, place, value)
    if value_type == py.float_type() and np.isnan(py.float_of(value)):
        return used
    if not _set_whole_number(item, place, lookups, value):
        if in_list and not is_string and _number(lookups, value) % 1:
            return _NEEDS_RULES  # One fraction gets the whole list left out.
        text = value if is_string else _by_type(lookups, _SPELLINGS, value)
        if not _set_string(item, place, text, 0.0):
            return _NEEDS_RULES
        if is_string and _is_doubted_string(item, doubted_forms):
            return _NEEDS_RULES
        if kind == TEXT and py.characters(item.string) != item.length:
            return _NEEDS_RULES  # It is not ASCII, so its words need Unicode's tables.
    item.number = in_list  # A list's items count once each. A count of 0 means a single string.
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
    # Looking up a key of another type could run Python code, or take True for 1.
    if not value or (py.type_of(key) != py.str_type() and py.type_of(key) != py.int_type()):
        return value, int64(_NO_CODE), 0
    code = py.dict_item(frame.codes, key)
    node = 0
    if py.type_of(value) == py.dict_type() or py.type_of(value) == py.list_type():
        node = py.dict_item(py.tuple_item(frame.node, _BELOW), key)
    return value, py.as_int(code) if code else _NO_CODE, node


@inlined
def _gather(lookups: int, row: int) -> tuple[Array, int]:
    """Walk the row depth first, with a frame for each object or list that is open.

    Gives the items, which have one to spare and must be freed if many, and how many are in use.
    """
    items = array_at(_new_items(), _FEW_ITEMS, _ITEM)
    frames = array_at(_new_frames(), MAX_DEPTH + 1, _FRAME)
    root = frames[0]
    root.container = row
    root.position = 0
    root.node = py.tuple_item(lookups, _ROOT)
    root.codes = py.tuple_item(root.node, _CODES)
    root.source = 0
    used = depth = visits = 0
    while depth >= 0 and used != _NEEDS_RULES:
        frame = frames[depth]
        visits += 1
        position = address_of(frames) + depth * _FRAME_BYTES  # It is the frame's first field.
        value, code, node = _next_value(frame, position)
        if not value:
            depth -= 1
            continue
        if value == py.none() or code == IGNORED:
            continue

        is_object = py.type_of(value) == py.dict_type()
        is_list = py.type_of(value) == py.list_type()
        # An object under a text feature is its map of tokens, which `_add_value` reads.
        if is_list or (is_object and code & _KIND_MASK != TEXT):
            if depth == MAX_DEPTH or (is_object and not node):
                return items, _NEEDS_RULES
            depth += 1
            inner = frames[depth]
            inner.container = value
            inner.position = 0
            inner.node = node
            inner.code = code
            if is_object:
                inner.codes = py.tuple_item(node, _CODES)
                inner.source = frame.source
            else:
                inner.codes = 0
                inner.source = frame.source or visits
            continue

        needed = used + _SPARE_ITEMS
        if is_object:
            needed += py.dict_size(value)
        if needed > len(items):
            room = max(2 * needed, py.dict_size(row) + _SPARE_ITEMS)
            is_on_stack = len(items) == _FEW_ITEMS
            address = py.reallocate(0 if is_on_stack else address_of(items), room * _ITEM_BYTES)
            if not address:
                return items, _NEEDS_RULES
            if is_on_stack:
                py.copy(address, address_of(items), used * _ITEM_BYTES)
            items = array_at(address, room, _ITEM)

        added = used
        used = _add_value(lookups, items, used, code, value, frame)
        while added < used:
            items[added].source = frame.source or visits
            items[added].rank = visits
            added += 1
    return items, used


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
            has_listed_numbers |= items[i].order < _FIRST_STRING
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
        is_number = items[start].order < _FIRST_STRING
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
def _write(items: Array, label: int, weight: float) -> int:
    """New bytes with the record of these sorted items, or 0 if memory is short."""
    numbers = text = 0
    for item in items:
        if item.order < _FIRST_STRING:
            numbers += 1
        else:
            text += padded(item.length)
    strings = len(items) - numbers
    size = _HEADER_BYTES + numbers * _NUMBER_BYTES + strings * _STRING_BYTES + text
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
        string.field = item.order - _FIRST_STRING
        string.length = item.length
        string.count = item.number
        if item.utf8:
            py.copy(at + _STRING_BYTES, item.utf8, item.length)
        else:
            _write_digits(array_at(at + _STRING_BYTES, item.length, np.uint8), item.string)
        at += _STRING_BYTES + padded(item.length)
    return result


@inlined
def _without_fractions(lookups: int, items: Array, used: int, skipped: int) -> int:
    """Report each list that is left out to `skipped`, and give the number of items before them."""
    kept = used
    has_fraction = False
    while kept and items[kept - 1].order >= _FIRST_LEFT_OUT:
        kept -= 1
        has_fraction |= items[kept].number % 1 != 0
        starts_list = not kept or items[kept - 1].order != items[kept].order
        if starts_list:
            if not has_fraction:
                return _NEEDS_RULES  # A list of only whole numbers is a new feature.
            has_fraction = False
    if skipped == py.none():
        return kept
    for i in range(kept, used):
        starts_list = i == kept or items[i].order != items[i - 1].order
        if starts_list:
            reports = py.tuple_item(lookups, _REPORTS)
            report = py.list_item(reports, items[i].order - _FIRST_LEFT_OUT)
            has_failed = py.append(skipped, report)
            if has_failed:
                return _NEEDS_RULES
    return kept


@kernel
def _record(lookups: int, row: int, label: int, weight: float, skipped: int) -> int:
    """New bytes, or 0 if the row needs the rules or memory is short."""
    if py.type_of(row) != py.dict_type():
        return 0
    items, used = _gather(lookups, row)
    if used != _NEEDS_RULES:
        _sort(items, used)
        is_given_twice, has_listed_numbers = _repeats(part(items, 0, used))
        if is_given_twice:
            used = _NEEDS_RULES
        else:
            used = _averaged(items, used) if has_listed_numbers else used
            used = _without_fractions(lookups, items, used, skipped)
    record = 0
    if used != _NEEDS_RULES:
        record = _write(part(items, 0, used), label, weight)
    if len(items) > _FEW_ITEMS:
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
    label = _by_type(lookups_at, _CLASSES, py.id_of(y))
    weight = _number(lookups_at, py.id_of(w))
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
