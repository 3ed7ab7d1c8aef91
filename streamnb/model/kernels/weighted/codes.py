"""A sampled vector as *codes*: a byte for each number, in even steps from its least to its most.

That is an eighth of the room, and the fit does no worse for it.
"""

from streamnb.native.arrays import Array
from streamnb.native.jit import inlined

_STEPS = 255


@inlined
def encode(x: Array, codes: Array) -> tuple[float, float]:
    """Fill in the codes, and give the number that 0 stands for and the size of a step."""
    low = high = x[0]
    for number in x:
        low = min(low, number)
        high = max(high, number)
    step = (high - low) / _STEPS
    per_step = 1 / step if step > 1e-300 else 0.0
    for i in range(len(x)):
        codes[i] = int((x[i] - low) * per_step + 0.5)
    return low + 0.0, step + 0.0


@inlined
def decode(codes: Array, low: float, step: float, x: Array) -> None:
    """Fill `x` with the numbers that the codes stand for."""
    for i in range(len(x)):
        x[i] = low + step * codes[i]
