"""Which models a Redis holds."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

from streamnb.wire.address import Address
from streamnb.wire.keys import is_model_name
from streamnb.wire.link import Link

_KEY = re.compile(rb"snb:\{(.+)\}:(meta|events|requests|labels)")


def model_of(key: bytes) -> tuple[str, str] | None:
    """The model and the kind of a key that brings a worker something to do."""
    match = _KEY.fullmatch(key)
    if not match:
        return None
    name = match[1].decode(errors="replace")
    if not is_model_name(name):
        return None
    return name, match[2].decode()


def scan(link: Link) -> Iterator[set[tuple[str, str]]]:
    """The models on the link's node with their kinds of key, a page of keys at a time."""
    cursor = None
    while cursor != b"0":
        cursor, keys = link.call(("SCAN", cursor or 0, "MATCH", "snb:{*}:*", "COUNT", 2000))
        yield set(filter(None, map(model_of, keys)))


def model_names(url: str, credential_provider: Any = None) -> list[str]:
    """The names of the models on every primary, sorted. Raises if one cannot be reached."""
    address = Address(url, credential_provider)
    found: set[tuple[str, str]] = set()
    for node, slot in address.primaries(afresh=True).items():
        with contextlib.closing(Link(address, slot)) as link:
            reached = link.connect().node
            if node in address.failures and reached != node:
                raise address.failures[node]
            found.update(*scan(link))
    return sorted({name for name, kind in found if kind != "requests"})
