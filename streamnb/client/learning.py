"""Operations that teach the model and ask it."""

import time
from typing import Any

import msgspec

from streamnb.client.answers import Answer, Answers
from streamnb.client.appending import append_batch
from streamnb.client.conversation import Conversation, Steps
from streamnb.errors import InvalidRow, NoWorker, RequestFailed
from streamnb.model.values import Row, amount_of, as_scalar, name_of
from streamnb.wire.encoding import dumps, sendable
from streamnb.wire.keys import position_of


def learn(c: Conversation, x: Row, y: Any, w: float = 1.0, *, id: Any = None) -> Steps[str]:
    """Append one labelled row to the log, without waiting for a worker to learn it.

    A row that the worker refuses goes to the dead letters.

    Parameters
    ----------
    x
        The features by name, nested if you like.
    y
        The label: a string, a number or a boolean.
    w
        The row's weight.
    id
        The row is learned once per id, so with one it is safe to send again.

    Returns
    -------
    str
        The row's position in the log, for `wait` or for `after`.

    Raises
    ------
    InvalidRow
        If the label, weight or id is not allowed, or the row cannot be sent. Nothing was sent.
    """
    return (yield from _append(c, x, y, w, id))


def unlearn(
    c: Conversation, x: Row, y: Any, w: float = 1.0, *, id: Any = None, age: int | None = None
) -> Steps[str]:
    """Take back a row that was learned.

    A row that cannot have been learned goes to the dead letters.

    Parameters
    ----------
    x, y, w
        The features, label and weight, as they were learned.
    id
        The row is taken back once per id.
    age
        How many rows were learned since. A model with a half-life needs it.

    Returns
    -------
    str
        The entry's position in the log, for `wait` or for `after`.

    Raises
    ------
    InvalidRow
        If the label, weight or id is not allowed, or the row cannot be sent. Nothing was sent.
    """
    return (yield from _append(c, x, y, w, id, unlearn=True, age=as_scalar(age)))


def _append(c: Conversation, x: Row, y: Any, w: float, id: Any, **more: Any) -> Steps[str]:
    name_of(y, "the label")  # Raises for what cannot be a label.
    event = {"features": sendable(x), "label": as_scalar(y), **more}
    if w != 1:
        event["weight"] = amount_of(w, "the weight")
    if id is not None:
        event["id"] = name_of(id, "the id")
    position = yield from c.call(("XADD", c.keys.events, "*", "json", dumps(event), *c.stamp()))
    return str(position.decode())


def learn_many(c: Conversation, X: Any, y: Any, w: Any = None, *, ids: Any = None) -> Steps[str]:
    """Append rows in order, in batches, and no faster than the workers learn them.

    Only the rows that a worker refuses go to the dead letters, not their batches.

    Parameters
    ----------
    X
        A frame, an Arrow table, a 2-D array or a list of dicts.
    y
        A label for each row.
    w
        A weight for each row, by default 1.
    ids
        An id for each row, as in `learn`.

    Returns
    -------
    str
        The last batch's position in the log, for `wait` or for `after`.

    Raises
    ------
    InvalidRow
        If the lengths differ, or a row cannot be sent. Nothing was sent.
    NoWorker
        If the log is full and no worker empties it. The message says how many rows were sent.
    """
    from streamnb.wire.batches import event_parts

    position = ""
    rows_sent = 0
    bytes_sent = None
    try:
        for field, data, rows in event_parts(X, y, w, ids):
            position, bytes_sent = yield from append_batch(c, field, data, sent=bytes_sent)
            rows_sent += rows
    except NoWorker as error:
        raise NoWorker(f"{error}; the first {rows_sent:,} rows were sent") from None
    if not position:  # There were no rows.
        facts = yield from c.facts()
        return facts.last
    return position


def wait(c: Conversation, position: str, timeout: float | None = None) -> Steps[None]:
    """Wait until a worker has learned the log up to a position.

    Parameters
    ----------
    position
        What `learn` or another call gave.
    timeout
        The most seconds to wait. By default, wait for as long as a worker is learning.

    Raises
    ------
    NoWorker
        If `timeout` passes, or no worker can learn for as long as the client's timeout.
    RequestFailed
        With the code "behind", if the log ends before the position.
    InvalidRow
        If it is not a position.
    """
    wanted = position_of(position)
    started = time.monotonic()
    worker_seen_at = started
    while True:
        left = 1.0 if timeout is None else started + timeout - time.monotonic()
        try:
            yield from c.ask("position", position, timeout=min(max(left, 0.01), 1.0))
            return
        except (NoWorker, RequestFailed) as error:
            if isinstance(error, RequestFailed) and error.code != "behind":
                raise
            facts = yield from c.facts_if_allowed()
        if facts and facts.any_worker_can("learning"):
            worker_seen_at = time.monotonic()
            if position_of(facts.last) < wanted:
                raise RequestFailed(
                    f"the log ends at {facts.last}, so it lost or never had {position}",
                    "behind",
                )
        is_late = timeout is not None and time.monotonic() - started >= timeout
        if is_late or time.monotonic() - worker_seen_at > c.timeout:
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
    """Ask a worker for the class of one row.

    Parameters
    ----------
    x
        The features by name, nested if you like.
    id
        Remember the row under this id, so that `label` can teach it later.
    after
        A position that the worker must have learned before it answers.
    explain
        Add an explanation to the answer.
    top
        Give only this many classes in `proba`, likeliest first.

    Returns
    -------
    Answer
        The label, each class's probability, and the features that added nothing.

    Raises
    ------
    InvalidRow
        If a value does not fit its feature, or the row cannot be sent.
    NoWorker
        If none answered within the client's timeout.
    RequestFailed
        If the worker sent an error, such as "behind" for an `after` that it did not reach.
    """
    request: dict[str, Any] = {"features": sendable(x)}
    if id is not None:
        request["id"] = name_of(id, "the id")
    if after is not None:
        request["after"] = after
    if top is not None:
        request["top"] = as_scalar(top)
    if explain:
        request["explain"] = True
    reply = yield from c.request(request)
    return Answer.from_reply(msgspec.json.decode(reply))


def predict_many(c: Conversation, X: Any, *, after: str | None = None) -> Steps[Answers]:
    """Ask a worker for the classes of many rows, in as few requests as they fit.

    Parameters
    ----------
    X
        A frame, an Arrow table, a 2-D array or a list of dicts.
    after
        A position that the worker must have learned before it answers.

    Returns
    -------
    Answers
        An `Answer` for each row, in order. Its `labels` lists just the labels.

    Raises
    ------
    InvalidRow
        If a row is refused. The error's `row` is its number.
    NoWorker
        If none answered within the client's timeout.
    RequestFailed
        If the worker sent an error, such as "behind" for an `after` that it did not reach.
    """
    from streamnb.model.rows.frames import as_batch
    from streamnb.wire.batches import request_parts

    answers = Answers()
    batch = as_batch(X)
    most_rows = len(batch)
    while len(answers) < len(batch):
        start = len(answers)
        try:
            for field, data, rows in request_parts(batch[start : start + most_rows]):
                rows_asked = rows
                reply = yield from c.request({"after": after}, field, data)
                answers.add_reply(reply)
        except InvalidRow as error:
            if error.row is None:
                raise
            # Rows are numbered within the part that was sent.
            raise InvalidRow(error.reason, len(answers) + error.row) from None
        except RequestFailed as error:
            if error.code != "too_large" or rows_asked == 1:
                raise
            most_rows = max(rows_asked // 4, 1)
    return answers
