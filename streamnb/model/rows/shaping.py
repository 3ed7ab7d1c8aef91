"""The one step that gives a row its shape: objects become dotted names, and lists flat ones."""

import contextlib
import functools
import math
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from streamnb.errors import InvalidRow
from streamnb.model import vectors
from streamnb.model.feature_kinds import FEATURE_KINDS
from streamnb.model.kinds import kind_of
from streamnb.model.numerals import MISSING, read_number
from streamnb.model.options import BAG, Options
from streamnb.model.rows.wrappers import Knows, as_object, unwrapped
from streamnb.model.values import (
    MAX_DEPTH,
    SCALARS,
    Row,
    as_scalar,
    feature_name,
    is_list,
    items_of,
    number_of,
    shown,
)

KindOf = Callable[[str], str | None]
"""The kind that a name was declared or stored with."""

Path = tuple[Any, ...]
"""The keys that lead to a value in a nested row."""


class Unusable(NamedTuple):
    """Stands for a value that is left out."""

    reason: str


FRACTIONS = "a list of fractions"

_UNLIKE_VECTORS = Unusable("a list of vectors that differ in length, or lack numbers")
_TOO_DEEP = Unusable(f"nested more than {MAX_DEPTH} deep")


def as_dict(row: Row) -> dict[Any, Any]:
    """The row as an exact dict. Another mapping, or a subclass, is read through its `items`."""
    if type(row) is dict:
        return row
    if not hasattr(row, "items"):
        raise InvalidRow(f"a row must map feature names to values but got {shown(row)}")
    return dict(row.items())


def bagged(row: dict[Any, Any], options: Options) -> dict[Any, Any]:
    """Under `default_kind="counts"`, the undeclared keys are the tokens of one feature."""
    if not options.features:
        return {BAG: row}
    declared = {key: row[key] for key in row if options.declared_kind(feature_name(key))}
    declared.pop(BAG, None)
    tokens = {key: value for key, value in row.items() if key not in declared}
    return declared | {BAG: tokens}


class _Listed(list[Any]):
    """The values that one name has within a list."""

    are_of_objects = True
    """Whether each is an object's value, as a line item's price is, and none a list's own item."""


