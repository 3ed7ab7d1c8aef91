"""A row's probabilities and answer."""

import math

from streamnb.model.kernels.deciding import decide
from streamnb.model.kernels.layout import COMPLEMENT, JOINT, Scores
from streamnb.model.kernels.likelihoods import (
    Likelihoods,
    divide,
    even_out,
    multiply_out,
    take_logs,
)
from streamnb.model.kernels.loading import LoadedRow, knows_anything
from streamnb.model.kernels.state import State
from streamnb.model.values import ABSTAINED, NO_ANSWER
from streamnb.native.arrays import Array, Record
from streamnb.native.jit import inlined
from streamnb.native.memory import part
from streamnb.native.simd import four, largest, summed, where


@inlined
def set_priors(state: State, s: Record, each: Likelihoods) -> bool:
    """Gives False if no class has any weight."""
    mass = summed(part(state.classes.weights, 0, len(each.logs)))
    for c in range(0, len(each.logs), 4):
        j = four(c)
        weights = state.classes.weights[four(c)]
        each.logs[j] = 0.0
        if s.fixed_priors or s.text_model == COMPLEMENT:
            each.factors[j] = where(
                weights > 0, where(s.fixed_priors > 0, state.classes.priors[j], 1.0), 0.0
            )
        else:
            each.factors[j] = weights / mass
    return mass > 0


@inlined
def answer(state: State, s: Record, likelihoods: Array, proba: Array) -> int:
    """Fill in the probabilities, which for classes that are yet to come are 0, and decide."""
    divide(likelihoods, proba)
    for c in range(len(likelihoods), len(proba)):
        proba[c] = 0.0
    known = part(proba, 0, len(likelihoods))
    return decide(known, state.classes.weights, state.classes.costs, s.min_confidence)


@inlined
def start_scores(state: State, s: Record, each: Likelihoods, out: Scores) -> bool:
    """Start from the priors. Gives False, and no answer, if no class has any weight."""
    out.choices[s.row] = NO_ANSWER
    if set_priors(state, s, each):
        return True
    out.values[s.row].fill(0.0)
    return False


@inlined
def finish_scores(
    state: State,
    s: Record,
    row: LoadedRow,
    each: Likelihoods,
    shared_log: float,
    steps: int,
    out: Scores,
) -> None:
    """Write the row's log scores, or else its probabilities and its answer."""
    result = out.values[s.row]
    if steps & JOINT:
        take_logs(each)
        for c in range(len(result)):
            result[c] = each.logs[c] + shared_log if c < s.classes else 0.0
        return
    if largest(each.logs) == -math.inf:  # Every class is ruled out, which leaves the prior.
        set_priors(state, s, each)
    even_out(each)
    multiply_out(each)
    out.choices[s.row] = answer(state, s, each.factors, result)
    if s.min_confidence and not knows_anything(s, row):  # A common class is likely by itself.
        out.choices[s.row] = ABSTAINED
