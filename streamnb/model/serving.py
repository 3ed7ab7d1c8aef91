"""What a worker or an adapter needs of a model, and its users do not."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from streamnb.model import dates, tokens
from streamnb.model.arrays import Arrays, add_values
from streamnb.model.classifier import NaiveBayes
from streamnb.model.engine import Engine
from streamnb.model.kernels.state import Size
from streamnb.model.ledger import Ledger
from streamnb.model.options import BAG
from streamnb.model.rows.shaping import why_unusable
from streamnb.model.values import Kind, Row, string_of


def take_ledger(model: NaiveBayes) -> Ledger:
    """What workers have noted about a model. It is taken out, as the worker now keeps the notes."""
    ledger = model._ledger
    model._ledger = Ledger()
    return ledger


def usable_part(
    model: NaiveBayes, x: Row, may_add: bool = True
) -> tuple[dict[Any, Any], list[str]]:
    """The row, flat and without what would be refused or left out, and the names of that.

    Unless the row `may_add` features, new ones are left out too.
    """
    with model._lock:
        return model._engine.usable_part(x, may_add)


def with_dates_read(model: NaiveBayes, flat: Row, order: dates.DateOrder | None) -> dict[Any, Any]:
    """A flat row whose unclear dates are settled by that order, or missing without one."""
    row = dict(flat)
    with model._lock:
        schema = model._engine.learned_schema()
        for name, value in flat.items():
            if dates.is_unclear(value) and schema.reads_dates(name):
                row[name] = dates.as_iso(value, order)
    return row


def with_texts_read(model: NaiveBayes, flat: Row, rules: tokens.TextRules) -> dict[Any, Any]:
    """A flat row whose texts are the maps of tokens that those rules give."""
    row = dict(flat)
    with model._lock:
        schema = model._engine.learned_schema()
        for name, value in flat.items():
            is_text = schema.kind_to_shape(name) == "text" and not schema.is_leaving(name, value)
            if is_text and type(value) in (str, list) and value and not why_unusable(value, "text"):
                row[name] = tokens.counted(str(string_of(value, name, "text")), rules)
    return row


def left_out(model: NaiveBayes, x: Row) -> list[str]:
    """The names of the row's values that cannot be used, such as a vector of a wrong length."""
    with model._lock:
        return model._engine.left_out(x)


@contextlib.contextmanager
def noting_left_out(model: NaiveBayes) -> Iterator[list[str]]:
    """Gives a list, which gets a name for each unusable value of the batch learned meanwhile."""
    encoder = model._engine.encoder
    encoder.left_out = []
    try:
        yield encoder.left_out
    finally:
        encoder.left_out = None


def admit_columns(model: NaiveBayes, columns: int) -> None:
    """Make each column of a sparse matrix a known token, also one that no row has had.

    That is how scikit-learn smooths. The model's limits must have room for them.
    """
    with model._lock:
        schema, arrays = model._engine.copied()
        lacking = columns - len(arrays["counts"])
        if not lacking or BAG not in schema.features:
            return
        offsets, text = pa.array(np.arange(columns)).cast(pa.large_string()).buffers()[1:]
        lengths = np.diff(np.frombuffer(offsets, np.int64, columns + 1)).astype(np.int32)
        values: Arrays = {"value_text": np.frombuffer(text, np.uint8), "value_lengths": lengths}
        model._engine.encoder.admit_no_label()
        engine = Engine(schema, arrays, Size(slots=lacking, text=len(text)))
        add_values(engine.statistics.state, values, np.full(columns, schema.features[BAG].place))
        model._engine = engine


def has_class(model: NaiveBayes, name: Any) -> bool:
    """Whether the model has a class with this text."""
    with model._lock:
        return name in model._engine.learned_schema().classes


def class_names(model: NaiveBayes) -> list[str]:
    """The text of each class, also of those that have no weight any more."""
    with model._lock:
        return list(model._engine.learned_schema().classes)


def leaves(model: NaiveBayes, x: Row) -> list[tuple[str, Any, Kind | None]]:
    """The row's names and values as the model flattens them, each with the feature's kind."""
    with model._lock:
        kind_of = model._engine.learned_schema().kind_to_shape
        pairs = model._engine.encoder.leaves(x).pairs
        return [(name, value, kind_of(name)) for name, value in pairs]


def known_spelling(model: NaiveBayes, label: Any) -> Any:
    """The label as this model spells it, such as true for "TRUE"."""
    with model._lock:
        return model._engine.learned_schema().known_spelling(label)
