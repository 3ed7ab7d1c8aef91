"""What a statistic supplies, and running one step of several statistics in turn."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from streamnb.model.kernels.likelihoods import Likelihoods
from streamnb.model.kernels.loading import LoadedRow
from streamnb.model.kernels.parts import Part
from streamnb.model.options import Options
from streamnb.native.arrays import Record
from streamnb.native.jit import inlined

if TYPE_CHECKING:
    from streamnb.model.kernels.state import State

NO_OBJECTION, NO_SUCH_CLASS, NO_SUCH_NUMBER, NO_SUCH_VALUE = range(4)
"""Why a row cannot have been learned."""


class Statistic(NamedTuple):
    """A part of the model that counts rows, with its compiled steps.

    Each step takes the state and its scalars first. A weight is as it is stored, which under a
    half-life is more than it was given as.
    """

    part: type[Part]
    is_used: Callable[[Options], bool]
    """An unused one's arrays are empty, and its steps must then do nothing."""
    learn: Callable[[State, Record, LoadedRow, float], None]
    score: Callable[[State, Record, LoadedRow, Likelihoods], float]
    """Multiplies the row's likelihoods in, but for a log that all classes share, which it gives."""
    explain: Callable[[State, Record, LoadedRow], None]
    """Writes the same, as logs, to each owner's row of `scratch.contributions`."""
    object_to: Callable[[State, Record, LoadedRow, float], tuple[int, int]]
    """Why the row cannot have been learned, and the lane or field that shows it."""
    unlearn: Callable[[State, Record, LoadedRow, float], None]
    fade: Callable[[State, Record, float, float], None]
    """Multiplies all weights by a factor, and drops what is left below a floor."""


def in_turn(steps: Sequence[Callable[..., None]]) -> Any:
    """One step that takes all of these."""
    if len(steps) == 1:
        return steps[0]
    earlier = in_turn(steps[:-1])
    last = steps[-1]

    @inlined
    def all_steps(*arguments: Any) -> None:
        earlier(*arguments)
        last(*arguments)

    return all_steps


def added_up(steps: Sequence[Callable[..., float]]) -> Any:
    """One step that takes all of these, and gives the sum of their results."""
    if len(steps) == 1:
        return steps[0]
    earlier = added_up(steps[:-1])
    last = steps[-1]

    @inlined
    def all_steps(*arguments: Any) -> float:
        return float(earlier(*arguments) + last(*arguments))

    return all_steps


def first_objection(steps: Sequence[Callable[..., tuple[int, int]]]) -> Any:
    """One step that takes these until one objects."""
    if len(steps) == 1:
        return steps[0]
    earlier = first_objection(steps[:-1])
    last = steps[-1]

    @inlined
    def all_steps(*arguments: Any) -> tuple[int, int]:
        objection, place = earlier(*arguments)
        if objection != NO_OBJECTION:
            return objection, place
        return last(*arguments)

    return all_steps
