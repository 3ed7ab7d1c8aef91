"""The rules for one value: when it is missing, and its text, its number or its time.

Every way into a model ends at these rules, so that a value means the same in a dict, a frame, a
file and a message. A value that breaks one raises `InvalidRow`.
"""

import contextlib
import datetime
import enum
import math
import re
import reprlib
import sys
import uuid
from collections.abc import Mapping
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias

from streamnb.errors import InvalidRow
from streamnb.model import dates, forms, times
from streamnb.model.numerals import MISSING, read_number

Kind: TypeAlias = Literal["continuous", "categorical", "text", "time", "vector", "ignore"]
Label: TypeAlias = str | bool | int | float
Row: TypeAlias = Mapping[Any, Any]

MAX_NUMBER = 1e100  # Squares must stay finite.
MAX_WEIGHT = 1e15
MAX_NAME = 1000
MAX_DEPTH = 16
"""How many objects and lists a value may lie in."""

SCALARS = frozenset({str, int, float, bool, type(None)})

ABSTAINED = -1
"""The choice, in place of a class, of a model that was not sure enough."""
NO_ANSWER = -2
"""The choice of a model that had learned nothing."""

RECENT_ROWS = 300
"""How many of the latest labels tell the weighted model the classes' present shares."""
HALF_LIVES_KEPT = 16
"""What weighs less than an average row of this age is dropped."""

# A time of day's weekday. The kernels count a field only once a row has filled it, so without this
# a new time feature could have one field in the arrays and two in the schema.
_ANY_DAY = "any day"
_BOOLEANS = "false", "true"
_WHOLE = re.compile(r"(-?[0-9]+)\.0+")
_COMPACT_TIME = re.compile(r"\d{8}T\d{4}")
_TIME_OF_DAY = re.compile(r"T([01]\d|2[0-3]):\d\d[-+:.\dZ]*")
_NO_DATE = re.compile(r"0000-00-00([T ]00:00[:.0]*Z?)?")

_repr = reprlib.Repr()
_repr.maxstring = _repr.maxother = 60
shown = _repr.repr
"""A value as an error message quotes it: escaped, and short."""


def printable(text: str) -> str:
    """Users' text made safe for a terminal or a log: control characters are spelled out."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def as_scalar(value: Any) -> Any:
    """The JSON scalar that a numpy, pandas or other one stands for. None if it is missing."""
    kind = type(value)
    if kind is str:
        return value or None
    if kind is float:
        return value if value == value else None
    if value is None or kind is int or kind is bool:
        return value
    if isinstance(value, enum.Enum):
        inner = as_scalar(value.value)
        return inner if type(inner) in SCALARS else value.name
    if isinstance(value, str):
        return str.__str__(value) or None
    if kind.__name__ in ("NAType", "NaTType"):
        return None
    numpy = sys.modules.get("numpy")  # No value can be of its types before it is imported.
    if numpy and isinstance(value, numpy.bool_):
        return bool(value)
    if numpy and isinstance(value, numpy.timedelta64):  # Which claims to be an integer.
        has_fixed_length = numpy.datetime_data(value.dtype)[0] not in ("Y", "M")
        return as_scalar(float(value / numpy.timedelta64(1, "s"))) if has_fixed_length else value
    if numpy and isinstance(value, numpy.datetime64):
        return None if numpy.isnat(value) else str(value)
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, datetime.time):
        return f"T{value.isoformat()}"
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, uuid.UUID):
        return str(value)
    is_long = isinstance(value, Decimal) and value.is_finite() and 15 <= value.adjusted() < 100
    if isinstance(value, Integral) or (is_long and value == int(value)):  # A float would round it.
        return int(value)
    if isinstance(value, Real | Decimal):
        return as_scalar(float(value))
    return value


def is_list(value: Any) -> bool:
    """Whether a value holds items and has no keys. Frames hold their lists as numpy arrays."""
    is_array = type(value).__name__ == "ndarray" and value.ndim > 0
    return isinstance(value, list | tuple | set | frozenset) or is_array


def items_of(value: Any) -> Any:
    """A list's items in a fixed order. A set's own differs from one process to the next."""
    return sorted(value, key=str) if isinstance(value, set | frozenset) else value


def respelled(text: str) -> str:
    """A spreadsheet's TRUE and 1.0 as JSON writes them. The kernels do this for categories."""
    if len(text) <= 5 and text.isascii() and text.lower() in _BOOLEANS:
        return text.lower()
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else text


