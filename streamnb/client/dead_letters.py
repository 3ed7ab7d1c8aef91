"""Operations on the entries that workers refused."""

from collections.abc import Iterable

from streamnb.client.conversation import Conversation, Steps
from streamnb.client.reports import DeadLetter
from streamnb.wire.keys import position_of
from streamnb.wire.scripts import portions


def dead_letters(c: Conversation, limit: int = 100) -> Steps[list[DeadLetter]]:
    """Read the entries that workers refused.

    Parameters
    ----------
    limit
        The most entries to give.

    Returns
    -------
    list of DeadLetter
        Newest first, each a dict of `id`, `source`, `reason`, `kind` and `data`.
    """
    entries = yield from c.call(("XREVRANGE", c.keys.dead, "+", "-", "COUNT", limit))
    return [_dead_letter(id, fields) for id, fields in entries]


def _dead_letter(id: bytes, fields: list[bytes]) -> DeadLetter:
    kind, data, _, reason, _, source = fields
    if kind == b"arrow":
        data = f"({len(data):,} bytes)".encode()
    return {
        "id": id.decode(),
        "source": source.decode(errors="replace"),
        "reason": reason.decode(errors="replace"),
        "kind": kind.decode(errors="replace"),
        "data": data.decode(errors="replace"),
    }


def retry_dead(c: Conversation, ids: Iterable[str] | None = None) -> Steps[int]:
    """Send dead letters through again, as after a change of settings that lets them in.

    Parameters
    ----------
    ids
        The ids that `dead_letters` gave. By default, all.

    Returns
    -------
    int
        How many were sent. Those that are refused again become new dead letters.

    Raises
    ------
    InvalidRow
        If one of the ids is not a log position.
    """
    return (yield from _run_on(c, "retry", ids))


def delete_dead(c: Conversation, ids: Iterable[str] | None) -> Steps[int]:
    """Remove dead letters for good.

    Parameters
    ----------
    ids
        The ids that `dead_letters` gave, or None for all.

    Returns
    -------
    int
        How many were removed.

    Raises
    ------
    InvalidRow
        If one of the ids is not a log position.
    """
    return (yield from _run_on(c, "delete_dead", ids))


def _run_on(c: Conversation, script: str, ids: Iterable[str] | None) -> Steps[int]:
    """Run a script on some letters or on all, and add up what it gives."""
    if ids is None:
        return (yield from _run_on_all(c, script))
    named = [ids] if isinstance(ids, str) else ids
    checked = [f"{milliseconds}-{sequence}" for milliseconds, sequence in map(position_of, named)]
    moved = 0
    for some in portions([id] for id in checked):
        moved += yield from c.run(script, *some)
    return moved


def _run_on_all(c: Conversation, script: str) -> Steps[int]:
    """Only up to the present end, as letters that fail again come back."""
    newest = yield from c.call(("XREVRANGE", c.keys.dead, "+", "-", "COUNT", 1))
    if not newest:
        return 0
    end, _ = newest[0]
    start = b"-"
    moved = 0
    while True:
        page = yield from c.call(("XRANGE", c.keys.dead, start, end, "COUNT", 200))
        if not page:
            return moved
        ids = [id for id, _ in page]
        moved += yield from c.run(script, *ids)
        start = b"(" + ids[-1]
