"""What a model has learned, feature by feature."""

import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamnb.model.arrays import COUNTERS, Arrays
from streamnb.model.kernels.layout import MOMENT_NAMES
from streamnb.model.schema import Schema
from streamnb.model.values import Kind, Label, respelled
from streamnb.native.arrays import Array

_FEW_VALUES = 50


@dataclass(frozen=True)
class Moments:
    weight: float
    mean: float
    variance: float


@dataclass(frozen=True)
class Telling:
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
    class_shares: dict[str, float]
    features: dict[str, FeatureProfile]


class Description:
    def __init__(self, schema: Schema, arrays: Arrays) -> None:
        self.schema, self.arrays = schema, arrays
        self.scale = float(arrays["counters"][COUNTERS.index("scale")])
        self._ends = np.cumsum(self.arrays["value_lengths"])

    def _by_label(self, values: list[Any], present: Array) -> dict[Label, Any]:
        return dict(itertools.compress(zip(self.schema.labels, values, strict=True), present))

    def _value(self, slot: int) -> str:
        start = self._ends[slot] - self.arrays["value_lengths"][slot]
        return (
            self.arrays["value_text"][start : self._ends[slot]].tobytes().decode(errors="replace")
        )

    def _welford(self, feature: str) -> list[Array]:
        lane = self.arrays["moments"][self.schema.features[feature].place]
        return [lane[:, MOMENT_NAMES.index(name)] for name in ("n", "mean", "m2")]

    def moments(self, feature: str) -> dict[Label, Moments]:
        """A continuous feature's statistics in each class that has seen it."""
        n, mean, m2 = self._welford(feature)
        divisor = n - self.schema.options.ddof * self.scale
        variance = np.divide(m2, divisor, out=np.zeros_like(m2), where=divisor > 0)
        rows = np.column_stack([n / self.scale, mean, variance]).tolist()
        return self._by_label([Moments(*row) for row in rows], n > 0)

    def counts(self, feature: str) -> dict[str, dict[Label, float]]:
        """Each category's or word's weight in each class that has seen it."""
        slots = np.flatnonzero(self.arrays["value_fields"] == self.schema.fields.index(feature))
        counts = self.arrays["counts"][slots] / self.scale
        return {
            self._value(slot): self._by_label(row.tolist(), row > 0)
            for slot, row in zip(slots.tolist(), counts, strict=True)
        }

    def distinct(self) -> dict[str, int]:
        counts = np.bincount(self.arrays["value_fields"], minlength=len(self.schema.fields))
        return dict(zip(self.schema.fields, counts.tolist(), strict=True))

    def profile(self) -> Profile:
        arrays, features = self.arrays, {}
        rows, fields, counts = (
            arrays["class_weights"].sum() or 1,
            arrays["value_fields"],
            arrays["counts"].sum(axis=1),
        )
        one_row = (
            1.5
            * rows
            / max(arrays["counters"][COUNTERS.index("faded_rows")] or arrays["class_rows"].sum(), 1)
        )
        once = np.bincount(fields, counts * (counts < one_row), len(self.schema.fields))
        by_field = np.argsort(fields, kind="stable")
        starts = np.searchsorted(fields[by_field], np.arange(len(self.schema.fields) + 1))
        for name, feature in self.schema.features.items():
            kind, place = feature.kind, feature.places[-1]
            if kind == "continuous":
                n, means, m2 = self._welford(name)
                mean = float(n @ means / (n.sum() or 1))
                sd = float(np.sqrt((m2.sum() + n @ (means - mean) ** 2) / (n.sum() or 1)))
                features[name] = FeatureProfile(
                    kind, n.sum() / rows, max(float(1 - n.sum() / rows), 0.0), mean, sd
                )
                continue
            total, slots = (
                float(arrays["totals"][place].sum()),
                by_field[starts[place] : starts[place + 1]],
            )
            per_row = float(total / rows)
            # Lists and texts have many values to a row, which hides how many rows had none.
            found = FeatureProfile(
                kind,
                per_row,
                None if kind == "text" or per_row > 1 + 1e-9 else max(1 - per_row, 0.0),
            )
            if kind == "categorical" and total:
                few = slots if len(slots) <= _FEW_VALUES else ()
                shares = {respelled(self._value(slot)): counts[slot] / total for slot in few}
                unseen = (once[place] + arrays["overflow"][place] * one_row) / (
                    total + arrays["overflow"][place] * one_row
                )
                found = found._replace(
                    unseen=float(unseen), shares={k: float(v) for k, v in shares.items()}
                )
            features[name] = found
        return Profile(
            dict(zip(self.schema.classes, (arrays["class_weights"] / rows).tolist(), strict=True)),
            features,
        )

    def telling_values(self, most: int = 15) -> list[Telling]:
        """The values that tell most about one class: by their log odds, less two standard errors,
        so that neither common words nor flukes come first."""
        counts, fields = self.arrays["counts"] / self.scale, self.arrays["value_fields"]
        if not counts.size or len(self.schema.labels) < 2:
            return []
        common = np.argsort(-counts.sum(axis=1), kind="stable")[:50_000]
        own, totals = counts[common], self.arrays["totals"][fields[common]] / self.scale
        others = own.sum(axis=1, keepdims=True) - own
        rest = totals.sum(axis=1, keepdims=True) - totals
        lift = np.log((own + 0.5) / (totals + 1) * (rest + 1) / (others + 0.5))
        sureness = lift - 2 * np.sqrt(1 / (own + 0.5) + 1 / (others + 0.5))
        sureness[(own < 2) | (lift <= 0)] = -np.inf
        labels, best = sureness.argmax(axis=1), sureness.max(axis=1)
        return [
            Telling(
                self.schema.fields[fields[common[i]]],
                self._value(common[i]),
                self.schema.labels[labels[i]],
                float(lift[i, labels[i]]),
                float(own[i].sum()),
            )
            for i in np.argsort(-best, kind="stable")[:most]
            if best[i] > -np.inf
        ]

    def separation(self, feature: str) -> float:
        """The share of a continuous feature's variance that lies between the classes, 0 to 1."""
        n, mean, m2 = self._welford(feature)
        between = n @ (mean - np.average(mean, weights=n)) ** 2 if n.any() else 0.0
        return float(between / (between + m2.sum())) if between else 0.0