def text_of(value: Any, what: str) -> str:
    """The text by which labels, categories and names compare: 1, 1.0 and "1" are one.

    `what` names the value in an error, as in "the label".
    """
    if type(value) is not bool:
        value = as_scalar(value)
    if type(value) is bool:
        return _BOOLEANS[value]
    if isinstance(value, str):
        try:
            value.encode()
        except UnicodeEncodeError:
            raise InvalidRow(f"{what} is not valid Unicode: {shown(value)}") from None
        return value
    if value is None:
        raise InvalidRow(f"{what} is missing")
    if isinstance(value, int | float):
        if abs(value) > MAX_NUMBER:
            raise InvalidRow(f"{what} is infinite or larger than {MAX_NUMBER:g}")
        return str(int(value)) if value == int(value) else repr(value)
    raise InvalidRow(f"{what} must be a string, a number or a boolean but got {shown(value)}")


def name_of(value: Any, what: str) -> str:
    """The text of a label, an id or a feature name."""
    if type(value) is int and 0 <= value < 2**63:
        return str(value)
    is_own_text = type(value) is str and value and value.isascii()
    text: str = value if is_own_text else text_of(value, what)
    if len(text) > MAX_NAME:
        raise InvalidRow(f"{what} {shown(text)} is longer than {MAX_NAME} characters")
    return text


def _key_text(key: Any) -> Any:
    """river's BagOfWords gives an n-gram as a tuple."""
    return " ".join(map(str, key)) if isinstance(key, tuple) else key


def feature_name(key: Any) -> str:
    """The name of the feature that a row's key, or a frame's column, stands for."""
    return name_of(_key_text(key), "a feature's name")


def number_of(value: Any, name: str) -> float:
    """The value of a continuous feature. NaN stands for missing."""
    value = as_scalar(value)
    if value is None:
        return math.nan
    number = _as_float(value)
    if number is None and isinstance(value, str):
        with_point = read_number(value, ".")
        with_comma = read_number(value, ",")
        number = with_comma if with_point is None else with_point
        is_ambiguous = "," in value and with_point is not None and with_comma is not None
        if is_ambiguous:
            raise InvalidRow(
                f"feature {shown(name)} got {shown(value)}, which may have decimals or thousands;"
                " send it as a number"
            )
    if number is None:
        raise InvalidRow(
            f"feature {shown(name)} is continuous but got {shown(value)};"
            " send a number or leave it out"
        )
    if abs(number) > MAX_NUMBER:
        raise InvalidRow(
            f"feature {shown(name)} got {number!r}; send a number up to {MAX_NUMBER:g} in size"
        )
    return number


def form_of(value: Any) -> int:
    """One of the `forms`."""
    value = as_scalar(value)
    if type(value) in (int, float):
        return forms.form_of_number(_as_float(value) or 0.0)
    if type(value) is not str:
        return forms.OTHER
    utf8 = value.encode(errors="replace")
    _, weekday = times.parts_of_text(utf8)
    form = forms.form_of_text(utf8) if weekday == times.NONE else forms.TIME
    if form == forms.OTHER and forms.has_digit(utf8):
        form = forms.WRITTEN
    return form | (forms.form_of_number(_as_float(value) or 0.0) & forms.SMALL)


def _as_iso(value: Any) -> str | None:
    """A time that the kernels do not read, in a way that they do."""
    if type(value) is not str:
        return (
            dates.as_iso(str(value).removesuffix(".0")) if abs(value) < 1e8 else None
        )  # As in 20270104.
    with contextlib.suppress(ValueError):
        if _COMPACT_TIME.match(value):
            return datetime.datetime.fromisoformat(value).isoformat()
    return dates.as_iso(value)


