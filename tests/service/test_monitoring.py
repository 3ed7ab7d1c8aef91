import json
import time
import urllib.request

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from streamnb.service.embedded import free_port, worker_thread
from tests.rows import mixed_rows, split
from tests.servers import eventually


def test_prometheus_metrics_and_json_logs(server, start_process, connect):
    port = free_port()
    worker = start_process(server.url, "--metrics-port", port, "--log-json").serving()
    client = connect(server.url)
    client.configure({"features": {"x": "continuous"}})
    client.learn_many(*split(mixed_rows(50)))
    client.predict({}, after=client.learn_many([{"x": "\x1b[2J\n"}] * 3000, ["a"] * 3000))
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"http://127.0.0.1:{port}/metrics"
    ) as page:
        families = list(text_string_to_metric_families(page.read().decode()))
    values = {
        (each.name, each.labels.get("window")): each.value
        for family in families
        for each in family.samples
    }
    assert [
        values[f"streamnb_{name}", None]
        for name in ("up", "learned", "rejected_total", "request_seconds_count")
    ] == [1, 50, 3000, 1]
    assert (
        values["streamnb_accuracy", "overall"] == client.status()["metrics"]["overall"]["accuracy"]
    )
    lines = [json.loads(line) for line in worker.log.splitlines()]
    assert [line["level"] for line in lines] == ["info", "info", "warning"]


def test_drift_is_shown_with_its_time_and_kept_over_a_restart(url, connect, start_worker):
    X = np.random.default_rng(0).normal(size=(6000, 1))
    client = connect(url)
    with worker_thread(url, "default"):
        client.wait(client.learn_many(X[:5000], X[:5000, 0] > 0))
        assert client.status()["drifts"] == []
        position = client.learn_many(X[5000:], X[5000:, 0] < 0)
        drifts = eventually(lambda: client.status()["drifts"])
    start_worker(url)
    assert client.status()["drifts"] == drifts
    assert drifts[0]["position"] == position
    assert abs(drifts[0]["time"] - time.time()) < 60
