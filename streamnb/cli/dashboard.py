"""A model's status, laid out for a terminal of any width."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import Any

from rich.console import Console, Group, RenderableType
from rich.text import Text

from streamnb.cli.terminal import clock_time, counted, listed, table
from streamnb.evaluate.figures import lines, percent, worst_first
from streamnb.model.values import printable

Status = dict[str, Any]

_BARS = "▁▂▃▄▅▆▇█"
_CLASSES_SHOWN = 20
_WARNINGS_SHOWN = 5


def _rate(status: Status, what: str, combine: Any) -> float:
    return float(combine([0, *(worker[f"{what}_per_second"] for worker in status["workers"])]))


def _trend_line(values: Sequence[float]) -> str:
    low, span = min(values), max(values) - min(values)
    return "".join(
        _BARS[round((value - low) / span * (len(_BARS) - 1)) if span else 0] for value in values
    )


def _size(size: float) -> str:
    return f"{size / 2**20:,.1f} MB" if size >= 2**20 else f"{size / 2**10:,.1f} kB"


def _alerts(status: Status) -> Iterator[str]:
    if not status["workers"]:
        yield f"No worker is alive; start one with `streamnb worker --model {status['model']}`."
    for worker in status["workers"]:
        yield from (
            f"Worker {worker['name']}: {trouble}." for trouble in worker["troubles"].values()
        )
    if status["predictions_dropped"]:
        yield (
            f"Predictions dropped for lack of room: {status['predictions_dropped']:,}. They cannot"
            " be labelled; raise late_labels.max_bytes or Redis's memory, or lower keep_days."
        )
    if status["lost"]:
        yield f"Log entries lost: {status['lost']:,}. The workers' logs say when."
    if status["dead_letters"]:
        yield f"{counted(status['dead_letters'], 'dead letter')}; `streamnb dead list` says why."
    if full := status["overflow"]:
        features = listed(f"{name} ({count:,})" for name, count in full.items())
        yield f"New values are ignored, past the limit, in: {features}."
    if left_out := status["left_out"]:
        features = listed(f"{name} ({count:,})" for name, count in left_out.items())
        yield f"Values that could not be used were left out of: {features}."
    for warning in (status["inputs"] or {}).get("warnings", [])[:_WARNINGS_SHOWN]:
        yield f"Recent requests: {warning['text']}."
    for drift in status["drifts"][-1:]:
        advice = "A shorter half_life" if status["config"]["half_life"] else "A half_life"
        yield (
            f"Drift: the error rate rose at {clock_time(drift['time'])}. {advice} would follow a"
            " lasting change; `streamnb evaluate --tune` finds one."
        )


def _facts(status: Status) -> Iterator[tuple[str, str]]:
    def some(*names: str) -> str:
        return ", ".join(f"{status[name]:,} {name.replace('_', ' ')}" for name in names)

    yield "learned", f"{status['learned']:,} ({_rate(status, 'learned', max):,.0f}/s)"
    yield "not learned", some("rejected", "duplicates", "lost")
    yield "backlog", f"{status['backlog']:,} entries, {status['lag_seconds']:,.1f} s behind"
    yield (
        "workers",
        f"{len(status['workers'])} alive, {_rate(status, 'answered', sum):,.0f} requests/s",
    )
    if inputs := status["inputs"]:
        shares = [*inputs["answers"].items()][:3] + [("none", inputs["abstained"])] * bool(
            inputs["abstained"]
        )
        answers = ", ".join(f"{name} {share:.1%}" for name, share in shares)
        yield "answers", f"{answers}, of the latest {inputs['rows']:,}"
    if status["unlearned"]:
        yield "taken back", counted(status["unlearned"], "row")
    late = "waiting_predictions", "waiting_labels", "labelled", "corrected", "forgotten", "expired"
    if any(status[name] for name in late):
        yield "late labels", some(*(name for name in late if status[name]))
    if status["dead_letters_dropped"]:
        yield "dead letters", f"{status['dead_letters_dropped']:,} fell off"
    checkpoint = status["checkpoint"]
    yield "checkpoint", f"{checkpoint['age_seconds']:,.0f} s old" if checkpoint else "none"
    yield "model", f"{_size(status['model_bytes'])}, {counted(len(status['features']), 'feature')}"


def _class_rows(status: Status, most: int, by_score: bool) -> Iterator[list[str]]:
    counts, scores = (
        status["class_counts"],
        status["metrics"]["overall"]["classes"] if status["metrics"] else {},
    )
    yield ["class", "count", "precision", "recall"]
    worst = [name for name in worst_first(scores) if name in counts] * by_score
    for name in list(dict.fromkeys(worst + sorted(counts, key=lambda name: -counts[name])))[:most]:
        shares = (percent(scores.get(name, {}).get(key)) for key in ("precision", "recall"))
        yield [name, f"{counts[name]:,.0f}", *shares]
    if len(counts) > most:
        yield [f"{len(counts) - most:,} more", "", "", ""]


class Dashboard:
    def __init__(self) -> None:
        self._history: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=120))

    def remember(self, status: Status) -> None:
        recent = (status["metrics"] or {}).get("recent", {})
        self._history["learned/s"].append(_rate(status, "learned", max))
        self._history["requests/s"].append(_rate(status, "answered", sum))
        self._history["backlog"].append(status["backlog"])
        if recent.get("accuracy") is not None:
            self._history["accuracy %"].append(100 * recent["accuracy"])

    def render(
        self, status: Status, width: int, height: int | None = None, trouble: str | None = None
    ) -> Group:
        parts: list[RenderableType] = [Text(f"Model {status['model']}", "bold")]
        if height is not None:
            parts[0].append("  worst classes first; q quits", "not bold dim")  # type: ignore[union-attr]
        parts += [
            Text(printable(alert), "yellow") for alert in filter(None, [trouble, *_alerts(status)])
        ]
        parts.append(table(_facts(status), left=2, header=False))
        if self._history:
            room = max(width - 24, 4)
            trends = (
                [name, f"{values[-1]:>9,.0f}", _trend_line(list(values)[-room:])]
                for name, values in self._history.items()
            )
            parts += ["", table(trends, left=3, header=False)]
        if (metrics := status["metrics"]) and metrics["overall"]["scored"]:
            shown = [
                *lines(metrics["overall"]),
                ("rows scored", lambda each: f"{each['scored']:,}"),
            ]
            rows = (
                [title, *(show(metrics[each]) for each in ("overall", "recent"))]
                for title, show in shown
            )
            parts += ["", table([["", "overall", "recent"], *rows])]
        most = _CLASSES_SHOWN
        if height is not None:
            most = max(height - len(Console(width=width).render_lines(Group(*parts))) - 3, 2)
        if status["class_counts"]:
            classes = table(_class_rows(status, most, by_score=height is not None))
            classes.columns[0].no_wrap, classes.columns[0].overflow = True, "ellipsis"
            classes.columns[0].max_width = max(width - 33, 6)
            parts += ["", classes]
        return Group(*parts)
