"""How well a model's answers matched the labels that came, overall and recently."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamnb.metrics import tally
from streamnb.metrics.drift import Drift
from streamnb.model.container import Contents
from streamnb.model.options import Renames, renamed
from streamnb.model.results import Scored
from streamnb.model.values import ABSTAINED, NO_ANSWER

_RETIRED = ""
"""Stands for all retired classes, as an answer that names one is still wrong. No label is empty."""


def relabelled_answer(
    proba: Mapping[str, float], answer: str | None, renames: Renames
) -> tuple[dict[str, float], str | None]:
    pooled: dict[str, float] = {}
    for name, p in proba.items():
        new = renamed(name, renames) or _RETIRED
        pooled[new] = pooled.get(new, 0.0) + p
    return pooled, None if answer is None else renamed(answer, renames) or _RETIRED


class Metrics:
    """Its state depends on the rows and their order alone, however they were batched."""

    def __init__(self, classes: list[str] | None = None) -> None:
        self.classes = {name: index for index, name in enumerate(classes or [])}
        self.drift = Drift()
        progress, recent = np.zeros(1, tally.PROGRESS), np.zeros(tally.RECENT + 1, tally.OUTCOME)
        size = len(self.classes)
        self._tally = tally.Tally(
            tally.new_totals(size), progress, recent, np.zeros(size, np.int64)
        )
        self._mapped: tuple[list[str], NDArray[Any]] = [], np.zeros(0, np.int64)

    def record(self, parts: Iterable[Scored]) -> list[int]:
        """Score rows against their labels. Gives the rows at which the error rate rose."""
        rises, start = [], 0
        for part in parts:
            rises += [start + row for row in self._record(part, tally.LIVE, 0)]
            start += len(part.truths)
        return rises

    def _record(self, part: Scored, mode: int, key: int) -> list[int]:
        proba, choices, truths, names = part
        if names != self._mapped[0]:
            # Not all the names: the model may know classes from rows that come later in its batch.
            self._map(names[: max(truths.max(), choices.max()) + 1])
        classes = self._mapped[1]
        blocks = np.empty((len(truths) // tally.BLOCK + 1, 2), np.int64)
        finished = tally.tally_rows(self._tally, proba, choices, truths, classes, mode, key, blocks)
        return [int(blocks[i, 0]) for i in self.drift.rises(blocks[:finished, 1].tolist())]

    def record_answer(
        self,
        proba: Mapping[str, float],
        answer: str | None,
        truth: str,
        key: int = 0,
        retract: bool = False,
    ) -> bool:
        """Score, or retract, one answer that was given earlier. True if the error rate rose."""
        names = list(proba) if truth in proba else [*proba, truth]
        choice = names.index(answer) if answer is not None else ABSTAINED if proba else NO_ANSWER
        values = np.array([[proba.get(name, 0.0) for name in names]])
        choices, truths = np.array([[choice], [names.index(truth)]], np.int32)
        mode = tally.RETRACT if retract else tally.LATE
        return bool(self._record(Scored(values, choices, truths, names), mode, key))

    def relabel(self, renames: Renames) -> None:
        """Rows of a retired class leave the confusion matrix. Past losses stay as they were."""
        names = [renamed(name, renames) or _RETIRED for name in self.classes]
        self.classes = {name: index for index, name in enumerate(dict.fromkeys(names))}
        totals, progress, recent, labels = self._tally
        new = np.array([*map(self.classes.get, names), ABSTAINED], np.int64)
        stays = np.array([*map(bool, names), False])
        confusion = tally.new_totals(len(self.classes)).confusion
        columns = np.roll(new, 1) + 1  # The first is for abstaining.
        np.add.at(confusion, np.ix_(new[:-1], columns), totals.confusion * stays[:-1, None])
        labels = np.bincount(new[:-1], labels * stays[:-1], len(self.classes)).astype(np.int64)
        recent["valid"] &= stays[recent["truth"]]
        if names:
            recent["truth"], recent["answer"] = new[recent["truth"]], new[recent["answer"]]
            progress["previous"], progress["majority"] = new[progress["previous"]], labels.argmax()
        self._tally = tally.Tally(totals._replace(confusion=confusion), progress, recent, labels)
        self._mapped = [], new[:0]

    def headline(self) -> dict[str, Any]:
        """The single figures of `overall`, without its tables."""
        return _headline(self._tally.totals)

    def overall(self) -> dict[str, Any]:
        return _summary(self._tally.totals, list(self.classes))

    def recent(self) -> dict[str, Any]:
        totals = tally.new_totals(len(self.classes))
        tally.add_up(totals, self._tally.recent)
        return _summary(totals, list(self.classes))

    def _map(self, names: list[str]) -> None:
        if names != self._mapped[0][: len(names)]:
            indices = [self.classes.setdefault(name, len(self.classes)) for name in names]
            self._mapped = names, np.array(indices, np.int64)
            if new := len(self.classes) - len(self._tally.labels):
                totals = self._tally.totals
                totals = totals._replace(confusion=np.pad(totals.confusion, (0, new)))
                self._tally = self._tally._replace(
                    totals=totals, labels=np.pad(self._tally.labels, (0, new))
                )

    def _arrays(self) -> dict[str, NDArray[Any]]:
        totals, progress, recent, labels = self._tally
        groups = {"sums": totals.sums, "progress": progress, "recent": recent}
        arrays = {
            "confusion": totals.confusion,
            "calibration": totals.calibration,
            "labels": labels,
        }
        for group, records in groups.items():
            arrays |= {f"{group}.{name}": records[name] for name in records.dtype.names or ()}
        return arrays

    def to_contents(self) -> Contents:
        arrays = {name: array.copy() for name, array in self._arrays().items()}
        return {"classes": list(self.classes)}, arrays | {
            "errors": np.array(self.drift.errors, np.int32)
        }

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        header, arrays = contents
        metrics = cls(header["classes"])
        for name, array in metrics._arrays().items():
            array[...] = arrays[name]
        metrics.drift = Drift(arrays["errors"].tolist())
        return metrics


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _headline(totals: tally.Totals) -> dict[str, Any]:
    sums, answered, bins = totals.sums[0], totals.confusion[:, 1:], totals.calibration
    scored = int(sums["scored"])
    return {
        "scored": scored,
        "abstained": int(totals.confusion[:, 0].sum()),
        "accuracy": _ratio(answered.trace(), answered.sum()),
        "log_loss": _ratio(sums["loss"], scored),
        "calibration_error": _ratio(np.abs(bins[:, 1] - bins[:, 2]).sum(), scored),
        "majority_accuracy": _ratio(sums["majority_right"], sums["guesses"]),
        "previous_accuracy": _ratio(sums["previous_right"], sums["guesses"]),
    }


def _summary(totals: tally.Totals, names: list[str]) -> dict[str, Any]:
    answered, bins = totals.confusion[:, 1:], totals.calibration[totals.calibration[:, 0] > 0]
    columns = (
        each.tolist() for each in (answered.diagonal(), answered.sum(0), totals.confusion.sum(1))
    )
    confusion: dict[str, dict[str, int]] = {}
    for truth, answer in np.argwhere(answered).tolist():
        confusion.setdefault(names[truth], {})[names[answer] or "(retired)"] = int(
            answered[truth, answer]
        )
    return _headline(totals) | {
        "classes": {
            name: {
                "precision": _ratio(right, given),
                "recall": _ratio(right, support),
                "support": support,
            }
            for name, right, given, support in zip(names, *columns, strict=True)
            if name != _RETIRED and (given or support)
        },
        "confusion": confusion,
        "calibration": [
            {"rows": int(rows), "confidence": confidence / rows, "accuracy": right / rows}
            for rows, confidence, right in bins.tolist()
        ],
    }
