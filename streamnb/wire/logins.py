"""What redis-py's connections need beyond a URL: tokens that expire, and a name to verify."""

import asyncio
import pkgutil
import socket
import ssl
from collections.abc import Mapping
from typing import Any

import redis
import redis.asyncio.connection
from redis.credentials import CredentialProvider

from streamnb.errors import InvalidConfig
from streamnb.model.values import shown


def provider_named(name: str) -> Any:
    """The credential provider at `module:name`, or what the class or function there gives."""
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InvalidConfig(
            f"cannot find the credential provider {shown(name)} ({error}); give it as module:name"
        ) from None
    is_provider = hasattr(found, "get_credentials") and not isinstance(found, type)
    return found() if callable(found) and not is_provider else found


class NoCredentials(redis.ConnectionError):
    """The user's provider has failed, which may pass."""


class Credentials(CredentialProvider):
    """A user's provider, whose failures are retried and never block an event loop."""

    def __init__(self, provider: Any) -> None:
        if not hasattr(provider, "get_credentials"):
            kind = type(provider).__name__
            raise InvalidConfig(f"a credential provider needs get_credentials, which {kind} lacks")
        self._provider = provider

    def get_credentials(self) -> Any:
        """The password, or the user's name and the password."""
        try:
            return self._provider.get_credentials()
        except Exception as error:
            why = f"{type(error).__name__}: {error}"
            raise NoCredentials(f"the credential provider failed ({why})") from None

    async def get_credentials_async(self) -> Any:
        """The same, in a thread."""
        return await asyncio.to_thread(self.get_credentials)


# A Cluster or a sentinel names nodes by IP, while their certificate has the URL's host name.
# redis-py has no option for the name to verify, so these two extend its private methods. Each tries
# the URL's name, and then the node's own address.


class NamedTls(redis.connection.SSLConnection):
    """A TLS connection to an IP address, whose certificate may be for `certified_name`."""

    certified_name = ""

    def _connect(self) -> socket.socket:
        address = self.host
        plain = redis.connection.Connection._connect(self)  # type: ignore[no-untyped-call]
        try:
            self.host = self.certified_name
            return self._wrap_socket_with_ssl(plain)  # type: ignore[no-untyped-call,no-any-return]
        except ssl.SSLCertVerificationError:
            self.host = address
            return super()._connect()  # type: ignore[no-untyped-call,no-any-return]
        finally:
            self.host = address
            plain.close()  # TLS has taken its descriptor, unless it failed.


class AsyncNamedTls(redis.asyncio.connection.SSLConnection):
    """`NamedTls` for asyncio."""

    certified_name = ""
    _server_name = ""

    def _connection_arguments(self) -> Mapping[str, Any]:
        return {**super()._connection_arguments(), "server_hostname": self._server_name}

    async def _connect(self) -> None:
        try:
            self._server_name = self.certified_name
            await super()._connect()  # type: ignore[no-untyped-call]
        except ssl.SSLCertVerificationError:
            self._server_name = self.host
            await super()._connect()  # type: ignore[no-untyped-call]
