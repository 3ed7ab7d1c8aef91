"""A model as a snapshot's contents, and back. Nothing reaches a kernel unchecked."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streamnb.errors import InvalidSnapshot
from streamnb.model.arrays import Arrays, blank_arrays, size_of
from streamnb.model.container import Contents
from streamnb.model.engine import Engine
from streamnb.model.kernels.weighted.parts import STORED
from streamnb.model.options import Options
from streamnb.model.schema import Schema
from streamnb.model.values import feature_name
from streamnb.model.weighted import storing
from streamnb.native.arrays import Array

_NEVER_NEGATIVE = (
    "class_weights",
    "class_rows",
    "counts",
    "totals",
    "documents",
    "overflow",
    "counters",
)


EVENT_IDS = "worker.ids"


@dataclass
class Ledger:
    """What a worker has noted about a model. The model carries it, and never reads it."""

    provenance: bytes = b""
    """Which entries of a Redis log the model has counted."""
    event_ids: bytes = b""
    """The fingerprints of the latest events' ids."""

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        ids = arrays.get(EVENT_IDS, np.zeros(0))
        event_ids = ids.tobytes() if ids.dtype == np.int64 else b""
        return cls(bytes(arrays.get("provenance", b"")), event_ids)

    def to_arrays(self) -> Arrays:
        arrays: Arrays = {}
        if self.event_ids:
            arrays[EVENT_IDS] = np.frombuffer(self.event_ids, np.int64)
        arrays["provenance"] = np.frombuffer(self.provenance, np.uint8)
        return arrays


def contents_of(engine: Engine) -> Contents:
    schema, arrays = engine.copied()
    model = {
        "options": schema.options.model_dump(),
        "features": [[name, feature.kind] for name, feature in schema.features.items()],
        "labels": list(schema.labels),
    }
    return {"model": model}, arrays


def engine_from(contents: Contents) -> Engine:
    header, stored = contents
    try:
        model = header["model"]
        schema = Schema(Options.checked(model["options"]))
        for name, kind in model["features"]:
            _require(kind in ("continuous", "categorical", "text", "time"), "a feature has no kind")
            schema.add_feature(feature_name(name), kind)
        for label in model["labels"]:
            schema.add_class(label)
        engine = Engine(schema, _checked(stored, schema))
    except (ValueError, TypeError, KeyError) as error:
        raise InvalidSnapshot(f"the snapshot is malformed: {error}") from None
    if engine.statistics.scalar("slots") != len(stored["counts"]):
        raise InvalidSnapshot("the snapshot is malformed: it holds a value twice")
    return engine


def _checked(stored: Arrays, schema: Schema) -> Arrays:
    size = size_of(stored)
    _require(size[:3] == (len(schema.labels), len(schema.lanes), len(schema.fields)), "wrong sizes")
    # Before any allocation, so that a small file cannot ask for a huge one.
    for name, rows in (("counts", size.slots), ("totals", size.fields), ("moments", size.lanes)):
        _require(stored[name].shape[:2] == (rows, size.classes), f"{name} has a wrong shape")
    blanks, arrays = blank_arrays(size, schema.options), {}
    for name, blank in blanks.items():
        array = arrays[name] = stored[name]
        _require(
            (array.dtype, array.shape) == (blank.dtype, blank.shape), f"{name} has a wrong shape"
        )
        _require(array.dtype.kind != "f" or (np.abs(array) < 1e300).all(), f"{name} is not finite")
        _require(name not in _NEVER_NEGATIVE or (array >= 0).all(), f"{name} is negative")
    fields, lengths = arrays["value_fields"], arrays["value_lengths"]
    _require(_below(fields, size.fields), "a value has no feature")
    _require((lengths > 0).all() and lengths.sum() == size.text, "the lengths do not add up")
    *counts, scale, _ = arrays["counters"]
    _require(max(counts) < 2**62 and 1 <= scale <= 2**8, "the counters are out of range")
    if schema.options.weighted:
        storing.check(stored, size.by_axis())
        arrays |= {name: stored[name] for name in STORED}
    return arrays


def _below(values: Array, limit: Array | int) -> bool:
    return bool(((values >= 0) & (values < limit)).all())


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)
