"""A model as a snapshot's contents, and back. Nothing reaches a kernel unchecked."""

from streamnb.errors import InvalidSnapshot
from streamnb.model import vectors
from streamnb.model.arrays import Arrays, Counters, size_of
from streamnb.model.container import Contents
from streamnb.model.engine import Engine
from streamnb.model.feature_kinds import FEATURE_KINDS
from streamnb.model.kernels import parts
from streamnb.model.kernels.state import declarations_for
from streamnb.model.options import Options
from streamnb.model.schema import Feature, Schema
from streamnb.model.values import feature_name
from streamnb.model.weighted import storing


def contents_of(engine: Engine) -> Contents:
    """The header and the arrays of a snapshot, which share no memory with the model."""
    schema, arrays = engine.copied()
    model = {
        "options": schema.options.model_dump(),
        "features": [_listed(name, member) for (name, _), member in schema.members.items()],
        "labels": list(schema.labels),
    }
    return {"model": model}, arrays


def _listed(name: str, member: Feature) -> list[object]:
    """A feature with values of mixed kinds is listed once for each."""
    if member.length:
        return [name, member.kind, member.leaving, member.length]
    return [name, member.kind, member.leaving] if member.leaving else [name, member.kind]


def engine_from(contents: Contents) -> Engine:
    """Raises `InvalidSnapshot` unless the contents are those of a whole model."""
    header, stored = contents
    try:
        model = header["model"]
        schema = Schema(Options.checked(model["options"]))
        for name, kind, *more in model["features"]:
            _require(kind in FEATURE_KINDS, "a feature has no kind")
            leaving, length = [*more, 0, 0][:2]
            lengths = range(vectors.SHORTEST, vectors.LONGEST + 1) if kind == "vector" else [0]
            _require(length in lengths, "a feature has a wrong length")
            schema.add_feature(feature_name(name), kind, leaving, length)
            _require(len(schema.lanes) <= len(stored["moments"]), "wrong sizes")
        for label in model["labels"]:
            schema.add_class(label)
        engine = Engine(schema, _checked(stored, schema))
    except (ValueError, TypeError, KeyError) as error:
        raise InvalidSnapshot(f"the snapshot is malformed: {error}") from None
    if engine.statistics.scalar("slots") != len(stored["counts"]):
        raise InvalidSnapshot("the snapshot is malformed: it holds a value twice")
    return engine


def _checked(stored: Arrays, schema: Schema) -> Arrays:
    """The arrays that the model needs. Nothing is allocated for them before this has passed."""
    size = size_of(stored)
    _require((size.classes, size.lanes, size.fields) == schema.extent(), "wrong sizes")
    declarations = declarations_for(schema.options)
    parts.check(stored, declarations, size.by_axis())
    _require(stored["value_lengths"].sum() == size.text, "the lengths do not add up")
    counters = Counters.of(stored)
    are_in_range = all(0 <= each < 2**62 for each in counters) and 1 <= counters.scale <= 2**8
    _require(are_in_range, "the counters are out of range")
    if schema.options.weighted:
        storing.check(stored)
    return {name: stored[name] for name in ("counters", *declarations)}


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)
