"""A worker's Prometheus metrics."""

import itertools
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from streamnb.fold.state import COUNTERS, State
from streamnb.service.replica import Replica

_LATENCY_BUCKETS = (0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
_GAUGES = {
    "up": "1 while the worker follows the model's log.",
    "learned": "Rows in the model.",
    "backlog": "Entries of the log not yet learned.",
    "waiting_predictions": "Remembered predictions that have no label yet.",
    "model_bytes": "The model's size.",
    "checkpoint_age_seconds": "The age of the newest checkpoint.",
    "last_drift_timestamp_seconds": "When the error rate was last seen to rise.",
}
_COUNTERS = {
    **{name: f"The count that `status` shows as {name}." for name in COUNTERS},
    "overflowed": "Values ignored because their feature is full.",
    "left_out": "Values that could not be used, in rows that were learned.",
    "predictions_dropped": "Remembered predictions that were dropped for lack of room.",
    "requests_answered": "Requests that this worker answered.",
    "requests_failed": "Requests that got an error reply.",
    "requests_dropped": "Requests that were past their deadline.",
}
_INPUTS = {
    "wrong": "1 if the feature looks wrong in recent requests. `streamnb status` says how.",
    "missing": "The share of recent requests without the feature.",
    "unseen": "The share of its recent values that were never learned.",
    "shift": "How far its recent values are from the learned ones.",
}
_MOST_LABELS = 20  # Features, and classes, of one model.
_INPUT_SECONDS = 0.1
_TROUBLES = "learning", "checkpoint", "snapshot", "memory"
_QUALITY = (
    "accuracy",
    "macro_f1",
    "log_loss",
    "calibration_error",
    "majority_accuracy",
    "previous_accuracy",
)


class Exporter:
    """A scrape asks the worker's loop for the figures, as only that thread may touch the state."""

    def __init__(self, host: str, port: int) -> None:
        self._asked, self._published = False, threading.Event()
        self._figures: dict[str, dict[str, Any]] = {}
        self._inputs: dict[str, dict[str, Any] | None] = {}
        self._summaries: dict[str, tuple[Any, dict[str, Any]]] = {}
        registry = CollectorRegistry()
        registry.register(self)  # First, so that the latencies are no older than the figures.
        about = "From a request's arrival in Redis to its answer."
        name, buckets = "streamnb_request_seconds", _LATENCY_BUCKETS
        self._latency = Histogram(name, about, ["model"], buckets=buckets, registry=registry)
        ProcessCollector(registry=registry)
        start_http_server(port, host, registry)

    def observe(self, replica: Replica) -> None:
        histogram = self._latency.labels(replica.keys.model)
        for seconds in replica.answerer.latencies():
            histogram.observe(seconds)

    def publish(self, replicas: Mapping[str, Replica]) -> None:
        if self._asked:
            self._asked = False
            self._summaries = {name: self._summary(name, each) for name, each in replicas.items()}
            self._figures = {
                name: _figures(each, self._summaries[name][1]) for name, each in replicas.items()
            }
            self._watch_inputs(replicas)
            self._published.set()

    def _watch_inputs(self, replicas: Mapping[str, Replica]) -> None:
        """Among many models, a scrape looks anew at those that have waited longest."""
        waiting = [
            name
            for name in (*(replicas.keys() - self._inputs.keys()), *self._inputs)
            if name in replicas
        ]
        inputs, end = (
            {name: self._inputs.get(name) for name in waiting},
            time.monotonic() + _INPUT_SECONDS,
        )
        for name in itertools.takewhile(lambda _: time.monotonic() < end, waiting):
            del inputs[name]
            state = replicas[name].reader.state
            inputs[name] = replicas[name].answerer.recent.compared(state) if state else None
        self._inputs = inputs

    def _summary(self, name: str, replica: Replica) -> tuple[Any, dict[str, Any]]:
        """Worked out anew only for a model that has changed, as there may be a thousand."""
        state = replica.reader.state
        version = state and (replica.reader.lineage, state.progress.entries)
        known = self._summaries.get(name)
        return (
            known if known and known[0] == version else (version, _summary(state) if state else {})
        )

    def collect(self) -> Iterator[Metric]:
        self._published.clear()
        self._asked = True
        stalled: dict[str, Any] = {} if self._published.wait(3) else {"up": 0}
        models = {model: figures | stalled for model, figures in self._figures.items()}
        for kind, names in ((GaugeMetricFamily, _GAUGES), (CounterMetricFamily, _COUNTERS)):
            for name, about in names.items():
                family = kind(f"streamnb_{name}", about, labels=["model"])
                for model, figures in models.items():
                    if name in figures:
                        family.add_metric([model], figures[name])
                yield family
        about = "1 while that is at stake. The log and `streamnb health` say why."
        troubles = GaugeMetricFamily("streamnb_trouble", about, labels=["model", "cause"])
        for model, figures in models.items():
            for cause in _TROUBLES:
                troubles.add_metric([model, cause], cause in figures["troubles"])
        yield troubles
        yield from _input_gauges(self._inputs)
        recall = GaugeMetricFamily(
            "streamnb_recall", "Of the commonest classes.", labels=["model", "class", "window"]
        )
        for model, figures in models.items():
            for name, window, value in figures.get("recalls", ()):
                recall.add_metric([model, name, window], value)
        yield recall
        for name in _QUALITY:
            gauge = GaugeMetricFamily(
                f"streamnb_{name}", "Test-then-train.", labels=["model", "window"]
            )
            for model, figures in models.items():
                for window, metrics in figures.get("metrics", {}).items():
                    if metrics[name] is not None:
                        gauge.add_metric([model, window], metrics[name])
            yield gauge


def _input_gauges(by_model: Mapping[str, dict[str, Any] | None]) -> Iterator[Metric]:
    gauges = {
        name: GaugeMetricFamily(f"streamnb_input_{name}", about, labels=["model", "feature"])
        for name, about in _INPUTS.items()
    }
    answers = GaugeMetricFamily(
        "streamnb_answer_share", "Of recent requests.", labels=["model", "class"]
    )
    for model, inputs in ((model, each) for model, each in by_model.items() if each):
        wrong = {each["feature"] for each in inputs["warnings"]}
        for feature, figures in itertools.islice(inputs["features"].items(), _MOST_LABELS):
            for name, gauge in gauges.items():
                if (value := figures.get(name, feature in wrong)) is not None:
                    gauge.add_metric([model, feature], value)
        for name, share in itertools.islice(inputs["answers"].items(), _MOST_LABELS):
            answers.add_metric([model, name], share)
    yield from (*gauges.values(), answers)


def _summary(state: State) -> dict[str, Any]:
    summary = state.summary()
    figures = {name: summary[name] for name in ("learned", "model_bytes", *COUNTERS)}
    figures["overflowed"] = sum(summary["overflow"].values())
    figures["left_out"] = sum(summary["left_out"].values())
    windows = summary["metrics"].items()
    figures["metrics"] = {
        window: {name: each[name] for name in _QUALITY} for window, each in windows
    }
    classes = summary["metrics"]["overall"]["classes"]
    figures["recalls"] = [
        (name, window, recall)
        for name in sorted(classes, key=lambda name: -classes[name]["support"])[:_MOST_LABELS]
        for window, each in windows
        if (recall := each["classes"].get(name, {}).get("recall")) is not None
    ]
    for drift in summary["drifts"]:
        figures["last_drift_timestamp_seconds"] = drift["time"]
    return figures


def _figures(replica: Replica, summary: dict[str, Any]) -> dict[str, Any]:
    figures = summary | replica.upkeep.figures | {"up": replica.following}
    figures |= {f"requests_{name}": n for name, n in replica.answerer.counts.items()}
    if "checkpoint_time" in figures:
        figures["checkpoint_age_seconds"] = time.time() - figures["checkpoint_time"]
    return figures | {"troubles": set(replica.upkeep.troubles)}
