"""A worker's log: one line for each thing that happens, as text or JSON."""

import json
import logging
from typing import Any

from streamnb.model.values import printable


class _OneLine(logging.Formatter):
    """Escapes what a user's text could break a line or a terminal with."""

    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level = record.levelname.lower()
        message = super().format(record)
        return json.dumps({"time": record.created, "level": level, "message": message})


class ModelLog(logging.LoggerAdapter[logging.Logger]):
    """Puts the model's name before each message, as one worker may serve many."""

    def __init__(self, model: str) -> None:
        super().__init__(logging.getLogger("streamnb.service"))
        self.model = model

    def process(self, message: Any, options: Any) -> Any:
        """Add the name. `logging` calls this for each message."""
        return f"{self.model}: {message}", options


def log_to_stderr(as_json: bool) -> None:
    """Send streamnb's messages, from INFO up, to standard error."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if as_json else _OneLine("%(asctime)s %(levelname)s %(message)s"))
    logger = logging.getLogger("streamnb")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
