"""How metrics are written, in a terminal and in the report. One with no rows to go by is a dash."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

Summary = Mapping[str, Any]
Line = tuple[str, Callable[[Summary], str]]

_DOMINANT = 0.8


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def decimal(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def rare_classes(summary: Summary) -> list[str]:
    """Up to three, if one class has so many of the rows that accuracy says little."""
    rows = {name: each["support"] for name, each in summary["classes"].items() if each["support"]}
    if len(rows) < 2 or max(rows.values()) < _DOMINANT * sum(rows.values()):
        return []
    return sorted(rows, key=lambda name: -rows[name])[1:4]


def lines(overall: Summary, any_abstained: bool = False) -> Iterator[Line]:
    """The figures that matter for this model, most telling first: their titles and values."""

    def of_class(name: str, key: str) -> Callable[[Summary], str]:
        return lambda summary: decimal(summary["classes"].get(name, {}).get(key))

    def plain(key: str, show: Callable[[Any], str]) -> Callable[[Summary], str]:
        return lambda summary: show(summary.get(key))

    for name in rare_classes(overall):
        yield f"average precision, {name}", of_class(name, "average_precision")
        yield f"ROC AUC, {name}", of_class(name, "roc_auc")
    yield "accuracy", plain("accuracy", percent)
    if any_abstained or overall["abstained"]:
        yield (
            "  no answer",
            lambda each: percent(each["abstained"] / each["scored"] if each["scored"] else None),
        )
    yield "  majority class", plain("majority_accuracy", percent)
    yield "  previous label", plain("previous_accuracy", percent)
    if overall.get("top_3_accuracy") is not None:
        yield "top-3 accuracy", plain("top_3_accuracy", percent)
    yield "macro F1", plain("macro_f1", decimal)
    yield "log loss", plain("log_loss", decimal)
    yield "calibration error", plain("calibration_error", decimal)


def threshold_text(threshold: float) -> str:
    """With enough digits to use, however near 0 or 1 it is."""
    digits = next((n for n in range(3, 17) if 1 - threshold >= 10.0 ** (2 - n)), 17)
    return f"{threshold:.{digits}g}"


def cut_table(summary: Summary) -> tuple[str, list[list[str]]]:
    """A title, and under headings what each threshold or `min_confidence` would give."""
    if (table := summary["thresholds"]) and (rows := table["rows"]):
        costs = ["cost"] * ("cost" in rows[0])
        return f"Flagging rows as {table['class']}", [
            ["threshold", "flagged", "precision", "recall", *costs],
            *(
                [
                    threshold_text(row["threshold"]),
                    *(percent(row[key]) for key in ("flagged", "precision", "recall")),
                    *(f"{row[key]:,.10g}" for key in costs),
                ]
                for row in rows
            ),
        ]
    levels = {row["answered"]: row for row in reversed(summary["coverage"])}
    return "Answering only when sure", [
        ["min_confidence", "answered", "accuracy"],
        *(
            [f"{row['min_confidence']:g}", percent(row["answered"]), percent(row["accuracy"])]
            for row in reversed(levels.values())
        ),
    ]


def worst_first(classes: Mapping[str, Any]) -> list[str]:
    def f1(name: str) -> float:
        precision, recall = classes[name]["precision"] or 0, classes[name]["recall"] or 0
        return 2 * precision * recall / (precision + recall or 1)

    return sorted(classes, key=f1)


def class_rows(classes: Mapping[str, Any], names: list[str]) -> Iterator[list[str]]:
    yield ["class", "rows", "precision", "recall", "avg. precision", "ROC AUC"]
    for name in names:
        each = classes[name]
        areas = (decimal(each.get(key)) for key in ("average_precision", "roc_auc"))
        yield [
            name,
            f"{each['support']:,}",
            percent(each["precision"]),
            percent(each["recall"]),
            *areas,
        ]
