"""The fold, called directly."""

import json

from hypothesis import given
from hypothesis import strategies as st

from streamnb.config import ModelConfig
from streamnb.fold.apply import fold
from streamnb.fold.provenance import Provenance
from streamnb.fold.state import FoldState
from streamnb.model import container
from tests.rows import FIXTURES, assert_same_bits, features, learned


def event(x, y, **more):
    return [b"json", json.dumps({"features": x, "label": y, **more}).encode()]


def numbered(entries):
    return [(b"1-%d" % i, entry) for i, entry in enumerate(entries, 1)]


def folded(entries, **settings):
    fold(state := FoldState.new(ModelConfig.checked(settings), origin=1), numbered(entries))
    return state


ENTRIES = st.one_of(
    st.builds(
        event,
        features | st.just({"x": [1]}),
        st.sampled_from("abc"),
        id=st.sampled_from([None, 1, 2, 3]),
        weight=st.sampled_from([1, 1, 0, 2.5]),
    ),
    st.sampled_from(
        [
            [b"reset", b""],
            [b"declare", b'{"note": "text"}'],
            [b"relabel", b'{"a": "b", "c": null}'],
            [b"unknown", b""],
        ]
    ),
)


@given(st.lists(ENTRIES, max_size=40), st.booleans())
def test_the_state_does_not_depend_on_batches_checkpoints_or_requests(entries, weighted):
    settings = {"weighted": weighted, "limits": {"id_window": 2}}
    whole = folded(entries, **settings)
    state = folded([], **settings)
    letters = []
    for entry in numbered(entries):
        fold(state, [entry])
        letters += state.dead_letters
        state = FoldState.from_contents(state.to_contents())
        state.model.predict_one({"never": "seen"})
    assert (state.summary(), letters) == (whole.summary(), whole.dead_letters)
    assert_same_bits(state.model, whole.model)


def test_an_id_is_used_up_only_by_an_event_that_is_accepted():
    entries = [event({"x": x}, "a", id=id) for x, id in [(1, 1), (1e200, 2), (2, 2), (3, 2)]]
    state = folded(entries)
    assert_same_bits(state.model, learned([({"x": 1}, "a"), ({"x": 2}, "a")]))
    assert [state.summary()[name] for name in ("rejected", "duplicates")] == [1, 1]
    assert [letter.source for letter in state.dead_letters] == [b"1-2"]


def test_a_format_1_checkpoint_opens_whole():
    header, arrays = container.unpack((FIXTURES / "format-1-checkpoint.snb").read_bytes())
    again, arrays_again = FoldState.from_contents((header, arrays)).to_contents()
    for name in again["worker"]["books"].keys() - header["worker"]["books"].keys():
        assert again["worker"]["books"].pop(name) == []
    assert again["worker"].pop("left_out") == {}
    assert again["worker"]["config"]["late_labels"].pop("max_bytes") is None
    for settings in (again["worker"]["config"], again["model"]["options"]):
        assert (settings.pop("date_order"), settings.pop("subwords")) == (None, False)
    assert json.loads(json.dumps(again)) == header
    provenances = (Provenance.from_bytes(each.pop("provenance")) for each in (arrays, arrays_again))
    assert next(provenances) == next(provenances)
    assert not arrays_again["metrics.recent_proba"].any()
    del arrays["metrics.recent_proba"]
    for name, array in arrays.items():
        assert (arrays_again[name] == array).all(), name
    figures = FoldState.from_contents(
        container.unpack((FIXTURES / "format-1-checkpoint.snb").read_bytes())
    ).summary()
    overall, recent = figures["metrics"].values()  # It has so few rows that all are recent.
    assert (overall["confusion"], overall["accuracy"]) == (recent["confusion"], recent["accuracy"])
    assert overall["classes"]["a"] == recent["classes"]["a"]


def test_a_format_2_checkpoint_opens():
    state = FoldState.from_contents(
        container.unpack((FIXTURES / "format-2-checkpoint.snb").read_bytes())
    )
    assert state.summary()["metrics"]["overall"]["classes"].keys() == {"z", "b", "c"}
