"""What a model has learned, feature by feature."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamnb.model.arrays import COUNTERS, Arrays
from streamnb.model.kernels.layout import MOMENT_NAMES, Array
from streamnb.model.schema import Schema
from streamnb.model.values import Label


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
        lane = self.arrays["moments"][self.schema.lanes.index(feature)]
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

    def telling_values(self, most: int = 15) -> list[Telling]:
        """The values that point most surely to one class, by their z-scored log odds ratio
        (Monroe, Colaresi and Quinn, 2008), which does not favour rare ones."""
        counts, fields = self.arrays["counts"] / self.scale, self.arrays["value_fields"]
        if not counts.size or len(self.schema.labels) < 2:
            return []
        common = np.argsort(-counts.sum(axis=1), kind="stable")[:50_000]
        own, totals = counts[common], self.arrays["totals"][fields[common]] / self.scale
        others = own.sum(axis=1, keepdims=True) - own
        rest = totals.sum(axis=1, keepdims=True) - totals
        cells = np.maximum([own, totals - own, others, rest - others], 0) + 0.5
        sureness = np.log(cells[0] * cells[3] / (cells[1] * cells[2])) / np.sqrt(
            (1 / cells).sum(axis=0)
        )
        sureness[own < 2] = 0
        lift = np.log((own + 0.5) / (totals + 1) * (rest + 1) / (others + 0.5))
        sureness[lift <= 0] = 0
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
            if best[i] > 0
        ]

    def separation(self, feature: str) -> float:
        """The share of a continuous feature's variance that lies between the classes, 0 to 1."""
        n, mean, m2 = self._welford(feature)
        between = n @ (mean - np.average(mean, weights=n)) ** 2 if n.any() else 0.0
        return float(between / (between + m2.sum())) if between else 0.0
