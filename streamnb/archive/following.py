"""Keeping one model's archive up with its log.

The archiver folds the log as a worker does, with a journal. It writes the journal's rows, then its
own checkpoint, and only then lets Redis trim the log up to there. After a crash it cuts the archive
back to that checkpoint and folds the rest again, so each row is in it once.
"""

import contextlib
import math
import time
from typing import Any

import filelock

from streamnb.archive import plans, pruning
from streamnb.archive.folder import Folder
from streamnb.archive.writing import Appender, cut_back
from streamnb.errors import InvalidConfig, InvalidSnapshot, NewerSnapshot, RedisRefused
from streamnb.fold.journal import Changed, Journal
from streamnb.fold.state import FoldState
from streamnb.service.decision import Action, decide
from streamnb.service.reader import OutOfStep, Reader
from streamnb.wire.channel import SharedChannel
from streamnb.wire.encoding import encode
from streamnb.wire.keys import Keys, Position, position_of, text_of_position
from streamnb.wire.link import Link
from streamnb.wire.memory import Memory, info_fields
from streamnb.wire.scripts import script

_WRITE_SECONDS = 1.0
_MOST_ROWS = 200_000
_MOST_BYTES = 2**25
"""Of the log, that wait in the journal."""
_CHECKPOINT_BYTES_PER_SECOND = 5 * 2**20
_MOST_HELD = 2**30
_HOUR = 3600
_DAY = 24 * _HOUR


