"""When a feature's figures in recent requests are a sign of a fault, and how to say it.

Traffic differs between day and night by far more than chance would have it. So a share must rise by
a good deal as well as beyond its noise.
"""

import math
import re
import statistics
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from streamnb.metrics.learned_rows import Spread
from streamnb.model.describing import FeatureProfile
from streamnb.model.kinds import spaced_name
from streamnb.model.values import shown

_FEWEST_VALUES = 30
_LEAST_RISE = 0.14
_LEAST_ODDS_RATIO = 2
_STANDARD_ERRORS = 4
_MOSTLY_OUTSIDE = 0.1
_FAR = 1.5  # A median is never more than one standard deviation from its own mean.
_OTHER_MIX = 0.6  # The share of a feature's categories that would have to change to match.
_STUCK = 0.98
_STEADY = 0.75
_CALENDAR = re.compile(r"\b(hour|hr|day|weekday|dow|weekend|week|month|quarter|year|date|night)\b")


class Feature(NamedTuple):
    """All that is known of one feature, in the requests and in the learned rows."""

    name: str
    figures: dict[str, Any]
    values: list[Any]
    """Those in the requests that are not missing. A continuous feature's are floats."""
    refused: int
    requests: int
    learned: FeatureProfile
    learned_rows: int
    spread: Spread | None
    steadiness: float | None


def faults(feature: Feature) -> Iterator[str]:
    """What looks wrong with a feature, the clearest sign first."""
    if feature.refused > feature.requests / 20:
        share = feature.refused / feature.requests
        yield f"has a value that does not fit in {share:.0%} of requests"
    yield from _if_missing(feature)
    if len(feature.values) < _FEWEST_VALUES:
        return
    unseen = feature.figures["unseen"]
    usual = feature.learned.unseen or 0
    if unseen and _has_risen(unseen, usual, len(feature.values), feature.learned_rows):
        what = "no known word" if feature.learned.kind == "text" else "an unseen value"
        yield f"has {what} in {unseen:.0%} of requests"
    if feature.learned.kind == "continuous":
        yield from _if_out_of_range(feature)
    if not _comes_in_runs(feature):
        yield from _if_other_mix(feature)


def _has_risen(share: float, usual: float, rows: int, learned_rows: int) -> bool:
    pooled = (share * rows + usual * learned_rows) / (rows + learned_rows)
    noise = math.sqrt(max(pooled * (1 - pooled), 0) * (1 / rows + 1 / learned_rows))
    is_much_likelier = share * (1 - usual) > _LEAST_ODDS_RATIO * usual * (1 - share)
    return is_much_likelier and share - usual > max(_LEAST_RISE, _STANDARD_ERRORS * noise)


def _if_missing(feature: Feature) -> Iterator[str]:
    missing = feature.figures["missing"]
    usual = feature.learned.missing
    if usual is None:
        if missing > 0.95 and feature.learned.per_row >= 1:
            yield f"is missing from {missing:.0%} of requests"
    elif _has_risen(missing, usual, feature.requests, feature.learned_rows):
        yield f"is missing from {missing:.0%} of requests, up from {usual:.0%}"


def _if_out_of_range(feature: Feature) -> Iterator[str]:
    numbers = feature.values
    learned = feature.learned
    spread = feature.spread
    typical = f"is typically {statistics.median(numbers):,.6g} in requests"
    if _is_of_the_calendar(feature) and not any(each % 1 for each in numbers):
        return
    if not spread:  # As in a model that has learned its rows elsewhere.
        # Amounts that have shrunk to near 0 are less than a deviation from a mean that is.
        is_mean_clear_of_zero = abs(learned.mean) > learned.sd / 5
        has_shrunk = is_mean_clear_of_zero and 5 * max(map(abs, numbers)) < abs(learned.mean)
        is_far = abs(feature.figures["shift"] or 0) > _FAR
        if has_shrunk or is_far:
            yield f"{typical}, against {learned.mean:,.4g} ± {learned.sd:,.3g} when learned"
        return
    outside = feature.figures["outside"]
    if outside > 0.5:
        yield f"{typical}, against {spread.median:,.3g} when learned"
    elif outside > _MOSTLY_OUTSIDE + 1 / math.sqrt(len(numbers)) / 2:
        bounds = f"{spread.low:,.3g} to {spread.high:,.3g}"
        yield f"is outside its learned range of {bounds} in {outside:.0%} of requests"


def _is_of_the_calendar(feature: Feature) -> bool:
    return feature.learned.kind == "time" or bool(_CALENDAR.search(spaced_name(feature.name)))


def _steadiness(feature: Feature) -> float | None:
    """How often two learned rows in a row had one value, or at least would have by chance."""
    shares = feature.learned.shares
    if feature.steadiness is None and shares:
        return math.fsum(share * share for share in shares.values())
    return feature.steadiness


def _comes_in_runs(feature: Feature) -> bool:
    """Whether it is ordinary for hundreds of requests to have one value, as for the weekday."""
    return _is_of_the_calendar(feature) or (feature.steadiness or 0) >= _STEADY


def _if_other_mix(feature: Feature) -> Iterator[str]:
    is_categorical = feature.learned.kind == "categorical"
    if is_categorical and (feature.figures["shift"] or 0) > _OTHER_MIX:
        yield "has a very different mix of values than when learned"
    steadiness = _steadiness(feature)
    scalars = Counter(each for each in feature.values if isinstance(each, str | int | float))
    if scalars and steadiness is not None and steadiness < _STEADY:
        [(value, count)] = scalars.most_common(1)
        if count >= _STUCK * len(feature.values):
            yield f"is stuck on {shown(value)}"
