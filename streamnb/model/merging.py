"""Adding one model to another, and what other changes that rebuild a model share with that."""

from collections.abc import Iterable

import numpy as np

from streamnb.errors import InvalidConfig, InvalidRow
from streamnb.model.arrays import Arrays, Counters, add_values, faded_rows, size_in_use, size_of
from streamnb.model.engine import Engine
from streamnb.model.kernels.bulk import multiply_weights
from streamnb.model.kernels.state import counting_parts
from streamnb.model.options import Options
from streamnb.model.schema import Schema
from streamnb.model.values import Kind, shown
from streamnb.model.weighted import changes, storing
from streamnb.native.arrays import Array


def merged(engine: Engine, other: Engine) -> Engine:
    """A model of both models' rows, with the first one's options.

    It uses up `other`, which must come from `at_unit_scale`.
    """
    engine = Engine(*engine.copied())
    _follow_texts_of(other, engine)
    _follow_texts_of(engine, other)
    ours, arrays = engine.copied()
    theirs = other.schema
    clashes = ours.options.would_drop(theirs.learned_kinds(), theirs.options, theirs.mixed())
    mixed = ours.mixed().keys() | theirs.mixed().keys()
    for name, feature in theirs.features.items():
        kind = ours.features.get(name, feature).kind
        if kind != feature.kind and name not in mixed:
            clashes.append(name)
    for key, member in theirs.members.items():
        if ours.members.get(key, member).length != member.length:
            clashes.append(key[0])
    if clashes:
        raise InvalidConfig(
            f"the models count feature {shown(clashes[0])} in different ways;"
            " give both the same kind for it, the same text settings, and vectors of one length"
        )
    multiply_weights(other.statistics.direct.address, Counters.of(arrays).scale)
    added = other.statistics.arrays()
    schema = joined(ours.options, [ours, theirs])
    result = within_limits(Engine(schema, arrays, size_of(added)._replace(classes=0)))
    _add(result, theirs, added)
    return within_limits(result)


def _follow_texts_of(leader: Engine, follower: Engine) -> None:
    """Turn the categories into text that are text in the other model."""
    schema = follower.schema
    fields = {
        member.place
        for (name, _), member in schema.members.items()
        if member.kind == "categorical"
        and schema.may_become_text(name)
        and _has_text(leader.schema, name)
    }
    if fields:
        follower.make_text(fields)


def _has_text(schema: Schema, name: str) -> bool:
    member = schema.member(name, "text")
    return (member.kind if member else schema.kind_to_shape(name)) == "text"


def places_in(schema: Schema, other: Schema) -> dict[str, Array]:
    """Where a schema has the lanes, and the fields, of another."""
    places: dict[str, list[int]] = {"lane": [], "field": []}
    for key, member in other.members.items():
        places[member.axis] += schema.members[key].places
    return {axis: np.array(each, np.intp) for axis, each in places.items()}


def _add(result: Engine, theirs: Schema, arrays: Arrays) -> None:
    schema = result.schema
    statistics = result.statistics
    places = places_in(schema, theirs)
    places["class"] = np.array([schema.class_of(label) for label in theirs.labels], np.intp)
    if statistics.state.room.classes < len(schema.labels):  # It may yet be within the limit.
        statistics.make_room(size_of(arrays)._replace(classes=len(schema.labels)))
    state = statistics.state
    s = state.scalars[0]
    s["classes"], s["lanes"], s["fields"] = schema.extent()
    counters = Counters.of(arrays)
    s["rows"] += counters.rows
    s["unlearned"] += counters.unlearned
    s["faded_rows"] += counters.faded_rows
    places["slot"] = add_values(state, arrays, places["field"][arrays["value_fields"]])
    their_parts = counting_parts(theirs.options)
    for part in counting_parts(schema.options):
        if part in their_parts:
            getattr(state, part.name).add(arrays, places)
    multiply_weights(statistics.direct.address, 1.0)
    statistics.schedule_review()
    if schema.options.weighted:
        _add_sample(result, arrays if theirs.options.weighted else None, arrays, places)


def _add_sample(
    result: Engine, their_sample: Arrays | None, arrays: Arrays, places: dict[str, Array]
) -> None:
    """`places` says where the result has what the other model has on each axis."""
    state = result.statistics.state
    lengths = size_in_use(state).by_axis()
    their_rows = faded_rows(arrays, bool(result.schema.options.half_life))
    their_rows = np.bincount(places["class"], their_rows, lengths["class"])
    if their_sample:
        for axis, targets in places.items():
            their_sample = changes.moved(their_sample, axis, targets, lengths[axis])
    ours = storing.copy_out(state, lengths)
    result.statistics.set_weighted_parts(changes.merged(ours, their_sample, their_rows))


def at_unit_scale(engine: Engine) -> Engine:
    """A copy whose stored weights are its faded ones, with its half-life's clock at 0."""
    copy = Engine(*engine.copied())
    s = copy.statistics.state.scalars[0]
    multiply_weights(copy.statistics.direct.address, 1 / s["scale"])
    s["clock"] = 0
    s["scale"] = 1
    if not engine.schema.options.half_life:
        s["faded_rows"] = s["rows"]
    return copy


def joined(
    options: Options, schemas: Iterable[Schema], without: Iterable[tuple[str, Kind]] = ()
) -> Schema:
    """One schema with the features and classes of all, but for the members named."""
    result = Schema(options)
    dropped = set(without)
    try:
        for schema in schemas:
            for (name, _), member in schema.members.items():
                if (name, member.kind) not in dropped and not result.member(name, member.kind):
                    result.add_feature(name, member.kind, member.leaving, member.length)
            # Only another model's classes are matched by spelling. One's own all stay.
            add_class = result.class_of if result.labels else result.add_class
            for label in schema.labels:
                add_class(label)
    except InvalidRow as error:
        raise InvalidConfig(f"what was learned does not fit the settings: {error}") from None
    return result


def within_limits(engine: Engine) -> Engine:
    """The same engine. Raises `InvalidConfig` if it is larger than its settings allow."""
    size = engine.statistics.size_in_bytes()
    limit = engine.schema.options.limits.model_bytes
    if size > limit:
        raise InvalidConfig(
            f"the model would be {size:,} bytes, past limits.model_bytes ({limit:,})"
        )
    return engine
