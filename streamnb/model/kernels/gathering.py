"""The packer's first step: walking a dict, and listing its values as items.

Python objects are passed around as their addresses, so an `int` below is often an object, and 0
stands for none.
"""

import numpy as np

from streamnb.model import forms, times
from streamnb.model.kernels.bulk import form_of_number, has_form, parts_of_text, parts_of_unix_time
from streamnb.model.kernels.layout import AS_VECTOR
from streamnb.model.kernels.lookups import (
    BELOW,
    BOOLEAN_TYPES,
    CATEGORICAL,
    CODES,
    CONTINUOUS,
    FRACTIONS,
    HOUR,
    IGNORED,
    KIND_BITS,
    KIND_MASK,
    LENGTH_MASK,
    LENGTH_SHIFT,
    NO_CODE,
    NUMBER_TYPES,
    PLACE_SHIFT,
    ROOT,
    SPELLINGS,
    TEXT,
    TIME,
    TIME_GETTERS,
    TIME_TEXTS,
    TIME_TYPE,
    VECTOR,
    WEEKDAY,
)
from streamnb.model.kernels.splitting import is_plain
from streamnb.model.values import MAX_DEPTH, MAX_NUMBER, MAX_WEIGHT
from streamnb.native import objects as py
from streamnb.native.arrays import Array, Record, record
from streamnb.native.jit import inlined, int64, kernel
from streamnb.native.memory import address_of, array_at, load

# An item's `order` sorts numbers first, then strings, vectors, and what is left out of the record.
FIRST_STRING = 2**40
FIRST_VECTOR = 2**41
FIRST_LEFT_OUT = 2**42

_ITEM = record(floats="number", integers="order string utf8 length source rank")
"""A number, a string, or with no `utf8` a whole number in `string` that stands for its digits.
A vector has its object in `string`.
The items of one map or list share their `source`, and a list's have their `rank` in it."""
_FRAME = record(integers="position container node codes code source")
"""An object or a list that is being gone through. `source` is 0 outside all lists."""

# A kernel can take a global number as a constant, but not a dtype's `itemsize`.
_ITEM_BYTES = _ITEM.itemsize
_FRAME_BYTES = _FRAME.itemsize

FEW_ITEMS = 64  # So many fit on the stack. A wider row takes memory from the heap.
_SPARE_ITEMS = 3  # A time adds two items, and sorting needs one more.
_new_items = py.stack_space(FEW_ITEMS * _ITEM_BYTES)
_new_frames = py.stack_space((MAX_DEPTH + 1) * _FRAME_BYTES)

NEEDS_RULES = -1
"""Given in place of a number of items, when the row must be packed in Python."""


@inlined
def _next_pair(mapping: int, position: int) -> tuple[int, int]:
    """A dict's next key and value, or zeros after the last. `position` is a cursor's address."""
    key = py.new_word()
    value = py.new_word()
    py.dict_next(mapping, position, key, value)
    return load(key, np.int64), load(value, np.int64)


@inlined
def as_number(lookups: int, value: int) -> float:
    """The value as a float. Infinite, and so out of every range, if it is of no number type."""
    kind = py.type_of(value)
    if kind == py.float_type():
        return py.float_of(value)
    if py.set_contains(py.tuple_item(lookups, NUMBER_TYPES), kind) != 1:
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
    item.order = FIRST_STRING + field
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
    number = as_number(lookups, value)
    if not 0 <= number < 2**53 or number != int(number):
        return False
    item.order = FIRST_STRING + field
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
def by_type(lookups: int, table: int, value: int) -> int:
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
        count = as_number(lookups, value)
        if not 0 < count <= MAX_WEIGHT:
            return NEEDS_RULES
        if not _set_string(items[used], field, token, count):
            return NEEDS_RULES
        used += items[used].length > 0  # An empty token is written over.
    return used if used > first else NEEDS_RULES


@inlined
def _part_of_datetime(lookups: int, which: int, moment: int) -> int:
    getter = py.tuple_item(py.tuple_item(lookups, TIME_GETTERS), which)
    result = py.call(getter, moment)
    number = py.as_int(result) if result else times.NONE
    py.release(result)
    return int(number)


@kernel
def _add_time(lookups: int, items: Array, used: int, field: int, value: int) -> int:
    """Add a time's hour, if it has one, and its weekday. Gives the new number of items."""
    if py.type_of(value) == py.tuple_item(lookups, TIME_TYPE):
        hour = _part_of_datetime(lookups, HOUR, value)
        weekday = _part_of_datetime(lookups, WEEKDAY, value)
    elif _set_string(items[used], field, value, 0.0):
        hour, weekday = parts_of_text(array_at(items[used].utf8, items[used].length, np.uint8))
    elif py.type_of(value) == py.int_type() or py.type_of(value) == py.float_type():
        hour, weekday = parts_of_unix_time(as_number(lookups, value))
    else:
        return NEEDS_RULES
    texts = py.tuple_item(lookups, TIME_TEXTS)
    if hour != times.NONE:
        hour_text = py.tuple_item(py.tuple_item(texts, HOUR), hour)
        used += _set_string(items[used], field, hour_text, 0.0)
    if weekday == times.NONE:
        return NEEDS_RULES
    weekday_text = py.tuple_item(py.tuple_item(texts, WEEKDAY), weekday)
    return used + _set_string(items[used], field + 1, weekday_text, 0.0)


