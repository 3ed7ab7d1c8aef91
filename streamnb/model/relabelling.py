"""Renaming, merging and retiring classes."""

from typing import Any

import numpy as np

from streamnb.errors import InvalidConfig
from streamnb.model.arrays import COUNTERS, Arrays, keep_values
from streamnb.model.engine import Engine
from streamnb.model.kernels.bulk import merge_moments, multiply_weights
from streamnb.model.merging import joined
from streamnb.model.options import Renames
from streamnb.model.values import shown
from streamnb.model.weighted import changes
from streamnb.native.arrays import Array

_SUMMED = {"class_weights": 0, "class_rows": 0, "counts": 1, "totals": 1}
_SUMMED |= {"documents": 1, "powers": 1}
"""Arrays, with the axis of their classes."""


def relabelled(engine: Engine, renames: Renames) -> Engine:
    old, before = engine.copied()
    if unknown := renames.keys() - old.classes.keys() - old.options.named_labels:
        raise InvalidConfig(f"there is no class {shown(min(unknown))} among {shown(old.labels)}")
    labels: list[Any] = [
        renames.get(name, label) for name, label in zip(old.classes, old.labels, strict=True)
    ]
    old.labels = [label for label in labels if label is not None]
    schema = joined(old.options.relabelled(renames), [old])
    targets = np.array([-1 if each is None else schema.class_of(each) for each in labels], np.intp)
    arrays = _pooled(before, targets, len(schema.labels))
    if schema.options.weighted:
        arrays = changes.relabelled(arrays, targets, len(schema.labels), before["class_weights"])
    result = Engine(schema, keep_values(arrays, arrays["counts"].sum(axis=1) > 0))
    moments, lanes = result.statistics.state.gaussians.moments, np.arange(len(schema.lanes))
    merge_moments(moments, engine.statistics.state.gaussians.moments, lanes, targets)
    multiply_weights(result.statistics.direct.address, 1.0)
    return result


def _pooled(before: Arrays, targets: Array, classes: int) -> Arrays:
    """The arrays by new class, but for the moments, which are left empty."""

    def pool(array: Array, axis: int, shares: Any = None) -> Array:
        result = np.zeros((classes, *np.delete(array.shape, axis)))
        for c in np.flatnonzero(targets >= 0):
            result[targets[c]] += array.take(c, axis) * (1.0 if shares is None else shares[c])
        return np.moveaxis(result, 0, axis)

    arrays = before | {
        name: pool(before[name], axis) for name, axis in _SUMMED.items() if name in before
    }
    arrays["moments"] = pool(before["moments"], 1, np.zeros(len(targets)))
    arrays["counters"][COUNTERS.index("unlearned")] += before["class_rows"][targets < 0].sum()
    return arrays
