"""A model's settings and their rules."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from streamnb.errors import InvalidConfig, InvalidRow
from streamnb.model.values import Kind, Label, name_of, plain, shown

BAG = "words"
"""The text feature that holds a row's tokens under `default_kind="counts"`."""

DefaultKind = Literal[Kind, "counts"]
TextModel = Literal["multinomial", "bernoulli", "complement"]
Name = Annotated[str, BeforeValidator(lambda value: name_of(value, "a name"))]

Renames = dict[str, Label | None]
"""Classes, by their text, with their new labels. None retires one."""


def checked_renames(changes: Any) -> Renames:
    if not isinstance(changes, Mapping):
        raise InvalidConfig(f"give old labels with new ones, as a dict, and not {shown(changes)}")
    try:
        for new in (each for each in changes.values() if each is not None):
            name_of(new, "a new label")
        return {name_of(old, "an old label"): plain(new) for old, new in changes.items()}
    except InvalidRow as error:
        raise InvalidConfig(str(error)) from None


def renamed(name: str | None, renames: Renames) -> str | None:
    """The text of what a class becomes."""
    new = renames.get(name or "", name)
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
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InvalidConfig(f"bad setting: {reason(error)}") from None


class Limits(Settings):
    features: int = Field(default=100_000, ge=1, le=10**7)
    classes: int = Field(default=1_000, ge=1, le=10_000)
    values: int = Field(default=2_000_000, ge=1, le=10**9)
    model_bytes: int = Field(default=256 * 2**20, ge=1024, le=2**34)


class Options(Settings):
    features: dict[Name, Kind] = {}
    alpha: float = Field(default=1.0, ge=0, le=1e12)
    ddof: int = Field(default=0, ge=0, le=1)
    weighted: bool = False
    half_life: float | None = Field(default=None, ge=1, le=1e15)
    default_kind: DefaultKind | None = None
    text_model: TextModel = "multinomial"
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
        if self.allowed_labels and (unknown := self.named_labels - self.allowed_labels):
            raise ValueError(f"costs name {shown(min(unknown))}, which is not an allowed label")
        return self

    @property
    def allowed_labels(self) -> set[str]:
        """Empty if any label may come. A class without a fixed prior could not be scored."""
        return set(self.labels or self.priors)

    @property
    def named_labels(self) -> set[str]:
        return self.allowed_labels.union(self.costs, *self.costs.values())

    def relabelled(self, renames: Renames) -> Self:
        """Merged classes add their priors, and keep the costs of the one that keeps its name."""
        priors: dict[str, float] = {}
        for name, prior in self.priors.items():
            if new := renamed(name, renames):
                priors[new] = priors.get(new, 0) + prior
        costs: dict[str, dict[str, float]] = {}
        pairs = [(truth, answer) for truth in self.costs for answer in self.costs[truth]]
        for old in sorted(pairs, key=lambda pair: len(renames.keys() & pair)):
            truth, answer = (renamed(name, renames) for name in old)
            if truth and answer and (truth != answer or old[0] == old[1]):
                costs.setdefault(truth, {}).setdefault(answer, self.costs[old[0]][old[1]])
        labels = list(dict.fromkeys(filter(None, (renamed(each, renames) for each in self.labels))))
        return self.checked(
            self.model_dump() | {"priors": priors, "costs": costs, "labels": labels}
        )

    def answers_alike(self, other: "Options") -> bool:
        """Whether the same statistics give the same answers under both, now and later."""
        neutral = {"features", "default_kind", "labels", "limits"}
        return self.model_dump(exclude=neutral) == other.model_dump(exclude=neutral)

    def declared_kind(self, name: str) -> Kind | None:
        if self._is_below_ignored(name):
            return "ignore"
        if self.default_kind == "counts":
            return "text" if name == BAG else self.features.get(name)
        return self.features.get(name, self.default_kind)

    def _is_below_ignored(self, name: str) -> bool:
        while self.features and (name := name.rpartition(".")[0]):
            if self.features.get(name) == "ignore":
                return True
        return False

    def declaring(self, kinds: Mapping[str, Kind]) -> Self:
        """These options, with more features declared."""
        return self.checked(self.model_dump() | {"features": {**self.features, **kinds}})

    def would_drop(self, kinds: Mapping[str, Kind], text_model: TextModel) -> list[str]:
        """The features whose statistics cannot carry over to these options."""
        recounted = (text_model == "bernoulli") != (self.text_model == "bernoulli")
        return [
            name
            for name, kind in kinds.items()
            if kind != "ignore"
            and (
                self.features.get(name, kind) != kind
                or self._is_below_ignored(name)
                or (kind == "text" and recounted)
            )
        ]
