"""What a copy of a model should do next, given what Redis holds. Nothing here does I/O.

Workers and mirrors decide alike, except that a mirror may not write, and so waits for a worker
wherever something must be repaired.

Redis stores two values that say which history it holds. The *origin* is the time at which the model
was created, which tells it from an earlier or a later model of the same name. The *lineage* is a
random name that copies share as long as they have folded the same entries. A worker that must go on
past a hole in the log *forks*: it commits a checkpoint under a new lineage, and the others load it.
"""

import enum
from typing import NamedTuple

from streamnb.wire.facts import RedisFacts


class Action(enum.Enum):
    """What to do next. After any but `FOLLOW` and `WAIT`, ask Redis and decide again."""

    FOLLOW = "read on from the copy's position"
    WAIT = "leave it to another process, and look again soon"
    DROP = "throw the copy away, because the model was deleted"
    OPEN = "load the model, or create it if there is none"
    LOAD = "take up the newest good checkpoint"
    WRITE_BACK = "Redis has lost the model, so store the copy as its checkpoint"
    SET_ASIDE = "a new model has taken a lost one's place, so put the copy in the history and load"
    FORK = "go on from what the log still has, under a new lineage"


class Copy(NamedTuple):
    """Where a process's own state stands."""

    origin: int
    lineage: str
    position: str
    consumed: int


class Writer(NamedTuple):
    """What a worker knows besides."""

    name: str
    loaded_serial: int
    """The serial number of the checkpoint that it loaded last."""
    has_waited: bool
    """Whether it has given the other workers time to write a checkpoint past a hole."""


def is_in_step(facts: RedisFacts, copy: Copy) -> bool:
    """Whether reading on from the copy's position misses nothing."""
    if facts.lineage != copy.lineage:
        return False
    return facts.verdict == "intact" and not facts.missing_after(copy.consumed)


def decide(facts: RedisFacts, copy: Copy | None, writer: Writer | None = None) -> Action:
    """The next action of a worker, or without `writer` that of a mirror.

    The facts must have been asked for at the copy's position.
    """
    if copy and copy.origin <= facts.deleted:
        return Action.DROP
    has_model = bool(facts.origin)
    if not writer and not has_model:
        return Action.WAIT
    if not copy:
        return Action.OPEN if writer else Action.LOAD

    redis_lost_it = not has_model or facts.origin > copy.origin
    if writer and redis_lost_it:
        # A worker that started since may have made a new model. That one can give way only while
        # the log still has all that it learned.
        return Action.SET_ASIDE if has_model and facts.removed else Action.WRITE_BACK
    if facts.lineage != copy.lineage:
        return Action.LOAD
    if is_in_step(facts, copy):
        return Action.FOLLOW

    # The log does not go on from the position.
    checkpoint_is_ahead = facts.consumed > copy.consumed
    if not writer:
        return Action.LOAD if checkpoint_is_ahead or facts.verdict == "diverged" else Action.WAIT
    if facts.verdict == "replaced":  # No checkpoint and no other worker has the new stream's start.
        return Action.FORK
    if facts.verdict == "diverged":
        checkpoint_helps = facts.position != copy.position
    else:  # One that was loaded and left the copy behind is damaged.
        checkpoint_helps = checkpoint_is_ahead and facts.number("serial") != writer.loaded_serial
    if checkpoint_helps:
        return Action.LOAD
    # Another worker may have read the missing entries, and will then checkpoint them.
    others_may_be_alive = facts.needs_roster or bool(facts.workers.keys() - {writer.name})
    if others_may_be_alive and not writer.has_waited:
        return Action.WAIT
    return Action.FORK
