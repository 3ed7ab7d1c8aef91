"""What each entry of the log does to the state. No entry, however bad, stops the fold."""

from collections.abc import Sequence
from typing import Any

from streamnb.errors import InvalidRow
from streamnb.fold import changes, entries, late_labels
from streamnb.fold.state import Letter, State
from streamnb.model.rows import frames
from streamnb.model.values import printable
from streamnb.wire.arrow import read_table
from streamnb.wire.batches import ROWS, FeedProgress, read_lines
from streamnb.wire.encoding import Entry, Fields, dumps, paired, within
from streamnb.wire.messages import read_event

_EXCERPT = 1024
_MOST_SCORES = 2**23


def fold(state: State, log: Sequence[Entry]) -> None:
    """If this raises, the state is part of the way through an entry and must be thrown away."""
    progress, passed = state.progress, 0
    for index, (position, flat) in enumerate(log):
        try:
            if len(flat) == 2 and flat[0] == b"json":
                progress.size += len(flat[1])
                _learn_event(state, position, flat[1])
            else:
                progress.advance(log[passed:index])  # A change may set the state aside.
                progress.size, passed = progress.size + sum(map(len, flat)), index
                if not _is_retry(state, fields := paired(flat)):
                    _apply(state, position, entries.read_entry(fields))
        except MemoryError:
            raise  # Another replica may have the memory, and the two must not part ways.
        except Exception as error:
            _refuse(state, position, paired(flat), error)
    state.trainer.catch_up()
    progress.advance(log[passed:])


def _is_retry(state: State, fields: Fields) -> bool:
    if b"mark" in fields:
        state.progress.mark = entries.whole_number(fields, b"mark")
    if b"producer" not in fields:
        return False
    repeated = state.producers.is_repeat(fields[b"producer"], entries.whole_number(fields, b"seq"))
    state.progress.counts["duplicates"] += repeated
    return repeated


def _apply(state: State, position: bytes, entry: entries.LogEntry) -> None:
    match entry:
        case entries.Event(data):
            _learn_event(state, position, data)
        case entries.Batch(is_arrow):
            (_learn_table if is_arrow else _learn_lines)(state, position, entry)
        case entries.LateLabel(id, label):
            try:
                state.progress.counts[late_labels.settle(state, position, entry)] += 1
            except InvalidRow as error:
                _reject(state, position, b"label", entries.label_message(id, label), str(error))
        case entries.RefusedLabel(reason, message):
            _reject(state, position, b"label", message, reason)
        case entries.LostEntries(after, lost):  # Each replica reports, and the largest counts.
            if (more := lost - state.progress.rollbacks.get(after, 0)) > 0:
                state.progress.counts["lost"] += more
                _put_bounded(state.progress.rollbacks, after, lost, most=32)
        case _:
            changes.apply(state, position, entry)


def _learn_event(state: State, position: bytes, data: bytes) -> None:
    try:
        event = read_event(within(data, state.config.limits.event_bytes, "event_bytes"))
        if event.unlearn:
            is_new = state.trainer.unlearn(
                event.features, event.label, event.weight, event.id, event.age
            )
            state.progress.counts["unlearned" if is_new else "duplicates"] += 1
        elif not state.trainer.learn(position, event.features, event.label, event.weight, event.id):
            state.progress.counts["duplicates"] += 1
    except InvalidRow as error:
        _reject(state, position, b"json", data, str(error))


def _learn_lines(state: State, position: bytes, batch: entries.Batch) -> None:
    limits = state.config.limits
    lines = read_lines(batch.data, limits.batch_rows, limits.batch_bytes)
    for line in lines[_repeated_rows(state, batch, len(lines)) :]:
        if line.strip():
            _learn_event(state, position, line)


def _learn_table(state: State, position: bytes, batch: entries.Batch) -> None:
    limits = state.config.limits
    table = read_table(batch.data, limits.batch_rows, limits.batch_bytes)
    if table.num_columns < 3:
        raise InvalidRow("an Arrow batch needs a column of labels, one of weights, and features")
    is_weighted = table[1].null_count < len(table)
    step = min(ROWS, _MOST_SCORES // limits.classes)
    for start in range(_repeated_rows(state, batch, len(table)), len(table), step):
        part = table.slice(start, step)
        rows, labels = part.select(range(2, part.num_columns)), part[0]
        try:
            marks = [position] * len(part)
            state.trainer.learn_many(marks, rows, labels, part[1] if is_weighted else None)
        except InvalidRow:
            weights = part[1].to_pylist() if is_weighted else [1] * len(part)
            features = frames.rows_of(frames.as_batch(rows))
            for x, y, w in zip(features, labels.to_pylist(), weights, strict=True):
                try:
                    state.trainer.learn(position, x, y, w)
                except InvalidRow as error:
                    event = {"features": x, "label": y} | ({"weight": w} if is_weighted else {})
                    _reject(state, position, b"json", dumps(event), str(error))


def _repeated_rows(state: State, batch: entries.Batch, rows: int) -> int:
    """How many of a fed batch's first rows are learned already, though Redis forgot it."""
    if not batch.file:
        return 0
    file, reached, feeds = batch.file, batch.reached, state.provenance.feeds
    known = feeds.get(file, FeedProgress())
    if reached.run > known.run:
        known = FeedProgress()
    if reached.rows > known.rows:
        _put_bounded(feeds, file, reached._replace(run=max(reached.run, known.run)), most=1000)
    repeated = min(max(known.rows - (reached.rows - rows), 0), rows)
    state.progress.counts["duplicates"] += repeated
    return repeated


def _refuse(state: State, position: bytes, fields: Fields, error: Exception) -> None:
    kind = entries.kind_of(fields)
    reason = str(error) if isinstance(error, ValueError) else f"the entry is malformed: {error!r}"
    if kind in entries.CHANGES:
        refusals = state.progress.refusals
        _put_bounded(refusals, position.decode(), printable(reason[:_EXCERPT]), most=32)
    if kind in (b"json", b"jsonl", b"arrow"):
        _reject(state, position, kind, fields[kind], reason)
        return
    texts = {
        name.decode(errors="replace"): value[:_EXCERPT].decode(errors="replace")
        for name, value in fields.items()
    }
    _reject(state, position, b"entry", dumps(texts), reason)


def _reject(state: State, position: bytes, field: bytes, value: bytes, reason: str) -> None:
    if len(value) > state.config.limits.batch_bytes:
        field, value = b"excerpt", value[:_EXCERPT]
    state.progress.counts["rejected"] += 1
    state.letters.append(Letter(position, field, value, printable(reason[:_EXCERPT])))


def _put_bounded(recent: dict[str, Any], key: str, value: Any, most: int) -> None:
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > most:
        del recent[next(iter(recent))]
