"""The plain model against river's GaussianNB, CategoricalNB and MultinomialNB, on the same rows.

river adds 1e-9 to each density and gives a class without variance no density at all, so its
answers are compared through its statistics and `log_pdf`, and each differing answer is explained.
"""

import math
import random
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from streamnb.evaluate.reference import Reference
from streamnb.files.chunk import Chunk
from streamnb.model.classifier import NaiveBayes
from streamnb.model.rows import frames
from streamnb.model.values import Row, text_of

STATISTICS_TOLERANCE = 1e-12
PROBABILITY_TOLERANCE = 1e-9
SAMPLE_ROWS = 500

_FLOOR = 1e-9
_TIE = 1e-9


@dataclass
class Check:
    """How one sort of number, such as the means, compared."""

    name: str
    compared: int = 0
    largest_difference: float = 0.0
    failures: list[str] = field(default_factory=list)

    def compare(
        self, where: str, ours: float, theirs: float, size: float, tolerance: float
    ) -> None:
        """Note a failure if the two differ by more than `tolerance` times `size`, or one is NaN."""
        difference = abs(ours - theirs) / size if ours != theirs else 0.0
        self.compared += 1
        self.largest_difference = max(self.largest_difference, difference)
        if not difference <= tolerance:
            self.failures.append(f"{where}: streamnb has {ours!r} and river {theirs!r}")


@dataclass
class Outcome:
    """What a cross-check found, after so many rows."""

    rows: int
    checks: list[Check]
    explained: Counter[str]
    """Why river's own `predict_one` differs, and on how many of the sampled rows."""

    @property
    def agrees(self) -> bool:
        """Whether every difference is within its tolerance, or explained."""
        return not any(check.failures for check in self.checks)


def _spread(curve: Any) -> float:
    """Rounding in a variance grows with the mean's distance from 0, in standard deviations."""
    return float(max(1.0, abs(curve.mu) / curve.sigma)) if curve and curve.sigma else 1.0


def _compare_counts(
    check: Check, where: str, ours: Mapping[Any, float], theirs: Mapping[str, float]
) -> None:
    for label in ours.keys() | theirs.keys():
        our_count = ours.get(label, 0.0)
        their_count = theirs.get(label, 0.0)
        is_whole = their_count % 1 == 0  # Those are added without rounding, so must be equal.
        tolerance = 0.0 if is_whole else STATISTICS_TOLERANCE
        what = f"the count of {where} in class {label!r}"
        check.compare(what, our_count, their_count, max(our_count, their_count), tolerance)


def _compare_statistics(model: NaiveBayes, reference: Reference) -> list[Check]:
    counts = Check("counts")
    means = Check("means")
    variances = Check("variances")
    description = model.describe()

    _compare_counts(counts, "rows", model.class_counts, reference.gaussian.class_counts)
    tables = dict(reference.categorical.feature_counts)
    tables |= {name: text.feature_counts for name, text in reference.texts.items()}
    for name, table in tables.items():
        ours = description.counts(name) if name in description.schema.fields else {}
        for value in ours.keys() | table.keys():
            where = f"{value!r} of {name!r}"
            _compare_counts(counts, where, ours.get(value, {}), table.get(value, {}))

    for label, curves in reference.gaussian.gaussians.items():
        for name, curve in curves.items():
            moments = description.moments(name).get(label)
            weight = moments.weight if moments else 0.0
            _compare_counts(counts, repr(name), {label: weight}, {label: curve.n_samples})
            if not moments:
                continue
            where = f"{name!r} in class {label!r}"
            size = max(abs(curve.mu), curve.sigma) or 1.0
            tolerance = STATISTICS_TOLERANCE
            means.compare(f"the mean of {where}", moments.mean, curve.mu, size, tolerance)
            variance = curve.sigma**2
            size = variance or size**2
            tolerance *= _spread(curve)
            where = f"the variance of {where}"
            variances.compare(where, moments.variance, variance, size, tolerance)
    return [counts, means, variances]


def _softmax(scores: Mapping[str, float]) -> dict[str, float]:
    peak = max(scores.values())
    odds = {label: math.exp(score - peak) for label, score in scores.items()}
    return {label: each / math.fsum(odds.values()) for label, each in odds.items()}


def compare(model: NaiveBayes, reference: Reference, sample: list[Row]) -> Outcome:
    """Compare the statistics, and the answers to a sample of the rows.

    Both must have learned the same rows, with labels as text, and the sample among them.
    """
    probabilities = Check("probabilities")
    answers = Check("answers")
    explained: Counter[str] = Counter()
    defined = {name for name in reference.kinds if reference.is_defined(name)}
    numbers = [name for name in defined if reference.kinds[name] == "continuous"]
    widest = max((_spread(each) for name in numbers for each in reference.curves(name)), default=1)
    tolerance = PROBABILITY_TOLERANCE * max(1.0, widest / 1e3)
    for x in sample:
        textbook = {name: value for name, value in x.items() if name in defined}
        ours = model.predict_proba_one(textbook)
        theirs = _softmax(reference.scores(textbook, floored=False))
        for label, p in theirs.items():
            where = f"the probability of {label!r} for {x!r}"
            probabilities.compare(where, ours.get(label, 0.0), p, 1.0, tolerance)
        answer = str(model.predict_one(x))
        own = reference.scores(x, floored=True)
        answers.compared += 1
        if own[answer] >= max(own.values()) - _TIE:
            continue
        if not defined.issuperset(reference.split(x).numbers):
            explained["a class has no variance in a feature, so river gives it no density"] += 1
        elif theirs[answer] >= max(theirs.values()) - _TIE:
            explained[f"river adds {_FLOOR:g} to each density, and without that it agrees"] += 1
        else:
            other = max(own, key=own.__getitem__)
            answers.failures.append(f"for {x!r} streamnb answers {answer!r} and river {other!r}")
    checks = [*_compare_statistics(model, reference), probabilities, answers]
    return Outcome(model.learned, [check for check in checks if check.compared], explained)


def crosscheck(chunks: Iterable[Chunk], most_rows: int | None = None) -> Outcome:
    """Teach both the same rows and compare them. river takes no weights, so each counts once."""
    model = NaiveBayes()
    reference = Reference({})
    sample: list[Row] = []  # A reservoir, in which each row is as likely to end up.
    chance = random.Random(0)
    seen = 0
    for chunk in chunks:
        if most_rows is not None:
            chunk = chunk.cut(0, most_rows - seen)
        if reference.kinds != chunk.kinds:
            reference.kinds = chunk.kinds
            model = model.clone({"features": chunk.kinds}, include_attributes=True)
        labels = [text_of(label, "the label") for label in frames.as_list(chunk.labels)]
        model.learn_many(chunk.rows, labels)
        for x, y in zip(frames.rows_of(chunk.rows), labels, strict=True):
            reference.learn_one(x, y)
            seen += 1
            if len(sample) < SAMPLE_ROWS:
                sample.append(x)
                continue
            place = chance.randrange(seen)
            if place < SAMPLE_ROWS:
                sample[place] = x
        if seen == most_rows:
            break
    return compare(model, reference, sample)
