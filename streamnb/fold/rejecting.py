"""Turning what cannot be applied into a dead letter, so that the fold can go on."""

from streamnb.fold import counters, entries
from streamnb.fold.progress import put_bounded
from streamnb.fold.state import DeadLetter, FoldState
from streamnb.model.values import printable
from streamnb.wire.encoding import Fields, dumps

_EXCERPT = 1024
_REFUSALS_KEPT = 32


def reject(state: FoldState, position: bytes, field: bytes, value: bytes, reason: str) -> None:
    """Count one rejection and queue its dead letter, which holds `value` under `field`."""
    if len(value) > state.config.limits.batch_bytes:
        field = b"excerpt"
        value = value[:_EXCERPT]
    state.progress.counts[counters.REJECTED] += 1
    state.dead_letters.append(DeadLetter(position, field, value, printable(reason[:_EXCERPT])))


def reject_entry(state: FoldState, position: bytes, fields: Fields, error: Exception) -> None:
    """Reject a whole entry, because reading or applying it raised."""
    kind = entries.kind_of(fields)
    reason = str(error) if isinstance(error, ValueError) else f"the entry is malformed: {error!r}"
    if kind in entries.CHANGES:  # The client that asked for the change looks its position up.
        why = printable(reason[:_EXCERPT])
        put_bounded(state.progress.refusals, position.decode(), why, most=_REFUSALS_KEPT)
    if kind in (b"json", b"jsonl", b"arrow"):  # Rows are kept whole, so that they can be retried.
        reject(state, position, kind, fields[kind], reason)
        return
    texts = {
        name.decode(errors="replace"): value[:_EXCERPT].decode(errors="replace")
        for name, value in fields.items()
    }
    reject(state, position, b"entry", dumps(texts), reason)
