import json
import os
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamnb import InvalidSnapshot, NaiveBayes
from streamnb.model import container
from tests.rows import FIXTURES, learned, mixed_rows

OPTIONS = [
    {},
    {"weighted": True, "half_life": 30},
    {"text_model": "bernoulli", "costs": {"a": {"b": 3}}},
]


@pytest.mark.parametrize("options", OPTIONS)
def test_a_loaded_model_predicts_and_learns_on_identically(options, tmp_path):
    rows = mixed_rows(300, classes=["a", 2, True, 0.5])
    learned(rows[:150], **options).save(tmp_path / "model.snb")
    loaded, whole = NaiveBayes.load(tmp_path / "model.snb"), learned(rows[:150], **options)
    for x, y in rows[150:]:
        assert list(loaded.predict_proba_one(x).items()) == list(whole.predict_proba_one(x).items())
        loaded.learn_one(x, y)
        whole.learn_one(x, y)
    assert loaded.to_bytes() == whole.to_bytes()


@pytest.mark.parametrize("name", ["plain", "weighted", "bernoulli", "checkpoint"])
@pytest.mark.parametrize("number", [1, 2, 3])
def test_each_format_still_opens(number, name):
    expected = json.loads((FIXTURES / f"format-{number}.json").read_text(encoding="utf-8"))
    model = NaiveBayes.load(FIXTURES / f"format-{number}-{name}.snb")
    was_restated = name == "weighted" and number < 3
    tolerance = {"abs": 0.02} if was_restated else {"rel": 1e-9}
    assert model.predict_proba_one(expected["row"]) == pytest.approx(expected[name], **tolerance)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-1], "truncated"),
        (lambda data: data[:5], "truncated"),
        (lambda data: data[:100] + b"?" + data[101:], "altered"),
        (lambda data: data + b"\n", "altered"),
        (lambda data: data[:8] + b"\4" + data[9:], "newer format 4"),
        (lambda data: pickle.dumps({"a": 1}), "not a streamnb snapshot"),
        (lambda data: b"", "not a streamnb snapshot"),
    ],
)
def test_a_damaged_file_is_refused_with_what_is_wrong(damage, message):
    with pytest.raises(InvalidSnapshot, match=message):
        NaiveBayes.from_bytes(damage(learned(mixed_rows(5)).to_bytes()))


@given(st.data())
def test_no_damage_to_a_file_goes_unnoticed(data):
    whole = learned(mixed_rows(5)).to_bytes()
    start = data.draw(st.integers(0, len(whole) - 1))
    damaged = (
        whole[:start]
        + data.draw(st.binary(max_size=8))
        + whole[start + data.draw(st.integers(0, 8)) :]
    )
    if damaged != whole:
        with pytest.raises(InvalidSnapshot):
            NaiveBayes.from_bytes(damaged)


@pytest.mark.parametrize("options", OPTIONS)
def test_wrong_contents_under_a_right_checksum_never_reach_a_kernel(options):
    header, arrays = learned(mixed_rows(50), **options).to_contents()
    refused = set()
    for name, array in arrays.items():
        for change in (
            array[1:],
            np.full(array.shape, -9).astype(array.dtype) if array.itemsize > 1 else array[2:],
            np.full_like(array, 2**30 if array.itemsize > 1 else 255),
        ):
            try:
                model = NaiveBayes.from_bytes(container.pack(header, arrays | {name: change}))
            except InvalidSnapshot:
                refused.add(name)
                continue
            for x, y in mixed_rows(30):
                model.learn_one(x, y)
                assert model.predict_proba_one(x).keys() <= set("abc")
    # Any inputs may be linked, so links have no wrong length.
    assert refused >= {name for name, array in arrays.items() if array.size} - {"weights.links"}


def test_a_failed_save_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "model.snb"
    learned(mixed_rows(5)).save(path)
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*model\.snb"):
        learned(mixed_rows(9)).save(path)
    assert (list(tmp_path.iterdir()), NaiveBayes.load(path).learned) == ([path], 5)
