"""The fold's loop: it hands each entry of the log to the code for its kind.

No entry, however bad, stops the fold. One that cannot be applied becomes a dead letter.
"""

from collections.abc import Sequence

from streamnb.errors import InvalidConfig, InvalidRow
from streamnb.fold import changes, counters, entries, late_labels
from streamnb.fold.events import learn_event, learn_lines, learn_table
from streamnb.fold.forgotten import BROUGHT_BACK
from streamnb.fold.ids import key_of
from streamnb.fold.journal import Changed
from streamnb.fold.progress import put_bounded
from streamnb.fold.rejecting import reject, reject_entry
from streamnb.fold.state import FoldState
from streamnb.model import container
from streamnb.wire.encoding import Entry, Fields, paired
from streamnb.wire.keys import position_of

_ROLLBACKS_KEPT = 32


def fold(state: FoldState, log: Sequence[Entry]) -> None:
    """Apply the next entries of the log to the state, in order.

    If this raises, the state is part of the way through an entry and must be thrown away.
    """
    passed = 0  # How many of the entries the progress has moved past. It moves in bulk, for speed.
    for index, (position, flat) in enumerate(log):
        try:
            is_lone_event = len(flat) == 2 and flat[0] == b"json"
            if is_lone_event:  # The commonest entry needs no dict of its fields.
                state.progress.size += len(flat[1])
                learn_event(state, position, flat[1])
            else:
                state.progress.advance(log[passed:index])  # A change may keep a copy of the state.
                passed = index
                state.progress.size += sum(map(len, flat))
                _apply_fields(state, position, paired(flat))
        except MemoryError:
            raise  # Another replica may have the memory, and the two must not part ways.
        except Exception as error:
            reject_entry(state, position, paired(flat), error)
    state.trainer.catch_up()
    state.progress.advance(log[passed:])


def _apply_fields(state: FoldState, position: bytes, fields: Fields) -> None:
    """Apply an entry, unless its producer sent it a second time after losing Redis's reply."""
    if b"mark" in fields:
        state.progress.batch_bytes_sent = entries.whole_number(fields, b"mark")
    if b"producer" in fields:
        sequence = entries.whole_number(fields, b"seq")
        is_retry = state.producers.is_repeat(fields[b"producer"], sequence)
        state.progress.counts[counters.DUPLICATES] += int(is_retry)
        if is_retry:
            return
    _apply(state, position, entries.read_entry(fields))
    if state.journal and (kind := entries.kind_of(fields)) in entries.CHANGES:
        contents = state.to_contents() if kind in entries.REPLACEMENTS else None
        state.journal.note(Changed(position.decode(), kind, fields, contents))


def _caught_up(state: FoldState, rebuilt: entries.Rebuilt) -> FoldState:
    """The rebuilt state, once it has folded the entries that came while it was sent."""
    other = FoldState.from_contents(container.unpack(rebuilt.snapshot))
    fold(other, rebuilt.tail)
    ours, theirs = state.progress, other.progress
    if (theirs.origin, theirs.position) != (ours.origin, ours.position):
        raise InvalidConfig(f"the rebuilt model is at {theirs.position}, not at {ours.position}")
    return other


def _apply(state: FoldState, position: bytes, entry: entries.LogEntry) -> None:
    match entry:
        case entries.Event(data):
            learn_event(state, position, data)
        case entries.Batch(is_arrow):
            if is_arrow:
                learn_table(state, position, entry)
            else:
                learn_lines(state, position, entry)
        case entries.LateLabel(id, label):
            try:
                counter = late_labels.apply(state, position, entry)
                state.progress.counts[counter] += 1
            except InvalidRow as error:
                reject(state, position, b"label", entries.label_message(id, label), str(error))
        case entries.ForgetUnknown(id):
            if key_of(id) in state.progress.brought_back:
                reject(state, position, b"label", entries.label_message(id, None), BROUGHT_BACK)
        case entries.RefusedLabel(reason, message):
            reject(state, position, b"label", message, reason)
        case entries.LostEntries(after, lost):
            # Each replica reports the same failover, and the largest report counts.
            newly_lost = lost - state.progress.rollbacks.get(after, 0)
            if newly_lost > 0:
                state.progress.counts[counters.LOST] += newly_lost
                put_bounded(state.progress.rollbacks, after, lost, most=_ROLLBACKS_KEPT)
        case entries.Rebuilt():
            take_over = changes.TakeOver(_caught_up(state, entry), entry.erases)
            changes.apply(state, position_of(position), take_over)
        case _:
            changes.apply(state, position_of(position), entry)
