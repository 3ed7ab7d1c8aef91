"""Carrying the weighted model's parts through changes of its features, classes and rows."""

import math

import numpy as np

from streamnb.model.kernels.parts import NOWHERE, Arrays, Lengths, lengths_in, renumbered
from streamnb.model.kernels.weighted.evidence import CATEGORY_START, GAUSSIAN_START
from streamnb.model.kernels.weighted.parts import ITEM_AXES, STORED, Sample, Weights
from streamnb.model.kernels.weighted.sampling import FIT_NOW
from streamnb.model.resplitting import Links
from streamnb.model.weighted.storing import blank, blank_trail, item_counts, keep_entries
from streamnb.native.arrays import Array

_ROWS_AWAITED = 100
"""Of each class, before a fit does better than the plain model's weights."""


def with_fit_due(arrays: Arrays) -> Arrays:
    """So that the weights are fitted before anything else is done."""
    return arrays | {"sample.change": np.array([FIT_NOW])}


def with_rows_changed(arrays: Arrays) -> Arrays:
    """For a sample whose rows have lost or gained items. Loading renews the fingerprints."""
    return with_fit_due(arrays) | {"sample.fingerprints": np.zeros_like(arrays["sample.copies"])}


def moved(arrays: Arrays, axis: str, targets: Array, length: int) -> Arrays:
    """With the lanes, fields, slots or classes of the weighted parts alone renumbered."""
    shares = None
    if axis == "class":  # Two of another model's classes may be spelled as one here.
        shares = 1 / np.bincount(targets, minlength=length)[targets]
    return without_lost_items(renumbered(arrays, STORED, axis, targets, length, shares))


def without_lost_items(arrays: Arrays) -> Arrays:
    """With nothing left of the sampled items that have lost their place."""
    sample = Sample.around(arrays)
    has_place = sample.vector_lanes != NOWHERE
    return arrays | {
        "sample.vector_hashes": sample.vector_hashes * has_place,
        "sample.codes": sample.codes * np.repeat(has_place, sample.vector_lengths),
        "sample.numbers": sample.numbers * (sample.lanes != NOWHERE) + 0.0,
        "sample.counts": sample.counts * (sample.slots != NOWHERE),
        "sample.recent_counts": sample.recent_counts * (sample.slots != NOWHERE),
    }


def _awaited(rows: Array) -> Array:
    return np.minimum(rows / 2, _ROWS_AWAITED)


def started(lengths: Lengths, numbers: list[int], categories: Array, rows: Array) -> Arrays:
    """For a model that was plain, and has that many rows of each class but none in a sample.

    Its numbers and categories keep their full weight until there is enough to fit.
    """
    arrays = blank(lengths)
    if rows.any():
        weights = Weights.around(arrays)
        scale = 1 / math.sqrt(max(len(numbers) + len(categories), 1))
        weights.number_trusts[numbers] = 1 - scale * GAUSSIAN_START
        weights.field_trusts[categories] = 1 - scale * CATEGORY_START
        arrays["sample.awaited"] = _awaited(rows)
    return arrays


def with_classes_changed(arrays: Arrays) -> Arrays:
    """After classes were merged or retired: without the retired rows, and to be fitted anew."""
    arrays = keep_entries(arrays, arrays["sample.labels"] != NOWHERE)
    return with_fit_due(arrays | blank_trail())  # Which rows are rare may have changed.


def merged(ours: Arrays, theirs: Arrays | None, their_rows: Array) -> Arrays:
    """Both samples, which are numbered alike. A plain model has none, and gives None."""
    if theirs is None:
        lacking = ours["sample.populations"] == 0
        awaited = ours["sample.awaited"] + lacking * _awaited(their_rows)
        return with_fit_due(ours | {"sample.awaited": awaited})
    theirs = dict(theirs)
    lengths = lengths_in(ours, Sample.stored())
    for axis in ITEM_AXES:
        theirs[f"sample.{axis}_ends"] = theirs[f"sample.{axis}_ends"] + lengths[axis]
    result = dict(ours)
    for name, declared in Sample.stored().items():
        if declared.axes[0] in ("entry", *ITEM_AXES):
            result[name] = np.concatenate([ours[name], theirs[name]])
    for name in ("sample.populations", "sample.floors"):
        result[name] = ours[name] + theirs[name]
    if not ours["sample.populations"].any() and not ours["sample.awaited"].any():
        result |= {name: theirs[name] for name in STORED if not name.startswith("sample.")}
        result["sample.awaited"] = theirs["sample.awaited"]
    return with_fit_due(result)


def with_values_split(arrays: Arrays, links: Links, fields: Array) -> Arrays:
    """With each sampled value replaced by its tokens. What was fitted to those fields is void."""
    sample = Sample.around(arrays)
    first = np.searchsorted(links.olds, sample.slots)
    tokens = np.searchsorted(links.olds, sample.slots, "right") - first
    sources = np.repeat(np.arange(len(tokens)), tokens)
    used = first[sources] + np.arange(len(sources)) - (np.cumsum(tokens) - tokens)[sources]
    slots = links.news[used]
    counts = sample.counts[sources] * links.repeats[used]
    entries = np.repeat(np.arange(len(sample.labels)), item_counts(sample.value_ends))[sources]
    # Two values of one row may share a token.
    _, firsts, groups = np.unique(entries << 32 | slots, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    items = firsts[order]
    lengths = np.bincount(entries[items], minlength=len(sample.labels))
    arrays = moved(arrays, "slot", links.staying, len(arrays["counts"])) | {
        "sample.slots": slots[items].astype(np.int32),
        "sample.counts": np.bincount(groups, counts, len(items))[order].astype(np.float64),
        "sample.recent_counts": (sample.recent_counts * (links.staying[sample.slots] >= 0))[
            sources[items]
        ],
        "sample.value_ends": np.cumsum(lengths, dtype=np.int32),
    }
    arrays["weights.field_trusts"][fields] = 0
    arrays["weights.recent_inputs"][fields] = NOWHERE
    return with_rows_changed(arrays)
