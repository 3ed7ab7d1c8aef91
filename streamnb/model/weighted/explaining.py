"""Splitting the weighted score of the row just scored among the row's parts."""

import numpy as np

from streamnb.model.kernels.layout import PRIOR
from streamnb.model.kernels.state import State
from streamnb.native.arrays import Array


def contributions(state: State, owners: int) -> Array:
    """What each owner adds to each class's score.

    Around the row the hidden layer is linear, so it too splits exactly: each input gets what it
    sends through the units that are active.
    """
    work = state.work
    weights = state.weights
    classes = state.scalars["classes"][0]
    terms, used = work.used
    inputs = work.inputs["input"][:used]
    amounts = work.inputs["x"][:used, None]
    scores = weights.scores[inputs, :classes]
    is_linked = inputs < len(weights.links)
    active_outputs = weights.outputs[:, :classes] * (work.hidden > 0)[:, None]
    scores[is_linked] += weights.links[inputs[is_linked]] @ active_outputs
    result = np.zeros((owners, classes))
    evidence = work.evidence[:terms, :classes]
    np.add.at(result, work.term_owners[:terms], work.trusts[:terms, None] * evidence)
    np.add.at(result, work.input_owners[:used], amounts * scores)
    result *= np.exp(weights.log_sharpness[0])
    result[PRIOR] += work.priors[:classes]
    return result


def recent_count(state: State, slot: int) -> float:
    """How often a value has been in rare rows lately."""
    return float(state.trail.sums[slot] / state.trail.unit[0])
