"""A rebuild: a replay of an archive, beside the live model as it was at the same position."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import msgspec
import numpy as np
import pyarrow as pa

from streamnb.archive import plans
from streamnb.archive.folder import Folder, position_at
from streamnb.archive.replaying import RECENT, Replay, since_last_base
from streamnb.archive.rows import each_row
from streamnb.archive.selection import Selection
from streamnb.archive.writing import rows_through
from streamnb.atomic import write_atomically
from streamnb.client.blocking import Client
from streamnb.client.conversation import Conversation
from streamnb.config import ModelConfig
from streamnb.errors import InvalidConfig, InvalidFile, InvalidRow, NoWorker
from streamnb.fold import former_names
from streamnb.fold.state import FoldState
from streamnb.metrics.scorecard import Given, Metrics
from streamnb.model import container
from streamnb.model.values import text_of
from streamnb.native.arrays import Array
from streamnb.wire.encoding import keyed_by_text
from streamnb.wire.keys import Position, position_of

REPLACED = "the live model was reset, restored or rebuilt meanwhile; nothing was changed"


@contextlib.contextmanager
def alone_in(folder: Folder) -> Iterator[None]:
    """While this lasts, no rows are pruned and no other rebuild runs."""
    try:
        folder.rebuilding.acquire(timeout=10)  # The archiver may be pruning.
    except filelock.Timeout:
        raise InvalidConfig(f"another rebuild of {folder.path} is running") from None
    try:
        yield
    finally:
        folder.rebuilding.release()


def await_archive(client: Client, folder: Folder) -> None:
    """Return once the archive has all that was sent. Raises `NoWorker` if nothing will add it."""
    facts = client.perform(Conversation.facts)
    end = position_of(facts.last)
    if facts.text("archive_name") != folder.name():
        raise NoWorker(
            f"{folder.path} is not the archive that follows {client.model!r} in this Redis"
        )
    moved_at = time.monotonic()
    held = ""
    while not held or position_of(held) < end:
        if held != facts.text("archive_position"):
            held = facts.text("archive_position")
            moved_at = time.monotonic()
            continue
        patience = client.timeout * (6 if facts.has_archiver else 0.3)  # It may just be starting.
        if time.monotonic() - moved_at > patience:
            raise NoWorker(
                f"the archive lacks the latest rows; is `streamnb archive {folder.path}` running?"
            )
        time.sleep(0.05)
        facts = client.perform(Conversation.facts)


class Rebuild:
    """Use it while `alone_in` the folder."""

    def __init__(self, folder: Folder, selection: Selection, config: ModelConfig | None) -> None:
        self.folder = folder
        self.selection = selection
        self.config = config
        plans.carry_out(folder)
        self.replay = Replay(folder, since_last_base(folder.segments()), selection, config)
        self.catch_up()

    def catch_up(self) -> None:
        """Bring the replay to the archiver's checkpoint, which is the live model there."""
        checkpoint = self.folder.read_checkpoint()
        if not checkpoint:
            raise InvalidFile(f"{self.folder.path} has no checkpoint yet; let the archiver run")
        self.live, self.lineage = checkpoint
        segments = since_last_base(self.folder.segments())
        position = position_of(self.live.progress.position)
        if segments[0].number != self.replay.base.number or position < self.replay.position:
            raise InvalidConfig(REPLACED)
        self.replay.advance(segments, position)

    def rows_to_erase(self) -> Iterator[tuple[int, Array]]:
        """Beyond what the replay has left out: selected rows that no later replay needs."""
        for number, header in self.folder.segments():
            if header.start > self.replay.position:
                return
            _, rows = self.folder.read(number)
            rows = (
                rows[: rows_through(rows, self.replay.position)]
                if header.lineage == self.lineage
                else rows
            )
            by_time = self.selection.by_time(rows)
            if number >= self.replay.base.number:
                by_time &= np.asarray(rows["left_out"])
            yield number, np.flatnonzero(by_time | self.selection.by_value(rows))

    def values_in_base(self) -> list[str]:
        """Those of the selection's values, as FEATURE=VALUE, that the new model still counts."""
        description = self.replay.state.model.describe()
        found = []
        for name, value in self.selection.values:
            if name in description.schema.fields and value in description.counts(name):
                found.append(f"{name}={value}")
        return found

    def unsent_features(self) -> list[str]:
        """Those of the selection that are ignored, if a file was fed. Its rows then lack them."""
        kinds = self.live.model.kinds
        ignored = {name for name, _ in self.selection.values if kinds.get(name) == "ignore"}
        return sorted(ignored) if self.live.provenance.feeds else []

    def first_learned(self) -> Position | None:
        """From where on the model has held any of the selected rows, as far as can be told."""
        if self.values_in_base() or self.replay.from_base:
            return 0, 0
        firsts = []
        for number, _ in self.folder.segments():
            _, rows = self.folder.read(number)
            selected = np.flatnonzero(self.selection.by_time(rows) | self.selection.by_value(rows))
            firsts += [position_at(rows, index) for index in selected[:1]]
        return min(firsts, default=None)

    def save(self, path: Path) -> None:
        """Write the new model as a snapshot, which a later restore finds its corrections in."""
        write_atomically(path, *container.pieces(*self.new_state().to_contents()))

    def new_state(self) -> FoldState:
        """A copy of the live state, with its ids, producers and files, and the new model."""
        new = FoldState.from_contents(self.replay.state.to_contents())
        state = FoldState.from_contents(self.live.to_contents())
        state.trainer.switch_to(new.model)
        state.trainer.ids.discard(self.replay.ids_left_out)  # So that they can be sent again.
        state.provenance = msgspec.structs.replace(new.provenance, feeds=state.provenance.feeds)
        state.config = new.config
        return state

    def scores(self) -> list[dict[str, Any]]:
        """The live and the new model's metrics on the latest rows that the new one has learned."""
        recent = pa.concat_tables(self.replay.recent)[-RECENT:] if self.replay.recent else None
        return [_scored(state, recent) for state in (self.live, self.replay.state)]


def _scored(state: FoldState, rows: pa.Table | None) -> dict[str, Any]:
    answers = []
    for row in each_row(rows) if rows else ():
        with contextlib.suppress(InvalidRow):
            truth = former_names.followed(state.provenance.former_names, row.label)
            label, proba, _ = state.model.answer_one(row.features)
            by_name = keyed_by_text(proba)
            answer = None if label is None else text_of(label, "a label")
            answers.append(Given(by_name, answer, text_of(truth, "a label"), 0, retract=False))
    metrics = Metrics()
    metrics.record_answers(answers)
    return metrics.headline()
