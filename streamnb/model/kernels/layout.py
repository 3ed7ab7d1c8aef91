"""The arrays that the kernels work on. Zero is the starting value of every one of them.

A continuous feature has a *lane*, any other feature a *field*, and a category or word a *slot*.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Record: TypeAlias = Any

MULTINOMIAL, BERNOULLI, COMPLEMENT = range(3)
LEARN, PREDICT, JOINT = 1, 2, 4
"""Steps, to be or-ed. JOINT gives log scores in place of probabilities."""

LANES = 16
POWERS = 8
TILE = 64

# The weighted model's cells: hashed bins that all numbers share, each pair's, then one per slot.
ANCHORS, PAIRS, TERMS_PER_FEATURE = 12, 12, 4
BIN_CELLS, PAIR_CELLS = 2**14, 2**9
FIRST_SLOT_CELL = BIN_CELLS + PAIRS * PAIR_CELLS
COUNT, RECENT, SCORE = range(3)
SQUARES, TOUCHED = range(2)

PRIOR, FIRST_PAIR, FIRST_NUMBER = 0, 1, 1 + PAIRS
"""The first owners of `work.contributions`. After the numbers, spans and cells name their own."""


def record(*, floats: str = "", integers: str = "") -> np.dtype[Any]:
    names = [(name, "f8") for name in floats.split()] + [(name, "i8") for name in integers.split()]
    return np.dtype(names, align=True)


SCALARS = record(
    floats="alpha ddof half_life min_confidence scale faded_rows",
    integers="""text_model weighted fixed_priors max_values max_bytes salt lane_room
        rows unlearned clock classes lanes fields slots text_used live_slots live_bytes
        era heavy heavy_after_pruning row row_spans notes
        need_classes need_slots need_bytes need_cells""",
)

MOMENT_NAMES = (
    *("n", "mean", "m2", "n_carry", "sum", "sum_carry", "sum_low"),
    *("squares", "squares_carry", "squares_low", "noise"),
)
# One class's moments for 16 lanes, side by side, so that a row updates several lanes at once.
MOMENTS = np.dtype([(name, "f8", (LANES,)) for name in MOMENT_NAMES], align=True)
FIT = record(integers="era changed textbook")
"""Four lanes' curves. `changed` is 0 if they are fresh, class + 1 if one is stale, else -1."""
FIELD = record(integers="is_text distinct overflow")
# Four classes' curves for one lane. Sharpness is 1 / sd, or 0 if the lane has never varied.
CURVES = np.dtype(
    [(name, "f8", (4,)) for name in ("mean", "sharpness", "peak_factor", "peak_log")], align=True
)
VALUE = np.dtype(
    [
        ("hash", "u8"),
        ("start", "i8"),
        *((name, "i4") for name in ("length", "field", "cell", "heavy")),
    ],
    align=True,
)
CELL = np.dtype(
    [("hash", "u8"), *record(floats="count", integers="slot start stop fold owner").descr],
    align=True,
)
SPAN = record(integers="field first stop text text_size owner")
TERM = np.dtype([("weight", "u4"), ("owner", "u4"), ("start", "f8")], align=True)
VISIT = np.dtype([("cell", "u8"), ("x", "f8"), ("rate", "f8")], align=True)
NOTED = np.dtype([("keys", "i8", (2,)), ("z", "f8"), ("at", "i8")], align=True)

HEADER = record(floats="weight", integers="label numbers strings size cells")
NUMBER = record(floats="value", integers="lane")
STRING = record(floats="count", integers="field length")
"""A record is a header, a NUMBER for each number, and a STRING for each string, followed by its
UTF-8 padded to 8 bytes. Each kind is in the model's order. A map's tokens are sorted, and only
they have a count."""

COLUMN = record(integers="field text text_size offsets wide codes first_known")
"""The addresses of a column of strings, laid out as in Arrow. `codes` is 0 if it has none.
With codes, its dictionary's part of `Table.known` starts at `first_known`."""


