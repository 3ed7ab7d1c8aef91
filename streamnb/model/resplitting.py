"""Replacing stored values by the tokens that they consist of, with all of their counts."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from streamnb.native.arrays import Array

Arrays = dict[str, Array]

Fits = Callable[[int, int, int], bool]
"""Whether there may be so many new values in a field, values in all, and bytes of them."""


class Links(NamedTuple):
    """Which new slots each old one has become, by rising old slot, and how often it has each."""

    olds: Array
    news: Array
    repeats: Array
    staying: Array
    """Each old slot's new one, or -1 if it was split."""


def values_of(arrays: Arrays, fields: Any, among: Array | None = None) -> dict[int, str]:
    """The values of one field or several, by slot. `among` is True for the slots to look at."""
    is_wanted = np.isin(arrays["value_fields"], fields)
    slots = np.flatnonzero(is_wanted if among is None else is_wanted & among)
    ends = np.cumsum(arrays["value_lengths"])[slots]
    starts = ends - arrays["value_lengths"][slots]
    text = arrays["value_text"].data
    return {
        slot: bytes(text[start:end]).decode(errors="replace")
        for slot, start, end in zip(slots.tolist(), starts.tolist(), ends.tolist(), strict=True)
    }


class _Tokens:
    """The slots of the tokens. A new one gets the next, if it fits."""

    def __init__(self, arrays: Arrays, stays: Array, staying: Array, fits: Fits) -> None:
        self._fits = fits
        fields = arrays["value_fields"]
        kept = values_of(arrays, np.unique(fields[~stays]), stays)
        self._slots = {(int(fields[old]), value): int(staying[old]) for old, value in kept.items()}
        self._new_in_field = Counter[int]()
        self._bytes = int(arrays["value_lengths"][stays].sum())
        self.count = int(stays.sum())
        self.new_texts: list[bytes] = []
        self.new_fields: list[int] = []

    def slot_of(self, field: int, token: str) -> int | None:
        """None if a limit keeps it out."""
        slot = self._slots.get((field, token))
        if slot is not None:
            return slot
        text = token.encode()
        if not self._fits(self._new_in_field[field] + 1, self.count + 1, self._bytes + len(text)):
            return None
        slot = self._slots[field, token] = self.count
        self.count += 1
        self._bytes += len(text)
        self._new_in_field[field] += 1
        self.new_texts.append(text)
        self.new_fields.append(field)
        return slot


def resplit(
    arrays: Arrays, tokens: Mapping[int, Mapping[str, float]], fits: Fits = lambda *_: True
) -> tuple[Arrays, Links]:
    """`tokens` says what some slots become, and how often. The others are only copied."""
    fields = arrays["value_fields"]
    lengths = arrays["value_lengths"]
    stays = np.ones(len(fields), bool)
    stays[list(tokens)] = False
    staying = np.where(stays, np.cumsum(stays) - 1, -1)
    slots = _Tokens(arrays, stays, staying, fits)
    overflow = arrays["overflow"].copy()
    found: list[tuple[int, int, float]] = []
    for old, pieces in tokens.items():
        field = int(fields[old])
        for token, count in pieces.items():
            slot = slots.slot_of(field, token)
            if slot is None:
                overflow[field] += 1
            else:
                found.append((old, slot, count))
    *places, repeats = np.array(sorted(found), np.float64).reshape(-1, 3).T
    olds, news = (each.astype(np.int64) for each in places)

    counts = np.zeros((slots.count, arrays["counts"].shape[1]))
    counts[: stays.sum()] = arrays["counts"][stays]
    np.add.at(
        counts, news, arrays["counts"][olds] * (1 if _is_bernoulli(arrays) else repeats[:, None])
    )
    new_text = np.frombuffer(b"".join(slots.new_texts), np.uint8)
    result = arrays | {
        "counts": counts,
        "overflow": overflow,
        "value_text": np.append(arrays["value_text"][np.repeat(stays, lengths)], new_text),
        "value_lengths": np.append(lengths[stays], list(map(len, slots.new_texts))).astype(
            np.int32
        ),
        "value_fields": np.append(fields[stays], slots.new_fields).astype(np.int32),
    }
    unsplit = np.flatnonzero(stays)
    at = np.searchsorted(unsplit, olds)
    links = Links(
        np.insert(unsplit, at, olds),
        np.insert(staying[unsplit], at, news),
        np.insert(np.ones(len(unsplit)), at, repeats),
        staying,
    )
    return _recounted(result, np.unique(fields[~stays])), links


def _is_bernoulli(arrays: Arrays) -> bool:
    return len(arrays.get("documents", ())) > 0


def _recounted(arrays: Arrays, fields: Array) -> Arrays:
    """With the fields' sums worked out from their counts."""
    is_own = np.isin(arrays["value_fields"], fields)
    owners = arrays["value_fields"][is_own]
    counts = arrays["counts"][is_own]
    sums = {"totals": arrays["totals"].copy()}
    if _is_bernoulli(arrays):
        # Two values of one document may have shared a token.
        counts = arrays["counts"][is_own] = np.minimum(counts, arrays["documents"][owners])
        powers = sums["powers"] = arrays["powers"].copy()
        powers[fields] = 0
        for k in range(powers.shape[2]):
            np.add.at(powers[..., k], owners, counts ** (k + 1))
    sums["totals"][fields] = 0
    np.add.at(sums["totals"], owners, counts)
    return arrays | sums
