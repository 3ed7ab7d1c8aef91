"""An id's *recent count*: how often it has lately been in rows outside the dominant class.

It fades on the clock of those rows alone, so it is the same however they mix with the others.
"""

from streamnb.model.kernels.loading import LoadedRow
from streamnb.model.kernels.parts import NOWHERE
from streamnb.model.kernels.state import State
from streamnb.model.kernels.weighted.parts import Trail
from streamnb.native.arrays import Record
from streamnb.native.jit import inlined, kernel
from streamnb.native.memory import part

HALF_LIFE = 256
_FEWEST_IDS = 64
_GROWTH = 2 ** (1 / HALF_LIFE)


@inlined
def holds_ids(field: Record) -> bool:
    """Whether a field has enough different values for recent counts."""
    return bool(field.distinct >= _FEWEST_IDS and not field.is_text)


@inlined
def recent_count(trail: Trail, slot: int) -> float:
    """How often a value has been in rare rows lately."""
    return float(trail.sums[slot] / trail.unit[0])


@kernel
def _remove(trail: Trail, start: int, stop: int, later_factor: float) -> None:
    """Take out some sightings, and multiply the weights of the later ones."""
    for slot in part(trail.slots, 0, trail.sightings[0]):
        if slot != NOWHERE:
            trail.sums[slot] = 0.0
    trail.sightings[0] -= stop - start
    trail.unit[0] *= later_factor
    for i in range(start, trail.sightings[0]):
        trail.slots[i] = trail.slots[i + stop - start]
        trail.fingerprints[i] = trail.fingerprints[i + stop - start]
        trail.weights[i] = trail.weights[i + stop - start] * later_factor
    for i in range(trail.sightings[0]):  # Afresh, so that loading gives the very same sums.
        if trail.slots[i] != NOWHERE:
            trail.sums[trail.slots[i]] += trail.weights[i]


@inlined
def note_ids(state: State, row: LoadedRow, fingerprint: int) -> None:
    """Add a learned row's ids to the trail, unless it is of the dominant class."""
    trail = state.trail
    if trail.dominant[0] == NOWHERE or trail.dominant[0] == row.label:
        return
    has_ticked = False
    for span in row.spans:
        if not holds_ids(state.vocabulary.fields[span.field]):
            continue
        for cell in part(row.cells, span.first, span.stop):
            if cell.slot < 0:
                continue
            if not has_ticked:
                trail.clock[0] += 1
                trail.unit[0] *= _GROWTH
                has_ticked = True
            if trail.sightings[0] == len(trail.slots):
                _remove(trail, 0, len(trail.slots) // 2, 1 / trail.unit[0])
            last = trail.sightings[0]
            trail.slots[last] = cell.slot
            trail.weights[last] = trail.unit[0]
            trail.fingerprints[last] = fingerprint
            trail.sums[cell.slot] += trail.unit[0]
            trail.sightings[0] += 1


@inlined
def forget_ids(trail: Trail, label: int, fingerprint: int) -> None:
    """Take a row out and turn the clock back, or wrong labels would have faded the right ones."""
    if trail.dominant[0] == label:
        return
    stop = trail.sightings[0]
    while stop and trail.fingerprints[stop - 1] != fingerprint:
        stop -= 1
    start = stop
    while start and trail.weights[start - 1] == trail.weights[stop - 1]:
        start -= 1
    if start < stop:
        trail.clock[0] = max(trail.clock[0] - 1, 0)
        _remove(trail, start, stop, 1 / _GROWTH)
