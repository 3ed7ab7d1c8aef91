"""Renaming, merging and retiring classes."""

from typing import Any

import numpy as np

from streamnb.errors import InvalidConfig
from streamnb.model.arrays import Arrays, Counters, keep_values
from streamnb.model.engine import Engine
from streamnb.model.kernels.bulk import multiply_weights
from streamnb.model.kernels.parts import NOWHERE, renumbered
from streamnb.model.kernels.state import counting_parts, declarations_for
from streamnb.model.merging import joined
from streamnb.model.options import Renames
from streamnb.model.schema import Schema
from streamnb.model.values import shown
from streamnb.model.weighted import changes
from streamnb.native.arrays import Array


def relabelled(engine: Engine, renames: Renames) -> Engine:
    """A copy in which each class has its new label. Raises `InvalidConfig` for an unknown class."""
    old, before = engine.copied()
    unknown = renames.keys() - old.classes.keys() - old.options.named_labels
    if unknown:
        raise InvalidConfig(f"there is no class {shown(min(unknown))} among {shown(old.labels)}")
    labels: list[Any] = [
        renames.get(name, label) for name, label in zip(old.classes, old.labels, strict=True)
    ]
    old.labels = [label for label in labels if label is not None]
    schema = joined(old.options.relabelled(renames), [old])
    targets = [NOWHERE if label is None else schema.class_of(label) for label in labels]
    places = {"class": np.array(targets, np.intp), "lane": np.arange(len(schema.lanes))}
    places["field"] = np.arange(len(schema.fields))
    result = Engine(schema, _pooled(before, places["class"], schema))
    for part in counting_parts(schema.options):
        getattr(result.statistics.state, part.name).merge(before, places)
    multiply_weights(result.statistics.direct.address, 1.0)
    return result


def _pooled(before: Arrays, targets: Array, schema: Schema) -> Arrays:
    """The arrays by new class, but for those that their parts must merge."""
    options = schema.options
    classes = len(schema.labels)
    weights = before["class_weights"] + 1e-300  # So that classes without any share alike.
    shares = weights / np.bincount(targets + 1, weights, classes + 1)[targets + 1]
    arrays = renumbered(before, declarations_for(options), "class", targets, classes, shares)
    counters = Counters.of(before)
    retired_rows = before["class_rows"][targets == NOWHERE].sum()
    arrays |= counters._replace(unlearned=counters.unlearned + retired_rows).to_arrays()
    is_mere_renaming = classes == len(targets)
    if options.weighted and not is_mere_renaming:
        arrays = changes.with_classes_changed(arrays)
    return keep_values(arrays, options, arrays["counts"].sum(axis=1) > 0)
