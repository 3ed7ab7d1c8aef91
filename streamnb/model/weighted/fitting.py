"""What happens when a fit is due: the sample is thinned, and the weights are fitted afresh."""

import copy

import numpy as np

from streamnb.model.kernels.state import State
from streamnb.model.kernels.weighted.parts import Sample
from streamnb.model.weighted import recency, storing
from streamnb.model.weighted.thinning import thinned
from streamnb.model.weighted.training import trained

_FAINTEST = 1 / 8
"""Of a new row. Under a half-life, several older ones share an entry's place."""
_ENOUGH_OF_AWAITED = 0.75
_ENOUGH_ROWS = 50_000


def fitted(old: State, is_forced: bool) -> State:
    """A state with a new sample and new weights, which shares the old one's counts.

    Weights from elsewhere, as from an older release, stay until the sample can match them, unless
    the fit `is_forced`.
    """
    s = old.scalars[0]
    state = copy.copy(old)
    least_floor = _FAINTEST * s["scale"] if s["half_life"] else 0.0
    arrays = thinned(storing.live_sample(old), int(s["sample_bytes"]), least_floor, int(s["rows"]))
    arrays = recency.brought_up_to_date(state, arrays)
    arrays["sample.change"] = np.zeros(1)
    sample = Sample.around(arrays)
    is_ready = _is_ready(sample, s["scale"]) or (is_forced and len(sample.labels) > 0)
    if is_ready:
        arrays["sample.awaited"] = np.zeros_like(sample.awaited)
    storing.set_sample(state, arrays)
    if is_ready:
        storing.set_weights(state, trained(state, sample))
    return state


def _is_ready(sample: Sample, scale: float) -> bool:
    is_awaited = sample.awaited > 0
    # Enough rows will do too, or a class that has stopped coming would be awaited for ever.
    if not is_awaited.any() or sample.populations.sum() >= _ENOUGH_ROWS * scale:
        return True
    reached = np.minimum(sample.populations[is_awaited] / sample.awaited[is_awaited], 1)
    return bool(reached.mean() >= _ENOUGH_OF_AWAITED)
