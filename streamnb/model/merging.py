"""Adding one model to another, and what other changes that rebuild a model share with that."""

from collections.abc import Iterable

import numpy as np

from streamnb.errors import InvalidConfig, InvalidRow
from streamnb.model.arrays import COUNTERS, Arrays, add_values, size_of
from streamnb.model.engine import Engine
from streamnb.model.kernels.bulk import merge_moments, multiply_weights
from streamnb.model.kernels.state import Size
from streamnb.model.options import Options
from streamnb.model.schema import Schema
from streamnb.model.values import shown
from streamnb.model.weighted import changes, storing
from streamnb.native.arrays import Array


def merged(engine: Engine, other: Engine) -> Engine:
    """A model of both models' rows, with the first one's options. It uses up `other`, which must
    come from `at_unit_scale`."""
    engine = Engine(*engine.copied())
    for one, another in ((engine, other), (other, engine)):
        names = filter(one.schema.may_become_text, one.schema.features)
        if texts := [name for name in names if another.schema.kind_to_shape(name) == "text"]:
            one.make_text({one.schema.features[name].place for name in texts})
    (own, arrays), options, theirs = engine.copied(), engine.schema.options, other.schema
    ours = options.model_copy(update={"features": own.kinds()})
    if clashes := ours.would_drop(theirs.learned_kinds(), theirs.options.text_model):
        raise InvalidConfig(f"the models count feature {shown(clashes[0])} in different ways")
    multiply_weights(other.statistics.direct.address, arrays["counters"][COUNTERS.index("scale")])
    added, schema = other.statistics.arrays(), joined(options, [own, theirs])
    result = within_limits(Engine(schema, arrays, size_of(added)._replace(classes=0)))
    _add(result, other, added)
    return within_limits(result)


def places(within: Schema, of: Schema) -> list[Array]:
    """Where one schema has the lanes, and the fields, of another."""
    lanes: list[int] = []
    fields: list[int] = []
    for name, feature in of.features.items():
        (lanes if feature.kind == "continuous" else fields).extend(within.features[name].places)
    return [np.array(lanes, np.intp), np.array(fields, np.intp)]


def _add(result: Engine, other: Engine, arrays: Arrays) -> None:
    schema = result.schema
    labels = np.array([schema.class_of(label) for label in other.schema.labels], np.intp)
    lanes, fields = places(schema, other.schema)
    if result.statistics.state.room.classes < len(schema.labels):  # It may yet be within the limit.
        result.statistics.make_room(size_of(arrays)._replace(classes=len(schema.labels)))
    state = result.statistics.state
    s = state.scalars[0]
    s["classes"], s["lanes"], s["fields"] = schema.mark()
    for name, count in zip(COUNTERS, arrays["counters"], strict=True):
        s[name] += count if name in ("rows", "unlearned", "faded_rows") else 0
    state.class_weights[labels] += arrays["class_weights"]
    state.class_rows[labels] += arrays["class_rows"]
    merge_moments(state.gaussians.moments, other.statistics.state.gaussians.moments, lanes, labels)
    slots = add_values(state, arrays, fields[arrays["value_fields"]])
    state.counts[np.ix_(slots, labels)] += arrays["counts"]
    state.vocabulary.fields["overflow"][fields] += arrays["overflow"]
    if len(arrays["documents"]) and len(state.absences.documents):
        state.absences.documents[np.ix_(fields, labels)] += arrays["documents"]
    multiply_weights(result.statistics.direct.address, 1.0)
    if schema.options.weighted:
        _add_sample(
            result, arrays, {"class": labels, "lane": lanes, "field": fields, "slot": slots}
        )


def _add_sample(result: Engine, arrays: Arrays, places: dict[str, Array]) -> None:
    """`places` says where the result has what the other model has on each axis."""
    statistics, fades = result.statistics, bool(result.schema.options.half_life)
    classes, lanes, fields = statistics.mark()
    lengths = Size(classes, lanes, fields, statistics.scalar("slots")).by_axis()
    rows = np.bincount(places["class"], faded_rows(arrays, fades), classes)
    theirs = arrays if changes.is_weighted(arrays) else None
    for axis, targets in places.items():
        theirs = theirs and changes.moved(theirs, axis, targets, lengths[axis])
    ours = storing.copy_out(statistics.state, lengths)
    statistics.set_weighted_parts(changes.merged(ours, theirs, rows))


def faded_rows(arrays: Arrays, fades: bool) -> Array:
    """How many rows each class has had, less what has faded of them."""
    weights, rows = arrays["class_weights"], arrays["counters"][COUNTERS.index("faded_rows")]
    return weights * (rows / (weights.sum() or 1)) if fades else arrays["class_rows"]


def at_unit_scale(engine: Engine) -> Engine:
    """A copy whose stored weights are its faded ones, with its half-life's clock at 0."""
    copy = Engine(*engine.copied())
    s = copy.statistics.state.scalars[0]
    multiply_weights(copy.statistics.direct.address, 1 / s["scale"])
    s["clock"], s["scale"] = 0, 1
    if not engine.schema.options.half_life:
        s["faded_rows"] = s["rows"]
    return copy


def joined(options: Options, schemas: Iterable[Schema], without: Iterable[str] = ()) -> Schema:
    joined, dropped = Schema(options), set(without)
    try:
        for schema in schemas:
            for name, feature in schema.features.items():
                if name not in dropped and name not in joined.features:
                    joined.add_feature(name, feature.kind)
            # Only another model's classes are matched by spelling. One's own all stay.
            add_class = joined.class_of if joined.labels else joined.add_class
            for label in schema.labels:
                add_class(label)
    except InvalidRow as error:
        raise InvalidConfig(f"what was learned does not fit the settings: {error}") from None
    return joined


def within_limits(engine: Engine) -> Engine:
    size, limit = engine.statistics.size_in_bytes(), engine.schema.options.limits.model_bytes
    if size > limit:
        raise InvalidConfig(
            f"the model would be {size:,} bytes, past limits.model_bytes ({limit:,})"
        )
    return engine
