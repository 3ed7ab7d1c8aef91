"""The compiled part of the metrics: from scored rows to running totals, one row at a time."""

import math
from typing import NamedTuple

import numpy as np

from streamnb.metrics.ranking import rank
from streamnb.model.values import ABSTAINED, NO_ANSWER
from streamnb.native.arrays import Array, Record, record
from streamnb.native.jit import call, entry, inlined
from streamnb.native.simd import index_of_largest

BINS = 10
"""How many equal ranges of confidence the calibration has."""
RECENT = 1000
"""How many of the latest outcomes are kept."""
RECENT_CLASSES = 100
"""For how many classes their probabilities are kept with them."""
BLOCK = 32
"""Errors go to the drift detector as one count per this many scored rows."""
MOST_PAIRS = 50_000
"""Pairs of a label and an answer that the confusion matrix lists. Later ones are left out."""
CONFIDENCES = 0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999
"""The values of `min_confidence` for which the coverage is reported."""
SMALLEST_PROBABILITY = 1e-15  # Keeps the log loss finite.
_PAST_TOP_3 = 4

LIVE, LATE, RETRACT = range(3)
"""A row was scored as it was learned, or its label came later, or that label is taken back."""

OUTCOME = np.dtype(
    [
        ("loss", "f8"),
        ("confidence", "f8"),  # The highest probability.
        ("key", "i8"),  # Stands for the prediction's id, so that a retraction finds it.
        ("truth", "i4"),
        ("answer", "i4"),  # A class, or ABSTAINED.
        ("valid", "u1"),
        ("top_right", "u1"),  # Whether the likeliest class, which need not be the answer, was.
        ("majority_right", "u1"),
        ("previous_right", "u1"),
        ("place", "u1"),  # The truth's among the classes by probability, from 1. 0 if unknown.
    ],
    align=True,
)
"""How one row was answered."""

# Checkpoints store the next three as matrices, so the order of their fields is part of the format.
CLASS_TOTALS = record(integers="support abstentions given right")
"""The rows with this label, and those of them that got no answer. Then the answers that named
this class, and those of them that were right."""
CALIBRATION = record(floats="rows confidence right")
COVERAGE = record(integers="rows right")

TOTALS = record(floats="loss", integers="scored guesses majority_right previous_right placed top_3")
PROGRESS = record(integers="outcomes previous majority block_errors pairs ranked")
"""`previous` and `majority` are the classes that the two baselines would guess next."""
BUCKET = record(integers="key rows")
"""`key` is a label and an answer as one number, or 0 in an empty bucket."""
PAIR = record(integers="truth answer rows")
"""One cell of the confusion matrix. Checkpoints store these as a matrix too."""
ROW_MODE = record(integers="mode key")
FINISHED_BLOCK = record(integers="last_row errors")


class Totals(NamedTuple):
    """Sums over some outcomes, from which `summaries` works out the figures."""

    sums: Array  # One TOTALS.
    classes: Array  # A CLASS_TOTALS for each class.
    calibration: Array  # A CALIBRATION for each of the BINS.
    coverage: Array  # A COVERAGE for each of CONFIDENCES, of the rows that reached no higher one.


class Tally(NamedTuple):
    """All the arrays that the kernels here work on."""

    totals: Totals
    progress: Array  # One PROGRESS.
    recent: Array  # A ring of OUTCOMEs, and one more as scratch for a retraction.
    recent_proba: Array  # For each of the ring's places, the probability of each class.
    labels: Array  # How often each class has been the truth.
    confusion: Array  # A hash table of BUCKETs, whose length is a power of 2.
    ranks: Array  # The histograms of `ranking`.


def new_totals(classes: int) -> Totals:
    """The totals of no rows."""
    return Totals(
        sums=np.zeros(1, TOTALS),
        classes=np.zeros(classes, CLASS_TOTALS),
        calibration=np.zeros(BINS, CALIBRATION),
        coverage=np.zeros(len(CONFIDENCES), COVERAGE),
    )


