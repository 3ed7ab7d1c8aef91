"""Each class's likelihood, held as factor * exp(log), because a logarithm costs ten products."""

import math
from typing import Any, NamedTuple

from streamnb.model.kernels.elementary import exp
from streamnb.native.arrays import Array
from streamnb.native.jit import inlined, kernel
from streamnb.native.memory import part
from streamnb.native.simd import Numbers, across, every, filled, four, largest, spread

_SMALL = 1e-60
_LARGE = 1e60


class Likelihoods(NamedTuple):
    """Both have room behind them to fill their last quad."""

    logs: Array
    factors: Array


@inlined
def likelihoods_at(state: Any, first: int, classes: int) -> Likelihoods:
    """Two rows of the scratch: 0 and 1 for the row's result, or 2 and 3 to spare."""
    rows = state.scratch.likelihoods
    return Likelihoods(part(rows[first], 0, classes), part(rows[first + 1], 0, classes))


@kernel
def take_logs(each: Likelihoods) -> None:
    """Move each factor into its log."""
    for c in range(len(each.logs)):
        each.logs[c] += math.log(each.factors[c])
        each.factors[c] = 1.0


@inlined
def in_range(factors: Numbers) -> bool:
    """Whether a few more products could neither overflow nor underflow."""
    return bool(every((factors > _SMALL) & (factors < _LARGE)))


@inlined
def keep_in_range(each: Likelihoods) -> None:
    """Take logs if any factor is getting too large or too small."""
    all_fit = True
    for c in range(0, len(each.factors), 4):
        all_fit &= in_range(filled(each.factors, c, 1.0))
    if not all_fit:
        take_logs(each)


@inlined
def even_out(each: Likelihoods) -> None:
    """Fill the last quad with impossible classes, and shift the logs so that the largest is 0."""
    peak = largest(each.logs)  # Unshifted, exp() underflows on long texts.
    for c in range(0, len(each.logs), 4):
        each.logs[four(c)] = filled(each.logs, c, -math.inf) - peak
        each.factors[four(c)] = filled(each.factors, c, 1.0)


@inlined
def multiply_out(each: Likelihoods) -> None:
    """Leave the likelihoods in the factors. Those of many rows may lie end to end."""
    for c in range(0, len(each.logs), 4):
        each.factors[four(c)] *= exp(each.logs[four(c)])


@inlined
def divide(likelihoods: Array, proba: Array) -> None:
    """Writes whole quads."""
    sums = spread(0.0)
    for c in range(0, len(likelihoods), 4):
        sums += likelihoods[four(c)]
    for c in range(0, len(likelihoods), 4):
        proba[four(c)] = likelihoods[four(c)] / across(sums)
