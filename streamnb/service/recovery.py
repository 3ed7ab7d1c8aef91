"""Bringing a replica into agreement with Redis, whatever has happened to either.

`decision.py` chooses each action and explains *origin*, *lineage* and *fork*. This carries it out.
"""

import json
import secrets
import time
from collections.abc import Callable, Collection

from streamnb.config import ModelConfig
from streamnb.errors import InvalidSnapshot, RedisRefused
from streamnb.fold.state import FoldState, KeptModel
from streamnb.model.container import FORMAT
from streamnb.service.decision import Action, Writer, decide
from streamnb.service.reader import NoGoodCheckpoint, Reader
from streamnb.service.storage import Storage
from streamnb.service.troubles import LEARNING
from streamnb.wire.facts import RedisFacts
from streamnb.wire.keys import START, Position, position_of
from streamnb.wire.scripts import script
from streamnb.wire.url import NotReady

_MOST_ACTIONS = 20
_SPARE_SECONDS = 2  # For another worker's checkpoint, beyond the interval between two.


class OlderWorkers(NotReady):
    """Workers of an earlier release serve the model, and would answer and refuse otherwise."""


class Recovery:
    """Loads, creates or repairs a replica's state until it can follow the log."""

    def __init__(
        self,
        reader: Reader,
        storage: Storage,
        roster: Callable[[], Collection[str]],
        waits_to_be_wanted: bool,
    ) -> None:
        """`roster` gives the names of the live workers of many models."""
        self._roster = roster
        self.reader = reader
        self.storage = storage
        self.log = reader.log
        self.keys = reader.keys
        self.link = reader.link
        self.settings = storage.settings
        self.waits_to_be_wanted = waits_to_be_wanted
        """Whether a model that does not exist is created only once something is sent to it."""
        self._loaded_serial = -1
        self._waiting_since: float | None = None  # For another worker to close a hole in the log.

    def reconcile(self, reconnected: bool) -> RedisFacts | None:
        """Give the facts once the state may read on from its position, or None if it must wait."""
        reader = self.reader
        if reconnected and reader.state and reader.was_rewritten():
            self._reload(reader.fetch_facts(reader.state))
        for _ in range(_MOST_ACTIONS):
            facts = reader.fetch_facts(reader.state)
            action = decide(facts, reader.copy, self._as_writer())
            is_from_before = reader.older_checkpoint and facts.lineage == reader.lineage
            if reader.state and is_from_before and action is not Action.DROP:
                self._upgrade(reader.state, facts)
                continue
            if action is Action.FOLLOW:
                self._waiting_since = None
                return facts
            if action is Action.WAIT:
                self._waiting_since = self._waiting_since or time.monotonic()
                return None
            if action is Action.DROP:
                self.log.warning("the model was deleted")
                reader.state = None
                self.waits_to_be_wanted = True
            if reader.state:
                self._repair(action, reader.state, facts)
            elif self.waits_to_be_wanted and not self._is_wanted():
                return None
            else:
                self._open(facts)
        raise NotReady(
            f"the log of {self.keys.model!r} is being trimmed faster than it can be read"
        )

    def _upgrade(self, state: FoldState, facts: RedisFacts) -> None:
        """Take a model over from an earlier release, once all of that release's workers are gone.

        The fork keeps out any that was only paused, as it cannot read the new checkpoint.
        """
        if facts.needs_roster:
            facts.roster = self._roster()
        older = [
            name
            for name, report in facts.workers.items()
            if report.get("format", 0) < FORMAT and LEARNING not in report.get("troubles", {})
        ]
        if older:
            raise OlderWorkers(f"waiting for the workers of an earlier release to stop: {older[0]}")
        if facts.number("serial") != self._loaded_serial:
            self._reload(facts)
            return
        position = state.progress.position
        about = KeptModel(position, "before upgrade", state.model.learned, ({}, {}))
        pieces = [self.reader.older_checkpoint]
        self.storage.add_bytes_to_history(self.link, facts.lineage, about, pieces)
        self.link.call(script("upgrade", self.keys, facts.lineage, position))
        if self._fork(state, facts):
            self.log.info("upgraded the model; snapshot %s has it as it was", position)

    def _as_writer(self) -> Writer:
        has_waited = False
        if self._waiting_since is not None:
            patience = self.settings.checkpoint_seconds + _SPARE_SECONDS
            has_waited = time.monotonic() - self._waiting_since >= patience
        return Writer(self.settings.name, self._loaded_serial, has_waited)

    def _repair(self, action: Action, state: FoldState, facts: RedisFacts) -> None:
        match action:
            case Action.LOAD:
                self._reload(facts)
            case Action.FORK:
                self._fork(state, facts)
            case Action.WRITE_BACK:
                if self._fork(state, facts):
                    self.log.error(
                        "Redis lost the model, so it was written back; unread entries are gone"
                    )
            case Action.SET_ASIDE:
                self.storage.add_to_history(self.link, facts.lineage, state.kept("displaced"))
                self.log.error(
                    "Redis lost the model and a new one has taken its place;"
                    " `streamnb snapshot restore %s` brings the old one back",
                    state.progress.position,
                )
                self._reload(facts)

    def _is_wanted(self) -> bool:
        """Whether the model exists, or anything has been sent to it."""
        keys = self.keys
        return bool(self.link.call(("EXISTS", keys.events, keys.requests, keys.labels, keys.meta)))

    def _open(self, facts: RedisFacts) -> None:
        """Load the model, or create it if Redis has none."""
        self._reload(facts)
        if not self.reader.state:
            origin = facts.origin or max(facts.now, facts.deleted + 1)
            if self._fork(FoldState.new(self.settings.config or ModelConfig(), origin), facts):
                self.log.info("created the model")
        elif self.settings.config not in (None, self.reader.state.config):
            self.log.warning(
                "the stored settings differ from --config and stay in force;"
                " `streamnb model configure` changes them",
            )

    def _reload(self, facts: RedisFacts) -> None:
        """Take up the newest good checkpoint, and tell Redis of any that is damaged."""
        former = self.reader.state
        try:
            fell_back = self.reader.load(facts)
            if fell_back:
                self.link.call(script("damaged", self.keys))
        except NoGoodCheckpoint as error:
            self.link.call(script("damaged", self.keys))
            if not self.settings.accept_loss:
                raise InvalidSnapshot(
                    f"{error}. Start with --accept-loss, then `streamnb snapshot restore` a copy"
                ) from None
            going_on = "going on from this worker's copy" if former else "starting empty"
            self.log.error("%s; %s, as --accept-loss allows", error, going_on)
            if former:
                self._fork(former, facts)
                return
        state = self.reader.state
        if not state or state is former:
            return
        self._loaded_serial = facts.number("serial")
        if former and former.progress.origin == state.progress.origin:
            self._report_rollback(former, state)

    def _report_rollback(self, former: FoldState, state: FoldState) -> None:
        """Count the entries that this replica had read and that the log no longer has."""
        common = state.progress.position
        end = former.progress.position
        lost = former.progress.entries - state.progress.entries
        while lost > 0:
            page = self.link.call(("XRANGE", self.keys.events, f"({common}", end, "COUNT", 256))
            if not page:
                break
            last_position, _ = page[-1]
            common = last_position.decode()
            lost -= len(page)
        if lost > 0:
            self.log.error(
                "Redis lost %d entries after %s that had been learned",
                lost,
                common,
            )
            note = json.dumps({"lost": lost, "after": common})
            self.link.call(script("recovered", self.keys, self.reader.lineage, note))

    def _fork(self, original: FoldState, seen: RedisFacts) -> bool:
        """Go on from what the log still has, and make that every replica's state.

        It works on a copy, as another replica may commit first or the connection may break. Gives
        False if another did commit first.
        """
        state = FoldState.from_contents(original.to_contents())
        state.dead_letters = original.dead_letters
        state.for_history = original.for_history
        progress = state.progress
        facts = self.reader.fetch_facts(state)
        if facts.verdict == "diverged":
            raise RedisRefused(
                f"{self.keys.events} holds older entries but not {progress.position}, so it is"
                " not the log that the model came from; remove it, or `streamnb model delete`"
            )
        replaced = facts.verdict == "replaced"
        if replaced:
            progress.position = START
            progress.consumed = 0
            progress.batch_bytes_sent = 0
            facts = self.reader.fetch_facts(state)
        lost = facts.missing_after(progress.consumed)
        if lost:
            state.skip(lost, _end_of_hole(facts))
        lineage = secrets.token_hex(8)
        commit = self.storage.checkpoint_job(state, lineage, seen)
        if not commit(self.link):
            return False
        self.reader.state = state
        self.reader.lineage = lineage
        self.reader.older_checkpoint = None
        if replaced:
            self.log.warning("the log was replaced; going on from the new one's start")
        if lost:
            self.log.error(
                "%d entries after %s were removed unread and are lost",
                lost,
                progress.position,
            )
        # Redis may also have lost its record of the fed files, and would take their rows again.
        feeds = (str(part) for item in state.provenance.feeds.items() for part in item)
        self.link.call(script("recovered", self.keys, lineage, "", *feeds))
        return True


def _end_of_hole(facts: RedisFacts) -> Position:
    """The last position that a removed entry can have had."""
    if not facts.following:
        return position_of(facts.last)
    milliseconds, sequence = position_of(facts.following)
    return milliseconds, sequence - 1
