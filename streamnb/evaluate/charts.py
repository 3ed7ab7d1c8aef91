"""The report's pictures, as SVG whose text the browser draws, in any script."""

import io
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from streamnb.evaluate.backtest import Trial
from streamnb.model.describing import Description
from streamnb.model.values import printable

MOST_CLASSES = 80
FEW_CLASSES = 12
"""A confusion matrix of so many has room for its counts."""

_COLOURS = {"plain": "#d9822b", "weighted": "#1f6fb2"}
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "streamnb",
    "text.parse_math": False,  # A label with two $ in it is not a formula.
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def svg(draw: Callable[..., None], size: tuple[float, float], *data: Any) -> str:
    """An <svg> element of so many inches, on which `draw(axes, *data)` has drawn."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=size, layout="constrained")
        draw(figure.subplots(), *data)
        text = io.StringIO()
        no_metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
        figure.savefig(text, format="svg", metadata=no_metadata)
    document = text.getvalue()
    return document[document.index("<svg") :]


def _short(name: str, most: int = 32) -> str:
    name = printable(name)
    return name if len(name) <= most else name[: most - 1] + "…"


def _recent_accuracy(trial: Trial) -> Iterator[tuple[int, float]]:
    """Over about the latest sixth of the rows."""
    answered = [point.metrics["scored"] - point.metrics["abstained"] for point in trial.curve]
    right = [
        n * (point.metrics["accuracy"] or 0) for n, point in zip(answered, trial.curve, strict=True)
    ]
    for i in range(4, len(trial.curve)):
        rows = answered[i] - answered[i - 4]
        if rows >= 50:
            yield trial.curve[i].rows, (right[i] - right[i - 4]) / rows


def _curves(axes: Any, curves: Mapping[str, list[Any]], x: str, y: str) -> None:
    for name, rows in curves.items():
        xs = [row[x] for row in rows]
        ys = [row[y] for row in rows]
        axes.plot(xs, ys, color=_COLOURS[name], label=name)
    axes.set(xlabel=x, ylabel=y, xlim=(0, 1.02))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    axes.figure.legend(loc="outside upper center", ncols=2)


def precision_recall(axes: Any, trials: Mapping[str, Trial]) -> None:
    """Draw what each threshold gives for the class that is flagged."""
    shares = np.geomspace(1e-4, 1, 300)
    curves = {}
    for name, trial in trials.items():
        table = trial.metrics.thresholds(trial.summary()["classes"], None, shares)
        if table:
            curves[name] = table["rows"]
    _curves(axes, curves, "recall", "precision")
    axes.set(ylim=(0, 1.02))


def coverage(axes: Any, trials: Mapping[str, Trial]) -> None:
    """Draw the accuracy against the share of rows answered, as `min_confidence` rises."""
    curves = {name: trial.summary()["coverage"] for name, trial in trials.items()}
    _curves(axes, curves, "answered", "accuracy")


def learning_curve(axes: Any, trials: Mapping[str, Trial]) -> None:
    """Draw each model's accuracy as the rows go by, beside the two baselines."""

    def plot(trial: Trial, metric: str, **style: Any) -> None:
        points = [
            (point.rows, point.metrics[metric])
            for point in trial.curve
            if point.metrics[metric] is not None and point.rows >= min(50, trial.rows / 20)
        ]
        axes.plot(*zip(*points, strict=True), **style)

    for name, trial in trials.items():
        plot(trial, "accuracy", label=name, color=_COLOURS[name], linewidth=2)
        axes.plot(*zip(*_recent_accuracy(trial), strict=True), color=_COLOURS[name], linewidth=0.6)
    plot(trial, "majority_accuracy", label="majority class", color="#666", linestyle="--")
    plot(trial, "previous_accuracy", label="previous label", color="#999", linestyle=":")
    meaning = "accuracy so far"
    if trial.curve[-1].metrics["abstained"]:
        meaning += ", of the rows answered"
    axes.set(xlabel="rows", ylabel=meaning, xscale="log" if trial.rows > 2000 else "linear")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.xaxis.set_minor_formatter("")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    if axes.lines:
        axes.figure.legend(loc="outside upper center", ncols=4, columnspacing=1, handlelength=1.5)


def calibration(axes: Any, trials: Mapping[str, Trial]) -> None:
    """Draw how often answers were right, against how sure the model was of them."""
    axes.plot([0, 1], [0, 1], color="#999", linestyle=":", label="perfect")
    for name, trial in trials.items():
        bins = trial.metrics.overall()["calibration"]
        rows = np.array([each["rows"] for each in bins])
        confidence = np.array([each["confidence"] for each in bins])
        accuracy = np.array([each["accuracy"] for each in bins])
        axes.plot(confidence, accuracy, color=_COLOURS[name], label=name)
        sizes = 10 + 200 * rows / max(rows.sum(), 1)
        axes.scatter(confidence, accuracy, sizes, color=_COLOURS[name], clip_on=False)
    axes.set(xlabel="confidence in the likeliest class", ylabel="how often it was right")
    axes.set(xlim=(0, 1.02), ylim=(0, 1.02))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    axes.figure.legend(loc="outside upper center", ncols=3)


def confusion(axes: Any, names: list[str], counts: Mapping[str, Mapping[str, int]]) -> None:
    """Draw how often each of these labels got each answer."""
    matrix = np.array(
        [[counts.get(truth, {}).get(answer, 0) for answer in names] for truth in names]
    )
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    axes.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1, interpolation="none")
    labels = list(map(_short, names))
    are_few = len(names) <= FEW_CLASSES
    size = 10 if are_few else 7
    would_overlap = len(names) * max(map(len, labels)) > 30
    axes.set_xticks(range(len(names)), labels, rotation=90 if would_overlap else 0, fontsize=size)
    axes.set_yticks(range(len(names)), labels, fontsize=size)
    axes.set(xlabel="answer", ylabel="label")
    if are_few:
        for (truth, answer), count in np.ndenumerate(matrix):
            colour = "white" if shares[truth, answer] > 0.4 else "black"
            axes.text(answer, truth, f"{count:,}", ha="center", va="center", color=colour)


def _bars(axes: Any, names: list[str], values: list[float], meaning: str) -> Any:
    bars = axes.barh(range(len(names)), values, color=_COLOURS["weighted"])
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel=meaning, ylim=(len(names) - 0.4, -0.6))
    return bars


def telling_values(axes: Any, description: Description) -> None:
    """Draw the categories and words that point most surely to one class."""
    values = sorted(description.telling_values(), key=lambda each: -each.log_odds)
    if len(description.schema.fields) == 1:
        names = [_short(each.value) for each in values]
    else:
        names = [f"{_short(each.feature, 16)} = {_short(each.value, 20)}" for each in values]
    bars = _bars(axes, names, [each.log_odds for each in values], "log odds for the class named")
    axes.bar_label(bars, [_short(str(each.label), 26) for each in values], padding=3, fontsize=8)
    axes.margins(x=0.3)


def telling_numbers(axes: Any, description: Description) -> None:
    """Draw the continuous features that set the classes furthest apart."""
    numbers = (description.schema.lanes[lane] for lane in description.schema.number_lanes())
    shares = [(description.separation(name), name) for name in numbers]
    largest = sorted(shares, reverse=True)[:15]
    names = [_short(name) for _, name in largest]
    values = [share for share, _ in largest]
    _bars(axes, names, values, "variance that lies between the classes")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
