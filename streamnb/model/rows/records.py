"""A row into the record that the kernels read, under the rules of `values`."""

import itertools
import math
import struct
from typing import Any

from streamnb.errors import InvalidRow
from streamnb.model.kernels.packer import (
    IGNORED,
    Lookups,
    Node,
    Packer,
    code_of,
    code_of_fractions,
    decline,
    packers,
)
from streamnb.model.rows.shaping import FRACTIONS, Leaves, Path, as_dict, bagged, why_unusable
from streamnb.model.schema import Feature, Mark, Schema
from streamnb.model.values import Row, Strings, number_of, plain, shown, string_of, time_of
from streamnb.model.words import spaced

UNSEEN_FEATURE = "unseen feature"
BAG_OF_WORDS = (
    'the rows look like bags of words; give the model default_kind="counts",'
    ' or default_kind="continuous" if each key is a measurement'
)

Skipped = list[tuple[str, Any, str]]
"""The names and values that are not in a row's record, and why."""

_HEADER, _NUMBER, _STRING = map(struct.Struct, ("dqqqqqq", "dq", "dqq"))  # As in `layout`.
_MOST_REMEMBERED = 2**15
_ROWS_BEFORE_PACKER = 100
_rows_so_far = itertools.count(1)


class RowEncoder:
    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._bags = schema.options.default_kind == "counts"
        self._lookups = Lookups(({}, {}), {}, {}, [])
        self._remembered = 0
        self._pack: Packer = self._load_packer
        self.pack_example: Packer = decline
        """Takes a queue or a `Skipped`, a row, its label and its weight. Any thread may call it."""
        self.is_in_doubt = False
        """Set by a row with an object that would be a map, had rows that wait made it text."""

    def encode(self, row: Row, label: int, weight: float, skipped: Skipped) -> bytes:
        """The compiled packer takes a row whose keys and spellings have passed the rules before."""
        if type(row) is not dict:
            row = as_dict(row)
        record = self._pack(
            bagged(row, self.schema.options) if self._bags else row, label, weight, skipped
        )
        return record or self._by_rules(row, label, weight, skipped)

    def encode_adding(self, row: Row, label: int, weight: float) -> bytes:
        """The record of a row to learn, whose new features join the schema."""
        skipped: Skipped = []
        record = self.encode(row, label, weight, skipped)
        if new := new_features(skipped):
            schema, known = self.schema, len(self.schema.fields)
            _refuse_bag_of_words(schema, row, len(new))
            schema.add_features(new)
            # An object under such a name may now be a map, and a list may count.
            if len(schema.fields) > known or self._lookups.left_out:
                self.forget_keys()
            record = self.encode(row, label, weight, [])
        return record

    def leaves(self, row: Row) -> Leaves:
        return Leaves(as_dict(row), self.schema.kind_to_shape)

    def admit_label(self, y: Any, label: int) -> None:
        """Let `pack_example` take rows of a class that is learned."""
        if type(y) is str or type(y) in self._lookups.number_types:
            self._lookups.classes.setdefault(type(y), {})[y] = label

    def admit_no_label(self) -> None:
        """Shut `pack_example`, so that all rows come by way of the lock."""
        self._lookups.classes.clear()

    def cut_to(self, mark: Mark) -> None:
        """Take the classes and features that came after `mark` out of the schema."""
        if self.schema.mark()[1:] != mark[1:]:
            self.forget_keys()
        self.schema.cut_to(mark)

    def forget_keys(self) -> None:
        for each in self._lookups.root:
            each.clear()
        self._lookups.left_out.clear()
        self._remembered = 0

    def _load_packer(self, *_: Any) -> None:
        """Not for a program's first rows, whose answer should not wait for its compilation."""
        if next(_rows_so_far) >= _ROWS_BEFORE_PACKER:
            (pack, example), options = packers(self._lookups), self.schema.options

            def shaped_example(queue: Any, x: Row, y: Any, w: Any) -> bytes | None:
                return example(queue, bagged(as_dict(x), options), y, w)

            self._pack, self.pack_example = pack, shaped_example if self._bags else example

    def _by_rules(self, row: dict[Any, Any], label: int, weight: float, skipped: Skipped) -> bytes:
        schema, leaves, given = self.schema, Leaves(row, self.schema.kind_to_shape), 0
        numbers: dict[int, float] = {}
        strings: dict[int, Strings] = {}
        pairs = bagged(leaves.as_row(), schema.options).items() if self._bags else leaves.pairs
        for key, value in pairs:
            if value is None:
                continue
            feature = schema.features.get(name := schema.name_of_key(key))
            kind = feature.kind if feature else schema.options.declared_kind(name)
            if key not in self._lookups.root[0]:
                self._remember((key,), name)
            if kind == "ignore":
                continue
            if reason := why_unusable(value, kind):
                skipped.append((name, value, reason))
            elif feature:
                given += self._put(feature, name, value, numbers, strings)
            elif not _is_missing(value, kind, name):
                skipped.append((name, value, UNSEEN_FEATURE))
        if given > len(numbers) + len(strings):
            raise InvalidRow(f"two keys of {shown(list(row))} name the same feature")
        self.is_in_doubt = any(schema.may_become_text(name) for _, name in leaves.objects)
        if not self.is_in_doubt:
            for path, _ in leaves.objects:
                self._node_at(path)
            for path, name in leaves.names:
                self._remember(path, name)
            self._remember_fractions(leaves, {name for name, _, why in skipped if why == FRACTIONS})
        return _record(label, weight, numbers, strings)

    def _put(
        self,
        feature: Feature,
        name: str,
        value: Any,
        numbers: dict[int, float],
        strings: dict[int, Strings],
    ) -> int:
        """Gives the number of places that the value has filled."""
        if feature.kind == "continuous":
            if math.isnan(number := number_of(value, name)):
                return 0
            numbers[feature.place] = number
        elif feature.kind == "time":
            parts = zip(feature.places, time_of(value, name), strict=True)
            strings |= (filled := {place: text for place, text in parts if text})
            return len(filled)
        elif string := string_of(value, name, feature.kind):
            strings[feature.place] = string
            if type(value) is not list:
                self._remember_spelling(value, string)
            elif type(string) is list:
                for item, (text, _) in zip(value, string, strict=True):
                    self._remember_spelling(item, text)
        else:
            return 0
        return 1

    def _may_remember(self, key: Any) -> bool:
        most = 3 * len(self.schema.features) + _MOST_REMEMBERED
        if may := type(key) in (str, int) and self._remembered < most:
            self._remembered += 1
        return may

    def _node_at(self, path: Path) -> Node | None:
        node = self._lookups.root
        for key in path:
            if key not in node[1] and self._may_remember(key):
                node[1][key] = {}, {}
            if type(key) not in (str, int) or key not in node[1]:
                return None
            node = node[1][key]
        return node

    def _remember(self, path: Path, name: str) -> None:
        feature, node = self.schema.features.get(name), self._node_at(path[:-1])
        if not node or path[-1] in node[0]:
            return
        if (feature or self.schema.kind_to_shape(name) == "ignore") and self._may_remember(
            path[-1]
        ):
            node[0][path[-1]] = code_of(*feature) if feature else IGNORED

    def _remember_fractions(self, leaves: Leaves, names: set[str]) -> None:
        reports, schema = self._lookups.left_out, self.schema
        for path, name in leaves.names if names else ():
            is_new = name in names and name not in schema.features and not self._bags
            node = self._node_at(path[:-1]) if is_new else None
            if node and path[-1] not in node[0] and self._may_remember(path[-1]):
                reports.append((name, None, FRACTIONS))
                node[0][path[-1]] = code_of_fractions(len(reports) - 1)

    def _remember_spelling(self, value: Any, text: Any) -> None:
        if type(value) in self._lookups.number_types:
            spellings = self._lookups.spellings.setdefault(type(value), {})
            if len(spellings) >= _MOST_REMEMBERED:
                spellings.clear()
            spellings[value] = text


