"""The features and classes that a model has met, in the order that it met them."""

import copy
from collections.abc import Iterable
from typing import Any, NamedTuple

from streamnb.errors import InvalidRow
from streamnb.model.feature_kinds import FEATURE_KINDS
from streamnb.model.kinds import kind_of
from streamnb.model.options import Options
from streamnb.model.values import Kind, Label, as_scalar, feature_name, name_of, respelled, shown


class Feature(NamedTuple):
    """A feature that the model has met."""

    kind: Kind
    place: int
    """Its first lane, or its first field."""

    @property
    def axis(self) -> str:
        """Whether it has lanes or fields."""
        return FEATURE_KINDS[self.kind].axis

    @property
    def places(self) -> range:
        """One, or one for each part, as a time has for its hour and its weekday."""
        return range(self.place, self.place + (len(FEATURE_KINDS[self.kind].parts) or 1))


class Extent(NamedTuple):
    """How many classes, lanes and fields a schema has. It only grows, so this marks a moment."""

    classes: int
    lanes: int
    fields: int


class Schema:
    """The names that go with the kernels' numbers for classes, lanes and fields."""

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
        """The name that a row's key stands for."""
        return key if type(key) is str and key in self.features else feature_name(key)

    def kind_to_shape(self, name: str) -> Kind | None:
        """What decides whether an object is flattened."""
        feature = self.features.get(name)
        if feature:
            return feature.kind
        kind = self.options.declared_kind(name)
        is_ignored_by_default = (
            kind == self.options.default_kind == "ignore" and name not in self.options.features
        )
        if is_ignored_by_default:
            wanted = (*self.options.features, *self.features)
            if any(each.startswith(f"{name}.") for each in wanted):
                return None
        return kind

    def may_become_text(self, name: str) -> bool:
        """Whether it is a category that nobody has declared."""
        kind, place = self.features.get(name, (None, 0))
        return kind == "categorical" and bool(self.field_may_become_text[place])

    def feature_at(self, axis: str, place: int) -> str:
        """The name of the feature that has this lane or field."""
        name = self._names_on(axis)[place]
        feature = self.features.get(name)
        is_own_name = feature and feature.axis == axis and feature.places == range(place, place + 1)
        return name if is_own_name else name.rpartition(".")[0]

    def _names_on(self, axis: str) -> list[str]:
        return self.lanes if axis == "lane" else self.fields

    def kinds(self) -> dict[str, Kind]:
        """Every feature that was met or declared."""
        return self.options.features | self.learned_kinds()

    def learned_kinds(self) -> dict[str, Kind]:
        """Every feature that was met."""
        return {name: each.kind for name, each in self.features.items()}

    def add_features(self, first_values: Iterable[tuple[str, Any]]) -> None:
        """Add the features that one row brings, in an order that its keys do not affect."""
        # Shorter names first, so that the columns 0 to 10 of an array stay in order.
        for name, value in sorted(first_values, key=lambda item: (len(item[0]), item[0])):
            self.add_feature(name, self.options.declared_kind(name) or kind_of(name, value))

    def add_feature(self, name: str, kind: Kind) -> None:
        """Give it the next lane or field. Raises `InvalidRow` past the limit."""
        if name in self.features:
            raise InvalidRow(f"feature {shown(name)} is given twice")
        limit = self.options.limits.features
        if len(self.features) >= limit:
            raise InvalidRow(
                f"feature {shown(name)} is past the limit of {limit:,} features;"
                " raise limits.features if that is intended"
            )
        rules = FEATURE_KINDS[kind]
        names = self._names_on(rules.axis)
        new_names = [f"{name}.{part}" for part in rules.parts] or [name]
        self.features[name] = Feature(kind, len(names))
        names += new_names
        if rules.axis == "field":
            may_become_text = kind == "categorical" and not self.options.declared_kind(name)
            self.field_is_text += bytes([rules.is_text] * len(new_names))
            self.field_may_become_text += bytes([may_become_text] * len(new_names))

    def set_text(self, field: int, is_text: bool) -> None:
        """Make an undeclared category text, or take that back."""
        self.features[self.fields[field]] = Feature("text" if is_text else "categorical", field)
        self.field_may_become_text[field] = not is_text
        self.field_is_text[field] = is_text  # Last, as it shows that the change is complete.

    def known_spelling(self, label: Any) -> Any:
        """The label, or the model's own spelling of it, such as true for "TRUE"."""
        if type(label) is str and label in self.classes:
            return label
        text = name_of(label, "the label")
        if text in self.classes:
            return label
        named = self.options.named_labels
        usual = respelled(text)
        has_other_spellings = usual in ("true", "false") or usual.lstrip("-").isdigit()
        if text in named or not has_other_spellings:
            return label
        twins = (name for name in (*self.classes, *sorted(named)) if respelled(name) == usual)
        return next(twins, label)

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
        """The class with exactly the label's text, which is added if it is new."""
        text = name_of(label, "the label")
        if text in self.classes:
            return self.classes[text]
        label = as_scalar(label)
        allowed = self.options.allowed_labels
        if allowed and text not in allowed:
            raise InvalidRow(f"label {shown(label)} is not one of {shown(sorted(allowed))}")
        if label in self.class_by_label:
            twin = self.labels[self.class_by_label[label]]
            raise InvalidRow(f"label {label!r} cannot be told from {twin!r}; send just one of them")
        limit = self.options.limits.classes
        if len(self.labels) >= limit:
            raise InvalidRow(
                f"label {shown(label)} is past the limit of {limit:,} classes;"
                " raise limits.classes if that is intended"
            )
        self.classes[text] = self.class_by_label[label] = len(self.labels)
        self.labels.append(label)
        return len(self.labels) - 1

    def extent(self) -> Extent:
        """Its present one, to which `cut_to` can bring it back."""
        return Extent(len(self.labels), len(self.lanes), len(self.fields))

    def cut_to(self, extent: Extent) -> None:
        """Take out what came after it, even if adding that or an earlier cut was interrupted."""
        classes, lanes, fields = extent
        if len(self.labels) > classes:
            self.class_by_spelling.clear()
        del self.labels[classes:], self.lanes[lanes:]
        del self.fields[fields:], self.field_is_text[fields:], self.field_may_become_text[fields:]
        while self.features:
            latest = next(reversed(self.features.values()))
            if latest.place < len(self._names_on(latest.axis)):
                break
            self.features.popitem()
        for index in (self.classes, self.class_by_label):
            while len(index) > classes:
                index.popitem()

    def copy_to(self, extent: Extent) -> "Schema":
        """An independent copy of what it had at that extent."""
        schema = Schema(self.options)
        for name in vars(self).keys() - {"options", "class_by_spelling"}:
            setattr(schema, name, copy.copy(getattr(self, name)))
        schema.cut_to(extent)
        return schema
