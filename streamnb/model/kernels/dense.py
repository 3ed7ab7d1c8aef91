"""Sums over long vectors, in a fixed order, so that every processor gives the same bits."""

from collections.abc import Callable

from streamnb.native.arrays import Array
from streamnb.native.jit import inlined
from streamnb.native.simd import Numbers, across, fma, four, spread


def _summing(
    add: Callable[[Numbers, Numbers, Numbers], Numbers],
) -> Callable[[Array, Array], float]:
    @inlined
    def total(a: Array, b: Array) -> float:
        first = second = third = fourth = spread(0.0)  # So that none waits for the one before.
        whole = len(a) & -16
        for i in range(0, whole, 16):
            first = add(a[four(i)], b[four(i)], first)
            second = add(a[four(i + 4)], b[four(i + 4)], second)
            third = add(a[four(i + 8)], b[four(i + 8)], third)
            fourth = add(a[four(i + 12)], b[four(i + 12)], fourth)
        result = across((first + second) + (third + fourth))
        for i in range(whole, len(a)):
            result = add(a[i], b[i], result)
        return result

    return total


@inlined
def _add_product(a: Numbers, b: Numbers, total: Numbers) -> Numbers:
    return fma(a, b, total)


@inlined
def _add_squared_gap(a: Numbers, b: Numbers, total: Numbers) -> Numbers:
    return fma(a - b, a - b, total)


inner_product = _summing(_add_product)
squared_distance = _summing(_add_squared_gap)


@inlined
def mix_into(target: Array, kept: float, added: Array, amount: float) -> None:
    """`target = kept * target + amount * added`."""
    whole = len(added) & -4
    for i in range(0, whole, 4):
        target[four(i)] = kept * target[four(i)] + amount * added[four(i)]
    for i in range(whole, len(added)):
        target[i] = kept * target[i] + amount * added[i]
