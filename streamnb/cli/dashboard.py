"""A model's status, laid out for a terminal of any width."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from streamnb.cli.terminal import archive_remarks, clock_time, counted, listed, table
from streamnb.evaluate.figures import lines, percent, worst_first
from streamnb.fold import counters
from streamnb.model.advice import declaration, mixed_remark
from streamnb.model.values import printable, shown

Status = Mapping[str, Any]

_BARS = "▁▂▃▄▅▆▇█"
_CLASSES_SHOWN = 20
_WARNINGS_SHOWN = 5


def _rate(status: Status, what: str, combine: Any) -> float:
    """The workers' rates as one. Each learns every row, but they share the requests."""
    return float(combine([0, *(worker[f"{what}_per_second"] for worker in status["workers"])]))


def _trend_line(values: Sequence[float]) -> str:
    low = min(values)
    span = max(values) - low
    if not span:
        return _BARS[0] * len(values)
    return "".join(_BARS[round((value - low) / span * (len(_BARS) - 1))] for value in values)


def _size(size: float) -> str:
    return f"{size / 2**20:,.1f} MB" if size >= 2**20 else f"{size / 2**10:,.1f} kB"


def _with_counts(counts: dict[str, int]) -> str:
    return listed(f"{name} ({count:,})" for name, count in counts.items())


def _alerts(status: Status) -> Iterator[str]:
    """What an operator should act on, a sentence each."""
    if not status["workers"]:
        yield f"No worker is alive; start one with `streamnb worker --model {status['model']}`."
    for worker in status["workers"]:
        for trouble in worker["troubles"].values():
            yield f"Worker {worker['name']}: {trouble}."
    if status["predictions_dropped"]:
        yield (
            f"Predictions dropped for lack of room: {status['predictions_dropped']:,}. They cannot"
            " be labelled; raise late_labels.max_bytes or Redis's memory, or lower keep_days."
        )
    for remark in archive_remarks(status["archive"]):
        yield f"{remark[0].upper()}{remark[1:]}."
    if status["lost"]:
        yield f"Log entries lost: {status['lost']:,}. The workers' logs say when."
    if status["brought_back"]:
        yield (
            f"A restore brought back {counted(status['brought_back'], 'forgotten row')}. Forgetting"
            " an id again says whether its row is among them, and what to do."
        )
    if status["dead_letters"]:
        yield f"{counted(status['dead_letters'], 'dead letter')}; `streamnb dead list` says why."
    if status["overflow"]:
        yield (
            "New values are ignored, as they never repeat or are past a limit, in:"
            f' {_with_counts(status["overflow"])}. Declare an id as "ignore".'
        )
    for name, features in list(status["keyed_by_ids"].items())[:_WARNINGS_SHOWN]:
        yield (
            f"The object {shown(name)} has {features:,} features, and looks keyed by ids."
            f" To leave it out, declare {declaration(f'{name}.*', 'ignore')}."
        )
    for name, kinds in list(status["mixed"].items())[:_WARNINGS_SHOWN]:
        yield f"{mixed_remark(name, kinds)}."
    if status["left_out"]:
        yield f"Values that could not be used were left out of: {_with_counts(status['left_out'])}."
    inputs = status["inputs"] or {}
    for warning in inputs.get("warnings", [])[:_WARNINGS_SHOWN]:
        yield f"Recent requests: {warning['text']}."
    if status["drifts"]:
        drift = status["drifts"][-1]
        advice = "A shorter half_life" if status["config"]["half_life"] else "A half_life"
        yield (
            f"Drift: the error rate rose at {clock_time(drift['time'])}. {advice} would follow a"
            " lasting change; `streamnb evaluate --tune` finds one."
        )


