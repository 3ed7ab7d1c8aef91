"""Both kinds of link report a real server's errors in its own words, and can be cut."""

import asyncio
import contextlib
import threading

import pytest

from streamnb import RedisRefused, RedisUnavailable
from streamnb.wire.address import Address
from streamnb.wire.async_link import AsyncLink
from streamnb.wire.link import Link
from streamnb.wire.url import Full, NotReady

BLOCKED_READ = ("BLPOP", "nothing", 20)


@pytest.fixture(params=["blocking", "asyncio"])
def link(request, server, stack):
    """A connected link of either kind, with an `exchange` that calls both alike."""
    address = Address(server.url)
    if request.param == "blocking":
        link = stack.enter_context(contextlib.closing(Link(address)))
        link.exchange = lambda *commands, patience=10: link.calls(*commands, patience=patience)
    else:
        runner = stack.enter_context(asyncio.Runner())
        link = AsyncLink(address)
        stack.callback(lambda: runner.run(link.close()))
        link.exchange = lambda *commands, patience=10: runner.run(link.calls(commands, 0, patience))
    assert link.exchange(("PING",)) == [b"PONG"]
    return link


@pytest.mark.parametrize(
    ("text", "kind", "message"),
    [
        ("ERR it went wrong", RedisRefused, "answered: ERR it went wrong$"),
        ("NOPERM not for you", RedisRefused, "answered: NOPERM not for you$"),
        ("NOAUTH log in", RedisRefused, "answered: NOAUTH log in$"),
        ("UNHEARDOF a new code", RedisRefused, "answered: UNHEARDOF a new code$"),
        ("LOADING the data", NotReady, "answered: LOADING the data$"),
        ("READONLY a replica", NotReady, "answered: READONLY a replica$"),
        ("CLUSTERDOWN for now", NotReady, "answered: CLUSTERDOWN for now$"),
        ("TRYAGAIN soon", NotReady, "answered: TRYAGAIN soon$"),
        ("NOGROUP it is gone", NotReady, "answered: NOGROUP it is gone$"),
        ("OOM no room", Full, "is full"),
        ("ERR max number of clients reached", NotReady, "raise maxclients"),
    ],
)
def test_an_error_reply_keeps_its_code_and_leaves_no_reply_behind(link, text, kind, message):
    with pytest.raises(kind, match=message):
        link.exchange(("EVAL", "return redis.error_reply(ARGV[1])", 0, text), ("ECHO", "first"))
    assert link.exchange(("ECHO", "second")) == [b"second"]


def test_a_reply_that_takes_too_long_breaks_the_connection(link):
    with pytest.raises(RedisUnavailable, match="no reply in time"):
        link.exchange(BLOCKED_READ, patience=0.05)
    assert link.exchange(("ECHO", "next")) == [b"next"]


def test_another_thread_can_end_a_blocked_read(link):
    threading.Timer(0.1, link._connection.sever).start()
    with pytest.raises(RedisUnavailable, match="closed by the server"):
        link.exchange(BLOCKED_READ)
    assert link.exchange(("ECHO", "next")) == [b"next"]
