"""Reading times: ISO 8601 text, and Unix times in any unit from seconds to nanoseconds.

A time feature needs the hour and the weekday, in the offset that the time was written in. Kernels
compile the two `parts_of` functions, so those work on bytes and call nothing. A backtest needs the
instant, to put rows and labels in order, and gets it from `seconds_of`.
"""

import datetime
import math
from collections.abc import Sequence
from typing import Any

PARTS = "hour", "weekday"
HOURS = tuple(map(str, range(24)))
WEEKDAYS = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"
NONE = -1
"""In place of an hour or a weekday that a value does not have."""

_TOO_MANY_SECONDS = 1e11
"""This is in the year 5138, so a Unix time as large must be in a finer unit."""
_FINER_UNIT = 1000
_TOO_MANY_NANOSECONDS = 1e20
_FIRST_COMPACT_DATE = 1900_00_00
_LAST_COMPACT_DATE = 2100_00_00
_WEEKDAY_OF_EPOCH = 3

_SHAPE = tuple(b"0000-00-00T00:00")
_IN_ENDINGS = tuple(b":.,+- ZzUTC")  # Beside digits, in the seconds and the offset.
_DAYS = 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31
_MONTH_SHIFTS = 6, 2, 1, 4, 6, 2, 4, 0, 3, 5, 1, 3
_ZERO, _DASH, _SLASH, _T, _SPACE = b"0-/T "
_DATE_LENGTH = 10
_LONGEST = 40


def parts_of_text(utf8: Sequence[int]) -> tuple[int, int]:
    """The hour and the weekday of ISO 8601 text, which may have / for - and a space for T.

    A date alone has NONE for its hour, and what is no time has NONE for both.
    """
    if len(utf8) != _DATE_LENGTH and not len(_SHAPE) <= len(utf8) <= _LONGEST:
        return NONE, NONE

    digits = 0  # All of them up to the minute, as one number: 202601311405.
    for i in range(len(utf8)):
        byte = utf8[i]
        is_digit = _ZERO <= byte <= _ZERO + 9
        if i >= len(_SHAPE):
            fits = is_digit or byte in _IN_ENDINGS
        elif _SHAPE[i] == _ZERO:
            fits = is_digit
            digits = 10 * digits + byte - _ZERO
        elif byte == _SLASH:
            fits = _SHAPE[i] == _DASH
        elif byte == _SPACE:
            fits = _SHAPE[i] == _T
        else:
            fits = _SHAPE[i] == byte
        if not fits:
            return NONE, NONE

    date = digits
    hour = NONE
    minute = 0
    if len(utf8) > _DATE_LENGTH:
        date = digits // 10_000
        hour = digits // 100 % 100
        minute = digits % 100
    year = date // 10_000
    month = date // 100 % 100
    day = date % 100

    has_leap_day = month == 2 and year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    if not (1 <= month <= 12 and 1 <= day <= _DAYS[month - 1] + has_leap_day):
        return NONE, NONE
    if hour > 23 or minute > 59:
        return NONE, NONE

    # Sakamoto's (1993) method, which counts January and February to the year before.
    if month < 3:
        year -= 1
    leap_days = year // 4 - year // 100 + year // 400
    return hour, (year + leap_days + _MONTH_SHIFTS[month - 1] + day) % 7


def parts_of_unix_time(number: float) -> tuple[int, int]:
    """The hour and the weekday in UTC, or NONE for both. The number's size tells its unit.

    Neither 0, which stands for "never", nor what may be a date like 20270104 is a Unix time.
    """
    if not 0 < abs(number) < _TOO_MANY_NANOSECONDS:  # Also true of NaN.
        return NONE, NONE
    is_month_and_day = 1 <= number // 100 % 100 <= 12 and 1 <= number % 100 <= 31
    if _FIRST_COMPACT_DATE < number < _LAST_COMPACT_DATE and is_month_and_day and not number % 1:
        return NONE, NONE
    per_hour = 3600.0
    while abs(number) >= _TOO_MANY_SECONDS / 3600 * per_hour:
        per_hour *= _FINER_UNIT
    hours = int(number // per_hour)
    return hours % 24, (hours // 24 + _WEEKDAY_OF_EPOCH) % 7


def seconds_of(value: Any) -> float:
    """A Unix time or ISO 8601 text, as seconds since 1970. Text without an offset is in UTC.

    Raises ValueError or TypeError for anything else.
    """
    try:
        number = float(value)
    except ValueError:
        moment = datetime.datetime.fromisoformat(value.removesuffix(" UTC").replace("/", "-"))
        if not moment.tzinfo:
            moment = moment.replace(tzinfo=datetime.UTC)
        return moment.timestamp()
    while _TOO_MANY_SECONDS <= abs(number) < math.inf:
        number /= _FINER_UNIT
    return number
