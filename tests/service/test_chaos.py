import pytest

from tests.service import chaos

pytestmark = pytest.mark.usefixtures("start_server")


def test_no_fault_loses_or_doubles_an_event(tmp_path):
    assert chaos.run(tmp_path, faults=16, events=32_000, seed=1)["learned"] == 32_000


def test_the_chaos_test_fails_without_the_position_in_the_checkpoint(tmp_path):
    with pytest.raises(AssertionError, match="lost or doubled"):
        chaos.run(tmp_path, 16, 32_000, 1, "tests.service.forgetful_worker", archived=False)


def test_nor_does_resharding(tmp_path):
    assert (
        chaos.run(tmp_path, faults=10, events=16_000, seed=1, clustered=True)["learned"] == 16_000
    )
