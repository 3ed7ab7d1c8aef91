"""The decorators that compile kernels.

Python calls an `entry`, which is cached on disk. An entry calls steps, each a `kernel` or
`inlined`, which Python cannot call. None of them may allocate an array.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numba.extending
import numpy as np
from numba.core.registry import CPUDispatcher

from streamnb.native.cache import Cache
from streamnb.native.compiler import EntryCompiler, Step, StepCompiler

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")

# Without numba's runtime, passing an array costs no reference counting.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function, inline: bool = False) -> Function:
    """Compile a step that is rare or long enough to be worth a call."""
    options = {**_OPTIONS, "forceinline": inline, "no_cpython_wrapper": True}
    return cast(Function, Step(function, {}, options, StepCompiler))


def inlined(function: Function) -> Function:
    """Compile a step of a hot loop."""
    return kernel(function, inline=True)


def view(function: Function) -> Function:
    """Compile a step that gives a view of an array, which numba allows only if it inlines it."""
    return cast(Function, Step(function, {}, {**_OPTIONS, "inline": "always"}, StepCompiler))


def also_in_kernels(function: Function) -> Function:
    """Let kernels call a function that stays plain Python."""
    return numba.extending.register_jitable(_nrt=False)(function)


def entry(function: Function) -> Function:
    """Compile a kernel that Python calls, when it is first called, and cache it on disk."""
    compiled: Any = CPUDispatcher(function, {}, dict(_OPTIONS), EntryCompiler)
    compiled._cache = Cache(function)
    return cast(Function, compiled)


_specialised: dict[Any, Any] = {}


def specialise(function: Function, *examples: Any) -> Function:
    """Fix an entry's argument types for good. Looking them up costs more than a row does."""
    if function not in _specialised:
        kinds = (x if isinstance(x, numba.types.Type) else numba.typeof(x) for x in examples)
        _specialised[function] = cast(Any, function).compile(tuple(kinds))
    return cast(Function, _specialised[function])


def call(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call an entry whose arguments always have the same types."""
    return specialise(function, *arguments)(*arguments)


int64: Callable[[Any], int] = cast(Any, np.int64)
"""Also keeps numba from compiling a callee once more for a narrower type."""

intrinsic: Callable[[Any], Callable[..., Any]] = cast(Any, numba.extending.intrinsic)
