"""From format 2 to format 3, which chiefly changes the weighted model.

Its kept rows start the sample. Its weights are restated in the new form, and rest until the sample
can match them. A model with text goes on reading it as it did, so that its rows can be taken back.
"""

import json
from typing import Any

import msgspec
import numpy as np

from streamnb.model.migrations.stepped_pairs import hidden_layer
from streamnb.model.migrations.stepped_weights import SteppedWeights
from streamnb.model.resplitting import Arrays

_GONE = 2**31 - 1
_ROWS_AWAITED = 8192
_WINDOW = 300


def migrated(header: dict[str, Any], arrays: Arrays) -> Arrays:
    """The arrays of a snapshot or a checkpoint of format 2, as format 3 has them."""
    if header["model"]["options"]["text_model"] != "bernoulli":  # Then these were empty.
        arrays = {
            name: each for name, each in arrays.items() if name not in ("documents", "powers")
        }
    _keep_text_rules(header)
    if len(arrays.get("provenance", ())):
        arrays = arrays | {"provenance": _without_vectors(bytes(arrays["provenance"]))}
    if "worker" in header:
        arrays = arrays | _of_a_checkpoint(header)
    if "weighted.clock" not in arrays:
        return arrays
    kinds = [kind for _, kind in header["model"]["features"] if kind != "continuous"]
    is_text = []
    for kind in kinds:
        is_text += [False, False] if kind == "time" else [kind == "text"]  # A time has two fields.
    with np.errstate(all="ignore"):  # What is not finite is refused on loading.
        old = SteppedWeights(arrays, np.array(is_text, bool))
        added = _sample(arrays, old.scale) | _weights(old) | _nothing_recent(old.classes)
    kept = {
        name: each for name, each in arrays.items() if not name.startswith(("weighted.", "kept."))
    }
    return kept | added


def _keep_text_rules(header: dict[str, Any]) -> None:
    """Format 2 counted every word of a text, and HTML's tags among them."""
    model = header["model"]
    has_bag = model["options"]["default_kind"] == "counts"
    texts = [name for name, kind in model["features"] if kind == "text"]
    if texts and not (has_bag and texts == ["words"]):
        former = {"max_words": 10**9, "markup": False}
        model["options"] |= former
        if "worker" in header:
            header["worker"]["config"] |= former


def _without_vectors(provenance: bytes) -> Any:
    """Note that the rows so far were learned without their vectors, which format 2 left out."""
    account = msgspec.msgpack.decode(provenance)
    milliseconds, sequence = max(account["counted"]["edges"], default=(0, 0))
    account["vectors_since"] = milliseconds, sequence + 1
    return np.frombuffer(msgspec.msgpack.encode(account), np.uint8)


def _of_a_checkpoint(header: dict[str, Any]) -> Arrays:
    """Which kinds came from files, and the latest rows' probabilities, which were not kept."""
    added: Arrays = {"metrics.recent_proba": np.zeros((0, 0))}
    from_settings = header["worker"]["config"]["features"]
    from_files = [
        name for name in header["model"]["options"]["features"] if name not in from_settings
    ]
    if from_files:
        added["ledger"] = np.frombuffer(json.dumps({"from_files": from_files}).encode(), np.uint8)
    return added


