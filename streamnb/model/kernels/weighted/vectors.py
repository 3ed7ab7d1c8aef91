"""What a vector adds to the weighted score. Scoring and fitting share it.

Its evidence is its cosine with each class's mean, both seen from the centre of the means. A fit
adds a linear score, which finds the directions that tell close classes apart.
"""

import math

from streamnb.model.kernels.dense import inner_product, squared_distance
from streamnb.model.kernels.state import State
from streamnb.model.kernels.statistics import centroids
from streamnb.model.kernels.weighted.parts import Weights
from streamnb.native.arrays import Array, Record
from streamnb.native.jit import inlined, kernel
from streamnb.native.memory import part

VECTOR_START = 1.0
"""The evidence's weight before any fit."""
_LOG_ODDS_PER_COSINE = 5.0
"""Times the log of the number of classes, as the right one must outweigh all others."""


@inlined
def _evidence(classes: int, product: float, reach: float, other_reach: float) -> float:
    """From two vectors' inner product and their squared lengths."""
    lengths = math.sqrt(reach) * math.sqrt(other_reach)
    cosine = min(max(product / lengths, -1.0), 1.0) if lengths > 0 else 0.0
    return _LOG_ODDS_PER_COSINE * math.log(classes) * cosine


@kernel
def fill_evidence(
    state: State, s: Record, first: int, x: Array, evidence: Array, label: int, w: float
) -> float:
    """Fill in each class's. Gives that of class `label` had it not learned `x` with weight `w`."""
    classes = centroids.fill_distances(state, first, x, evidence)
    if not classes:
        evidence.fill(0.0)
        return 0.0
    centroids.refresh_centre(state, s, first, len(x))
    own_reach = squared_distance(x, part(state.centroids.centres, first, first + len(x)))
    reaches = state.centroids.reaches[first]
    own_product = (own_reach + reaches[label] - evidence[label]) / 2
    for c in range(len(evidence)):
        product = (own_reach + reaches[c] - evidence[c]) / 2
        evidence[c] = _evidence(classes, product, own_reach, reaches[c])
    centroids.fill_in_lacking(state, first, evidence)
    share = w / centroids.weight_in(state, first, label)
    is_only_row = not share < 1 - 1e-6
    if is_only_row:
        return float(evidence[label])
    reach = reaches[label] - 2 * share * own_product + share * share * own_reach
    return _evidence(classes, own_product - share * own_reach, own_reach, max(reach, 0.0))


@kernel
def lay_out(state: State, s: Record, draft: Weights, first: int, length: int) -> None:
    """Give a fit the vector's centre and its usual distance from that, after `fill_evidence`."""
    squares = 0.0
    classes = 0
    for c in range(s.classes):
        weight = centroids.weight_in(state, first, c)
        if weight > 0:
            squares += state.centroids.scatters[first, c] / weight
            squares += state.centroids.reaches[first, c]
            classes += 1
    if classes:
        draft.radii[first] = math.sqrt(squares / classes)
        for lane in range(first, first + length):
            draft.centres[lane] = state.centroids.centres[lane]


@kernel
def add_linear_scores(weights: Weights, first: int, x: Array, centred: Array, sums: Array) -> None:
    """`centred` gets the vector as the slopes take it, and may be `x` itself.

    It has a length of about 1, and never over the root of 2, so no outlier can throw a fit about.
    """
    radius = weights.radii[first]
    if not radius > 1e-100:
        centred.fill(0.0)
        return
    centre = part(weights.centres, first, first + len(x))
    unit = 1 / math.sqrt((squared_distance(x, centre) + radius * radius) / 2)
    for i in range(len(x)):
        centred[i] = (x[i] - centre[i]) * unit
    for c in range(len(sums)):
        sums[c] += inner_product(centred, part(weights.slopes[c], first, first + len(x)))
