"""The weighted model when labels come sorted, in bursts, or wrong."""

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from benchmarks import data
from benchmarks.harness import heading, line
from benchmarks.processes import poll, preload, server, worker
from streamnb import NaiveBayes
from streamnb.wire.keys import Keys

TABLES = "credit-g", "sick", "mushroom", "telco-churn", "adult", "letter"
TEXTS = "sms-spam", "airline-tweets", "thai", "banking77"
ORDERS = {
    "shuffled": lambda y: np.arange(len(y)),
    "sorted": lambda y: np.argsort(y, kind="stable"),
    "blocks": lambda y: np.lexsort((y, np.arange(len(y)) // 500)),
}
HISTORY_DAYS = 35
PAYMENTS = {"weighted": True, "features": {"card_id": "categorical", "merchant_id": "categorical"}}


def accuracy(name, order, weighted=True):
    """In %, with each fifth of the rows in turn held out, after learning the others in an order."""
    (X, y), right = data.public(name), 0
    kinds = dict.fromkeys(X, "text") if name in TEXTS else None
    for held_out in np.array_split(np.arange(len(X)), 5):
        rows = np.delete(np.arange(len(X)), held_out)
        rows = rows[ORDERS[order](y.to_numpy()[rows])]
        model = NaiveBayes(kinds, weighted=weighted)
        model.learn_many(X.iloc[rows], y.iloc[rows])
        right += (model.predict_many(X.iloc[held_out]) == y.iloc[held_out]).sum()
    return 100 * right / len(X)


def sorted_files():
    heading("Accuracy in % by order of learning", "Data", "plain", *ORDERS)
    table = []
    for name in filter(data.public, TABLES + TEXTS):
        table.append([accuracy(name, "sorted", False), *(accuracy(name, each) for each in ORDERS)])
        line(name, *(f"{each:.1f}" for each in table[-1]))
    if table:
        line("mean", *(f"{each:.1f}" for each in np.mean(table, axis=0)))


class Payments:
    """A served model that has learned the first days, and can be put back to that."""

    def __init__(self, url, client):
        self.url, self.client = url, client
        self.X, self.y = data.public("payments")
        times = pd.to_datetime(self.X.pop("created"))
        self.day = (times - times[0].normalize()).dt.days.to_numpy() - HISTORY_DAYS
        self.fraud = (self.y == "fraud").to_numpy()
        client.configure(PAYMENTS)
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

    def labelled(self, *labels):
        """The mean P(fraud) after 1,000 good payments have had these late labels in turn."""
        self.client.restore(self.history)
        rows = self.X[(self.day == 0) & ~self.fraud][:1000].to_dict("records")
        ids = [f"{labels}{i}" for i in range(len(rows))]
        for id, x in zip(ids, rows, strict=True):
            self.client.predict(x, id=id)
        for label in labels:
            preload(self.url, Keys("default").labels, [{"id": id, "label": label} for id in ids])
        poll(lambda: not self.client.status()["backlog"])
        return np.mean(self.scores(1))


def payments():
    heading(f"Payments after {HISTORY_DAYS} days", "Then", "Mean P(fraud)", "Average precision")
    with server() as url, worker(url) as (_, client):
        days = Payments(url, client)
        line("the true rate", f"{days.fraud[days.day >= 0].mean():.4f}", "")
        for name, nightly in (("14 days in time order", False), ("14 nightly files", True)):
            mean, precision = days.daily(14, nightly)
            line(name, f"{mean:.4f}", f"{precision:.3f}")
        line("7 days of chargebacks alone", f"{days.only('fraud', 7):.4f}", "")
        line("7 days without any", f"{days.only('legit', 7):.4f}", "")
        line("1,000 right labels", f"{days.labelled('legit'):.4f}", "")
        line("1,000 wrong labels, corrected", f"{days.labelled('fraud', 'legit'):.4f}", "")


if __name__ == "__main__":
    sorted_files()
    if data.public("payments"):
        payments()
