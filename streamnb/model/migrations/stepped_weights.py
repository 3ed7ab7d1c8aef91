"""What format 2's weights gave to each number and value. They were learned by a step on each row.

A number had its counts, a learned score and its recent errors in a coarse and a fine hashed *cell*,
and a slope. A category or a word had one cell.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamnb.model.resplitting import Arrays

Array: TypeAlias = NDArray[Any]

PAIRS = 12
BIN_CELLS = 2**14
PAIR_CELLS = 2**9
COUNT, RECENT, SCORE = range(3)
_COARSE = 0
_DRIFT = 2
_GAUSSIAN = 3
_ANCHORS = 12
_SHIFT = 0.377
_BINS_PER_UNIT = (1.5, 24.0)
_PAIR_BINS_PER_UNIT = (1.0, 3.0)
_SMOOTHING = 4.0
_NEW_SMOOTHING = 3.0
_RECENT_SCALE = 0.1
_WORD_START = 0.45
_Z_CLIP = 1.5
_REACH = 12
_FARTHEST = 100  # In standard deviations, and in the units that bins are laid out in.
_ALL_BINS = 2**16
_FEWEST_BINS = 8


def mix(a: Any, b: Any) -> Array:
    """A hash of two whole numbers."""
    a, b = (np.atleast_1d(each).astype(np.int64).view(np.uint64) for each in (a, b))
    mixed = a * np.uint64(0x9E3779B97F4A7C15) + b + np.uint64(1)
    mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    result: Array = (mixed ^ mixed >> np.uint64(32)).view(np.int64)
    return result


class Bins(NamedTuple):
    """A number's bins in format 3, each with one value that stands for it."""

    edges: Array
    levels: Array
    level_slopes: Array
    scores: Array  # [bin, class]
    counts: Array  # [bin, class]
    z: Array
    pair_keys: Array  # [coarse or fine, bin]


