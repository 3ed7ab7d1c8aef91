"""What a value looks like at a glance, which tells whether an undeclared feature keeps it.

A category takes any value, so after a first "n/a" it would swallow the amounts that follow. Such a
feature has a set of *leaving* forms, whose values are counted by their own kind instead. Kernels
compile the functions here, so those call nothing.
"""

from collections.abc import Sequence

WHOLE, FRACTION, LARGE, DIGITS, TIME, OTHER = (1 << bit for bit in range(6))
"""A number without and with a fraction, and one as large as a Unix time. Then a whole number in
quotes, and ISO 8601 text. A fraction in quotes is a `FRACTION`."""
WRITTEN = 1 << 6
"""Any other text with a digit, which may be a number or a date as people write them."""
SMALL = 1 << 7
"""Beside a number's other form: it is not 0, and too small to be taken for a Unix time."""
BITS = 8
ALL = 2**BITS - 1
NUMBERS = WHOLE | FRACTION | LARGE | DIGITS

FIRST_UNIX_TIME = 0.9e9
SMALLEST_TIME = 1e7

_ZERO, _POINT, _MINUS, _DOLLAR = b"0.-$"
_LONGEST = 24
_MOST_DIGITS = 15  # More make a code, which a float would spoil.


def form_of_number(number: float) -> int:
    """The form of an int or a float."""
    if not abs(number) < 1e100:
        return OTHER
    small = SMALL if 0 < abs(number) < SMALLEST_TIME else 0
    if abs(number) < 2**53 and number != int(number):  # Several times as fast as `% 1`.
        return FRACTION | small
    return LARGE if number >= FIRST_UNIX_TIME else WHOLE | small


def has_digit(utf8: Sequence[int]) -> bool:
    """Whether a text of no other form is `WRITTEN`."""
    for i in range(len(utf8)):  # noqa: SIM110 (numba compiles no generator)
        if _ZERO <= utf8[i] <= _ZERO + 9:
            return True
    return False


def form_of_text(utf8: Sequence[int]) -> int:
    """`DIGITS`, `FRACTION` or `OTHER`. Whoever asks must also look for `TIME` and `WRITTEN`."""
    if not 0 < len(utf8) <= _LONGEST:
        return OTHER
    start = 1 if utf8[0] == _MINUS or utf8[0] == _DOLLAR else 0
    point = len(utf8)
    for i in range(start, len(utf8)):
        if utf8[i] == _POINT and point == len(utf8):
            point = i
        elif not _ZERO <= utf8[i] <= _ZERO + 9:
            return OTHER
    whole_digits = point - start
    if not 0 < whole_digits <= _MOST_DIGITS or point == len(utf8) - 1:
        return OTHER
    if whole_digits > 1 and utf8[start] == _ZERO:
        return OTHER
    is_spelled_as_float = point == len(utf8) - 2 and utf8[point + 1] == _ZERO  # As in "12.0".
    return DIGITS if point == len(utf8) or is_spelled_as_float else FRACTION
