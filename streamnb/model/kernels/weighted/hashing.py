"""Hashes that depend on a row's contents alone, and so are the same on every replica."""

from typing import Any

import numpy as np

from streamnb.model.kernels.loading import LoadedRow, numbers_of
from streamnb.model.kernels.state import State
from streamnb.model.kernels.vocabulary import AS_IS, digest
from streamnb.native.arrays import Array
from streamnb.native.jit import entry, inlined, int64, kernel


@inlined
def mix(a: int, b: int) -> int:
    """A hash of two whole numbers."""
    mixed: Any = np.uint64(a) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(b) + np.uint64(1)
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return int64(mixed ^ (mixed >> np.uint64(32)))


@inlined
def mix_number(seed: int, x: float) -> int:
    """A hash of a seed and a number."""
    bits: Any = np.float64(x + 0.0).view(np.int64)  # Adding 0 turns -0.0 into 0.0.
    return mix(seed, bits)


@inlined
def lot(a: int, b: int) -> float:
    """A number from 0 to 1 that is as good as random."""
    return (mix(mix(a, b), 0) & (2**53 - 1)) / 2.0**53


@inlined
def hash_of_value(state: State, slot: int) -> int:
    """A hash of a category's or word's text and its feature's name."""
    value = state.vocabulary.values[slot]
    seed = state.seeds.fields[value.field]
    end = value.start + value.length
    return int64(digest(seed, state.vocabulary.text, value.start, end, AS_IS))


@kernel
def hash_of_vector(numbers: Array) -> int:
    """A hash of its numbers and their places."""
    total = int64(0)
    for i in range(len(numbers)):
        total += mix_number(i, numbers[i])
    return total


@inlined
def fingerprint_of(state: State, row: LoadedRow) -> int:
    """A sum, so that the order of the row's features does not matter."""
    total = mix_number(0, row.weight)
    for i in range(len(row.lanes)):
        x = row.numbers[i]
        if x == x:
            total += mix_number(state.seeds.lanes[row.lanes[i]], x)
    for cell in row.cells:
        if cell.slot >= 0:
            total += mix_number(hash_of_value(state, cell.slot), cell.count)
    for vector in row.vectors:
        total += mix(state.seeds.lanes[vector.lane], hash_of_vector(numbers_of(vector)))
    return total


@entry
def draw_lots(fingerprints: Array, turns: Array, lots: Array) -> None:
    """`lot` for each fingerprint and turn."""
    for i in range(len(lots)):
        lots[i] = lot(fingerprints[i], turns[i])
