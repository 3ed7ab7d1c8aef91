"""The hour and the weekday of a time, in the offset that it was written in.

Kernels use these functions too, so they work on bytes and call nothing.
"""

from collections.abc import Sequence

PARTS = "hour", "weekday"
HOURS = tuple(map(str, range(24)))
WEEKDAYS = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"
NONE = -1

_SHAPE = tuple(b"0000-00-00T00:00")
_IN_ENDINGS = tuple(b":.,+- ZzUTC")  # Beside digits, in the seconds and the offset.
_DAYS = 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31
_MONTH_SHIFTS = 6, 2, 1, 4, 6, 2, 4, 0, 3, 5, 1, 3
_ZERO, _DASH, _SLASH, _T, _SPACE = b"0-/T "
_DATE_LENGTH, _LONGEST = 10, 40


def parts_of_text(utf8: Sequence[int]) -> tuple[int, int]:
    """For ISO 8601. A date alone has NONE for its hour, and what is no time has NONE for both."""
    digits = 0
    if len(utf8) != _DATE_LENGTH and not len(_SHAPE) <= len(utf8) <= _LONGEST:
        return NONE, NONE
    for i in range(len(utf8)):
        byte = utf8[i]
        is_digit = _ZERO <= byte <= _ZERO + 9
        if i >= len(_SHAPE):
            fits = is_digit or byte in _IN_ENDINGS
        elif _SHAPE[i] == _ZERO:
            fits, digits = is_digit, 10 * digits + byte - _ZERO
        else:
            usual = _DASH if byte == _SLASH else _T if byte == _SPACE else byte
            fits = usual == _SHAPE[i]
        if not fits:
            return NONE, NONE
    date, hour, minute = digits, NONE, 0
    if len(utf8) > _DATE_LENGTH:
        date, hour, minute = digits // 10_000, digits // 100 % 100, digits % 100
    year, month, day = date // 10_000, date // 100 % 100, date % 100
    is_leap_day = month == 2 and year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    if not (1 <= month <= 12 and 1 <= day <= _DAYS[month - 1] + is_leap_day):
        return NONE, NONE
    if hour > 23 or minute > 59:
        return NONE, NONE
    year -= month < 3  # Sakamoto's (1993) method.
    return hour, (year + year // 4 - year // 100 + year // 400 + _MONTH_SHIFTS[month - 1] + day) % 7


def parts_of_unix_time(number: float) -> tuple[int, int]:
    """In UTC. Its size tells seconds from milli-, micro- and nanoseconds."""
    if not abs(number) < 1e20:
        return NONE, NONE
    per_hour = 3600.0
    while abs(number) >= 1e11 / 3600 * per_hour:
        per_hour *= 1000
    hours = int(number // per_hour)
    return hours % 24, (hours // 24 + 3) % 7
