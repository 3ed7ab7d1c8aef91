"""A model's settings and their rules."""

import functools
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from streamnb.errors import InvalidConfig, InvalidRow
from streamnb.model.dates import DateOrder
from streamnb.model.names import Covering, lineage
from streamnb.model.tokens import TextRules
from streamnb.model.values import Kind, Label, as_scalar, name_of, shown

BAG = "words"
"""The text feature that holds a row's tokens under `default_kind="counts"`."""

DefaultKind = Literal[Kind, "counts"]
TextModel = Literal["multinomial", "bernoulli", "complement"]
Name = Annotated[str, BeforeValidator(lambda value: name_of(value, "a name"))]

Mixed = Mapping[str, Collection[Kind]]
"""The kinds of each feature that has had values of several."""

Renames = dict[str, Label | None]
"""Classes, by their text, with their new labels. None retires one."""


def kind_under(declarations: Covering[Kind], name: str) -> Kind | None:
    """The kind of the closest declaration. Nothing inside an ignored object is used, though."""
    kinds = declarations.of(name)
    if "ignore" in kinds:
        return "ignore"
    return kinds[0] if kinds else None


def checked_renames(changes: Any) -> Renames:
    """A user's old and new labels as `Renames`. Raises InvalidConfig if one is no label."""
    if not isinstance(changes, Mapping):
        raise InvalidConfig(f"give old labels with new ones, as a dict, and not {shown(changes)}")
    try:
        for new in changes.values():
            if new is not None:
                name_of(new, "a new label")
        return {name_of(old, "an old label"): as_scalar(new) for old, new in changes.items()}
    except InvalidRow as error:
        raise InvalidConfig(str(error)) from None


def renamed(name: str | None, renames: Renames) -> str | None:
    """The text of what a class becomes, or None if it is retired."""
    new = renames.get(name, name) if name else None
    return None if new is None else name_of(new, "a label")


def reason(error: ValidationError) -> str:
    """The first of pydantic's complaints, as one line."""
    first = error.errors(include_url=False)[0]
    message = first["msg"].removeprefix("Value error, ")
    where = shown(".".join(str(part) for part in first["loc"]))
    if first["type"] == "extra_forbidden":
        return f"there is no field {where}"
    if first["type"] == "missing":
        return f"the field {where} is missing"
    return f"{where}: {message}" if first["loc"] else message


class Settings(BaseModel):
    """Refuses unknown names, so that a typo cannot pass for a default."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def checked(cls, values: Any) -> Self:
        """Settings from a user's values. Raises InvalidConfig, in one line, for a bad one."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InvalidConfig(f"bad setting: {reason(error)}") from None


class Limits(Settings):
    """How far a model may grow, so that stray data cannot use up the memory."""

    features: int = Field(default=100_000, ge=1, le=10**7)
    classes: int = Field(default=1_000, ge=1, le=10_000)
    values: int = Field(default=2_000_000, ge=1, le=10**9)
    model_bytes: int = Field(default=256 * 2**20, ge=1024, le=2**34)


