"""Running every kernel once before any request can wait for its compilation."""

import functools

import pyarrow as pa

from streamnb.config import ModelConfig
from streamnb.fold.state import FoldState
from streamnb.service.replies import batch_reply
from streamnb.wire.batches import request_parts


@functools.cache
def warm_up() -> None:
    """Compile the kernels, or load them from the cache, by using a tiny model of each sort."""
    row = {
        "number": 1.0,
        "category": "a category",
        "text": "a few words of text",
        "time": "2026-01-01",
    }
    table = pa.Table.from_pylist([row])
    for settings in ({}, {"text_model": "bernoulli"}, {"weighted": True}):
        state = FoldState.new(ModelConfig.checked(settings), origin=1)
        state.trainer.learn_many([b""], table, ["yes"])
        state.model.learn_many([row] * 200, ["no"] * 200)
        state.model.learn_many([row] * 20, ["yes"] * 20)
        state.model.refit()
        state.model.explain_one(row)
        state.model.unlearn_one(row, "no")
    for _, data, _ in request_parts(table):
        batch_reply(state, {b"arrow": data})
    state.summary()
    # Loading, the first half of a change of half-life, and relabelling.
    copy = FoldState.from_contents(state.to_contents())
    copy.model.clone({"half_life": 10}, include_attributes=True)
    copy.model.clone({"features": {"number": "ignore"}}, include_attributes=True)
    copy.model.relabel({"yes": "no"})
