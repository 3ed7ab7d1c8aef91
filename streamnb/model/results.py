"""What a model gives back, beyond labels and probabilities."""

from typing import NamedTuple

from streamnb.model.values import Kind, Label
from streamnb.native.arrays import Array

Reasons = dict[str, str]
"""Features that added nothing to a score, and why."""


class Answered(NamedTuple):
    """The answers for many rows."""

    labels: list[Label]
    values: Array  # [row, label]
    choices: Array  # [row]: an index into `labels`, negative for no answer
    ignored: dict[int, Reasons]


class Scored(NamedTuple):
    """How some rows were answered just before they were learned."""

    proba: Array  # [row, class]
    choices: Array  # [row]: a class, ABSTAINED or NO_ANSWER
    truths: Array  # [row]
    classes: list[str]


class Summary(NamedTuple):
    """What a model has learned, in brief."""

    class_counts: dict[str, float]
    learned_kinds: dict[str, Kind]
    overflow: dict[str, int]
    """By feature, how many values were kept out, by a limit or as ids that never repeat."""
    model_bytes: int
    mixed: dict[str, list[Kind]]
    """The kinds of each undeclared feature that has had values of several."""
    keyed_by_ids: dict[str, int]
    """The objects whose keys look like ids, each with its number of features."""
