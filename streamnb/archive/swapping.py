"""Making a rebuilt model the live one, while traffic flows.

It is brought to the end of the log here. The few entries that come while it is sent are copied into
the same entry by Redis, in one step, and each replica folds them into it. So it misses none.
"""

import contextlib
import secrets

import numpy as np

from streamnb.archive import plans
from streamnb.archive.rebuilding import REPLACED, Rebuild
from streamnb.archive.replaying import take_back
from streamnb.client.blocking import Client
from streamnb.client.conversation import Conversation, Steps, Target
from streamnb.client.managing import await_change
from streamnb.errors import InvalidConfig, InvalidRow, RedisUnavailable, RequestFailed
from streamnb.fold import entries
from streamnb.fold.state import FoldState
from streamnb.model import container
from streamnb.service.reader import OutOfStep, Reader
from streamnb.wire import parts
from streamnb.wire.channel import SharedChannel
from streamnb.wire.link import Link

_ATTEMPTS = 10
_MOST_READS = 2000  # Of the log at a time. One that is still not at its end will hardly get there.


def check_workers(c: Conversation) -> Steps[None]:
    """Raise unless there are workers to take a rebuilt model, and none is too old for that."""
    facts = yield from c.facts()
    for name, report in facts.workers.items():
        if report.get("format", 0) < container.FORMAT:
            raise InvalidConfig(f"the worker {name} is of an earlier release; upgrade it first")
    yield from c.ask("position", None)


def swap_in(client: Client, rebuild: Rebuild, erases: bool) -> str:
    """Give the position from which the rebuilt model is live. Raises if it is not."""
    target = client.perform(_target_of)
    for _ in range(_ATTEMPTS):
        rebuild.catch_up()
        name = secrets.token_hex(8)
        plans.discard_all(rebuild.folder)
        plans.store(rebuild.folder, name, _plan_for(rebuild, erases))
        state = rebuild.new_state()
        with contextlib.closing(Link(target.address, target.keys.slot)) as link:
            reader = Reader(target.keys, link, SharedChannel(link), reads_labels=False)
            reader.state = state
            reader.lineage = rebuild.lineage
            with contextlib.suppress(OutOfStep, RedisUnavailable):
                _fold_to_the_end(reader, state)
            if not reader.state:
                continue
        position = client.perform(_send, state, rebuild.lineage, name, erases)
        if position:
            return position
    plans.discard_all(rebuild.folder)
    raise RequestFailed(
        "the log grew faster than the rebuilt model could follow it, or the archive is not of this"
        " log; nothing was changed"
    )


def _target_of(c: Conversation) -> Steps[Target]:
    yield []
    return c.target


def _fold_to_the_end(reader: Reader, state: FoldState) -> None:
    for _ in range(_MOST_READS):
        has_more = reader.fold_one_read(state, _refuse_replacement)
        state.dead_letters.clear()
        state.for_history.clear()
        if not has_more:
            return


def _refuse_replacement(first_field: bytes) -> None:
    if first_field in entries.REPLACEMENTS:
        raise InvalidConfig(REPLACED)


def _send(c: Conversation, state: FoldState, lineage: str, plan: str, erases: bool) -> Steps[str]:
    """Gives no position if the log has gone too far on meanwhile."""
    stored = yield from parts.store(c.keys, container.pieces(*state.to_contents()), "restore")
    fields = *c.stamp(), "plan", plan, "erases", int(erases)
    result = yield from c.run("rebuilt", lineage, state.progress.position, stored, *fields)
    if result == b"replaced":
        raise InvalidConfig(REPLACED)
    if result == b"behind":
        return ""
    return (yield from await_change(c, result.decode(), InvalidConfig))


def _plan_for(rebuild: Rebuild, erases: bool) -> plans.Plan:
    replay = rebuild.replay
    rows = {number: np.concatenate(each) for number, each in replay.left_out.items()}
    plan = plans.Plan({}, erases, replay.base.number)
    if rebuild.config:
        plan.settings = rebuild.config.model_dump()
        plan.settings_until = replay.position
    if erases:
        for number, more in rebuild.rows_to_erase():
            rows[number] = np.union1d(rows.get(number, more), more)
    if erases and replay.from_base:
        base = rebuild.folder.read_base(replay.base.number)
        for row in replay.from_base:
            with contextlib.suppress(InvalidRow):  # Then the replay has not subtracted it either.
                take_back(base, row)
        plan.new_base = container.pack(*base.to_contents())
    plan.rows = {
        number: each.astype(np.int64).tobytes() for number, each in rows.items() if len(each)
    }
    return plan
