"""The rules for a vector, such as an embedding: which values are one, and their numbers."""

import math
import re
from array import array
from typing import Any

from streamnb.errors import InvalidRow
from streamnb.model.values import MAX_NUMBER, as_scalar, shown

SHORTEST_UNDECLARED = 16
SHORTEST = 2
LONGEST = 2**14

_ITEM_TYPES = frozenset({int, float, type(None)})
_WRITTEN = re.compile(r"\[[-+\d\s.,eE]+\]|\{[-+\d\s.,eE]+\}")


def as_numbers(value: Any) -> list[Any] | None:
    """A flat list or array of numbers as a list of Python's own. None for any other value.

    A missing number keeps its place, as leaving it out would shift the rest.
    """
    if type(value).__name__ == "ndarray" and value.ndim == 1 and value.dtype.kind in "fiuO":
        value = value.tolist()
    if not isinstance(value, list | tuple):
        return None
    if _ITEM_TYPES.issuperset(map(type, value)):
        return list(value)
    if type(as_scalar(value[0])) not in _ITEM_TYPES:
        return None
    items = list(map(as_scalar, value))
    return items if _ITEM_TYPES.issuperset(map(type, items)) else None


def _listed(value: Any) -> Any:
    """A list that is written out, as in a CSV cell from pandas or PostgreSQL, or else the value."""
    if type(value) is str and _WRITTEN.fullmatch(value):
        try:
            return list(map(float, value[1:-1].replace(",", " ").split()))
        except ValueError:
            pass
    return value


def is_vector(value: Any) -> bool:
    """Whether a value shows by itself that it is one: many numbers, with a fraction among them."""
    items = _listed(value)
    if type(items) is not list or len(items) < SHORTEST_UNDECLARED:
        return False
    has_fraction = any(type(each) is float and each % 1 > 0 for each in items)
    return has_fraction and _ITEM_TYPES.issuperset(map(type, items))


def vector_of(value: Any, name: str) -> "array[float] | None":
    """The numbers of a vector feature's value. None if it is missing, or all of them are."""
    items = _listed(as_scalar(value))
    if items is None:
        return None
    what = f"feature {shown(name)}"
    if type(items) is not list or not {bool, *_ITEM_TYPES}.issuperset(map(type, items)):
        raise InvalidRow(f"{what} is a vector but got {shown(value)}; send a list of numbers")
    if all(each is None or each != each for each in items):
        return None
    if not SHORTEST <= len(items) <= LONGEST:
        raise InvalidRow(
            f"{what} is a vector, which has {SHORTEST} to {LONGEST:,} numbers,"
            f" but got {len(items):,}"
        )
    try:
        numbers = array("d", items)
    except (TypeError, OverflowError):
        numbers = array("d", [math.nan])
    if math.isnan(sum(numbers)) or max(map(abs, numbers)) > MAX_NUMBER:
        raise InvalidRow(
            f"{what} got a vector with a number that is missing, or over {MAX_NUMBER:g} in size"
        )
    return numbers


def check_length(numbers: "array[float]", length: int, name: str) -> None:
    """Raise `InvalidRow` unless a vector is as long as its feature's first."""
    if len(numbers) != length:
        raise InvalidRow(
            f"feature {shown(name)} has vectors of {length:,} numbers but got one of"
            f" {len(numbers):,}; give vectors from another source another name"
        )
