"""Finding features that a sample misrepresents because it lacks the model's earlier rows.

After a switch from plain, or an upgrade, it holds just the latest rows of each class. Those of a
common class may all be of one weekday, which would then seem to tell the class.
"""

import numpy as np

from streamnb.model.kernels.layout import LANES
from streamnb.model.kernels.state import State
from streamnb.model.kernels.weighted.parts import Sample
from streamnb.model.weighted.storing import item_counts
from streamnb.native.arrays import Array

_ENOUGH_COVERED = 0.9
_FEWEST_ROWS = 50
_MOST_DISTINCT = 32
"""Of a number that is checked. Others may have tails that no sample would match."""


def is_partial(state: State, sample: Sample) -> bool:
    """Whether many of the model's rows came before its sample began."""
    s = state.scalars[0]
    rows = s["faded_rows"] if s["half_life"] else s["rows"] - s["unlearned"]
    return bool(sample.populations.sum() < _ENOUGH_COVERED * rows)


def misrepresented_fields(state: State, sample: Sample, slots: Array) -> Array:
    """The fields of those of the categories whose frequency in some class is far off."""
    classes = len(sample.floors)
    places = np.full(len(state.counts.by_value) + 1, len(slots))
    places[slots] = np.arange(len(slots))
    entries = np.repeat(np.arange(len(sample.labels)), item_counts(sample.value_ends))
    cells = places[sample.slots] * classes + sample.labels[entries]
    seen = np.bincount(cells, sample.copies[entries], (len(slots) + 1) * classes)
    seen = seen.reshape(-1, classes)[:-1]
    rows = np.bincount(sample.labels, sample.copies, classes)
    expected = (
        state.counts.by_value[slots, :classes] * rows / state.classes.weights[:classes].clip(1e-300)
    )
    gap = np.abs(seen - expected)
    is_off = (gap > 5 * np.sqrt(seen + expected + 1)) & (gap > expected / 2)
    return np.unique(state.vocabulary.values["field"][slots[is_off.any(axis=1)]])


def is_misrepresented_number(state: State, sample: Sample, lane: int) -> bool:
    """Whether a number with few values has another mean or spread in some class's sample."""
    items = np.flatnonzero(sample.lanes == lane)
    if len(np.unique(sample.numbers[items[:1024]])) > _MOST_DISTINCT:
        return False
    classes = len(sample.floors)
    entries = np.searchsorted(sample.number_ends, items, "right")
    labels = sample.labels[entries]
    copies = sample.copies[entries]
    moments = state.gaussians.moments[lane // LANES, :classes]
    n, mean, m2 = (moments[name][:, lane % LANES] for name in ("n", "mean", "m2"))
    z = (sample.numbers[items] - mean[labels]) * np.sqrt(n / m2.clip(1e-200))[labels]
    z = z.clip(-1e6, 1e6)
    rows = np.bincount(labels, copies, classes)
    shift = np.bincount(labels, copies * z, classes) / rows.clip(1)
    variance = np.bincount(labels, copies * z * z, classes) / rows.clip(1) - shift * shift
    is_off = (np.abs(shift) > 0.25 + 4 / np.sqrt(rows.clip(1))) | (variance < 0.5)
    return bool((is_off & (rows >= _FEWEST_ROWS) & (m2 > 0)).any())
