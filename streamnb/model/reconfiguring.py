"""A model under new settings, with all that it can keep."""

import numpy as np

from streamnb.model.arrays import Arrays, faded_rows, keep_only, keep_values, size_of
from streamnb.model.engine import Engine
from streamnb.model.kernels.state import counting_parts
from streamnb.model.merging import at_unit_scale, joined, places_in, within_limits
from streamnb.model.options import Options
from streamnb.model.schema import Schema
from streamnb.model.values import Kind
from streamnb.model.weighted import changes


def reconfigured(engine: Engine, options: Options) -> Engine:
    """A copy without what does not fit, in the features that `Options.would_drop` names."""
    if options.half_life != engine.schema.options.half_life:
        engine = at_unit_scale(engine)
    old, arrays = engine.copied()
    dropped = _dropped_members(old, options)
    schema = joined(options, [old], dropped)
    if dropped:
        arrays = _with_features_of(schema, old, arrays)
    lengths = size_of(arrays).by_axis()
    for part in set(counting_parts(options)) - set(counting_parts(old.options)):
        arrays |= part(lengths).copy_out(lengths)
    if options.weighted and not old.options.weighted:
        categories = np.flatnonzero(np.logical_not(schema.field_is_text))
        rows = faded_rows(arrays, bool(options.half_life))
        arrays |= changes.started(lengths, schema.number_lanes(), categories, rows)
    return within_limits(Engine(schema, arrays))


def _dropped_members(old: Schema, options: Options) -> list[tuple[str, Kind]]:
    """Declaring a feature of mixed kinds keeps the member of that kind. If that is its first, the
    others stay too, and get no more values."""
    affected = set(options.would_drop(old.learned_kinds(), old.options))
    counts_words_alike = options.counts_words_like(old.options)
    return [
        (name, member.kind)
        for (name, _), member in old.members.items()
        if (name in affected and options.would_drop({name: member.kind}, old.options))
        or (member.kind == "text" and not counts_words_alike)
    ]


def _with_features_of(schema: Schema, old: Schema, arrays: Arrays) -> Arrays:
    """The old schema's arrays, cut down to the features that the new one has too."""
    places = places_in(old, schema)
    for axis, names in (("lane", old.lanes), ("field", old.fields)):
        is_kept = np.isin(np.arange(len(names)), places[axis])
        arrays = keep_only(arrays, old.options, axis, is_kept)
    arrays = keep_values(arrays, old.options, arrays["value_fields"] >= 0)
    return changes.with_rows_changed(arrays) if old.options.weighted else arrays
