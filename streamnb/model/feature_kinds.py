"""What each kind of feature does with a value. `kinds.py` says which kind a feature gets."""

import math
from array import array
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from streamnb.model import times
from streamnb.model.values import Strings, number_of, string_of, time_of
from streamnb.model.vectors import vector_of

Items = Sequence["float | Strings | array[float] | None"]
"""What a kind makes of one value."""


class FeatureKind(NamedTuple):
    """A kind turns each value into numbers, or else into categories or words."""

    axis: Literal["lane", "field"]
    """Where they go: numbers to lanes, and the others to fields."""
    read: Callable[[Any, str], Items]
    """From a value and the feature's name to one item for each part, or None where it is missing.
    It raises `InvalidRow` for a value that does not fit."""
    parts: tuple[str, ...] = ()
    """If it has several places, their names, which follow the feature's after a dot."""
    is_text: bool = False
    """Whether its strings are split into words."""
    takes_lists: bool = False


def _read_number(value: Any, name: str) -> tuple[float | None]:
    number = number_of(value, name)
    return (None if math.isnan(number) else number,)


def _read_category(value: Any, name: str) -> tuple[Strings | None]:
    return (string_of(value, name, "categorical") or None,)


def _read_text(value: Any, name: str) -> tuple[Strings | None]:
    return (string_of(value, name, "text") or None,)


def _read_vector(value: Any, name: str) -> Items:
    return (vector_of(value, name),)


FEATURE_KINDS = {
    "continuous": FeatureKind("lane", _read_number),
    "categorical": FeatureKind("field", _read_category, takes_lists=True),
    "text": FeatureKind("field", _read_text, is_text=True, takes_lists=True),
    "time": FeatureKind("field", time_of, parts=times.PARTS),
    "vector": FeatureKind("lane", _read_vector, takes_lists=True),
}
"""Every name of `values.Kind` but "ignore"."""
