"""A worker's Prometheus metrics."""

import dataclasses
import itertools
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from streamnb.fold.counters import COUNTERS
from streamnb.fold.state import FoldState
from streamnb.service.replica import Replica
from streamnb.service.troubles import CAUSES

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
    "outside": "The share of its recent values that lie outside the learned range.",
    "shift": "How far its recent values are from the learned ones.",
}
_OF_CLASSES = "recall", "average_precision"
_MOST_LABELS = 20  # Features, and classes, of one model.
_INPUT_SECONDS = 0.1
_PUBLISH_SECONDS = 3  # A loop that takes longer to give its figures is shown as down.
_QUALITY = (
    "accuracy",
    "macro_f1",
    "log_loss",
    "calibration_error",
    "majority_accuracy",
    "previous_accuracy",
)


Figures = dict[str, Any]
"""One model's values, by the name of the metric."""


class _Summary(NamedTuple):
    """The figures that follow from a state, and which state that was."""

    version: tuple[str, int] | None
    figures: Figures


class Exporter:
    """Serves the metrics over HTTP, from a thread of its own.

    Only the worker's loop may touch a state. So a scrape, in `collect`, asks for the figures and
    waits, and the loop hands them over in `publish`.
    """

    def __init__(self, host: str, port: int) -> None:
        self._asked = False
        self._published = threading.Event()
        self._figures: dict[str, Figures] = {}
        self._inputs: dict[str, dict[str, Any] | None] = {}
        self._summaries: dict[str, _Summary] = {}
        registry = CollectorRegistry()
        registry.register(self)  # First, so that the latencies are no older than the figures.
        self._latency = Histogram(
            "streamnb_request_seconds",
            "From a request's arrival in Redis to its answer.",
            ["model"],
            buckets=_LATENCY_BUCKETS,
            registry=registry,
        )
        ProcessCollector(registry=registry)
        start_http_server(port, host, registry)

    def observe(self, replica: Replica) -> None:
        """Record the latencies of the requests that a replica has just answered."""
        histogram = self._latency.labels(replica.keys.model)
        for seconds in replica.answerer.latencies():
            histogram.observe(seconds)

    def publish(self, replicas: Mapping[str, Replica]) -> None:
        """Hand the figures over, if a scrape is waiting for them."""
        if self._asked:
            self._asked = False
            self._summaries = {name: self._summary(name, each) for name, each in replicas.items()}
            self._figures = {
                name: _figures(each, self._summaries[name].figures)
                for name, each in replicas.items()
            }
            self._watch_inputs(replicas)
            self._published.set()

    def _watch_inputs(self, replicas: Mapping[str, Replica]) -> None:
        """Compare recent requests with each model, as far as the time allows.

        `_inputs` is in the order of the comparisons, so those that have waited longest go first.
        """
        never_compared = replicas.keys() - self._inputs.keys()
        waiting = [name for name in (*never_compared, *self._inputs) if name in replicas]
        inputs = {name: self._inputs.get(name) for name in waiting}
        end = time.monotonic() + _INPUT_SECONDS
        for name in waiting:
            if time.monotonic() >= end:
                break
            del inputs[name]
            state = replicas[name].reader.state
            inputs[name] = replicas[name].answerer.recent.compared(state) if state else None
        self._inputs = inputs

    def _summary(self, name: str, replica: Replica) -> _Summary:
        """Worked out anew only for a model that has changed, as there may be a thousand."""
        state = replica.reader.state
        if not state:
            return _Summary(None, {})
        version = replica.reader.lineage, state.progress.entries
        known = self._summaries.get(name)
        if known and known.version == version:
            return known
        return _Summary(version, _state_figures(state))

    def collect(self) -> Iterator[Metric]:
        """All the metrics. Prometheus's client calls this for each scrape, in its own thread."""
        self._published.clear()
        self._asked = True
        is_stalled = not self._published.wait(_PUBLISH_SECONDS)
        models = self._figures
        if is_stalled:
            models = {model: figures | {"up": 0} for model, figures in models.items()}
        yield GaugeMetricFamily("streamnb_models", "Models that this worker serves.", len(models))
        yield from _single_values(models)
        yield _trouble_gauge(models)
        yield from _input_gauges(self._inputs)
        yield from _class_gauges(models)
        yield from _quality_gauges(models)


