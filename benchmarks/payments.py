"""The weighted model on payments, whose labels come late, in bursts, or by default."""

import contextlib
import json
import time

import numpy as np
import pandas as pd
import redis
from sklearn.metrics import average_precision_score

from benchmarks import data
from benchmarks.harness import heading, line
from benchmarks.order import FLAGGED
from benchmarks.processes import poll, preload, server, worker
from streamnb.config import ModelConfig
from streamnb.evaluate.backtest import Trial, WarmUp, backtest
from streamnb.files.chunk import Chunk
from streamnb.model.rows import frames
from streamnb.wire.keys import Keys

DAY = 86_400
HISTORY_DAYS, KEEP_DAYS, SCORED_FROM = 20, 30, 50
SETTINGS = {"weighted": True, "costs": {"fraud": {"legit": 20}}}


def payments():
    """The rows, their labels, and each one's time in days."""
    X, y = data.public("payments")
    times = pd.to_datetime(X["created"])
    days = (times - times[0].normalize()).dt.total_seconds().to_numpy() / DAY
    return X.astype({"card_id": str, "merchant_id": str}), y, days


def with_chargebacks(days, is_fraud):
    """When each label is known: a history at once, then fraud after 2 to 12 days."""
    delays = np.where(is_fraud, np.random.default_rng(0).uniform(2, 12, len(days)), KEEP_DAYS)
    return np.where(days < HISTORY_DAYS, HISTORY_DAYS, days + delays)


ARRIVALS = {
    "by the next day": lambda days, _: np.floor(days) + 1,
    "after 7 days": lambda days, _: days + 7,
    "fraud after 2 to 12 days, the rest after 30": with_chargebacks,
}


def backtested(X, y, days, known):
    """The average precision and the share flagged."""
    trial = Trial(ModelConfig.checked(SETTINGS), warm_up=WarmUp(until=SCORED_FROM * DAY))
    times = list(zip((days * DAY).tolist(), (known * DAY).tolist(), strict=True))
    table = frames.as_table(frames.as_batch(X))
    backtest([Chunk(table, y.tolist(), None, None, table, range(len(y)), times)], [trial])
    summary = trial.summary()
    flagged = sum(answers.get("fraud", 0) for answers in summary["confusion"].values())
    return summary["classes"]["fraud"]["average_precision"], flagged / summary["scored"]


def served(url, client, X, y, days, seconds_a_day):
    """The same for the last way of arriving, through a worker whose predictions really expire."""
    keys, is_fraud = Keys("default"), (y == "fraud").to_numpy()
    late_labels = {"keep_days": KEEP_DAYS * seconds_a_day / DAY, "default": "legit"}
    client.configure(SETTINGS | {"late_labels": late_labels})
    client.wait(client.learn_many(X[days < HISTORY_DAYS], y[days < HISTORY_DAYS]))
    known, scores, start = with_chargebacks(days, is_fraud), {}, time.monotonic()
    with redis.Redis.from_url(url) as connection:
        for step in range(4 * HISTORY_DAYS, 4 * int(days[-1] + 1)):
            now, end = step / 4, (step + 1) / 4
            time.sleep(max(start + (now - HISTORY_DAYS) * seconds_a_day - time.monotonic(), 0))
            due = np.flatnonzero(is_fraud & (days >= HISTORY_DAYS) & (known >= now) & (known < end))
            if len(due):
                preload(url, keys.labels, [{"id": i, "label": "fraud"} for i in due.tolist()])
            first, stop = np.searchsorted(days, [now, end]).tolist()
            rows = enumerate(X[first:stop].to_dict("records"), first)
            preload(url, keys.requests, [{"features": x, "id": i, "reply": "all"} for i, x in rows])
            replies = f"{keys.prefix}replies:all"
            poll(lambda replies=replies, sent=stop - first: connection.llen(replies) == sent)
            for reply in map(json.loads, connection.lpop(replies, stop - first)):
                scores[int(reply["id"])] = reply["proba"]["fraud"]
    assert client.status()["expired"] > len(X) / 5
    scored = np.flatnonzero(days >= SCORED_FROM)
    proba = np.array([scores[i] for i in scored.tolist()])
    return average_precision_score(is_fraud[scored], proba), (proba > FLAGGED).mean()


class Bursts:
    """A served model that has learned the first days, and can be put back to that."""

    FIRST_DAY = 35

    def __init__(self, client):
        self.client = client
        self.X, self.y, days = payments()
        self.day = days.astype(int) - self.FIRST_DAY
        self.fraud = (self.y == "fraud").to_numpy()
        client.configure(SETTINGS)
        self.learn(self.day < 0)
        self.history = client.snapshot()

    def learn(self, rows):
        self.client.wait(self.client.learn_many(self.X.iloc[rows], self.y.iloc[rows]))

    def scores(self, day):
        return [each.proba["fraud"] for each in self.client.predict_many(self.X[self.day == day])]

    def only(self, label, days):
        """The mean P(fraud) after some days in which just one label came."""
        self.client.restore(self.history)
        self.learn((self.day >= 0) & (self.day < days) & (self.y == label).to_numpy())
        return np.mean(self.scores(days))

    def daily(self, days, chargebacks_last):
        """The mean P(fraud) and the average precision, with each day scored and then learned."""
        self.client.restore(self.history)
        scores = []
        for day in range(days):
            scores += self.scores(day)
            rows = np.flatnonzero(self.day == day)
            self.learn(rows[np.argsort(self.fraud[rows] & chargebacks_last, kind="stable")])
        truth = self.fraud[(self.day >= 0) & (self.day < days)]
        return np.mean(scores), average_precision_score(truth, scores)


@contextlib.contextmanager
def a_worker():
    with server() as url, worker(url) as (_, client):
        yield url, client


def late_labels():
    heading(f"Payments, days {SCORED_FROM} to 70", "Labels come", "Average precision", "Flagged")
    X, y, days = payments()
    results = {
        name: backtested(X, y, days, known(days, y == "fraud")) for name, known in ARRIVALS.items()
    }
    with a_worker() as (url, client):
        results["the same through a worker, with real expiry"] = served(
            url, client, X, y, days, 1.5
        )
    for name, (precision, flagged) in results.items():
        line(name, f"{precision:.2f}", f"{flagged:.1%}")


def bursts():
    heading(f"Payments after {Bursts.FIRST_DAY} days", "Then", "Mean P(fraud)", "Average precision")
    with a_worker() as (_, client):
        days = Bursts(client)
        line("the true rate", f"{days.fraud[days.day >= 0].mean():.4f}", "")
        for name, nightly in (("14 days in time order", False), ("14 nightly files", True)):
            mean, precision = days.daily(14, nightly)
            line(name, f"{mean:.4f}", f"{precision:.3f}")
        line("7 days of chargebacks alone", f"{days.only('fraud', 7):.4f}", "")
        line("7 days without any", f"{days.only('legit', 7):.4f}", "")


if __name__ == "__main__" and data.public("payments"):
    late_labels()
    bursts()
