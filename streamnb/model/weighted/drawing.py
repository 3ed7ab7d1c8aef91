"""Which of the sample's rows a fit steps on, how often, and in which order.

Rows are drawn and ordered by their fingerprints, so it does not matter how they arrived.
"""

import math
from typing import NamedTuple

import numpy as np

from streamnb.model.kernels.weighted.parts import Sample
from streamnb.model.kernels.weighted.sampling import MOST_ENTRIES
from streamnb.model.weighted.thinning import level, lots
from streamnb.native.arrays import Array

_WORK = 5e8
"""The most that a fit's steps may cost, in units of about 0.3 ns on the benchmarks' machine."""
_FEWEST_PASSES = 2
_MOST_PASSES = 10
_LARGEST_RATIO = 256
_ROUNDING = -1  # A turn of the lots that no step has.
_HEAVIEST = 100
"""Times the median weight. One heavy row must not be all that is drawn."""


class Drawing(NamedTuple):
    """The rows of one fit."""

    entries: Array
    """Those of the sample that come up at all."""
    draws: Array
    """How often each is expected to in one pass."""
    order: Array
    """Indexes into `entries`, one for each step."""
    class_rows: Array
    """The draws by class."""


def drawn(sample: Sample, scale: float, step_costs: Array) -> Drawing:
    """Large classes are drawn from in part, so that the steps' costs stay within a bound."""
    labels = sample.labels
    classes = len(sample.floors)
    rows = np.bincount(labels, np.minimum(sample.masses / scale, sample.copies), classes)
    if classes > 1:  # More rows of one class tell little once it dwarfs the others.
        rows = np.minimum(rows, _LARGEST_RATIO * (np.sort(rows)[-2] + 32))
    rows = np.minimum(rows, MOST_ENTRIES)
    costs = np.bincount(labels, step_costs, classes) / np.bincount(labels, minlength=classes).clip(
        1
    )
    passes = min(500 / math.sqrt(rows.sum() + 1), _WORK / ((rows * costs).sum() + 1))
    passes = min(max(passes, _FEWEST_PASSES), _MOST_PASSES)
    rows = np.minimum(rows, level(rows, costs, _WORK / passes))
    draws = _shared_out(sample, rows)
    steps = (passes * draws + lots(sample.fingerprints, _ROUNDING)).astype(np.int64)
    chosen = np.flatnonzero(steps)
    draws = np.maximum(draws[chosen], 1 / passes)
    class_rows = np.bincount(labels[chosen], draws, classes)
    return Drawing(chosen, draws, _shuffled(sample.fingerprints[chosen], steps[chosen]), class_rows)


def _shared_out(sample: Sample, rows: Array) -> Array:
    """Each class's rows among its entries, by how much each stands for."""
    middle = len(sample.labels) // 2
    heaviest = _HEAVIEST * np.partition(sample.weights, middle)[middle]
    masses = sample.masses * np.minimum(sample.weights, heaviest)
    class_masses = np.bincount(sample.labels, masses, len(rows))
    shares: Array = masses / np.where(class_masses > 0, class_masses, 1)[sample.labels]
    return shares * rows[sample.labels]


def _shuffled(fingerprints: Array, steps: Array) -> Array:
    """Each row's steps are spread evenly over the fit, as they are over shuffled passes."""
    rows = np.repeat(np.arange(len(steps)), steps)
    turns = np.arange(len(rows)) - (np.cumsum(steps) - steps)[rows]
    times = (turns + lots(fingerprints[rows], turns)) / steps[rows]
    return rows[stable_order((times * 2**36).astype(np.int64))]


def stable_order(keys: Array) -> Array:
    """A stable `argsort` of whole numbers below 2**37, several times as fast as numpy's."""
    return np.sort(keys << 26 | np.arange(len(keys))) & (2**26 - 1)
