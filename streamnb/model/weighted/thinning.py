"""Keeping the sample within its bounds, with every row of a class as likely to be in it."""

from typing import Any

import numpy as np

from streamnb.model.kernels.parts import Arrays
from streamnb.model.kernels.weighted.hashing import draw_lots
from streamnb.model.kernels.weighted.parts import ITEM_AXES, Sample
from streamnb.model.kernels.weighted.sampling import MOST_ENTRIES, entry_bytes
from streamnb.model.weighted.storing import item_counts, keep_entries
from streamnb.native.arrays import Array
from streamnb.native.jit import call

_FILL = 2 / 3
"""Of the bounds, which leaves room until the next fit."""


def lots(fingerprints: Array, turns: Array | int) -> Array:
    """A number from 0 to 1 for each entry, which is another at each turn."""
    drawn = np.empty(len(fingerprints))
    call(draw_lots, np.array(fingerprints), np.full(len(drawn), turns, np.int64), drawn)
    return drawn


def level(counts: Array, costs: Array, budget: float) -> float:
    """The most of each class that a budget pays for, if smaller classes keep all that they have."""
    order = np.argsort(counts, kind="stable")
    totals = counts[order] * costs[order]
    spent_on_smaller = np.cumsum(totals) - totals
    cost_of_one_more = np.cumsum(costs[order][::-1])[::-1]
    levels = (budget - spent_on_smaller) / np.maximum(cost_of_one_more, 1e-9)
    are_cut = levels < counts[order]
    return float(levels[are_cut][0]) if are_cut.any() else np.inf


def _floors_for(sample: Sample, most: float) -> Array:
    """For each class, the floor at which that many entries are expected to stay.

    Entries above it stay for sure, and the others share the places that are left.
    """
    classes = len(sample.floors)
    floors = np.bincount(sample.labels, sample.masses, classes) / most
    for _ in range(8):
        are_sure = sample.masses > floors[sample.labels]
        places = most - np.bincount(sample.labels, are_sure, classes)
        lighter = np.bincount(sample.labels, sample.masses * ~are_sure, classes)
        floors = lighter / np.maximum(places, 1e-9)
    return floors


def thinned(arrays: Arrays, budget: int, least_floor: float, rows: int) -> Arrays:
    """The sample within a number of bytes, with each class's floor set anew.

    The model's `rows` give each thinning lots of its own. Under a half-life the floors recur, and
    an entry that had survived once would survive for ever.
    """
    sample = Sample.around(arrays)
    classes = len(sample.floors)
    counts: list[Any] = [item_counts(arrays[f"sample.{axis}_ends"]) for axis in ITEM_AXES]
    sizes: Any = entry_bytes(*counts)
    entries = np.bincount(sample.labels, minlength=classes)
    mean_sizes = np.bincount(sample.labels, sizes, classes) / np.maximum(entries, 1)
    most = min(_FILL * MOST_ENTRIES, level(entries, mean_sizes, _FILL * budget))
    while True:
        # A class with room takes more rows again, as after many were taken back.
        floors = np.maximum(sample.floors * np.minimum(entries / most, 1), least_floor)
        if (entries > most).any():
            floors = np.where(entries > most, np.maximum(_floors_for(sample, most), floors), floors)
        own_floors = floors[sample.labels]
        stay = (
            lots(sample.fingerprints, own_floors.view(np.int64) + rows) * own_floors < sample.masses
        )
        if np.dot(sizes, stay) <= budget:
            break
        most *= _FILL
    raised = {"sample.floors": floors, "sample.masses": np.maximum(sample.masses, own_floors)}
    return keep_entries(arrays | raised, stay)
