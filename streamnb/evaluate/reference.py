"""river's GaussianNB, CategoricalNB and MultinomialNB as one model, to check ours against."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from river import naive_bayes

from streamnb.errors import InvalidFile
from streamnb.model.options import Options
from streamnb.model.times import PARTS
from streamnb.model.tokens import counted
from streamnb.model.values import (
    Kind,
    Row,
    as_scalar,
    number_of,
    respelled,
    shown,
    text_of,
    time_of,
)

_TEXT_RULES = Options().text_rules


class Parts(NamedTuple):
    """A row's features, by which of river's models takes them."""

    numbers: dict[str, float]
    categories: dict[str, str]
    texts: dict[str, dict[str, float]]


class Reference:
    """A Gaussian and a categorical model, and a multinomial one for each text feature."""

    def __init__(self, kinds: Mapping[str, Kind]) -> None:
        self.kinds = kinds
        models: Any = naive_bayes
        self.gaussian = models.GaussianNB()
        self.categorical = models.CategoricalNB()
        self.texts: dict[str, Any] = defaultdict(models.MultinomialNB)

    def split(self, x: Row, to_learn: bool = False) -> Parts:
        """The row's values as streamnb reads them, without those that are missing."""
        numbers = {}
        categories = {}
        texts = {}
        for name, given in x.items():
            value = as_scalar(given)
            if value is None:
                continue
            if type(value) is list or self.kinds[name] == "vector":
                raise InvalidFile(f"river takes no lists; use --kind {shown(f'{name}=ignore')}")
            kind = self.kinds[name]
            if kind == "categorical":
                categories[name] = respelled(text_of(value, name))
            elif kind == "time":
                parts = zip(PARTS, time_of(value, name), strict=True)
                categories |= {f"{name}.{part}": text for part, text in parts if text}
            elif kind == "text":
                texts[name] = _token_counts(value, name, to_learn)
            else:
                number = number_of(value, name)
                if not math.isnan(number):
                    numbers[name] = number
        return Parts(numbers, categories, texts)

    def learn_one(self, x: Row, y: str) -> None:
        """Teach each model its part of the row."""
        parts = self.split(x, to_learn=True)
        self.gaussian.learn_one(parts.numbers, y)
        self.categorical.learn_one(parts.categories, y)
        for name, tokens in parts.texts.items():
            self.texts[name].learn_one(tokens, y)

    def curves(self, name: str) -> Iterator[Any]:
        """A continuous feature's Gaussian in each class, or None where it has had no value."""
        return (self.gaussian.gaussians[label].get(name) for label in self.gaussian.class_counts)

    def is_defined(self, name: str) -> bool:
        """Whether the textbook formula is defined for a feature: every class needs a variance."""
        if self.kinds[name] != "continuous":
            return True
        return all(
            curve is not None and curve.sigma > 2**-51 * abs(curve.mu)
            for curve in self.curves(name)
        )

    def scores(self, x: Row, floored: bool) -> dict[str, float]:
        """Joint log likelihoods with the prior once: the textbook's, or `floored` as river's."""
        parts = self.split(x)
        scores = dict(self.gaussian.joint_log_likelihood(parts.numbers if floored else {}))
        for label in scores:
            if not floored:
                scores[label] += sum(
                    self.gaussian.gaussians[label][name].log_pdf(value)
                    for name, value in parts.numbers.items()
                )
            for name, value in parts.categories.items():
                likelihood = self.categorical.p_feature_given_class(name, value, label)
                scores[label] += math.log(likelihood)
            for name, tokens in parts.texts.items():
                scores[label] += sum(
                    n * math.log(self.texts[name].p_feature_given_class(token, label))
                    for token, n in tokens.items()
                )
        return scores


def _token_counts(value: Any, name: str, to_learn: bool) -> dict[str, float]:
    tokens = value
    if not isinstance(value, Mapping):
        tokens = counted(text_of(value, name), _TEXT_RULES, to_learn)
    return {token: float(n) for token, n in tokens.items() if token and as_scalar(n)}
