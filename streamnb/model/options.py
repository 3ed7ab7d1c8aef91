"""A model's settings and their rules."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from streamnb.errors import InvalidConfig
from streamnb.model.values import Kind, name_of, shown

BAG = "words"
"""The text feature that holds a row's tokens under `default_kind="counts"`."""

DefaultKind = Literal[Kind, "counts"]
TextModel = Literal["multinomial", "bernoulli", "complement"]
Name = Annotated[str, BeforeValidator(lambda value: name_of(value, "a name"))]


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
        priced = set(self.costs).union(*self.costs.values())
        if self.allowed_labels and (unknown := priced - self.allowed_labels):
            raise ValueError(f"costs name {shown(min(unknown))}, which is not an allowed label")
        return self

    @property
    def allowed_labels(self) -> set[str]:
        """Empty if any label may come. A class without a fixed prior could not be scored."""
        return set(self.labels or self.priors)

    def declared_kind(self, name: str) -> Kind | None:
        if self.default_kind == "counts":
            return "text" if name == BAG else self.features.get(name)
        return self.features.get(name, self.default_kind)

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
            and (self.features.get(name, kind) != kind or (kind == "text" and recounted))
        ]
