"""Recent requests beside what was learned, which shows a broken input before any label does."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from streamnb.errors import InvalidRow
from streamnb.model import serving
from streamnb.model.classifier import NaiveBayes
from streamnb.model.describing import FeatureProfile, Profile
from streamnb.model.rows.shaping import Leaves, Unusable, bagged
from streamnb.model.values import Row, as_scalar, number_of, respelled, shown, string_of, text_of

_FEWEST_ROWS = 100  # With fewer requests, or fewer rows learned, there are no warnings.
_FEWEST_VALUES = 30
_MOST_FEATURES = 200
_RISE = 0.3  # In a share of the rows.
_FAR = 1.5  # A median is never more than one standard deviation from its own mean.
_OTHER_MIX = 0.6  # The share of a feature's categories that would have to change to match.
_ABSTAINED = ""  # No label is empty.


class _Seen:
    """What the model makes of some rows."""

    def __init__(self, model: NaiveBayes, rows: Sequence[Row]) -> None:
        self.values: dict[str, list[Any]] = defaultdict(list)
        """Each feature's values that are not missing."""
        self.unseen = Counter[str]()
        """By feature, the rows in which its value added nothing to the score."""
        self.refused = Counter[str]()
        """By feature, the refused rows in which its value does not fit."""
        self.new = Counter[str]()
        """By name, the rows with a feature that the model has not met."""
        self.answers = Counter[str]()
        kinds = model.kinds
        has_bag = model.options.default_kind == "counts"
        for row in rows:
            try:
                label, _, ignored = model.answer_one(row)
                answer = _ABSTAINED if label is None else text_of(label, "a label")
                self.answers[answer] += 1
                row = bagged(dict(row), model.options) if has_bag else dict(row)
                pairs = Leaves(row, kinds.get).pairs
            except InvalidRow:
                usable, left_out = _what_fits(model, row)
                self.refused.update(name for name in left_out if name in kinds)
                ignored = {}
                pairs = usable.items()
            for name, reason in ignored.items():
                if reason == "unseen feature":
                    self.new[name] += 1
                else:
                    self.unseen[name] += 1
            for name, value in pairs:
                if type(value) is not Unusable and as_scalar(value) not in (None, []):
                    self.values[name].append(value)


def _what_fits(model: NaiveBayes, row: Row) -> tuple[dict[Any, Any], list[str]]:
    try:
        return serving.usable_part(model, row, may_add=False)
    except InvalidRow:  # Even its names are wrong.
        return {}, []


def compare(
    model: NaiveBayes, profile: Profile, rows: Sequence[Row], given: Mapping[str, float]
) -> dict[str, Any]:
    """Each feature's figures in the requests beside those learned, with warnings where they differ.

    `rows` are the requests, and `profile` says what the model has learned. `given` are the shares
    of the answers to the rows that were learned.
    """
    seen = _Seen(model, rows)
    features = {}
    if rows:
        for name, learned in profile.features.items():
            features[name] = _figures(name, learned, seen, len(rows))
    answers = {name: count / seen.answers.total() for name, count in seen.answers.most_common()}
    abstained = answers.pop(_ABSTAINED, 0.0)
    warnings = []
    if len(rows) >= _FEWEST_ROWS and model.learned >= _FEWEST_ROWS:
        warnings += _feature_warnings(profile, features, seen, len(rows))
        warnings += _answer_warnings(profile, answers, given)
    # The list may be cut short, so the features with a warning come first.
    warned = [each["feature"] for each in warnings if each["feature"] in features]
    listed = list(dict.fromkeys([*warned, *features]))[:_MOST_FEATURES]
    return {
        "rows": len(rows),
        "abstained": abstained,
        "answers": answers,
        "features": {name: features[name] for name in listed},
        "warnings": warnings[:_MOST_FEATURES],
    }


def _feature_warnings(
    profile: Profile, features: dict[str, dict[str, Any]], seen: _Seen, rows: int
) -> list[dict[str, Any]]:
    warnings = []
    for name, figures in features.items():
        fault = next(_faults(name, profile.features[name], figures, seen, rows), None)
        if fault:
            warnings.append({"feature": name, "text": f"{shown(name)} {fault}"})
    if warnings:  # With one feature gone, a new one may be that one under another name.
        for name, count in seen.new.most_common(3):
            if count > _RISE * rows:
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
    values = seen.values.get(name, ())
    numbers = (number_of(value, name) for value in values if type(value) is not list)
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


def _figures(name: str, learned: FeatureProfile, seen: _Seen, rows: int) -> dict[str, Any]:
    """One feature's figures. The `shift` of a number is its median's, in standard deviations."""
    is_continuous = learned.kind == "continuous"
    values = _numbers(name, seen) if is_continuous else seen.values.get(name, [])
    shift = None
    if is_continuous and values and learned.sd:
        shift = (statistics.median(values) - learned.mean) / learned.sd
    elif learned.shares:
        shift = _change_of_mix(name, values, learned.shares)
    unseen = None
    if values and learned.kind in ("categorical", "text"):
        unseen = min(seen.unseen[name] / len(values), 1.0)
    return {
        "missing": 1 - (len(values) + seen.refused[name]) / rows,
        "learned_missing": learned.missing,
        "unseen": unseen,
        "learned_unseen": learned.unseen,
        "shift": shift,
    }


def _faults(
    name: str, learned: FeatureProfile, figures: dict[str, Any], seen: _Seen, rows: int
) -> Iterator[str]:
    """What looks wrong with a feature, the clearest sign first."""
    missing = figures["missing"]
    unseen = figures["unseen"]
    shift = figures["shift"] or 0
    if seen.refused[name] > rows / 20:
        yield f"has a value that is refused in {seen.refused[name] / rows:.0%} of requests"
    if learned.missing is None and missing > 0.95 and learned.per_row >= 1:
        yield f"is missing from {missing:.0%} of requests"
    if learned.missing is not None and missing > learned.missing + _RISE:
        yield f"is missing from {missing:.0%} of requests, up from {learned.missing:.0%}"
    if len(seen.values.get(name, ())) < _FEWEST_VALUES:
        return
    if unseen is not None and unseen > (learned.unseen or 0) + _RISE:
        what = "no known word" if learned.kind == "text" else "an unseen value"
        yield f"has {what} in {unseen:.0%} of requests"
    numbers = _numbers(name, seen) if learned.kind == "continuous" else []
    if numbers:
        # Amounts that have shrunk to near 0 are less than a deviation from a mean that is.
        is_mean_clear_of_zero = abs(learned.mean) > learned.sd / 5
        has_shrunk = is_mean_clear_of_zero and 5 * max(map(abs, numbers)) < abs(learned.mean)
        if has_shrunk or abs(shift) > _FAR:
            yield (
                f"is typically {statistics.median(numbers):,.6g} in requests,"
                f" against {learned.mean:,.4g} ± {learned.sd:,.3g} when learned"
            )
    elif shift > _OTHER_MIX:
        yield "has a very different mix of values than when learned"
