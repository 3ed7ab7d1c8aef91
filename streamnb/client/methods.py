"""Making an operation look like the method that it becomes.

Type checkers and editors work out a method's signature from the `ParamSpec` in each client's
`_method`. `help()` and notebooks read it at run time instead, from what `present` sets.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ForwardRef, get_args


def present(method: Any, operation: Callable[..., Any], class_name: str) -> None:
    """Give a method the operation's name and docstring, and the signature that callers see.

    That has `self` in place of the conversation, and the result in place of the generator.
    """
    signature = inspect.signature(operation)
    _conversation, *parameters = signature.parameters.values()
    _step, _replies, result = get_args(signature.return_annotation)
    if isinstance(result, ForwardRef):
        result = result.__forward_arg__
    elif result is type(None):
        result = None

    functools.update_wrapper(method, operation)
    method.__module__ = "streamnb"
    method.__qualname__ = f"{class_name}.{operation.__name__}"
    method.__annotations__ = {each.name: each.annotation for each in parameters}
    method.__annotations__["return"] = result
    receiver = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    method.__signature__ = inspect.Signature([receiver, *parameters], return_annotation=result)
