"""From format 1 to format 2."""

from collections import Counter
from typing import Any

import numpy as np

from streamnb.model.resplitting import Arrays, resplit, values_of
from streamnb.model.words import is_word, spaced


def migrated(header: dict[str, Any], arrays: Arrays) -> Arrays:
    """The arrays of a snapshot or a checkpoint of format 1, as format 2 has them."""
    return _with_todays_tokens(header["model"], _with_todays_metrics(_with_pacing(arrays)))


def _with_todays_metrics(arrays: Arrays) -> Arrays:
    """Format 1 has a dense confusion matrix, whose first column is for abstaining, and no ranks."""
    dense = arrays.get("metrics.confusion")
    if dense is None:
        return arrays
    answered = dense[:, 1:]
    triples = np.column_stack([*answered.nonzero(), answered[answered != 0]])
    added = {
        "confusion": triples,
        "classes": np.column_stack(
            [dense.sum(1), dense[:, 0], answered.sum(0), answered.diagonal()]
        ),
        "ranks": np.zeros((0, 4), np.int64),
        "progress.pairs": np.array([len(triples)]),
    }
    zeros = "coverage", "recent.place", "sums.placed", "sums.top_3", "progress.ranked"
    added |= dict.fromkeys(zeros, np.zeros(1, np.int64))
    return arrays | {f"metrics.{name}": each for name, each in added.items()}


def _with_todays_tokens(model: dict[str, Any], arrays: Arrays) -> Arrays:
    """Format 1 has a phrase of Thai, Lao, Khmer or Burmese as one word."""
    fields = [(name, kind) for name, kind in model["features"] if kind != "continuous"]
    for field, (name, kind) in enumerate(fields):
        is_bag = model["options"]["default_kind"] == "counts" and name == "words"
        if kind != "text" or is_bag:
            continue
        words = values_of(arrays, field)
        foreign = {slot: word for slot, word in words.items() if not word.isascii()}
        split = {slot: spaced(word, markup=False).split() for slot, word in foreign.items()}
        changed = {slot: Counter(each) for slot, each in split.items() if each != [words[slot]]}
        if changed and all(map(is_word, words.values())):  # Or they came in maps, and stay whole.
            arrays, links = resplit(arrays, changed)
            for cells in {"weighted.slot_cells", "weighted.slot_usage"} & arrays.keys():
                staying = arrays[cells][links.staying >= 0]
                blanks = np.zeros((len(arrays["counts"]) - len(staying), *staying.shape[1:]))
                arrays[cells] = np.concatenate([staying, blanks])
    return arrays


def _with_pacing(arrays: Arrays) -> Arrays:
    """Format 2 adds rows by class, and the weighted model's kept rows, seeds and samples."""
    weights = arrays["class_weights"]
    rows, unlearned, *_ = arrays["counters"]
    shares = weights / (weights.sum() or 1)
    added = {"class_rows": np.rint(shares * (rows - unlearned))}  # Exact if all rows weigh alike.
    if "weighted.clock" in arrays:
        anchors = arrays["weighted.anchors"]
        pacing = np.zeros((len(weights), 5))
        pacing[:, 0] = shares * (arrays["counters"][4] or rows - unlearned)
        added |= {
            "weighted.clock": np.append(arrays["weighted.clock"], [len(anchors), 0]),
            "weighted.seeds": np.arange(len(anchors), dtype=np.int64),
            "weighted.samples": anchors,
            "weighted.sampled": arrays["weighted.anchored"],
            "weighted.sample_bounds": np.full(len(anchors), 2**63 - 1),
            "kept.pacing": pacing,
            "kept.weights": np.zeros((0, 4)),
            "kept.values": np.zeros(0),
            **{f"kept.{name}": np.zeros(0, np.int32) for name in ("labels", "lengths", "places")},
        }
    return arrays | added
