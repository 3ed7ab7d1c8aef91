"""The loop of `streamnb archive`: it finds models, and gives each one's archive a turn."""

import contextlib
import logging
import math
import time
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from streamnb.archive.folder import Folder, folder_name
from streamnb.archive.following import Following
from streamnb.errors import InvalidConfig, RedisRefused, RedisUnavailable, StreamNBError
from streamnb.wire.address import Address
from streamnb.wire.catalog import ARCHIVED, model_names
from streamnb.wire.keys import ROSTER, Keys, is_pattern
from streamnb.wire.link import Link, Pool
from streamnb.wire.scripts import script

_IDLE_SECONDS = 0.1
_SCAN_SECONDS = 2.0
_RETRY_SECONDS = 1.0
_WARNING_SECONDS = 10.0

log = logging.getLogger(__name__)


class Archiver:
    """Archives one model into a folder, or each of several or of a pattern's into one below it."""

    def __init__(
        self,
        directory: Path,
        url: str,
        models: Sequence[str],
        keep_days: float | None = None,
        credential_provider: Any = None,
    ) -> None:
        if keep_days is not None and not keep_days > 0:
            raise InvalidConfig(f"--keep-days must be above 0, not {keep_days}")
        self.stopping = False
        """Set it from any thread, or from a signal handler, to end `run`."""
        self._directory = directory
        self._url = url
        self._credential_provider = credential_provider
        self._address = Address(url, credential_provider)
        self._pool: Pool = {}
        self._keep_days = keep_days
        self._patterns = [each for each in models if is_pattern(each)]
        self._named = [Keys(each).model for each in models if not is_pattern(each)]
        self._has_one_model = len(models) == 1 and not self._patterns
        self._following: dict[str, Following] = {}
        self._due: dict[str, float] = {}
        self._scan_at = 0.0
        self._warned_at = -math.inf

    def run(self) -> None:
        """Go on until `stopping`. Raises if it cannot start, and rides out what happens later."""
        try:
            Link(self._address, pool=self._pool).call(("TIME",))
            for name in self._named:
                with contextlib.suppress(RedisUnavailable):  # Its first turn tries again.
                    self._follow(name).start()
            while not self.stopping:
                self._scan_if_due()
                for name in list(self._following):
                    self._take_turn(name)
                soonest = min(self._due.values(), default=self._scan_at)
                time.sleep(min(max(soonest - time.monotonic(), 0), _IDLE_SECONDS))
        finally:
            for each in self._following.values():
                each.close()
            Link(self._address, pool=self._pool).close()

    def release(self) -> list[str]:
        """Have Redis stop keeping the models' logs for an archive. Gives those that it did."""
        names = self._wanted()
        with contextlib.closing(Link(self._address, pool=self._pool)) as link:
            released = []
            for keys in map(Keys, names):
                link.aim(keys.slot)
                if link.call(script("release", keys)):
                    released.append(keys.model)
                self._tell_roster("HDEL", keys.model)
        return released

    def _tell_roster(self, command: str, *arguments: str) -> None:
        with contextlib.suppress(RedisRefused):  # The user may be allowed only one model's keys.
            Link(self._address, ROSTER.slot, self._pool).call((command, ARCHIVED, *arguments))

    def _wanted(self) -> list[str]:
        names = model_names(self._url, self._credential_provider) if self._patterns else []
        matching = [
            name for name in names if any(fnmatchcase(name, each) for each in self._patterns)
        ]
        return [*self._named, *matching]

    def _follow(self, name: str) -> Following:
        path = self._directory if self._has_one_model else self._directory / folder_name(name)
        keys = Keys(name)
        self._tell_roster("HSET", name, "")
        link = Link(self._address, keys.slot, self._pool)
        self._following[name] = Following(Folder(path), keys, link, self._keep_days)
        self._due[name] = 0.0
        return self._following[name]

    def _scan_if_due(self) -> None:
        if time.monotonic() < self._scan_at:
            return
        self._scan_at = time.monotonic() + _SCAN_SECONDS
        try:
            for name in self._wanted():
                if name not in self._following:
                    self._follow(name)
        except (StreamNBError, OSError) as error:
            self._warn("%s; trying again", error)

    def _take_turn(self, name: str) -> None:
        """What goes wrong with one model must not hold up the others."""
        if time.monotonic() < self._due[name]:
            return
        following = self._following[name]
        try:
            has_more = following.step()
            # Among many quiet models, each is asked less often.
            pause = 0 if has_more else min(_IDLE_SECONDS + len(self._following) / 500, 2)
        except (StreamNBError, OSError) as error:
            self._warn("%s: %s; trying again", name, error)
            following.stop()
            pause = _RETRY_SECONDS
        self._due[name] = time.monotonic() + pause

    def _warn(self, message: str, *arguments: object) -> None:
        if time.monotonic() - self._warned_at > _WARNING_SECONDS:
            self._warned_at = time.monotonic()
            log.warning(message, *arguments)
