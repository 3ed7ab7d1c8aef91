"""Recent requests beside what was learned, which shows a broken input before any label does."""

import contextlib
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from streamnb.errors import InvalidRow
from streamnb.metrics.input_faults import Feature, faults
from streamnb.metrics.learned_rows import MOST_FEATURES, LearnedRows, Spread
from streamnb.model import serving
from streamnb.model.classifier import NaiveBayes
from streamnb.model.describing import FeatureProfile, Profile
from streamnb.model.rows.shaping import Unusable, bagged
from streamnb.model.values import Row, as_scalar, number_of, respelled, shown, string_of, text_of

_FEWEST_ROWS = 100  # With fewer requests, or fewer rows learned, there are no warnings.
_RISE = 0.3  # In a share of the rows.
_ABSTAINED = ""  # No label is empty.


class _Seen:
    """What the model makes of some rows."""

    def __init__(self, model: NaiveBayes, rows: Sequence[Row]) -> None:
        self.values: dict[str, list[Any]] = defaultdict(list)
        """Each feature's values that are not missing."""
        self.unseen = Counter[str]()
        """By feature, the rows in which its value added nothing to the score."""
        self.refused = Counter[str]()
        """By feature, the rows in which its value is of a kind that was never learned."""
        self.new = Counter[str]()
        """By name, the rows with a feature that the model has not met."""
        self.answers = Counter[str]()
        self.rows = len(rows)
        kinds = model.kinds
        has_bag = model.options.default_kind == "counts"
        for row in rows:
            try:
                label, _, ignored = model.answer_one(row)
                answer = _ABSTAINED if label is None else text_of(label, "a label")
                self.answers[answer] += 1
                row = bagged(dict(row), model.options) if has_bag else dict(row)
                pairs = [(name, value) for name, value, _ in serving.leaves(model, row)]
            except InvalidRow:
                usable, left_out = _what_fits(model, row)
                self.refused.update(name for name in left_out if name in kinds)
                ignored = {}
                pairs = list(usable.items())
            for name, reason in ignored.items():
                if reason == "unseen feature":
                    self.new[name] += 1
                elif reason == "unseen kind of value":
                    self.refused[name] += 1
                else:
                    self.unseen[name] += 1
            for name, value in pairs:
                is_misfit = ignored.get(name) == "unseen kind of value"
                is_present = type(value) is not Unusable and as_scalar(value) not in (None, [])
                if is_present and not is_misfit:
                    self.values[name].append(value)


def _what_fits(model: NaiveBayes, row: Row) -> tuple[dict[Any, Any], list[str]]:
    try:
        return serving.usable_part(model, row, may_add=False)
    except InvalidRow:  # Even its names are wrong.
        return {}, []


def compare(
    model: NaiveBayes,
    profile: Profile,
    learned_rows: LearnedRows,
    rows: Sequence[Row],
    given: Mapping[str, float],
) -> dict[str, Any]:
    """Each feature's figures in the requests beside those learned, with warnings where they differ.

    `rows` are the requests. `profile` and `learned_rows` say what the model has learned, and
    `given` are the shares of the answers to those rows.
    """
    seen = _Seen(model, rows)
    features = {}
    learned_count = max(model.learned, 1)
    learned_features = profile.features if rows else {}
    for name, learned in learned_features.items():
        values = _numbers(name, seen) if learned.kind == "continuous" else seen.values.get(name, [])
        spread = learned_rows.spread_of(name)
        features[name] = Feature(
            name=name,
            figures=_figures(name, values, learned, spread, seen),
            values=values,
            refused=seen.refused[name],
            requests=len(rows),
            learned=learned,
            learned_rows=learned_count,
            spread=spread,
            steadiness=learned_rows.steadiness_of(name),
        )
    answers = {name: count / seen.answers.total() for name, count in seen.answers.most_common()}
    abstained = answers.pop(_ABSTAINED, 0.0)
    warnings = []
    if len(rows) >= _FEWEST_ROWS and model.learned >= _FEWEST_ROWS:
        warnings += _feature_warnings(features, seen)
        warnings += _answer_warnings(profile, answers, given)
    # The list may be cut short, so the features with a warning come first.
    warned = [each["feature"] for each in warnings if each["feature"] in features]
    listed = list(dict.fromkeys([*warned, *features]))[:MOST_FEATURES]
    return {
        "rows": len(rows),
        "abstained": abstained,
        "answers": answers,
        "features": {name: features[name].figures for name in listed},
        "warnings": warnings[:MOST_FEATURES],
    }


def _feature_warnings(features: dict[str, Feature], seen: _Seen) -> list[dict[str, Any]]:
    warnings = []
    for name, feature in features.items():
        fault = next(faults(feature), None)
        if fault:
            warnings.append({"feature": name, "text": f"{shown(name)} {fault}"})
    if warnings:  # With one feature gone, a new one may be that one under another name.
        for name, count in seen.new.most_common(3):
            if count > _RISE * seen.rows:
                warnings.append({"feature": name, "text": f"{shown(name)} was never learned"})
    return warnings


def _answer_warnings(
    profile: Profile, answers: Mapping[str, float], given: Mapping[str, float]
) -> Iterator[dict[str, Any]]:
    for name, share in answers.items():
        usual = max(given.get(name, 0), profile.class_shares.get(name, 0))
        if share > usual + _RISE:
            text = f"{share:.0%} of the answers are {shown(name)}, against {usual:.1%} so far"
            yield {"feature": None, "text": text}


def _numbers(name: str, seen: _Seen) -> list[float]:
    numbers = []
    for value in seen.values.get(name, ()):
        with contextlib.suppress(InvalidRow):  # The feature may have values of mixed kinds.
            numbers.append(number_of(value, name))
    return [each for each in numbers if not math.isnan(each)]


def _change_of_mix(name: str, values: list[Any], shares: Mapping[str, float]) -> float | None:
    """The share of the categories that would have to change to give the learned `shares`."""
    scalars = [each for each in values if type(each) is not list]
    if not scalars:
        return None
    counts = Counter(respelled(str(string_of(each, name, "categorical"))) for each in scalars)
    return sum(
        max(count / len(scalars) - shares.get(value, 0), 0) for value, count in counts.items()
    )


def _figures(
    name: str, values: list[Any], learned: FeatureProfile, spread: Spread | None, seen: _Seen
) -> dict[str, Any]:
    """One feature's figures. The `shift` of a number is its median's, in standard deviations."""
    is_continuous = learned.kind == "continuous"
    shift = None
    if is_continuous and values and learned.sd:
        shift = (statistics.median(values) - learned.mean) / learned.sd
    elif learned.shares:
        shift = _change_of_mix(name, values, learned.shares)
    outside = None
    if is_continuous and values and spread:
        outside = sum(not spread.low <= each <= spread.high for each in values) / len(values)
    unseen = None
    if values and learned.kind in ("categorical", "text"):
        unseen = min(seen.unseen[name] / len(values), 1.0)
    return {
        "missing": 1 - (len(seen.values.get(name, ())) + seen.refused[name]) / seen.rows,
        "learned_missing": learned.missing,
        "unseen": unseen,
        "learned_unseen": learned.unseen,
        "shift": shift,
        "outside": outside,
    }