class SteppedWeights:
    """Reads the weighted arrays of format 2. `is_text` is by field."""

    def __init__(self, arrays: Arrays, is_text: Array) -> None:
        self.arrays = arrays
        self.is_text = is_text
        self.slots, self.classes = arrays["counts"].shape
        self.lanes = len(arrays["moments"])
        self.fields = len(is_text)
        self.scale = float(arrays["counters"][3])
        self.log_sharpness = float(arrays["weighted.sharpness"][0])
        smoothed = arrays["class_weights"] + self.scale
        self.priors = smoothed / smoothed.sum()
        self.pair_trusts = arrays["weighted.terms"][:PAIRS, 0]
        by_feature = arrays["weighted.terms"][PAIRS:, 0].reshape(-1, 2, 4)
        self._lane_trusts = by_feature[: self.lanes, 0]
        self._field_trusts = by_feature[: self.fields, 1]
        self.gaussian_trusts = self._lane_trusts[:, _GAUSSIAN]
        self.field_trusts = self._field_trusts[:, _COARSE]
        rows = arrays["class_weights"].sum() or 1
        categories = np.minimum(arrays["totals"][~is_text].sum(axis=1), rows).sum()
        features = (arrays["moments"][:, :, 0].sum() + categories) / rows
        self.start_scale = max(features, 1) ** -0.5
        """Of a typical row."""
        self._cells = np.append(arrays["weighted.cells"], np.zeros((1, self.classes, 3)), axis=0)
        self._places = np.full(BIN_CELLS + PAIRS * PAIR_CELLS, -1)
        self._places[arrays["weighted.used"]] = np.arange(len(self._cells) - 1)

    def cells(self, numbers: Array) -> Array:
        """The hashed cells with these numbers. One that was never used is zeros."""
        found: Array = self._cells[self._places[numbers]]
        return found

    def value_scores(self) -> Array:
        """Each slot's old score, less what its counts' evidence gives in format 3."""
        arrays = self.arrays
        scale = self.scale
        fields = arrays["value_fields"]
        counts = arrays["counts"]
        cells = arrays["weighted.slot_cells"]
        smoothed = arrays["totals"] + scale
        word_shares = (smoothed / smoothed.sum(axis=1, keepdims=True))[fields]
        is_word = self.is_text[fields, None]
        shares = np.where(is_word, word_shares, self.priors)
        before = np.log1p(counts / (np.where(is_word, 1, _SMOOTHING) * scale * shares))
        smoothing = _NEW_SMOOTHING * scale / max(self.classes, 1)
        after = np.log(
            (counts + smoothing) / (counts.sum(axis=1, keepdims=True) * shares + smoothing)
        )
        trusts = np.where(is_word, _WORD_START, self.start_scale) + self.field_trusts[fields, None]
        drift = self._field_trusts[fields, _DRIFT, None] * _RECENT_SCALE * cells[..., RECENT]
        scores: Array = cells[..., SCORE] + drift + trusts * (before - after)
        return scores

    def bins_of(self, lane: int) -> Bins:
        """A number's old fine bins, with all that was scored in each."""
        anchors = self.arrays["weighted.anchors"][lane, : self.arrays["weighted.anchored"][lane]]
        seed = self.arrays["weighted.seeds"][lane]
        if len(anchors) == _ANCHORS:
            return self._laid_out(lane, seed, anchors[6], (anchors[9] - anchors[2]) / 2)
        # With few distinct values, each was its own bin.
        keys = mix(seed, mix(0, (anchors + 0.0).view(np.int64)))
        edges = np.append(anchors[:1], (anchors[1:] + anchors[:-1]) / 2)
        levels = np.linspace(-1.5, 1.5, len(anchors))
        scores, counts, z = self._scored(lane, anchors, [keys])
        return Bins(edges, levels, np.zeros(len(edges)), scores, counts, z, np.array([keys, keys]))

    def _laid_out(self, lane: int, seed: int, centre: float, unit: float) -> Bins:
        def number_at(u: Array) -> Array:
            widened = np.sign(u) * 2 * np.exp(np.abs(u) / 2 - 1)
            return centre + unit * np.where(np.abs(u) <= 2, u, widened)

        def keys_at(u: Array, per_unit: tuple[float, float]) -> list[Array]:
            return [2 * np.floor(u * each + _SHIFT) + level for level, each in enumerate(per_unit)]

        n, means, m2 = self.arrays["moments"][lane, :, :3].T
        reach = _REACH * np.sqrt(m2 / n.clip(1e-300))
        ends = np.array([*(means - reach)[n > 0], *(means + reach)[n > 0], centre])
        ends = (ends - centre) / unit
        ends = np.where(np.abs(ends) <= 2, ends, np.sign(ends) * (2 + 2 * np.log(np.abs(ends) / 2)))
        ends = ends.clip(-_FARTHEST, _FARTHEST) * _BINS_PER_UNIT[1]
        starts = (np.arange(int(ends.min()) - 1, int(ends.max()) + 2) - _SHIFT) / _BINS_PER_UNIT[1]
        middles = starts + 0.5 / _BINS_PER_UNIT[1]
        cells = [mix(seed, keys) for keys in keys_at(middles, _BINS_PER_UNIT)]
        scores, counts, z = self._scored(lane, number_at(middles), cells)
        # Where there is no room for all, neighbours are pooled. So are the empty ones at the ends.
        rows = counts.sum(axis=1)
        occupied = np.flatnonzero(rows) if rows.any() else np.array([len(rows) // 2])
        most = max(_ALL_BINS // self.lanes, _FEWEST_BINS)
        if occupied[-1] - occupied[0] < most:
            firsts = np.arange(max(occupied[0] - 1, 0), min(occupied[-1] + 2, len(rows)))
        else:
            firsts = np.unique(
                np.searchsorted(rows.cumsum(), np.arange(most) * rows.sum() / most, "right")
            )
        weights = rows[:, None] + 1e-9

        def pooled(values: Array) -> Array:
            means: Array = np.add.reduceat(values * weights, firsts) / np.add.reduceat(
                weights, firsts
            )
            return means

        u = pooled(middles[:, None])[:, 0]
        pair_keys = np.array(keys_at(u, _PAIR_BINS_PER_UNIT))
        levels = u.clip(-5, 5)
        flat = np.zeros(len(u))
        counts = np.add.reduceat(counts, firsts)
        return Bins(
            number_at(starts[firsts]),
            levels,
            flat,
            pooled(scores),
            counts,
            pooled(z[:, None])[:, 0],
            pair_keys,
        )

    def _scored(self, lane: int, x: Array, hashes: list[Array]) -> tuple[Array, Array, Array]:
        """For some numbers with their cells' hashes: the scores, the finest counts, and z."""
        n, means, m2 = self.arrays["moments"][lane, :, :3].T
        mean = n @ means / (n.sum() or 1)
        sd = np.sqrt((m2.sum() + n @ (means - mean) ** 2) / (n.sum() or 1))
        z = ((x - mean) / (sd or np.inf)).clip(-_Z_CLIP, _Z_CLIP)
        scores = z[:, None] * self.arrays["weighted.slopes"][lane, :, 0]
        trusts = self._lane_trusts[lane]
        parent = self.priors
        smoothing = _SMOOTHING * self.scale
        counts = np.zeros((len(x), self.classes))
        for level, hashed in enumerate(hashes):
            cells = self.cells(hashed & (BIN_CELLS - 1))
            counts = cells[..., COUNT]
            shares = (counts + smoothing * parent) / (counts.sum(axis=1, keepdims=True) + smoothing)
            scores += trusts[level] * np.log(shares / parent) + cells[..., SCORE]
            scores += trusts[_DRIFT] * _RECENT_SCALE * cells[..., RECENT]
            parent = shares
        return scores, counts, z
