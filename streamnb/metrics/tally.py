"""The compiled part of the metrics: from scored rows to running totals, one row at a time."""

import math
from typing import NamedTuple

import numpy as np

from streamnb.metrics.ranking import rank
from streamnb.model.values import ABSTAINED, NO_ANSWER
from streamnb.native.arrays import Array, Record, record
from streamnb.native.jit import entry, inlined, specialise
from streamnb.native.simd import index_of_largest

BINS = 10
RECENT = 1000
BLOCK = 32
"""Errors go to the drift detector as one count per this many scored rows."""

LIVE, LATE, RETRACT = range(3)
SMALLEST_PROBABILITY = 1e-15

MOST_PAIRS = 50_000
"""Pairs of a label and an answer that the confusion matrix lists. Later ones are left out."""
CONFIDENCES = 0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999

OUTCOME = np.dtype(
    [
        *((name, "f8") for name in ("loss", "confidence")),
        *(("key", "i8"), ("truth", "i4"), ("answer", "i4")),
        *(
            (name, "u1")
            for name in ("valid", "top_right", "majority_right", "previous_right", "place")
        ),
    ],
    align=True,
)
"""`place` is the truth's among the classes by probability, from 1, or 0 if that is not known."""
TOTALS = record(floats="loss", integers="scored guesses majority_right previous_right placed top_3")
PROGRESS = record(integers="outcomes previous majority block_errors pairs ranked")
SUPPORT, ABSTENTIONS, GIVEN, RIGHT = range(4)


class Totals(NamedTuple):
    sums: Array
    classes: Array  # [class, (SUPPORT, ABSTENTIONS, GIVEN, RIGHT)]
    calibration: Array  # [bin, (rows, their confidence, how many were right)]
    coverage: Array  # [the highest of CONFIDENCES reached, (rows, how many were right)]


class Tally(NamedTuple):
    totals: Totals
    progress: Array
    recent: Array
    labels: Array  # How often each class has been the truth.
    confusion: Array  # A hash table of (the label and the answer as one number, rows).
    ranks: Array


def new_totals(classes: int) -> Totals:
    by_class, coverage = np.zeros((classes, 4), np.int64), np.zeros((len(CONFIDENCES), 2), np.int64)
    return Totals(np.zeros(1, TOTALS), by_class, np.zeros((BINS, 3)), coverage)


@inlined
def _confuse(t: Tally, truth: int, answer: int, rows: int, most: int) -> None:
    table, p, key = t.confusion, t.progress[0], (truth << 32) + answer + 1
    at = (truth * 0x9E3779B1 + answer * 0x85EBCA6B >> 7) & (len(table) - 1)
    while table[at, 0] and table[at, 0] != key:
        at = (at + 1) & (len(table) - 1)
    if table[at, 0] or p.pairs < most:
        p.pairs += not table[at, 0]
        table[at, 0], table[at, 1] = key, table[at, 1] + rows


@entry
def fill_confusion(t: Tally, triples: Array) -> None:
    t.progress[0].pairs = 0
    for i in range(len(triples)):
        _confuse(t, triples[i, 0], triples[i, 1], triples[i, 2], len(triples))


def confusion_triples(confusion: Array) -> Array:
    """Each pair's label, answer and rows, in order."""
    used = confusion[confusion[:, 0] > 0]
    keys, rows = used[used[:, 0].argsort()].T
    return np.column_stack([*np.divmod(keys - 1, 2**32), rows])


