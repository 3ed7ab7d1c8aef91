"""The names of a model's keys, and log positions."""

import binascii
import re
from typing import Any

from streamnb.errors import InvalidConfig, InvalidRow
from streamnb.model.values import shown

DEFAULT_MODEL = "default"
DEFAULT_URL = "redis://localhost:6379/0"
GROUP = "workers"
START = "0-0"

KEY_NAMES = (
    *("events", "requests", "labels", "dead", "meta", "workers", "feeds"),
    *("snapshot", "previous", "history", "snapshots", "parts", "uploads"),
    *(
        "predictions",
        "earlier",
        "labelled",
        "early",
        "waiting_since",
        "labelled_since",
        "early_since",
    ),
)
"""Everything that `model delete` removes. It leaves `deleted`, and reply lists expire."""

Position = tuple[int, int]

_NAME = re.compile(r"[\w.:-]{1,100}")
_POSITION = re.compile(r"([0-9]{1,20})-([0-9]{1,20})")


def is_model_name(name: Any) -> bool:
    """Whether a model may have this name."""
    return isinstance(name, str) and bool(_NAME.fullmatch(name))


def is_pattern(name: str) -> bool:
    """Whether a name has wildcards, and so stands for many models."""
    return any(sign in name for sign in "*?[")


class Keys:
    """`keys.events` is "snb:{M}:events". The braces put all of a model in one Cluster slot."""

    def __init__(self, model: str, is_model: bool = True) -> None:
        if is_model and not is_model_name(model):
            raise InvalidConfig(
                f"the model name {shown(model)} must be 1 to 100 letters, digits or any of _.:-"
            )
        self.model = model
        self.slot = binascii.crc_hqx(model.encode(), 0) % 16384  # As Redis Cluster does it.
        self.prefix = f"snb:{{{model}}}:"
        self.events = self.key("events")
        self.requests = self.key("requests")
        self.labels = self.key("labels")
        self.dead = self.key("dead")
        self.meta = self.key("meta")
        self.replies = self.key("replies:")
        """With a request's token after it, the list that gets the reply."""

    def key(self, name: str) -> str:
        """The full name of one of the model's keys."""
        return self.prefix + name


ROSTER = Keys("*", is_model=False)
"""Where a worker of many models shows life, once for all of them."""


def text_of_position(position: Position) -> str:
    """A position as Redis writes it."""
    milliseconds, sequence = position
    return f"{milliseconds}-{sequence}"


def position_of(value: Any) -> Position:
    """A stream id in a form that compares: as text, "5-9" would follow "5-10"."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    match = _POSITION.fullmatch(text) if isinstance(text, str) else None
    if not match:
        raise InvalidRow(f"{shown(text)} is not a log position such as '1798761600000-0'")
    return int(match[1]), int(match[2])
