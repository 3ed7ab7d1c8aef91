"""The client for ordinary code."""

import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self

from redis.credentials import CredentialProvider

from streamnb.client import dead_letters, history, labelling, learning, managing
from streamnb.client.conversation import Conversation, Steps, T, Target
from streamnb.client.driver import Driver
from streamnb.client.methods import present
from streamnb.wire.keys import DEFAULT_MODEL, DEFAULT_URL
from streamnb.wire.link import Command, Link

if TYPE_CHECKING:
    from streamnb.client.mirror import Mirror

P = ParamSpec("P")


def _method(
    operation: Callable[Concatenate[Conversation, P], Steps[T]],
) -> Callable[Concatenate["Client", P], T]:
    """An operation as a method of `Client`."""

    def method(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return client.perform(operation, *args, **kwargs)

    present(method, operation, "Client")
    return method


class _BlockingDriver(Driver):
    """Its coroutines block and never suspend, so one `send(None)` runs them to their end."""

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self.link = Link(target.address)

    async def send(self, commands: list[Command], slot: int) -> list[Any]:
        self.link.aim(slot)
        return self.link.calls(*commands, patience=self.target.patience)

    async def pause(self, seconds: float) -> None:
        time.sleep(seconds)


class Client:
    """Teaches, asks and manages one model through Redis. Threads may share it.

    Parameters
    ----------
    url
        A `redis://`, `rediss://`, `valkey://`, `unix://` or `redis+sentinel://` URL. For a Cluster,
        name any node. Nothing connects until the first call.
    model
        The model's name.
    timeout
        How long, in seconds, a call rides out a broken connection or waits for a reply.
    credential_provider
        One of redis-py's, for a token that expires. It is asked for each new connection.

    Raises
    ------
    InvalidConfig
        If the URL is malformed, or the name or the timeout is not allowed.

    Notes
    -----
    Any call raises `RedisUnavailable` if Redis stays away or full for `timeout` seconds, and
    `RedisRefused` if a password, a permission or a certificate is wrong.

    Examples
    --------
    With a throwaway Redis and worker, in place of those that you run:

    >>> from streamnb.service.embedded import fake_server, worker_thread
    >>> with fake_server() as url, worker_thread(url, "default"), Client(url) as client:
    ...     position = client.learn_many([{"color": "green"}, {"color": "pale"}], ["good", "bad"])
    ...     client.predict({"color": "pale"}, after=position).label
    ...     client.status()["learned"]
    'bad'
    2
    """

    def __init__(
        self,
        url: str = DEFAULT_URL,
        model: str = DEFAULT_MODEL,
        timeout: float = 10.0,
        *,
        credential_provider: CredentialProvider | None = None,
    ) -> None:
        self.model = model
        self.timeout = timeout
        self._target = Target(url, model, timeout, credential_provider)
        self._idle: list[_BlockingDriver] = []
        self._process = os.getpid()

    learn = _method(learning.learn)
    learn_many = _method(learning.learn_many)
    unlearn = _method(learning.unlearn)
    wait = _method(learning.wait)
    predict = _method(learning.predict)
    predict_many = _method(learning.predict_many)
    label = _method(labelling.label)
    forget = _method(labelling.forget)
    lookup = _method(labelling.lookup)
    unlabelled = _method(labelling.unlabelled)
    status = _method(managing.status)
    snapshot = _method(history.snapshot)
    snapshot_bytes = _method(history.snapshot_bytes)
    snapshots = _method(history.snapshots)
    delete_snapshot = _method(history.delete_snapshot)
    restore = _method(managing.restore)
    configure = _method(managing.configure)
    relabel = _method(managing.relabel)
    reset = _method(managing.reset)
    delete = _method(managing.delete)
    retry_dead = _method(dead_letters.retry_dead)
    delete_dead = _method(dead_letters.delete_dead)
    dead_letters = _method(dead_letters.dead_letters)

    def mirror(self, max_lag: float | None = None) -> "Mirror":
        """Keep a copy of the model in this process, which follows the log. Use it in a `with`.

        Parameters
        ----------
        max_lag
            Seconds that the copy may be out of touch with the log before it raises `Stale`. By
            default it answers however old it is.

        Returns
        -------
        Mirror
            Loaded, and ready to answer without a round trip.

        Raises
        ------
        NoWorker
            If no worker has created the model within the client's timeout.
        InvalidConfig
            If `max_lag` is below 0.2.
        """
        from streamnb.client.mirror import Mirror

        return Mirror(self._target, max_lag)

    def perform(
        self,
        operation: Callable[Concatenate[Conversation, P], Steps[T]],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Carry out an operation on a connection that no other thread is using.

        The other methods are made with this. Applications do not need it.

        Parameters
        ----------
        operation
            A generator function, as `streamnb.client.conversation` describes.
        *args, **kwargs
            Its arguments, after the conversation.

        Returns
        -------
        object
            What the operation returns.
        """
        if self._process != os.getpid():  # A forked child must not speak as its parent.
            self._idle = []
            self._process = os.getpid()
        try:
            driver = self._idle.pop()  # No test first, as another thread could take the last.
        except IndexError:
            driver = _BlockingDriver(self._target)
        try:
            driver.run(operation(driver.conversation, *args, **kwargs)).send(None)
        except StopIteration as finished:
            return finished.value  # type: ignore[no-any-return]
        finally:
            self._idle.append(driver)
        raise AssertionError("a blocking driver never suspends")

    def close(self) -> None:
        """Close the connections that are not in use. A later call opens a new one."""
        while self._idle:
            self._idle.pop().link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
