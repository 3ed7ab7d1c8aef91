"""A model under new settings, with all that it can keep."""

import numpy as np

from streamnb.model.arrays import BY_LANE, Arrays, blank_arrays, keep_values, move_items, size_of
from streamnb.model.engine import Engine
from streamnb.model.kernels.layout import NOWHERE, PAIRS, SEEDS, TERMS_PER_FEATURE, Array
from streamnb.model.kernels.weighted.terms import start_like_plain
from streamnb.model.merging import arrivals, at_unit_scale, joined, places, within_limits
from streamnb.model.options import Options
from streamnb.model.schema import Schema


def reconfigured(engine: Engine, options: Options) -> Engine:
    """A copy without the features that `Options.would_drop` names."""
    refades = options.half_life != engine.schema.options.half_life
    old, arrays = (at_unit_scale(engine) if refades else engine).copied()
    dropped = options.would_drop(old.learned_kinds(), old.options.text_model)
    schema = joined(options, [old], dropped)
    lanes, fields = places(old, schema)
    arrays["value_fields"] = _renumbering(fields, len(old.fields))[arrays["value_fields"]]
    arrays = keep_values(arrays, arrays["value_fields"] >= 0)
    arrays["moments"] = arrays["moments"][lanes]
    for name in ("totals", "overflow", "documents", "powers"):
        if len(arrays[name]) == len(old.fields):
            arrays[name] = arrays[name][fields]
    blanks = blank_arrays(size_of(arrays), options)
    for name in ("documents", "powers"):
        if arrays[name].shape != blanks[name].shape:  # The text model changed.
            arrays[name] = blanks[name]
    if options.weighted and old.options.weighted:
        arrays = _weights_renumbered(arrays, old, lanes, fields)
    elif options.weighted:
        arrays = _weights_started(blanks | arrays, schema)
    return within_limits(Engine(schema, arrays))


def _renumbering(kept: Array, count: int) -> Array:
    """Each old number's new one, or -1."""
    numbers = np.full(count, -1, np.int32)
    numbers[kept] = np.arange(len(kept))
    return numbers


def _weights_renumbered(arrays: Arrays, old: Schema, lanes: Array, fields: Array) -> Arrays:
    for name in (*BY_LANE, "slopes"):
        arrays[f"weighted.{name}"] = arrays[f"weighted.{name}"][lanes]
    features = np.full(2 * max(len(old.lanes), len(old.fields), 1), -1)  # Lanes and fields in turn.
    features[2 * lanes] = 2 * np.arange(len(lanes))
    features[2 * fields + 1] = 2 * np.arange(len(fields)) + 1
    stay, before = np.flatnonzero(features >= 0), arrays["weighted.terms"]
    after = arrays["weighted.terms"] = np.zeros((size_of(arrays).terms, 2))
    after[:PAIRS] = before[:PAIRS]
    by_feature = [each[PAIRS:].reshape(-1, TERMS_PER_FEATURE, 2) for each in (before, after)]
    by_feature[1][features[stay]] = by_feature[0][stay]
    pairs = arrays["weighted.pairs"]
    in_use = pairs[:, 0] != pairs[:, 1]
    pairs[in_use, :2] = features[pairs[in_use, :2]]
    pairs[(pairs[:, :2] < 0).any(axis=1)] = 0
    are_numbers = arrays["kept.places"] < 0
    moved = _renumbering(lanes, len(old.lanes))[~arrays["kept.places"][are_numbers]]
    return move_items(arrays, are_numbers, np.where(moved < 0, NOWHERE, ~moved))


def _weights_started(arrays: Arrays, schema: Schema) -> Arrays:
    lanes = len(schema.lanes)
    arrays["weighted.seeds"], arrays["weighted.clock"][SEEDS] = np.arange(lanes), lanes
    arrays["kept.pacing"][:, 0] = arrivals(arrays, bool(schema.options.half_life))
    if arrays["class_weights"].any():
        categories = np.flatnonzero(np.logical_not(schema.field_is_text))
        start_like_plain(arrays["weighted.terms"], lanes, categories)
    return arrays
