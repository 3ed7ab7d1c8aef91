"""The learned part of the score: each input's own scores, and a hidden layer of ReLU units."""

from typing import Any

import numpy as np

from streamnb.model.kernels.weighted.parts import Weights
from streamnb.native.arrays import Array
from streamnb.native.jit import inlined, int64
from streamnb.native.simd import four, larger, spread

_MOST_LEVEL = 5.0


@inlined
def put_input(inputs: Array, place: int, input: int, x: float) -> int:
    """Gives the next place."""
    inputs[place].input = input
    inputs[place].x = x
    return place + 1


@inlined
def bin_of(weights: Weights, lane: int, x: float) -> int:
    """A binary search by the sign bit. A comparison would become an unforeseeable branch."""
    found = int64(weights.first_bins[lane])
    length = int64(weights.bins[lane])
    while length > 1:
        half = length >> 1
        gap: Any = np.float64(x + 0.0 - weights.edges[found + half]).view(np.int64)
        found += half & ~(gap >> 63)
        length -= half
    return found


@inlined
def level_of(weights: Weights, bin: int, x: float) -> float:
    """The level of a number in its bin."""
    level = weights.levels[bin] + (x - weights.edges[bin]) * weights.level_slopes[bin]
    return float(min(max(level, -_MOST_LEVEL), _MOST_LEVEL))


@inlined
def add_scores(weights: Weights, inputs: Array, sums: Array) -> None:
    """Add the inputs' own scores to each class's sum."""
    for c in range(0, len(sums), 4):
        total = sums[four(c)]
        for each in inputs:
            total += each.x * weights.scores[each.input][four(c)]
        sums[four(c)] = total


@inlined
def add_hidden_layer(weights: Weights, inputs: Array, hidden: Array, sums: Array) -> None:
    """`hidden` gets the units' outputs. Their number is a multiple of 16."""
    for unit in range(0, len(hidden), 16):
        first = second = third = fourth = spread(0.0)
        for each in inputs:
            if each.input < len(weights.links):
                links = weights.links[each.input]
                first += each.x * links[four(unit)]
                second += each.x * links[four(unit + 4)]
                third += each.x * links[four(unit + 8)]
                fourth += each.x * links[four(unit + 12)]
        hidden[four(unit)] = larger(first, 0.0)
        hidden[four(unit + 4)] = larger(second, 0.0)
        hidden[four(unit + 8)] = larger(third, 0.0)
        hidden[four(unit + 12)] = larger(fourth, 0.0)
    for c in range(0, len(sums), 4):
        even = odd = spread(0.0)  # Two sums, so that one need not wait for the other.
        for unit in range(0, len(hidden), 2):
            even += hidden[unit] * weights.outputs[unit][four(c)]
            odd += hidden[unit + 1] * weights.outputs[unit + 1][four(c)]
        sums[four(c)] += even + odd
