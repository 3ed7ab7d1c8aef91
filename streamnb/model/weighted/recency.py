"""Readying the sample's recent counts for a fit. `kernels/weighted/trail.py` says what they are."""

import numpy as np

from streamnb.model.kernels.parts import NOWHERE, Arrays
from streamnb.model.kernels.state import State
from streamnb.model.kernels.weighted.parts import Sample
from streamnb.model.kernels.weighted.trail import HALF_LIFE
from streamnb.model.weighted import storing
from streamnb.model.weighted.drawing import stable_order
from streamnb.model.weighted.storing import item_counts
from streamnb.native.arrays import Array

_DOMINANT_SHARE = 0.8
_SHARE_TO_STAY = 0.7


def brought_up_to_date(state: State, arrays: Arrays) -> Arrays:
    """The sample's arrays. If another class has become dominant, the state gets a new trail."""
    sample = Sample.around(arrays)
    dominant = _dominant(sample.populations, int(state.trail.dominant[0]))
    if dominant == state.trail.dominant[0]:
        return _with_early_rows_recounted(state, arrays)
    storing.set_trail(state, storing.blank_trail(dominant))
    return arrays | {
        "sample.trail_clocks": np.zeros_like(sample.trail_clocks),
        "sample.recent_counts": np.zeros_like(sample.recent_counts),
    }


def _dominant(populations: Array, so_far: int) -> int:
    """A class stays dominant down to a lower share, as each change loses the recent counts."""
    if not len(populations):
        return NOWHERE
    largest = int(populations.argmax())
    needed = _SHARE_TO_STAY if largest == so_far else _DOMINANT_SHARE
    return largest if populations[largest] > needed * populations.sum() else NOWHERE


def _with_early_rows_recounted(state: State, arrays: Arrays) -> Arrays:
    """Dominant rows that came before the trail had filled get the recent counts of now.

    In a sorted file they would all have none, and so any at all would seem to prove a rare class.
    """
    sample = Sample.around(arrays)
    trail = state.trail
    clock = int(trail.clock[0])
    are_early = sample.trail_clocks < min(HALF_LIFE, clock / 2)
    are_early &= sample.labels == trail.dominant[0]
    if not are_early.any():
        return arrays
    items = np.repeat(are_early, item_counts(sample.value_ends)) & (sample.slots != NOWHERE)
    recent_counts = sample.recent_counts.copy()
    recent_counts[items] = trail.sums[sample.slots[items]] / trail.unit[0]
    recent_counts[items] *= state.vocabulary.values["field"][sample.slots[items]] >= 0
    return arrays | {
        "sample.trail_clocks": np.where(are_early, clock, sample.trail_clocks),
        "sample.recent_counts": recent_counts,
    }


def id_fields(state: State, sample: Sample) -> Array:
    """The fields that have any recent count in the sample."""
    if state.trail.dominant[0] == NOWHERE:
        return np.zeros(0, int)
    slots = sample.slots[(sample.recent_counts > 0) & (sample.slots != NOWHERE)]
    fields = np.unique(state.vocabulary.values["field"][slots])
    live: Array = fields[fields >= 0]
    return live


def earlier_counts(state: State, sample: Sample) -> Array:
    """For each value in a rare class's row: its count in that class, going by earlier rows alone.

    An id's rare rows come in bursts. Leaving out just the row would leave the rest of its burst,
    which no new row gets to see.
    """
    entries = np.repeat(np.arange(len(sample.labels)), item_counts(sample.value_ends))
    is_rare = sample.labels != state.trail.dominant[0]
    items = np.flatnonzero(is_rare[entries] & (sample.slots != NOWHERE))
    entries = entries[items]
    labels = sample.labels[entries].astype(np.int64)
    masses = sample.masses * sample.weights
    values = labels * len(state.counts.by_value) + sample.slots[items]
    of_value = _sums_before(values, masses[entries] * sample.counts[items])
    of_class = _sums_before(sample.labels.astype(np.int64), masses) + masses
    counts = np.zeros(len(sample.slots))
    counts[items] = of_value * state.classes.weights[labels] / of_class[entries].clip(1e-300)
    return counts


def _sums_before(groups: Array, amounts: Array) -> Array:
    """For each amount, the sum of the earlier ones in its group."""
    order = stable_order(groups)
    running = np.cumsum(amounts[order]) - amounts[order]
    sums = np.empty(len(groups))
    sums[order] = running - running[np.searchsorted(groups[order], groups[order])]
    return sums.clip(0)
