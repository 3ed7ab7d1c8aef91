"""Running totals as the figures that users read."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamnb.metrics.tally import ABSTENTIONS, CONFIDENCES, GIVEN, RIGHT, SUPPORT, Totals

Costs = Mapping[str, Mapping[str, float]]

RETIRED = ""
"""Stands for all retired classes, as an answer that names one is still wrong. No label is empty."""


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def headline(totals: Totals) -> dict[str, Any]:
    sums, classes, bins = totals.sums[0], totals.classes, totals.calibration
    scored, met = int(sums["scored"]), classes[classes[:, SUPPORT] + classes[:, GIVEN] > 0]
    return {
        "scored": scored,
        "abstained": int(classes[:, ABSTENTIONS].sum()),
        "accuracy": _ratio(classes[:, RIGHT].sum(), classes[:, GIVEN].sum()),
        "top_3_accuracy": _ratio(sums["top_3"], sums["placed"]) if len(met) > 3 else None,
        "macro_f1": _ratio((2 * met[:, RIGHT] / (met[:, SUPPORT] + met[:, GIVEN])).sum(), len(met)),
        "log_loss": _ratio(sums["loss"], scored),
        "calibration_error": _ratio(np.abs(bins[:, 1] - bins[:, 2]).sum(), scored),
        "majority_accuracy": _ratio(sums["majority_right"], sums["guesses"]),
        "previous_accuracy": _ratio(sums["previous_right"], sums["guesses"]),
    }


def summary(totals: Totals, triples: NDArray[Any], names: list[str]) -> dict[str, Any]:
    bins, reached = totals.calibration, totals.coverage[::-1].cumsum(axis=0)[::-1].tolist()
    confusion: dict[str, dict[str, int]] = {}
    for truth, answer, rows in triples[triples[:, 2] > 0].tolist():
        confusion.setdefault(names[truth], {})[names[answer] or "(retired)"] = rows
    return headline(totals) | {
        "classes": {
            name: {
                "precision": _ratio(right, given),
                "recall": _ratio(right, support),
                "support": support,
                "answers": given,
            }
            for name, (support, _, given, right) in zip(names, totals.classes.tolist(), strict=True)
            if name != RETIRED and (given or support)
        },
        "confusion": confusion,
        "calibration": [
            {"rows": int(rows), "confidence": confidence / rows, "accuracy": right / rows}
            for rows, confidence, right in bins[bins[:, 0] > 0].tolist()
        ],
        "coverage": [
            {"min_confidence": level, "answered": rows / reached[0][0], "accuracy": right / rows}
            for level, (rows, right) in zip(CONFIDENCES, reached, strict=True)
            if rows > 0 and reached[0][0] > 0
        ],
    }


def thresholds(
    cuts: list[tuple[float, int, int]],
    rare: tuple[str, int],
    other: tuple[str, int],
    costs: Costs | None,
) -> dict[str, Any]:
    """The classes come with their numbers of rows."""

    def cost(truth: str, rows: int, flagged: int) -> float:
        answers = (rare[0], flagged), (other[0], rows - flagged)
        return sum(
            n * (costs or {}).get(truth, {}).get(answer, answer != truth) for answer, n in answers
        )

    rows = [
        {
            "flagged": _ratio(caught + false, rare[1] + other[1]),
            "threshold": threshold,
            "precision": _ratio(caught, caught + false),
            "recall": _ratio(caught, rare[1]),
        }
        | ({"cost": cost(*rare, caught) + cost(*other, false)} if costs else {})
        for threshold, caught, false in cuts
    ]
    return {"class": rare[0], "rows": rows}
