"""A served model's settings: the classifier's own, and those of its streams."""

import os
import tomllib
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from streamnb.errors import InvalidConfig
from streamnb.model.options import Limits, Options, Renames, Settings
from streamnb.model.values import Label, name_of, shown

MAX_MODEL_BYTES = 400 * 2**20  # Redis holds two checkpoints and the history, and a worker a copy.


class StreamLimits(Limits):
    """The classifier's limits, and those on what a served model takes in and keeps."""

    model_bytes: int = Field(default=Limits().model_bytes, ge=1024, le=MAX_MODEL_BYTES)
    event_bytes: int = Field(default=2**20, ge=64, le=2**28)
    batch_bytes: int = Field(default=32 * 2**20, ge=2 * 2**20, le=2**28)
    batch_rows: int = Field(default=100_000, ge=8192, le=10**7)
    dead_letters: int = Field(default=10_000, ge=1, le=10**7)
    dead_bytes: int = Field(default=64 * 2**20, ge=1024)
    id_window: int = Field(default=1_000_000, ge=1, le=5_000_000)


class LateLabels(Settings):
    """How long predictions wait for their labels, and what becomes of those that get none."""

    keep_days: float = Field(default=30, gt=0, le=36_500)
    correctable_days: float = Field(default=30, gt=0, le=36_500)
    early_days: float = Field(default=1, gt=0, le=36_500)
    default: Label | None = None
    max_bytes: int | None = Field(default=None, ge=1024)

    @field_validator("default")
    @classmethod
    def _is_a_label(cls, label: Label | None) -> Label | None:
        if label is not None:
            name_of(label, "the default label")
        return label


class ModelConfig(Options):
    """All of a served model's settings, as in `model.toml`.

    They are stored with the model and changed through its log, so all workers agree on them.
    """

    limits: StreamLimits = StreamLimits()
    late_labels: LateLabels = LateLabels()

    @model_validator(mode="after")
    def _default_is_allowed(self) -> Self:
        default = self.default_name
        allowed = self.allowed_labels
        if default is not None and allowed and default not in allowed:
            raise ValueError(f"late_labels.default {shown(default)} is not an allowed label")
        return self

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        """Read a TOML file. Raises `InvalidConfig`, naming the file, if its contents are wrong."""
        try:
            return cls.checked(tomllib.loads(Path(path).read_text(encoding="utf-8-sig")))
        except UnicodeDecodeError:
            raise InvalidConfig(f"{path} is not UTF-8 text; save it as UTF-8") from None
        except ValueError as error:
            raise InvalidConfig(f"{path}: {error}") from None

    def relabelled(self, renames: Renames) -> Self:
        """These settings with the classes renamed, the default label among them."""
        default = renames.get(self.default_name or "", self.late_labels.default)
        return Options.relabelled(self.with_default(default), renames)

    @property
    def default_name(self) -> str | None:
        """The default label as text, if there is one."""
        default = self.late_labels.default
        return None if default is None else name_of(default, "a label")

    def with_default(self, default: Label | None) -> Self:
        """These settings with another default label."""
        late_labels = self.late_labels.model_copy(update={"default": default})
        return self.model_copy(update={"late_labels": late_labels})

    def for_model(self) -> dict[str, Any]:
        """The arguments of `NaiveBayes`."""
        stream_limits = StreamLimits.model_fields.keys() - Limits.model_fields.keys()
        return self.model_dump(exclude={"late_labels": True, "limits": stream_limits})

    def with_options(self, options: Options) -> Self:
        """These stream settings around another classifier's."""
        values = self.model_dump() | options.model_dump()
        limits = self.limits.model_dump() | values["limits"]
        limits["model_bytes"] = min(limits["model_bytes"], MAX_MODEL_BYTES)
        return self.checked(values | {"limits": limits})
