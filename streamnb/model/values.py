"""The rules for one value: when it is missing, its text, its number and the kind it suggests."""

import math
import reprlib
import sys
from collections.abc import Mapping
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias

from streamnb.errors import InvalidRow
from streamnb.model.words import is_sentence, spaced

Kind: TypeAlias = Literal["continuous", "categorical", "text", "ignore"]
Label: TypeAlias = str | bool | int | float
Row: TypeAlias = Mapping[Any, Any]

MAX_NUMBER = 1e100  # Squares must stay finite.
MAX_WEIGHT = 1e15
MAX_NAME = 1000

ABSTAINED, NO_ANSWER = -1, -2
"""Choices that are no class: the model was not sure enough, or had learned nothing."""

HALF_LIVES_KEPT = 16
"""What weighs less than an average row of this age is dropped."""

_BOOLEANS = "false", "true"

_repr = reprlib.Repr()
_repr.maxstring = _repr.maxother = 60
shown = _repr.repr
"""A value as an error message quotes it: escaped, and short."""


def printable(text: str) -> str:
    """Users' text made safe for a terminal or a log: control characters are spelled out."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def plain(value: Any) -> Any:
    """The Python scalar that a numpy, pandas or decimal one stands for. None if it is missing."""
    kind = type(value)
    if kind is str:
        return value or None
    if kind is float:
        return value if value == value else None
    if value is None or kind is int or kind is bool:
        return value
    if isinstance(value, str):
        return str.__str__(value) or None
    if kind.__name__ in ("NAType", "NaTType"):
        return None
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.bool_):
        return bool(value)
    if numpy and isinstance(value, numpy.timedelta64):  # Which claims to be an integer.
        return value
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real | Decimal):
        return plain(float(value))
    return value


def text_of(value: Any, what: str) -> str:
    """The text by which labels, categories and names compare: 1, 1.0 and "1" are one."""
    value = value if type(value) is bool else plain(value)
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
    text = text_of(value, what)
    if len(text) > MAX_NAME:
        raise InvalidRow(f"{what} {shown(text)} is longer than {MAX_NAME} characters")
    return text


def _key_text(key: Any) -> Any:
    """river's BagOfWords gives an n-gram as a tuple."""
    return " ".join(map(str, key)) if isinstance(key, tuple) else key


def feature_name(key: Any) -> str:
    return name_of(_key_text(key), "a feature's name")


def number_of(value: Any, name: str) -> float:
    """The value of a continuous feature. NaN stands for missing."""
    value = plain(value)
    if value is None:
        return math.nan
    number = _as_float(value)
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


def string_of(value: Any, name: str, kind: str) -> str | dict[str, float] | None:
    """The value of a categorical or text feature as the kernel takes it. None if it is missing."""
    value = plain(value)
    if value is None:
        return None
    if kind == "text" and isinstance(value, Mapping):
        return _tokens_of(value, name) or " "  # No tokens is an empty document, not a missing one.
    if kind == "text" and isinstance(value, str):
        return spaced(value)
    try:
        return text_of(value, "its value")
    except InvalidRow as error:
        raise InvalidRow(f"feature {shown(name)}: {error}") from None


def _tokens_of(counts: Mapping[Any, Any], name: str) -> dict[str, float]:
    tokens: dict[str, float] = {}
    for token, count in counts.items():
        if type(token) is not str or not token.isascii():
            token = text_of(_key_text(token), f"a token of feature {shown(name)}")
        if type(count) not in (int, float) or not 0 <= count <= MAX_WEIGHT:
            if plain(count) is None:
                continue
            count = amount_of(count, f"the count of {shown(token)} in feature {shown(name)}")
        if count and token:
            tokens[token] = tokens.get(token, 0) + count
    return tokens


def amount_of(value: Any, what: str) -> float:
    """A row's weight or a token's count."""
    if type(value) is float and 0 <= value <= MAX_WEIGHT:
        return value
    number = _as_float(plain(value))
    if number is None or not 0 <= number <= MAX_WEIGHT:
        got = shown(value if number is None else number)
        raise InvalidRow(f"{what} must be a number from 0 to {MAX_WEIGHT:g} but got {got}")
    return number


def kind_of(value: Any) -> Kind:
    """The kind that an undeclared feature takes from its first value."""
    value = plain(value)
    if isinstance(value, Mapping) or (isinstance(value, str) and is_sentence(value)):
        return "text"
    return "continuous" if type(value) in (int, float) else "categorical"


def _as_float(value: Any) -> float | None:
    if not isinstance(value, int | float | str):
        return None
    try:
        return float(value)
    except OverflowError:
        return math.inf
    except ValueError:
        return None
