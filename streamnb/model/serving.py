"""What a worker needs of a model, and its users do not."""

import contextlib
from collections.abc import Iterator
from typing import Any

from streamnb.model import dates
from streamnb.model.classifier import NaiveBayes
from streamnb.model.ledger import Ledger
from streamnb.model.values import Kind, Row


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


def left_out(model: NaiveBayes, x: Row) -> list[str]:
    """The names of the row's values that cannot be used, such as a list of fractions."""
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
