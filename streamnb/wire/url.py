"""What a Redis URL says, and how to connect by it. No message here shows a password."""

import errno
import ipaddress
import re
import ssl
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.connection import parse_url

from streamnb.errors import InvalidConfig, RedisRefused, RedisUnavailable
from streamnb.wire.logins import AsyncNamedTls, Credentials, NamedTls, NoCredentials

CONNECT_SECONDS = 3.0

Node = tuple[str, int]
"""A server's host and port."""

_SCHEMES = ("redis", "rediss", "unix", "redis+sentinel", "rediss+sentinel")
_HOST = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]*))(?::([0-9]{1,5}))?")
_DATABASE = re.compile(r"/?[0-9]*/?")
_BAD_URL = (
    "the Redis URL is malformed; it should look like redis://user:password@host:6379/0,"
    " with any of @/?# in the password percent-encoded"
)


class NotReady(RedisUnavailable):
    """Redis is there, but loading, full, failing over or moving the model."""


class Full(NotReady):
    """Redis is at its `maxmemory`."""


def says_too_many_clients(error: object) -> bool:
    """Whether Redis is turning the connection away. That error has no code of its own."""
    return "max number of clients" in str(error)


class Url:
    """A checked Redis URL. As text it names the servers only, so messages may show it."""

    def __init__(self, url: str, credential_provider: Any = None) -> None:
        try:
            self._parse(url)
        except (ValueError, TypeError):
            raise InvalidConfig(_BAD_URL) from None  # Theirs may quote part of the password.
        if credential_provider is not None:
            if self.options.get("password"):
                raise InvalidConfig("give a password in the URL or a credential provider, not both")
            self.options.pop("username", None)
            self.options["credential_provider"] = Credentials(credential_provider)

    def _parse(self, url: str) -> None:
        parts = urlsplit(url)
        parts = parts._replace(scheme=parts.scheme.replace("valkey", "redis"))
        # An @ after the host means that a character of the password has ended the host early.
        has_stray_at = "@" in parts.path + parts.query + parts.fragment
        if parts.scheme not in _SCHEMES or (has_stray_at and parts.scheme != "unix"):
            raise ValueError
        scheme, _, sentinel = parts.scheme.partition("+")
        login, at, hosts = parts.netloc.rpartition("@")
        self.scheme = scheme
        self.service = ""
        """The name by which the sentinels know the primary, or "" without Sentinel."""
        path = parts.path
        if sentinel:
            self.service, _, path = path.strip("/").partition("/")
            if not self.service:
                raise ValueError
        if scheme != "unix" and not _DATABASE.fullmatch(path):
            raise ValueError
        default_port = 26379 if sentinel else 6379
        self.nodes = [_node(host, default_port) for host in hosts.split(",")]
        self._host_name = next((host for host, _ in self.nodes if not _is_ip(host)), None)
        self._read_options(f"{scheme}://{login}{at}/{path.lstrip('/')}?{parts.query}")
        self.connection(redis.connection, self.nodes[0])  # Refuses an unknown option now.

    def _read_options(self, url_without_hosts: str) -> None:
        options: dict[str, Any] = parse_url(url_without_hosts)  # type: ignore[no-untyped-call]
        self._sentinel_username = options.pop("sentinel_username", None)
        self._sentinel_password = options.pop("sentinel_password", None)
        options.pop("connection_class", None)
        options.setdefault("socket_connect_timeout", CONNECT_SECONDS)
        # These win over the URL's: replies must have one shape, and no command may be added.
        self.options = options | {
            "protocol": 2,
            "decode_responses": False,
            "health_check_interval": 0,
            "driver_info": None,  # CLIENT SETINFO would need one more permission.
        }
        self.options["socket_timeout"] = self.options["socket_connect_timeout"]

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
        host, port = node
        options: dict[str, Any] = {
            "socket_keepalive": True,
            **self.options,
            "host": host,
            "port": port,
        }
        if self.scheme == "rediss" and self._host_name and _is_ip(host):
            kind = NamedTls if module is redis.connection else AsyncNamedTls
            connection = kind(**options)
            connection.certified_name = self._host_name
            return connection
        return kind(**options)

    def lookout(self, node: Node) -> Any:
        """An unopened, impatient connection for asking a sentinel or a Cluster node the way."""
        connection = self.connection(redis.connection, node)
        connection.socket_timeout = connection.socket_connect_timeout = 1.0
        if self.service:
            connection.db = 0
            connection.credential_provider = None
            connection.username = self._sentinel_username
            connection.password = self._sentinel_password
        return connection

    def failure(self, error: Exception) -> Exception:
        """What to raise when connecting failed."""
        if isinstance(error, NoCredentials):
            return NotReady(f"cannot log in to Redis at {self}: {error}")
        if isinstance(error, redis.BusyLoadingError):
            return NotReady(f"Redis at {self} is loading its data")
        if says_too_many_clients(error):
            return NotReady(f"Redis at {self} has its max number of clients; raise maxclients")
        cause = error.__context__ or error
        if getattr(cause, "errno", None) in (errno.EMFILE, errno.ENFILE):
            return NotReady("this process has run out of file descriptors; raise `ulimit -n`")
        was_refused = isinstance(error, redis.AuthenticationError | redis.ResponseError)
        is_distrusted = isinstance(error.__context__, ssl.SSLCertVerificationError)
        if was_refused or is_distrusted:
            return RedisRefused(f"Redis at {self} refused the connection: {self.scrubbed(error)}")
        return RedisUnavailable(
            f"no Redis answers at {self} ({self.scrubbed(error).rstrip('.')}); start one with"
            " `docker compose up -d` or `redis-server`, or give its URL"
        )

    def scrubbed(self, error: object) -> str:
        """An error's text with the password blanked out."""
        password = str(self.options.get("password") or "")
        return str(error).replace(password, "***") if password else str(error)


def _is_ip(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _node(host: str, default_port: int) -> Node:
    match = _HOST.fullmatch(host)
    if not match:
        raise ValueError
    ipv6, name, port_text = match.groups()
    port = int(port_text or default_port)
    if port > 65535:
        raise ValueError
    return ipv6 or name or "localhost", port
