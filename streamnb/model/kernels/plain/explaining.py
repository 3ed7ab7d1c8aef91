"""The plain model's terms one by one, for explanations."""

import math

from streamnb.model.kernels.layout import PRIOR
from streamnb.model.kernels.likelihoods import likelihoods_at
from streamnb.model.kernels.loading import assign_owners, read_record
from streamnb.model.kernels.scoring import set_priors
from streamnb.model.kernels.state import State
from streamnb.model.kernels.statistics.all import STATISTICS
from streamnb.model.kernels.statistics.steps import in_turn
from streamnb.native.jit import entry
from streamnb.native.memory import address_of

_explain = in_turn([each.explain for each in STATISTICS])


@entry
def list_terms(state: State, record: bytes) -> None:
    """Fill `scratch.contributions` for the row just scored."""
    s = state.scalars[0]
    row = read_record(state, address_of(record))
    assign_owners(state.scratch.contributions, row, s.classes)
    priors = likelihoods_at(state, 0, s.classes)
    set_priors(state, s, priors)
    for c in range(s.classes):
        state.scratch.contributions[PRIOR, c] = math.log(priors.factors[c])
    _explain(state, s, row)
