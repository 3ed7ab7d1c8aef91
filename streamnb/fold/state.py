"""Everything that follows from the log alone, and so is equal on every replica."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from streamnb.config import ModelConfig
from streamnb.errors import InvalidSnapshot
from streamnb.fold import counters
from streamnb.fold.accounts import Coverage
from streamnb.fold.ids import IdWindow, Producers
from streamnb.fold.journal import Journal
from streamnb.fold.progress import Progress
from streamnb.fold.provenance import Provenance
from streamnb.fold.trainer import Trainer
from streamnb.metrics.scorecard import Metrics
from streamnb.model import serving
from streamnb.model.classifier import NaiveBayes
from streamnb.model.container import Contents
from streamnb.model.ledger import Ledger
from streamnb.model.values import Kind
from streamnb.wire.keys import START, Position, position_of

_DRIFTS_KEPT = 10


class DeadLetter(NamedTuple):
    """Something that was rejected, kept so that it can be looked at and retried."""

    source: bytes
    """The position of the entry that it came in."""
    field: bytes
    """What kind of thing `value` is, such as `json` or `label`."""
    value: bytes
    reason: str


class KeptModel(NamedTuple):
    """A model as it was at some position, for the history."""

    position: str
    reason: str
    learned: int
    contents: Contents


def _blank(
    config: ModelConfig, origin: int, after: Position
) -> tuple[Trainer, Provenance, Coverage]:
    """An empty model's trainer, provenance and scored stretch, from that position on."""
    trainer = Trainer(NaiveBayes(**config.for_model()), IdWindow(config.limits.id_window))
    return trainer, Provenance(origin, Coverage([after])), Coverage([after])


@dataclass
class FoldState:
    """A served model with its settings, metrics and place in the log: what a checkpoint holds."""

    progress: Progress
    config: ModelConfig
    trainer: Trainer
    provenance: Provenance
    scored: Coverage
    """The part of the log that the metrics cover. Like them, it carries on over a restore."""
    producers: Producers = field(default_factory=Producers)
    journal: Journal | None = None
    # These two must reach Redis before a checkpoint passes the entries that made them.
    dead_letters: list[DeadLetter] = field(default_factory=list)
    for_history: list[KeptModel] = field(default_factory=list)

    @classmethod
    def new(cls, config: ModelConfig, origin: int) -> Self:
        """The state of a model that is created at the time `origin`, before any entry."""
        return cls(Progress(origin), config, *_blank(config, origin, position_of(START)))

    @property
    def model(self) -> NaiveBayes:
        """The classifier. A change may put another in its place."""
        return self.trainer.model

    @property
    def kinds_from_files(self) -> dict[str, Kind]:
        """The model's declarations that came with fed files, and are not in the settings."""
        declared = self.model.options.features
        return {name: kind for name, kind in declared.items() if name not in self.config.features}

    def start_afresh(self, at: Position) -> None:
        """Empty the model, the metrics and the counters, and keep the settings."""
        self.trainer, self.provenance, self.scored = _blank(self.config, self.progress.origin, at)
        self.progress.counts.clear()
        self.progress.brought_back = []

    def skip(self, entries: int, through: Position) -> None:
        """Count entries that were removed from the log unread."""
        self.progress.consumed += entries
        self.progress.entries += entries
        self.progress.counts[counters.LOST] += entries
        for each in (self.provenance, self.scored):
            each.skip(position_of(self.progress.position), through)

    def _drifts(self) -> list[str]:
        del self.trainer.drifts[:-_DRIFTS_KEPT]
        return [position.decode() for position in self.trainer.drifts]

    def summary(self) -> dict[str, Any]:
        """The part of `status` that follows from the log."""
        progress = self.progress
        model = self.model.summary()
        metrics = self.trainer.metrics
        return {
            "learned": self.model.learned,
            **{name: progress.counts[name] for name in counters.COUNTERS},
            "position": progress.position,
            "consumed": progress.consumed,
            "class_counts": model.class_counts,
            "former_names": self.provenance.former_names,
            "brought_back": len(progress.brought_back),
            "features": self.model.kinds,
            "declared": list(self.model.options.features),
            "mixed": model.mixed,
            "keyed_by_ids": model.keyed_by_ids,
            "date_order": self.model.options.date_order,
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

    def kept(self, reason: str) -> KeptModel:
        """A copy of the state as it is now, for the history."""
        return KeptModel(self.progress.position, reason, self.model.learned, self.to_contents())

    def to_contents(self) -> Contents:
        """A checkpoint: a snapshot of the model, with the rest beside it. It shares no memory."""
        here = position_of(self.progress.position)
        ids = self.trainer.ids.oldest_first().tobytes()
        ledger = Ledger(self.provenance.to_bytes(here), ids, self.kinds_from_files)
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
        arrays |= ledger.to_arrays()
        arrays["worker.producers"] = np.array(
            [list(self.producers), list(self.producers.values())], np.int64
        )
        return header, arrays | {f"metrics.{name}": each for name, each in metric_arrays.items()}

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        """Read a checkpoint. Raises `InvalidSnapshot` if it is not one."""
        header, arrays = contents
        model = NaiveBayes.from_contents(contents)
        ledger = serving.take_ledger(model)
        try:
            worker = header["worker"]
            config = ModelConfig.checked(worker["config"])
            provenance = Provenance.from_bytes(ledger.provenance)
            provenance.counted.edges.pop()  # Reopen the last stretch, as the fold goes on from it.
            metric_arrays = {name.removeprefix("metrics."): each for name, each in arrays.items()}
            ids = IdWindow.from_bytes(config.limits.id_window, ledger.event_ids)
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
