"""A naive Bayes classifier that learns live, in your process or from a Redis stream.

`NaiveBayes` is the model itself. `Client` and `AsyncClient` teach and ask one that
`streamnb worker` serves. Every error that is raised on purpose is a `StreamNBError`.
"""

import importlib
from typing import TYPE_CHECKING, Any

from streamnb.errors import (
    InvalidConfig,
    InvalidFile,
    InvalidRow,
    InvalidSnapshot,
    NoWorker,
    RedisRefused,
    RedisUnavailable,
    RequestFailed,
    Stale,
    StreamNBError,
)

if TYPE_CHECKING:
    from streamnb.client.answers import Answer, Answers
    from streamnb.client.asynchronous import AsyncClient
    from streamnb.client.blocking import Client
    from streamnb.model.classifier import NaiveBayes

__version__ = "0.1.0"
__all__ = [
    "Answer",
    "Answers",
    "AsyncClient",
    "Client",
    "InvalidConfig",
    "InvalidFile",
    "InvalidRow",
    "InvalidSnapshot",
    "NaiveBayes",
    "NoWorker",
    "RedisRefused",
    "RedisUnavailable",
    "RequestFailed",
    "Stale",
    "StreamNBError",
]

# Imported on first use, so that an application with a client does not load numba.
_HOMES = {
    "Answer": "client.answers",
    "Answers": "client.answers",
    "AsyncClient": "client.asynchronous",
    "Client": "client.blocking",
    "NaiveBayes": "model.classifier",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'streamnb' has no attribute {name!r}")
    module = importlib.import_module(f"streamnb.{_HOMES[name]}")
    return getattr(module, name)
