"""Changes that rebuild a model: new settings, and merging."""

from collections.abc import Iterable

import numpy as np

from streamnb.errors import InvalidConfig, InvalidRow
from streamnb.model.arrays import COUNTERS, Arrays, add_values, blank_arrays, keep_values, size_of
from streamnb.model.engine import Engine
from streamnb.model.kernels.bulk import merge_moments, multiply_weights
from streamnb.model.kernels.layout import Array
from streamnb.model.options import Options
from streamnb.model.schema import Schema
from streamnb.model.values import shown


def reconfigured(engine: Engine, options: Options) -> Engine:
    """A copy under new options, without the features that `Options.would_drop` names."""
    if options.half_life != engine.schema.options.half_life:
        engine = at_unit_scale(engine)
    old, arrays = engine.copied()
    dropped = options.would_drop(old.learned_kinds(), old.options.text_model)
    schema = _joined(options, [old], dropped)
    lanes, fields = _places(old, schema)
    renumbered = np.full(len(old.fields), -1, np.int32)
    renumbered[fields] = np.arange(len(fields))
    arrays["value_fields"] = renumbered[arrays["value_fields"]]
    arrays = keep_values(arrays, arrays["value_fields"] >= 0)
    arrays["moments"] = arrays["moments"][lanes]
    for name in ("totals", "overflow", "documents", "powers"):
        if len(arrays[name]) == len(old.fields):
            arrays[name] = arrays[name][fields]
    renumbering = len(schema.features) < len(old.features)  # Which the weights cannot follow.
    for name, blank in blank_arrays(size_of(arrays), options).items():
        if name.startswith("weighted."):
            arrays[name] = blank if renumbering else arrays.get(name, blank)
        elif arrays[name].shape != blank.shape:  # The text model changed.
            arrays[name] = blank
    return _within_limits(Engine(schema, arrays))


def merged(engine: Engine, other: Engine) -> Engine:
    """A model of both models' rows, with the first one's options. It uses up `other`, which must
    come from `at_unit_scale`."""
    (own, arrays), options, theirs = engine.copied(), engine.schema.options, other.schema
    ours = options.model_copy(update={"features": own.kinds()})
    if clashes := ours.would_drop(theirs.learned_kinds(), theirs.options.text_model):
        raise InvalidConfig(f"the models count feature {shown(clashes[0])} in different ways")
    result = Engine(_joined(options, [own, theirs]), arrays)
    scale = float(result.statistics.state.scalars["scale"][0])
    multiply_weights(other.statistics.direct.address, scale)
    _add(_within_limits(result), other, other.statistics.arrays())
    return _within_limits(result)


def _places(within: Schema, of: Schema) -> list[Array]:
    """Where one schema has the lanes, and the fields, of another."""
    kinds = of.lanes, of.fields
    return [np.array([within.features[name].place for name in names], np.intp) for names in kinds]


def _add(result: Engine, other: Engine, arrays: Arrays) -> None:
    schema, size = result.schema, size_of(arrays)
    labels = np.array([schema.classes[name] for name in other.schema.classes], np.intp)
    lanes, fields = _places(schema, other.schema)
    result.statistics.make_room(size._replace(classes=len(schema.labels)))
    state = result.statistics.state
    s = state.scalars[0]
    s["classes"], s["lanes"], s["fields"] = schema.mark()
    for name, count in zip(COUNTERS, arrays["counters"], strict=True):
        s[name] += count if name in ("rows", "unlearned", "faded_rows") else 0
    state.class_weights[labels] += arrays["class_weights"]
    merge_moments(state.gaussians.moments, other.statistics.state.gaussians.moments, lanes, labels)
    slots = add_values(state, arrays, fields[arrays["value_fields"]])
    state.counts[np.ix_(slots, labels)] += arrays["counts"]
    state.vocabulary.fields["overflow"][fields] += arrays["overflow"]
    if len(arrays["documents"]) and len(state.absences.documents):
        state.absences.documents[np.ix_(fields, labels)] += arrays["documents"]
    multiply_weights(result.statistics.direct.address, 1.0)


def at_unit_scale(engine: Engine) -> Engine:
    """A copy whose stored weights are its faded ones, with its half-life's clock at 0."""
    copy = Engine(*engine.copied())
    s = copy.statistics.state.scalars[0]
    multiply_weights(copy.statistics.direct.address, 1 / s["scale"])
    s["clock"], s["scale"] = 0, 1
    if not engine.schema.options.half_life:
        s["faded_rows"] = s["rows"]
    return copy


def _joined(options: Options, schemas: Iterable[Schema], without: Iterable[str] = ()) -> Schema:
    joined, dropped = Schema(options), set(without)
    try:
        for schema in schemas:
            for name, feature in schema.features.items():
                if name not in dropped and name not in joined.features:
                    joined.add_feature(name, feature.kind)
            for label in schema.labels:
                joined.class_of(label)
    except InvalidRow as error:
        raise InvalidConfig(f"what was learned does not fit the settings: {error}") from None
    return joined


def _within_limits(engine: Engine) -> Engine:
    size, limit = engine.statistics.size_in_bytes(), engine.schema.options.limits.model_bytes
    if size > limit:
        raise InvalidConfig(
            f"the model would be {size:,} bytes, past limits.model_bytes ({limit:,})"
        )
    return engine
