"""Which models a Redis holds."""

import contextlib
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from streamnb.errors import RedisRefused
from streamnb.wire.address import Address
from streamnb.wire.facts import RedisFacts
from streamnb.wire.keys import ROSTER, Keys, is_model_name, is_pattern
from streamnb.wire.link import Link, Pool
from streamnb.wire.scripts import script

ARCHIVED = ROSTER.key("archived")
"""A hash with a field for each model that has an archive, so that nobody must scan for them."""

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


def archive_reports(
    url: str, pattern: str, credential_provider: Any = None
) -> Iterator[tuple[str, dict[str, Any] | None]]:
    """What `status` says of the archive of a model, or of each of a pattern's that has one."""
    pool: Pool = {}
    address = Address(url, credential_provider)
    with contextlib.closing(Link(address, ROSTER.slot, pool)) as link:
        names = [pattern]
        if is_pattern(pattern):
            names = []
            with contextlib.suppress(RedisRefused):
                names = [each.decode() for each in link.call(("HGETALL", ARCHIVED))[::2]]
        for name in names:
            if fnmatchcase(name, pattern):
                keys = Keys(name)
                facts = RedisFacts(Link(address, keys.slot, pool).call(script("facts", keys)))
                yield name, facts.archive()
