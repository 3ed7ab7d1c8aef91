"""What a fit works on: the drawn rows as terms and inputs, and the weights in the making."""

import numpy as np

from streamnb.model.kernels.parts import NOWHERE, Part, array
from streamnb.model.kernels.weighted.parts import INPUT
from streamnb.native.arrays import Array, record

GAUSSIAN, COARSE, FINE = range(3)
TERMS_PER_NUMBER = 3
"""In a fit, the counts of a number's coarse and fine bin are evidence too."""

TERM = np.dtype(
    [("evidence", "u4"), ("trust", "u4"), ("x", "f4"), ("start", "f4"), ("own", "f4")], align=True
)
"""Its row of `Design.evidence` and of `Design.trusts`, how much of it the row has, its starting
weight, and what its evidence for the row's class changes by without the row's own counts."""

CODED = record(floats="low step", integers="lane length start evidence")
"""A drawn row's vector: where its codes start, and its row of `Design.evidence`."""

RATES = record(floats="trust sharpness output output_decay link link_size cooling slope")
"""Step sizes, but for each input's own. `link_size` bounds the links that a fit starts with, and
`cooling` is the last share of the steps, over which they shrink."""
SQUARES = record(floats="sharpness output")
"""AdaGrad's sums of squared slopes."""


class Design(Part):
    """The arrays of one fit. Its "class" axis is filled up to whole quads."""

    entries: Array = array("row", dtype=np.int64)
    """Of the sample."""
    draws: Array = array("row")
    """How often each is expected to come up in one pass."""
    labels: Array = array("row", dtype=np.int32)
    term_ends: Array = array("row", dtype=np.int32)
    input_ends: Array = array("row", dtype=np.int32)
    terms: Array = array("term", dtype=TERM)
    inputs: Array = array("visit", dtype=INPUT)

    vector_ends: Array = array("row", dtype=np.int32)
    vectors: Array = array("vector", dtype=CODED)
    codes: Array = array(0, dtype=np.uint8)
    """The sample's own."""
    centred: Array = array("lane")
    """The vectors of the row at hand."""
    offsets: Array = array("class")
    """The log of each class's draws, which stands in for the prior."""
    priors: Array = array("class")
    evidence: Array = array("evidence", "class")
    """For each input that is a bin: its counts' evidence. Then the same for its Gaussian,
    each value's, and each vector's."""
    earlier_counts: Array = array("value")
    """For each of the sample's values that is an id: see `recency.earlier_counts`."""
    value_rows: Array = array("slot", dtype=np.int32, blank=NOWHERE)

    number_ends: Array = array("lane", dtype=np.int32)
    numbers: Array = array("number")
    """Lane by lane."""
    first_coarse_bins: Array = array("lane", dtype=np.int32)
    coarse_bins: Array = array("input", dtype=np.int32)
    """The one that each fine bin lies in."""
    bin_means: Array = array("input")
    bin_peaks: Array = array("input")
    """The largest log density at its mean."""
    tallies: Array = array("input", "class")
    tally_sums: Array = array("input")
    pooled: Array = array("lane", 2)

    trusts: Array = array("trust")
    """A field's, and then `TERMS_PER_NUMBER` for each lane."""
    least_trusts: Array = array("trust")
    trust_slopes: Array = array("trust")
    trust_squares: Array = array("trust")
    visits: Array = array("input")
    """In one pass."""
    input_rates: Array = array("input")
    input_decays: Array = array("input")
    input_squares: Array = array("input")
    slope_squares: Array = array("class")
    link_squares: Array = array("linked")
    link_seeds: Array = array("linked", dtype=np.int64)
    rates: Array = array(1, dtype=RATES)
    squares: Array = array(1, dtype=SQUARES)

    checks: Array = array("check", dtype=np.int64)
    """The rows that calibrate the fit."""
    check_weights: Array = array("class")
    """What makes each class's share of them its share of all rows."""
    term_halves: Array = array("check", "class")
    input_halves: Array = array("check", "class")
    gains: Array = array(2)
    biases: Array = array("class")
    bias_slopes: Array = array("class")
    bias_curves: Array = array("class")

    proba: Array = array("class")
    sums: Array = array("class")
    logs: Array = array("class")
    errors: Array = array("class")
    hidden: Array = array("unit")
    hidden_errors: Array = array("unit")