def new_tally() -> Tally:
    """A tally with room for no class, which must grow before it takes a row."""
    return Tally(
        totals=new_totals(0),
        progress=np.zeros(1, PROGRESS),
        recent=np.zeros(RECENT + 1, OUTCOME),
        recent_proba=np.zeros((RECENT + 1, 0)),
        labels=np.zeros(0, np.int64),
        confusion=np.zeros(0, BUCKET),
        ranks=np.zeros((0, 3), np.int64),
    )


def new_pairs(truths: Array, answers: Array, rows: Array) -> Array:
    """An array of `PAIR`s, from its three columns."""
    pairs = np.empty(len(rows), PAIR)
    pairs["truth"] = truths
    pairs["answer"] = answers
    pairs["rows"] = rows
    return pairs


@inlined
def _count_pair(t: Tally, truth: int, answer: int, rows: int, most: int) -> None:
    """Add rows to the confusion matrix, unless their pair is new and `most` are listed."""
    table = t.confusion
    progress = t.progress[0]
    key = (truth << 32) + answer + 1
    mask = len(table) - 1
    at = ((truth * 0x9E3779B1 + answer * 0x85EBCA6B) >> 7) & mask
    while table[at].key and table[at].key != key:
        at = (at + 1) & mask
    bucket = table[at]
    if not bucket.key:
        if progress.pairs >= most:
            return
        progress.pairs += 1
        bucket.key = key
    bucket.rows += rows


@entry
def fill_confusion(t: Tally, pairs: Array) -> None:
    """Put `PAIR`s into an empty confusion matrix."""
    t.progress[0].pairs = 0
    for pair in pairs:
        _count_pair(t, pair.truth, pair.answer, pair.rows, len(pairs))


def confusion_pairs(confusion: Array) -> Array:
    """The hash table's contents as `PAIR`s, by label and then by answer."""
    used = confusion[confusion["key"] > 0]
    used = used[used["key"].argsort()]
    truths, answers = np.divmod(used["key"] - 1, 2**32)
    return new_pairs(truths, answers, used["rows"])


@inlined
def _add(totals: Totals, outcome: Record, sign: int) -> None:
    """Count an outcome, or with a sign of -1 take it back."""
    sums = totals.sums[0]
    sums.scored += sign
    sums.loss += sign * outcome.loss

    of_truth = totals.classes[outcome.truth]
    of_truth.support += sign
    if outcome.answer == ABSTAINED:
        of_truth.abstentions += sign
    else:
        of_answer = totals.classes[outcome.answer]
        of_answer.given += sign
        of_answer.right += sign * (outcome.answer == outcome.truth)

    level = int(outcome.confidence * BINS) if 0 <= outcome.confidence < 1 else BINS - 1
    calibration = totals.calibration[level]
    calibration.rows += sign
    calibration.confidence += sign * outcome.confidence
    calibration.right += sign * outcome.top_right

    if outcome.place and sums.placed + sign >= 0:
        sums.placed += sign
        sums.top_3 += sign * (outcome.place <= 3)
        # CONFIDENCES are the edges of the bins, and then these three.
        level += outcome.confidence >= 0.95
        level += outcome.confidence >= 0.99
        level += outcome.confidence >= 0.999
        coverage = totals.coverage[level]
        coverage.rows += sign
        coverage.right += sign * outcome.top_right

    if sign > 0:  # What the baselines guessed for a retracted label is no longer known.
        sums.guesses += 1
        sums.majority_right += outcome.majority_right
        sums.previous_right += outcome.previous_right


@inlined
def _rank_row(t: Tally, proba: Array, truth: int, classes: Array, sign: int) -> int:
    """Add each class's probability to its histogram. Gives the truth's place among them."""
    place = 1 if proba[truth] else _PAST_TOP_3
    t.progress[0].ranked += sign
    for c in range(min(len(proba), len(classes))):
        is_ahead = proba[c] > proba[truth] or (proba[c] == proba[truth] > 0 and c < truth)
        place += is_ahead
        rank(t.ranks, classes[c], proba[c], c == truth, sign)
    return min(place, _PAST_TOP_3)


