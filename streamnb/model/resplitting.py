"""Replacing stored values by the tokens that they consist of, with all of their counts."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

Fits = Callable[[int, int, int], bool]
"""Whether there may be so many new values, values in all, and bytes of them."""


def values_of(arrays: Arrays, fields: Any) -> dict[int, str]:
    """Of one field or several, by slot."""
    text, lengths = arrays["value_text"].tobytes(), arrays["value_lengths"]
    slots = np.flatnonzero(np.isin(arrays["value_fields"], fields))
    bounds = zip(
        slots.tolist(), np.cumsum(lengths)[slots].tolist(), lengths[slots].tolist(), strict=True
    )
    return {slot: text[end - size : end].decode(errors="replace") for slot, end, size in bounds}


def resplit(
    arrays: Arrays, tokens: Mapping[int, list[str]], fits: Fits = lambda *_: True
) -> Arrays:
    """`tokens` says what some slots become. New values get the last slots."""
    lengths, stays = arrays["value_lengths"], np.ones(len(arrays["counts"]), bool)
    stays[list(tokens)] = False
    fields, field_of = np.unique(arrays["value_fields"][~stays]), arrays["value_fields"].tolist()
    moved, staying = np.cumsum(stays) - 1, int(stays.sum())
    slots = {
        (field_of[old], value): moved[old]
        for old, value in values_of(arrays, fields).items()
        if stays[old]
    }
    links: list[tuple[Any, Any, int]] = [(old, moved[old], 1) for old in np.flatnonzero(stays)]
    added: list[bytes] = []
    added_fields: list[int] = []
    size, overflow, distinct = int(lengths[stays].sum()), arrays["overflow"].copy(), Counter[int]()
    is_bernoulli = len(arrays["documents"]) > 0
    for old, pieces in tokens.items():
        for token, repeats in Counter(pieces).items():
            field, data, slot = field_of[old], token.encode(), staying + len(added)
            if (field, token) not in slots and fits(
                distinct[field] + 1, slot + 1, size + len(data)
            ):
                slots[field, token], size = slot, size + len(data)
                added.append(data)
                added_fields.append(field)
                distinct[field] += 1
            if (field, token) in slots:
                links.append((old, slots[field, token], 1 if is_bernoulli else repeats))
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
        "value_fields": np.append(arrays["value_fields"][stays], added_fields).astype(np.int32),
    }
    if "kept.places" in arrays:
        for name in ("weighted.slot_cells", "weighted.slot_usage"):
            blanks = np.zeros((len(added), *arrays[name].shape[1:]))
            result[name] = np.concatenate([arrays[name][stays], blanks])
        result |= _kept_rows(arrays, olds, news, times)
    return _recounted(result, fields)


def _recounted(arrays: Arrays, fields: NDArray[Any]) -> Arrays:
    """The fields' sums, from their counts."""
    own = np.isin(arrays["value_fields"], fields)
    owners, counts = arrays["value_fields"][own], arrays["counts"][own]
    sums = {"totals": arrays["totals"].copy(), "powers": arrays["powers"].copy()}
    if len(arrays["documents"]):
        # Two values of one document may have shared a token.
        counts = arrays["counts"][own] = np.minimum(counts, arrays["documents"][owners])
        sums["powers"][fields] = 0
        for k in range(sums["powers"].shape[2]):
            np.add.at(sums["powers"][..., k], owners, counts ** (k + 1))
    sums["totals"][fields] = 0
    np.add.at(sums["totals"], owners, counts)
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
