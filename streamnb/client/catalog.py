"""Which models a Redis holds."""

import contextlib
import re

from streamnb.errors import RedisRefused
from streamnb.wire.address import Address, Node
from streamnb.wire.link import Link

_KEY = re.compile(rb"snb:\{(.+)\}:(?:meta|events)")


def model_names(url: str) -> list[str]:
    address, names = Address(url), set()
    for node in _primaries(address):
        address.holder = node
        with contextlib.closing(Link(address)) as link:
            cursor = None
            while cursor != b"0":
                cursor, keys = link.call(("SCAN", cursor or 0, "MATCH", "snb:{*}:*", "COUNT", 5000))
                matches = filter(None, map(_KEY.fullmatch, keys))
                names |= {match[1].decode(errors="replace") for match in matches}
    return sorted(names)


def _primaries(address: Address) -> set[Node | None]:
    with contextlib.closing(Link(address)) as link:
        try:
            slots = link.call(("CLUSTER", "SLOTS"))
        except RedisRefused:
            return {address.holder}
    return {(host.decode() or address.nodes[0][0], port) for _, _, (host, port, *_), *_ in slots}
