"""Running totals as the figures that users read."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from streamnb.metrics.ranking import Cut
from streamnb.metrics.tally import CONFIDENCES, Totals
from streamnb.native.arrays import Array

Costs = Mapping[str, Mapping[str, float]]

RETIRED = ""
"""Stands for all retired classes, as an answer that names one is still wrong. No label is empty."""


class RankedClass(NamedTuple):
    """A class, and how many of its rows the ranking has seen."""

    name: str
    rows: int


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def headline(totals: Totals) -> dict[str, Any]:
    """The figures that are single numbers. One that has no rows to go by is None."""
    sums = totals.sums[0]
    scored = int(sums["scored"])
    classes = totals.classes
    mentions = classes["support"] + classes["given"]
    is_met = mentions > 0
    f1 = 2 * classes["right"][is_met] / mentions[is_met]
    gaps = np.abs(totals.calibration["confidence"] - totals.calibration["right"])
    return {
        "scored": scored,
        "abstained": int(classes["abstentions"].sum()),
        "accuracy": _ratio(classes["right"].sum(), classes["given"].sum()),
        "top_3_accuracy": _ratio(sums["top_3"], sums["placed"]) if len(f1) > 3 else None,
        "macro_f1": _ratio(f1.sum(), len(f1)),
        "log_loss": _ratio(sums["loss"], scored),
        "calibration_error": _ratio(gaps.sum(), scored),
        "majority_accuracy": _ratio(sums["majority_right"], sums["guesses"]),
        "previous_accuracy": _ratio(sums["previous_right"], sums["guesses"]),
    }


def summary(totals: Totals, pairs: Array, names: list[str]) -> dict[str, Any]:
    """The headline and the tables. `pairs` are the confusion matrix, and `names` the classes."""
    return headline(totals) | {
        "classes": _by_class(totals.classes, names),
        "confusion": _confusion(pairs, names),
        "calibration": _calibration(totals.calibration),
        "coverage": _coverage(totals.coverage),
    }


def _by_class(classes: Array, names: list[str]) -> dict[str, dict[str, Any]]:
    table = {}
    counts = classes[["support", "given", "right"]].tolist()
    for name, (support, given, right) in zip(names, counts, strict=True):
        if name != RETIRED and (given or support):
            table[name] = {
                "precision": _ratio(right, given),
                "recall": _ratio(right, support),
                "support": support,
                "answers": given,
            }
    return table


def _confusion(pairs: Array, names: list[str]) -> dict[str, dict[str, int]]:
    table: dict[str, dict[str, int]] = {}
    for truth, answer, rows in pairs[pairs["rows"] > 0].tolist():
        answers = table.setdefault(names[truth], {})
        answers[names[answer] or "(retired)"] = rows
    return table


def _calibration(bins: Array) -> list[dict[str, float]]:
    return [
        {"rows": int(rows), "confidence": confidence / rows, "accuracy": right / rows}
        for rows, confidence, right in bins[bins["rows"] > 0].tolist()
    ]


def _coverage(levels: Array) -> list[dict[str, float]]:
    """What each `min_confidence` would answer: the rows of its level and of all above it."""
    answered = levels["rows"][::-1].cumsum()[::-1].tolist()
    rights = levels["right"][::-1].cumsum()[::-1].tolist()
    all_rows = answered[0]
    return [
        {"min_confidence": level, "answered": rows / all_rows, "accuracy": right / rows}
        for level, rows, right in zip(CONFIDENCES, answered, rights, strict=True)
        if rows > 0 and all_rows > 0
    ]


def thresholds(
    cuts: list[Cut], rare: RankedClass, other: RankedClass, costs: Costs | None
) -> dict[str, Any]:
    """What flagging rows as the rarer of two classes would give, at each cut."""

    def cost(truth: RankedClass, flagged: int, costs: Costs) -> float:
        given = costs.get(truth.name, {})
        # Unless the costs say otherwise, a wrong answer costs 1 and a right one nothing.
        if_flagged = given.get(rare.name, int(truth is not rare))
        if_passed = given.get(other.name, int(truth is not other))
        return flagged * if_flagged + (truth.rows - flagged) * if_passed

    rows = []
    for cut in cuts:
        flagged = cut.own + cut.others
        row = {
            "flagged": _ratio(flagged, rare.rows + other.rows),
            "threshold": cut.threshold,
            "precision": _ratio(cut.own, flagged),
            "recall": _ratio(cut.own, rare.rows),
        }
        if costs:
            row["cost"] = cost(rare, cut.own, costs) + cost(other, cut.others, costs)
        rows.append(row)
    return {"class": rare.name, "rows": rows}
