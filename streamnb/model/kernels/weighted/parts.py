"""All that the weighted model keeps beside the counts."""

import numpy as np

from streamnb.model.kernels.parts import AVERAGED, NOWHERE, Lengths, Part, array
from streamnb.model.values import RECENT_ROWS
from streamnb.native.arrays import Array
from streamnb.native.simd import for_quads, whole_quads

BIAS = 0
"""The input that every row has."""

INPUT = np.dtype([("input", "u4"), ("x", "f4")], align=True)
"""One of a row's inputs, and how much of it the row has."""

ITEM_AXES = "number", "value", "vector", "code"
"""Those on which each of the sample's entries has a stretch, up to its "ends"."""

_MOST_COUNTED = 2**62


class Sample(Part):
    """Some of each class's rows, for the weights to be fitted to. Equal rows share one *entry*.

    A row that is not in the sample joins it with a chance of its mass over its class's floor, and
    then stands for the floor's worth of rows. So the masses are unbiased.
    """

    name = "sample"
    prefix = "sample."

    labels: Array = array("entry", points_to="class", least=0)
    fingerprints: Array = array("entry", dtype=np.int64)
    masses: Array = array("entry", least=0)
    """How many rows it stands for, faded under a half-life."""
    copies: Array = array("entry", dtype=np.int64, least=1, most=_MOST_COUNTED)
    """How many rows are known to equal it. With none left it is gone."""
    weights: Array = array("entry", least=0)
    """The weight that the row was given."""
    counted_weights: Array = array("entry", least=0)
    """What is left of that in the counts."""
    trail_clocks: Array = array("entry", dtype=np.int64, least=0)
    """`Trail.clock` when its `recent_counts` were taken."""
    number_ends: Array = array("entry", dtype=np.int32, least=0)
    value_ends: Array = array("entry", dtype=np.int32, least=0)

    vector_ends: Array = array("entry", dtype=np.int32, least=0)
    code_ends: Array = array("entry", dtype=np.int32, least=0)
    lanes: Array = array("number", points_to="lane")
    numbers: Array = array("number")
    slots: Array = array("value", points_to="slot")
    counts: Array = array("value", least=0)
    recent_counts: Array = array("value", dtype=np.float32, least=0)

    vector_lanes: Array = array("vector", points_to="lane")
    vector_lengths: Array = array("vector", dtype=np.int32, least=1)
    vector_hashes: Array = array("vector", dtype=np.int64)
    vector_lows: Array = array("vector")
    vector_steps: Array = array("vector", least=0)
    codes: Array = array("code", dtype=np.uint8)
    """The vectors' numbers. See `codes.py`."""
    populations: Array = array("class", least=0)
    """How many rows, faded, have been offered to the sample."""
    floors: Array = array("class", least=0, merging=AVERAGED)
    awaited: Array = array("class", least=0)
    """The population that can replace weights which came from elsewhere."""
    change: Array = array(1, least=0)
    """How far the sample has changed since the last fit, which is due at 1 for each class."""

    entries: Array = array(1, dtype=np.int64, is_derived=True)
    """Including those that are gone."""
    class_entries: Array = array("class", dtype=np.int64, is_derived=True)
    bytes_used: Array = array(1, dtype=np.int64, is_derived=True)
    buckets: Array = array("bucket", dtype=np.int32, is_derived=True)
    """A hash table of the entries, each as its number + 1."""


class Trail(Part):
    """The ids in the latest rows that are not of the dominant class, oldest first."""

    name = "trail"
    prefix = "trail."

    slots: Array = array("sighting", points_to="slot")
    weights: Array = array("sighting", least=0)
    """`unit` when it came."""
    fingerprints: Array = array("sighting", dtype=np.int64)
    dominant: Array = array(1, points_to="class", blank=NOWHERE)
    unit: Array = array(1, blank=1, least=1e-100, most=1e100)
    """What the latest row weighs. It grows, so that old ones fade without being touched."""
    clock: Array = array(1, dtype=np.int64, least=0, most=_MOST_COUNTED)
    """How many rows it has had."""

    sightings: Array = array(1, dtype=np.int64, is_derived=True)
    sums: Array = array("slot", is_derived=True)
    """The weights by value."""


