"""What a request's reply is."""

from typing import Any

from streamnb.errors import InvalidRow
from streamnb.fold.ids import fingerprint
from streamnb.fold.state import State
from streamnb.model.values import text_of
from streamnb.wire.arrow import read_table
from streamnb.wire.batches import read_lines
from streamnb.wire.encoding import Fields, encode, paired
from streamnb.wire.messages import TOKEN, Request, read_row
from streamnb.wire.top import likeliest

MOST_BYTES = 4 * 2**20
"""Of a batch's probabilities, and of the replies that wait to be sent together."""

_ONLY_TEXT = frozenset({str})


class TooLarge(InvalidRow):
    pass


def error_reply(code: str, message: str | InvalidRow) -> bytes:
    error: dict[str, Any] = {"code": code, "message": str(message)}
    if isinstance(message, InvalidRow) and message.row is not None:
        error |= {"row": message.row, "reason": message.reason}
    return encode({"error": error})


def position_reply(state: State, event: bytes | None = None) -> bytes:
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


def rows_asked(state: State, fields: Fields) -> Any:
    limits = state.config.limits
    if b"arrow" in fields:
        return read_table(fields[b"arrow"], limits.batch_rows, limits.batch_bytes)
    lines = read_lines(fields[b"jsonl"], limits.batch_rows, limits.batch_bytes)
    return [read_row(line).features for line in lines]


def salvaged_token(flat: list[bytes]) -> str:
    """Where to send the error for a request that cannot be read, or ""."""
    data: bytes = paired(flat).get(b"json", b"")
    ends = (data[:4096] + b" " + data[-4096:]).decode(errors="replace")
    for after_name in ends.split('"reply"')[1:]:
        before, *values = after_name.split('"', 2)
        if before.strip() == ":" and len(values) == 2 and TOKEN.fullmatch(values[0]):
            return values[0]
    return ""


def row_reply(state: State, request: Request) -> dict[str, Any]:
    label, proba, ignored = state.model.answer_one(request.features)
    reply: dict[str, Any] = {"label": label, "proba": proba, "position": state.progress.position}
    reply["ignored"] = ignored
    if not _ONLY_TEXT.issuperset(map(type, proba)):  # JSON keys are text, so labels go beside them.
        reply["labels"] = list(proba)
        reply["proba"] = {text_of(label, "a label"): p for label, p in proba.items()}
    if request.explain:
        reply["explanation"] = state.model.explain_one(request.features)
    return reply


def batch_reply(state: State, fields: Fields) -> bytes:
    """A line of JSON, then the probabilities as float64 and the choices as int32."""
    rows = rows_asked(state, fields)
    if (size := 8 * len(rows) * len(state.model.class_counts)) > MOST_BYTES:
        raise TooLarge(f"the reply would be {size:,} bytes; send fewer rows at a time")
    return answers_reply(state, rows)


def answers_reply(state: State, rows: Any) -> bytes:
    scored = state.model.answer_many(rows, reasons=True)
    header = {
        "labels": scored.labels,
        "rows": len(scored.choices),
        "position": state.progress.position,
        "ignored": scored.ignored,
    }
    return b"".join([encode(header), b"\n", scored.values.tobytes(), scored.choices.tobytes()])
