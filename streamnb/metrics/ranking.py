"""How well a class's probability sorts its rows from the others, in constant memory.

Each class has a histogram of its probabilities, with bins that are even in the log odds, and finest
where those are moderate. A bin also knows how its rows lie within it, as with a rare class a
few ranks matter, and whether all of its values were one, as ties count apart.
"""

import mmap
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from streamnb.native.arrays import Array
from streamnb.native.jit import also_in_kernels, entry, inlined, int64
from streamnb.native.memory import part

OTHERS, OWN, VALUE = range(3)
"""A bin's columns: the rows of other classes, those of its own, and the bits of its only value.
Once it has several, that is below 0 and has, for each of the two sides, the sum of their places
within the bin. They are columns and not fields so that a row picks its side without a branch."""

MOST_CLASSES = 1000
"""Later classes have no histogram."""
SHARES = 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5
"""The shares of the rows for which thresholds are reported."""

_BINS = 4096
_FINE_CLASSES = 16  # Later classes get a quarter of the bins...
_MEDIUM_CLASSES = 128  # ...and past these a sixteenth.
_PLACES = 2**16  # Within one bin.

_MIXED = -(2**62)  # The `VALUE` of a bin with several, before the sums are added.
_SUM_BITS = 24
_SUM_MASK = 2**_SUM_BITS - 1
_MOST_SUMMED = 255  # With more rows on one side, its sum may have overflowed.

_HALF = int(np.float64(0.5).view(np.int64))
_OCTAVE = 2**52  # Halving a float takes this much from its bits.
_SAMPLES = 32  # At how many of a bin's rows the precision is estimated.


class Cut(NamedTuple):
    """A threshold for a class's probability, with the rows that reach it."""

    threshold: float
    own: int
    others: int


@also_in_kernels
def start_of(c: int) -> int:
    """Where a class's histogram starts, which is where the one before ends."""
    fine = min(c, _FINE_CLASSES)
    medium = min(c, _MEDIUM_CLASSES) - fine
    coarse = min(c, MOST_CLASSES) - medium - fine
    return fine * _BINS + medium * (_BINS // 4) + coarse * (_BINS // 16)


def histogram_of(bins: Array, c: int) -> Array:
    """One class's bins, from the lowest probability to the highest."""
    return bins[start_of(c) : start_of(c + 1)]


def filled_bins(bins: Array) -> Array:
    """The indices of the bins that have any row."""
    return np.flatnonzero(bins[:, OTHERS] | bins[:, OWN])


def _untouched(length: int, dtype: type) -> Array:
    """Zeros that take memory only where they are used. numpy's own may take all of it at once."""
    if not length:
        return np.zeros(0, dtype)
    size = length * np.dtype(dtype).itemsize
    return np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), dtype)


