"""What a worker needs of a model, and its users do not."""

from typing import Any

from streamnb.model.classifier import NaiveBayes
from streamnb.model.snapshot import EVENT_IDS as EVENT_IDS
from streamnb.model.snapshot import Ledger
from streamnb.model.values import Row


def ledger_of(model: NaiveBayes) -> Ledger:
    """What a worker has noted about the model. It travels with the model's snapshots."""
    return model._ledger


def usable_part(
    model: NaiveBayes, x: Row, may_add: bool = True
) -> tuple[dict[Any, Any], list[str]]:
    """The row, flat and without what would be refused or left out, and the names of that.

    Unless the row `may_add` features, new ones are left out too.
    """
    with model._lock:
        return model._engine.usable_part(x, may_add)


def left_out(model: NaiveBayes, x: Row) -> list[str]:
    """The names of the row's values that cannot be used, such as a list of fractions."""
    with model._lock:
        return model._engine.left_out(x)


def has_class(model: NaiveBayes, name: Any) -> bool:
    """Whether the model has a class with this text."""
    with model._lock:
        return name in model._engine.learned_schema().classes


def known_spelling(model: NaiveBayes, label: Any) -> Any:
    """The label as this model spells it, such as true for "TRUE"."""
    with model._lock:
        return model._engine.learned_schema().known_spelling(label)