class Leaves:
    """A row's values, each a scalar, a list of them, a text's map of tokens, or `Unusable`.

    An object or a list that is ignored stays whole.

    >>> row = {"user": {"age": 7}, "cart": [{"sku": "a", "price": 2}, {"sku": "b", "price": 5}]}
    >>> Leaves(row, {}.get, set().__contains__).as_row()
    {'user.age': 7, 'cart.sku': ['a', 'b'], 'cart.price': 3.5}
    """

    def __init__(
        self,
        row: dict[Any, Any],
        kind_of: KindOf,
        knows: Knows,
        is_leaving: Callable[[str, Any], bool] = lambda *_: False,
    ) -> None:
        self.pairs: Iterable[tuple[Any, Any]] = row.items()
        self.objects: list[tuple[Path, str]] = []
        self.names: list[tuple[Path, str]] = []
        """Which keys led to an object, and which to a name. Lists have no place in a path."""
        self.is_literal = True
        """False if its keys alone do not lead to the names, as where a wrapper was taken off."""
        if not SCALARS.issuperset(map(type, row.values())):
            self._kind_of = kind_of
            self._knows = knows
            self._is_leaving = is_leaving
            self._found: list[tuple[Any, Any]] = []
            for key, value in row.items():
                if type(value) in SCALARS:
                    self._found.append((key, value))
                else:
                    self._visit((key,), feature_name(key), value, 0, None)
            self.pairs = self._found

    def _visit(
        self,
        path: Path,
        name: str,
        value: Any,
        depth: int,
        lists: dict[str, _Listed] | None,
        is_item: bool = False,
    ) -> None:
        """Inside a list, `lists` collects the values of each name."""
        if _is_container(value) and self._kind_of(name) != "ignore":
            value = self._plainer(name, value)
            is_map = lists is None and self._kind_of(name) == "text" and _is_token_map(value)
            vector = self._as_vector(name, value)
            if vector is not None:
                value = vector
            elif _is_container(value) and not is_map:
                if depth < MAX_DEPTH:
                    self._go_into(path, name, value, depth + 1, lists)
                    return
                value = _TOO_DEEP
        self.names.append((path, name))
        if lists is None:
            self._found.append((name, value))
            return
        value = as_scalar(value)
        if value is not None:
            listed = lists.setdefault(name, _Listed())
            listed.append(value)
            listed.are_of_objects &= not is_item

    def _as_vector(self, name: str, value: Any) -> list[Any] | None:
        """A vector stays in one piece, and any other list is gone through."""
        if not is_list(value):
            return None
        is_one = self._kind_of(name) == "vector"
        may_be_one = is_one or len(value) >= vectors.SHORTEST_UNDECLARED
        numbers = vectors.as_numbers(value) if may_be_one else None
        return numbers if numbers and (is_one or vectors.is_vector(numbers)) else None

    def _plainer(self, name: str, value: Any) -> Any:
        plainer = unwrapped(name, value, self._knows)
        if is_list(plainer):
            plainer = as_object(name, plainer, self._knows) or plainer
        self.is_literal &= plainer is value
        return plainer

    def _go_into(
        self, path: Path, name: str, value: Any, depth: int, lists: dict[str, _Listed] | None
    ) -> None:
        if is_list(value):
            found: dict[str, _Listed] = {} if lists is None else lists
            for each in items_of(value):
                self._visit(path, name, each, depth, found, is_item=True)
            if lists is None:  # Only the outermost list has all the values.
                self._found += ((each, self._summed_up(each, found[each])) for each in found)
            return
        self.is_literal &= self._kind_of(name) != "text"  # The next such object may be a map.
        self.objects.append((path, name))
        for key, each in value.items():
            if each is not None:
                last = "" if key == "" else feature_name(key)
                self._visit((*path, key), feature_name(f"{name}.{last}"), each, depth, lists)

    def _summed_up(self, name: str, values: _Listed) -> Any:
        """Of a list of objects: the mean of their numbers, or the last of their times.

        Of several vectors it is their mean too.
        """
        if type(values[0]) is list:
            return _mean_vector(values)
        if not values.are_of_objects or not SCALARS.issuperset(map(type, values)):
            return list(values)
        kind = self._kind_of(name)
        if any(self._is_leaving(name, each) for each in values):
            kind = None
        telling = [each for each in values if str(each).lower() not in MISSING] or values
        kinds = {kind} if kind else {kind_of(name, each) for each in telling}
        if kinds == {"time"}:
            return telling[-1]
        if kinds == {"continuous"}:
            with contextlib.suppress(InvalidRow):
                return _mean([number_of(each, name) for each in values])
        return list(values)

    def as_row(self) -> dict[Any, Any]:
        """The leaves as a flat dict. Raises `InvalidRow` if two with a value have one name."""
        row: dict[Any, Any] = {}
        for key, value in self.pairs:
            if as_scalar(row.get(key)) is None:
                row[key] = value
            elif as_scalar(value) is not None:
                raise InvalidRow(f"feature {shown(key)} is given twice")
        return row


def _is_container(value: Any) -> bool:
    return type(value) not in SCALARS and (is_list(value) or isinstance(value, Mapping))


def _is_token_map(value: Any) -> bool:
    """Whether an object has only counts. One with sentences in it holds texts instead."""
    if not isinstance(value, Mapping):
        return False
    others = (each for each in value.values() if type(each) not in (int, float))
    return not any(_is_container(each) or _is_word(each) for each in others)


def _is_word(value: Any) -> bool:
    return isinstance(value, str) and bool(value) and read_number(value, ".") is None


def _mean(numbers: list[float]) -> float | None:
    present = [each for each in numbers if each == each]
    # Not `sum`, which rounds otherwise than the packer does from Python 3.12 on.
    return functools.reduce(operator.add, present) / len(present) if present else None


def _mean_vector(values: list[Any]) -> Any:
    try:
        return [math.fsum(numbers) / len(values) for numbers in zip(*values, strict=True)]
    except (TypeError, ValueError, OverflowError):
        return _UNLIKE_VECTORS


def why_unusable(value: Any, kind: str | None) -> str | None:
    """Why a leaf is left out of a feature of that declared kind, or of none. None if it is not."""
    if type(value) is not list:
        return value.reason if type(value) is Unusable else None
    if kind in FEATURE_KINDS and not FEATURE_KINDS[kind].takes_lists:
        return f"a list, where the feature is {kind}"
    if kind == "vector" or (kind is None and vectors.is_vector(value)):
        return None
    for item in value:
        if type(item) not in SCALARS:
            return item.reason if type(item) is Unusable else "a list of values that are no tags"
        if type(item) is float and not item.is_integer():
            return FRACTIONS
    return None
