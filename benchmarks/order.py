"""The weighted model when labels come sorted, few, wrong, or in changing shares."""

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from benchmarks import data
from benchmarks.harness import heading, line
from streamnb import NaiveBayes

TABLES = "credit-g", "sick", "mushroom", "telco-churn", "adult", "letter"
TEXTS = "sms-spam", "airline-tweets", "thai", "banking77"
ORDERS = {
    "shuffled": lambda y: np.arange(len(y)),
    "sorted": lambda y: np.argsort(y, kind="stable"),
    "blocks": lambda y: np.lexsort((y, np.arange(len(y)) // 500)),
}
EXAMPLES = 1, 2, 5, 20, 100
FLAGGED = 1 / 21
"""The probability at which a missed fraud that costs 20 false alarms is worth flagging."""


def learned(name, X, y, weighted=True):
    model = NaiveBayes(dict.fromkeys(X, "text") if name in TEXTS else None, weighted=weighted)
    model.learn_many(X, y)
    return model


def accuracy(name, order, weighted=True):
    """In %, with each fifth of the rows in turn held out, after learning the others in an order."""
    (X, y), right = data.public(name), 0
    for held_out in np.array_split(np.arange(len(X)), 5):
        rows = np.delete(np.arange(len(X)), held_out)
        rows = rows[ORDERS[order](y.to_numpy()[rows])]
        model = learned(name, X.iloc[rows], y.iloc[rows], weighted)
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


def gain_with_few(name, examples, seeds=8):
    """The weighted model's points over the plain one, on the other rows as they are and with each
    class counted alike. For half of the seeds the examples are grouped by class."""
    X, y = data.public(name)
    gains = []
    for seed in range(seeds):
        shuffled = y.sample(frac=1, random_state=seed)
        seen = shuffled.groupby(shuffled).head(examples).sample(frac=1, random_state=seed)
        seen = seen.sort_values(kind="stable") if seed % 2 else seen
        unseen = shuffled.drop(seen.index).sample(frac=1, random_state=seed)[:3000]
        scores = []
        for weighted in (False, True):
            model = learned(name, X.loc[seen.index], seen, weighted)
            are_right = model.predict_many(X.loc[unseen.index]) == unseen
            scores.append([are_right.mean(), are_right.groupby(unseen).mean().mean()])
        gains.append(100 * np.subtract(scores[1], scores[0]))
    return np.mean(gains, axis=0)


def few_examples():
    heading("Points over the plain model, by examples of each class", "Data", *EXAMPLES)
    for name in filter(data.public, TABLES + TEXTS):
        gains = (gain_with_few(name, each) for each in EXAMPLES)
        line(name, *(f"{as_they_are:+.1f} / {alike:+.1f}" for as_they_are, alike in gains))


def fraud(rows, seed, rate=0.02):
    """Fraud has larger amounts, and much of it is in one shop."""
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < rate
    shops = np.where(y & (rng.random(rows) < 0.4), 0, rng.integers(1, 50, rows))
    X = pd.DataFrame({"amount": rng.normal(1.5 * y), "shop": shops.astype(str)})
    return X, np.where(y, "fraud", "legit")


def around_corrections(rate, seed, wrong=1000):
    """The average precision and the number flagged, before wrong labels and once all are right."""
    model = learned("", *fraud(100_000, seed, rate))
    X, y = fraud(200_000, 99, rate)

    def scores():
        proba = model.predict_proba_many(X)["fraud"]
        return average_precision_score(y == "fraud", proba), (proba > FLAGGED).sum()

    before = scores()
    rows = fraud(wrong, 50 + seed, 0)[0].to_dict("records")
    model.learn_many(rows, ["fraud"] * wrong)
    for x in rows:
        model.unlearn_one(x, "fraud")
        model.learn_one(x, "legit")
    return before, scores()


def corrections(seeds=5):
    columns = "Average precision", "Its largest change", "Flagged: change by seed"
    heading("After 1,000 wrong labels are corrected", "Fraud rate", *columns)
    for rate in (0.0005, 0.002, 0.01):
        before, after = np.array(
            [around_corrections(rate, each) for each in range(seeds)]
        ).T.swapaxes(0, 1)
        changes = ", ".join(f"{each:+.0%}" for each in after[1] / before[1] - 1)
        line(
            f"{rate:.2%}",
            f"{after[0].mean():.3f}",
            f"{abs(after[0] - before[0]).max():.3f}",
            changes,
        )


def recall_after_a_jump(label, seeds=4):
    """Over 1,000 tweets of which 40% have the label, after 9,000 of which 2% had."""
    (X, y), recalls = data.public("airline-tweets"), []
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        has_it = rng.random(10_000) < np.repeat([0.02, 0.4], [9000, 1000])
        rows = np.zeros(len(has_it), int)
        for wanted in (True, False):
            candidates = rng.permutation(np.flatnonzero((y == label) == wanted))
            rows[has_it == wanted] = candidates[: (has_it == wanted).sum()]
        model = learned("airline-tweets", X.iloc[rows[:9000]], y.iloc[rows[:9000]])
        parts = model.score_then_learn(X.iloc[rows[9000:]], y.iloc[rows[9000:]])
        are_right = np.concatenate([part.choices == part.truths for part in parts])
        recalls.append(are_right[has_it[9000:]].mean())
    return np.mean(recalls)


def jumps():
    heading("When a class of airline-tweets jumps from 2% to 40%", "Class", "Recall")
    for label in ("positive", "neutral"):
        line(label, f"{recall_after_a_jump(label):.2f}")


if __name__ == "__main__":
    sorted_files()
    few_examples()
    corrections()
    if data.public("airline-tweets"):
        jumps()
