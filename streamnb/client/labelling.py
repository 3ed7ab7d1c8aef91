"""Operations on remembered predictions: labelling, forgetting, looking up and listing."""

import contextlib
import heapq
from numbers import Integral
from typing import Any

from streamnb.client.conversation import Conversation, Steps
from streamnb.client.reports import GivenLabel, Prediction, RememberedPrediction, WaitingPrediction
from streamnb.errors import InvalidConfig, NoWorker, RequestFailed
from streamnb.model.values import as_scalar, name_of, shown
from streamnb.wire.encoding import encode, loads

_ALL = 2**31
_SCANNED_AT_ONCE = 200  # Redis does nothing else meanwhile.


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
        A dict of its `features`, `answer`, `time`, `position`, `labels` and `earlier` predictions.
        None if it was never made, has expired or was forgotten.

    Raises
    ------
    InvalidRow
        If the id is not allowed.
    """
    found = yield from look_up_all(c, [name_of(id, "the id").encode()])
    return found[0][1] if found else None


def unlabelled(
    c: Conversation, limit: int = 20, least_sure: bool = True
) -> Steps[list[WaitingPrediction]]:
    """List remembered predictions that wait for a label, for a person to give. It needs no worker.

    Parameters
    ----------
    limit
        The most to give.
    least_sure
        Start with those whose two likeliest classes were closest, as they teach the most. That goes
        through all that wait. Otherwise start with the oldest.

    Returns
    -------
    list of WaitingPrediction
        Each is what `lookup` gives, with its `id` and its `margin`, the gap between those classes.

    Raises
    ------
    InvalidConfig
        If the limit is not a whole number above 0.
    """
    if not isinstance(limit, Integral) or limit < 1:
        raise InvalidConfig(f"the limit must be a whole number above 0, not {shown(limit)}")
    if least_sure:
        ids = yield from _least_sure(c, limit)
    else:
        ids = yield from c.call(
            ("ZRANGE", c.keys.key("waiting_since"), 0, min(int(limit), _ALL) - 1)
        )
    waiting: list[WaitingPrediction] = []
    for start in range(0, len(ids), _SCANNED_AT_ONCE):
        for id, found in (yield from look_up_all(c, ids[start : start + _SCANNED_AT_ONCE])):
            if not found["labels"]:  # It may have got one meanwhile.
                first, second = heapq.nlargest(2, [*found["answer"]["proba"].values(), 0.0, 0.0])
                waiting.append({"id": id, "margin": first - second, **found})
    return waiting


def _least_sure(c: Conversation, limit: int) -> Steps[list[bytes]]:
    """The ids of the waiting predictions with the least margins."""
    least: set[tuple[float, bytes]] = set()  # A scan may give one twice.
    cursor = _ALL
    while True:
        cursor, *found = yield from c.run("unsure", cursor, _SCANNED_AT_ONCE)
        least.update(zip(map(float, found[1::2]), found[::2], strict=True))
        if not cursor:
            return list(dict.fromkeys(id for _, id in heapq.nsmallest(limit, least)))
        if len(least) > 2 * limit:
            least = set(heapq.nsmallest(limit, least))


def look_up_all(c: Conversation, ids: list[bytes]) -> Steps[list[tuple[str, RememberedPrediction]]]:
    """Those of some ids that are remembered, each with its prediction."""
    if not ids:
        return []
    hashes = "predictions", "earlier", "labelled"
    records, earlier, histories = yield [("HMGET", c.keys.key(each), *ids) for each in hashes]
    found = []
    for id, record, replaced, history in zip(ids, records, earlier, histories, strict=True):
        if record is None:
            continue
        latest = _prediction(*record.split(b"\n", 1))
        if latest["time"] is None:  # An old release stored none in the record.
            since = yield from c.call(("ZSCORE", c.keys.key("waiting_since"), id))
            latest["time"] = float(since) / 1000 if since else None
        lines = (replaced or b"").split(b"\n")
        remembered: RememberedPrediction = {
            **latest,
            "labels": list(map(_given_label, (history or b"").splitlines())),
            "earlier": list(map(_prediction, lines[::2], lines[1::2])),
        }
        found.append((id.decode(), remembered))
    return found


def _prediction(answer_line: bytes, row_line: bytes) -> Prediction:
    answer = loads(answer_line)
    return {
        "features": loads(row_line),
        "answer": {"label": answer["label"], "proba": answer["proba"]},
        "time": answer.get("time"),
        "position": answer.get("position"),
    }


def _given_label(line: bytes) -> GivenLabel:
    position, given = line.split(b" ", 1)
    return {"label": loads(given), "position": position.decode()}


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
