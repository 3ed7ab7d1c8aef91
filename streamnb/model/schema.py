"""The features and classes that a model has met, in the order that it met them."""

import copy
import itertools
import math
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from streamnb.errors import InvalidRow
from streamnb.model import forms, vectors
from streamnb.model.feature_kinds import FEATURE_KINDS
from streamnb.model.kinds import kind_of, kind_of_leaving, leaving_forms
from streamnb.model.names import Objects
from streamnb.model.options import Options
from streamnb.model.values import (
    Kind,
    Label,
    as_scalar,
    feature_name,
    form_of,
    name_of,
    respelled,
    shown,
)

MANY_KEYS = 200
"""An object with so many may be keyed by ids."""


class Feature(NamedTuple):
    """A feature that the model has met, or one *member* of a feature whose values are of mixed
    kinds. Its first member gives it its kind."""

    kind: Kind
    place: int
    """Its first lane, or its first field."""
    leaving: int = 0
    """The `forms` of the values that it leaves to another member, though they would fit."""
    length: int = 0
    """A vector's numbers, each of which has a lane."""

    @property
    def axis(self) -> str:
        """Whether it has lanes or fields."""
        return FEATURE_KINDS[self.kind].axis

    @property
    def places(self) -> range:
        """One, or one for each of a vector's numbers, or for a time's hour and its weekday."""
        count = self.length or len(FEATURE_KINDS[self.kind].parts) or 1
        return range(self.place, self.place + count)

    def leaves(self, value: Any) -> bool:
        """Whether it leaves that value to another member."""
        return bool(self.leaving and form_of(value) & self.leaving)


