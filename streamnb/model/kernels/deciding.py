"""From probabilities to an answer."""

import math

from streamnb.model.values import ABSTAINED
from streamnb.native.arrays import Array
from streamnb.native.jit import inlined
from streamnb.native.simd import index_of_largest


@inlined
def decide(proba: Array, weights: Array, costs: Array, min_confidence: float) -> int:
    """The class of least expected cost, which without costs is the likeliest."""
    top = index_of_largest(proba)
    if proba[top] < min_confidence:
        return ABSTAINED
    if not len(costs):
        return top
    choice = top
    least = math.inf
    for answer in range(len(proba)):
        expected = 0.0
        for truth in range(len(proba)):
            expected += costs[answer, truth] * proba[truth]
        if expected < least and weights[answer] > 0:
            choice = answer
            least = expected
    return choice