def _facts(status: Status) -> Iterator[tuple[str, str]]:
    def some(*names: str) -> str:
        return ", ".join(f"{status[name]:,} {name.replace('_', ' ')}" for name in names)

    yield "learned", f"{status['learned']:,} ({_rate(status, 'learned', max):,.0f}/s)"
    yield "not learned", some(counters.REJECTED, counters.DUPLICATES, counters.LOST)
    yield "backlog", f"{status['backlog']:,} entries, {status['lag_seconds']:,.1f} s behind"
    requests = _rate(status, "answered", sum)
    yield "workers", f"{len(status['workers'])} alive, {requests:,.0f} requests/s"
    if inputs := status["inputs"]:
        shares = list(inputs["answers"].items())[:3]
        if inputs["abstained"]:
            shares.append(("none", inputs["abstained"]))
        answers = ", ".join(f"{name} {share:.1%}" for name, share in shares)
        yield "answers", f"{answers}, of the latest {inputs['rows']:,}"
    if status[counters.UNLEARNED]:
        yield "taken back", counted(status[counters.UNLEARNED], "row")
    late = "waiting_predictions", "waiting_labels", *counters.OF_LATE_LABELS, "expired"
    if any(status[name] for name in late):
        yield "late labels", some(*(name for name in late if status[name]))
    if status["dead_letters_dropped"]:
        yield "dead letters", f"{status['dead_letters_dropped']:,} fell off"
    checkpoint = status["checkpoint"]
    yield "checkpoint", f"{checkpoint['age_seconds']:,.0f} s old" if checkpoint else "none"
    yield "model", f"{_size(status['model_bytes'])}, {counted(len(status['features']), 'feature')}"


def _class_rows(status: Status, most: int, by_score: bool) -> Iterator[list[str]]:
    """Headings, and then the commonest classes, or `by_score` the worst."""
    counts = status["class_counts"]
    scores = status["metrics"]["overall"]["classes"] if status["metrics"] else {}
    names = sorted(counts, key=lambda name: -counts[name])
    if by_score:
        worst = [name for name in worst_first(scores) if name in counts]
        names = list(dict.fromkeys(worst + names))
    yield ["class", "count", "precision", "recall"]
    for name in names[:most]:
        score = scores.get(name, {})
        precision = percent(score.get("precision"))
        recall = percent(score.get("recall"))
        yield [name, f"{counts[name]:,.0f}", precision, recall]
    if len(counts) > most:
        yield [f"{len(counts) - most:,} more", "", "", ""]


def _class_table(status: Status, most: int, by_score: bool, width: int) -> Table:
    classes = table(_class_rows(status, most, by_score))
    names = classes.columns[0]
    names.no_wrap = True  # A line each, or they would not fit the height.
    names.overflow = "ellipsis"
    names.max_width = max(width - 33, 6)
    return classes


def _metrics_table(metrics: dict[str, Any]) -> Table:
    overall = metrics["overall"]
    recent = metrics["recent"]
    rows = [["", "overall", "recent"]]
    for title, show in lines(overall):
        rows.append([title, show(overall), show(recent)])
    rows.append(["rows scored", f"{overall['scored']:,}", f"{recent['scored']:,}"])
    return table(rows)


class Dashboard:
    """Draws a status, with the trends of those that it was asked to remember."""

    def __init__(self) -> None:
        self._history: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=120))

    def remember(self, status: Status) -> None:
        """Add a point to each trend."""
        recent = (status["metrics"] or {}).get("recent", {})
        self._history["learned/s"].append(_rate(status, "learned", max))
        self._history["requests/s"].append(_rate(status, "answered", sum))
        self._history["backlog"].append(status["backlog"])
        if recent.get("accuracy") is not None:
            self._history["accuracy %"].append(100 * recent["accuracy"])

    def render(
        self, status: Status, width: int, height: int | None = None, trouble: str | None = None
    ) -> Group:
        """One screen. It has a `height` only under --watch, and then shows the classes that fit.

        `trouble` says why the status could not be refreshed.
        """
        title = Text(f"Model {status['model']}", "bold")
        if height is not None:
            title.append("  worst classes first; q quits", "not bold dim")
        parts: list[RenderableType] = [title]
        if trouble:
            parts.append(Text(printable(trouble), "yellow"))
        parts += [Text(printable(alert), "yellow") for alert in _alerts(status)]
        parts.append(table(_facts(status), left=2, header=False))
        if self._history:
            parts += ["", self._trends(width)]
        metrics = status["metrics"]
        if metrics and metrics["overall"]["scored"]:
            parts += ["", _metrics_table(metrics)]

        most = _CLASSES_SHOWN
        if height is not None:
            lines_used = len(Console(width=width).render_lines(Group(*parts)))
            most = max(height - lines_used - 3, 2)
        if status["class_counts"]:
            parts += ["", _class_table(status, most, by_score=height is not None, width=width)]
        return Group(*parts)

    def _trends(self, width: int) -> Table:
        room = max(width - 24, 4)
        rows = []
        for name, values in self._history.items():
            rows.append([name, f"{values[-1]:>9,.0f}", _trend_line(list(values)[-room:])])
        return table(rows, left=3, header=False)
