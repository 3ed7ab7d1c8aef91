"""Accuracy on text: subwords against an SVM, embeddings, pasted logs, and what to label next."""

import random

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from benchmarks import data
from benchmarks.embedding import embedded
from benchmarks.harness import heading, line
from streamnb import NaiveBayes
from streamnb.model.words import tokenize

SETS = "sms-spam", "airline-tweets", "banking77", "thai"
FOLDS = 4
DRAWS = 10


def svm(**vectorizing):
    def answer(texts, y, asked):
        vectorizer = TfidfVectorizer(**vectorizing)
        model = LinearSVC(random_state=0).fit(vectorizer.fit_transform(texts), y)
        return model.predict(vectorizer.transform(asked))

    return answer


def naive_bayes(**settings):
    def answer(texts, y, asked):
        model = NaiveBayes(default_kind="text", **settings)
        model.learn_many(pd.DataFrame({"text": texts}), y)
        model.refit()
        return model.predict_many(pd.DataFrame({"text": asked})).to_numpy()

    return answer


def with_typos(text):
    """Three in ten of the longer words lose, double or swap a letter."""
    chance = random.Random(text)
    words = text.split()
    for i, word in enumerate(words):
        if len(word) > 3 and chance.random() < 0.3:
            at = chance.randrange(len(word))
            letter = chance.choice(["", word[at] * 2, chance.choice("etaoinsr")])
            words[i] = word[:at] + letter + word[at + 1 :]
    return " ".join(words)


def accuracy_in_folds(frame, answer, spoil=str):
    texts, y = frame.iloc[:, 0].to_numpy(object), frame.iloc[:, -1].to_numpy(object)
    right = 0
    for fold in range(FOLDS):
        is_asked = np.arange(len(y)) % FOLDS == fold
        asked = list(map(spoil, texts[is_asked]))
        right += (answer(texts[~is_asked], y[~is_asked], asked) == y[is_asked]).sum()
    return right / len(y)


def percent(shares):
    return f"{100 * np.mean(shares):.1f}"


def subwords():
    models = {
        "SVM": svm(),
        "SVM, our words": svm(analyzer=tokenize, sublinear_tf=True),
        "plain": naive_bayes(),
        "plain, subwords": naive_bayes(subwords=True),
        "weighted": naive_bayes(weighted=True),
        "weighted, subwords": naive_bayes(weighted=True, subwords=True),
    }
    heading("Text (accuracy in %)", "Data", *models)
    for name in SETS:
        X, y = data.public(name)
        frame = X.fillna("").assign(label=y)
        line(name, *(percent(accuracy_in_folds(frame, each)) for each in models.values()))
        if name == "banking77":
            shares = (accuracy_in_folds(frame, each, with_typos) for each in models.values())
            line(f"{name}, asked with typos", *map(percent, shares))


class Banking:
    """banking77 with its embeddings. The last quarter is asked."""

    def __init__(self):
        X, y = data.public("banking77")
        self.y = y.to_numpy(object)
        self.vectors = embedded(X["text"].tolist())
        column = pa.FixedSizeListArray.from_arrays(self.vectors.ravel(), self.vectors.shape[1])
        self.table = pa.table({"text": X["text"].tolist(), "embedding": column})
        self.known = len(y) * 3 // 4
        self.truth = self.y[self.known :]

    def draws(self, per_class):
        for seed in range(DRAWS if per_class else 1):
            rows = pd.Series(np.random.default_rng(seed).permutation(self.known))
            yield (rows.groupby(self.y[rows]).head(per_class) if per_class else rows).to_numpy()

    def learned(self, rows, columns, **settings):
        model = NaiveBayes({"text": "text"}, **settings)
        model.learn_many(self.table.select(columns).take(rows), self.y[rows])
        return model

    def right(self, model, columns):
        asked = self.table.select(columns).slice(self.known)
        return np.array(model.predict_many(asked)) == self.truth


def embeddings(bank):
    heading("Embeddings (accuracy in %)", "Model", "5 a class", "20", "All")
    sizes = 5, 20, None

    def logistic(rows):
        model = LogisticRegression(C=10, max_iter=500).fit(bank.vectors[rows], bank.y[rows])
        return model.score(bank.vectors[bank.known :], bank.truth)

    line("logistic regression", *(percent(list(map(logistic, bank.draws(n)))) for n in sizes))
    for title, columns, weighted in (
        ("plain, embedding", ["embedding"], False),
        ("weighted, words", ["text"], True),
        ("weighted, embedding", ["embedding"], True),
        ("weighted, both", ["text", "embedding"], True),
    ):
        cells = []
        for size in sizes:
            models = (bank.learned(rows, columns, weighted=weighted) for rows in bank.draws(size))
            cells.append(percent([bank.right(model, columns) for model in models]))
        line(title, *cells)


def pasted_log(bank):
    chance = random.Random(0)
    events = "request finished with status", "connection reset by peer", "cache miss for key"
    log = "\n".join(
        f"2027-01-04T10:{i % 60:02}:00Z WARN {chance.choice(events)} {chance.getrandbits(32):08x}"
        for i in range(2000)
    )
    texts = bank.table["text"].to_pylist()
    pastes = {"a log of 2,000 lines": log, "200 other tickets": " ".join(texts[:200])}
    pastes["190 words of other tickets"] = " ".join(" ".join(texts[:200]).split()[:190])
    heading(
        "Recall lost to one text (mean / worst of 10 classes)", "Text", "Model", "5", "20", "All"
    )
    for title, paste in pastes.items():
        for weighted in (False, True):
            cells = []
            for size in (5, 20, None):
                clean = bank.learned(next(bank.draws(size)), ["text"], weighted=weighted)
                clean.refit()
                before = bank.right(clean, ["text"])
                losses = []
                for label in pd.unique(bank.y)[:10]:
                    model = clean.clone(include_attributes=True)
                    model.learn_one({"text": paste}, label)
                    model.refit()
                    change = before.astype(int) - bank.right(model, ["text"])
                    losses.append(change[bank.truth == label].mean())
                cells.append(f"{percent(losses)} / {percent(max(losses))}")
            line(title, "weighted" if weighted else "plain", *cells)


def labelling(bank):
    """From 5 rows a class. Of each 400 tickets 50 are labelled, by the answers that they got."""
    heading("After 1,000 more labels (accuracy in %)", "Features", "At random", "Least sure")
    for columns in (["text"], ["text", "embedding"]):
        cells = []
        for least_sure in (False, True):
            shares = []
            for first in bank.draws(5):
                model = bank.learned(first, columns, weighted=True)
                for day in np.setdiff1d(np.arange(bank.known), first)[:8000].reshape(-1, 400):
                    rows = bank.table.select(columns).take(day)
                    proba = np.sort(model.answer_many(rows).values)
                    picked = np.argsort((proba[:, -1] - proba[:, -2]) * least_sure, kind="stable")[
                        :50
                    ]
                    model.learn_many(rows.take(picked), bank.y[day[picked]])
                shares.append(bank.right(model, columns))
            cells.append(percent(shares))
        line(" and ".join(columns), *cells)


def main():
    if not all(map(data.public, SETS)):
        print("\nThe text sets are not here. STREAMNB_DATA names their directory.")
        return
    subwords()
    bank = Banking()
    embeddings(bank)
    pasted_log(bank)
    labelling(bank)


if __name__ == "__main__":
    main()
