"""The plain model against river's GaussianNB, CategoricalNB and MultinomialNB, on the same rows.

river adds 1e-9 to each density and gives a class without variance no density at all, so its
answers are compared through its statistics and `log_pdf`, and each differing answer is explained.
"""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from river import naive_bayes

from streamnb.errors import InvalidFile
from streamnb.files.chunk import Chunk
from streamnb.model.classifier import NaiveBayes
from streamnb.model.rows import frames
from streamnb.model.times import PARTS
from streamnb.model.values import Kind, Row, number_of, plain, respelled, shown, text_of, time_of
from streamnb.model.words import tokenize

STATISTICS_TOLERANCE, PROBABILITY_TOLERANCE = 1e-12, 1e-9
SAMPLE_ROWS = 500

_FLOOR = 1e-9
_TIE = 1e-9

Parts = tuple[dict[str, float], dict[str, str], dict[str, dict[str, float]]]


@dataclass
class Check:
    name: str
    compared: int = 0
    largest_difference: float = 0.0
    failures: list[str] = field(default_factory=list)

    def compare(
        self, where: str, ours: float, theirs: float, size: float, tolerance: float
    ) -> None:
        difference = abs(ours - theirs) / size if ours != theirs else 0.0
        self.compared += 1
        self.largest_difference = max(self.largest_difference, difference)
        if not difference <= tolerance:
            self.failures.append(f"{where}: streamnb has {ours!r} and river {theirs!r}")


@dataclass
class Outcome:
    rows: int
    checks: list[Check]
    explained: Counter[str]
    """Why river's own `predict_one` differs, and on how many of the sampled rows."""

    @property
    def agrees(self) -> bool:
        return not any(check.failures for check in self.checks)


class Reference:
    """river's three models, as one."""

    def __init__(self, kinds: Mapping[str, Kind]) -> None:
        self.kinds = kinds
        models: Any = naive_bayes
        self.gaussian, self.categorical = models.GaussianNB(), models.CategoricalNB()
        self.texts: dict[str, Any] = defaultdict(models.MultinomialNB)

    def split(self, x: Row) -> Parts:
        numbers, categories, texts = {}, {}, {}
        for name, value in x.items():
            if (value := plain(value)) is None:
                continue
            if type(value) is list:
                raise InvalidFile(f"river takes no lists; use --kind {shown(f'{name}=ignore')}")
            if self.kinds[name] == "categorical":
                categories[name] = respelled(text_of(value, name))
            elif self.kinds[name] == "time":
                parts = zip(PARTS, time_of(value, name), strict=True)
                categories |= {f"{name}.{part}": text for part, text in parts if text}
            elif self.kinds[name] == "text":
                is_map = isinstance(value, Mapping)
                tokens = value if is_map else Counter(tokenize(text_of(value, name)))
                texts[name] = {token: float(n) for token, n in tokens.items() if token and plain(n)}
            elif not math.isnan(number := number_of(value, name)):
                numbers[name] = number
        return numbers, categories, texts

    def learn_one(self, x: Row, y: str) -> None:
        numbers, categories, texts = self.split(x)
        self.gaussian.learn_one(numbers, y)
        self.categorical.learn_one(categories, y)
        for name, tokens in texts.items():
            self.texts[name].learn_one(tokens, y)

    def curves(self, name: str) -> Iterator[Any]:
        return (self.gaussian.gaussians[label].get(name) for label in self.gaussian.class_counts)

    def is_defined(self, name: str) -> bool:
        """Whether the textbook formula is: every class needs a variance."""
        return self.kinds[name] != "continuous" or all(
            curve is not None and curve.sigma > 2**-51 * abs(curve.mu)
            for curve in self.curves(name)
        )

    def scores(self, x: Row, floored: bool) -> dict[str, float]:
        """Joint log likelihoods with the prior once: the textbook's, or `floored` as river's."""
        numbers, categories, texts = self.split(x)
        scores = dict(self.gaussian.joint_log_likelihood(numbers if floored else {}))
        for label in scores:
            if not floored:
                scores[label] += sum(
                    self.gaussian.gaussians[label][name].log_pdf(value)
                    for name, value in numbers.items()
                )
            for name, value in categories.items():
                scores[label] += math.log(
                    self.categorical.p_feature_given_class(name, value, label)
                )
            for name, tokens in texts.items():
                scores[label] += sum(
                    n * math.log(self.texts[name].p_feature_given_class(token, label))
                    for token, n in tokens.items()
                )
        return scores


