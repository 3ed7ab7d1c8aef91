"""The compiled part of the metrics: from scored rows to running totals, one row at a time."""

import math
from typing import NamedTuple

import numpy as np

from streamnb.model.kernels.deciding import best
from streamnb.model.kernels.layout import Array, Record, record
from streamnb.model.kernels.native.jit import entry, inlined
from streamnb.model.values import ABSTAINED, NO_ANSWER

BINS = 10
RECENT = 1000
BLOCK = 32
"""Errors go to the drift detector as one count per this many scored rows."""

LIVE, LATE, RETRACT = range(3)
SMALLEST_PROBABILITY = 1e-15

OUTCOME = record(
    floats="loss confidence",
    integers="valid key truth answer top_right majority_right previous_right",
)
TOTALS = record(floats="loss", integers="scored guesses majority_right previous_right")
PROGRESS = record(integers="outcomes previous majority block_errors")


class Totals(NamedTuple):
    sums: Array
    confusion: Array  # [truth, answer + 1], where column 0 is for abstaining
    calibration: Array  # [bin, (rows, their confidence, how many were right)]


class Tally(NamedTuple):
    totals: Totals
    progress: Array
    recent: Array
    labels: Array  # How often each class has been the truth.


def new_totals(classes: int) -> Totals:
    return Totals(
        np.zeros(1, TOTALS), np.zeros((classes, classes + 1), np.int64), np.zeros((BINS, 3))
    )


@inlined
def _add(totals: Totals, outcome: Record, sign: int) -> None:
    sums = totals.sums[0]
    sums.scored += sign
    sums.loss += sign * outcome.loss
    totals.confusion[outcome.truth, outcome.answer + 1] += sign
    counts = totals.calibration[
        int(outcome.confidence * BINS) if 0 <= outcome.confidence < 1 else BINS - 1
    ]
    counts[0] += sign
    counts[1] += sign * outcome.confidence
    counts[2] += sign * outcome.top_right
    if sign > 0:  # What the baselines guessed for a retracted label is no longer known.
        sums.guesses += 1
        sums.majority_right += outcome.majority_right
        sums.previous_right += outcome.previous_right


@entry
def add_up(totals: Totals, outcomes: Array) -> None:
    for outcome in outcomes:
        if outcome.valid:
            _add(totals, outcome, 1)


@entry
def tally_rows(
    t: Tally,
    proba: Array,
    choices: Array,
    truths: Array,
    classes: Array,
    mode: int,
    key: int,
    blocks: Array,
) -> int:
    """`classes` maps the model's classes to the tally's. Each finished block's last row and
    errors go to `blocks`, and their number is returned."""
    p, finished = t.progress[0], 0
    for row in range(len(truths)):
        truth, top = classes[truths[row]], best(proba[row])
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
            _add(t.totals, outcome, -1 if mode == RETRACT else 1)
            if mode != RETRACT:
                p.outcomes += 1
                p.block_errors += 1 - outcome.top_right
                if p.outcomes % BLOCK == 0:
                    blocks[finished, 0], blocks[finished, 1] = row, p.block_errors
                    finished, p.block_errors = finished + 1, 0
        if mode == RETRACT:
            t.labels[truth] -= 1
            p.majority = best(t.labels)
            for each in t.recent:
                each.valid &= each.key != key
        else:
            t.labels[truth] += 1
            p.previous = truth
            if t.labels[truth] > t.labels[p.majority]:
                p.majority = truth
    return finished
