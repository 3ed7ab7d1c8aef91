"""All the arrays that the kernels work on, by part, each with room to grow.

A number has a *lane*, a feature of categories or words a *field*, and each of those a *slot*.
"""

import collections
import functools
import secrets
from typing import Any, NamedTuple, get_args

import numpy as np

from streamnb.model.kernels import layout
from streamnb.model.kernels.parts import Declaration, Part, array, bytes_by_axes
from streamnb.model.kernels.scratch import Scratch
from streamnb.model.kernels.statistics.all import STATISTICS
from streamnb.model.kernels.statistics.bernoulli import Absences
from streamnb.model.kernels.statistics.centroids import Centroids
from streamnb.model.kernels.statistics.counts import Counts
from streamnb.model.kernels.statistics.gaussian import Gaussians
from streamnb.model.kernels.vocabulary import Vocabulary
from streamnb.model.kernels.weighted import parts as weighted
from streamnb.model.options import Options, TextModel
from streamnb.native.arrays import Array

_MOST_RESERVED = 24 * 2**20
_FIRST_CELLS = 64


class Size(NamedTuple):
    """How many of each a model has, or has room for. `text` is the bytes of its values."""

    classes: int = 0
    lanes: int = 0
    fields: int = 0
    slots: int = 0
    text: int = 0

    def by_axis(self) -> dict[str, int]:
        """Under the names that the parts give their axes."""
        return dict(zip(("class", "lane", "field", "slot", "byte"), self, strict=True))


class Classes(Part):
    """How much of each class was learned, and what the settings say about it."""

    name = "classes"
    prefix = "class_"

    weights: Array = array("class", least=0)
    rows: Array = array("class", least=0)
    priors: Array = array("class", is_derived=True)
    costs: Array = array("costly class", "costly class", is_derived=True)
    """By answer and truth. Empty unless the settings have costs."""


def counting_parts(options: Options) -> list[type[Part]]:
    """The parts in which a model with these settings counts its rows."""
    statistics = [each.part for each in STATISTICS if each.is_used(options)]
    return [Classes, Vocabulary, *statistics]


def _stored_parts(options: Options) -> tuple[Any, ...]:
    more = weighted.STORED_PARTS if options.weighted else ()
    return (*counting_parts(options), *more)


def _declarations_of(parts: tuple[type[Part], ...]) -> dict[str, Declaration]:
    return {name: each for part in parts for name, each in part.stored().items()}


def declarations_for(options: Options) -> dict[str, Declaration]:
    """Every array that a model with these settings stores."""
    return _declarations_of(_stored_parts(options))


def reserved_bytes(options: Options) -> int:
    """How much of `limits.model_bytes` is for the weighted model's sample and weights."""
    return min(_MOST_RESERVED, options.limits.model_bytes // 8) if options.weighted else 0


@functools.cache
def _unused(part: Any) -> Any:
    """An empty part, since the kernels are compiled for one kind of state."""
    return part(collections.defaultdict(int))


class State:
    """Each part is the attribute that its `name` says. `storing.copy_in` adds the weighted ones."""

    classes: Classes
    vocabulary: Vocabulary
    gaussians: Gaussians
    counts: Counts
    absences: Absences
    centroids: Centroids
    sample: weighted.Sample
    trail: weighted.Trail
    window: weighted.Window
    weights: weighted.Weights
    seeds: weighted.Seeds

    def __init__(self, room: Size, options: Options) -> None:
        self.room = room
        self.scalars = _scalars_for(options)
        lengths = room.by_axis() | {"costly class": room.classes if options.costs else 0}
        used = counting_parts(options)
        parts: list[Any] = [Classes, Vocabulary, *(each.part for each in STATISTICS)]
        parts += weighted.PARTS
        for part in parts:
            setattr(self, part.name, part(lengths) if part in used else _unused(part))
        self.make_scratch(_FIRST_CELLS)

    def make_scratch(self, cells: int) -> None:
        """Make room for a row of that many numbers, categories and words."""
        self.scratch = Scratch(self.room.by_axis(), cells, int(self.scalars["max_words"][0]))
        self.make_work()

    def make_work(self) -> None:
        """The same for the weighted model, whose needs change with its weights."""
        room = self.room if self.scalars["weighted"][0] else Size()
        lengths = room.by_axis() | {"unit": len(self.weights.outputs)}
        self.work = weighted.Work(lengths, len(self.scratch.cells))


def byte_costs(options: Options) -> layout.ByteCosts:
    """What each feature and value adds to the size that `limits.model_bytes` bounds."""
    return _byte_costs_of(_stored_parts(options))


@functools.cache
def _byte_costs_of(parts: tuple[type[Part], ...]) -> layout.ByteCosts:
    costs = bytes_by_axes(_declarations_of(parts))
    if weighted.Weights in parts:
        costs.update(weighted.LEAST_INPUT_BYTES)
    axes = [
        (axis, *by_class) for axis in ("lane", "field", "slot") for by_class in ((), ("class",))
    ]
    return layout.ByteCosts(*(costs[each] for each in axes))


def _scalars_for(options: Options) -> Array:
    scalars = np.zeros(1, layout.SCALARS)
    s = scalars[0]
    s["scale"] = 1
    s["moments_version"] = 1
    s["salt"] = secrets.randbits(60)
    s["pause_at"] = layout.NEVER
    s["alpha"] = options.alpha
    s["ddof"] = options.ddof
    s["half_life"] = options.half_life or 0
    s["text_model"] = get_args(TextModel).index(options.text_model)
    s["max_words"] = options.max_words
    s["subwords"] = options.subwords
    s["weighted"] = options.weighted
    s["fixed_priors"] = bool(options.priors)
    s["min_confidence"] = options.min_confidence
    s["max_values"] = options.limits.values
    s["max_bytes"] = options.limits.model_bytes
    s["reserved_bytes"] = reserved_bytes(options)
    s["sample_bytes"] = 5 * reserved_bytes(options) // 8
    for name, cost in byte_costs(options)._asdict().items():
        s[name] = cost
    return scalars
