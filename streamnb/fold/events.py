"""Learning the entries that carry rows: one event, or a batch of JSON lines or of Arrow."""

from typing import Any

from streamnb.errors import InvalidRow
from streamnb.fold import counters
from streamnb.fold.entries import Batch
from streamnb.fold.progress import put_bounded
from streamnb.fold.rejecting import reject
from streamnb.fold.state import FoldState
from streamnb.model.rows import frames
from streamnb.wire.arrow import read_table
from streamnb.wire.batches import ROWS, FeedProgress, read_lines
from streamnb.wire.encoding import dumps, within
from streamnb.wire.messages import read_event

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
        if event.unlearn:
            is_new = state.trainer.unlearn(
                event.features, event.label, event.weight, event.id, event.age
            )
            state.progress.counts[counters.UNLEARNED if is_new else counters.DUPLICATES] += 1
        elif not state.trainer.learn(position, event.features, event.label, event.weight, event.id):
            state.progress.counts[counters.DUPLICATES] += 1
    except InvalidRow as error:
        reject(state, position, b"json", data, str(error))


def learn_lines(state: FoldState, position: bytes, batch: Batch) -> None:
    """Learn a batch that has one JSON event on each line."""
    limits = state.config.limits
    lines = read_lines(batch.data, limits.batch_rows, limits.batch_bytes)
    first_new = _note_fed_rows(state, batch, len(lines))
    for line in lines[first_new:]:
        if line.strip():
            learn_event(state, position, line)


def learn_table(state: FoldState, position: bytes, batch: Batch) -> None:
    """Learn an Arrow batch. A bad row becomes a dead letter, and the others are learned."""
    limits = state.config.limits
    table = read_table(batch.data, limits.batch_rows, limits.batch_bytes)
    if table.num_columns <= _FIRST_FEATURE:
        raise InvalidRow("an Arrow batch needs a column of labels, one of weights, and features")
    has_weights = table[_WEIGHTS].null_count < len(table)
    step = min(ROWS, _MOST_SCORES // limits.classes)
    first_new = _note_fed_rows(state, batch, len(table))
    for start in range(first_new, len(table), step):
        part = table.slice(start, step)
        rows = part.select(range(_FIRST_FEATURE, part.num_columns))
        weights = part[_WEIGHTS] if has_weights else None
        try:
            state.trainer.learn_many([position] * len(part), rows, part[_LABELS], weights)
        except InvalidRow:  # None of the part was learned.
            _learn_row_by_row(state, position, rows, part[_LABELS], weights)


def _learn_row_by_row(
    state: FoldState, position: bytes, rows: Any, labels: Any, weights: Any
) -> None:
    """The slow way through Arrow columns, which finds the rows that are bad."""
    row_weights = [1] * len(labels) if weights is None else weights.to_pylist()
    features = frames.rows_of(frames.as_batch(rows))
    for x, y, w in zip(features, labels.to_pylist(), row_weights, strict=True):
        try:
            state.trainer.learn(position, x, y, w)
        except InvalidRow as error:
            event = {"features": x, "label": y}
            if weights is not None:
                event["weight"] = w
            reject(state, position, b"json", dumps(event), str(error))


def _note_fed_rows(state: FoldState, batch: Batch, rows: int) -> int:
    """Note how far the batch's file is learned, and give how many of its first rows were before.

    Rows come twice when Redis has forgotten how much of the file was sent.
    """
    if not batch.file:
        return 0
    feeds = state.provenance.feeds
    reached = batch.reached
    known = feeds.get(batch.file, FeedProgress())
    if reached.run > known.run:  # The file is being fed again on purpose.
        known = FeedProgress()
    if reached.rows > known.rows:
        furthest = reached._replace(run=max(reached.run, known.run))
        put_bounded(feeds, batch.file, furthest, most=_FILES_KEPT)
    rows_before_batch = reached.rows - rows
    repeated = min(max(known.rows - rows_before_batch, 0), rows)
    state.progress.counts[counters.DUPLICATES] += repeated
    return repeated
