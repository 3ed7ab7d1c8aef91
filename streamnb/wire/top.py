"""The one ordering behind a request's `top`, so that workers, mirrors and commands agree."""

import heapq
from collections.abc import Mapping
from operator import itemgetter
from typing import TypeVar

Name = TypeVar("Name")


def likeliest(proba: Mapping[Name, float], top: int) -> dict[Name, float]:
    """The `top` classes of highest probability, likeliest first. Ties keep their order.

    >>> likeliest({"a": 0.25, "b": 0.5, "c": 0.25}, 2)
    {'b': 0.5, 'a': 0.25}
    """
    return dict(heapq.nlargest(top, proba.items(), key=itemgetter(1)))
