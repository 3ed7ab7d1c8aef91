"""A worker process's own settings. A model's settings live with it in Redis."""

import os
import secrets
import socket
from pathlib import Path
from typing import Any

from pydantic import Field

from streamnb.config import ModelConfig
from streamnb.model.options import Settings


def _new_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(2)}"


class WorkerSettings(Settings):
    """The options of `streamnb worker`, whose help describes each."""

    name: str = Field(default_factory=_new_name)
    config: ModelConfig | None = None
    """Used only to create a model that does not exist."""
    checkpoint_seconds: float = Field(default=5.0, gt=0, le=3600)
    snapshot_seconds: float = Field(default=3600.0, gt=0)
    snapshot_keep: int = Field(default=5, ge=1)
    snapshot_dir: Path | None = None
    max_models: int = Field(default=2000, ge=1)
    accept_loss: bool = False
    metrics_port: int | None = Field(default=None, ge=1, le=65535)
    metrics_host: str = "127.0.0.1"
    log_json: bool = False
    credential_provider: Any = None
    """One of redis-py's."""
