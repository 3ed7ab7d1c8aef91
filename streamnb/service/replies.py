"""Building the reply to each kind of request. Nothing here talks to Redis."""

from typing import Any

from streamnb.errors import InvalidRow
from streamnb.fold.ids import fingerprint
from streamnb.fold.state import FoldState
from streamnb.wire.arrow import read_table
from streamnb.wire.batches import read_lines
from streamnb.wire.encoding import Fields, encode, keyed_by_text, paired
from streamnb.wire.messages import TOKEN, Request, read_row
from streamnb.wire.top import likeliest

MOST_BYTES = 4 * 2**20
"""Of a batch's probabilities, and of the replies that wait to be sent together."""


class TooLarge(InvalidRow):
    """A batch's reply would be over `MOST_BYTES`, so it must be sent in smaller parts."""


def error_reply(code: str, message: str | InvalidRow) -> bytes:
    """A failure, with the number of the row if one row of a batch caused it."""
    error: dict[str, Any] = {"code": code, "message": str(message)}
    if isinstance(message, InvalidRow) and message.row is not None:
        error |= {"row": message.row, "reason": message.reason}
    return encode({"error": error})


def position_reply(state: FoldState, event: bytes | None = None) -> bytes:
    """How far the fold has come, and whether it has seen the event with that id, if given."""
    reply: dict[str, Any] = {"position": state.progress.position}
    if event is not None:
        reply["has_event"] = fingerprint(event) in state.trainer.ids.known
    return encode(reply)


def with_top(reply: dict[str, Any], top: int) -> dict[str, Any]:
    """With only the likeliest classes, in order."""
    proba = likeliest(reply["proba"], top)
    shortened = reply | {"proba": proba}
    if "labels" in reply:
        label_of = dict(zip(reply["proba"], reply["labels"], strict=False))
        shortened["labels"] = [label_of[name] for name in proba]
    return shortened


def rows_asked(state: FoldState, fields: Fields) -> Any:
    """The rows of a batch request, as an Arrow table or a list of dicts."""
    limits = state.config.limits
    if b"arrow" in fields:
        return read_table(fields[b"arrow"], limits.batch_rows, limits.batch_bytes)
    lines = read_lines(fields[b"jsonl"], limits.batch_rows, limits.batch_bytes)
    return [read_row(line).features for line in lines]


def salvaged_token(flat: list[bytes]) -> str:
    """Where to send the error for a request that cannot be read, or ""."""
    data: bytes = paired(flat).get(b"json", b"")
    # The JSON may be broken or huge, so its two ends are searched as text for `"reply": "token"`.
    ends = (data[:4096] + b" " + data[-4096:]).decode(errors="replace")
    for after_name in ends.split('"reply"')[1:]:
        before, *values = after_name.split('"', 2)
        if before.strip() == ":" and len(values) == 2 and TOKEN.fullmatch(values[0]):
            return values[0]
    return ""


def row_reply(state: FoldState, request: Request) -> dict[str, Any]:
    """The answer for one row, not yet encoded, so that the caller can add to it."""
    label, proba, ignored = state.model.answer_one(request.features)
    reply: dict[str, Any] = {"label": label, "proba": proba, "position": state.progress.position}
    reply["ignored"] = ignored
    by_text = keyed_by_text(proba)
    if by_text is not proba:  # JSON keys are text, so labels go beside them.
        reply["labels"] = list(proba)
        reply["proba"] = by_text
    if request.explain:
        reply["explanation"] = state.model.explain_one(request.features)
    return reply


def batch_reply(state: FoldState, fields: Fields) -> bytes:
    """The answers for a batch request. Raises `TooLarge` before it works any out."""
    rows = rows_asked(state, fields)
    size = 8 * len(rows) * len(state.model.class_counts)
    if size > MOST_BYTES:
        raise TooLarge(f"the reply would be {size:,} bytes; send fewer rows at a time")
    return answers_reply(state, rows)


def answers_reply(state: FoldState, rows: Any) -> bytes:
    """A line of JSON, then the probabilities as float64 and the choices as int32."""
    scored = state.model.answer_many(rows, reasons=True)
    header = {
        "labels": scored.labels,
        "rows": len(scored.choices),
        "position": state.progress.position,
        "ignored": scored.ignored,
    }
    return b"".join([encode(header), b"\n", scored.values.tobytes(), scored.choices.tobytes()])
