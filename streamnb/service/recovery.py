"""Bringing a replica into agreement with Redis, whatever has happened to either.

Replicas that share a *lineage* have folded the same entries. One that must go on past a hole in
the log forks: it commits a checkpoint under a new lineage, which makes the others reload.
"""

import json
import secrets
import time

from streamnb.config import ModelConfig
from streamnb.errors import InvalidSnapshot, RedisRefused
from streamnb.fold.state import State
from streamnb.service.reader import NoGoodCheckpoint, Reader
from streamnb.service.storage import Storage
from streamnb.wire.facts import RedisFacts
from streamnb.wire.keys import START, position_of
from streamnb.wire.scripts import script
from streamnb.wire.url import NotReady


class Recovery:
    def __init__(self, reader: Reader, storage: Storage, waits_to_be_wanted: bool) -> None:
        self.reader, self.storage, self.log = reader, storage, reader.log
        self.keys, self.link, self.settings = reader.keys, reader.link, storage.settings
        self.waits_to_be_wanted = waits_to_be_wanted
        """Whether a model that does not exist is created only once something is sent to it."""
        self._loaded = -1  # The serial number of the checkpoint that was loaded last.
        self._gap_since: float | None = None

    def reconcile(self, reconnected: bool) -> RedisFacts | None:
        """Give the facts once the state may read on from its position, or None if it must wait."""
        reader = self.reader
        if reconnected and reader.state and reader.was_rewritten():
            self._reload(reader.facts(reader.state))
        for _ in range(20):
            facts = reader.facts(reader.state)
            if reader.state and reader.state.progress.origin <= facts.deleted:
                self.log.warning("the model was deleted")
                reader.state, self.waits_to_be_wanted = None, True
            if not reader.state:
                if self.waits_to_be_wanted and not self._is_wanted():
                    return None
                self._open(facts)
            elif facts.origin > reader.state.progress.origin or not facts.origin:
                self._write_back(reader.state, facts)
            elif facts.lineage != reader.lineage:
                self._reload(facts)
            elif reader.is_in_step(facts):
                self._gap_since = None
                return facts
            elif not self._mend(reader.state, facts):
                return None
        raise NotReady(
            f"the log of {self.keys.model!r} is being trimmed faster than it can be read"
        )

    def _is_wanted(self) -> bool:
        keys = self.keys
        return bool(self.link.call(("EXISTS", keys.events, keys.requests, keys.labels, keys.meta)))

    def _open(self, facts: RedisFacts) -> None:
        self._reload(facts)
        if not self.reader.state:
            origin = facts.origin or max(facts.now, facts.deleted + 1)
            if self._fork(State.new(self.settings.config or ModelConfig(), origin), facts):
                self.log.info("created the model")
        elif self.settings.config not in (None, self.reader.state.config):
            self.log.warning(
                "the stored settings differ from --config and stay in force;"
                " `streamnb model configure` changes them",
            )

    def _reload(self, facts: RedisFacts) -> None:
        former = self.reader.state
        try:
            if self.reader.load(facts):
                self.link.call(script("damaged", self.keys))
        except NoGoodCheckpoint as error:
            self.link.call(script("damaged", self.keys))
            if not self.settings.accept_loss:
                raise InvalidSnapshot(
                    f"{error}. Start with --accept-loss, then `streamnb snapshot restore` a copy"
                ) from None
            self.log.error("%s; starting empty, as --accept-loss allows", error)
        if not (state := self.reader.state) or state is former:
            return
        self._loaded = facts.number("serial")
        if former and former.progress.origin == state.progress.origin:
            self._report_rollback(former, state)

    def _report_rollback(self, former: State, state: State) -> None:
        """Count the entries that this replica had read and that the log no longer has."""
        common, lost = state.progress.position, former.progress.entries - state.progress.entries
        end = former.progress.position
        while lost > 0 and (
            page := self.link.call(("XRANGE", self.keys.events, f"({common}", end, "COUNT", 256))
        ):
            common, lost = page[-1][0].decode(), lost - len(page)
        if lost > 0:
            self.log.error(
                "Redis lost %d entries after %s that had been learned",
                lost,
                common,
            )
            note = json.dumps({"lost": lost, "after": common})
            self.link.call(script("recovered", self.keys, self.reader.lineage, note))

    def _write_back(self, state: State, facts: RedisFacts) -> None:
        """Redis has lost the model. A worker that started since may have put a new one there."""
        if facts.origin and facts.removed:
            self.storage.keep(self.link, facts.lineage, state.archived("displaced"))
            self.log.error(
                "Redis lost the model and a new one has taken its place;"
                " `streamnb snapshot restore %s` brings the old one back",
                state.progress.position,
            )
            self._reload(facts)
        elif self._fork(state, facts):
            self.log.error(
                "Redis lost the model, so it was written back; unread entries are gone",
            )

    def _mend(self, state: State, facts: RedisFacts) -> bool:
        """The log does not go on from the position. Gives False to wait for another replica."""
        if facts.verdict == "diverged":
            checkpoint_helps = state.progress.position != facts.position
        else:
            is_unread = facts.verdict != "replaced" and facts.number("serial") != self._loaded
            checkpoint_helps = is_unread and facts.consumed > state.progress.consumed
        if checkpoint_helps:
            self._reload(facts)
            return True
        if facts.verdict != "replaced" and (
            facts.needs_roster or facts.workers.keys() - {self.settings.name}
        ):
            self._gap_since = self._gap_since or time.monotonic()
            if time.monotonic() - self._gap_since < self.settings.checkpoint_seconds + 2:
                return False  # It may have read the entries, and will then checkpoint them.
        self._fork(state, facts)
        return True

    def _fork(self, original: State, seen: RedisFacts) -> bool:
        """Go on from what the log still has, and make that every replica's state.

        It works on a copy, as another replica may commit first or the connection may break.
        """
        state = State.from_contents(original.to_contents())
        state.letters, state.archives = original.letters, original.archives
        progress, facts = state.progress, self.reader.facts(state)
        if facts.verdict == "diverged":
            raise RedisRefused(
                f"{self.keys.events} holds older entries but not {progress.position}, so it is"
                " not the log that the model came from; remove it, or `streamnb model delete`"
            )
        if replaced := facts.verdict == "replaced":
            progress.position, progress.consumed, progress.mark = START, 0, 0
            facts = self.reader.facts(state)
        if lost := facts.missing_after(progress.consumed):
            milliseconds, sequence = position_of(facts.following or facts.last)
            state.skip(lost, (milliseconds, sequence - bool(facts.following)))
        lineage = secrets.token_hex(8)
        if not self.storage.checkpoint(state, lineage, seen)(self.link):
            return False
        self.reader.state, self.reader.lineage = state, lineage
        if replaced:
            self.log.warning("the log was replaced; going on from the new one's start")
        if lost:
            self.log.error(
                "%d entries after %s were removed unread and are lost",
                lost,
                progress.position,
            )
        feeds = (str(part) for item in state.provenance.feeds.items() for part in item)
        self.link.call(script("recovered", self.keys, lineage, "", *feeds))
        return True
