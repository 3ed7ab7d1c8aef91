"""How well a class's probability sorts its rows from the others, in constant memory.

Each class has a histogram of its probabilities, with bins that are even in the log odds, and finest
where those are moderate. A bin also knows whether all of its values were one, as ties count apart.
"""

from typing import Any

import numpy as np

from streamnb.model.kernels.layout import Array
from streamnb.model.kernels.native.jit import also_in_kernels, entry, inlined, int64
from streamnb.model.kernels.native.memory import part

OTHERS, OWN, VALUE = range(3)
"""What a bin holds: two numbers of rows, and the bits of its only value, or `_MIXED`."""

MOST_CLASSES = 1000
SHARES = 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5

_BINS, _MIXED = 4096, -1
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


@inlined
def _bits(value: float) -> int:
    return int64(np.float64(value).view(np.int64))


@inlined
def _bin_of(p: float) -> int:
    """A float's bits rise about as its logarithm does."""
    below = _HALF - _bits(min(p, 1 - p))
    if below < 16 * _OCTAVE:
        away = below >> 46
    elif below < 64 * _OCTAVE:
        away = 1024 + ((below - 16 * _OCTAVE) >> 48)
    else:
        away = 1792 + ((below - 64 * _OCTAVE) >> 54) if 0 < p < 1 else _BINS // 2 - 1
    return _BINS // 2 + away if p >= 0.5 else _BINS // 2 - 1 - away


@inlined
def rank(bins: Array, c: int, p: float, is_own: bool, sign: int) -> None:
    """Other classes' rows at 0 are not counted. They are what is left of all rows."""
    if c < MOST_CLASSES and (is_own or p > 0) and 0 <= p <= 1:
        shift = 0 if c < _FINE_CLASSES else 2 if c < _MEDIUM_CLASSES else 4
        counts = bins[start_of(c) + (_bin_of(p) >> shift)]
        is_same = counts[VALUE] == _bits(p) or not counts[OTHERS] + counts[OWN]
        counts[int64(is_own)] = max(counts[int64(is_own)] + sign, 0)
        counts[VALUE] = 0 if not counts[OTHERS] + counts[OWN] else _bits(p) if is_same else _MIXED


@entry
def areas(flat_bins: Array, rows: int, out: Array) -> None:
    """Each class's ROC AUC and average precision, as scikit-learn defines them, or NaN."""
    for c in range(min(len(out), MOST_CLASSES)):
        bins = part(flat_bins, 3 * start_of(c), 3 * start_of(c + 1))
        found = passed = pairs = precisions = 0.0
        for at in range(len(bins) - 3, -1, -3):
            own = bins[at + OWN]
            others = bins[at + OTHERS] if at else max(rows - passed - own, 0)
            pairs += others * (found + own / 2)
            if own and (bins[at + VALUE] != _MIXED or not at):
                precisions += own * (found + own) / (passed + own + others)
            for i in range(min(own, _SAMPLES) if at and bins[at + VALUE] == _MIXED else 0):
                # In an unknown order, the class's rows lie evenly among the others.
                each = own / min(own, _SAMPLES)
                k = (i + 0.5) * each + 0.5
                precisions += each * (found + k) / (passed + k * (own + others + 1) / (own + 1))
            found, passed = found + own, passed + own + others
        out[c, 0], out[c, 1] = pairs / (found * (passed - found)), precisions / found


def _lowest_in(index: int, value: int) -> float:
    """Of a bin of one of the first classes."""
    if value != _MIXED:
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
