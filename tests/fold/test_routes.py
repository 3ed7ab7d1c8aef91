"""A row means the same by every route, and a late label survives a change in the model."""

import io
import json

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamnb import InvalidRow, NaiveBayes
from streamnb.config import ModelConfig
from streamnb.evaluate.backtest import Trial, backtest
from streamnb.files.dataset import Dataset
from streamnb.files.reading import Reading
from streamnb.fold.apply import fold
from streamnb.fold.state import FoldState
from streamnb.wire.arrow import read_table
from streamnb.wire.batches import event_parts
from streamnb.wire.encoding import dumps
from streamnb.wire.messages import read_event
from tests.rows import assert_same_bits, assert_same_statistics, learned, split

_card = st.fixed_dictionaries(
    {"brand": st.sampled_from(["visa", "mc"])}, optional={"bin": st.sampled_from([4242, 5555])}
)
_rows = st.fixed_dictionaries(
    {"amount": st.sampled_from(["12.50", "$1,200.00", "7"])},
    optional={
        "merchant_id": st.sampled_from([596, 7]),
        "score": st.floats(-9, 9),
        "vip": st.sampled_from(["TRUE", "False", "true"]),
        "created": st.sampled_from(["2027-01-02T23:30:00-08:00", "2027-01-04"]),
        "paid_at": st.integers(1_700_000_000, 1_800_000_000),
        "message": st.sampled_from(["please refund my Größe", "อาหารอร่อยมากและบริการดี"]),
        "card": _card,
    },
)


def folded(*entries, state=None):
    state = state or FoldState.new(ModelConfig(), origin=1)
    start = state.progress.entries + 1
    fold(state, [(b"%d-0" % i, list(flat)) for i, flat in enumerate(entries, start)])
    return state


@given(st.lists(st.tuples(_rows, st.sampled_from("ab")), min_size=1, max_size=12))
def test_a_row_gives_the_same_model_by_every_route(tmp_path_factory, rows):
    (X, y) = split(rows)
    expected = learned(rows)
    flat = pd.json_normalize(X)
    structs = pa.Table.from_struct_array(pa.array(X))
    for batch in (pd.DataFrame(X), flat, structs):
        model = NaiveBayes()
        model.learn_many(batch, y)
        assert_same_bits(model, expected)
        parts = [(kind.encode(), data) for kind, data, _ in event_parts(batch, y)]
        assert_same_bits(folded(*parts).model, expected)
    events = [(b"json", dumps({"features": x, "label": label})) for x, label in rows]
    assert_same_bits(folded(*events).model, expected)
    path = tmp_path_factory.mktemp("routes") / "rows"
    objects = [x | {"y": label} for x, label in rows]
    files = [
        flat.assign(y=y).to_csv(index=False),
        json.dumps(objects),
        "\n".join(map(json.dumps, objects)),
    ]
    for content in [*map(str.encode, files), flat.assign(y=y).to_parquet()]:
        path.write_bytes(content)
        with Dataset(path, Reading("y")) as dataset:
            backtest(dataset, [run := Trial(ModelConfig())])
        assert_same_bits(run.model, expected)


def test_polars_own_arrow_stream_is_a_batch_but_may_not_inflate():
    frame = pl.DataFrame({"y": ["a", "b"], "w": [None, None], "s": ["x", "more than twelve bytes"]})
    frame.write_ipc_stream(stream := io.BytesIO())
    assert b"string_view" in str(pa.ipc.open_stream(stream.getvalue()).schema).encode()
    model = folded((b"arrow", stream.getvalue())).model
    assert model.describe().counts("s")["x"] == {"a": 1}
    views = pa.array(["x" * 5000], pa.string_view())
    repeated = pa.Array.from_buffers(
        views.type,
        100,
        [None, pa.py_buffer(views.buffers()[1][:16].to_pybytes() * 100), views.buffers()[2]],
    )
    with pa.ipc.new_stream(stream := io.BytesIO(), pa.schema({"s": views.type})) as writer:
        writer.write_batch(pa.record_batch({"s": repeated}))
    with pytest.raises(InvalidRow, match="batch_bytes"):
        read_table(stream.getvalue(), 1000, 100_000)


@pytest.mark.parametrize("depth", [150, 250, 900, 990])
def test_how_deep_an_event_may_be_does_not_depend_on_the_stack(depth):
    def is_read(frames):
        if frames:
            return is_read(frames - 1)
        try:
            return bool(
                read_event(b'{"label":1,"features":' + b'{"a":' * depth + b"1" + b"}" * (depth + 1))
            )
        except InvalidRow:
            return False

    assert is_read(0) == is_read(700) == (depth < 200)


def late(features, label, *history):
    prediction = b'{"label":null,"proba":{}}\n' + dumps(features)
    return (
        b"late",
        b"t",
        b"label",
        dumps(label),
        b"prediction",
        prediction,
        b"history",
        b"".join(history),
    )


@pytest.mark.parametrize("limits", [{}, {"features": 2}, {"model_bytes": 1024}])
def test_a_late_label_is_learned_and_corrected_without_what_no_longer_fits(limits):
    first = {"card": {"score": 1.5, "brand": "mc"}}
    features = {"card": {"score": "high", "brand": "visa"}, "prices": [0.5]}
    features |= {f"n{i}": 1.5 for i in range(20 if limits else 0)}
    state = FoldState.new(
        ModelConfig.checked({"limits": limits, "features": {"card.score": "continuous"}}), origin=1
    )
    folded((b"json", dumps({"features": first, "label": "a"})), late(features, "a"), state=state)
    assert state.summary()["left_out"].items() >= {"card.score": 1, "prices": 1}.items()
    folded(late(features, "b", b'2-0 "a"\n'), state=state)
    assert state.dead_letters == []
    assert_same_statistics(state.model, learned([(first, "a"), ({"card.brand": "visa"}, "b")]))
    assert FoldState.from_contents(state.to_contents()).summary() == state.summary()
