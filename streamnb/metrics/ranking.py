"""How well a class's probability sorts its rows from the others, in constant memory.

Each class has a histogram of its probabilities, with bins that are even in the log odds, and finest
where those are moderate. A bin also knows how its rows lie within it, as with a rare class a
few ranks matter, and whether all of its values were one, as ties count apart.
"""

import mmap
from typing import Any

import numpy as np

from streamnb.native.arrays import Array
from streamnb.native.jit import also_in_kernels, entry, inlined, int64
from streamnb.native.memory import part

OTHERS, OWN, VALUE = range(3)
"""What a bin holds: two numbers of rows, and the bits of its only value. Once it has several,
that is below 0 and has, for each of the two, the sum of their places within the bin."""

MOST_CLASSES = 1000
SHARES = 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5

_BINS = 4096
_PLACES, _SUM_BITS, _MOST_SUMMED = 2**16, 24, 255
_MIXED, _SUM_MASK = -(2**62), 2**_SUM_BITS - 1
_FINE_CLASSES, _MEDIUM_CLASSES = (
    16,
    128,
)  # Later classes get a quarter, and a sixteenth, of the bins.
_HALF = int(np.float64(0.5).view(np.int64))
_OCTAVE = 2**52
_SAMPLES = 32


@also_in_kernels
def start_of(c: int) -> int:
    """Where a class's histogram starts, which is where the one before ends."""
    fine, medium = min(c, _FINE_CLASSES), min(c, _MEDIUM_CLASSES)
    coarse = min(c, MOST_CLASSES) - medium
    return fine * _BINS + (medium - fine) * (_BINS // 4) + coarse * (_BINS // 16)


def filled_bins(bins: Array) -> Array:
    return np.flatnonzero(bins[:, OTHERS] | bins[:, OWN])


def _untouched(length: int, dtype: type) -> Array:
    """Zeros that take memory only where they are used. numpy's own may take all of it at once."""
    if not length:
        return np.zeros(0, dtype)
    size = length * np.dtype(dtype).itemsize
    return np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), dtype)


def with_room(bins: Array, classes: int) -> Array:
    """Most bins stay empty, and then take no memory."""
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
    below, middle = _HALF - _bits(min(p, 1 - p)), _BINS // 2 * _PLACES
    if below < 16 * _OCTAVE:
        away = below >> 30
    elif below < 64 * _OCTAVE:
        away = 1024 * _PLACES + ((below - 16 * _OCTAVE) >> 32)
    else:
        away = 1792 * _PLACES + ((below - 64 * _OCTAVE) >> 38) if 0 < p < 1 else middle - 1
    shift = 0 if c < _FINE_CLASSES else 2 if c < _MEDIUM_CLASSES else 4
    return int64((middle + away if p >= 0.5 else middle - 1 - away) >> shift)


@inlined
def _added(sums: int, side: int, amount: int) -> int:
    shift = side * _SUM_BITS
    return int64(sums & ~(_SUM_MASK << shift) | ((sums >> shift) + amount & _SUM_MASK) << shift)


@inlined
def rank(bins: Array, c: int, p: float, is_own: bool, sign: int) -> None:
    """Other classes' rows at 0 are not counted. They are what is left of all rows."""
    if c < MOST_CLASSES and (is_own or p > 0) and 0 <= p <= 1:
        place, side = _place_of(_bits(p), c), int64(is_own)
        counts = bins[start_of(c) + place // _PLACES]
        value = counts[VALUE] if counts[OTHERS] + counts[OWN] else _bits(p)
        if value >= 0 and value != _bits(p):
            former = _place_of(value, c) % _PLACES
            value = _added(
                _added(_MIXED, OWN, former * counts[OWN]), OTHERS, former * counts[OTHERS]
            )
        value = _added(value, side, sign * (place % _PLACES)) if value < 0 else value
        counts[side] = max(counts[side] + sign, 0)
        counts[VALUE] = value if counts[OTHERS] + counts[OWN] else 0


@inlined
def _share_behind(own: int, others: int, value: int) -> float:
    """Of the pairs of a class's row and another in one bin, how many have the other first."""
    if value >= 0 or not 0 < min(own, others) <= max(own, others) <= _MOST_SUMMED:
        return 0.5
    lead = ((value >> _SUM_BITS & _SUM_MASK) / own - (value & _SUM_MASK) / others) / _PLACES
    return min(max(0.5 - lead * (1 + 2 / (own + others - 2 + 1e-9)), 0.0), 1.0)


@entry
def areas(flat_bins: Array, rows: int, out: Array) -> None:
    """Each class's ROC AUC and average precision, as scikit-learn defines them, or NaN."""
    for c in range(min(len(out), MOST_CLASSES)):
        bins = part(flat_bins, 3 * start_of(c), 3 * start_of(c + 1))
        found = passed = pairs = precisions = 0.0
        for at in range(len(bins) - 3, -1, -3):
            own, value = bins[at + OWN], bins[at + VALUE] if at else 0
            others = bins[at + OTHERS] if at else int64(max(rows - passed - own, 0))
            behind = _share_behind(own, others, value)
            pairs += others * (found + own * (1 - behind))
            if own and value >= 0:
                precisions += own * (found + own) / (passed + own + others)
            for i in range(min(own, _SAMPLES) if value < 0 else 0):
                each = own / min(own, _SAMPLES)
                k = (i + 0.5) * each + 0.5
                before = k / (own + 1) + (2 * behind - 1) * (
                    1 - k / (own + 1) if behind > 0.5 else k / (own + 1)
                )
                precisions += each * (found + k) / (passed + k + others * before)
            found, passed = found + own, passed + own + others
        out[c, 0], out[c, 1] = pairs / (found * (passed - found)), precisions / found


def _lowest_in(index: int, value: int) -> float:
    """Of a bin of one of the first classes."""
    if value >= 0:
        return float(np.int64(value).view(np.float64))
    away = index - _BINS // 2 if index >= _BINS // 2 else _BINS // 2 - index
    steps = min(away, 1024) << 46, min(max(away - 1024, 0), 768) << 48, max(away - 1792, 0) << 54
    edge = float(np.int64(max(_HALF - sum(steps), 0)).view(np.float64))
    return 1 - edge if index >= _BINS // 2 else edge


def cuts(bins: Array, c: int, rows: int, shares: Any = SHARES) -> list[tuple[float, int, int]]:
    """For each share of the rows to flag, the threshold that comes closest, with how many of
    the class's rows and of the others reach it."""
    own = bins[start_of(c) : start_of(c + 1)]
    filled = np.flatnonzero(own[1:, :VALUE].any(axis=1))[::-1] + 1
    if len(own) < _BINS or not len(filled):
        return []
    reached = own[filled, :VALUE].cumsum(axis=0)
    nearest = (np.abs(reached.sum(axis=1) - share * rows).argmin() for share in shares)
    return [
        (
            _lowest_in(int(filled[i]), own[filled[i], VALUE]),
            int(reached[i, OWN]),
            int(reached[i, OTHERS]),
        )
        for i in dict.fromkeys(nearest)
    ]
