"""Dotted names: which declaration covers one, and which objects have very many keys."""

import functools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Generic, TypeVar

T = TypeVar("T")

_ANY = "[^.]*"


def lineage(name: str) -> Iterator[str]:
    """The name, and then the objects that it lies in, innermost first."""
    while name:
        yield name
        name = name.rpartition(".")[0]


def _key_pattern(key: str) -> str:
    """A `*` inside a key is itself, as in a product named `a*b`."""
    start = _ANY if key.startswith("*") else ""
    end = _ANY if key.endswith("*") and key.strip("*") else ""
    return start + re.escape(key.strip("*")) + end


def _pattern(name: str) -> re.Pattern[str]:
    first, *others = name.split(".")
    parts = [_key_pattern(first)]
    for place, key in enumerate(others, 1):
        may_be_a_list = key == "*" and place < len(others)  # Whose items have no keys.
        parts.append(rf"(?:\.{_ANY})?" if may_be_a_list else rf"\.{_key_pattern(key)}")
    return re.compile("".join(parts))


class Covering(Generic[T]):
    """Something said of features, objects and patterns.

    A `*` stands for any key, for any start or end of one, or for a list's items.

    >>> Covering({"items.*.sku": 1, "items": 2}).of("items.a7.sku.code")
    [1, 2]
    """

    def __init__(self, said: Mapping[str, T]) -> None:
        self.said = said

    @functools.cached_property
    def _patterns(self) -> list[tuple[re.Pattern[str], T]]:
        return [(_pattern(name), value) for name, value in self.said.items() if "*" in name]

    def of(self, name: str) -> list[T]:
        """All that covers a feature, the closest first."""
        found = []
        for each in lineage(name):
            if each in self.said:
                found.append(self.said[each])
            for pattern, value in self._patterns:
                if pattern.fullmatch(each):
                    found.append(value)
        return found

    def reaches_below(self, name: str) -> bool:
        """Whether anything is said of a feature inside that object."""
        keys = name.split(".")
        for each in self.said:
            theirs = each.split(".")
            pairs = zip(theirs, keys, strict=False)
            matches = (re.fullmatch(_key_pattern(their), key) for their, key in pairs)
            if len(theirs) > len(keys) and all(matches):
                return True
        return False


class Objects:
    """How many features lie in each object, and under how many keys."""

    def __init__(self) -> None:
        self.counted = 0
        self.features = Counter[str]()
        self.keys = Counter[str]()

    def count(self, names: Iterable[str]) -> None:
        """Take in more features."""
        for name in names:
            for each in lineage(name):
                if not self.features[each]:
                    self.keys[each.rpartition(".")[0]] += 1
                self.features[each] += 1
            self.counted += 1

    def around(self, name: str, fewest_keys: int) -> str | None:
        """The outermost object with at least so many keys that a feature lies in."""
        _, *parents = lineage(name)
        return next((each for each in reversed(parents) if self.keys[each] >= fewest_keys), None)
