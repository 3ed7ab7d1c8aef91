"""Objects and lists that only stand for something plainer, as databases and APIs write them.

Each function takes `knows`, which says whether a name is a feature already. A model that has
learned the wrapping as features goes on seeing them.
"""

import contextlib
import datetime
from collections.abc import Callable, Mapping
from typing import Any

from streamnb.model.values import is_list

Knows = Callable[[str], bool]

_PAIR_KEYS = {
    frozenset({key, value}): (key, value)
    for value, keys in (("value", ("id", "name", "key")), ("Value", ("Id", "Name", "Key")))
    for key in keys
}
_ANY_PAIR_KEY = frozenset().union(*_PAIR_KEYS)
_EPOCH = datetime.datetime(1970, 1, 1)


def _as_is(kind: type) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        if not (is_list(value) if kind is list else isinstance(value, kind)):
            raise ValueError
        return value

    return read


def _number(text: Any) -> int | float:
    with contextlib.suppress(ValueError):
        return int(_as_is(str)(text))
    return float(_as_is(str)(text))


def _numbers(texts: Any) -> list[int | float]:
    return list(map(_number, _as_is(list)(texts)))


def _null(value: Any) -> None:
    _as_is(bool)(value)


def _date(value: Any) -> Any:
    """ISO 8601 already, or milliseconds since 1970."""
    if isinstance(value, str):
        return value
    if isinstance(value, Mapping):
        value = _number(value.get("$numberLong"))
    return (_EPOCH + datetime.timedelta(milliseconds=value)).isoformat()


WRAPPERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("$numberInt", "$numberLong", "$numberDouble", "$numberDecimal"), _number),
    **dict.fromkeys(("$oid", "$uuid", "S"), _as_is(str)),
    "$date": _date,
    "N": _number,
    "NS": _numbers,
    "BOOL": _as_is(bool),
    "NULL": _null,
    "M": _as_is(Mapping),
    **dict.fromkeys(("L", "SS"), _as_is(list)),
}
"""MongoDB's and DynamoDB's. Each reads what is under its key, or raises if it cannot."""

WRAPPING_KEYS = frozenset({*WRAPPERS, "value", "Value"})


def unwrapped(name: str, value: Any, knows: Knows) -> Any:
    """What an object of one key such as `$numberInt` stands for. Any other value stays."""
    if not isinstance(value, Mapping) or WRAPPERS.keys().isdisjoint(value):
        return value
    keys = [key for key, each in value.items() if each is not None]
    if len(keys) != 1 or keys[0] not in WRAPPERS or knows(f"{name}.{keys[0]}"):
        return value
    try:
        return WRAPPERS[keys[0]](value[keys[0]])
    except (ValueError, TypeError, OverflowError):
        return value


def _pair_keys(item: Any) -> tuple[str, str] | None:
    """The keys of an item's name and value. In a frame it also has its neighbours', as nulls."""
    if not isinstance(item, Mapping) or not _ANY_PAIR_KEY.issuperset(item):
        return None
    filled = frozenset(key for key, each in item.items() if each is not None)
    return _PAIR_KEYS.get(frozenset(item)) or _PAIR_KEYS.get(filled)


def as_object(name: str, items: Any, knows: Knows) -> dict[Any, Any] | None:
    """A list of `{"id": 11, "value": "x"}` and the like as `{11: "x"}`. None for any other list."""
    found: dict[Any, list[Any]] = {}
    for item in items:
        keys = _pair_keys(item)
        if not keys or type(item[keys[0]]) not in (str, int):
            return None
        if not found and any(knows(f"{name}.{each}") for each in keys):
            return None
        found.setdefault(item[keys[0]], []).append(item[keys[1]])
    return {key: each[0] if len(each) == 1 else each for key, each in found.items()} or None
