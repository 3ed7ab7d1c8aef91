"""Everything that follows from the log alone, and so is equal on every replica."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from streamnb.config import ModelConfig
from streamnb.errors import InvalidSnapshot
from streamnb.fold.ids import IdWindow, Producers
from streamnb.fold.provenance import Coverage, Provenance, Relabels
from streamnb.fold.trainer import Trainer
from streamnb.metrics.scorecard import Metrics
from streamnb.model import serving
from streamnb.model.classifier import NaiveBayes
from streamnb.model.container import Contents
from streamnb.model.values import RECENT_ROWS
from streamnb.wire.encoding import Entry
from streamnb.wire.keys import START, Position, position_of

COUNTERS = "rejected", "duplicates", "lost", "labelled", "corrected", "forgotten", "unlearned"
_DRIFTS_KEPT = 10


class Letter(NamedTuple):
    source: bytes
    field: bytes
    value: bytes
    reason: str


class Progress(msgspec.Struct):
    """How far the fold has come, and what it has counted on the way."""

    origin: int
    """When the model was created. It tells a model from another of the same name."""
    position: str = START
    consumed: int = 0
    """Entries of the present stream up to the position, read or lost."""
    entries: int = 0
    """The same over the model's whole life, in which the stream may have been replaced."""
    size: int = 0
    mark: int = 0
    """The clients' count of batch bytes sent, at the latest batch."""
    counts: dict[str, int] = {}
    refusals: dict[str, str] = {}
    """Why recent changes were refused, by position."""
    rollbacks: dict[str, int] = {}
    relabels: Relabels = []
    """Those that the metrics have followed. A restore does not undo them."""
    default_names: list[str] = []
    """What the default label has been called, to restore a snapshot from before a relabelling."""

    milestones: list[str] = []
    """The latest two positions at which `entries` was a multiple of `RECENT_ROWS`."""

    def __post_init__(self) -> None:
        self.counts = Counter(self.counts)

    def advance(self, entries: Sequence[Entry]) -> None:
        if entries:
            for entry in entries[RECENT_ROWS - 1 - self.entries % RECENT_ROWS :: RECENT_ROWS]:
                self.milestones = [*self.milestones[-1:], entry[0].decode()]
            self.position = entries[-1][0].decode()
            self.consumed += len(entries)
            self.entries += len(entries)

    def is_long_ago(self, position: str) -> bool:
        """Whether several hundred entries have come since."""
        return len(self.milestones) == 2 and position_of(position) < position_of(self.milestones[0])


class Archive(NamedTuple):
    """A model as it was at some position, for the history."""

    position: str
    reason: str
    learned: int
    contents: Contents


def _blank(
    config: ModelConfig, origin: int, after: Position
) -> tuple[Trainer, Provenance, Coverage]:
    trainer = Trainer(NaiveBayes(**config.for_model()), IdWindow(config.limits.id_window))
    return trainer, Provenance(origin, Coverage([after])), Coverage([after])


@dataclass
class State:
    progress: Progress
    config: ModelConfig
    trainer: Trainer
    provenance: Provenance
    scored: Coverage
    """The part of the log that the metrics cover. Like them, it carries on over a restore."""
    producers: Producers = field(default_factory=Producers)
    # These two must reach Redis before a checkpoint passes the entries that made them.
    letters: list[Letter] = field(default_factory=list)
    archives: list[Archive] = field(default_factory=list)

    @classmethod
    def new(cls, config: ModelConfig, origin: int) -> Self:
        return cls(Progress(origin), config, *_blank(config, origin, position_of(START)))

    @property
    def model(self) -> NaiveBayes:
        return self.trainer.model

    def start_afresh(self, at: Position) -> None:
        self.trainer, self.provenance, self.scored = _blank(self.config, self.progress.origin, at)
        self.progress.counts.clear()

    def skip(self, entries: int, through: Position) -> None:
        """Count entries that were removed from the log unread."""
        self.progress.consumed += entries
        self.progress.entries += entries
        self.progress.counts["lost"] += entries
        for coverage in (self.provenance.counted, self.scored):
            coverage.skip(position_of(self.progress.position), through)

    def _drifts(self) -> list[str]:
        del self.trainer.drifts[:-_DRIFTS_KEPT]
        return [position.decode() for position in self.trainer.drifts]

    def summary(self) -> dict[str, Any]:
        progress, model, metrics = self.progress, self.model.summary(), self.trainer.metrics
        return {
            "learned": self.model.learned,
            **{name: progress.counts[name] for name in COUNTERS},
            "position": progress.position,
            "consumed": progress.consumed,
            "class_counts": model.class_counts,
            "features": self.model.kinds,
            "overflow": model.overflow,
            "left_out": self.trainer.left_out,
            "decimal_comma": self.provenance.decimal_comma,
            "model_bytes": model.model_bytes,
            "metrics": {"overall": metrics.overall(self.config.costs), "recent": metrics.recent()},
            "drifts": [
                {"position": at, "time": position_of(at)[0] / 1000} for at in self._drifts()
            ],
            "config": self.config.model_dump(),
            "refusals": progress.refusals,
        }

    def archived(self, reason: str) -> Archive:
        return Archive(self.progress.position, reason, self.model.learned, self.to_contents())

    def to_contents(self) -> Contents:
        """A checkpoint: a snapshot of the model, with the rest beside it. It shares no memory."""
        serving.ledger_of(self.model).provenance = self.provenance.sealed(
            position_of(self.progress.position)
        )
        header, arrays = self.model.to_contents()
        metrics, metric_arrays = self.trainer.metrics.to_contents()
        header["worker"] = msgspec.to_builtins(
            {
                "books": self.progress,
                "config": self.config.model_dump(),
                "metrics": metrics,
                "scored": self.scored,
                "drifts": self._drifts(),
                "left_out": self.trainer.left_out,
            }
        )
        arrays[serving.EVENT_IDS] = np.frombuffer(self.trainer.ids.oldest_first(), np.int64)
        arrays["worker.producers"] = np.array(
            [list(self.producers), list(self.producers.values())], np.int64
        )
        return header, arrays | {f"metrics.{name}": each for name, each in metric_arrays.items()}

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        header, arrays = contents
        model = NaiveBayes.from_contents(contents)
        try:
            worker = header["worker"]
            config = ModelConfig.checked(worker["config"])
            provenance = Provenance.unsealed(serving.ledger_of(model).provenance)
            provenance.counted.edges.pop()
            metric_arrays = {name.removeprefix("metrics."): each for name, each in arrays.items()}
            ids = IdWindow.taken_from(model, config.limits.id_window)
            trainer = Trainer(model, ids, Metrics.from_contents((worker["metrics"], metric_arrays)))
            trainer.drifts = list(map(str.encode, worker["drifts"]))
            trainer.left_out = worker.get("left_out", {})
            return cls(
                msgspec.convert(worker["books"], Progress),
                config,
                trainer,
                provenance,
                msgspec.convert(worker["scored"], Coverage),
                Producers(zip(*arrays["worker.producers"].tolist(), strict=True)),
            )
        except (KeyError, ValueError, TypeError) as error:
            raise InvalidSnapshot(f"the snapshot is not a worker's checkpoint: {error}") from None