def time_parts(value: Any) -> tuple[int, int] | None:
    """The hour and the weekday of a written time or a Unix time. None if it is neither.

    A date has `times.NONE` for its hour, and a time of day like T14:05 for its weekday.
    """
    if type(value) not in (str, int, float):
        return None
    number = _as_float(value)
    if number is not None:
        hour, weekday = times.parts_of_unix_time(number)
    elif clock := _TIME_OF_DAY.fullmatch(value):
        return int(clock[1]), times.NONE
    else:
        hour, weekday = times.parts_of_text(value.encode(errors="replace"))
    if weekday == times.NONE:
        hour, weekday = times.parts_of_text((_as_iso(value) or "").encode())
    return None if weekday == times.NONE else (hour, weekday)


def _is_no_time(value: Any) -> bool:
    """Whether it is one of the ways in which databases and APIs say "never"."""
    if type(value) is not str:
        return value is None or (type(value) in SCALARS and not value)
    return value.lower() in MISSING or value in ("0", "false") or bool(_NO_DATE.fullmatch(value))


def time_of(value: Any, name: str) -> tuple[str | None, str | None]:
    """The two categories of a time feature. A date has no hour, and a time of day "any day"."""
    value = as_scalar(value)
    if _is_no_time(value):
        return None, None
    parts = time_parts(value)
    if parts is None and dates.is_unclear(value):
        raise InvalidRow(f"feature {shown(name)} got {shown(value)}, {dates.UNCLEAR}")
    if parts is None:
        raise InvalidRow(
            f"feature {shown(name)} is a time but got {shown(value)};"
            " send one like '2026-01-31T14:05:00+01:00', or a Unix time"
        )
    hour, weekday = parts
    hour_text = None if hour == times.NONE else times.HOURS[hour]
    return hour_text, _ANY_DAY if weekday == times.NONE else times.WEEKDAYS[weekday]


Strings: TypeAlias = str | list[tuple[str, float]]
"""A category or a text, or else a list's items or a map's tokens with their counts."""


def string_of(value: Any, name: str, kind: str) -> Strings | None:
    """The value of a categorical or text feature, as text. None if it is missing."""
    value = as_scalar(value)
    if value is None:
        return None
    if type(value) is list:
        items = [str(string_of(item, name, "categorical")) for item in value]
        if kind == "text":
            return " ".join(items)
        return [(item, 1.0) for item in items]
    if kind == "text" and isinstance(value, Mapping):
        # No tokens is an empty document, not a missing one.
        return sorted(_tokens_of(value, name).items()) or " "
    if kind == "text" and isinstance(value, str):
        return value
    try:
        return text_of(value, "its value")
    except InvalidRow as error:
        raise InvalidRow(f"feature {shown(name)}: {error}") from None


def _tokens_of(counts: Mapping[Any, Any], name: str) -> dict[str, float]:
    """A map's tokens as text, with their counts. Empty tokens and counts are left out."""
    tokens: dict[str, float] = {}
    for token, count in counts.items():
        if type(token) is not str or not token.isascii():
            token = text_of(_key_text(token), f"a token of feature {shown(name)}")
        if type(count) not in (int, float) or not 0 <= count <= MAX_WEIGHT:
            if as_scalar(count) is None:
                continue
            count = amount_of(count, f"the count of {shown(token)} in feature {shown(name)}")
        if count and token:
            tokens[token] = tokens.get(token, 0) + count
    return tokens


def amount_of(value: Any, what: str) -> float:
    """A row's weight or a token's count."""
    if type(value) is float and 0 <= value <= MAX_WEIGHT:
        return value
    number = _as_float(as_scalar(value))
    if number is None or not 0 <= number <= MAX_WEIGHT:
        got = shown(value if number is None else number)
        raise InvalidRow(f"{what} must be a number from 0 to {MAX_WEIGHT:g} but got {got}")
    return number


def _as_float(value: Any) -> float | None:
    if not isinstance(value, int | float | str):
        return None
    try:
        return float(value)
    except OverflowError:
        return math.inf
    except ValueError:
        return None