@inlined
def _form(lookups: int, value: int) -> int:
    """`values.form_of` for what is no string, or all forms where that is not plain to see."""
    value_type = py.type_of(value)
    if value_type == py.float_type() or value_type == py.int_type():
        return int64(form_of_number(as_number(lookups, value)))
    is_boolean = py.set_contains(py.tuple_item(lookups, BOOLEAN_TYPES), value_type) == 1
    if is_boolean or value_type == py.dict_type():
        return int64(forms.OTHER)
    number = as_number(lookups, value)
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
    return bool(has_form(utf8, doubted_forms))


@inlined
def _add_value(lookups: int, items: Array, used: int, code: int, value: int, frame: Record) -> int:
    """Add the items of one value, whose key has that code. Gives the new number of items."""
    item = items[used]
    in_list = frame.source != 0
    in_listed_object = in_list and frame.codes != 0
    place = code >> PLACE_SHIFT
    doubted_forms = (code >> KIND_BITS) & forms.ALL
    kind = code & KIND_MASK
    value_type = py.type_of(value)
    is_string = value_type == py.str_type()
    if kind == FRACTIONS:
        item.order = FIRST_LEFT_OUT + place
        item.number = as_number(lookups, value)
        is_listed_number = in_list and not in_listed_object and abs(item.number) < np.inf
        return used + 1 if is_listed_number else NEEDS_RULES
    is_averaged = kind == CONTINUOUS and in_listed_object and not doubted_forms
    if kind == NO_CODE or (in_list and kind != CATEGORICAL and not is_averaged):
        return NEEDS_RULES
    if in_list and not in_listed_object:
        doubted_forms = 0
    is_string_as_it_is = is_string and kind != CONTINUOUS  # Which is checked once it is read.
    must_check = doubted_forms != 0 and not is_string_as_it_is
    if must_check and _has_doubted_form(lookups, item, value, doubted_forms):
        return NEEDS_RULES
    if kind == CONTINUOUS:
        item.order = place
        item.number = _parsed(value) if is_string else as_number(lookups, value)
        if abs(item.number) > MAX_NUMBER:
            return NEEDS_RULES
        is_present = item.number == item.number  # NaN is missing.
        return used + int(is_present)
    if kind == TIME:
        return _add_time(lookups, items, used, place, value)
    if kind == VECTOR:  # Its numbers are checked as they are written.
        item.order = FIRST_VECTOR + place
        item.string = value
        item.number = AS_VECTOR
        item.length = 8 * (code >> LENGTH_SHIFT & LENGTH_MASK)
        return used + 1
    if value_type == py.dict_type():
        return _add_tokens(lookups, items, used, place, value)
    if value_type == py.float_type() and np.isnan(py.float_of(value)):
        return used
    if not _set_whole_number(item, place, lookups, value):
        if in_list and not is_string and as_number(lookups, value) % 1:
            return NEEDS_RULES  # One fraction gets the whole list left out.
        text = value if is_string else by_type(lookups, SPELLINGS, value)
        if not _set_string(item, place, text, 0.0):
            return NEEDS_RULES
        if is_string and _is_doubted_string(item, doubted_forms):
            return NEEDS_RULES
        if kind == TEXT and not is_plain(array_at(item.utf8, item.length, np.uint8)):
            return NEEDS_RULES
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
        return value, int64(NO_CODE), 0
    code = py.dict_item(frame.codes, key)
    node = 0
    if py.type_of(value) == py.dict_type() or py.type_of(value) == py.list_type():
        node = py.dict_item(py.tuple_item(frame.node, BELOW), key)
    return value, py.as_int(code) if code else NO_CODE, node


@inlined
def gather(lookups: int, row: int) -> tuple[Array, int]:
    """Walk the row depth first, with a frame for each object or list that is open.

    Gives the items, which have one to spare and must be freed if many, and how many are in use.
    """
    items = array_at(_new_items(), FEW_ITEMS, _ITEM)
    frames = array_at(_new_frames(), MAX_DEPTH + 1, _FRAME)
    root = frames[0]
    root.container = row
    root.position = 0
    root.node = py.tuple_item(lookups, ROOT)
    root.codes = py.tuple_item(root.node, CODES)
    root.source = 0
    used = depth = visits = 0
    while depth >= 0 and used != NEEDS_RULES:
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
        is_list = py.type_of(value) == py.list_type() and code & KIND_MASK != VECTOR
        # An object under a text feature is its map of tokens, which `_add_value` reads.
        if is_list or (is_object and code & KIND_MASK != TEXT):
            if depth == MAX_DEPTH or (is_object and not node):
                return items, NEEDS_RULES
            depth += 1
            inner = frames[depth]
            inner.container = value
            inner.position = 0
            inner.node = node
            inner.code = code
            if is_object:
                inner.codes = py.tuple_item(node, CODES)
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
            is_on_stack = len(items) == FEW_ITEMS
            address = py.reallocate(0 if is_on_stack else address_of(items), room * _ITEM_BYTES)
            if not address:
                return items, NEEDS_RULES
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
