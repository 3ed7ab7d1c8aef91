"""Constants and records that the kernels share, and the tables that go in and come out."""

from typing import NamedTuple

import numpy as np

from streamnb.native.arrays import Array, record

MULTINOMIAL, BERNOULLI, COMPLEMENT = range(3)
"""The text models."""

LEARN, PREDICT, JOINT = 1, 2, 4
"""What to do with a row, to be or-ed. JOINT gives log scores in place of probabilities."""

LANES = 16
"""In one block of moments."""
TILE = 64
"""The most rows of a table that are scored together."""
NEVER = 2**62
"""A number of rows that is not reached."""

PRIOR, FIRST_NUMBER = 0, 1
"""The first owners of `scratch.contributions`. Then come spans, cells and vectors."""


class ByteCosts(NamedTuple):
    """What each lane, field and slot adds to a model's size: once, and for each class."""

    lane_bytes: int
    lane_class_bytes: int
    field_bytes: int
    field_class_bytes: int
    slot_bytes: int
    slot_class_bytes: int


_SETTINGS = record(
    floats="alpha ddof half_life min_confidence",
    integers="text_model max_words subwords weighted fixed_priors"
    " max_values max_bytes reserved_bytes sample_bytes",
)
_PROGRESS = record(floats="scale faded_rows", integers="rows unlearned clock pause_at")
"""`clock` counts the rows under the present half-life, and `scale` is what the latest one weighs.
The loop stops when `rows` reaches `pause_at`."""
_SIZES = record(integers="classes lanes fields slots text_used live_slots live_bytes")
"""A value that is dropped keeps its slot and its text, but is not live."""
_BOOKKEEPING = record(integers="salt moments_version heavy heavy_after_pruning")
"""`moments_version` goes up when all Gaussian curves are stale. `heavy` counts Bernoulli's list."""
_LOOP = record(
    integers="row row_spans row_vectors token_bytes notes"
    " need_classes need_slots need_bytes need_cells"
)
"""The row at hand and what it has in the scratch, how many unseen fields are noted, and the room
that the loop stopped for."""
_BYTE_COSTS = record(integers=" ".join(ByteCosts._fields))
_GROUPS = _SETTINGS, _PROGRESS, _SIZES, _BOOKKEEPING, _LOOP, _BYTE_COSTS
SCALARS = np.dtype([each for group in _GROUPS for each in group.descr], align=True)
"""The state's single numbers, which kernels call `s`."""

MOMENT_NAMES = (
    *("n", "mean", "m2", "n_carry", "sum", "sum_carry", "sum_low"),
    *("squares", "squares_carry", "squares_low", "noise"),
)
MOMENTS = np.dtype([(name, "f8", (LANES,)) for name in MOMENT_NAMES], align=True)
"""One class's moments for a block of lanes, side by side."""
CURVES = np.dtype(
    [(name, "f8", (4,)) for name in ("mean", "sharpness", "peak_factor", "peak_log")], align=True
)
"""Four classes' curves for one lane. Sharpness is 1 / sd, or 0 if the lane has never varied."""
FRESHNESS = record(integers="moments_version changed textbook")
"""Of four lanes' curves. `changed` is 0 if they are fresh, class + 1 if one is stale, else -1.
They are `textbook` if no class had to borrow a variance."""

FIELD = record(integers="is_text is_undeclared distinct overflow")
"""`overflow` counts the values that were kept out."""
_SMALL_INTEGERS = [(name, "i4") for name in ("length", "field", "cell", "heavy")]
VALUE = np.dtype([("hash", "i8"), ("start", "i8"), *_SMALL_INTEGERS], align=True)
"""A slot's text. `cell` is where the row at hand last had it. A dropped value's field is -1."""
CELL = record(floats="count", integers="hash slot start stop fold owner")
"""One category or word of the row at hand. An unseen one's slot is -1."""
SPAN = record(floats="share", integers="field first stop text text_size owner")
"""The cells of one field, and the address of the text that they lie in. Their counts are what is
learned, which for a very long text is only a `share` of what is scored."""
VECTOR = record(integers="lane length numbers owner")
"""One vector of the row at hand: its first lane, and the address of its numbers."""

HEADER = record(floats="weight", integers="label numbers strings size cells is_late")
NUMBER = record(floats="value", integers="lane")
STRING = record(floats="count", integers="field length")
"""A record is a header, a NUMBER for each number, and a STRING for each string, followed by its
UTF-8 padded to 8 bytes. Each kind is in the model's order. Only a map's tokens, which are sorted,
and a list's items have a count. Last come the vectors, each as a STRING of its float64, with its
first lane for a field."""
AS_VECTOR = -1.0
"""The count of such a STRING."""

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
    vectors: Array = np.zeros(0, COLUMN)  # [column], each row's float64 as a string, by lane
    known: Array = np.zeros(0, np.int32)  # [entry of a dictionary]: its slot + 1, once it is found
    labels: Array = np.zeros(0, np.int32)  # [row], or empty
    weights: Array = np.zeros(0)  # [row], or empty for all 1


NO_TABLE = Table()


class Scores(NamedTuple):
    """Where the kernels write the rows' answers."""

    values: Array  # [row, class]. A row spills into the next, and the last into spare room.
    choices: Array  # [row]
    unseen: Array  # [note, (row, field)]: fields that added nothing. Empty if nobody asks.


def new_scores(rows: int, classes: int, notes: int = 0) -> Scores:
    """Room for that many answers, and for that many notes of unseen fields."""
    values = np.empty(rows * classes + 3)[:-3].reshape(rows, classes)
    return Scores(values, np.empty(rows, np.int32), np.empty((notes, 2), np.int64))
