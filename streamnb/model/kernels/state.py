"""The arrays that the kernels work on, each with room to grow. All of them start as zeros.

A continuous feature has a *lane*, any other feature a *field*, and a category or word a *slot*.
"""

import mmap
import secrets
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import DTypeLike

from streamnb.model.kernels import layout
from streamnb.model.kernels.layout import FIRST_SLOT_CELL, LANES, PAIRS, TERMS_PER_FEATURE
from streamnb.model.kernels.native.simd import for_quads, whole_quads
from streamnb.model.options import Options, TextModel


class Size(NamedTuple):
    classes: int = 0
    lanes: int = 0
    fields: int = 0
    slots: int = 0
    text: int = 0

    @property
    def terms(self) -> int:
        """How many weights the weighted model has for pairs and features."""
        return PAIRS + TERMS_PER_FEATURE * 2 * max(self.lanes, self.fields)


def kept_budget(options: Options) -> int:
    return min(layout.KEPT_BYTES, options.limits.model_bytes // 8) * options.weighted


class Gaussians:
    def __init__(self, classes: int, lanes: int) -> None:
        blocks = -(-lanes // LANES) + 1  # One to spare, for trying out an unlearning.
        self.moments = for_quads(blocks, classes, dtype=layout.MOMENTS)
        names = len(layout.MOMENT_NAMES)
        self.grids = self.moments.view(np.float64).reshape(blocks, classes, names, LANES)
        self.curves = for_quads(whole_quads(classes) // 4, whole_quads(lanes), dtype=layout.CURVES)
        self.fits = np.zeros(whole_quads(lanes) // 4, layout.FIT)


class Vocabulary:
    def __init__(self, room: Size) -> None:
        self.values = np.zeros(room.slots, layout.VALUE)  # A dropped value's field is -1.
        self.text = np.zeros(room.text, np.uint8)
        self.buckets = np.zeros(2 << max(room.slots, 1024).bit_length(), np.int32)  # Slot + 1.
        self.fields = np.zeros(room.fields, layout.FIELD)


class Absences:
    """What the Bernoulli model keeps about the words that a document lacks."""

    def __init__(self, classes: int, fields: int, slots: int) -> None:
        self.documents = for_quads(fields, classes)
        self.powers = np.zeros((fields, classes, layout.POWERS))  # Sums of count ** (k + 1).
        self.cached = np.zeros((fields, classes, 2))  # The scale it holds for or 0, and the value.
        self.heavy = np.zeros(slots, np.int32)  # The slots of common words, in order.


class Weights:
    """What the weighted model learns. Two numbers together are a value and its sum of squares."""

    def __init__(self, room: Size, cells: int) -> None:
        self.cells = np.zeros((cells, room.classes, 3))  # COUNT, RECENT errors and SCORE.
        self.usage = np.zeros((cells, 2))  # SQUARES, and whether it was ever TOUCHED.
        self.terms = np.zeros((room.terms, 2))  # Each weight's distance from its starting value.
        self.slopes = np.zeros((room.lanes, room.classes, 2))
        self.sharpness = np.zeros(2)  # The log of a factor on the whole score.
        self.anchors = np.zeros((room.lanes, layout.ANCHORS))  # Distinct values, in order.
        self.anchored = np.zeros(room.lanes, np.int64)
        self.samples = np.zeros((room.lanes, layout.ANCHORS))  # Values that may replace them.
        self.sampled, self.sample_bounds, self.seeds = np.zeros((3, room.lanes), np.int64)
        self.pairs = np.zeros((PAIRS, 3), np.int64)  # Two features, and the step of its birth.
        self.gains = np.zeros(PAIRS)
        self.clock = np.zeros(4, np.int64)  # STEPS taken, pairs' TURNS, bins' SEEDS, steps OWED.
        self.log_weight = np.zeros(1)  # The mean over the rows.


def untouched(length: int, dtype: DTypeLike) -> layout.Array:
    """Zeros that take memory only where they are used. numpy's own may take all of it at once."""
    if not length:
        return np.zeros(0, dtype)
    size = length * np.dtype(dtype).itemsize
    return np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), dtype)


class Kept:
    """The rows that the weighted model keeps. Memory that they never reach is never touched."""

    def __init__(self, classes: int, budget: int) -> None:
        room = 3 * budget + 8192 if budget else 0  # Removed rows lie between the others at first.
        self.rows = untouched(room // layout.KEPT_ROW_BYTES, layout.KEPT_ROW)
        self.places = untouched(room // layout.KEPT_ITEM_BYTES, np.int32)
        self.values = untouched(room // layout.KEPT_ITEM_BYTES, np.float64)
        self.classes = np.zeros(classes, layout.KEPT_CLASS)
        self.rings = np.zeros((classes, layout.KEPT_ROWS), np.int32)


class Scratch:
    """The row at hand, of up to this many cells, or a tile of rows."""

    def __init__(self, room: Size, cells: int) -> None:
        self.numbers, self.lanes = np.zeros(cells), np.zeros(cells, np.int32)
        self.cells = np.zeros(cells, layout.CELL)  # Its categories and words.
        self.spans = np.zeros(cells, layout.SPAN)  # Which cells belong to which field.
        self.seen = np.zeros(2 * cells + 1, np.int32)  # A hash table of its new values.
        self.vectors = for_quads(4, whole_quads(room.classes))
        known = min(cells, room.lanes + room.fields) + min(cells, room.slots)
        self.contributions = np.zeros((layout.FIRST_NUMBER + known, room.classes))
        """What each part of the row, its *owner*, adds to the scores."""
        self.tile_slots = np.zeros((min(cells, room.fields), layout.TILE), np.int32)
        self.tile_logs, self.tile_factors = for_quads(2, layout.TILE * whole_quads(room.classes))


class Work:
    """The weighted model's terms for the row at hand."""

    def __init__(self, room: Size, cells: int) -> None:
        features, terms = 2 * max(room.lanes, room.fields), room.terms + 2 * min(cells, room.slots)
        vectors = for_quads(5, whole_quads(room.classes))
        self.scores, self.proba, self.prior, self.parent, self.error = vectors
        self.present, self.features = np.zeros(features, np.int64), np.zeros(features, layout.NOTED)
        self.terms, self.slopes = np.zeros(terms, layout.TERM), np.zeros(terms)
        self.evidence = np.zeros((terms, room.classes))
        self.ratios = np.zeros(whole_quads(terms * room.classes))
        """For each term, one for each class but the first. Their logs join its evidence."""
        self.visits = np.zeros(terms + 2 * PAIRS, layout.VISIT)
        self.pooled = np.zeros((2, whole_quads(room.lanes)))  # Each lane's mean, and 1 / sd.
        self.steps = np.zeros((2, whole_quads(terms + 2 * PAIRS)))  # Sizes, and sums of squares.


class State:
    def __init__(self, room: Size, options: Options) -> None:
        self.room, (classes, lanes, fields, slots, _) = room, room
        self.scalars = np.zeros(1, layout.SCALARS)
        self.class_weights, self.priors = for_quads(classes), for_quads(classes)
        self.class_rows = np.zeros(classes)
        self.costs = np.zeros((classes, classes) if options.costs else (0, 0))  # [answer, truth]
        self.counts, self.totals = for_quads(slots, classes), for_quads(fields, classes)
        self.gaussians, self.vocabulary = Gaussians(classes, lanes), Vocabulary(room)
        bernoulli = options.text_model == "bernoulli"
        self.absences = Absences(classes, fields * bernoulli, slots * bernoulli)
        self.weights = Weights(
            *((room, FIRST_SLOT_CELL + slots) if options.weighted else (Size(), 0))
        )
        s = self.scalars[0]
        s["kept_budget"] = budget = kept_budget(options)
        self.kept = Kept(classes * options.weighted, budget)
        s["scale"], s["era"], s["salt"] = 1, 1, secrets.randbits(60)
        s["alpha"], s["ddof"], s["half_life"] = options.alpha, options.ddof, options.half_life or 0
        s["text_model"] = get_args(TextModel).index(options.text_model)
        s["weighted"], s["fixed_priors"] = options.weighted, bool(options.priors)
        s["min_confidence"] = options.min_confidence
        s["max_values"], s["max_bytes"] = options.limits.values, options.limits.model_bytes
        self.make_scratch(64)

    def make_scratch(self, cells: int) -> None:
        self.scratch = Scratch(self.room, cells)
        self.work = Work(self.room if self.scalars["weighted"][0] else Size(), cells)
