"""The features and classes that a model has met, in the order that it met them."""

import copy
from collections.abc import Iterable
from typing import Any, NamedTuple

from streamnb.errors import InvalidRow
from streamnb.model.options import Options
from streamnb.model.values import Kind, Label, feature_name, kind_of, name_of, plain, shown


class Feature(NamedTuple):
    kind: Kind
    place: int
    """Its lane among the continuous features, or its field among the others."""


class Mark(NamedTuple):
    """How far a schema has come."""

    classes: int
    lanes: int
    fields: int


class Schema:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.features: dict[str, Feature] = {}
        self.lanes: list[str] = []
        self.fields: list[str] = []
        self.field_is_text = bytearray()
        self.labels: list[Label] = []
        self.classes: dict[str, int] = {}
        self.class_by_label: dict[Any, int] = {}
        self.class_by_spelling: dict[type, dict[Any, int]] = {}
        """Labels as they were given, by type first, because True equals 1."""

    def name_of_key(self, key: Any) -> str:
        return key if type(key) is str and key in self.features else feature_name(key)

    def kinds(self) -> dict[str, Kind]:
        """Every feature that was met or declared."""
        return self.options.features | self.learned_kinds()

    def learned_kinds(self) -> dict[str, Kind]:
        return {name: each.kind for name, each in self.features.items()}

    def add_features(self, first_values: Iterable[tuple[str, Any]]) -> None:
        """Add the features that one row brings, in an order that its keys do not affect."""
        # Shorter names first, so that the columns 0 to 10 of an array stay in order.
        for name, value in sorted(first_values, key=lambda item: (len(item[0]), item[0])):
            self.add_feature(name, self.options.declared_kind(name) or kind_of(value))

    def add_feature(self, name: str, kind: Kind) -> None:
        if name in self.features:
            raise InvalidRow(f"feature {shown(name)} is given twice")
        if len(self.features) >= (limit := self.options.limits.features):
            raise InvalidRow(
                f"feature {shown(name)} is past the limit of {limit:,} features;"
                " raise limits.features if that is intended"
            )
        names = self.lanes if kind == "continuous" else self.fields
        self.features[name] = Feature(kind, len(names))
        names.append(name)
        if kind != "continuous":
            self.field_is_text.append(kind == "text")

    def class_of(self, label: Any) -> int:
        """The label's class, which is added if it is new."""
        try:
            return self.class_by_spelling[type(label)][label]
        except (KeyError, TypeError):
            pass
        found = self._find_or_add_class(label)
        self.class_by_spelling.setdefault(type(label), {})[label] = found
        return found

    def _find_or_add_class(self, label: Any) -> int:
        text = name_of(label, "the label")
        if text in self.classes:
            return self.classes[text]
        label = plain(label)
        allowed = self.options.allowed_labels
        if allowed and text not in allowed:
            raise InvalidRow(f"label {shown(label)} is not one of {shown(sorted(allowed))}")
        if label in self.class_by_label:
            twin = self.labels[self.class_by_label[label]]
            raise InvalidRow(f"label {label!r} cannot be told from {twin!r}; send just one of them")
        if len(self.labels) >= (limit := self.options.limits.classes):
            raise InvalidRow(
                f"label {shown(label)} is past the limit of {limit:,} classes;"
                " raise limits.classes if that is intended"
            )
        self.classes[text] = self.class_by_label[label] = len(self.labels)
        self.labels.append(label)
        return len(self.labels) - 1

    def mark(self) -> Mark:
        return Mark(len(self.labels), len(self.lanes), len(self.fields))

    def cut_to(self, mark: Mark) -> None:
        """Take out what came after `mark`, even if adding it or an earlier cut was interrupted."""
        classes, lanes, fields = mark
        if len(self.labels) > classes:
            self.class_by_spelling.clear()
        del self.labels[classes:], self.lanes[lanes:]
        del self.fields[fields:], self.field_is_text[fields:]
        while len(self.features) > lanes + fields:
            self.features.popitem()
        for index in (self.classes, self.class_by_label):
            while len(index) > classes:
                index.popitem()

    def copy_to(self, mark: Mark) -> "Schema":
        schema = Schema(self.options)
        for name in vars(self).keys() - {"options", "class_by_spelling"}:
            setattr(schema, name, copy.copy(getattr(self, name)))
        schema.cut_to(mark)
        return schema
