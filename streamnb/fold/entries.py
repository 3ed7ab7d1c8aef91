"""The kinds of entry that the log holds, and reading one from its fields."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

import hiredis

from streamnb.config import ModelConfig
from streamnb.errors import InvalidRow
from streamnb.model.dates import DateOrder
from streamnb.model.options import Options, Renames, checked_renames
from streamnb.model.values import Kind, Label, shown
from streamnb.wire.encoding import Entry, Fields, dumps, loads, paired
from streamnb.wire.feeds import FeedProgress
from streamnb.wire.keys import Position, position_of


class Event(NamedTuple):
    """One row to learn or unlearn, as JSON that has not been read yet."""

    data: bytes


class Batch(NamedTuple):
    """Many rows, as an Arrow table or as lines of JSON."""

    is_arrow: bool
    data: bytes
    file: str
    """The fed file that it comes from, if any."""
    reached: FeedProgress
    """How much of that file has been sent, with this batch."""


class LateLabel(NamedTuple):
    """A label for an earlier prediction, with what Redis remembered of that."""

    id: str
    label: Label | None
    """None to forget the row."""
    features: dict[str, Any]
    answer: dict[str, Any]
    """The `label`, `proba` and `position` that the prediction got."""
    history: list[tuple[Position, Label]]
    """The id's earlier labels, oldest first."""
    is_late: bool | None = None
    """Whether its prediction was long ago, where the log is not at hand to tell."""


class ForgetUnknown(NamedTuple):
    """A request to forget an id that Redis does not remember, perhaps as it was forgotten."""

    id: str


class RefusedLabel(NamedTuple):
    """A late label that was malformed, or whose prediction never came."""

    reason: str
    message: bytes


class LostEntries(NamedTuple):
    """A replica had read this many entries that Redis then lost."""

    after: str = ""
    lost: int = 0


class Configure(NamedTuple):
    """New settings, and the features whose statistics the user agreed to lose."""

    config: ModelConfig
    may_drop: list[str]


class Declare(NamedTuple):
    """The kinds of a fed file's columns, and how it writes its numbers and its dates."""

    kinds: dict[str, Kind]
    decimal_comma: bool
    date_order: DateOrder | None


class Relabel(NamedTuple):
    """Rename, merge or retire classes."""

    renames: Renames


class Reset(NamedTuple):
    """Start again with an empty model, under the same settings."""


class Restore(NamedTuple):
    """Replace the model with the one in a snapshot."""

    snapshot: bytes


class Rebuilt(NamedTuple):
    """Replace the model with one that was rebuilt from an archive."""

    snapshot: bytes
    """A checkpoint from a little earlier in the log."""
    tail: list[Entry]
    """The entries since."""
    erases: bool


Change = Configure | Declare | Relabel | Reset | Restore
LogEntry = Event | Batch | LateLabel | ForgetUnknown | RefusedLabel | LostEntries | Change | Rebuilt


def _batch(data: bytes, fields: Fields, is_arrow: bool) -> Batch:
    file = fields.get(b"file", b"").decode()
    return Batch(is_arrow, data, file, FeedProgress.parse(fields.get(b"progress")))


def _label(fields: Fields) -> Any:
    return loads(fields[b"label"]) if fields[b"label"] else None


def _late_label(id: bytes, fields: Fields) -> LateLabel:
    """The prediction is two lines, its answer and its row. The history has a line a label."""
    answer, _, row = fields[b"prediction"].partition(b"\n")
    history = []
    for line in fields[b"history"].splitlines():
        at, _, label = line.partition(b" ")
        history.append((position_of(at), loads(label)))
    return LateLabel(id.decode(), _label(fields), loads(row), loads(answer), history)


def label_message(id: str, label: Label | None) -> bytes:
    """A late label as the labels stream takes it, so that its dead letter can be retried."""
    return dumps({"id": id, "forget": True} if label is None else {"id": id, "label": label})


def _orphan(id: bytes, fields: Fields) -> RefusedLabel:
    """A label that waited for its prediction for as long as it may."""
    reason = "no prediction with this id was remembered in time"
    return RefusedLabel(reason, label_message(id.decode(), _label(fields)))


def _bad_label(data: bytes, fields: Fields) -> RefusedLabel:
    reason, _, message = data.partition(b"\n")
    return RefusedLabel(reason.decode(), message)


def _note(data: bytes, _: Fields) -> LostEntries:
    note = json.loads(data)
    return LostEntries(str(note["after"]), int(note["lost"])) if note else LostEntries()


def _configure(data: bytes, _: Fields) -> Configure:
    request = json.loads(data)
    return Configure(ModelConfig.checked(request["config"]), request["drop"])


def _declare(data: bytes, fields: Fields) -> Declare:
    order = fields.get(b"dates", b"").decode() or None
    checked = Options.checked({"features": json.loads(data), "date_order": order})
    return Declare(checked.features, b"comma" in fields, checked.date_order)


def _rebuilt(data: bytes, fields: Fields) -> Rebuilt:
    parser = hiredis.Reader()
    parser.feed(fields[b"tail"])
    tail = [(position, flat) for position, flat in iter(parser.gets, False)]
    if any(kind_of(paired(flat)) in REPLACEMENTS for _, flat in tail):
        raise InvalidRow("the model was replaced while this one was rebuilt")
    return Rebuilt(data, tail, fields[b"erases"] == b"1")


REPLACEMENTS = b"reset", b"restore", b"rebuilt"
"""The kinds of change after which nothing is left of the model before."""

# By the field that names an entry's kind: its reader, given that field's value and all fields.
CHANGES: dict[bytes, Callable[[bytes, Fields], LogEntry]] = {
    b"configure": _configure,
    b"declare": _declare,
    b"relabel": lambda data, _: Relabel(checked_renames(json.loads(data))),
    b"reset": lambda *_: Reset(),
    b"restore": lambda data, _: Restore(data),
    b"rebuilt": _rebuilt,
}
_READERS: dict[bytes, Callable[[bytes, Fields], LogEntry]] = {
    b"json": lambda data, _: Event(data),
    b"jsonl": lambda data, fields: _batch(data, fields, is_arrow=False),
    b"arrow": lambda data, fields: _batch(data, fields, is_arrow=True),
    b"late": _late_label,
    b"forget_unknown": lambda data, _: ForgetUnknown(data.decode()),
    b"orphan": _orphan,
    b"bad_label": _bad_label,
    b"note": _note,
    **CHANGES,
}


def kind_of(fields: Fields) -> bytes:
    """The name of the field that says what the entry is, or nothing."""
    return next(filter(_READERS.__contains__, fields), b"")


def read_entry(fields: Fields) -> LogEntry:
    """Read an entry of any kind. A malformed one may raise any exception."""
    kind = kind_of(fields)
    if not kind:
        names = [name.decode(errors="replace") for name in fields]
        raise InvalidRow(f"an entry needs a field named 'json' but has {shown(names)}")
    return _READERS[kind](fields[kind], fields)


def whole_number(fields: Fields, name: bytes) -> int:
    """A field's digits as a number that fits in 64 bits."""
    if not fields[name].isdigit() or len(fields[name]) > 18:
        raise InvalidRow(f"the field {name.decode()!r} must be a whole number")
    return int(fields[name])
