"""Which class takes the next step, so that steps see the classes in their long-run shares.

Counts do not care about order, but gradient steps do: a run of one label teaches that every row
has it. So a class whose steps are ahead of its share has its rows *held*, until rows of the other
classes have come or have been *replayed* from those that are kept.
"""

from streamnb.model.kernels.layout import KEPT_ROWS, Array, Record
from streamnb.model.kernels.native.jit import inlined

NOBODY = -1

_LEAD = 10.0  # Steps by which a class may be ahead or behind.
_SLACK = 0.75  # Shares stray by nature. This much is let go, until some class nears the lead.
_FEW_HELD, _LONG_BACKLOG = 32, 48
_REPLAYS_PER_ROW = 32.0  # Or a class that has stopped coming would be learned by heart.
_ROWS_TO_TRUST = 50.0


@inlined
def takes_part(of_class: Record) -> bool:
    """A class with nothing to step on sits out, and is not waited for."""
    return bool(of_class.replays > 0 or of_class.held > 0)


@inlined
def note_arrival(of_class: Record, scale: float) -> bool:
    """Gives True if the row must be held."""
    of_class.arrivals += scale
    of_class.met += 1
    of_class.replays = min(of_class.replays + _REPLAYS_PER_ROW, _REPLAYS_PER_ROW * KEPT_ROWS)
    return bool(of_class.held > 0 or of_class.ahead >= _LEAD)


@inlined
def note_step(classes: Array, label: int) -> None:
    total, lead = 0.0, 0.0
    for of_class in classes:
        total += of_class.arrivals * takes_part(of_class)
        lead = max(lead, of_class.ahead)
    classes[label].ahead += 1
    for of_class in classes:
        share = of_class.arrivals * takes_part(of_class) * (1 / total if total else 0.0)
        ahead = of_class.ahead - share
        slack = _SLACK * share * (1 - share) if lead < _LEAD - 2 else 0.0
        of_class.ahead = ahead - min(max(ahead, -slack), slack)


@inlined
def trust(classes: Array, rows: Array) -> float:
    """Below 1 while steps have met few of some class's rows, as after a switch or a merge."""
    least = 1.0
    for c in range(len(classes)):
        if classes[c].met < _ROWS_TO_TRUST and classes[c].met < rows[c] and takes_part(classes[c]):
            least = min(least, classes[c].met / min(rows[c], _ROWS_TO_TRUST))
    return least * least


@inlined
def _is_mostly_held(of_class: Record, scale: float) -> bool:
    return bool(of_class.held >= min(of_class.arrivals / scale / 2, of_class.count))


@inlined
def next_row(of_class: Record, scale: float, lot: int) -> int:
    """The age of the row that the class steps on now: its oldest held one, or else any."""
    if not of_class.held:
        of_class.replays -= 1
        return int((lot & (2**62 - 1)) % max(of_class.count, 1))
    if not _is_mostly_held(of_class, scale):
        # Rows are stepped on as fast as they come, so a backlog would delay them for ever.
        of_class.held -= of_class.held // _LONG_BACKLOG
    of_class.held -= 1
    return int(of_class.count - of_class.held - 1)


@inlined
def next_class(classes: Array, scale: float, must_step: bool) -> int:
    """One with held rows that is no longer ahead, or else the one furthest behind, or NOBODY.

    A long burst of a class that is well known causes no replays. Its rows wait for the others'.
    """
    first, last, held = NOBODY, NOBODY, 0
    for c in range(len(classes)):
        of_class = classes[c]
        held += of_class.held
        must_step |= of_class.held > 0 and _is_mostly_held(of_class, scale)
        if of_class.held and (first == NOBODY or of_class.ahead < classes[first].ahead):
            first = c
        if takes_part(of_class) and (last == NOBODY or of_class.ahead < classes[last].ahead):
            last = c
    if first != NOBODY and classes[first].ahead < _LEAD:
        return first
    if last == NOBODY or must_step or 0 < held <= _FEW_HELD:
        return last
    return last if not held and classes[last].ahead <= -_LEAD else NOBODY
