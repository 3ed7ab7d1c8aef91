"""Appending batches to the log no faster than workers fold them, so that Redis does not fill."""

import time

from streamnb.client.conversation import Conversation, Special, Steps
from streamnb.errors import NoWorker
from streamnb.wire.link import Command
from streamnb.wire.memory import Memory, info_fields
from streamnb.wire.scripts import script


def _usage(c: Conversation) -> Command:
    """Reads the bytes of batches ever sent, those that a checkpoint covers, and the limit."""
    return "HMGET", c.keys.meta, "sent", "mark", "room"


def _room_before_any_worker(c: Conversation) -> Steps[int]:
    """The limit that a worker's first checkpoint will state."""
    replies = yield Special([("INFO", "memory")], is_optional=True)
    memory = Memory.from_info(info_fields(replies[0])) if replies else Memory()
    return memory.room_in_log(checkpoint_bytes=0)


def _sent_if_room(c: Conversation, usage: list[bytes | None]) -> Steps[int | None]:
    """The bytes of batches ever sent, or None if too many of them await a checkpoint."""
    sent, checkpointed, room = (int(each or 0) for each in usage)
    if not room:
        room = yield from _room_before_any_worker(c)
    return sent if sent - checkpointed < room else None


def _wait_for_room(c: Conversation) -> Steps[int]:
    """Wait until the log may take another batch, and give the bytes of batches ever sent."""
    started = time.monotonic()
    worker_seen_at = started
    while True:
        usage = yield from c.call(_usage(c))
        sent = yield from _sent_if_room(c, usage)
        if sent is not None:
            return sent
        if time.monotonic() - worker_seen_at > 1:
            facts = yield from c.facts()
            if facts.position == facts.last:  # The count is too high, and nothing really waits.
                return facts.number("sent")
            if facts.any_worker_can("learning", "checkpoint"):
                worker_seen_at = time.monotonic()
            elif time.monotonic() - worker_seen_at > 1 + c.timeout:
                raise NoWorker(f"the log is full and {c.no_worker(facts)}")
        yield min(0.25, 0.002 + (time.monotonic() - started) / 4)


def append_batch(
    c: Conversation,
    field: str,
    data: bytes,
    file: str = "",
    before: str = "",
    after: str = "",
    *,
    sent: int | None = None,
) -> Steps[tuple[str, int | None]]:
    """Append a batch once there is room. Gives its position, and `sent` for one that follows now.

    A file's batch takes its progress from `before` to `after`, or gives "already" or "overtaken".
    """
    if sent is None:
        sent = yield from _wait_for_room(c)
    entry = ("mark", sent + len(data), field, data, *c.stamp())
    if file:
        progress = ("file", file, "progress", after)
        append = script("append", c.keys, file, before, after, *entry, *progress)
    else:
        append = ("XADD", c.keys.events, "*", *entry)  # Lua would hash every byte.
    # A failure or a retry leaves the count too high, which a checkpoint puts right.
    _, result, usage = yield [("HINCRBY", c.keys.meta, "sent", len(data)), append, _usage(c)]
    sent = yield from _sent_if_room(c, usage)
    return result.decode(), sent
