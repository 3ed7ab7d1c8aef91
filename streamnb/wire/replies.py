"""What Redis's error replies and broken connections mean, as streamnb's own errors."""

from typing import Any

import hiredis
import redis

from streamnb.errors import RedisRefused, RedisUnavailable
from streamnb.wire.address import Address
from streamnb.wire.url import Full, Node, NotReady, says_too_many_clients

_PASSING_CODES = {
    *("LOADING", "BUSY", "MISCONF", "NOREPLICAS", "READONLY", "MASTERDOWN"),
    *("ASK", "TRYAGAIN", "CLUSTERDOWN", "NOGROUP", "UNBLOCKED"),
}
"""Errors after which the same command may soon succeed."""

CONNECTION_ERRORS = (redis.RedisError, hiredis.ProtocolError, OSError)
"""What sending or reading can raise."""


class Moved(NotReady):
    """Another node of the Cluster has the model, and the address now knows which."""


def is_error(reply: Any) -> bool:
    """Whether Redis answered a command with an error."""
    return type(reply) is hiredis.ReplyError


def is_farewell(reply: Any) -> bool:
    """Whether this is all that Redis will say before it hangs up, however much it was sent."""
    return is_error(reply) and says_too_many_clients(reply)


def error_reply(error: redis.RedisError) -> hiredis.ReplyError:
    """The reply that redis-py raised as `error`, in Redis's own words.

    As a value it keeps its place among the other commands' replies, which must still be read.
    An error that is no reply, but a failure of the connection, is raised again.
    """
    code = getattr(error, "status_code", None)
    if not code and not isinstance(error, redis.ResponseError):
        raise error
    text = str(error)
    if code and text.partition(" ")[0] != code:  # redis-py takes off the codes that it knows.
        text = f"{code} {text}"
    return hiredis.ReplyError(text)


def closed_by_server() -> ConnectionResetError:
    """The failure to report when the stream of replies ends."""
    return ConnectionResetError("closed by the server")


def _cause_of(error: Exception) -> Exception:
    """The socket's own failure, which redis-py wraps and rewords."""
    if isinstance(error, redis.TimeoutError):
        return TimeoutError()
    if not isinstance(error, redis.ConnectionError):
        return error
    if isinstance(error.__cause__, OSError):
        return error.__cause__
    return closed_by_server()


class Diagnosis:
    """Turns what goes wrong on one connection into errors, and tells the address what it learns."""

    def __init__(self, address: Address, node: Node) -> None:
        self._address = address
        self._node = node
        self.has_heard = False
        """Whether Redis has sent anything yet. The connection sets it."""
        self._demotions = address.demotions
        self._has_expired = False

    def is_stale(self) -> bool:
        """Whether a new connection might reach a better server, or log in afresh."""
        return self._has_expired or self._demotions != self._address.demotions

    def broken(self, error: Exception) -> RedisUnavailable:
        """What to raise for one of the `CONNECTION_ERRORS`."""
        cause = _cause_of(error)
        was_hung_up_on = isinstance(cause, ConnectionResetError | BrokenPipeError)
        if isinstance(cause, TimeoutError):
            self._address.suspect(self._node)
            why = "no reply in time"
        elif was_hung_up_on and not self.has_heard:
            why = "at once, as when it has its max number of clients; if so, raise maxclients"
        else:
            why = self._address.scrubbed(cause)
        return RedisUnavailable(f"the connection to Redis at {self._address} broke ({why})")

    def detours(self, replies: list[Any]) -> list[tuple[int, Node]]:
        """Which commands to send to which node, because their keys are on the way there."""
        return [
            (index, self._node_named_by(str(reply)))
            for index, reply in enumerate(replies)
            if is_error(reply) and str(reply).startswith("ASK ")
        ]

    def check(self, replies: list[Any]) -> None:
        """Raise for the first of the replies that is an error."""
        for error in filter(is_error, replies):
            raise self._refusal(str(error))

    def _node_named_by(self, redirection: str) -> Node:
        """From "MOVED slot host:port", or the same with ASK."""
        host, _, port = redirection.split()[2].rpartition(":")
        if host in ("", "?"):  # A node that does not know its name means the host that we used.
            host = self._node[0]
        return host, int(port)

    def _refusal(self, text: str) -> Exception:
        address = self._address
        code = text.partition(" ")[0]
        if code == "MOVED":
            slot = int(text.split()[1])
            owner = self._node_named_by(text)
            failure = address.failures.get(owner) if owner == address.node_of(slot) else None
            address.redirect(slot, owner)
            if failure:  # This node was asked only because the owner could not be.
                return type(failure)(str(failure))
            return Moved(f"Redis at {address} keeps redirecting")
        if code == "READONLY" and not self.is_stale():
            address.demotions += 1
        if code in ("NOAUTH", "WRONGPASS") and "credential_provider" in address.options:
            self._has_expired = True
            return NotReady(f"Redis at {address} no longer accepts this connection's token")
        if code == "OOM":
            return Full(
                f"Redis at {address} is full; a worker frees it as it learns, or raise maxmemory"
            )
        if says_too_many_clients(text):
            return address.failure(ConnectionError(text))
        kind = NotReady if code in _PASSING_CODES else RedisRefused
        return kind(f"Redis at {address} answered: {address.scrubbed(text)}")
