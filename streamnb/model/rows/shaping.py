"""The one step that gives a row its shape: objects become dotted names, and lists flat ones."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from streamnb.errors import InvalidRow
from streamnb.model.feature_kinds import FEATURE_KINDS
from streamnb.model.options import BAG, Options
from streamnb.model.values import (
    MAX_DEPTH,
    SCALARS,
    Row,
    as_scalar,
    feature_name,
    is_list,
    items_of,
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


class Leaves:
    """A row's values, each a scalar, a list of them, a text's map of tokens, or `Unusable`.

    >>> Leaves({"user": {"age": 7}, "cart": [{"sku": "a"}, {"sku": "b"}]}, {}.get).as_row()
    {'user.age': 7, 'cart.sku': ['a', 'b']}
    """

    def __init__(self, row: dict[Any, Any], kind_of: KindOf) -> None:
        self.pairs: Iterable[tuple[Any, Any]] = row.items()
        self.objects: list[tuple[Path, str]] = []
        self.names: list[tuple[Path, str]] = []
        """Which keys led to an object, and which to a name. Lists have no place in a path."""
        if not SCALARS.issuperset(map(type, row.values())):
            self._kind_of = kind_of
            self._found: list[tuple[Any, Any]] = []
            for key, value in row.items():
                if type(value) in SCALARS:
                    self._found.append((key, value))
                else:
                    self._visit((key,), feature_name(key), value, 0, None)
            self.pairs = self._found

    def _visit(
        self, path: Path, name: str, value: Any, depth: int, lists: dict[str, list[Any]] | None
    ) -> None:
        """Inside a list, `lists` collects the values of each name."""
        if type(value) not in SCALARS and (is_list(value) or isinstance(value, Mapping)):
            kind = self._kind_of(name)
            is_object = not is_list(value)
            stays_whole = kind == "ignore" or (is_object and kind == "text")
            if stays_whole:
                pass
            elif depth == MAX_DEPTH:
                value = _TOO_DEEP
            elif is_object:
                self.objects.append((path, name))
                for key, each in value.items():
                    if each is not None:
                        last = "" if key == "" else feature_name(key)
                        dotted = feature_name(f"{name}.{last}")
                        self._visit((*path, key), dotted, each, depth + 1, lists)
                return
            else:
                items: dict[str, list[Any]] = {} if lists is None else lists
                for each in items_of(value):
                    self._visit(path, name, each, depth + 1, items)
                if lists is None:  # Only the outermost list has all the values.
                    self._found += items.items()
                return
        self.names.append((path, name))
        if lists is None:
            self._found.append((name, value))
            return
        value = as_scalar(value)
        if value is not None:
            lists.setdefault(name, []).append(value)

    def as_row(self) -> dict[Any, Any]:
        """The leaves as a flat dict. Raises `InvalidRow` if two with a value have one name."""
        row: dict[Any, Any] = {}
        for key, value in self.pairs:
            if as_scalar(row.get(key)) is None:
                row[key] = value
            elif as_scalar(value) is not None:
                raise InvalidRow(f"feature {shown(key)} is given twice")
        return row


def why_unusable(value: Any, kind: str | None) -> str | None:
    """Why a leaf is left out of a feature of that kind, or of a new one. None if it is not."""
    if type(value) is not list:
        return value.reason if type(value) is Unusable else None
    if kind in FEATURE_KINDS and not FEATURE_KINDS[kind].takes_lists:
        return f"a list, where the feature is {kind}"
    for item in value:
        if type(item) not in SCALARS:
            return item.reason if type(item) is Unusable else "a list of values that are no tags"
        if type(item) is float and not item.is_integer():
            return FRACTIONS
    return None
