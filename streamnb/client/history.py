"""Operations on a served model's snapshots: the live one, and those of the history."""

import contextlib
import json
from typing import TYPE_CHECKING, cast

from streamnb.client.conversation import Conversation, Steps
from streamnb.client.learning import wait
from streamnb.client.reports import SnapshotReport
from streamnb.errors import InvalidSnapshot
from streamnb.model.values import shown
from streamnb.wire import parts
from streamnb.wire.encoding import paired

if TYPE_CHECKING:
    from streamnb.model.classifier import NaiveBayes


def snapshot_bytes(c: Conversation, id: str | None = None) -> Steps[bytes]:
    """Fetch the served model, or an earlier one, without loading it.

    Parameters
    ----------
    id
        One of the ids that `snapshots` lists. By default, the live model with all that was sent.

    Returns
    -------
    bytes
        The contents of a file that `NaiveBayes.load` opens.

    Raises
    ------
    InvalidSnapshot
        If there is no snapshot of that id, or it is damaged.
    NoWorker
        If the newest checkpoint lacks something that was sent, and no worker makes another.
    """
    if id is not None:
        data = yield from parts.fetch(c.keys, ("HGET", c.keys.key("snapshots"), id))
        if data is None:
            raise InvalidSnapshot(
                f"there is no snapshot {shown(id)}; `streamnb snapshot list` shows them"
            )
        return bytes(data)
    facts = yield from c.facts()
    is_checkpoint_current = facts.origin and not facts.following
    if is_checkpoint_current:
        with contextlib.suppress(InvalidSnapshot):
            return (yield from _checkpoint(c))
    yield from wait(c, facts.last)
    yield from c.ask("checkpoint", facts.last, timeout=max(c.timeout, 60))
    return (yield from _checkpoint(c))


def _checkpoint(c: Conversation) -> Steps[bytes]:
    """The newest checkpoint. If it is damaged, tell the workers, who then write another."""
    from streamnb.model.container import unpack

    stored = yield from parts.fetch(c.keys, ("GET", c.keys.key("snapshot")))
    data = bytes(stored or b"")
    try:
        unpack(data)
    except InvalidSnapshot:
        yield from c.run("damaged")
        raise
    return data


def snapshot(c: Conversation, id: str | None = None) -> Steps["NaiveBayes"]:
    """Fetch the served model, or an earlier one, as a model in this process.

    Parameters
    ----------
    id
        One of the ids that `snapshots` lists. By default, the live model with all that was sent.

    Returns
    -------
    NaiveBayes
        A copy, which does not follow the log.

    Raises
    ------
    InvalidSnapshot
        If there is no snapshot of that id, or it is damaged.
    NoWorker
        If the newest checkpoint lacks something that was sent, and no worker makes another.
    """
    from streamnb.model.classifier import NaiveBayes

    data = yield from snapshot_bytes(c, id)
    return NaiveBayes.from_bytes(data)


def snapshots(c: Conversation) -> Steps[list[SnapshotReport]]:
    """List the earlier models that Redis keeps.

    Returns
    -------
    list of SnapshotReport
        Newest first, each a dict of `id`, `time`, `reason`, `learned` and `bytes`.
    """
    history = yield from c.call(("ZREVRANGE", c.keys.key("history"), 0, -1, "WITHSCORES"))
    times = paired(history)
    if not times:
        return []
    fields = [id + b":about" for id in times]
    descriptions = yield from c.call(("HMGET", c.keys.key("snapshots"), *fields))
    reports = []
    for (id, milliseconds), description in zip(times.items(), descriptions, strict=True):
        if description:  # Or it was dropped between the two reads.
            report = {"id": id.decode(), "time": float(milliseconds) / 1000}
            reports.append(cast(SnapshotReport, report | json.loads(description)))
    return reports


def delete_snapshot(c: Conversation, id: str) -> Steps[bool]:
    """Remove an earlier model from the history, for good.

    Parameters
    ----------
    id
        One of the ids that `snapshots` lists.

    Returns
    -------
    bool
        False if there was no such snapshot.
    """
    return bool((yield from c.run("delete_snapshot", id)))
