"""Taking one row back out of the model."""

from streamnb.model.kernels.fading import scale_at
from streamnb.model.kernels.loading import read_record
from streamnb.model.kernels.state import State
from streamnb.model.kernels.statistics.all import STATISTICS
from streamnb.model.kernels.statistics.counts import has_less, without
from streamnb.model.kernels.statistics.steps import (
    NO_OBJECTION,
    NO_SUCH_CLASS,
    first_objection,
    in_turn,
)
from streamnb.model.kernels.weighted import sampling, shares, trail
from streamnb.model.kernels.weighted.hashing import fingerprint_of
from streamnb.native.jit import entry
from streamnb.native.memory import address_of

_object_to = first_objection([each.object_to for each in STATISTICS])
_unlearn = in_turn([each.unlearn for each in STATISTICS])


@entry
def unlearn(state: State, record: bytes, age: int) -> tuple[int, int]:
    """Subtract a row that was learned `age` rows ago.

    If it cannot have been, this changes nothing, and gives why and the lane or field that shows it.
    """
    s = state.scalars[0]
    classes = state.classes
    row = read_record(state, address_of(record))
    w = row.weight * scale_at(s, s.clock - age)
    if not s.half_life:  # Fading drops values, so there a missing one proves nothing.
        if has_less(classes.weights[row.label], w):
            return NO_SUCH_CLASS, 0
        objection, place = _object_to(state, s, row, w)
        if objection != NO_OBJECTION:
            return objection, place
    s.moments_version += 1
    s.unlearned += 1
    classes.rows[row.label] = without(classes.rows[row.label], 1.0)
    if s.weighted:  # First, while the row's values still have their slots.
        fingerprint = fingerprint_of(state, row)
        sampling.withdraw(state.sample, s, row.label, fingerprint, w / row.weight)
        trail.forget_ids(state.trail, row.label, fingerprint)
        shares.forget_label(state, s, row.label, fingerprint)
    classes.weights[row.label] = without(classes.weights[row.label], w)
    _unlearn(state, s, row, w)
    return NO_OBJECTION, 0