class Gaussians(NamedTuple):
    moments: Array  # [lane // 16, class], with one spare block for trying out an unlearning
    grids: Array  # The same memory as [lane // 16, class, name, lane % 16]
    curves: Array  # [class // 4, lane], derived from the moments
    fits: Array  # [lane // 4]


class Vocabulary(NamedTuple):
    values: Array  # [slot]; a dropped value's field is -1
    text: Array
    buckets: Array  # Open addressing; holds slot + 1.
    fields: Array


class Counts(NamedTuple):
    values: Array  # [slot, class]
    totals: Array  # [field, class]


class Absences(NamedTuple):
    """What the Bernoulli model keeps about the words that a document lacks."""

    documents: Array  # [field, class]
    powers: Array  # [field, class, k]: the sum of count ** (k + 1) over the words
    cached: Array  # [field, class, (the scale it holds for or 0, value)]
    heavy: Array  # The slots of common words, in order.


class Tile(NamedTuple):
    slots: Array  # [column, row]
    logs: Array  # The rows end to end, each in whole quads.
    factors: Array


class Scratch(NamedTuple):
    """The row at hand."""

    numbers: Array
    lanes: Array
    cells: Array  # Its categories and words.
    spans: Array  # Which cells belong to which field.
    vectors: Array  # [4, class]
    tile: Tile


class Weights(NamedTuple):
    """What the weighted model learns. A pair of numbers is a value and its sum of squares."""

    cells: Array  # [cell, class, (count, recent errors, score)]
    usage: Array  # [cell, (sum of squares, whether it was ever touched)]
    terms: Array  # [term, 2]: each weight's distance from its starting value
    slopes: Array  # [lane, class, 2]
    sharpness: Array  # [2]: the log of a factor on the whole score
    anchors: Array  # [lane, 12]: its first distinct values, in order
    anchored: Array  # [lane]
    pairs: Array  # [pair, (feature, feature, the step of its birth)]
    gains: Array  # [pair]
    clock: Array  # (steps, candidate pairs tried)
    log_weight: Array  # [1]: the mean over the rows


class Work(NamedTuple):
    """The terms of the row at hand."""

    contributions: Array  # [owner, class]: what each part of the row adds to the scores
    scores: Array
    proba: Array
    prior: Array
    parent: Array
    error: Array
    present: Array
    features: Array
    terms: Array
    evidence: Array  # [term, class]
    ratios: Array  # For each term, one for each class but the first. Their logs join its evidence.
    slopes: Array
    visits: Array
    pooled: Array  # [(mean, 1 / sd), lane]
    steps: Array  # [(size, sum of squares), term or visit]


class State(NamedTuple):
    scalars: Array
    class_weights: Array
    priors: Array
    costs: Array  # [answer, truth], or empty
    gaussians: Gaussians
    vocabulary: Vocabulary
    counts: Counts
    absences: Absences
    weights: Weights
    scratch: Scratch
    work: Work


class Table(NamedTuple):
    """Rows that share their features. The other way in is a run of records."""

    first: int  # Where the rows start in the columns of strings, which are read in place.
    cells: int  # The most that a row can put into any scratch array.
    lanes: Array  # [column], rising
    numbers: Array  # [row, column]
    strings: Array  # [column], by rising field
    known: Array  # [entry of a dictionary]: its slot + 1, once it is found
    labels: Array  # [row], or empty
    weights: Array  # [row], or empty for all 1


_NO_INTEGERS = np.zeros(0, np.int32)
NO_TABLE = Table(
    0,
    0,
    _NO_INTEGERS,
    np.zeros((0, 0)),
    np.zeros(0, COLUMN),
    _NO_INTEGERS,
    _NO_INTEGERS,
    np.zeros(0),
)


class Scores(NamedTuple):
    values: Array  # [row, class]. A row spills into the next, and the last into spare room.
    choices: Array  # [row]
    unseen: Array  # [note, (row, field)]: fields that added nothing. Empty if nobody asks.