def _single_values(models: Mapping[str, Figures]) -> Iterator[Metric]:
    """The gauges and counters that have one value for each model."""
    for kind, names in ((GaugeMetricFamily, _GAUGES), (CounterMetricFamily, _COUNTERS)):
        for name, about in names.items():
            family = kind(f"streamnb_{name}", about, labels=["model"])
            for model, figures in models.items():
                if name in figures:
                    family.add_metric([model], figures[name])
            yield family


def _trouble_gauge(models: Mapping[str, Figures]) -> Metric:
    about = "1 while that is at stake. The log and `streamnb health` say why."
    gauge = GaugeMetricFamily("streamnb_trouble", about, labels=["model", "cause"])
    for model, figures in models.items():
        for cause in CAUSES:
            gauge.add_metric([model, cause], cause in figures["troubles"])
    return gauge


def _class_gauges(models: Mapping[str, Figures]) -> Iterator[Metric]:
    for name in _OF_CLASSES:
        labels = ["model", "class", "window"]
        gauge = GaugeMetricFamily(f"streamnb_{name}", "Of the commonest classes.", labels=labels)
        for model, figures in models.items():
            for label, window, scores in figures.get("classes", ()):
                if scores[name] is not None:
                    gauge.add_metric([model, label, window], scores[name])
        yield gauge


def _quality_gauges(models: Mapping[str, Figures]) -> Iterator[Metric]:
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
    """How the features and the answers of recent requests look."""
    gauges = {
        name: GaugeMetricFamily(f"streamnb_input_{name}", about, labels=["model", "feature"])
        for name, about in _INPUTS.items()
    }
    answers = GaugeMetricFamily(
        "streamnb_answer_share", "Of recent requests.", labels=["model", "class"]
    )
    for model, inputs in by_model.items():
        if not inputs:
            continue
        wrong = {each["feature"] for each in inputs["warnings"]}
        for feature, figures in itertools.islice(inputs["features"].items(), _MOST_LABELS):
            for name, gauge in gauges.items():
                value = figures.get(name, feature in wrong)  # Only "wrong" is not among them.
                if value is not None:
                    gauge.add_metric([model, feature], value)
        for name, share in itertools.islice(inputs["answers"].items(), _MOST_LABELS):
            answers.add_metric([model, name], share)
    yield from gauges.values()
    yield answers


def _state_figures(state: FoldState) -> Figures:
    """The figures that follow from the log alone."""
    summary = state.summary()
    figures = {name: summary[name] for name in ("learned", "model_bytes", *COUNTERS)}
    figures["overflowed"] = sum(summary["overflow"].values())
    figures["left_out"] = sum(summary["left_out"].values())
    windows = summary["metrics"].items()
    figures["metrics"] = {
        window: {name: each[name] for name in _QUALITY} for window, each in windows
    }
    classes = summary["metrics"]["overall"]["classes"]
    commonest = sorted(classes, key=lambda name: -classes[name]["support"])[:_MOST_LABELS]
    figures["classes"] = [
        (name, window, each["classes"][name])
        for name in commonest
        for window, each in windows
        if name in each["classes"]
    ]
    if summary["drifts"]:
        figures["last_drift_timestamp_seconds"] = summary["drifts"][-1]["time"]
    return figures


def _figures(replica: Replica, of_state: Figures) -> Figures:
    """Those of the state, together with the replica's own."""
    figures = of_state | replica.upkeep.heartbeat.figures
    figures["up"] = replica.following
    figures["troubles"] = set(replica.troubles)
    for outcome, count in dataclasses.asdict(replica.answerer.counts).items():
        figures[f"requests_{outcome}"] = count
    if "checkpoint_time" in figures:
        figures["checkpoint_age_seconds"] = time.time() - figures["checkpoint_time"]
    return figures
