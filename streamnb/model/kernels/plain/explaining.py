"""The plain model's terms one by one, for explanations."""

import math

from streamnb.model.kernels.counting import event_model, set_factors
from streamnb.model.kernels.layout import BERNOULLI, FIRST_NUMBER, PRIOR
from streamnb.model.kernels.loading import assign_owners, read_record
from streamnb.model.kernels.plain.bernoulli import add_absences
from streamnb.model.kernels.plain.gaussian import add_gaussian
from streamnb.model.kernels.scoring import set_priors, vectors_at
from streamnb.model.kernels.state import State
from streamnb.native.jit import entry
from streamnb.native.memory import address_of


@entry
def list_terms(state: State, record: bytes) -> None:
    """Fill `scratch.contributions` for the row just scored."""
    s, contributions = state.scalars[0], state.scratch.contributions
    row, priors = read_record(state, address_of(record)), vectors_at(state, 0, s.classes)
    assign_owners(contributions, row, s.classes)
    set_priors(state, s, priors)
    for c in range(s.classes):
        contributions[PRIOR, c] = math.log(priors.factors[c])
    for i in range(len(row.lanes)):
        logs = contributions[FIRST_NUMBER + i, : s.classes]
        add_gaussian(state.gaussians.curves, row.lanes[i], row.numbers[i], logs)
    factors = priors.factors
    for span in row.spans:
        binary = event_model(state, s, span.field) == BERNOULLI
        if binary:
            add_absences(state, s, span.field, contributions[span.owner, : s.classes])
        for cell in row.cells[span.first : span.stop]:
            if cell.slot >= 0:
                set_factors(state, s, span.field, cell.slot, factors)
                for c in range(s.classes):
                    contributions[cell.owner, c] = math.log(factors[c]) * (
                        1.0 if binary else cell.count
                    )