@inlined
def _add(totals: Totals, outcome: Record, sign: int) -> None:
    sums = totals.sums[0]
    sums.scored += sign
    sums.loss += sign * outcome.loss
    totals.classes[outcome.truth, SUPPORT] += sign
    if outcome.answer == ABSTAINED:
        totals.classes[outcome.truth, ABSTENTIONS] += sign
    else:
        totals.classes[outcome.answer, GIVEN] += sign
        totals.classes[outcome.answer, RIGHT] += sign * (outcome.answer == outcome.truth)
    level = int(outcome.confidence * BINS) if 0 <= outcome.confidence < 1 else BINS - 1
    counts = totals.calibration[level]
    counts[0] += sign
    counts[1] += sign * outcome.confidence
    counts[2] += sign * outcome.top_right
    if outcome.place and sums.placed + sign >= 0:
        sums.placed += sign
        sums.top_3 += sign * (outcome.place <= 3)
        level += (
            (outcome.confidence >= 0.95)
            + (outcome.confidence >= 0.99)
            + (outcome.confidence >= 0.999)
        )
        totals.coverage[level, 0] += sign
        totals.coverage[level, 1] += sign * outcome.top_right
    if sign > 0:  # What the baselines guessed for a retracted label is no longer known.
        sums.guesses += 1
        sums.majority_right += outcome.majority_right
        sums.previous_right += outcome.previous_right


@inlined
def _rank_row(t: Tally, proba: Array, truth: int, classes: Array, sign: int) -> int:
    """Gives the truth's place."""
    place = 1 if proba[truth] else 4
    t.progress[0].ranked += sign
    for c in range(min(len(proba), len(classes))):
        place += proba[c] > proba[truth] or (proba[c] == proba[truth] > 0 and c < truth)
        rank(t.ranks, classes[c], proba[c], c == truth, sign)
    return min(place, 4)


@entry
def add_up(totals: Totals, outcomes: Array) -> None:
    for outcome in outcomes:
        if outcome.valid:
            _add(totals, outcome, 1)


@entry
def _tally_rows(
    t: Tally,
    proba: Array,
    choices: Array,
    truths: Array,
    classes: Array,
    modes: Array,
    blocks: Array,
) -> int:
    """`classes` maps the model's classes to the tally's. `modes` has each row's mode and key,
    or one for all. Each finished block's last row and
    errors go to `blocks`, and their number is returned."""
    p, finished = t.progress[0], 0
    for row in range(len(truths)):
        truth, top = classes[truths[row]], index_of_largest(proba[row])
        mode, key = modes[min(row, len(modes) - 1), 0], modes[min(row, len(modes) - 1), 1]
        likelihood = proba[row, truths[row]]
        # A live row of a brand-new class says nothing about the model.
        if choices[row] != NO_ANSWER and (mode != LIVE or t.labels[truth] or likelihood):
            outcome = t.recent[RECENT if mode == RETRACT else p.outcomes % RECENT]
            outcome.valid, outcome.key, outcome.truth = mode != RETRACT, key, truth
            outcome.answer = ABSTAINED if choices[row] == ABSTAINED else classes[choices[row]]
            outcome.loss = -math.log(max(likelihood, SMALLEST_PROBABILITY))
            outcome.confidence, outcome.top_right = proba[row, top], top == truths[row]
            outcome.majority_right = truth == p.majority
            outcome.previous_right = truth == p.previous
            sign = -1 if mode == RETRACT else 1
            outcome.place = _rank_row(t, proba[row], truths[row], classes, sign)
            _add(t.totals, outcome, sign)
            if outcome.answer != ABSTAINED:
                _confuse(t, truth, outcome.answer, sign, MOST_PAIRS)
            if mode != RETRACT:
                p.outcomes += 1
                p.block_errors += 1 - outcome.top_right
                if p.outcomes % BLOCK == 0:
                    blocks[finished, 0], blocks[finished, 1] = row, p.block_errors
                    finished, p.block_errors = finished + 1, 0
        if mode == RETRACT:
            t.labels[truth] -= 1
            p.majority = index_of_largest(t.labels)
            for each in t.recent:
                each.valid &= each.key != key
        else:
            t.labels[truth] += 1
            p.previous = truth
            if t.labels[truth] > t.labels[p.majority]:
                p.majority = truth
    return finished


def add_rows(t: Tally, proba: Array, choices: Array, truths: Array, *rest: Array) -> int:
    """`_tally_rows` for one set of types, as finding them out costs more than a hundred rows do."""
    arrays = (
        np.require(proba, np.float64, ["C", "W"]),
        *(np.require(each, np.int32, ["C", "W"]) for each in (choices, truths)),
    )
    return specialise(_tally_rows, t, *arrays, *rest)(t, *arrays, *rest)
