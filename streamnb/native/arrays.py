"""The types of what kernels work on."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Record: TypeAlias = Any
"""One item of an array with named fields."""


def record(*, floats: str = "", integers: str = "") -> np.dtype[Any]:
    """The type of a record, from its fields' names with spaces between them."""
    names = [(name, "f8") for name in floats.split()] + [(name, "i8") for name in integers.split()]
    return np.dtype(names, align=True)
