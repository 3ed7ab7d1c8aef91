"""`make bench-accuracy`: our two models beside river's four and LightGBM, in file order."""

import statistics
import subprocess
import sys
import tomllib

from river import forest, linear_model, optim, preprocessing, tree

from benchmarks import boosting, data, tables
from benchmarks.harness import heading, line
from benchmarks.library import river_text
from benchmarks.peers import River
from streamnb import NaiveBayes
from streamnb.metrics.scorecard import Given, Metrics

TABLES = "credit-g", "sick", "mushroom", "telco-churn", "weather", "elec2", "adult", "letter"
TEXTS = "sms-spam", "banking77"
BUNDLED = "Phishing", "Bananas", "ImageSegments", "iris", "wine", "breast_cancer", "digits", "xor"
DRIFTING = "weather", "elec2"
COLUMNS = (
    "Data",
    "river NB",
    "river linear",
    "river tree",
    "river forest",
    "LightGBM",
    "plain",
    "weighted",
    "Loss ratio",
    "To LightGBM",
    "ECE",
)


class Linear:
    def __init__(self, labels):
        self.labels = labels if len(labels) == 2 else None
        kind = linear_model.LogisticRegression if self.labels else linear_model.SoftmaxRegression
        self.model, self.scale = kind(optim.AdaGrad(0.1)), preprocessing.StandardScaler()

    def encoded(self, x):
        numbers, categories = River.split(x)
        return self.scale.transform_one(numbers) | dict.fromkeys(categories.items(), 1)

    def learn_one(self, x, y):
        self.scale.learn_one(River.split(x)[0])
        self.model.learn_one(self.encoded(x), y == self.labels[1] if self.labels else y)

    def predict_proba_one(self, x):
        proba = self.model.predict_proba_one(self.encoded(x))
        return {self.labels[key]: p for key, p in proba.items()} if self.labels else proba


def score(model, rows):
    """A row whose label is new is learned and not scored."""
    metrics, seen = Metrics(), set()
    for x, y in rows:
        if y in seen:
            proba = model.predict_proba_one(x) or {y: 0.0, "": 1.0}
            metrics.record_answers([Given(proba, max(proba, key=proba.get), y, 0, False)])
        seen.add(y)
        model.learn_one(x, y)
    return metrics.headline()


def tuned_half_life(name):
    """What `evaluate --tune` picks."""
    label = data.public(name)[1].name
    command = "streamnb", "evaluate", data.PUBLIC / f"{name}.csv.gz", "--label", label, "--tune"
    printed = subprocess.run([sys.executable, "-m", *command], capture_output=True, check=True)
    return tomllib.loads(printed.stdout.decode()).get("half_life")


def compare(name, X, y):
    """Print one line, and give the weighted model's log loss over river's best and LightGBM's."""
    categories = list(X.select_dtypes("str"))
    X = X.astype(dict.fromkeys(X.columns.difference(categories), float))
    rows = [
        ({key: value for key, value in x.items() if value == value}, label)
        for x, label in data.pairs(X, y)
    ]
    peers = [river_text()]
    if name not in TEXTS:
        trees = (
            tree.HoeffdingTreeClassifier(nominal_attributes=categories),
            forest.ARFClassifier(seed=1, nominal_attributes=categories),
        )
        peers = [River(), Linear(sorted(set(y))), *trees]
    kinds = dict.fromkeys(categories, "text" if name in TEXTS else "categorical")
    theirs = [score(model, rows) for model in peers]
    half_life = tuned_half_life(name) if name in DRIFTING else None
    models = NaiveBayes(kinds), NaiveBayes(kinds, weighted=True, half_life=half_life)
    ours = [score(model, rows) for model in models]
    boosted = None if name in TEXTS else score(boosting.Replayed(boosting.answers(X, y)), rows)
    results = [*theirs, *[None] * (4 - len(theirs)), boosted, *ours]
    cells = [f"{100 * x['accuracy']:.1f} / {x['log_loss']:.3f}" if x else "" for x in results]
    loss = ours[1]["log_loss"]
    ratios = loss / min(each["log_loss"] for each in theirs), boosted and loss / boosted["log_loss"]
    shown = (f"{each:.2f}" if each else "" for each in ratios)
    title = f"{name}, half-life {half_life:,.0f}" if half_life else name
    line(title, *cells, *shown, f"{ours[1]['calibration_error']:.3f}")
    return ratios


def main():
    heading("Public data (accuracy in % / log loss)", *COLUMNS)
    found = ((name, data.public(name)) for name in TABLES + TEXTS)
    ratios = {name: compare(name, *each) for name, each in found if each}
    if tabular := [ratios[name] for name in TABLES if name in ratios]:
        print()
        for peer, column in zip(("river's best", "LightGBM"), zip(*tabular), strict=True):  # noqa: B905
            wins, mean = sum(each < 1 for each in column), statistics.geometric_mean(column)
            print(f"Below {peer} on {wins} of {len(column)} tables; geometric mean {mean:.2f}.")
    else:
        print("\nNone found. STREAMNB_DATA names their directory.")
    heading("Data that river and scikit-learn ship", *COLUMNS)
    for name in BUNDLED:
        compare(name, *tables.table(name))


if __name__ == "__main__":
    main()
