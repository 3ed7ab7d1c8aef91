"""Operations on remembered predictions: labelling, forgetting and looking up."""

import contextlib
from typing import Any

from streamnb.client.conversation import Conversation, Steps
from streamnb.client.reports import GivenLabel, RememberedPrediction
from streamnb.errors import NoWorker, RequestFailed
from streamnb.model.values import as_scalar, name_of
from streamnb.wire.encoding import encode, loads


def label(c: Conversation, id: Any, y: Any) -> Steps[str | None]:
    """Teach a remembered prediction its true label, or correct the label that it was given.

    Parameters
    ----------
    id
        The id that was given to `predict`.
    y
        The label: a string, a number or a boolean.

    Returns
    -------
    str or None
        A position by which it is learned. None if the label must wait, for its prediction or for
        a worker to take older labels.

    Raises
    ------
    InvalidRow
        If the id or the label is not allowed.
    """
    name_of(y, "the label")  # Raises for what cannot be a label.
    return (yield from _send_label(c, name_of(id, "the id"), as_scalar(y)))


def forget(c: Conversation, id: Any) -> Steps[str | None]:
    """Delete a remembered prediction's features, and unlearn it if it was labelled.

    Parameters
    ----------
    id
        The id that was given to `predict`.

    Returns
    -------
    str or None
        A position by which it is unlearned, or None if nothing is unlearned yet.

    Raises
    ------
    InvalidRow
        If the id is not allowed.
    """
    return (yield from _send_label(c, name_of(id, "the id"), None))


def lookup(c: Conversation, id: Any) -> Steps[RememberedPrediction | None]:
    """Read a remembered prediction. It needs no worker.

    Parameters
    ----------
    id
        The id that was given to `predict`.

    Returns
    -------
    RememberedPrediction or None
        A dict of its `features`, `answer`, `time`, `position` and `labels`. None if it was never
        made, has expired or was forgotten.

    Raises
    ------
    InvalidRow
        If the id is not allowed.
    """
    name = name_of(id, "the id")
    record, history, waiting_since = yield [
        ("HGET", c.keys.key("predictions"), name),
        ("HGET", c.keys.key("labelled"), name),
        ("ZSCORE", c.keys.key("waiting_since"), name),
    ]
    if record is None:
        return None
    answer, features = map(loads, record.split(b"\n", 1))
    labels: list[GivenLabel] = []
    for line in (history or b"").splitlines():
        position, given = line.split(b" ", 1)
        labels.append({"label": loads(given), "position": position.decode()})
    # An old release stored no time in the record.
    indexed_time = float(waiting_since) / 1000 if waiting_since else None
    return {
        "features": features,
        "answer": {"label": answer["label"], "proba": answer["proba"]},
        "time": answer.get("time", indexed_time),
        "position": answer.get("position"),
        "labels": labels,
    }


def is_event(c: Conversation, id: Any) -> Steps[bool]:
    """Whether a live worker has learned an event with this id."""
    facts = yield from c.facts()
    if facts.workers:
        with contextlib.suppress(NoWorker, RequestFailed):
            reply = yield from c.ask("position", facts.last, 2, "event", name_of(id, "the id"))
            return bool(reply["has_event"])
    return False


def _send_label(c: Conversation, id: str, y: Any) -> Steps[str | None]:
    """Give a prediction its label, or with None forget it. Gives the position, if there is one."""
    if y is None:
        result = yield from c.run("label", id, b"", encode({"id": id, "forget": True}))
    else:
        result = yield from c.run("label", id, encode(y), encode({"id": id, "label": y}))
    if isinstance(result, bytes):
        return result.decode() or None

    # It was queued behind older labels, which it must not overtake. A worker takes them in order.
    (entry_id,) = result
    while (yield from c.call(("XRANGE", c.keys.labels, entry_id, entry_id))):
        facts = yield from c.facts()
        if not facts.workers:
            return None
        yield 0.005
    is_early = yield from c.call(("HEXISTS", c.keys.key("early"), id))
    if is_early:
        return None
    facts = yield from c.facts()
    return facts.last
