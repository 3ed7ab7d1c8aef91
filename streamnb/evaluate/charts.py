"""The report's pictures, as SVG whose text the browser draws, in any script."""

import io
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from streamnb.evaluate.backtest import Run
from streamnb.model.describing import Description
from streamnb.model.values import printable

MOST_CLASSES = 80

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
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=size, layout="constrained")
        draw(figure.subplots(), *data)
        text = io.StringIO()
        figure.savefig(
            text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    return text.getvalue()[text.getvalue().index("<svg") :]


def _short(name: str, most: int = 32) -> str:
    name = printable(name)
    return name if len(name) <= most else name[: most - 1] + "…"


def _recent_accuracy(run: Run) -> Iterator[tuple[int, float]]:
    """Over about the latest sixth of the rows."""
    answered = [point.metrics["scored"] - point.metrics["abstained"] for point in run.curve]
    right = [
        n * (point.metrics["accuracy"] or 0) for n, point in zip(answered, run.curve, strict=True)
    ]
    for i in range(4, len(run.curve)):
        if (rows := answered[i] - answered[i - 4]) >= 50:
            yield run.curve[i].rows, (right[i] - right[i - 4]) / rows


def _curves(axes: Any, curves: Mapping[str, list[Any]], x: str, y: str) -> None:
    for name, rows in curves.items():
        axes.plot(
            [row[x] for row in rows], [row[y] for row in rows], color=_COLOURS[name], label=name
        )
    axes.set(xlabel=x, ylabel=y, xlim=(0, 1.02))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    axes.figure.legend(loc="outside upper center", ncols=2)


def precision_recall(axes: Any, runs: Mapping[str, Run]) -> None:
    shares = np.geomspace(1e-4, 1, 300)
    tables = {
        name: run.metrics.thresholds(run.summary()["classes"], None, shares)
        for name, run in runs.items()
    }
    _curves(
        axes,
        {name: table["rows"] for name, table in tables.items() if table},
        "recall",
        "precision",
    )
    axes.set(ylim=(0, 1.02))


def coverage(axes: Any, runs: Mapping[str, Run]) -> None:
    _curves(
        axes,
        {name: run.summary()["coverage"] for name, run in runs.items()},
        "answered",
        "accuracy",
    )


def learning_curve(axes: Any, runs: Mapping[str, Run]) -> None:
    def plot(run: Run, metric: str, **style: Any) -> None:
        points = [
            (point.rows, point.metrics[metric])
            for point in run.curve
            if point.metrics[metric] is not None and point.rows >= min(50, run.rows / 20)
        ]
        axes.plot(*zip(*points, strict=True), **style)

    for name, run in runs.items():
        plot(run, "accuracy", label=name, color=_COLOURS[name], linewidth=2)
        axes.plot(*zip(*_recent_accuracy(run), strict=True), color=_COLOURS[name], linewidth=0.6)
    plot(run, "majority_accuracy", label="majority class", color="#666", linestyle="--")
    plot(run, "previous_accuracy", label="previous label", color="#999", linestyle=":")
    axes.set(
        xlabel="rows",
        ylabel="accuracy so far"
        + ", of the rows answered" * bool(run.curve[-1].metrics["abstained"]),
        xscale="log" if run.rows > 2000 else "linear",
    )
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.xaxis.set_minor_formatter("")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    if axes.lines:
        axes.figure.legend(loc="outside upper center", ncols=4, columnspacing=1, handlelength=1.5)


def calibration(axes: Any, runs: Mapping[str, Run]) -> None:
    axes.plot([0, 1], [0, 1], color="#999", linestyle=":", label="perfect")
    for name, run in runs.items():
        bins = run.metrics.overall()["calibration"]
        rows, confidence, accuracy = (
            np.array([each[key] for each in bins]) for key in ("rows", "confidence", "accuracy")
        )
        axes.plot(confidence, accuracy, color=_COLOURS[name], label=name)
        sizes = 10 + 200 * rows / max(rows.sum(), 1)
        axes.scatter(confidence, accuracy, sizes, color=_COLOURS[name], clip_on=False)
    axes.set(xlabel="confidence in the likeliest class", ylabel="how often it was right")
    axes.set(xlim=(0, 1.02), ylim=(0, 1.02))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    axes.figure.legend(loc="outside upper center", ncols=3)


def confusion(axes: Any, names: list[str], counts: Mapping[str, Mapping[str, int]]) -> None:
    matrix = np.array(
        [[counts.get(truth, {}).get(answer, 0) for answer in names] for truth in names]
    )
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    axes.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1, interpolation="none")
    few, labels = len(names) <= 12, list(map(_short, names))
    upright = len(names) * max(map(len, labels)) > 30
    axes.set_xticks(
        range(len(names)), labels, rotation=90 if upright else 0, fontsize=10 if few else 7
    )
    axes.set_yticks(range(len(names)), labels, fontsize=10 if few else 7)
    axes.set(xlabel="answer", ylabel="label")
    for (truth, answer), count in np.ndenumerate(matrix) if few else ():
        colour = "white" if shares[truth, answer] > 0.4 else "black"
        axes.text(answer, truth, f"{count:,}", ha="center", va="center", color=colour)


def _bars(axes: Any, names: list[str], values: list[float], meaning: str) -> Any:
    bars = axes.barh(range(len(names)), values, color=_COLOURS["weighted"])
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel=meaning, ylim=(len(names) - 0.4, -0.6))
    return bars


def telling_values(axes: Any, description: Description) -> None:
    values, alone = description.telling_values(), len(description.schema.fields) == 1
    values.sort(key=lambda each: -each.log_odds)
    names = [
        _short(each.value) if alone else f"{_short(each.feature, 16)} = {_short(each.value, 20)}"
        for each in values
    ]
    bars = _bars(axes, names, [each.log_odds for each in values], "log odds for the class named")
    axes.bar_label(bars, [_short(str(each.label), 26) for each in values], padding=3, fontsize=8)
    axes.margins(x=0.3)


def telling_numbers(axes: Any, description: Description) -> None:
    shares = sorted(
        ((description.separation(name), name) for name in description.schema.lanes), reverse=True
    )[:15]
    names, values = [_short(name) for _, name in shares], [share for share, _ in shares]
    _bars(axes, names, values, "variance that lies between the classes")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
