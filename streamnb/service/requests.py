"""Reading and checking one entry of the requests stream."""

from streamnb.errors import InvalidRow
from streamnb.model.values import shown
from streamnb.wire import messages
from streamnb.wire.encoding import Fields, paired, within
from streamnb.wire.messages import LONGEST_TIMEOUT, TOKEN, Question

_NOT_ABOUT_ONE_ROW = (b"ask", b"arrow", b"jsonl")
_ASKS = (b"status", b"position", b"checkpoint")


def arrival(entry: bytes) -> float:
    """When Redis took the entry with that id, in seconds by its clock."""
    return int(entry[: entry.index(b"-")]) / 1000


def read(flat: list[bytes], limit: int) -> tuple[Question, Fields | None]:
    """The message, and the entry's fields. Raises `InvalidRow` if it is malformed.

    For a prediction of one row, the message is a `Request` and there are no fields. Otherwise they
    hold a batch of rows, or under `ask` a question about the model.
    """
    fields = None
    if len(flat) == 2 and flat[0] == b"json":  # The commonest request needs no dict.
        data = flat[1]
    else:
        fields = paired(flat)
        if b"json" not in fields:
            raise InvalidRow("a request needs a field named 'json'")
        data = fields[b"json"]
        if fields.keys().isdisjoint(_NOT_ABOUT_ONE_ROW):
            fields = None

    question: Question
    top = None
    if fields is None:
        question = messages.read_request(within(data, limit, "event_bytes"))
        top = question.top
    elif fields.get(b"ask", b"status") in _ASKS:
        question = messages.read_question(within(data, max(limit, 1024), "event_bytes"))
    else:
        raise InvalidRow("ask must be status, position or checkpoint")

    if not TOKEN.fullmatch(question.reply):
        raise InvalidRow(f"the reply token {shown(question.reply)} must match {TOKEN.pattern}")
    if top is not None and top < 1:
        raise InvalidRow("top must be at least 1")
    if not 0 < question.timeout <= LONGEST_TIMEOUT:
        raise InvalidRow(f"the timeout must be above 0 and at most {LONGEST_TIMEOUT} seconds")
    return question, fields