def _sample(arrays: Arrays, scale: float) -> Arrays:
    labels, places, values = (arrays[f"kept.{name}"] for name in ("labels", "places", "values"))
    weights, counted_weights, *_ = arrays["kept.weights"].T
    class_rows = arrays["kept.pacing"][:, 0]
    rows = np.repeat(np.arange(len(labels)), arrays["kept.lengths"])
    is_number = places < 0
    is_value = (places >= 0) & (places != _GONE)
    zeros = np.zeros(len(labels), np.int64)

    def ends(items: Any) -> Any:
        return np.cumsum(np.bincount(rows[items], minlength=len(labels)), dtype=np.int32)

    masses = counted_weights / weights
    sample = {
        "labels": labels,
        "fingerprints": zeros,  # Which loading renews.
        "masses": masses,
        "copies": zeros + 1,
        "weights": weights,
        "counted_weights": counted_weights,
        "trail_clocks": zeros,
        "number_ends": ends(is_number),
        "value_ends": ends(is_value),
        "lanes": ~places[is_number],
        "numbers": values[is_number] + 0.0,
        "slots": places[is_value],
        "counts": values[is_value],
        "recent_counts": np.zeros(is_value.sum(), np.float32),
        **dict.fromkeys(("vector_ends", "code_ends"), zeros.astype(np.int32)),
        **dict.fromkeys(("vector_lanes", "vector_lengths"), np.zeros(0, np.int32)),
        **dict.fromkeys(("vector_lows", "vector_steps"), np.zeros(0)),
        "vector_hashes": np.zeros(0, np.int64),
        "codes": np.zeros(0, np.uint8),
        "populations": np.bincount(labels, masses, len(class_rows)).astype(np.float64),
        "floors": np.zeros(len(class_rows)),
        "awaited": np.minimum(class_rows, _ROWS_AWAITED * scale),
        "change": np.zeros(1),
    }
    return {f"sample.{name}": each for name, each in sample.items()}


def _nothing_recent(classes: int) -> Arrays:
    zero = np.zeros(1, np.int64)
    nowhere = np.full(1, -1, np.int32)
    return {
        "trail.slots": np.zeros(0, np.int32),
        "trail.weights": np.zeros(0),
        "trail.fingerprints": np.zeros(0, np.int64),
        "trail.dominant": nowhere,
        "trail.unit": np.ones(1),
        "trail.clock": zero,
        "window.labels": nowhere.repeat(_WINDOW),
        "window.run_lengths": zero.repeat(_WINDOW),
        "window.fingerprints": zero.repeat(_WINDOW),
        "window.rows": zero,
        "window.run_label": nowhere,
        "window.run_length": zero,
        "window.shifts": np.zeros(classes),
    }


def _weights(old: SteppedWeights) -> Arrays:
    """The inputs are the bias, the numbers' levels and the values of pairs, which are linked, and
    then the other values and the bins."""
    bins = [old.bins_of(lane) for lane in range(old.lanes)]
    layer = hidden_layer(old, bins)
    slots = np.concatenate([layer.slots, np.setdiff1d(np.arange(old.slots), layer.slots)])
    first_value = 1 + len(layer.lanes)
    level_inputs = np.full(old.lanes, -1)
    value_inputs = np.zeros(old.slots, int)
    level_inputs[layer.lanes] = np.arange(1, first_value)
    value_inputs[slots] = first_value + np.arange(old.slots)
    counts = np.array([len(each.edges) for each in bins], int)
    # The old sharpness multiplied the prior too.
    bias = np.log(old.priors) * (1 - np.exp(-old.log_sharpness)) + layer.bias
    scores = [bias[None], np.zeros((len(layer.lanes), old.classes)), old.value_scores()[slots]]

    def by_input(name: str) -> Any:
        return np.concatenate(
            [np.zeros(first_value + old.slots), *(getattr(b, name) for b in bins)]
        )

    weights = {
        "number_trusts": old.gaussian_trusts,
        "field_trusts": old.field_trusts,
        "log_sharpness": np.array([old.log_sharpness]),
        "value_inputs": value_inputs.astype(np.int32),
        "recent_inputs": np.full(old.fields, -1, np.int32),
        "level_inputs": level_inputs.astype(np.int32),
        "first_bins": (first_value + old.slots + np.cumsum(counts) - counts).astype(np.int32),
        "bins": counts.astype(np.int32),
        **{name: by_input(name) for name in ("edges", "levels", "level_slopes")},
        "scores": np.concatenate([*scores, *(each.scores for each in bins)]),
        "links": layer.links,
        "outputs": layer.outputs,
        **dict.fromkeys(("centres", "radii"), np.zeros(old.lanes)),
        "slopes": np.zeros((old.classes, old.lanes)),
    }
    return {f"weights.{name}": each for name, each in weights.items()}
