"""Replacing stored values by the tokens that they consist of, with all of their counts."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

Fits = Callable[[int, int, int], bool]
"""Whether there may be so many new values, values in all, and bytes of them."""


class Links(NamedTuple):
    """Which new slots each old one has become, by rising old slot, and how often it has each."""

    olds: NDArray[Any]
    news: NDArray[Any]
    repeats: NDArray[Any]
    staying: NDArray[Any]
    """Each old slot's new one, or -1 if it was split."""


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
) -> tuple[Arrays, Links]:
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
        for token, count in Counter(pieces).items():
            field, data, slot = field_of[old], token.encode(), staying + len(added)
            if (field, token) not in slots and fits(
                distinct[field] + 1, slot + 1, size + len(data)
            ):
                slots[field, token], size = slot, size + len(data)
                added.append(data)
                added_fields.append(field)
                distinct[field] += 1
            if (field, token) in slots:
                links.append((old, slots[field, token], count))
            else:
                overflow[field] += 1
    olds, news, repeats = np.array(sorted(links), np.int64).reshape(-1, 3).T
    counts = np.zeros((staying + len(added), arrays["counts"].shape[1]))
    np.add.at(counts, news, arrays["counts"][olds] * (1 if is_bernoulli else repeats[:, None]))
    text = arrays["value_text"][np.repeat(stays, lengths)].tobytes() + b"".join(added)
    result = arrays | {
        "counts": counts,
        "overflow": overflow,
        "value_text": np.frombuffer(text, np.uint8),
        "value_lengths": np.append(lengths[stays], list(map(len, added))).astype(np.int32),
        "value_fields": np.append(arrays["value_fields"][stays], added_fields).astype(np.int32),
    }
    return _recounted(result, fields), Links(olds, news, repeats, np.where(stays, moved, -1))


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
