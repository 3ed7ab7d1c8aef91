"""Reading Redis's replies, and what each of its errors means."""

from typing import Any

import hiredis

from streamnb.errors import RedisRefused, RedisUnavailable
from streamnb.wire.address import Address
from streamnb.wire.url import Full, Node, NotReady

INCOMPLETE = object()

_PASSING = {
    *("LOADING", "BUSY", "MISCONF", "NOREPLICAS", "READONLY", "MASTERDOWN"),
    *("ASK", "TRYAGAIN", "CLUSTERDOWN", "NOGROUP", "UNBLOCKED"),
}


class Moved(NotReady):
    """Another node of the Cluster has the model, and the address now knows which."""


def broken(address: Address, error: Exception, is_first: bool) -> RedisUnavailable:
    why = "no reply in time" if isinstance(error, TimeoutError) else address.scrubbed(error)
    if is_first and isinstance(error, ConnectionResetError | BrokenPipeError):
        why = "at once, as when it has its max number of clients; if so, raise maxclients"
    return RedisUnavailable(f"the connection to Redis at {address} broke ({why})")


class Replies:
    """Of one connection."""

    def __init__(self, address: Address, node: Node) -> None:
        self._address, self._node = address, node
        self._reader: Any = hiredis.Reader(notEnoughData=INCOMPLETE)
        self.is_first = True
        """Whether nothing has come yet."""

    def feed(self, data: bytes | memoryview) -> None:
        if not data:
            raise ConnectionResetError("closed by the server")
        self._reader.feed(data)
        self.is_first = False

    def poll(self) -> Any:
        """The next reply, which may be an error, or INCOMPLETE."""
        try:
            return self._reader.gets()
        except hiredis.ProtocolError as error:
            raise ConnectionError(str(error)) from None

    def asks(self, replies: list[Any]) -> list[tuple[int, Node]]:
        """Which commands to send to which node, because their keys are on the way there."""
        errors = ((i, str(each)) for i, each in enumerate(replies) if is_error(each))
        return [(i, self._target(text)) for i, text in errors if text.startswith("ASK ")]

    def _target(self, redirection: str) -> Node:
        host, _, port = redirection.split()[2].rpartition(":")
        return self._node[0] if host in ("", "?") else host, int(port)

    def check(self, replies: list[Any]) -> None:
        for error in filter(is_error, replies):
            raise self._refusal(str(error))

    def _refusal(self, text: str) -> Exception:
        address, code = self._address, text.partition(" ")[0]
        if code == "MOVED":
            address.redirect(int(text.split()[1]), self._target(text))
            return Moved(f"Redis at {address} keeps redirecting")
        if code == "OOM":
            return Full(
                f"Redis at {address} is full; a worker frees it as it learns, or raise maxmemory"
            )
        if "max number of clients" in text:
            return address.failure(ConnectionError(text))
        kind = NotReady if code in _PASSING else RedisRefused
        return kind(f"Redis at {address} answered: {address.scrubbed(text)}")


def is_error(reply: Any) -> bool:
    return type(reply) is hiredis.ReplyError
