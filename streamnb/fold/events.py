"""Learning the entries that carry rows: one event, or a batch of JSON lines or of Arrow."""

from typing import Any

from streamnb.errors import InvalidRow
from streamnb.fold import counters, former_names
from streamnb.fold.entries import Batch
from streamnb.fold.ids import key_of
from streamnb.fold.progress import put_bounded
from streamnb.fold.rejecting import reject
from streamnb.fold.state import FoldState
from streamnb.model.rows import frames
from streamnb.wire.arrow import read_table
from streamnb.wire.batches import ROWS, read_lines
from streamnb.wire.encoding import dumps, within
from streamnb.wire.feeds import FeedProgress
from streamnb.wire.messages import Event, read_event

_MOST_SCORES = 2**23  # Rows times classes in one call, which bounds its memory.
_FILES_KEPT = 1000

# The columns of an Arrow batch.
_LABELS = 0
_WEIGHTS = 1
_FIRST_FEATURE = 2


def learn_event(state: FoldState, position: bytes, data: bytes) -> None:
    """Learn or unlearn the row in one JSON event. A bad event becomes a dead letter."""
    try:
        event = read_event(within(data, state.config.limits.event_bytes, "event_bytes"))
        provenance = state.provenance
        label = event.label
        if provenance.former_names:
            label = former_names.followed(provenance.former_names, label)
        if event.unlearn:
            _unlearn_event(state, position, event, label)
        elif state.trainer.learn(position, event.features, label, event.weight, event.id):
            provenance.learned_rows.offer(state.trainer.model, event.features)
            if state.journal:
                state.journal.learned(position, event.id, event.features, label, event.weight)
        else:
            state.progress.counts[counters.DUPLICATES] += 1
    except InvalidRow as error:
        reject(state, position, b"json", data, str(error))


def _unlearn_event(state: FoldState, position: bytes, event: Event, label: Any) -> None:
    progress = state.progress
    is_new = state.trainer.unlearn(event.features, label, event.weight, event.id, event.age)
    progress.counts[counters.UNLEARNED if is_new else counters.DUPLICATES] += 1
    if is_new and state.journal:
        state.journal.unlearned(position, event.id, event.features, label, event.weight, event.age)
    if is_new and progress.brought_back:
        key = key_of(event.id)
        progress.brought_back = [each for each in progress.brought_back if each != key]


def learn_lines(state: FoldState, position: bytes, batch: Batch) -> None:
    """Learn a batch that has one JSON event on each line."""
    limits = state.config.limits
    lines = read_lines(batch.data, limits.batch_rows, limits.batch_bytes)
    ids = state.trainer.ids
    ids_before = ids.added
    for new in _note_fed_rows(state, batch, len(lines)):
        for line in lines[new.start : new.stop]:
            if line.strip():
                learn_event(state, position, line)
    if batch.file:  # Its record prevents repeats, and its ids must not stop it from coming back.
        ids.cancel_opposites(ids.added - ids_before)


def learn_table(state: FoldState, position: bytes, batch: Batch) -> None:
    """Learn an Arrow batch. A bad row becomes a dead letter, and the others are learned."""
    limits = state.config.limits
    table = read_table(batch.data, limits.batch_rows, limits.batch_bytes)
    if table.num_columns <= _FIRST_FEATURE:
        raise InvalidRow("an Arrow batch needs a column of labels, one of weights, and features")
    has_weights = table[_WEIGHTS].null_count < len(table)
    step = min(ROWS, _MOST_SCORES // limits.classes)
    for new in _note_fed_rows(state, batch, len(table)):
        for start in new[::step]:
            part = table.slice(start, min(step, new.stop - start))
            rows = part.select(range(_FIRST_FEATURE, part.num_columns))
            weights = part[_WEIGHTS] if has_weights else None
            try:
                labels = _followed(state, part[_LABELS])
                state.trainer.learn_many([position] * len(part), rows, labels, weights)
            except InvalidRow:  # None of the part was learned.
                _learn_row_by_row(state, position, rows, part[_LABELS], weights)
            else:
                state.provenance.learned_rows.offer_table(state.model, rows)
                if state.journal:
                    state.journal.learned_table(position, rows, labels, weights)


def _followed(state: FoldState, labels: Any) -> Any:
    """A column of labels, with each former name replaced by the label that it stands for."""
    former = state.provenance.former_names
    if not former:
        return labels
    now = {label: former_names.followed(former, label) for label in labels.unique().to_pylist()}
    if all(new is old for old, new in now.items()):
        return labels
    return [now[label] for label in labels.to_pylist()]


def _learn_row_by_row(
    state: FoldState, position: bytes, rows: Any, labels: Any, weights: Any
) -> None:
    """The slow way through Arrow columns, which finds the rows that are bad."""
    row_weights = [1] * len(labels) if weights is None else weights.to_pylist()
    features = frames.rows_of(frames.as_batch(rows))
    for x, y, w in zip(features, labels.to_pylist(), row_weights, strict=True):
        try:
            label = former_names.followed(state.provenance.former_names, y)
            state.trainer.learn(position, x, label, w)
            state.provenance.learned_rows.offer(state.model, x)
            if state.journal:
                state.journal.learned(position, None, x, label, w)
        except InvalidRow as error:
            event = {"features": x, "label": y}
            if weights is not None:
                event["weight"] = w
            reject(state, position, b"json", dumps(event), str(error))


def _note_fed_rows(state: FoldState, batch: Batch, rows: int) -> list[range]:
    """Bring the record of the batch's file up to date, and give the batch's rows that are new.

    Rows come twice when Redis has forgotten how much of the file was sent.
    """
    if not batch.file:
        return [range(rows)]
    feeds = state.provenance.feeds
    reached = batch.reached
    known = feeds.get(batch.file, FeedProgress())
    if reached.run > known.run:  # The file is being fed again on purpose.
        known = FeedProgress(reached.run)
    if reached.is_taken_back:
        known = known.without_unfed_rows()
    start = reached.rows - rows
    new = known.to_do(range(start, reached.rows), reached.is_taken_back)
    if new:
        put_bounded(feeds, batch.file, known.reaching(reached.first), most=_FILES_KEPT)
    state.progress.counts[counters.DUPLICATES] += rows - sum(map(len, new))
    return [range(each.start - start, each.stop - start) for each in new]
