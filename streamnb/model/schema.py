"""The features and classes that a model has met, in the order that it met them."""

import copy
from collections.abc import Iterable
from typing import Any, NamedTuple

from streamnb.errors import InvalidRow
from streamnb.model import times
from streamnb.model.kinds import kind_of
from streamnb.model.options import Options
from streamnb.model.values import Kind, Label, feature_name, name_of, plain, respelled, shown


class Feature(NamedTuple):
    kind: Kind
    place: int
    """Its lane among the continuous features, or its field among the others."""

    @property
    def places(self) -> range:
        """A time has a field for its hour, and the next for its weekday."""
        return range(self.place, self.place + (len(times.PARTS) if self.kind == "time" else 1))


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
        self.field_may_become_text = bytearray()
        self.labels: list[Label] = []
        self.classes: dict[str, int] = {}
        self.class_by_label: dict[Any, int] = {}
        self.class_by_spelling: dict[type, dict[Any, int]] = {}
        """Labels as they were given, by type first, because True equals 1."""

    def name_of_key(self, key: Any) -> str:
        return key if type(key) is str and key in self.features else feature_name(key)

    def kind_to_shape(self, name: str) -> Kind | None:
        """What decides whether an object is flattened."""
        if feature := self.features.get(name):
            return feature.kind
        kind = self.options.declared_kind(name)
        if kind == self.options.default_kind == "ignore" and name not in self.options.features:
            wanted = (*self.options.features, *self.features)
            return None if any(each.startswith(f"{name}.") for each in wanted) else kind
        return kind

    def may_become_text(self, name: str) -> bool:
        kind, place = self.features.get(name, (None, 0))
        return kind == "categorical" and bool(self.field_may_become_text[place])

    def feature_of_field(self, field: int) -> str:
        name = self.fields[field]
        feature = self.features.get(name)
        is_own = feature and feature.place == field and feature.kind in ("categorical", "text")
        return name if is_own else name.rpartition(".")[0]

    def kinds(self) -> dict[str, Kind]:
        """Every feature that was met or declared."""
        return self.options.features | self.learned_kinds()

    def learned_kinds(self) -> dict[str, Kind]:
        return {name: each.kind for name, each in self.features.items()}

    def add_features(self, first_values: Iterable[tuple[str, Any]]) -> None:
        """Add the features that one row brings, in an order that its keys do not affect."""
        # Shorter names first, so that the columns 0 to 10 of an array stay in order.
        for name, value in sorted(first_values, key=lambda item: (len(item[0]), item[0])):
            self.add_feature(name, self.options.declared_kind(name) or kind_of(name, value))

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
        names += [f"{name}.{part}" for part in times.PARTS] if kind == "time" else [name]
        for _ in () if kind == "continuous" else self.features[name].places:
            self.field_is_text.append(kind == "text")
            self.field_may_become_text.append(
                kind == "categorical" and not self.options.declared_kind(name)
            )

    def set_text(self, field: int, is_text: bool) -> None:
        """For an undeclared feature."""
        self.features[self.fields[field]] = Feature("text" if is_text else "categorical", field)
        self.field_is_text[field], self.field_may_become_text[field] = is_text, not is_text

    def known_spelling(self, label: Any) -> Any:
        """The label, or the model's own spelling of it, such as true for "TRUE"."""
        if type(label) is str and label in self.classes:
            return label
        text = name_of(label, "the label")
        if text not in self.classes and text not in (named := self.options.named_labels):
            usual = respelled(text)
            if usual in ("true", "false") or usual.lstrip("-").isdigit():
                twins = (
                    name for name in (*self.classes, *sorted(named)) if respelled(name) == usual
                )
                return next(twins, label)
        return label

    def class_of(self, label: Any) -> int:
        """The label's class, which is added if it is new."""
        try:
            return self.class_by_spelling[type(label)][label]
        except (KeyError, TypeError):
            pass
        found = self.add_class(self.known_spelling(label))
        self.class_by_spelling.setdefault(type(label), {})[label] = found
        return found

    def add_class(self, label: Any) -> int:
        """Unless there is one of exactly this text."""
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
        del self.fields[fields:], self.field_is_text[fields:], self.field_may_become_text[fields:]
        while self.features:
            kind, place = next(reversed(self.features.values()))
            if place < (lanes if kind == "continuous" else fields):
                break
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
