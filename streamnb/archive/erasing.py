"""Removing a selection's rows from Redis: its predictions, dead letters and snapshots."""

from collections.abc import Iterator
from typing import Any

from streamnb.archive.selection import Selection
from streamnb.client import dead_letters, history, labelling
from streamnb.client.conversation import Conversation, Steps
from streamnb.config import StreamLimits
from streamnb.model.rows import frames
from streamnb.wire.arrow import read_table
from streamnb.wire.encoding import loads
from streamnb.wire.keys import Position, position_of

_PAGE = 200


def forget_predictions(c: Conversation, selection: Selection) -> Steps[int]:
    """Forget the selected ones, which also reaches those that an archive's base has learned."""
    forgotten = 0
    for index in ("waiting_since", "labelled_since"):  # In this order, as a label moves one on.
        stop = yield from c.call(("ZCARD", c.keys.key(index)))
        while stop:  # From the end, so that removing some skips none.
            start = max(stop - _PAGE, 0)
            ids = yield from c.call(("ZRANGE", c.keys.key(index), start, stop - 1))
            for id, found in (yield from labelling.look_up_all(c, ids)):
                if _is_selected(selection, found):
                    yield from labelling.forget(c, id)
                    forgotten += 1
            stop = start
    return forgotten


def _is_selected(selection: Selection, found: Any) -> bool:
    """By time, a labelled one goes by its labels, as its rows in the archive do."""
    if any(selection.has_value(each["features"]) for each in (found, *found["earlier"])):
        return True
    times = [position_of(each["position"])[0] for each in found["labels"]]
    return all(
        each in selection.milliseconds for each in times or [round(1000 * (found["time"] or 0))]
    )


def delete_dead_letters(c: Conversation, selection: Selection) -> Steps[int]:
    """Delete those that came within the selection's time, or hold one of its values."""
    deleted = 0
    start = b"-"
    while page := (yield from c.call(("XRANGE", c.keys.dead, start, "+", "COUNT", _PAGE // 10))):
        ids = [id.decode() for id, fields in page if _is_selected_letter(selection, fields)]
        deleted += yield from dead_letters.delete_dead(c, ids)
        start = b"(" + page[-1][0]
    return deleted


def _is_selected_letter(selection: Selection, fields: list[bytes]) -> bool:
    kind, data, *_, source = fields
    if position_of(source)[0] in selection.milliseconds:
        return True
    try:
        return any(map(selection.has_value, _rows_in(kind, data)))
    except (ValueError, RecursionError, LookupError, TypeError):
        # It cannot be read, so any mention of a value may be the customer's.
        return any(value.encode(errors="replace") in data for _, value in selection.values)


def _rows_in(kind: bytes, data: bytes) -> Iterator[Any]:
    if kind == b"label":
        return iter(())
    if kind == b"arrow":
        limits = StreamLimits()
        table = read_table(data, limits.batch_rows, limits.batch_bytes)
        return frames.rows_of(table.select(range(2, table.num_columns)))
    return (loads(line)["features"] for line in (data.splitlines() if kind == b"jsonl" else [data]))


def outdate_log(c: Conversation) -> Steps[None]:
    """Have both checkpoints written anew, so that they and the log keep nothing from before."""
    for _ in range(2):
        position = yield from c.run("change", "note", "{}", *c.stamp())
        yield from c.ask("checkpoint", position.decode())


def delete_snapshots(c: Conversation, since: Position | None, until: Position) -> Steps[int]:
    """Delete those of the history that are from within that stretch of the log."""
    deleted = 0
    for snapshot in (yield from history.snapshots(c)):
        if since and since <= position_of(snapshot["id"]) <= until:
            deleted += yield from history.delete_snapshot(c, snapshot["id"])
    return deleted
