"""What a Redis URL says, and how to connect by it. No message here shows a password."""

import errno
import re
import ssl
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.connection import parse_url

from streamnb.errors import InvalidConfig, RedisRefused, RedisUnavailable

CONNECT_SECONDS = 3.0

Node = tuple[str, int]

_SCHEMES = ("redis", "rediss", "unix", "redis+sentinel", "rediss+sentinel")
_HOST = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]*))(?::([0-9]{1,5}))?")
_BAD_URL = (
    "the Redis URL is malformed; it should look like redis://user:password@host:6379/0,"
    " with any of @/?# in the password percent-encoded"
)


class NotReady(RedisUnavailable):
    """Redis is there, but loading, full, failing over or moving the model."""


class Full(NotReady):
    """Redis is at its `maxmemory`."""


class Url:
    def __init__(self, url: str) -> None:
        try:
            self._parse(url)
        except (ValueError, TypeError):
            raise InvalidConfig(_BAD_URL) from None  # Theirs may quote part of the password.

    def _parse(self, url: str) -> None:
        parts = urlsplit(url)
        if parts.scheme not in _SCHEMES or (parts.scheme != "unix" and "@" in "".join(parts[2:])):
            raise ValueError
        scheme, _, sentinel = parts.scheme.partition("+")
        login, at, hosts = parts.netloc.rpartition("@")
        self.service, path = "", parts.path
        if sentinel:
            self.service, _, path = path.strip("/").partition("/")
        if (sentinel and not self.service) or (
            scheme != "unix" and not re.fullmatch(r"/?[0-9]*/?", path)
        ):
            raise ValueError
        self.nodes = [_node(host, 26379 if sentinel else 6379) for host in hosts.split(",")]
        self.scheme = scheme
        options: dict[str, Any] = parse_url(
            f"{scheme}://{login}{at}/{path.lstrip('/')}?{parts.query}"
        )  # type: ignore[no-untyped-call]
        self._sentinel_login = {
            name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")
        }
        options.pop("connection_class", None)
        # These win over the URL's: a retry would repeat a command, and replies are read raw.
        options = {"socket_connect_timeout": CONNECT_SECONDS} | options
        self.options = options | {
            "protocol": 2,
            "decode_responses": False,
            "health_check_interval": 0,
            "driver_info": None,  # CLIENT SETINFO would need one more permission.
        }
        self.options["socket_timeout"] = self.options["socket_connect_timeout"]
        self.connection(redis.connection, self.nodes[0])

    def __str__(self) -> str:
        if self.scheme == "unix":
            return str(self.options["path"])
        nodes = ",".join(f"{host}:{port}" for host, port in self.nodes)
        return f"{self.service} behind the sentinels {nodes}" if self.service else nodes

    def connection(self, module: Any, node: Node) -> Any:
        """An unopened connection from `redis.connection` or its asyncio twin."""
        if self.scheme == "unix":
            return module.UnixDomainSocketConnection(**self.options)
        kind = module.SSLConnection if self.scheme == "rediss" else module.Connection
        return kind(
            **{"socket_keepalive": True} | self.options | {"host": node[0], "port": node[1]}
        )

    def lookout(self, node: Node) -> Any:
        """An unopened, impatient connection for asking a sentinel or a Cluster node the way."""
        connection = self.connection(redis.connection, node)
        connection.socket_timeout = connection.socket_connect_timeout = 1.0
        if self.service:
            connection.db = 0
            connection.username, connection.password = self._sentinel_login.values()
        return connection

    def failure(self, error: Exception) -> Exception:
        """What to raise when connecting failed."""
        if isinstance(error, redis.BusyLoadingError):
            return NotReady(f"Redis at {self} is loading its data")
        if "max number of clients" in str(error):
            return NotReady(f"Redis at {self} has its max number of clients; raise maxclients")
        if getattr(error.__context__ or error, "errno", None) in (errno.EMFILE, errno.ENFILE):
            return NotReady("this process has run out of file descriptors; raise `ulimit -n`")
        refused = redis.AuthenticationError | redis.exceptions.ResponseError
        distrusted = isinstance(error.__context__, ssl.SSLCertVerificationError)
        if isinstance(error, refused) or distrusted:
            return RedisRefused(f"Redis at {self} refused the connection: {self.scrubbed(error)}")
        return RedisUnavailable(
            f"no Redis answers at {self} ({self.scrubbed(error).rstrip('.')}); start one with"
            " `docker compose up -d` or `redis-server`, or give its URL"
        )

    def scrubbed(self, error: object) -> str:
        password = str(self.options.get("password") or "")
        return str(error).replace(password, "***") if password else str(error)


def _node(host: str, default_port: int) -> Node:
    match = _HOST.fullmatch(host)
    if not match or int(match[3] or 0) > 65535:
        raise ValueError
    return match[1] or match[2] or "localhost", int(match[3] or default_port)
