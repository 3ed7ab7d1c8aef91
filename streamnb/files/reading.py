"""What the user, and the model that a file is for, can tell about it before it is read."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from streamnb.model.dates import DateOrder
from streamnb.model.values import Kind, Label
from streamnb.model.words import normalised


@dataclass(frozen=True)
class Reading:
    """The user's options for reading a file. docs/files.md explains each."""

    label: str | None = None
    kinds: Mapping[str, Kind] = field(default_factory=dict)
    encoding: str = "utf-8"
    header: bool = True
    separator: str | None = None
    quoting: bool = True
    decimal: str | None = None
    date_order: DateOrder | None = None
    missing: Sequence[str] = ()
    classes: Sequence[str] = ()
    """Labels that are meant as they are, whatever they look like."""
    sheet: str | None = None
    times: tuple[str, str] | None = None
    """The columns that say when a row happened, and when its label was known."""
    predictions_expire: bool = False
    default_label: Label | None = None
    """What a row without a label gets once its prediction has expired."""


@dataclass(frozen=True)
class Known:
    """What a model has learned or been told, which a file for it must agree with."""

    kinds: Mapping[str, Kind] = field(default_factory=dict)
    labels: Collection[str] = ()
    decimal_comma: bool = False
    date_order: DateOrder | None = None
    undeclared: Collection[str] = ()
    """Those of the kinds that the model has found by itself."""

    @classmethod
    def from_status(cls, status: Mapping[str, Any]) -> Self:
        """What a served model knows, from `Client.status`."""
        config = status["config"] or {"labels": (), "priors": ()}
        labels = {*status["class_counts"], *config["labels"], *config["priors"]}
        undeclared = status["features"].keys() - set(status["declared"])
        styles = status["decimal_comma"], status["date_order"]
        return cls(status["features"], labels, *styles, undeclared)


def folded(name: str) -> str:
    """A name or label without regard to case and spacing."""
    return "".join(normalised(name).replace("_", " ").split())
