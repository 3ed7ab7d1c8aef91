"""A model as a snapshot's contents, and back. Nothing reaches a kernel unchecked."""

import numpy as np

from streamnb.errors import InvalidSnapshot
from streamnb.model.arrays import Arrays, blank_arrays, size_of
from streamnb.model.container import Contents
from streamnb.model.engine import Engine
from streamnb.model.kernels.layout import ANCHORS, FIRST_SLOT_CELL, NOWHERE, Array
from streamnb.model.kernels.state import Size
from streamnb.model.options import Options
from streamnb.model.schema import Schema
from streamnb.model.values import feature_name

_LENGTH_FROM = {
    **dict.fromkeys(("weighted.used", "weighted.usage", "weighted.cells"), "weighted.used"),
    **dict.fromkeys(("kept.labels", "kept.lengths", "kept.weights"), "kept.labels"),
    **dict.fromkeys(("kept.places", "kept.values"), "kept.places"),
}
_NEVER_NEGATIVE = (
    *("class_weights", "class_rows", "counts", "totals", "documents", "overflow", "counters"),
    *("kept.lengths", "kept.weights"),
)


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
        length = len(stored[_LENGTH_FROM[name]] if name in _LENGTH_FROM else blank)
        shape = length, *blank.shape[1:]
        _require((array.dtype, array.shape) == (blank.dtype, shape), f"{name} has a wrong shape")
        _require(array.dtype.kind != "f" or (np.abs(array) < 1e300).all(), f"{name} is not finite")
        _require(name not in _NEVER_NEGATIVE or (array >= 0).all(), f"{name} is negative")
    fields, lengths = arrays["value_fields"], arrays["value_lengths"]
    _require(_below(fields, size.fields), "a value has no feature")
    _require((lengths > 0).all() and lengths.sum() == size.text, "the lengths do not add up")
    *counts, scale, _ = arrays["counters"]
    _require(max(counts) < 2**62 and 1 <= scale <= 2**8, "the counters are out of range")
    if schema.options.weighted:
        _check_weights(arrays, size)
        _check_kept_rows(arrays, size)
    return arrays


def _check_weights(arrays: Arrays, size: Size) -> None:
    pairs = arrays["weighted.pairs"][:, :2]
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    places = np.where(pairs % 2, size.fields, size.lanes)
    _require(_below(pairs // 2, places), "a pair has no feature")
    _require(_below(arrays["weighted.used"], FIRST_SLOT_CELL), "a cell is out of range")
    for name in ("weighted.anchored", "weighted.sampled"):
        _require(_below(arrays[name], ANCHORS + 1), "a feature has too many anchors")
    _require(_below(arrays["weighted.clock"], 2**62), "the counters are out of range")


def _check_kept_rows(arrays: Arrays, size: Size) -> None:
    places, lengths = arrays["kept.places"], arrays["kept.lengths"]
    _require(lengths.sum(dtype=np.int64) == len(places), "the kept rows do not add up")
    _require(_below(arrays["kept.labels"], size.classes), "a kept row has no class")
    _require((arrays["kept.weights"][:, 0] > 0).all(), "a kept row has no weight")
    _require(_below(arrays["kept.pacing"][:, [0, 3, 4]], 2**62), "the pacing is out of range")
    rows = np.repeat(np.arange(len(lengths)), lengths)[places != NOWHERE]
    places = places[places != NOWHERE].astype(np.int64)
    _require(_below(places + size.lanes, size.lanes + size.slots), "a kept item has no place")
    # The kernels have room for each lane and value once, and for each field's values together.
    order = np.where(
        places < 0, ~places, size.lanes + np.append(arrays["value_fields"], 0)[places.clip(0)]
    )
    _require((np.diff(order)[np.diff(rows) == 0] >= 0).all(), "a kept row is out of order")
    items = np.sort(rows * (size.lanes + size.slots) + places)
    _require(np.diff(items).all(), "a kept row has an item twice")


def _below(values: Array, limit: Array | int) -> bool:
    return bool(((values >= 0) & (values < limit)).all())


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)