class Following:
    """One model's archiver. After any error, `stop` it; the next `step` then starts over."""

    def __init__(self, folder: Folder, keys: Keys, link: Link, keep_days: float | None) -> None:
        folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)  # It holds users' rows.
        try:
            folder.archiving.acquire(blocking=False)
        except filelock.Timeout:
            raise InvalidConfig(f"another archiver is writing to {folder.path}") from None
        self.folder = folder
        self.keys = keys
        self.link = link
        self.reader = Reader(keys, link, SharedChannel(link), reads_labels=False)
        self.log = self.reader.log
        self._keep_seconds = keep_days * _DAY if keep_days else math.inf
        self._journal: Journal | None = None
        self._last_number = 0
        self._written: Position = (0, 0)
        self._written_bytes = 0
        self._held: tuple[Any, ...] = ()
        """The checkpoint's position, and its counts of the log's bytes."""
        self._gaps: list[str] = []
        self._write_at = self._checkpoint_at = self._prune_at = 0.0

    def start(self) -> None:
        """Begin now if there is a model. Raises if this folder cannot be its archive."""
        with contextlib.suppress(OutOfStep):
            self._resume()

    def step(self) -> bool:
        """Fold a little, and write what is due. Gives whether the log has more."""
        try:
            if not self._journal and not self._resume():
                return False
            state = self.reader.state
            assert state and self._journal
            has_more = self.reader.fold_one_read(state)
            state.dead_letters.clear()  # The workers write these to Redis.
            state.for_history.clear()
            is_full = self._journal.rows > _MOST_ROWS
            is_full |= state.progress.size - self._written_bytes > _MOST_BYTES
            if is_full or time.monotonic() >= self._write_at:
                self._keep_up(state)
        except OutOfStep:
            self.stop()
            return True
        return has_more

    def stop(self) -> None:
        """Keep what was folded, as the log may lose it, and forget the state."""
        state = self.reader.state
        with contextlib.suppress(OSError):
            if state and self._journal:
                self._write(state, must_checkpoint=True)
        self._journal = None
        self.reader.state = None
        self.reader.stop()

    def close(self) -> None:
        """Stop for good. The log is still kept for the next archiver of this folder."""
        try:
            self.stop()
        finally:
            self.folder.archiving.release()

    def _resume(self) -> bool:
        """Get a state at which the archive ends. False while there is no model to follow."""
        reader = self.reader
        segments = self.folder.segments()
        if segments and segments[-1].header.model != self.keys.model:
            other = segments[-1].header.model
            raise InvalidConfig(f"{self.folder.path} is the archive of the model {other!r}")
        if not reader.fetch_facts(None).origin:
            return False
        self._load()
        state = reader.state
        if not state or not reader.is_in_step(reader.fetch_facts(state)):
            return False  # A worker must first mend the log.
        self._held = _marks_of(state)
        self._hold()  # Before anything is written, as another archive may have the model.
        self._written = position_of(state.progress.position)
        with self.folder.writing:
            goes_on = cut_back(self.folder, reader.lineage, self._written)
            self.folder.remove_leftovers()
            self._last_number = max((each.number for each in self.folder.segments()), default=0)
            if not goes_on:
                self._add_base(state)
        self.folder.write_checkpoint(state, reader.lineage)
        plans.carry_out(self.folder)
        headers = (each.header for each in self.folder.segments())
        self._gaps = [text_of_position(each.start) for each in headers if each.base == "gap"]
        self._written_bytes = state.progress.size
        self._write_at = 0.0
        self._journal = state.journal = Journal()
        self.log.info("archiving to %s from %s", self.folder.path, state.progress.position)
        return True

    def _load(self) -> None:
        """Take up the archive's own checkpoint, or if the log has moved on, a worker's."""
        reader = self.reader
        reader.state = None
        try:
            reader.state, reader.lineage = self.folder.read_checkpoint() or (None, "")
        except NewerSnapshot:
            raise
        except InvalidSnapshot as error:
            self.log.error("%s", error)
        facts = reader.fetch_facts(reader.state)
        if decide(facts, reader.copy) is not Action.FOLLOW or reader.was_rewritten():
            reader.state = None
            reader.load(facts)

    def _add_base(self, state: FoldState) -> None:
        is_gap = self._last_number > 0
        if is_gap:
            self.log.error("the log has moved on, so the archive has a gap up to here")
        appender = self._appender()
        appender.add_base(self._written, "gap" if is_gap else "start", state.to_contents())
        appender.finish(self._written)
        self._last_number = appender.number

    def _appender(self) -> Appender:
        return Appender(self.folder, self.keys.model, self.reader.lineage, self._last_number)

    def _keep_up(self, state: FoldState) -> None:
        self._write_at = time.monotonic() + _WRITE_SECONDS
        self._write(state, must_checkpoint=False)
        self._hold()
        if not self.reader.is_in_step(self.reader.fetch_facts(state)):
            raise OutOfStep
        if time.monotonic() >= self._prune_at and self._keep_seconds < math.inf:
            self._append(state, [])  # Which ends a last segment that has grown old.
            oldest = 1000 * (time.time() - self._keep_seconds)
            has_more = pruning.prune(self.folder, min(oldest, position_of(self._held[0])[0] + 1))
            self._prune_at = time.monotonic() + (0 if has_more else min(self._keep_seconds / 8, 60))

    def _write(self, state: FoldState, must_checkpoint: bool) -> None:
        journal = self._journal
        assert journal
        self._journal = None  # If this fails, its rows are gone, and the state must not be stored.
        items = journal.take()
        if position_of(state.progress.position) != self._written:
            self._append(state, items)
        has_change = any(isinstance(each, Changed) for each in items)
        is_due = must_checkpoint or has_change or time.monotonic() >= self._checkpoint_at
        if is_due and self._held != _marks_of(state):
            size = self.folder.write_checkpoint(state, self.reader.lineage)
            self._checkpoint_at = time.monotonic() + size / _CHECKPOINT_BYTES_PER_SECOND
            self._held = _marks_of(state)
        if has_change:
            plans.carry_out(self.folder)
        self._journal = journal

    def _append(self, state: FoldState, items: list[Any]) -> None:
        open_seconds = min(self._keep_seconds / 8, _HOUR)
        position = position_of(state.progress.position)
        with self.folder.writing:
            appender = self._appender()
            appender.go_on(self._written, int(1000 * (time.time() - open_seconds)))
            for item in items:
                appender.add(item)
            appender.finish(position)
        self._last_number = appender.number
        self._written = position
        self._written_bytes = state.progress.size

    def _hold(self) -> None:
        """Have Redis keep the log from the checkpoint on, and show that the archiver lives."""
        directory = str(self.folder.path.resolve())
        report = encode({"directory": directory, "gaps": self._gaps[-10:]})
        arguments = self.reader.lineage, self.folder.name(), *self._held, self._most_held(), report
        other = self.link.call(script("hold", self.keys, *arguments))
        if isinstance(other, bytes):
            raise InvalidConfig(f"{self.keys.model!r} is being archived already: {other.decode()}")

    def _most_held(self) -> int:
        """The bytes of log that trimming may wait with."""
        try:
            memory = Memory.from_info(info_fields(self.link.call(("INFO", "memory"))))
        except RedisRefused:
            memory = Memory()
        return min((memory.limit or memory.machine) // 4 or _MOST_HELD, _MOST_HELD)


def _marks_of(state: FoldState) -> tuple[str, int, int]:
    progress = state.progress
    return progress.position, progress.size, progress.batch_bytes_sent
