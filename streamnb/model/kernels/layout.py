"""Constants and records that the kernels share, and the tables that go in and come out."""

from typing import NamedTuple

import numpy as np

from streamnb.native.arrays import Array, record

MULTINOMIAL, BERNOULLI, COMPLEMENT = range(3)
LEARN, PREDICT, JOINT = 1, 2, 4
"""Steps, to be or-ed. JOINT gives log scores in place of probabilities."""

LANES = 16
POWERS = 8
TILE = 64

PRIOR, FIRST_NUMBER = 0, 1
"""The first owners of `scratch.contributions`. After the numbers come spans and cells."""


SCALARS = record(
    floats="alpha ddof half_life min_confidence scale faded_rows",
    integers="""text_model weighted fixed_priors max_values max_bytes salt
        rows unlearned clock classes lanes fields slots text_used live_slots live_bytes
        era heavy heavy_after_pruning row row_spans notes
        need_classes need_slots need_bytes need_cells
        reserved_bytes sample_bytes""",
)

MOMENT_NAMES = (
    *("n", "mean", "m2", "n_carry", "sum", "sum_carry", "sum_low"),
    *("squares", "squares_carry", "squares_low", "noise"),
)
# One class's moments for 16 lanes, side by side, so that a row updates several lanes at once.
MOMENTS = np.dtype([(name, "f8", (LANES,)) for name in MOMENT_NAMES], align=True)
FIT = record(integers="era changed textbook")
"""Four lanes' curves. `changed` is 0 if they are fresh, class + 1 if one is stale, else -1."""
FIELD = record(
    floats="sentences", integers="is_text may_become_text becomes_text distinct overflow"
)
"""`sentences` is the weight of its values that are sentences, if it may become text."""
# Four classes' curves for one lane. Sharpness is 1 / sd, or 0 if the lane has never varied.
CURVES = np.dtype(
    [(name, "f8", (4,)) for name in ("mean", "sharpness", "peak_factor", "peak_log")], align=True
)
_SMALL_INTEGERS = [(name, "i4") for name in ("length", "field", "cell")]
_FLAGS = [(name, "i2") for name in ("heavy", "is_sentence")]
VALUE = np.dtype([("hash", "i8"), ("start", "i8"), *_SMALL_INTEGERS, *_FLAGS], align=True)
CELL = record(floats="count", integers="hash slot start stop fold owner")
SPAN = record(integers="field first stop text text_size owner is_list")

HEADER = record(floats="weight", integers="label numbers strings size cells is_late")
NUMBER = record(floats="value", integers="lane")
STRING = record(floats="count", integers="field length")
"""A record is a header, a NUMBER for each number, and a STRING for each string, followed by its
UTF-8 padded to 8 bytes. Each kind is in the model's order. Only a map's tokens, which are sorted,
and a list's items have a count."""

COLUMN = record(integers="field text text_size offsets wide codes first_known")
"""The addresses of a column of strings, laid out as in Arrow. `codes` is 0 if it has none.
With codes, its dictionary's part of `Table.known` starts at `first_known`."""


class Table(NamedTuple):
    """Rows that share their features. The other way in is a run of records."""

    first: int = 0  # Where the rows start in the columns of strings, which are read in place.
    cells: int = 0  # The most that a row can put into any scratch array.
    lanes: Array = np.zeros(0, np.int32)  # [column], rising
    numbers: Array = np.zeros((0, 0))  # [row, column]
    strings: Array = np.zeros(0, COLUMN)  # [column], by rising field
    known: Array = np.zeros(0, np.int32)  # [entry of a dictionary]: its slot + 1, once it is found
    labels: Array = np.zeros(0, np.int32)  # [row], or empty
    weights: Array = np.zeros(0)  # [row], or empty for all 1


NO_TABLE = Table()


class Scores(NamedTuple):
    values: Array  # [row, class]. A row spills into the next, and the last into spare room.
    choices: Array  # [row]
    unseen: Array  # [note, (row, field)]: fields that added nothing. Empty if nobody asks.


def new_scores(rows: int, classes: int, notes: int = 0) -> Scores:
    values = np.empty(rows * classes + 3)[:-3].reshape(rows, classes)
    return Scores(values, np.empty(rows, np.int32), np.empty((notes, 2), np.int64))
