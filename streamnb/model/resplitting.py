"""Replacing stored values by the tokens that they consist of, with all of their counts."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

Fits = Callable[[int, int, int], bool]
"""Whether there may be so many new values, values in all, and bytes of them."""


def values_of(arrays: Arrays, field: int) -> dict[int, str]:
    """By slot."""
    text, lengths = arrays["value_text"].tobytes(), arrays["value_lengths"]
    slots = np.flatnonzero(arrays["value_fields"] == field)
    bounds = zip(
        slots.tolist(), np.cumsum(lengths)[slots].tolist(), lengths[slots].tolist(), strict=True
    )
    return {slot: text[end - size : end].decode(errors="replace") for slot, end, size in bounds}


def resplit(
    arrays: Arrays, field: int, tokens: Mapping[int, list[str]], fits: Fits = lambda *_: True
) -> Arrays:
    """`tokens` says what some of the field's slots become. New values get the last slots."""
    lengths, stays = arrays["value_lengths"], np.ones(len(arrays["counts"]), bool)
    stays[list(tokens)] = False
    moved, staying = np.cumsum(stays) - 1, int(stays.sum())
    slots = {value: moved[slot] for slot, value in values_of(arrays, field).items() if stays[slot]}
    links: list[tuple[Any, Any, int]] = [(old, moved[old], 1) for old in np.flatnonzero(stays)]
    added: list[bytes] = []
    size, overflow = int(lengths[stays].sum()), arrays["overflow"].copy()
    is_bernoulli = len(arrays["documents"]) > 0
    for old, pieces in tokens.items():
        for token, repeats in Counter(pieces).items():
            data = token.encode()
            if token not in slots and fits(
                len(added) + 1, staying + len(added) + 1, size + len(data)
            ):
                slots[token], size = staying + len(added), size + len(data)
                added.append(data)
            if token in slots:
                links.append((old, slots[token], 1 if is_bernoulli else repeats))
            else:
                overflow[field] += 1
    olds, news, times = np.array(sorted(links), np.int64).reshape(-1, 3).T
    counts = np.zeros((staying + len(added), arrays["counts"].shape[1]))
    np.add.at(counts, news, arrays["counts"][olds] * times[:, None])
    text = arrays["value_text"][np.repeat(stays, lengths)].tobytes() + b"".join(added)
    result = arrays | {
        "counts": counts,
        "overflow": overflow,
        "value_text": np.frombuffer(text, np.uint8),
        "value_lengths": np.append(lengths[stays], list(map(len, added))).astype(np.int32),
        "value_fields": np.append(arrays["value_fields"][stays], [field] * len(added)).astype(
            np.int32
        ),
    }
    if "kept.places" in arrays:
        for name in ("weighted.slot_cells", "weighted.slot_usage"):
            blanks = np.zeros((len(added), *arrays[name].shape[1:]))
            result[name] = np.concatenate([arrays[name][stays], blanks])
        result |= _kept_rows(arrays, olds, news, times)
    return _recounted(result, field)


def _recounted(arrays: Arrays, field: int) -> Arrays:
    """The field's sums, from its counts."""
    own, sums = arrays["value_fields"] == field, {"totals": arrays["totals"].copy()}
    if len(arrays["documents"]):
        # Two values of one document may have shared a token.
        arrays["counts"][own] = np.minimum(arrays["counts"][own], arrays["documents"][field])
        sums["powers"] = arrays["powers"].copy()
        for k in range(sums["powers"].shape[2]):
            sums["powers"][field, :, k] = (arrays["counts"][own] ** (k + 1)).sum(axis=0)
    sums["totals"][field] = arrays["counts"][own].sum(axis=0)
    return arrays | sums


def _kept_rows(
    arrays: Arrays, olds: NDArray[Any], news: NDArray[Any], times: NDArray[Any]
) -> Arrays:
    """The weighted model's rows, with each slot replaced by those that it is linked to."""
    places, lengths = arrays["kept.places"].astype(np.int64), arrays["kept.lengths"]
    first, last = np.searchsorted(olds, places), np.searchsorted(olds, places, "right")
    are_numbers = places < 0
    copies = np.where(are_numbers, 1, last - first)
    sources = np.repeat(np.arange(len(places)), copies)
    links = first[sources] + np.arange(len(sources)) - (np.cumsum(copies) - copies)[sources]
    places = np.where(are_numbers[sources], places[sources], np.append(news, 0)[links])
    values = arrays["kept.values"][sources] * np.where(places < 0, 1, np.append(times, 1)[links])
    rows = np.repeat(np.arange(len(lengths)), lengths)[sources]
    _, firsts, groups = np.unique(rows * 2**32 + places, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    return {
        "kept.places": places[firsts[order]].astype(np.int32),
        "kept.values": np.bincount(groups, values, len(firsts))[order].astype(np.float64),
        "kept.lengths": np.bincount(rows[firsts], minlength=len(lengths)).astype(np.int32),
    }
