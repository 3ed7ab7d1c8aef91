"""A row into the record that the kernels read, under the rules of `values`."""

import itertools
import math
import struct
from typing import Any

from streamnb.errors import InvalidRow
from streamnb.model.kernels.native.packer import IGNORED, Lookups, Packer, code_of, decline, packers
from streamnb.model.rows.shaping import shaped
from streamnb.model.schema import Mark, Schema
from streamnb.model.values import Row, number_of, plain, shown, string_of

Unknown = list[tuple[str, Any]]
"""The names and values of features that the model has not met."""

_HEADER, _NUMBER, _STRING = map(struct.Struct, ("dqqqqq", "dq", "dqq"))  # As in `layout`.
_MOST_REMEMBERED = 2**15
_ROWS_BEFORE_PACKER = 100
_rows_so_far = itertools.count(1)


class RowEncoder:
    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._bags = schema.options.default_kind == "counts"
        self._lookups = Lookups({}, {}, {})
        self._pack: Packer = self._load_packer
        self.pack_example: Packer = decline
        """Takes a queue or None, a row, its label and its weight. Any thread may call it."""

    def encode(self, row: Row, label: int, weight: float, unknown: Unknown) -> bytes:
        """The compiled packer takes a row whose keys and spellings have passed the rules before."""
        if type(row) is not dict or self._bags:
            row = shaped(row, self.schema.options)
        return self._pack(row, label, weight) or self._by_rules(row, label, weight, unknown)

    def encode_adding(self, row: Row, label: int, weight: float) -> bytes:
        """The record of a row to learn, whose new features join the schema."""
        unknown: Unknown = []
        record = self.encode(row, label, weight, unknown)
        if unknown:
            self.schema.add_features(unknown)
            record = self.encode(row, label, weight, [])
        return record

    def admit_label(self, y: Any, label: int) -> None:
        """Let `pack_example` take rows of a class that is learned."""
        if type(y) is str or type(y) in self._lookups.number_types:
            self._lookups.classes.setdefault(type(y), {})[y] = label

    def admit_no_label(self) -> None:
        """Shut `pack_example`, so that all rows come by way of the lock."""
        self._lookups.classes.clear()

    def cut_to(self, mark: Mark) -> None:
        """Take the classes and features that came after `mark` out of the schema."""
        if len(self.schema.features) > mark.lanes + mark.fields:
            self._lookups.codes.clear()
        self.schema.cut_to(mark)

    def _load_packer(self, *_: Any) -> None:
        """Not for a program's first rows, whose answer should not wait for its compilation."""
        if next(_rows_so_far) >= _ROWS_BEFORE_PACKER:
            (pack, example), options = packers(self._lookups), self.schema.options

            def shaped_example(queue: Any, x: Row, y: Any, w: Any) -> bytes | None:
                return example(queue, shaped(x, options), y, w)

            self._pack, self.pack_example = pack, shaped_example if self._bags else example

    def _by_rules(self, row: Row, label: int, weight: float, unknown: Unknown) -> bytes:
        schema, given = self.schema, 0
        numbers: dict[int, float] = {}
        strings: dict[int, str | dict[str, float]] = {}
        for key, value in row.items():
            name = schema.name_of_key(key)
            if (feature := schema.features.get(name)) is None:
                if (declared := schema.options.declared_kind(name)) == "ignore":
                    self._remember_key(key, IGNORED)
                elif not _is_missing(value, declared, name):
                    unknown.append((name, value))
                continue
            self._remember_key(key, code_of(*feature))
            if feature.kind == "continuous":
                if not math.isnan(number := number_of(value, name)):
                    numbers[feature.place], given = number, given + 1
            elif string := string_of(value, name, feature.kind):
                strings[feature.place], given = string, given + 1
                self._remember_spelling(value, string)
        if given > len(numbers) + len(strings):
            raise InvalidRow(f"two keys of {shown(list(row))} name the same feature")
        return _record(label, weight, numbers, strings)

    def _remember_key(self, key: Any, code: int) -> None:
        codes = self._lookups.codes
        if (
            type(key) in (str, int)
            and len(codes) < 2 * len(self.schema.features) + _MOST_REMEMBERED
        ):
            codes[key] = code

    def _remember_spelling(self, value: Any, text: Any) -> None:
        if type(value) in self._lookups.number_types:
            spellings = self._lookups.spellings.setdefault(type(value), {})
            if len(spellings) >= _MOST_REMEMBERED:
                spellings.clear()
            spellings[value] = text


def _is_missing(value: Any, kind: str | None, name: str) -> bool:
    return math.isnan(number_of(value, name)) if kind == "continuous" else plain(value) is None


def _record(
    label: int, weight: float, numbers: dict[int, float], strings: dict[int, str | dict[str, float]]
) -> bytes:
    parts, padded = [_NUMBER.pack(numbers[lane], lane) for lane in sorted(numbers)], 0
    for field, value in sorted(strings.items()):
        for text, count in [(value, 0.0)] if isinstance(value, str) else sorted(value.items()):
            data = text.encode()
            parts.append(_STRING.pack(count, field, len(data)) + data + bytes(-len(data) % 8))
            padded += len(parts[-1]) - _STRING.size
    body = b"".join(parts)
    sizes = len(parts) - len(numbers), _HEADER.size + len(body), len(parts) + padded // 2
    return _HEADER.pack(weight, label, len(numbers), *sizes) + body