class Options(Settings):
    """What a model is told and does not learn. docs/model.md explains each setting."""

    features: dict[Name, Kind] = {}
    alpha: float = Field(default=1.0, ge=0, le=1e12)
    ddof: int = Field(default=0, ge=0, le=1)
    weighted: bool = False
    half_life: float | None = Field(default=None, ge=1, le=1e15)
    default_kind: DefaultKind | None = None
    date_order: DateOrder | None = None
    text_model: TextModel = "multinomial"
    max_words: int = Field(default=200, ge=1, le=10**9)
    subwords: bool = False
    markup: bool = True
    priors: dict[Name, Annotated[float, Field(gt=0, le=1e15)]] = {}
    costs: dict[Name, dict[Name, Annotated[float, Field(ge=-1e15, le=1e15)]]] = {}
    min_confidence: float = Field(default=0.0, ge=0, le=1)
    labels: list[Name] = []
    limits: Limits = Limits()

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if 0 < self.alpha < 1e-12:
            raise ValueError("alpha must be 0 or at least 1e-12")
        if not self.alpha and self.text_model != "multinomial":
            raise ValueError(f"the {self.text_model} text model needs an alpha above 0")
        if self.default_kind == "counts" and BAG in self.features:
            raise ValueError(f"default_kind 'counts' keeps the feature name {BAG!r} for itself")
        if self.priors and self.labels and set(self.priors) != set(self.labels):
            raise ValueError("priors and labels must name the same classes")
        unknown = self.named_labels - self.allowed_labels
        if self.allowed_labels and unknown:
            raise ValueError(f"costs name {shown(min(unknown))}, which is not an allowed label")
        return self

    @property
    def allowed_labels(self) -> set[str]:
        """The only labels that may come, or none if any may.

        Fixed priors limit them too, as a class without one could not be scored.
        """
        return set(self.labels or self.priors)

    @property
    def named_labels(self) -> set[str]:
        """Every label that the settings mention."""
        return self.allowed_labels.union(self.costs, *self.costs.values())

    @property
    def text_rules(self) -> TextRules:
        """The settings that say how a string is counted."""
        return TextRules(self.max_words, self.subwords, self.markup)

    def counts_words_like(self, other: "Options") -> bool:
        """Whether a text feature's counts mean the same under both."""
        are_both_bernoulli_or_not = (self.text_model == "bernoulli") == (
            other.text_model == "bernoulli"
        )
        return are_both_bernoulli_or_not and self.subwords == other.subwords

    def relabelled(self, renames: Renames) -> Self:
        """These options, for a model whose classes are renamed, merged or retired."""
        new_labels = (renamed(label, renames) for label in self.labels)
        changes = {
            "priors": self._relabelled_priors(renames),
            "costs": self._relabelled_costs(renames),
            "labels": list(dict.fromkeys(label for label in new_labels if label)),
        }
        return self.checked(self.model_dump() | changes)

    def _relabelled_priors(self, renames: Renames) -> dict[str, float]:
        """Merged classes add their priors."""
        priors: dict[str, float] = {}
        for name, prior in self.priors.items():
            if new := renamed(name, renames):
                priors[new] = priors.get(new, 0) + prior
        return priors

    def _relabelled_costs(self, renames: Renames) -> dict[str, dict[str, float]]:
        """Merged classes keep the costs of the one that keeps its name."""
        pairs = [(truth, answer) for truth in self.costs for answer in self.costs[truth]]
        pairs.sort(key=lambda pair: len(renames.keys() & pair))  # The first cost for a pair stays.
        costs: dict[str, dict[str, float]] = {}
        for old_truth, old_answer in pairs:
            truth = renamed(old_truth, renames)
            answer = renamed(old_answer, renames)
            is_no_mistake_now = truth == answer and old_truth != old_answer
            if truth and answer and not is_no_mistake_now:
                costs.setdefault(truth, {}).setdefault(answer, self.costs[old_truth][old_answer])
        return costs

    def answers_alike(self, other: "Options") -> bool:
        """Whether the same statistics give the same answers under both, now and later."""
        neutral = {"features", "default_kind", "date_order", "labels", "limits"}
        return self.model_dump(exclude=neutral) == other.model_dump(exclude=neutral)

    @functools.cached_property
    def _cached_declarations(self) -> Covering[Kind]:
        return Covering(self.features)

    @property
    def declarations(self) -> Covering[Kind]:
        """`features`, whose names may be those of objects, or patterns."""
        if self._cached_declarations.said is not self.features:  # A copy has others.
            del self._cached_declarations
        return self._cached_declarations

    def declared_kind(self, name: str) -> Kind | None:
        """The kind that the settings give a feature, or None if its values are to decide."""
        kind = kind_under(self.declarations, name) if self.features else None
        if self.default_kind == "counts":
            return "text" if name == BAG else kind
        return kind or self.default_kind

    def declaring(self, kinds: Mapping[str, Kind], date_order: DateOrder | None = None) -> Self:
        """These options, with more features declared, and with a date order if they have none."""
        changes = {
            "features": {**self.features, **kinds},
            "date_order": self.date_order or date_order,
        }
        return self.checked(self.model_dump() | changes)

    def would_drop(
        self, kinds: Mapping[str, Kind], former: "Options", mixed: Mixed | None = None
    ) -> list[str]:
        """Of a model with these kinds and options, the features that cannot carry over whole."""
        counts_words_differently = not self.counts_words_like(former)
        declarations = self.declarations
        dropped = []
        for name, kind in kinds.items():
            if kind == "ignore":
                continue
            wanted = kind_under(declarations, name) or kind
            _, *parents = lineage(name)
            is_below_a_feature = any(each in kinds for each in parents)  # As `a.1` is below `a`.
            if is_below_a_feature and wanted != "ignore":
                wanted = self.features.get(name, kind)
            changes_kind = wanted != kind
            has_text = kind == "text" or "text" in (mixed or {}).get(name, ())
            needs_other_counts = has_text and counts_words_differently
            if changes_kind or needs_other_counts:
                dropped.append(name)
        return dropped
