"""A worker's Prometheus metrics."""

import threading
from collections.abc import Iterator
from typing import Any

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from streamnb.fold.state import COUNTERS
from streamnb.service.replica import Replica

_LATENCY_BUCKETS = (0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
_GAUGES = {
    "up": "1 while the worker follows the model's log.",
    "learned": "Rows in the model.",
    "backlog": "Entries of the log not yet learned.",
    "model_bytes": "The model's size.",
    "checkpoint_age_seconds": "The age of the newest checkpoint.",
    "last_drift_timestamp_seconds": "When the error rate was last seen to rise.",
}
_COUNTERS = {
    **{name: f"The count that `status` shows as {name}." for name in COUNTERS},
    "overflowed": "Values ignored because their feature is full.",
    "left_out": "Values that could not be used, in rows that were learned.",
    "requests_answered": "Requests that this worker answered.",
    "requests_failed": "Requests that got an error reply.",
    "requests_dropped": "Requests that were past their deadline.",
}
_QUALITY = "accuracy", "log_loss", "calibration_error", "majority_accuracy", "previous_accuracy"


class Exporter:
    """A scrape asks the worker's loop for the figures, as only that thread may touch the state."""

    def __init__(self, replicas: list[Replica], host: str, port: int) -> None:
        self._replicas = replicas
        self._asked, self._published = False, threading.Event()
        self._figures: dict[str, dict[str, Any]] = {}
        registry = CollectorRegistry()
        registry.register(self)  # First, so that the latencies are no older than the figures.
        about = "From a request's arrival in Redis to its answer."
        name, buckets = "streamnb_request_seconds", _LATENCY_BUCKETS
        latency = Histogram(name, about, ["model"], buckets=buckets, registry=registry)
        self._latency = {replica: latency.labels(replica.keys.model) for replica in replicas}
        ProcessCollector(registry=registry)
        start_http_server(port, host, registry)

    def observe(self, replica: Replica) -> None:
        for seconds in replica.answerer.latencies():
            self._latency[replica].observe(seconds)

    def publish(self) -> None:
        if self._asked:
            self._asked = False
            self._figures = {replica.keys.model: _figures(replica) for replica in self._replicas}
            self._published.set()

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
        for name in _QUALITY:
            gauge = GaugeMetricFamily(
                f"streamnb_{name}", "Test-then-train.", labels=["model", "window"]
            )
            for model, figures in models.items():
                for window, metrics in figures.get("metrics", {}).items():
                    if metrics[name] is not None:
                        gauge.add_metric([model, window], metrics[name])
            yield gauge


def _figures(replica: Replica) -> dict[str, Any]:
    answerer, state = replica.answerer, replica.reader.state
    figures: dict[str, Any] = {f"requests_{name}": n for name, n in answerer.counts.items()}
    figures["up"] = replica.following
    if state:
        figures |= state.summary() | replica.upkeep.figures
        figures["overflowed"] = sum(figures["overflow"].values())
        figures["left_out"] = sum(figures["left_out"].values())
        for drift in figures["drifts"]:
            figures["last_drift_timestamp_seconds"] = drift["time"]
    return figures