class Window(Part):
    """The latest labels, in a ring. One that tells nothing about the present is NOWHERE."""

    name = "window"
    prefix = "window."

    labels: Array = array(RECENT_ROWS, points_to="class", blank=NOWHERE)
    run_lengths: Array = array(RECENT_ROWS, dtype=np.int64, least=0, most=_MOST_COUNTED)
    """How many rows on end had had the label by then."""
    fingerprints: Array = array(RECENT_ROWS, dtype=np.int64)
    rows: Array = array(1, dtype=np.int64, least=0, most=_MOST_COUNTED)
    run_label: Array = array(1, points_to="class", blank=NOWHERE)
    run_length: Array = array(1, dtype=np.int64, least=0, most=_MOST_COUNTED)
    shifts: Array = array("class", merging=AVERAGED)
    """The log of each class's present share over its share in the counts."""


class Weights(Part):
    """What a fit gives. It rests until the next one.

    An *input* is a category, a word, a recent count, a number's level or one of its bins. Each has
    a score for each class. The first ones are also linked to the hidden layer's units.
    """

    name = "weights"
    prefix = "weights."

    number_trusts: Array = array("lane")
    """The weight of a feature's evidence from the counts, less what it starts with."""
    field_trusts: Array = array("field")
    log_sharpness: Array = array(1, least=-10, most=10)
    """Of a factor on all of the score but the prior."""

    value_inputs: Array = array("slot", points_to="input", blank=NOWHERE)
    recent_inputs: Array = array("field", points_to="input", blank=NOWHERE)
    level_inputs: Array = array("lane", points_to="input", blank=NOWHERE)
    first_bins: Array = array("lane", points_to="input", blank=NOWHERE)
    bins: Array = array("lane", dtype=np.int32, least=0)

    edges: Array = array("input")
    """Where a bin starts. A lane's first bin also takes all that is below."""
    levels: Array = array("input")
    """A number's level is like a z-score, but tames outliers. This is it at the edge."""
    level_slopes: Array = array("input")

    scores: Array = array("input", "class", merging=AVERAGED)
    links: Array = array("linked", "unit")
    outputs: Array = array("unit", "class", merging=AVERAGED)
    centres: Array = array("lane", is_limited=False)
    radii: Array = array("lane", least=0, is_limited=False)
    """At a vector's first lane, its usual distance from the centre. 0 if it has no slopes."""
    slopes: Array = array("class", "lane", merging=AVERAGED, is_limited=False)
    """Of the vectors' linear scores."""


class Seeds(Part):
    """Hashes of the features' names, so that nothing depends on the order they were met in."""

    name = "seeds"
    prefix = "seeds."

    lanes: Array = array("lane", dtype=np.int64, is_derived=True)
    fields: Array = array("field", dtype=np.int64, is_derived=True)


class Work:
    """The terms and inputs of the row at hand, of up to this many cells."""

    def __init__(self, room: Lengths, cells: int) -> None:
        width = whole_quads(room["class"])
        terms = min(cells, room["lane"] + room["slot"])
        self.evidence = for_quads(terms, width)
        self.trusts = np.zeros(terms)
        self.term_owners = np.zeros(terms, np.int32)
        self.inputs = np.zeros(2 * terms + 1, INPUT)
        self.input_owners = np.zeros(2 * terms + 1, np.int32)
        self.used = np.zeros(2, np.int64)  # How many terms, and how many inputs.
        self.priors = for_quads(width)
        self.shares = for_quads(2, width)
        self.sums = for_quads(width)
        self.densities = for_quads(room["class"], 4)
        self.numbers = for_quads(4)
        self.centred = np.zeros(room["lane"])
        self.hidden = for_quads(room["unit"])
        self.tallies = np.zeros((3, room["class"]))


STORED_PARTS = Sample, Trail, Window, Weights
PARTS = *STORED_PARTS, Seeds
STORED = {name: each for part in STORED_PARTS for name, each in part.stored().items()}

LEAST_INPUT_BYTES = {("lane",): 48, ("lane", "class"): 16}
"""Each number has a level and one bin, or a vector's slopes, even beyond the reserved bytes."""
