"""Is it still working? Labels may be weeks away, so the requests must show it."""

import contextlib
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from streamnb import InvalidRow
from streamnb.service.embedded import free_port
from tests.evaluate.test_thresholds import payments
from tests.rows import learned, public
from tests.service.test_left_alone import scraped

ALERTS = Path(__file__).parents[2] / "workers/alerts.yml"


def skewed(rows, seed):
    X = payments(rows, 0.01, seed)
    return X.assign(
        amount=(50 * 2 ** X["amount"]).round(2),
        card=[f"c{i * seed}" for i in range(rows)],
        channel=np.random.default_rng(seed).choice(["web", "app"], rows, p=[0.7, 0.3]),
    ), X.pop("label")


def in_some(X, share, **values):
    is_hit = np.random.default_rng(0).random(len(X)) < share
    return X.assign(**{name: X[name].mask(is_hit, value) for name, value in values.items()})


@pytest.fixture
def url(server):
    return server.url


def warnings(client):
    return {each["feature"]: each["text"] for each in client.status()["inputs"]["warnings"]}


@pytest.mark.parametrize(
    ("fault", "feature", "words"),
    [
        (lambda X: X.assign(amount=100 * X["amount"]), "amount", "is typically"),
        (lambda X: X.assign(amount=X["amount"] / 100), "amount", "is typically"),
        (lambda X: X.assign(shop=None), "shop", "is missing from 100%"),
        (lambda X: X.assign(shop=X["shop"].str.upper()), "shop", "unseen value in 100%"),
        (lambda X: X.assign(shop="s8"), "shop", "different mix"),
        (lambda X: in_some(X, 0.3, amount=100 * X["amount"]), "amount", "outside its learned"),
        (lambda X: in_some(X, 0.3, amount=X["amount"] / 100), "amount", "outside its learned"),
        (lambda X: in_some(X, 0.25, amount=None), "amount", "is missing from 2"),
        (lambda X: in_some(X, 0.2, shop="new"), "shop", "unseen value in"),
        (lambda X: X.assign(amount=49.99), "amount", "stuck on 49.99"),
        (lambda X: X.assign(channel="web"), "channel", "stuck on 'web'"),
        (lambda X: X.rename(columns={"shop": "store"}), "store", "never learned"),
    ],
)
def test_status_names_what_looks_wrong_until_it_is_mended(client, cli, fault, feature, words):
    (X, y) = skewed(5000, 1)
    (later, _) = skewed(500, 7)
    X.loc[10, "amount"] = 2_000_000
    client.wait(client.learn_many(X.drop(columns="label"), y))
    later = later.drop(columns="label")
    client.predict_many(later)
    assert warnings(client) == {}
    for row in fault(later).to_dict("records"):
        client.predict(row)
    assert words in warnings(client)[feature]
    assert words in cli("status").out
    client.predict_many(later)
    assert warnings(client) == {}


@pytest.mark.parametrize("name", ["payments", "adult", "airline-tweets", "sick", "weather"])
def test_real_traffic_raises_no_alarm(client, name):
    X = pd.read_csv(public(f"{name}.csv.gz"), nrows=40_000)
    y = X.pop(X.columns[-1])
    half = len(X) // 2
    client.wait(client.learn_many(X[:half], y[:half]))
    for start in range(half, len(X), 1000):
        client.predict_many(X[start : start + 400])
        assert warnings(client) == {}


@pytest.mark.parametrize("how", ["in order", "shuffled", "elsewhere"])
def test_ordinary_days_and_nights_raise_no_alarm(client, how):
    chance = np.random.default_rng(0)
    hours = np.repeat(np.arange(8 * 24), np.tile([60] * 7 + [500] * 17, 8))
    is_night = hours % 24 < 7

    def by_time(day, night):
        return np.where(is_night, night, day)

    X = pd.DataFrame(
        {
            "hour": hours % 24,
            "weekday": (hours // 24 % 7).astype(str),
            "amount": chance.lognormal(by_time(4, 3.4), 1).round(2),
            "abroad": chance.random(len(hours)) < by_time(0.1, 0.5),
            "coupon": pd.Series("x", range(len(hours))).mask(
                chance.random(len(hours)) < by_time(0.2, 0.3)
            ),
        }
    )
    if how == "in order":  # Only the order shows that this one comes in runs.
        X["crew"] = by_time("first", "second")
    past = X[hours < 7 * 24]
    past = past if how == "in order" else past.sample(frac=1, random_state=0)
    y = chance.random(len(past)) < 0.01
    if how == "elsewhere":
        client.restore(learned(zip(past.to_dict("records"), y, strict=True)))
    else:
        client.wait(client.learn_many(past, y))
    for start in range(len(past), len(X) - 400, 400):
        client.predict_many(X[start : start + 400])
        assert warnings(client) == {}


def test_prometheus_has_what_the_alerts_need(server, start_process, connect):
    start_process(server.url, "--metrics-port", port := free_port()).serving()
    client = connect(server.url)
    (X, y) = skewed(2000, 1)
    X = X.drop(columns="label").assign(**{f"n{i}": 1.5 for i in range(40)})
    client.wait(client.learn_many(X, y))
    client.predict_many(X.assign(n39=None))
    page = scraped(port)
    assert 'streamnb_input_wrong{feature="n39",model="default"} 1' in page
    assert page.count("streamnb_input_missing{") == 20
    needed = {
        word.strip("()").partition("[")[0]
        for word in ALERTS.read_text().replace("(", " ").split()
        if word.startswith("streamnb_")
    }
    assert "\nstreamnb_models 1" in page
    needed.remove("streamnb_models")
    needed |= {
        "streamnb_average_precision",
        "streamnb_recall",
        "streamnb_answer_share",
        "streamnb_waiting_predictions",
    }
    assert [name for name in needed if f"\n{name}{{" not in page] == []


def test_the_alerts_fire_when_they_should_and_only_then():
    if not shutil.which("promtool"):
        pytest.skip("promtool is not installed")
    subprocess.run(
        ["promtool", "test", "rules", Path(__file__).with_name("alerts_test.yml")], check=True
    )


def test_the_live_view_puts_the_worst_class_first_and_q_quits(client):
    client.wait(
        client.learn_many(
            [{"x": "a"}] * 90 + [{"x": "a"}, {"x": "b"}] * 9, ["good"] * 90 + ["poor", "fine"] * 9
        )
    )
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "streamnb", "status", "--watch"]
    seen = b""
    with subprocess.Popen(
        command, stdin=theirs, stdout=theirs, env=os.environ | {"LINES": "50", "TERM": "xterm"}
    ) as process:
        while b"good" not in seen:
            seen += os.read(ours, 4096)
        os.write(ours, b"q")
    assert process.returncode == 0
    assert seen.index(b"poor") < seen.index(b"fine") < seen.index(b"good")


@pytest.mark.parametrize("default_kind", [None, "counts"])
def test_odd_requests_raise_no_error_and_bags_no_alarm(client, default_kind):
    client.configure({"default_kind": default_kind})
    client.wait(client.learn_many([{"x": 1}, {"x": 2}] * 100, ["a", "b"] * 100))
    client.predict_many([{"x": 1}, {"x": 2}] * 100)
    for row in ({"x": "much"}, {"x": [1]}, {"x": {"y" * 999: 1}}, {"": {"": []}}, {"x": b"raw"}):
        with contextlib.suppress(InvalidRow):
            client.predict(row)
    assert warnings(client) == {}