def _spread(curve: Any) -> float:
    """Rounding in a variance grows with the mean's distance from 0, in standard deviations."""
    return float(max(1.0, abs(curve.mu) / curve.sigma)) if curve and curve.sigma else 1.0


def _compare_statistics(model: NaiveBayes, reference: Reference) -> list[Check]:
    counts, means, variances = Check("counts"), Check("means"), Check("variances")
    description = model.describe()

    def compare_counts(where: str, ours: Mapping[Any, float], theirs: Mapping[str, float]) -> None:
        for label in ours.keys() | theirs.keys():
            a, b = ours.get(label, 0.0), theirs.get(label, 0.0)
            tolerance = STATISTICS_TOLERANCE * (b % 1 != 0)
            counts.compare(f"the count of {where} in class {label!r}", a, b, max(a, b), tolerance)

    compare_counts("rows", model.class_counts, reference.gaussian.class_counts)
    tables = dict(reference.categorical.feature_counts) | {
        name: text.feature_counts for name, text in reference.texts.items()
    }
    for name, table in tables.items():
        ours = description.counts(name) if name in description.schema.fields else {}
        for value in ours.keys() | table.keys():
            compare_counts(f"{value!r} of {name!r}", ours.get(value, {}), table.get(value, {}))
    for label, curves in reference.gaussian.gaussians.items():
        for name, curve in curves.items():
            where, moments = f"{name!r} in class {label!r}", description.moments(name).get(label)
            weight = moments.weight if moments else 0.0
            compare_counts(repr(name), {label: weight}, {label: curve.n_samples})
            if moments:
                size, variance = max(abs(curve.mu), curve.sigma) or 1.0, curve.sigma**2
                tolerance = STATISTICS_TOLERANCE
                means.compare(f"the mean of {where}", moments.mean, curve.mu, size, tolerance)
                size, tolerance = variance or size**2, tolerance * _spread(curve)
                where = f"the variance of {where}"
                variances.compare(where, moments.variance, variance, size, tolerance)
    return [counts, means, variances]


def _softmax(scores: Mapping[str, float]) -> dict[str, float]:
    peak = max(scores.values())
    odds = {label: math.exp(score - peak) for label, score in scores.items()}
    return {label: each / math.fsum(odds.values()) for label, each in odds.items()}


def compare(model: NaiveBayes, reference: Reference, sample: list[Row]) -> Outcome:
    """Both must have learned the same rows, with labels as text, and the sample among them."""
    probabilities, answers, explained = Check("probabilities"), Check("answers"), Counter[str]()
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
        answer, own = str(model.predict_one(x)), reference.scores(x, floored=True)
        answers.compared += 1
        if own[answer] >= max(own.values()) - _TIE:
            continue
        if not defined.issuperset(reference.split(x)[0]):
            explained["a class has no variance in a feature, so river gives it no density"] += 1
        elif theirs[answer] >= max(theirs.values()) - _TIE:
            explained[f"river adds {_FLOOR:g} to each density, and without that it agrees"] += 1
        else:
            answers.failures.append(
                f"for {x!r} streamnb answers {answer!r} and river {max(own, key=own.__getitem__)!r}"
            )
    checks = [*_compare_statistics(model, reference), probabilities, answers]
    return Outcome(model.learned, [check for check in checks if check.compared], explained)


def crosscheck(chunks: Iterable[Chunk], most_rows: int | None = None) -> Outcome:
    """river's models take no weights, so every row counts once."""
    model, reference = NaiveBayes(), Reference({})
    sample: list[Row] = []
    chance, seen = random.Random(0), 0
    for chunk in chunks:
        chunk = chunk.cut(0, None if most_rows is None else most_rows - seen)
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
            elif (place := chance.randrange(seen)) < SAMPLE_ROWS:
                sample[place] = x
        if seen == most_rows:
            break
    return compare(model, reference, sample)
