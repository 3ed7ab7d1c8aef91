"""From probabilities to an answer."""

import math

from streamnb.model.kernels.layout import Array
from streamnb.model.kernels.native.jit import inlined
from streamnb.model.values import ABSTAINED


@inlined
def best(values: Array) -> int:
    """The first of the largest."""
    top, peak = 0, values[0]
    for i in range(1, len(values)):
        top, peak = (i, values[i]) if values[i] > peak else (top, peak)
    return top


@inlined
def decide(proba: Array, weights: Array, costs: Array, min_confidence: float) -> int:
    """The class of least expected cost, which without costs is the likeliest."""
    top = best(proba)
    if proba[top] < min_confidence:
        return ABSTAINED
    choice, least = top, math.inf
    for answer in range(len(proba) if len(costs) else 0):
        expected = 0.0
        for truth in range(len(proba)):
            expected += costs[answer, truth] * proba[truth]
        if expected < least and weights[answer] > 0:
            choice, least = answer, expected
    return choice
