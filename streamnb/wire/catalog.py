"""Which models a Redis holds."""

import contextlib
import re
from collections.abc import Iterator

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


def scan(link: Link) -> Iterator[set[str]]:
    """The models on the link's node, a page of keys at a time."""
    cursor = None
    while cursor != b"0":
        cursor, keys = link.call(("SCAN", cursor or 0, "MATCH", "snb:{*}:*", "COUNT", 2000))
        yield {name for name, _ in filter(None, map(model_of, keys))}


def model_names(url: str) -> list[str]:
    """The names of the models on every primary, sorted."""
    address = Address(url)
    names: set[str] = set()
    for slot in address.primaries(afresh=True).values():
        with contextlib.closing(Link(address, slot)) as link:
            names.update(*scan(link))
    return sorted(names)
