"""What the rules in Python have told the compiled packer about keys, spellings and labels."""

import datetime
import operator
from typing import Any, NamedTuple

import numpy as np

from streamnb.model import forms, times, vectors
from streamnb.model.values import Kind

# A key's code has its kind in the lowest bits, then the forms of the values that must go by the
# rules, and then its lane or field. A vector's has its length between those two.
CONTINUOUS, CATEGORICAL, TEXT, TIME, IGNORED, NO_CODE, FRACTIONS, VECTOR = range(8)
KIND_BITS = 3
KIND_MASK = 2**KIND_BITS - 1
LENGTH_SHIFT = KIND_BITS + forms.BITS
LENGTH_MASK = (1 << vectors.LONGEST.bit_length()) - 1
PLACE_SHIFT = LENGTH_SHIFT + LENGTH_MASK.bit_length()
_KINDS = {
    "continuous": CONTINUOUS,
    "categorical": CATEGORICAL,
    "text": TEXT,
    "time": TIME,
    "vector": VECTOR,
}

_NUMPY_NUMBERS = (np.dtype(code).type for code in np.typecodes["AllInteger"] + "efd?")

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
    array_types: tuple[Any, ...] = np.ndarray, *map(np.dtype, (np.float64, np.float32, np.int8))


# Compiled code sees only a tuple, so it reaches each field by its position.
ROOT = Lookups._fields.index("root")
SPELLINGS = Lookups._fields.index("spellings")
CLASSES = Lookups._fields.index("classes")
REPORTS = Lookups._fields.index("left_out")
NUMBER_TYPES = Lookups._fields.index("number_types")
TIME_TEXTS = Lookups._fields.index("time_texts")
TIME_GETTERS = Lookups._fields.index("time_getters")
TIME_TYPE = Lookups._fields.index("time_type")
BOOLEAN_TYPES = Lookups._fields.index("boolean_types")
ARRAY_TYPES = Lookups._fields.index("array_types")
CODES, BELOW = range(2)  # In a `Node`.
HOUR, WEEKDAY = range(2)  # In `time_texts` and `time_getters`.
NDARRAY, FLOAT64, FLOAT32, INT8 = range(4)  # In `array_types`.


def code_of(kind: Kind, place: int, doubted_forms: int, length: int = 0) -> int:
    """The code of a key that names the feature with this kind, and this lane or field."""
    place_and_length = (place << PLACE_SHIFT) + (length << LENGTH_SHIFT)
    return place_and_length + (doubted_forms << KIND_BITS) + _KINDS[kind]


def code_of_fractions(report: int) -> int:
    """The code of a key whose list of fractions is left out, as `left_out[report]` says."""
    return (report << PLACE_SHIFT) + FRACTIONS
