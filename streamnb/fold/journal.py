"""What the fold does to a model, row by row. Only an archiver's state has a journal."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamnb.fold.entries import LateLabel
from streamnb.model.container import Contents
from streamnb.model.rows import frames
from streamnb.model.values import Label, amount_of, name_of
from streamnb.wire.encoding import Fields, encode
from streamnb.wire.keys import Position, text_of_position

TIME = pa.timestamp("ms", "UTC")
ROWS = pa.schema(
    {
        "position": pa.string(),
        "time": TIME,
        "id": pa.string(),
        "features": pa.large_string(),
        "label": pa.string(),
        "weight": pa.float64(),
        "taken_back": pa.bool_(),
        "predicted_at": TIME,
        "answer": pa.string(),
        "left_out": pa.bool_(),
        "label_is_text": pa.bool_(),
        "details": pa.string(),
    }
)
"""The columns of an archive. docs/archive.md explains each."""

_MOST_WAITING = 4096  # Rows as Python objects.
_encode_lines = msgspec.json.Encoder().encode_lines


class Details(msgspec.Struct, omit_defaults=True):
    """What else the fold needs to do the same again."""

    age: int | None = None
    """Of an event that was taken back under a half-life."""
    history: list[tuple[Position, Label]] = []
    """A late label's earlier ones."""
    is_late: bool = False
    """Whether a weighted model takes it as being from long ago."""


class Changed(NamedTuple):
    """A change that was made."""

    position: str
    kind: bytes
    fields: Fields
    contents: Contents | None
    """The state just after it, if the model was replaced."""


class PassedOver(NamedTuple):
    """A late label that changed nothing, as it was refused or else a repeat."""

    position: Position
    is_refused: bool


class Journal:
    """Rows, as tables of `ROWS`, in turn with what else has happened."""

    def __init__(self) -> None:
        self._items: list[pa.RecordBatch | Changed | PassedOver] = []
        self._events: list[tuple[bytes, Any, Any, Any, Any]] = []
        """Each row's position, id, features as JSON, label and weight."""
        self._unusual: dict[int, dict[str, Any]] = {}
        """The other columns, by index in `_events`, of the rows that have any."""
        self.rows = 0
        """How many it holds."""

    def learned(self, position: bytes, id: Any, features: Any, label: Any, weight: Any) -> None:
        """Note a row that an event has taught."""
        if type(weight) is not int:
            weight = amount_of(weight, "the weight")
        if weight:
            if len(self._events) >= _MOST_WAITING:
                self._tabulate()
            self._events.append((position, id, encode(features), label, weight))
            self.rows += 1

    def unlearned(
        self, position: bytes, id: Any, features: Any, label: Any, weight: Any, age: int | None
    ) -> None:
        """Note a row that an event has taken back."""
        before = self.rows
        self.learned(position, id, features, label, weight)
        if self.rows > before:
            self._add_to_last(taken_back=True, details=encode(Details(age)))

    def labelled(
        self, position: Position, entry: LateLabel, label: Any, is_late: bool, taken_back: bool
    ) -> None:
        """Note a prediction's row that a late label has taught, or taken back."""
        self.learned(text_of_position(position).encode(), entry.id, entry.features, label, 1)
        seconds = entry.answer.get("time")
        self._add_to_last(
            taken_back=taken_back,
            predicted_at=None if seconds is None else round(1000 * seconds),
            answer=encode({key: each for key, each in entry.answer.items() if key != "time"}),
            details=encode(Details(history=entry.history, is_late=is_late)),
        )

    def _add_to_last(self, **columns: Any) -> None:
        self._unusual[len(self._events) - 1] = columns

    def learned_table(
        self, position: bytes, rows: pa.RecordBatch, labels: Any, weights: Any
    ) -> None:
        """Note the rows of an Arrow batch."""
        self._tabulate()
        columns = {
            "position": pa.repeat(position.decode(), len(rows)),
            "features": _as_json(frames.rows_of(rows)),
            "weight": np.ones(len(rows)),
            **_label_columns(frames.as_list(labels)),
        }
        if weights is not None:
            columns["weight"] = [amount_of(each, "the weight") for each in weights.to_pylist()]
        table = _completed(columns, len(rows))
        table = table.filter(pc.greater(table["weight"], 0))
        self._items.append(table)
        self.rows += len(table)

    def note(self, item: Changed | PassedOver) -> None:
        """Note something that is no row."""
        if isinstance(item, Changed):  # Only its place among the rows matters.
            self._tabulate()
        self._items.append(item)

    def take(self) -> list[pa.RecordBatch | Changed | PassedOver]:
        """Empty the journal, and give what it held."""
        self._tabulate()
        items = self._items
        self._items = []
        self.rows = 0
        return items

    def _tabulate(self) -> None:
        if not self._events:
            return
        positions, ids, features, labels, weights = zip(*self._events, strict=True)
        columns: dict[str, Any] = {
            "position": positions,
            "features": features,
            "weight": np.array(weights, np.float64),
            **_label_columns(labels),
        }
        if ids.count(None) < len(ids):
            columns["id"] = [each if each is None else name_of(each, "the id") for each in ids]
        for row, more in self._unusual.items():
            for name, value in more.items():
                if name not in columns:
                    columns[name] = [False if name == "taken_back" else None] * len(positions)
                columns[name][row] = value
        self._items.append(_completed(columns, len(positions)))
        self._events = []
        self._unusual = {}


def _as_json(rows: Iterable[Any]) -> pa.Array:
    lines = pa.array([_encode_lines(rows)], pa.large_binary())
    return pc.split_pattern(lines, "\n").flatten()[:-1].view(pa.large_string())


def _label_columns(labels: Sequence[Any]) -> dict[str, Any]:
    if set(map(type, labels)) == {str}:
        return {"label": labels, "label_is_text": np.ones(len(labels), bool)}
    are_text = list(map(isinstance, labels, itertools.repeat(str)))
    texts = [each if isinstance(each, str) else encode(each).decode() for each in labels]
    return {"label": texts, "label_is_text": are_text}


def _completed(columns: dict[str, Any], rows: int) -> pa.RecordBatch:
    """A table of `ROWS`, with the time from the position, and blanks for what is not given."""
    arrays = {name: pa.array(each, ROWS.field(name).type) for name, each in columns.items()}
    milliseconds = pc.list_element(pc.split_pattern(arrays["position"], "-"), 0)
    # A producer may choose its own ids, which need not fit a time.
    arrays["time"] = milliseconds.cast(pa.uint64()).cast(pa.int64(), safe=False).cast(TIME)
    for field in ROWS:
        if field.name not in arrays:
            blank = False if field.type == pa.bool_() else None
            arrays[field.name] = pa.repeat(pa.scalar(blank, field.type), rows)
    return pa.record_batch([arrays[name] for name in ROWS.names], schema=ROWS)