def family_of(kind: Kind) -> Kind:
    """A feature has one member at most of each. A category may become text."""
    return "categorical" if kind == "text" else kind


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
        """Each one's first member."""
        self.members: dict[tuple[str, Kind], Feature] = {}
        """All of them, by the feature's name and their family."""
        self.lanes: list[str] = []
        self.fields: list[str] = []
        self.field_is_text = bytearray()
        self.field_may_become_text = bytearray()
        self.labels: list[Label] = []
        self.classes: dict[str, int] = {}
        self.class_by_label: dict[Any, int] = {}
        self.class_by_spelling: dict[type, dict[Any, int]] = {}
        """Labels as they were given, by type first, because True equals 1."""
        self._objects = Objects()
        self._first_vector_lane = math.inf

    def name_of_key(self, key: Any) -> str:
        """The name that a row's key stands for."""
        return key if type(key) is str and key in self.features else feature_name(key)

    def kind_to_shape(self, name: str) -> Kind | None:
        """What decides whether an object is flattened."""
        feature = self.features.get(name)
        if feature:
            return feature.kind
        kind = self.options.declared_kind(name)
        declarations = self.options.declarations
        is_ignored_by_default = kind == self.options.default_kind == "ignore" and (
            not declarations.of(name)
        )
        if is_ignored_by_default:
            holds_feature = any(each.startswith(f"{name}.") for each in self.features)
            if holds_feature or declarations.reaches_below(name):
                return None
        return kind

    def knows(self, name: str) -> bool:
        """Whether a feature of just this name was met or declared."""
        return name in self.features or name in self.options.features

    def member(self, name: str, kind: Kind) -> Feature | None:
        """The member of a feature that counts its values of that kind."""
        return self.members.get((name, family_of(kind)))

    def mixed(self) -> dict[str, list[Kind]]:
        """The kinds of each undeclared feature that has had values of several."""
        mixed: dict[str, list[Kind]] = {}
        if len(self.members) > len(self.features):
            for (name, _), member in self.members.items():
                first = self.features[name]
                if member is not first and not self.options.declared_kind(name):
                    mixed.setdefault(name, [first.kind]).append(member.kind)
        return mixed

    def may_become_text(self, name: str) -> bool:
        """Whether it has categories that nobody has declared."""
        member = self.member(name, "categorical")
        return member is not None and bool(self.field_may_become_text[member.place])

    @property
    def objects(self) -> Objects:
        """The features by the objects that they lie in, which is worked out only when asked for."""
        objects = self._objects
        self._objects = Objects()  # An interrupt must not leave it half counted.
        uncounted = len(self.features) - objects.counted
        objects.count(itertools.islice(reversed(self.features), uncounted))
        self._objects = objects
        return objects

    def crowded_out(self, name: str) -> str | None:
        """If there is no room for a new feature, the name or the pattern to report it under.

        An object that is keyed by ids gets half of the room, and leaves the rest to the others.
        """
        limit = self.options.limits.features
        if 2 * len(self.features) < limit or name in self.features:
            return None
        crowd = self.objects.around(name, MANY_KEYS)
        if crowd and 2 * self.objects.features[crowd] >= limit:
            return f"{crowd}.*"
        if len(self.features) < limit:
            return None
        return f"{crowd}.*" if crowd else name

    def feature_at(self, axis: str, place: int) -> str:
        """The name of the feature that has this lane or field."""
        name = self._names_on(axis)[place]
        member = self.member(name, "categorical")
        is_own_name = axis == "lane" or (member and member.place == place)
        return name if is_own_name else name.rpartition(".")[0]

    def _names_on(self, axis: str) -> list[str]:
        return self.lanes if axis == "lane" else self.fields

    def number_lanes(self) -> list[int]:
        """Those of the continuous features. The others are vectors'."""
        return [each.place for each in self.members.values() if each.kind == "continuous"]

    def has_vectors(self) -> bool:
        """Whether any feature is one."""
        return self._first_vector_lane < len(self.lanes)

    def kinds(self) -> dict[str, Kind]:
        """Every feature that was met or declared."""
        return self.options.features | self.learned_kinds()

    def learned_kinds(self) -> dict[str, Kind]:
        """Every feature that was met."""
        return {name: each.kind for name, each in self.features.items()}

    def is_leaving(self, name: str, value: Any) -> bool:
        """Whether a feature's first member leaves that value to another."""
        feature = self.features.get(name)
        return feature is not None and feature.leaves(value)

    def reads_dates(self, name: str) -> bool:
        """Whether a written date under that name is a time, and not a category."""
        feature = self.features.get(name)
        if feature and feature.leaving & forms.WRITTEN:
            return True
        kind = feature.kind if feature else self.options.declared_kind(name)
        return kind not in ("categorical", "text")

    def kind_of_misfit(self, name: str, value: Any) -> Kind:
        """The kind that counts a value which its feature's first member does not."""
        if self.is_leaving(name, value):
            return kind_of_leaving(name, value)
        return kind_of(name, value)

    def add_features(self, first_values: Iterable[tuple[str, Any]], coded: Collection[str]) -> None:
        """Add the members that one row brings, in an order that its keys do not affect.

        The `coded` ones have come as a frame's categories.
        """
        # Shorter names first, so that the columns 0 to 10 of an array stay in order.
        for name, value in sorted(first_values, key=lambda item: (len(item[0]), item[0])):
            declared = self.options.declared_kind(name)
            if self.crowded_out(name):
                continue
            leaving = 0
            if declared:
                kind = declared
            elif name in self.features:
                kind = self.kind_of_misfit(name, value)
            else:
                kind = "categorical" if name in coded else kind_of(name, value)
                leaving = leaving_forms(name, kind, value)
            numbers = vectors.vector_of(value, name) if kind == "vector" else None
            self.add_feature(name, kind, leaving, len(numbers or ()))

    def add_feature(self, name: str, kind: Kind, leaving: int = 0, length: int = 0) -> None:
        """Give a member the next lane or field. Raises `InvalidRow` past the limit."""
        if self.member(name, kind):
            raise InvalidRow(f"feature {shown(name)} is given twice")
        limit = self.options.limits.features
        if len(self.features) >= limit and name not in self.features:
            raise InvalidRow(
                f"feature {shown(name)} is past the limit of {limit:,} features;"
                " raise limits.features if that is intended"
            )
        rules = FEATURE_KINDS[kind]
        names = self._names_on(rules.axis)
        new_names = [f"{name}.{part}" for part in rules.parts] or [name] * (length or 1)
        declared = self.options.declared_kind(name)
        member = Feature(kind, len(names), 0 if declared else leaving & forms.ALL, length)
        if length:
            self._first_vector_lane = min(self._first_vector_lane, member.place)
        self.members[name, family_of(kind)] = member
        self.features.setdefault(name, member)
        names += new_names
        if rules.axis == "field":
            may_become_text = kind == "categorical" and not declared
            self.field_is_text += bytes([rules.is_text] * len(new_names))
            self.field_may_become_text += bytes([may_become_text] * len(new_names))

    def set_text(self, field: int, is_text: bool) -> None:
        """Make an undeclared category text, or take that back."""
        name = self.fields[field]
        member = self.members[name, "categorical"]._replace(
            kind="text" if is_text else "categorical"
        )
        self.members[name, "categorical"] = member
        if family_of(self.features[name].kind) == "categorical":
            self.features[name] = member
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
        if lanes <= self._first_vector_lane:
            self._first_vector_lane = math.inf
        del self.labels[classes:], self.lanes[lanes:]
        del self.fields[fields:], self.field_is_text[fields:], self.field_may_become_text[fields:]
        for features in (self.features, self.members):
            while features:
                latest = next(reversed(features.values()))
                if latest.place < len(self._names_on(latest.axis)):
                    break
                self._objects = Objects()
                features.popitem()
        for index in (self.classes, self.class_by_label):
            while len(index) > classes:
                index.popitem()

    def copy_to(self, extent: Extent) -> "Schema":
        """An independent copy of what it had at that extent."""
        schema = Schema(self.options)
        for name in vars(self).keys() - {"options", "class_by_spelling", "_objects"}:
            setattr(schema, name, copy.copy(getattr(self, name)))
        schema.cut_to(extent)
        return schema
