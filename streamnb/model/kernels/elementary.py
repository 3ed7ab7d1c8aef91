"""The exponential and the logarithm of quads, which the C library does not take."""

import math

from streamnb.native.jit import inlined
from streamnb.native.simd import Numbers, bits_of, from_bits, larger, where

_LEAST_EXPONENT = -707.0
_LOG2_E = math.log2(math.e)
_ROUNDING = 1.5 * 2**52  # Adding this leaves the nearest whole number in the lowest bits.
_LN2_HIGH = 0.6931471803691238
_LN2_LOW = 1.9082149292705877e-10
_TAYLOR = tuple(1 / math.factorial(k) for k in range(14))
_ATANH = tuple(2 / (2 * k + 1) for k in range(11))
_ROOT_TWO = math.sqrt(2)
_MANTISSA = 2**52 - 1
_BITS_OF_ONE = 1023 << 52
_BITS_OF_2_TO_52 = 1075 << 52


@inlined
def exp(x: Numbers) -> Numbers:
    """e ** x for x <= 0, within 2 ulp, and 0 below 1e-307."""
    shifted = larger(x, _LEAST_EXPONENT) * _LOG2_E + _ROUNDING
    k = shifted - _ROUNDING
    r = (x - k * _LN2_HIGH) - k * _LN2_LOW  # Cody and Waite (1980).
    t = _TAYLOR
    r2 = r * r
    r4 = r2 * r2
    low = (t[2] + t[3] * r) + (t[4] + t[5] * r) * r2
    middle = (t[6] + t[7] * r) + (t[8] + t[9] * r) * r2
    high = (t[10] + t[11] * r) + (t[12] + t[13] * r) * r2
    series = 1.0 + (r + r2 * (low + r4 * (middle + r4 * high)))
    return where(x > _LEAST_EXPONENT, series * from_bits((bits_of(shifted) + 1023) << 52), 0.0)


@inlined
def split(x: Numbers) -> tuple[Numbers, Numbers]:
    """A mantissa from 1 to 2 and a binary exponent, for x above 1e-307."""
    exponent = from_bits(bits_of(x) >> 52 | _BITS_OF_2_TO_52) - (2.0**52 + 1023)
    return from_bits(bits_of(x) & _MANTISSA | _BITS_OF_ONE), exponent


@inlined
def log(x: Numbers) -> Numbers:
    """For x above 1e-307, within 3 ulp. It is 2 atanh((x - 1) / (x + 1)), taken near 1."""
    mantissa, exponent = split(x)
    k = where(mantissa > _ROOT_TWO, exponent + 1, exponent)
    near_one = where(mantissa > _ROOT_TWO, 0.5 * mantissa, mantissa)
    t = _ATANH
    u = (near_one - 1) / (near_one + 1)
    u2 = u * u
    u4 = u2 * u2
    odd = t[1] + u4 * (t[3] + u4 * (t[5] + u4 * (t[7] + u4 * t[9])))
    even = t[2] + u4 * (t[4] + u4 * (t[6] + u4 * (t[8] + u4 * t[10])))
    return k * _LN2_HIGH + (2 * u + (u * (u2 * odd + u4 * even) + k * _LN2_LOW))