@inlined
def _keep_proba(kept: Array, proba: Array, classes: Array) -> None:
    for c in range(len(kept)):
        kept[c] = 0.0
    for c in range(min(len(proba), len(classes))):
        if classes[c] < len(kept):
            kept[classes[c]] = proba[c]


@entry
def add_up(totals: Totals, outcomes: Array) -> None:
    """Add the outcomes that are valid to the totals."""
    for outcome in outcomes:
        if outcome.valid:
            _add(totals, outcome, 1)


@inlined
def _count_label(t: Tally, truth: int) -> None:
    """Show the baselines a label."""
    progress = t.progress[0]
    t.labels[truth] += 1
    progress.previous = truth
    if t.labels[truth] > t.labels[progress.majority]:
        progress.majority = truth


@inlined
def _retract_label(t: Tally, truth: int, key: int) -> None:
    """Take a label back from the majority baseline, and from the recent outcomes."""
    t.labels[truth] -= 1
    t.progress[0].majority = index_of_largest(t.labels)
    for outcome in t.recent:
        outcome.valid &= outcome.key != key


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
    progress = t.progress[0]
    finished = 0
    for row in range(len(truths)):
        row_mode = modes[min(row, len(modes) - 1)]
        mode = row_mode.mode
        is_retraction = mode == RETRACT
        truth = classes[truths[row]]
        top = index_of_largest(proba[row])
        likelihood = proba[row, truths[row]]
        # A live row of a brand-new class says nothing about the model.
        is_new_class = mode == LIVE and not t.labels[truth] and not likelihood
        if choices[row] != NO_ANSWER and not is_new_class:
            sign = -1 if is_retraction else 1
            slot = RECENT if is_retraction else progress.outcomes % RECENT
            _keep_proba(t.recent_proba[slot], proba[row], classes)
            outcome = t.recent[slot]
            outcome.valid = not is_retraction
            outcome.key = row_mode.key
            outcome.truth = truth
            outcome.answer = ABSTAINED if choices[row] == ABSTAINED else classes[choices[row]]
            outcome.loss = -math.log(max(likelihood, SMALLEST_PROBABILITY))
            outcome.confidence = proba[row, top]
            outcome.top_right = top == truths[row]
            outcome.majority_right = truth == progress.majority
            outcome.previous_right = truth == progress.previous
            outcome.place = _rank_row(t, proba[row], truths[row], classes, sign)
            _add(t.totals, outcome, sign)
            if outcome.answer != ABSTAINED:
                _count_pair(t, truth, outcome.answer, sign, MOST_PAIRS)
            if not is_retraction:
                progress.outcomes += 1
                progress.block_errors += 1 - outcome.top_right
                if progress.outcomes % BLOCK == 0:
                    blocks[finished].last_row = row
                    blocks[finished].errors = progress.block_errors
                    finished += 1
                    progress.block_errors = 0
        if is_retraction:
            _retract_label(t, truth, row_mode.key)
        else:
            _count_label(t, truth)
    return finished


def add_rows(
    t: Tally, proba: Array, choices: Array, truths: Array, classes: Array, modes: Array
) -> Array:
    """Score rows against their labels. Gives a `FINISHED_BLOCK` for each block that they complete.

    `classes` maps the model's classes to the tally's. `modes` has a `ROW_MODE` for each row, or
    one for all.
    """
    # The kernel is compiled for one set of types, as finding them costs more than a hundred rows.
    proba = np.require(proba, np.float64, ["C", "W"])
    choices = np.require(choices, np.int32, ["C", "W"])
    truths = np.require(truths, np.int32, ["C", "W"])
    blocks = np.empty(len(truths) // BLOCK + 1, FINISHED_BLOCK)
    finished = call(_tally_rows, t, proba, choices, truths, classes, modes, blocks)
    return blocks[:finished]
