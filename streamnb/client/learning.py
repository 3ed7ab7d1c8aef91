"""Operations that teach the model and ask it."""

import contextlib
import time
from typing import Any

import msgspec

from streamnb.client.answers import Answer, Answers
from streamnb.client.conversation import Conversation, Steps
from streamnb.errors import InvalidRow, NoWorker, RequestFailed
from streamnb.model.values import Row, amount_of, name_of, plain
from streamnb.wire.encoding import dumps, encode, loads, sendable
from streamnb.wire.facts import RedisFacts
from streamnb.wire.keys import position_of
from streamnb.wire.link import Command
from streamnb.wire.scripts import script

ROOM_WITHOUT_WORKER = 64 * 2**20
"""Bytes of batches that may wait in a log that no worker has ever read."""


def learn(c: Conversation, x: Row, y: Any, w: float = 1.0, *, id: Any = None) -> Steps[str]:
    """Append one event and give its position. A worker refuses a bad row to the dead letters."""
    return (yield from _append(c, x, y, w, id))


def unlearn(
    c: Conversation, x: Row, y: Any, w: float = 1.0, *, id: Any = None, age: int | None = None
) -> Steps[str]:
    """Take back a row that was learned. One that cannot have been goes to the dead letters."""
    return (yield from _append(c, x, y, w, id, unlearn=True, age=plain(age)))


def _append(c: Conversation, x: Row, y: Any, w: float, id: Any, **more: Any) -> Steps[str]:
    name_of(y, "the label")
    event = {"features": sendable(x), "label": plain(y), **more}
    if w != 1:
        event["weight"] = amount_of(w, "the weight")
    if id is not None:
        event["id"] = name_of(id, "the id")
    position = yield from c.call(("XADD", c.keys.events, "*", "json", dumps(event), *c.stamp()))
    return str(position.decode())


def _usage(c: Conversation) -> Command:
    return "HMGET", c.keys.meta, "sent", "mark", "room"


def _sent_if_room(usage: list[bytes | None]) -> int | None:
    """The bytes of batches ever sent, or None if too many of them await a checkpoint."""
    sent, mark, room = int(usage[0] or 0), int(usage[1] or 0), int(usage[2] or ROOM_WITHOUT_WORKER)
    return sent if sent - mark < room else None


def _any_can(facts: RedisFacts, *needs: str) -> bool:
    """Whether a worker is alive, and has no trouble with these."""
    return any(each.get("troubles", {}).keys().isdisjoint(needs) for each in facts.workers.values())


def _wait_for_room(c: Conversation) -> Steps[int]:
    """Gives the bytes ever sent."""
    started = alive = time.monotonic()
    while (sent := _sent_if_room((yield from c.call(_usage(c))))) is None:
        if time.monotonic() - alive > 1:
            facts = yield from c.facts()
            if facts.position == facts.last:  # The count is too high, and nothing really waits.
                return facts.number("sent")
            if _any_can(facts, "learning", "checkpoint"):
                alive = time.monotonic()
            elif time.monotonic() - alive > 1 + c.timeout:
                raise NoWorker(f"the log is full and {c.no_worker(facts)}")
        yield min(0.25, 0.002 + (time.monotonic() - started) / 4)
    return sent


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
    mark = len(data) + ((yield from _wait_for_room(c)) if sent is None else sent)
    entry = ("mark", mark, field, data, *c.stamp())
    append = (
        script("append", c.keys, file, before, after, *entry, "file", file, "progress", after)
        if file
        else ("XADD", c.keys.events, "*", *entry)  # Lua would hash every byte.
    )
    # A failure or a retry leaves the count too high, which a checkpoint puts right.
    _, result, usage = yield [("HINCRBY", c.keys.meta, "sent", len(data)), append, _usage(c)]
    return result.decode(), _sent_if_room(usage)


def learn_many(c: Conversation, X: Any, y: Any, w: Any = None, *, ids: Any = None) -> Steps[str]:
    """Append rows in order, no faster than the workers learn, and give the last position."""
    from streamnb.wire.batches import event_parts

    position, done, sent = "", 0, None
    try:
        for field, data, rows in event_parts(X, y, w, ids):
            position, sent = yield from append_batch(c, field, data, sent=sent)
            done += rows
    except NoWorker as error:
        raise NoWorker(f"{error}; the first {done:,} rows were sent") from None
    return position or (yield from c.facts()).last