def with_room(bins: Array, classes: int) -> Array:
    """The bins, or a copy with room for so many classes. Those that stay empty take no memory."""
    if len(bins) >= start_of(classes):
        return bins
    grown = _untouched(3 * start_of(classes + classes // 4), np.int64).reshape(-1, 3)
    filled = filled_bins(bins)
    grown[filled] = bins[filled]
    return grown


@inlined
def _bits(value: float) -> int:
    return int64(np.float64(value).view(np.int64))


@inlined
def _place_of(bits: int, c: int) -> int:
    """The bin times `_PLACES`, plus the place in it. A float's bits rise about as its logarithm."""
    p: Any = np.int64(bits).view(np.float64)
    middle = _BINS // 2 * _PLACES
    below = _HALF - _bits(min(p, 1 - p))
    if below < 16 * _OCTAVE:  # 64 bins to an octave.
        away = below >> 30
    elif below < 64 * _OCTAVE:  # 16 to an octave.
        away = 1024 * _PLACES + ((below - 16 * _OCTAVE) >> 32)
    elif 0 < p < 1:  # One to four octaves.
        away = 1792 * _PLACES + ((below - 64 * _OCTAVE) >> 38)
    else:
        away = middle - 1
    place = middle + away if p >= 0.5 else middle - 1 - away
    if c < _FINE_CLASSES:
        return int64(place)
    return int64(place >> (2 if c < _MEDIUM_CLASSES else 4))


@inlined
def _added(sums: int, side: int, amount: int) -> int:
    """The `VALUE` of a mixed bin, with an amount added to one side's sum of places."""
    shift = side * _SUM_BITS
    total = ((sums >> shift) + amount) & _SUM_MASK
    rest = sums & ~(_SUM_MASK << shift)
    return int64(rest | (total << shift))


@inlined
def rank(bins: Array, c: int, p: float, is_own: bool, sign: int) -> None:
    """Count a row that gave class `c` the probability `p`, or with a sign of -1 take it back.

    Other classes' rows at 0 are not counted. They are what is left of all rows.
    """
    if c < MOST_CLASSES and (is_own or p > 0) and 0 <= p <= 1:
        bits = _bits(p)
        place = _place_of(bits, c)
        side = int64(is_own)
        counts = bins[start_of(c) + place // _PLACES]
        value = counts[VALUE] if counts[OTHERS] + counts[OWN] else bits
        is_second_value = value >= 0 and value != bits
        if is_second_value:
            former = _place_of(value, c) % _PLACES
            value = _added(_MIXED, OWN, former * counts[OWN])
            value = _added(value, OTHERS, former * counts[OTHERS])
        if value < 0:
            value = _added(value, side, sign * (place % _PLACES))
        counts[side] = max(counts[side] + sign, 0)
        counts[VALUE] = value if counts[OTHERS] + counts[OWN] else 0


@inlined
def _share_behind(own: int, others: int, value: int) -> float:
    """Of the pairs of a class's row and another in one bin, how many have the other first."""
    has_sums = value < 0 and min(own, others) > 0 and max(own, others) <= _MOST_SUMMED
    if not has_sums:
        return 0.5
    own_mean = ((value >> _SUM_BITS) & _SUM_MASK) / own
    others_mean = (value & _SUM_MASK) / others
    lead = (own_mean - others_mean) / _PLACES
    # With just one row a side, any lead decides the pair.
    steepness = 1 + 2 / (own + others - 2 + 1e-9)
    return min(max(0.5 - lead * steepness, 0.0), 1.0)


@entry
def areas(flat_bins: Array, rows: int, roc_auc: Array, average_precision: Array) -> None:
    """Fill in each class's two areas, as scikit-learn defines them, or NaN."""
    for c in range(min(len(roc_auc), MOST_CLASSES)):
        bins = part(flat_bins, 3 * start_of(c), 3 * start_of(c + 1))
        found = passed = 0.0  # The class's rows, and all rows, in the bins above this one.
        pairs = precisions = 0.0
        for at in range(len(bins) - 3, -1, -3):
            own = bins[at + OWN]
            if at:
                others = bins[at + OTHERS]
                value = bins[at + VALUE]
            else:  # The lowest bin also has the rows that `rank` does not count.
                others = int64(max(rows - passed - own, 0))
                value = 0
            behind = _share_behind(own, others, value)
            pairs += others * (found + own * (1 - behind))
            if value < 0:
                samples = min(own, _SAMPLES)
                for i in range(samples):
                    each = own / samples
                    k = (i + 0.5) * each + 0.5  # The sample is the k-th of the class's rows here.
                    evenly = k / (own + 1)
                    room = 1 - evenly if behind > 0.5 else evenly
                    before = evenly + (2 * behind - 1) * room  # The share of the others.
                    precisions += each * (found + k) / (passed + k + others * before)
            elif own:  # All are tied, and so have one precision.
                precisions += own * (found + own) / (passed + own + others)
            found += own
            passed = passed + own + others
        roc_auc[c] = pairs / (found * (passed - found))
        average_precision[c] = precisions / found


def exact_areas(scores: Array, is_own: Array) -> tuple[float | None, float | None]:
    """The ROC AUC and the average precision of a few rows whose scores are all at hand."""
    own = int(is_own.sum())
    others = len(scores) - own
    if not own:
        return None, None
    _, ties = np.unique(-scores, return_inverse=True)
    rows_at = np.bincount(ties)
    own_at = np.bincount(ties, is_own)
    found = own_at.cumsum()
    average_precision = float((own_at * found / rows_at.cumsum()).sum() / own)
    pairs = ((rows_at - own_at) * (found - own_at / 2)).sum()
    return float(pairs / (own * others)) if others else None, average_precision


def _lowest_in(index: int, value: int) -> float:
    """The lowest probability in a bin of a fine histogram. It undoes `_place_of`."""
    if value >= 0:
        return float(np.int64(value).view(np.float64))
    away = abs(index - _BINS // 2)
    near = min(away, 1024)
    further = min(away - near, 768)
    furthest = away - near - further
    below = (near << 46) + (further << 48) + (furthest << 54)
    edge = float(np.int64(max(_HALF - below, 0)).view(np.float64))
    return 1 - edge if index >= _BINS // 2 else edge


def cuts(bins: Array, c: int, rows: int, shares: Iterable[float] = SHARES) -> list[Cut]:
    """For each share of the rows to flag as class `c`, the threshold that comes closest."""
    histogram = histogram_of(bins, c)
    filled = filled_bins(histogram)
    filled = filled[filled > 0][::-1]  # From the top. The lowest bin would flag every row.
    if len(histogram) < _BINS or not len(filled):
        return []
    own = histogram[filled, OWN].cumsum()
    others = histogram[filled, OTHERS].cumsum()
    flagged = own + others
    nearest = (np.abs(flagged - share * rows).argmin() for share in shares)
    found = []
    for i in dict.fromkeys(nearest):
        threshold = _lowest_in(int(filled[i]), histogram[filled[i], VALUE])
        found.append(Cut(threshold, int(own[i]), int(others[i])))
    return found
