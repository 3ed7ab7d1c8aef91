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
from streamnb.model.values import Row, number_of, plain, respelled, shown, string_of, text_of

_FEWEST_ROWS, _FEWEST_VALUES = 100, 30
_MOST_FEATURES = 200
_RISE = 0.3  # In a share of the rows.
_FAR = 1.5  # A median is never more than one standard deviation from its own mean.
_OTHER_MIX = 0.6


class _Seen:
    """What the model makes of some rows."""

    def __init__(self, model: NaiveBayes, rows: Sequence[Row]) -> None:
        self.values: dict[str, list[Any]] = defaultdict(list)
        self.unseen, self.refused, self.answers = Counter[str](), Counter[str](), Counter[str]()
        self.new = Counter[str]()
        kinds, has_bag = model.kinds, model.options.default_kind == "counts"
        for row in rows:
            try:
                label, _, ignored = model.answer_one(row)
                self.answers[text_of(label, "a label") if label is not None else ""] += 1
                row = bagged(dict(row), model.options) if has_bag else dict(row)
                pairs = Leaves(row, kinds.get).pairs
            except InvalidRow:
                usable, left_out = _what_fits(model, row)
                self.refused.update(name for name in left_out if name in kinds)
                ignored, pairs = {}, usable.items()
            for name in ignored:
                (self.new if ignored[name] == "unseen feature" else self.unseen)[name] += 1
            for name, value in pairs:
                if type(value) is not Unusable and plain(value) not in (None, []):
                    self.values[name].append(value)


def _what_fits(model: NaiveBayes, row: Row) -> tuple[dict[Any, Any], list[str]]:
    try:
        return serving.usable_part(model, row, may_add=False)
    except InvalidRow:  # Even its names are wrong.
        return {}, []


def compare(
    model: NaiveBayes, profile: Profile, rows: Sequence[Row], given: Mapping[str, float]
) -> dict[str, Any]:
    """`given` are the shares of the answers to the rows that were learned."""
    seen, features, warnings = _Seen(model, rows), {}, list[dict[str, Any]]()
    is_enough = len(rows) >= _FEWEST_ROWS and model.learned >= _FEWEST_ROWS
    for name, learned in profile.features.items() if rows else ():
        features[name] = figures = _figures(name, learned, seen, len(rows))
        if is_enough and (text := next(_faults(name, learned, figures, seen, len(rows)), None)):
            warnings.append({"feature": name, "text": f"{shown(name)} {text}"})
    for name, count in seen.new.most_common(3) if is_enough and warnings else ():
        if count > _RISE * len(rows):  # With another gone, it may be that one under a new name.
            warnings.append({"feature": name, "text": f"{shown(name)} was never learned"})
    answers = {name: count / seen.answers.total() for name, count in seen.answers.most_common()}
    for name, share in answers.items() if is_enough else ():
        usual = max(given.get(name, 0), profile.class_shares.get(name, 0))
        if name and share > usual + _RISE:
            text = f"{share:.0%} of the answers are {shown(name)}, against {usual:.1%} so far"
            warnings.append({"feature": None, "text": text})
    first = dict.fromkeys(
        [each["feature"] for each in warnings if each["feature"] in features] + list(features)
    )
    return {
        "rows": len(rows),
        "abstained": answers.pop("", 0.0),
        "answers": answers,
        "features": {name: features[name] for name in list(first)[:_MOST_FEATURES]},
        "warnings": warnings[:_MOST_FEATURES],
    }


def _numbers(name: str, seen: _Seen) -> list[float]:
    numbers = (
        number_of(value, name) for value in seen.values.get(name, ()) if type(value) is not list
    )
    return [each for each in numbers if not math.isnan(each)]


def _figures(name: str, learned: FeatureProfile, seen: _Seen, rows: int) -> dict[str, Any]:
    values, shift = seen.values.get(name, ()), None
    if learned.kind == "continuous" and (values := _numbers(name, seen)) and learned.sd:
        shift = (statistics.median(values) - learned.mean) / learned.sd
    elif learned.shares and (scalars := [each for each in values if type(each) is not list]):
        counts = Counter(respelled(str(string_of(each, name, "categorical"))) for each in scalars)
        shift = sum(
            max(count / len(scalars) - learned.shares.get(value, 0), 0)
            for value, count in counts.items()
        )
    is_counted = learned.kind in ("categorical", "text")
    return {
        "missing": 1 - (len(values) + seen.refused[name]) / rows,
        "learned_missing": learned.missing,
        "unseen": min(seen.unseen[name] / len(values), 1.0) if values and is_counted else None,
        "learned_unseen": learned.unseen,
        "shift": shift,
    }


def _faults(
    name: str, learned: FeatureProfile, figures: dict[str, Any], seen: _Seen, rows: int
) -> Iterator[str]:
    missing, unseen, shift = figures["missing"], figures["unseen"], figures["shift"]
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
    if learned.kind == "continuous" and (numbers := _numbers(name, seen)):
        # Amounts that have shrunk to near 0 are less than a deviation from a mean that is.
        has_shrunk = 5 * max(map(abs, numbers)) < abs(learned.mean) > learned.sd / 5
        if has_shrunk or abs(shift or 0) > _FAR:
            yield (
                f"is typically {statistics.median(numbers):,.6g} in requests,"
                f" against {learned.mean:,.4g} ± {learned.sd:,.3g} when learned"
            )
    elif (shift or 0) > _OTHER_MIX:
        yield "has a very different mix of values than when learned"
