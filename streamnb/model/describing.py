"""What a model has learned, feature by feature."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamnb.errors import InvalidConfig
from streamnb.model.arrays import Arrays, Counters
from streamnb.model.kernels.layout import MOMENT_NAMES
from streamnb.model.schema import Schema
from streamnb.model.tokens import PIECE
from streamnb.model.values import Kind, Label, printable, respelled, shown
from streamnb.native.arrays import Array

_N, _MEAN = map(MOMENT_NAMES.index, ("n", "mean"))
_FEW_VALUES = 50
_MOST_SHOWN = 30


def listed(texts: list[str]) -> str:
    """With commas between them, and cut short if there are many."""
    more = len(texts) - _MOST_SHOWN
    return ", ".join(texts[:_MOST_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


@dataclass(frozen=True)
class Moments:
    """A continuous feature in one class."""

    weight: float
    mean: float
    variance: float


@dataclass(frozen=True)
class Telling:
    """A category or a word that points to one class."""

    feature: str
    value: str
    label: Label
    """The class that it points to."""
    log_odds: float
    """How much likelier the value is in that class than in the others."""
    weight: float


class FeatureProfile(NamedTuple):
    """What a feature was like over all classes. What cannot be told is None."""

    kind: Kind
    per_row: float
    """How many values or words a row had."""
    missing: float | None
    mean: float = 0.0
    sd: float = 0.0
    unseen: float | None = None
    """How often a row is expected to bring a new value: the share seen once (Good, 1953)."""
    shares: dict[str, float] | None = None
    """Of a few categories."""


class Profile(NamedTuple):
    """What the learned rows were like."""

    class_shares: dict[str, float]
    features: dict[str, FeatureProfile]


class _Fields:
    """What the profiles of all fields need, worked out once."""

    def __init__(self, arrays: Arrays, weight: float, count: int) -> None:
        fields = arrays["value_fields"]
        rows = Counters.of(arrays).faded_rows or arrays["class_rows"].sum()
        self.weight = weight
        self.one_row = 1.5 * weight / max(rows, 1)
        """A value with less weight than this was seen once."""
        self.counts = arrays["counts"].sum(axis=1)
        self.seen_once = np.bincount(fields, self.counts * (self.counts < self.one_row), count)
        self._by_field = np.argsort(fields, kind="stable")
        self._starts = np.searchsorted(fields[self._by_field], np.arange(count + 1))

    def slots_of(self, field: int) -> Array:
        return self._by_field[self._starts[field] : self._starts[field + 1]]


class Description:
    """A model's statistics at one moment, which `NaiveBayes.describe` gives.

    Printing it, or showing it in a notebook, lists the classes and the features.

    Examples
    --------
    >>> from streamnb import NaiveBayes
    >>> model = NaiveBayes()
    >>> model.learn_many([{"size": 1, "colour": "red"}, {"size": 3}], ["small", "small"])
    >>> model.describe().moments("size")
    {'small': Moments(weight=2.0, mean=2.0, variance=1.0)}
    >>> model.describe()
    2 rows; classes: small (2)
    size    continuous   mean 2, sd 1
    colour  categorical  distinct values: 1
    """

    def __init__(self, schema: Schema, arrays: Arrays) -> None:
        self.schema = schema
        self.arrays = arrays
        self.scale = Counters.of(arrays).scale
        self._ends = np.cumsum(self.arrays["value_lengths"])

    def __repr__(self) -> str:
        counters = Counters.of(self.arrays)
        weights = self._by_label(
            list(self.arrays["class_weights"] / self.scale), self.arrays["class_weights"] > 0
        )
        classes = [f"{label} ({weight:,.6g})" for label, weight in weights.items()]
        rows = counters.rows - counters.unlearned
        lines = [f"{rows:,.0f} rows; classes: {listed(classes) or 'none'}"]
        names = list(self.schema.features)[:_MOST_SHOWN]
        width = max(map(len, names), default=0)
        distinct = self.distinct()
        for name in names:
            kind = self.schema.features[name].kind
            lines.append(f"{name:{width}}  {kind:11}  {self._about(name, distinct)}")
        if len(self.schema.features) > len(names):
            lines.append(f"and {len(self.schema.features) - len(names):,} more features")
        return "\n".join(printable(line.rstrip()) for line in lines)

    def _about(self, name: str, distinct: dict[str, int]) -> str:
        if length := self.schema.features[name].length:
            return f"{length:,} numbers"
        if self.schema.features[name].axis == "lane":
            profile = self._number_profile(name, 1.0)
            return f"mean {profile.mean:,.4g}, sd {profile.sd:,.4g}"
        return f"distinct values: {distinct[name]:,}" if name in distinct else ""

    def _by_label(self, values: list[Any], present: Array) -> dict[Label, Any]:
        return dict(itertools.compress(zip(self.schema.labels, values, strict=True), present))

    def _value(self, slot: int) -> str:
        start = self._ends[slot] - self.arrays["value_lengths"][slot]
        return (
            self.arrays["value_text"][start : self._ends[slot]].tobytes().decode(errors="replace")
        )

    def _welford(self, feature: str) -> list[Array]:
        member = self.schema.member(feature, "continuous")
        if not member:
            kind = self.schema.features[feature].kind
            other = "means" if kind == "vector" else "counts"
            raise InvalidConfig(f"feature {shown(feature)} is {kind}, and has `{other}` instead")
        lane = self.arrays["moments"][member.place]
        return [lane[:, MOMENT_NAMES.index(name)] for name in ("n", "mean", "m2")]

    def moments(self, feature: str) -> dict[Label, Moments]:
        """A continuous feature's statistics in each class that has seen it."""
        n, mean, m2 = self._welford(feature)
        divisor = n - self.schema.options.ddof * self.scale
        variance = np.divide(m2, divisor, out=np.zeros_like(m2), where=divisor > 0)
        rows = np.column_stack([n / self.scale, mean, variance]).tolist()
        return self._by_label([Moments(*row) for row in rows], n > 0)

    def means(self, feature: str) -> dict[Label, Array]:
        """A vector feature's mean in each class that has seen it."""
        member = self.schema.member(feature, "vector")
        if not member:
            raise InvalidConfig(f"{shown(feature)} is no feature with vectors")
        lanes = self.arrays["moments"][member.place : member.places.stop]
        return self._by_label(list(lanes[:, :, _MEAN].T), lanes[0, :, _N] > 0)

    def counts(self, feature: str) -> dict[str, dict[Label, float]]:
        """Each category's or word's weight in each class that has seen it."""
        if feature not in self.schema.fields:
            raise InvalidConfig(f"{shown(feature)} is no feature with categories or words")
        slots = np.flatnonzero(self.arrays["value_fields"] == self.schema.fields.index(feature))
        counts = self.arrays["counts"][slots] / self.scale
        return {
            self._value(slot): self._by_label(row.tolist(), row > 0)
            for slot, row in zip(slots.tolist(), counts, strict=True)
        }

    def distinct(self) -> dict[str, int]:
        """How many different categories or words each feature has."""
        counts = np.bincount(self.arrays["value_fields"], minlength=len(self.schema.fields))
        return dict(zip(self.schema.fields, counts.tolist(), strict=True))

    def profile(self) -> Profile:
        """What the learned rows were like, for telling whether new ones look different."""
        arrays = self.arrays
        weight = float(arrays["class_weights"].sum() or 1)
        fields = _Fields(arrays, weight, len(self.schema.fields))
        features = {}
        for name, feature in self.schema.features.items():
            if feature.length:
                per_row = float(arrays["moments"][feature.place, :, _N].sum() / weight)
                features[name] = FeatureProfile("vector", per_row, max(1 - per_row, 0.0))
            elif feature.axis == "lane":
                features[name] = self._number_profile(name, weight)
            else:
                features[name] = self._field_profile(feature.kind, feature.places[-1], fields)
        shares = (arrays["class_weights"] / weight).tolist()
        return Profile(dict(zip(self.schema.classes, shares, strict=True)), features)

    def _number_profile(self, name: str, weight: float) -> FeatureProfile:
        n, means, m2 = self._welford(name)
        mean = float(n @ means / (n.sum() or 1))
        sd = float(np.sqrt((m2.sum() + n @ (means - mean) ** 2) / (n.sum() or 1)))
        per_row = float(n.sum() / weight)
        return FeatureProfile(
            self.schema.features[name].kind, per_row, max(1 - per_row, 0.0), mean, sd
        )

    def _field_profile(self, kind: Kind, field: int, fields: "_Fields") -> FeatureProfile:
        total = float(self.arrays["totals"][field].sum())
        per_row = total / fields.weight
        # Lists and texts have many values to a row, which hides how many rows had none.
        has_many = kind == "text" or per_row > 1 + 1e-9
        profile = FeatureProfile(kind, per_row, None if has_many else max(1 - per_row, 0.0))
        if kind != "categorical" or not total:
            return profile
        slots = fields.slots_of(field)
        few = slots if len(slots) <= _FEW_VALUES else slots[:0]
        shares = {respelled(self._value(slot)): float(fields.counts[slot] / total) for slot in few}
        kept_out = self.arrays["overflow"][field] * fields.one_row
        unseen = (fields.seen_once[field] + kept_out) / (total + kept_out)
        return profile._replace(unseen=float(unseen), shares=shares)

    def telling_values(self, most: int = 15) -> list[Telling]:
        """The values that tell most about one class: by their log odds, less two standard errors,
        so that neither common words nor flukes come first."""
        return list(itertools.islice(self._telling(), most))

    def telling_words(self, most: int = 8) -> dict[Label, list[Telling]]:
        """The words that tell most about each class that has any, ranked in the same way."""
        by_class: dict[Label, list[Telling]] = {}
        for each in self._telling(only_words=True):
            words = by_class.setdefault(each.label, [])
            if len(words) < most:
                words.append(each)
        return by_class

    def _telling(self, only_words: bool = False) -> Iterator[Telling]:
        counts = self.arrays["counts"] / self.scale
        fields = self.arrays["value_fields"]
        if not counts.size or len(self.schema.labels) < 2:
            return
        is_word = np.frombuffer(self.schema.field_is_text, bool)[fields]
        first_bytes = self.arrays["value_text"][self._ends - self.arrays["value_lengths"]]
        is_piece = is_word & (first_bytes == ord(PIECE)) & self.schema.options.subwords
        wanted = np.flatnonzero(~is_piece & (is_word | (not only_words)))
        common = wanted[np.argsort(-counts[wanted].sum(axis=1), kind="stable")[:50_000]]
        own = counts[common]
        totals = self.arrays["totals"][fields[common]] / self.scale
        others = own.sum(axis=1, keepdims=True) - own
        rest = totals.sum(axis=1, keepdims=True) - totals
        lift = np.log((own + 0.5) / (totals + 1) * (rest + 1) / (others + 0.5))
        sureness = lift - 2 * np.sqrt(1 / (own + 0.5) + 1 / (others + 0.5))
        sureness[(own < 2) | (lift <= 0)] = -np.inf
        labels = sureness.argmax(axis=1)
        best = sureness.max(axis=1)
        for i in np.argsort(-best, kind="stable")[: np.isfinite(best).sum()]:
            yield Telling(
                self.schema.fields[fields[common[i]]],
                self._value(common[i]),
                self.schema.labels[labels[i]],
                float(lift[i, labels[i]]),
                float(own[i].sum()),
            )

    def separation(self, feature: str) -> float:
        """The share of a continuous feature's variance that lies between the classes, 0 to 1."""
        n, mean, m2 = self._welford(feature)
        between = n @ (mean - np.average(mean, weights=n)) ** 2 if n.any() else 0.0
        return float(between / (between + m2.sum())) if between else 0.0
