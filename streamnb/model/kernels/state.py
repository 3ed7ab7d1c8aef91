"""The arrays that the kernels work on, each with room to grow. All of them start as zeros.

A continuous feature has a *lane*, any other feature a *field*, and a category or word a *slot*.
"""

import collections
import functools
import secrets
from typing import NamedTuple, get_args

import numpy as np

from streamnb.model.kernels import layout
from streamnb.model.kernels.layout import LANES
from streamnb.model.kernels.weighted.parts import Sample, Seeds, Trail, Weights, Window, Work
from streamnb.model.options import Options, TextModel
from streamnb.native.simd import for_quads, whole_quads


class Size(NamedTuple):
    classes: int = 0
    lanes: int = 0
    fields: int = 0
    slots: int = 0
    text: int = 0

    def by_axis(self) -> dict[str, int]:
        return {"class": self.classes, "lane": self.lanes, "field": self.fields, "slot": self.slots}


def reserved_bytes(options: Options) -> int:
    """How much of `limits.model_bytes` is for the weighted model's sample and weights."""
    return min(24 * 2**20, options.limits.model_bytes // 8) if options.weighted else 0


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


@functools.cache
def _unused_parts() -> tuple[Sample, Trail, Window, Weights, Seeds]:
    """What a plain model has in their place, as kernels take one kind of state."""
    room = collections.defaultdict[str, int](int)
    return Sample(room), Trail(room), Window(room), Weights(room), Seeds(room)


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
        self.sample, self.trail, self.window, self.weights, self.seeds = _unused_parts()
        s = self.scalars[0]
        s["reserved_bytes"] = reserved_bytes(options)
        s["sample_bytes"] = 5 * reserved_bytes(options) // 8
        s["scale"], s["era"], s["salt"] = 1, 1, secrets.randbits(60)
        s["alpha"], s["ddof"], s["half_life"] = options.alpha, options.ddof, options.half_life or 0
        s["text_model"] = get_args(TextModel).index(options.text_model)
        s["weighted"], s["fixed_priors"] = options.weighted, bool(options.priors)
        s["min_confidence"] = options.min_confidence
        s["max_values"], s["max_bytes"] = options.limits.values, options.limits.model_bytes
        self.make_scratch(64)

    def make_scratch(self, cells: int) -> None:
        self.scratch = Scratch(self.room, cells)
        self.make_work()

    def make_work(self) -> None:
        room = self.room if self.scalars["weighted"][0] else Size()
        units = len(self.weights.outputs)
        self.work = Work(room.by_axis() | {"unit": units}, len(self.scratch.cells))