def new_features(skipped: Skipped) -> list[tuple[str, Any]]:
    return [(name, value) for name, value, reason in skipped if reason == UNSEEN_FEATURE]


def _refuse_bag_of_words(schema: Schema, row: Row, new: int) -> None:
    """Words taken for continuous features would give confident nonsense. They show as rows of
    counts or TF-IDF weights that keep bringing new keys, and lack most of the old ones."""
    values, lanes = list(as_dict(row).values()), len(schema.lanes)
    if schema.options.default_kind or new < max(3, len(values) / 2) or lanes < max(24, 3 * new):
        return
    if 10 * len(schema.fields) < lanes and all(
        type(each) in (int, float) and each > 0 for each in values
    ):
        are_counts = 2 * values.count(1) > len(values) and max(values) < 100
        if are_counts or (max(values) < 1 and math.isclose(math.hypot(*values), 1)):
            raise InvalidRow(BAG_OF_WORDS)


def _is_missing(value: Any, kind: str | None, name: str) -> bool:
    if kind == "time":
        return not any(time_of(value, name))
    return math.isnan(number_of(value, name)) if kind == "continuous" else plain(value) is None


def _record(
    label: int, weight: float, numbers: dict[int, float], strings: dict[int, Strings]
) -> bytes:
    parts, padded = [_NUMBER.pack(numbers[lane], lane) for lane in sorted(numbers)], 0
    for field, value in sorted(strings.items()):
        for text, count in [(value, 0.0)] if isinstance(value, str) else value:
            data = text.encode()
            parts.append(_STRING.pack(count, field, len(data)) + data + bytes(-len(data) % 8))
            padded += len(parts[-1]) - _STRING.size
    body = b"".join(parts)
    sizes = len(parts) - len(numbers), _HEADER.size + len(body), len(parts) + padded // 2
    return _HEADER.pack(weight, label, len(numbers), *sizes, False) + body


def unlearned(queue: bytearray) -> list[bytes]:
    """The records of a queue that the kernel has not marked."""
    records, start = [], 0
    while start < len(queue):
        weight, *_, size, _, _ = _HEADER.unpack_from(queue, start)
        records += [bytes(queue[start : start + size])] * bool(weight)
        start += size
    return records


def with_text(record: bytes, fields: set[int]) -> bytes:
    """The record as it would be had those categorical fields been text."""
    weight, label, count, *_, is_late = _HEADER.unpack_from(record)
    at = _HEADER.size + count * _NUMBER.size
    numbers = {lane: value for value, lane in _NUMBER.iter_unpack(record[_HEADER.size : at])}
    found: dict[int, list[tuple[str, float]]] = {}
    while at < len(record):
        amount, place, length = _STRING.unpack_from(record, at)
        at += _STRING.size
        found.setdefault(place, []).append((record[at : at + length].decode(), amount))
        at += length + -length % 8
    strings: dict[int, Strings] = dict(found)
    for field in found.keys() & fields:
        strings[field] = spaced(" ".join(text for text, _ in found[field])) or " "
    changed = _record(label, weight, numbers, strings)
    return as_late(changed) if is_late else changed


def as_late(record: bytes) -> bytes:
    """The record of a row whose label tells nothing about the classes' present shares."""
    *header, _ = _HEADER.unpack_from(record)
    return _HEADER.pack(*header, True) + record[_HEADER.size :]