def wait(c: Conversation, position: str, timeout: float | None = None) -> Steps[None]:
    """Return once a worker has learned up to a position. By default, wait as long as one lives."""
    position_of(position)
    started = alive = time.monotonic()
    while True:
        left = 1.0 if timeout is None else started + timeout - time.monotonic()
        try:
            yield from c.ask("position", position, timeout=min(max(left, 0.01), 1.0))
            return
        except (NoWorker, RequestFailed) as error:
            if isinstance(error, RequestFailed) and error.code != "behind":
                raise
            facts = yield from c.facts_if_allowed()
        if facts and _any_can(facts, "learning"):
            alive = time.monotonic()
            if position_of(facts.last) < position_of(position):
                raise RequestFailed(
                    f"the log ends at {facts.last}, so it lost or never had {position}",
                    "behind",
                )
        is_late = timeout is not None and time.monotonic() - started >= timeout
        if is_late or time.monotonic() - alive > c.timeout:
            raise c.no_worker(facts)


def predict(
    c: Conversation,
    x: Row,
    *,
    id: Any = None,
    after: str | None = None,
    explain: bool = False,
    top: int | None = None,
) -> Steps[Answer]:
    """Classify a row. `id` remembers it for `label`, and `after` is a position to learn first."""
    request: dict[str, Any] = {"features": sendable(x)}
    if id is not None:
        request["id"] = name_of(id, "the id")
    if after is not None:
        request["after"] = after
    if top is not None:
        request["top"] = plain(top)
    if explain:
        request["explain"] = True
    return Answer.from_reply(msgspec.json.decode((yield from c.request(request))))


def predict_many(c: Conversation, X: Any, *, after: str | None = None) -> Steps[Answers]:
    """Classify a frame, an Arrow table, a 2-D array or a list of dicts."""
    from streamnb.model.rows.frames import as_batch
    from streamnb.wire.batches import request_parts

    answers, batch = Answers(), as_batch(X)
    most = len(batch)
    while len(answers) < len(batch):
        try:
            for field, data, rows in request_parts(batch[len(answers) : len(answers) + most]):
                sent = rows
                answers.add_reply((yield from c.request({"after": after}, field, data)))
        except InvalidRow as error:
            if error.row is None:
                raise
            # Rows are numbered within the part that was sent.
            raise InvalidRow(error.reason, len(answers) + error.row) from None
        except RequestFailed as error:
            if error.code != "too_large" or sent == 1:
                raise
            most = max(sent // 4, 1)
    return answers


def label(c: Conversation, id: Any, y: Any) -> Steps[str | None]:
    """Label a remembered prediction, or correct it. None if the label must wait for it."""
    name_of(y, "the label")
    return (yield from _settle(c, name_of(id, "the id"), plain(y)))


def forget(c: Conversation, id: Any) -> Steps[str | None]:
    """Unlearn a remembered row and delete its features. None if nothing is unlearned yet."""
    return (yield from _settle(c, name_of(id, "the id"), None))


def lookup(c: Conversation, id: Any) -> Steps[dict[str, Any] | None]:
    """A remembered prediction's `features`, `answer`, `time`, `position` and `labels`, or None."""
    name, key = name_of(id, "the id"), c.keys.key
    record, history, since = yield [
        *(("HGET", key(each), name) for each in ("predictions", "labelled")),
        ("ZSCORE", key("waiting_since"), name),
    ]
    if record is None:
        return None
    answer, features = map(loads, record.split(b"\n", 1))
    lines = (line.split(b" ", 1) for line in (history or b"").splitlines())
    return {
        "features": features,
        "answer": {"label": answer["label"], "proba": answer["proba"]},
        "time": answer.get("time", since and float(since) / 1000),
        "position": answer.get("position"),
        "labels": [{"label": loads(label), "position": at.decode()} for at, label in lines],
    }


def is_event(c: Conversation, id: Any) -> Steps[bool]:
    """Whether a live worker has learned an event with this id."""
    if (facts := (yield from c.facts())).workers:
        with contextlib.suppress(NoWorker, RequestFailed):
            question = "ask", "position", "event", name_of(id, "the id")
            return bool(
                loads((yield from c.request({"after": facts.last}, *question, timeout=2)))[
                    "has_event"
                ]
            )
    return False


def _settle(c: Conversation, id: str, y: Any) -> Steps[str | None]:
    message = {"id": id, "forget": True} if y is None else {"id": id, "label": y}
    result = yield from c.run("label", id, b"" if y is None else encode(y), encode(message))
    if isinstance(result, bytes):
        return result.decode() or None
    while (yield from c.call(("XRANGE", c.keys.labels, result[0], result[0]))):
        if not (yield from c.facts()).workers:
            return None
        yield 0.005
    is_early = yield from c.call(("HEXISTS", c.keys.key("early"), id))
    return None if is_early else (yield from c.facts()).last
