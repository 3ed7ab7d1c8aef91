"""Users' values as JSON, and Redis's flat lists as dicts."""

import json
from collections.abc import Mapping
from typing import Any

import msgspec

from streamnb.errors import InvalidRow
from streamnb.model.values import (
    MAX_DEPTH,
    SCALARS,
    as_scalar,
    feature_name,
    is_list,
    items_of,
    shown,
    text_of,
)
from streamnb.model.vectors import as_numbers

Entry = tuple[bytes, list[bytes]]
"""A stream entry: its id, and its field names and values in turn."""

Fields = dict[bytes, bytes]

_ONLY_TEXT = frozenset({str})
_UNSENDABLE = [0.5]
"""Stands for what JSON cannot carry. A worker leaves it out, and names the feature."""


def _builtin(value: Any) -> Any:
    """What msgspec should encode in place of a type that it does not know."""
    if hasattr(value, "items"):
        return dict(value.items())
    simpler = as_scalar(value)
    if simpler is value:
        raise TypeError(f"{shown(value)} is not a string, a number or a boolean")
    return simpler


encode = msgspec.json.Encoder(enc_hook=_builtin, decimal_format="number").encode


def sendable(row: Any, depth: int = 0) -> Any:
    """A row that means to a worker what it would to a local model, though JSON has its own ideas
    of bytes, dates and keys."""
    if type(row) is not dict and not hasattr(row, "items"):
        raise InvalidRow(f"a row must map feature names to values but got {shown(row)}")
    if type(row) is dict and _ONLY_TEXT.issuperset(map(type, row)):
        if SCALARS.issuperset(map(type, row.values())):
            return row
        return {
            key: each if type(each) in SCALARS else _sendable_value(each, depth)
            for key, each in row.items()
        }
    pairs = list(row.items())
    sent = {}
    for key, each in pairs:
        name = key if key == "" else feature_name(key)
        sent[name] = _sendable_value(each, depth)
    if len(sent) != len(pairs):
        raise InvalidRow(f"two keys of {shown([key for key, _ in pairs])} name the same feature")
    return sent


def _sendable_value(value: Any, depth: int) -> Any:
    if depth > MAX_DEPTH and type(value) not in SCALARS:
        return _UNSENDABLE
    if type(value) is dict or isinstance(value, Mapping):
        return sendable(value, depth + 1)
    if is_list(value):
        if numbers := as_numbers(value):  # Several times as fast, for a vector.
            return numbers
        return [
            each if type(each) in SCALARS else _sendable_value(each, depth + 1)
            for each in items_of(value)
        ]
    value = as_scalar(value)
    return value if type(value) in SCALARS else _UNSENDABLE


def dumps(message: Mapping[str, Any]) -> bytes:
    """JSON that keeps an infinity, which as null would pass for a missing value."""
    try:
        data = encode(message)
        if b"null" in data:
            builtins = msgspec.to_builtins(message, enc_hook=_builtin, str_keys=True)
            exact = json.dumps(builtins)
            if "Infinity" in exact:
                return exact.encode()
    except (TypeError, ValueError, RecursionError, OverflowError) as error:
        raise InvalidRow(f"the row cannot be sent as JSON: {error}") from None
    return data


def keyed_by_text(proba: dict[Any, float]) -> dict[str, float]:
    """Probabilities as JSON can carry them: the same dict, unless a label is not text."""
    if _ONLY_TEXT.issuperset(map(type, proba)):
        return proba
    return {text_of(label, "a label"): p for label, p in proba.items()}


def prediction_record(label: Any, proba: Any, position: str, seconds: float, row: Any) -> bytes:
    """How Redis remembers a prediction: a line with its answer and time, and one with its row."""
    given = {"label": label, "proba": keyed_by_text(proba), "position": position, "time": seconds}
    return encode(given) + b"\n" + dumps(row)


def loads(data: bytes | str) -> Any:
    """Read what `dumps` wrote."""
    try:
        return msgspec.json.decode(data)
    except ValueError:  # Slower, but it reads an infinity.
        return json.loads(data)


def within(data: bytes, limit: int, name: str) -> bytes:
    """The data, unless it is longer than the limit of this name: that raises `InvalidRow`."""
    if len(data) > limit:
        raise InvalidRow(f"its {len(data):,} bytes are past limits.{name} ({limit:,})")
    return data


def paired(flat: list[Any]) -> dict[bytes, Any]:
    """Redis's list of names and values in turn, as a dict."""
    return dict(zip(flat[::2], flat[1::2], strict=True))
