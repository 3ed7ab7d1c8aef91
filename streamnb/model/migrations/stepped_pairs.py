"""Format 2's pairs of features, as a hidden layer.

Each pair gets units with random links from its two features. Least squares then finds the outputs
that come closest to the pair's old scores, where the two features' values are likely to be.
"""

from typing import NamedTuple

import numpy as np

from streamnb.model.migrations.stepped_weights import (
    BIN_CELLS,
    PAIR_CELLS,
    SCORE,
    Array,
    Bins,
    SteppedWeights,
    mix,
)

_UNITS = 2048
_MOST_UNITS_PER_PAIR = 512
_POINTS = 12_000
_MOST_VALUES = 48
_PAIR_START = 0.1
_RIDGE = 1e-8
_SMALL_SCORES = 1.0  # Pairs that add less than this in all need few units.
_GOLDEN = 0x9E3779B97F4A7C15
_BITS = 2**64 - 1


class HiddenLayer(NamedTuple):
    """Format 3's links and outputs, with the lanes and slots that are linked."""

    lanes: Array
    slots: Array
    links: Array
    """From the bias, those lanes' levels and those values."""
    outputs: Array
    bias: Array


class _Outcomes(NamedTuple):
    """What one feature of a pair may be: each bin, or each of its commonest values."""

    inputs: list[tuple[str, int]]
    amounts: Array  # [outcome, input]
    counts: Array  # [outcome, class]
    z: Array
    keys: Array  # [coarse or fine, outcome]


class _Examples(NamedTuple):
    """Likely rows, as far as one pair sees them."""

    inputs: list[tuple[str, int]]
    amounts: Array  # [row, input]
    scores: Array  # [row, class]


def _digest(text: bytes) -> int:
    state = len(text) * _GOLDEN & _BITS
    for start in range(0, len(text), 8):
        state = (state ^ int.from_bytes(text[start : start + 8], "little")) * _GOLDEN & _BITS
        state ^= state >> 29
    return state


def _outcomes(old: SteppedWeights, bins: list[Bins], feature: int) -> _Outcomes:
    """Format 2 numbers lanes and fields in turn."""
    place, is_field = divmod(feature, 2)
    if not is_field:
        lane = bins[place]
        return _Outcomes(
            [("lane", place)], lane.levels[:, None], lane.counts, lane.z, lane.pair_keys
        )
    arrays = old.arrays
    slots = np.flatnonzero(arrays["value_fields"] == place)
    slots = slots[np.argsort(-arrays["counts"][slots].sum(axis=1), kind="stable")[:_MOST_VALUES]]
    ends = np.cumsum(arrays["value_lengths"])[slots]
    texts = (
        arrays["value_text"][end - length : end]
        for end, length in zip(ends, arrays["value_lengths"][slots], strict=True)
    )
    keys = np.array([_digest(text.tobytes()) for text in texts], np.uint64).view(np.int64)
    inputs = [("slot", slot) for slot in slots.tolist()]
    return _Outcomes(
        inputs,
        np.eye(len(slots)),
        arrays["counts"][slots],
        np.zeros(len(slots)),
        np.array([keys, keys]),
    )


def _likely(outcomes: _Outcomes, labels: Array, chance: np.random.Generator) -> Array:
    """An outcome for each label, as often as that class has had it."""
    drawn = np.zeros(len(labels), int)
    for label in np.unique(labels):
        running = np.cumsum(outcomes.counts[:, label].clip(0) + 1e-9)
        drawn[labels == label] = np.searchsorted(
            running, chance.random((labels == label).sum()) * running[-1]
        )
    return drawn


def _examples(old: SteppedWeights, pair: int, first: _Outcomes, second: _Outcomes) -> _Examples:
    chance = np.random.default_rng(pair)
    weights = np.sqrt(old.priors).cumsum()
    labels = np.searchsorted(weights, chance.random(_POINTS) * weights[-1])
    a = _likely(first, labels, chance)
    b = _likely(second, labels, chance)
    base = BIN_CELLS + pair * PAIR_CELLS
    scores = (first.z[a] * second.z[b])[:, None] * old.cells(np.array([base]))[..., SCORE]
    for level in range(2):
        crossed = mix(first.keys[level, a], second.keys[level, b]) & (PAIR_CELLS - 1)
        scores += old.cells(base + crossed.clip(1))[..., SCORE]
    scores *= old.start_scale * _PAIR_START + old.pair_trusts[pair]

    return _Examples(
        first.inputs + second.inputs, np.hstack([first.amounts[a], second.amounts[b]]), scores
    )


def _imitation(examples: _Examples, units: int) -> tuple[Array, Array]:
    """The links from the bias and the pair's inputs, and the outputs with a bias last."""
    links = np.random.default_rng(0).random((len(examples.inputs), units)) - 0.5
    sums = examples.amounts @ links
    bends = 0.8 * sums[:units].diagonal() + 0.2 * sums[-units:].diagonal()  # Among the examples.
    hidden = np.column_stack([np.maximum(sums - bends, 0), np.ones(_POINTS)])
    squares = hidden.T @ hidden + _RIDGE * _POINTS * np.eye(units + 1)
    return np.vstack([-bends, links]), np.linalg.solve(squares, hidden.T @ examples.scores)


def hidden_layer(old: SteppedWeights, bins: list[Bins]) -> HiddenLayer:
    """Units for all pairs. One whose scores vary more gets more of them."""
    pairs = []
    for number, (a, b, _) in enumerate(old.arrays["weighted.pairs"].tolist()):
        if a != b:
            first = _outcomes(old, bins, a)
            second = _outcomes(old, bins, b)
            if len(first.counts) and len(second.counts):
                pairs.append(_examples(old, number, first, second))
    inputs = sorted({each for pair in pairs for each in pair.inputs})
    rows = {each: row for row, each in enumerate(inputs, 1)}
    links = [np.zeros((1 + len(inputs), 0))]
    outputs = [np.zeros((0, old.classes))]
    bias = np.zeros(old.classes)
    sizes = np.array([pair.scores.std() for pair in pairs])
    for pair, share in zip(pairs, sizes / (sizes.sum() + _SMALL_SCORES), strict=True):
        units = min(16 + 16 * int(share * _UNITS / 16), _MOST_UNITS_PER_PAIR)
        own_links, own_outputs = _imitation(pair, units)
        links.append(np.zeros((1 + len(inputs), units)))
        links[-1][[0, *map(rows.__getitem__, pair.inputs)]] = own_links
        outputs.append(own_outputs[:-1])
        bias += own_outputs[-1]
    lanes, slots = ([place for kind, place in inputs if kind == each] for each in ("lane", "slot"))
    return HiddenLayer(
        np.array(lanes, int), np.array(slots, int), np.hstack(links), np.vstack(outputs), bias
    )
