"""A backtest's clock and a time feature read the same values alike."""

import datetime

import pytest

from streamnb.model import times

MOMENT = datetime.datetime(2026, 1, 31, 14, 5, tzinfo=datetime.UTC)
PARTS = MOMENT.hour, MOMENT.weekday()


@pytest.mark.parametrize("per_second", [1, 10**3, 10**6, 10**9])
def test_both_tell_the_unit_of_a_unix_time(per_second):
    number = MOMENT.timestamp() * per_second
    assert times.seconds_of(number) == MOMENT.timestamp()
    assert times.parts_of_unix_time(number) == PARTS


@pytest.mark.parametrize(
    "text", ["2026-01-31T14:05", "2026-01-31T14:05:00Z", "2026/01/31 14:05:00.000 UTC"]
)
def test_both_read_the_usual_spellings(text):
    assert times.seconds_of(text) == MOMENT.timestamp()
    assert times.parts_of_text(text.encode()) == PARTS
