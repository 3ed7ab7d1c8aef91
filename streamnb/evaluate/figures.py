"""How metrics are written, in a terminal and in the report. One with no rows to go by is a dash."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from streamnb.model.vectors import is_vector

Summary = Mapping[str, Any]
Line = tuple[str, Callable[[Summary], str]]
"""A figure's title, and a function that writes its value for any summary."""

_DOMINANT = 0.8


def percent(share: float | None) -> str:
    """A share from 0 to 1, like 12.3%."""
    return "-" if share is None else f"{share:.1%}"


def decimal(value: float | None) -> str:
    """A score, like 0.123."""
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

    def of_model(key: str, show: Callable[[Any], str]) -> Callable[[Summary], str]:
        return lambda summary: show(summary.get(key))

    for name in rare_classes(overall):
        yield f"average precision, {name}", of_class(name, "average_precision")
        yield f"ROC AUC, {name}", of_class(name, "roc_auc")
    yield "accuracy", of_model("accuracy", percent)
    if any_abstained or overall["abstained"]:
        yield "  no answer", _share_unanswered
    yield "  majority class", of_model("majority_accuracy", percent)
    yield "  previous label", of_model("previous_accuracy", percent)
    if overall.get("top_3_accuracy") is not None:
        yield "top-3 accuracy", of_model("top_3_accuracy", percent)
    yield "macro F1", of_model("macro_f1", decimal)
    yield "log loss", of_model("log_loss", decimal)
    yield "calibration error", of_model("calibration_error", decimal)


def _share_unanswered(summary: Summary) -> str:
    return percent(summary["abstained"] / summary["scored"] if summary["scored"] else None)


def threshold_text(threshold: float) -> str:
    """With enough digits to use, however near 0 or 1 it is."""
    digits = 3
    while digits < 17 and 1 - threshold < 10.0 ** (2 - digits):
        digits += 1
    return f"{threshold:.{digits}g}"


def cut_table(summary: Summary) -> tuple[str, list[list[str]]]:
    """A title, and under headings what each threshold or `min_confidence` would give."""
    thresholds = summary["thresholds"]
    if thresholds and thresholds["rows"]:
        return f"Flagging rows as {thresholds['class']}", _threshold_rows(thresholds["rows"])
    return "Answering only when sure", _coverage_rows(summary["coverage"])


def _threshold_rows(cuts: list[Any]) -> list[list[str]]:
    shares = "flagged", "precision", "recall"
    has_costs = "cost" in cuts[0]
    headings = ["threshold", *shares]
    if has_costs:
        headings.append("cost")
    rows = [headings]
    for cut in cuts:
        row = [threshold_text(cut["threshold"]), *(percent(cut[key]) for key in shares)]
        if has_costs:
            row.append(f"{cut['cost']:,.10g}")
        rows.append(row)
    return rows


def _coverage_rows(cuts: list[Any]) -> list[list[str]]:
    """Of the cuts that answer the same share of the rows, only the first is shown."""
    distinct = {cut["answered"]: cut for cut in reversed(cuts)}
    rows = [["min_confidence", "answered", "accuracy"]]
    for cut in reversed(distinct.values()):
        level = f"{cut['min_confidence']:g}"
        rows.append([level, percent(cut["answered"]), percent(cut["accuracy"])])
    return rows


def worst_first(classes: Mapping[str, Any]) -> list[str]:
    """The classes' names, by rising F1."""

    def f1(name: str) -> float:
        precision = classes[name]["precision"] or 0
        recall = classes[name]["recall"] or 0
        return 2 * precision * recall / (precision + recall or 1)

    return sorted(classes, key=f1)


def class_rows(classes: Mapping[str, Any], names: list[str]) -> Iterator[list[str]]:
    """Headings, and then the figures of each class that is named."""
    yield ["class", "rows", "precision", "recall", "avg. precision", "ROC AUC"]
    for name in names:
        each = classes[name]
        yield [
            name,
            f"{each['support']:,}",
            percent(each["precision"]),
            percent(each["recall"]),
            decimal(each.get("average_precision")),
            decimal(each.get("roc_auc")),
        ]


def excerpt(row: Mapping[str, Any]) -> str:
    """A row in a line, without its vectors, which would fill that and tell a reader nothing."""
    text = "; ".join(_readable(row))
    return text if len(text) <= 300 else text[:299] + "…"


def _readable(row: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in row.items():
        if isinstance(value, dict):
            yield from _readable(value, f"{prefix}{name}.")
        elif value is not None and not is_vector(value):
            yield f"{prefix}{name}: {' '.join(str(value).split())}"
