"""A model under new settings, with all that it can keep."""

import numpy as np

from streamnb.model.arrays import blank_arrays, keep_values, size_of
from streamnb.model.engine import Engine
from streamnb.model.merging import at_unit_scale, faded_rows, joined, places, within_limits
from streamnb.model.options import Options
from streamnb.model.weighted import changes
from streamnb.native.arrays import Array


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
    if options.weighted and not old.options.weighted:
        categories = np.flatnonzero(np.logical_not(schema.field_is_text))
        rows = faded_rows(arrays, bool(options.half_life))
        arrays |= changes.started(size_of(arrays).by_axis(), categories, rows)
    elif options.weighted and dropped:
        arrays = changes.moved(arrays, "lane", _renumbering(lanes, len(old.lanes)), len(lanes))
        arrays = changes.moved(arrays, "field", _renumbering(fields, len(old.fields)), len(fields))
        arrays = changes.with_rows_changed(arrays)
    return within_limits(Engine(schema, arrays))


def _renumbering(kept: Array, count: int) -> Array:
    """Each old number's new one, or -1."""
    numbers = np.full(count, -1, np.int32)
    numbers[kept] = np.arange(len(kept))
    return numbers
