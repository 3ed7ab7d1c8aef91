"""The worker's loop, over one model, several, or all that match a pattern."""

import contextlib
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from streamnb.errors import InvalidConfig, RedisRefused, RedisUnavailable
from streamnb.model.values import shown
from streamnb.service.doorbell import ALL, Doorbell
from streamnb.service.host import Host, log
from streamnb.service.replica import Replica
from streamnb.service.settings import WorkerSettings
from streamnb.service.warm_up import warm_up
from streamnb.wire import scripts
from streamnb.wire.channel import BLOCK_MILLISECONDS
from streamnb.wire.encoding import encode
from streamnb.wire.facts import RedisFacts
from streamnb.wire.keys import GROUP, ROSTER, Keys, is_model_name, is_pattern
from streamnb.wire.url import NotReady

if TYPE_CHECKING:
    from streamnb.service.monitoring import Exporter

_MOST_WITH_OWN_CONNECTIONS = 8
_LONGEST_WAIT = 0.25
_TURN_SECONDS = 0.005  # Then models that were rung meanwhile get in line.


class Worker:
    def __init__(self, url: str, models: Sequence[str], settings: WorkerSettings) -> None:
        self.settings, self._names = settings, list(dict.fromkeys(models))
        self.stopping = False
        """Set this, from a signal handler or another thread, to end `run`."""
        self.exporter: Exporter | None = None
        self._patterns = list(filter(is_pattern, self._names))
        for pattern in self._patterns:
            if not is_model_name("".join("a" if c in "*?[]!" else c for c in pattern)):
                raise InvalidConfig(f"no model's name can match {shown(pattern)}")
        is_shared = bool(self._patterns) or len(self._names) > _MOST_WITH_OWN_CONNECTIONS
        self.host = Host(url, settings, is_shared)
        self._doorbell = Doorbell(self.host, self._names) if is_shared else None
        self.replicas = {
            name: Replica(self.host, name) for name in self._names if not is_pattern(name)
        }
        self._line = dict(self.replicas)
        """The replicas that may soon need a step, in order."""
        self._unserved: set[str] = set()
        self._round_due = self._roster_due = 0.0
        self.is_on_roster = False

    @property
    def is_serving(self) -> bool:
        is_known = self.is_on_roster or not self._patterns
        return is_known and all(
            each.following or each.failure for each in list(self.replicas.values())
        )

    def prepare(self) -> None:
        """Call this before `run`."""
        if self.settings.snapshot_dir:
            self.settings.snapshot_dir.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(NotReady):  # Before compiling, so that a wrong URL fails at once.
            self.host.check_server(self.host.link(Keys(next(iter(self.replicas), "default"))))
        scripts.load_all()
        warm_up()

    def run(self) -> None:
        finished = False
        try:
            while not self.stopping:
                if time.monotonic() >= self._round_due:
                    self._look_round()
                if self._doorbell:
                    self._hear(self._doorbell)
                wait = self._take_turns()
                if self.exporter:
                    self.exporter.publish(self.replicas)
                self._wait(min(wait, self._doorbell.idle_seconds()) if self._doorbell else wait)
            self._drain()
            finished = True
        finally:
            self._close(checkpoint=finished)

    def _take_turns(self) -> float:
        """Gives how long nothing will need doing."""
        wait, end = _LONGEST_WAIT, time.monotonic() + _TURN_SECONDS
        for name, replica in list(self._line.items()):
            replica.step()
            if replica.answerer.just_answered:
                if self.exporter:
                    self.exporter.observe(replica)
                replica.answerer.just_answered.clear()
            wait = min(wait, idle := replica.idle_seconds())
            if self._doorbell:
                del self._line[name]
                if idle < _LONGEST_WAIT:
                    self._line[name] = replica
                if time.monotonic() > end:
                    return 0.0
        return wait

    def _look_round(self) -> None:
        now = time.monotonic()
        self._round_due = now + _LONGEST_WAIT
        failures = [
            each.failure for each in self.replicas.values() if each.failure and not each.has_served
        ]
        if failures and len(failures) == len(self.replicas) and not self._patterns:
            raise failures[0]
        for name, replica in list(self.replicas.items()):
            if replica.due < self._round_due:
                self._line[name] = replica
                if replica.is_gone and name not in self._names:
                    del self.replicas[name], self._line[name]
                    replica.close(checkpoint=False)
        if self._doorbell and now >= self._roster_due:
            self._roster_due = now + 1
            self._sign_roster(self._doorbell)

    def _hear(self, doorbell: Doorbell) -> None:
        for name, key in doorbell.rings(len(self.replicas)):
            if name == ALL:
                for replica in self.replicas.values():
                    replica.wake("")
                self._line |= self.replicas
            elif found := self.replicas.get(name) or self._take_on(doorbell, name):
                found.wake(key)
                self._line[name] = found

    def _take_on(self, doorbell: Doorbell, name: str) -> Replica | None:
        if not doorbell.matches(name):
            return None
        if len(self.replicas) < self.settings.max_models:
            self._unserved.discard(name)
            return self.replicas.setdefault(name, Replica(self.host, name, is_found=True))
        if not self._unserved:
            log.error("not serving %s, nor any other new model, past --max-models", name)
        if len(self._unserved) < self.settings.max_models:
            self._unserved.add(name)
        return None

    def _sign_roster(self, doorbell: Doorbell) -> None:
        link, name, replicas = self.host.link(ROSTER), self.settings.name, self.replicas
        troubled = ((model, each.upkeep.troubles) for model, each in replicas.items())
        troubles = {model: next(iter(each.values())) for model, each in troubled if each}
        troubles |= dict.fromkeys(
            self._unserved, f"not served, past --max-models ({len(replicas):,})"
        )
        report = {
            "models": self._names,
            "serving": len(replicas),
            "troubles": dict(list(troubles.items())[:20]),
        }
        was_on_roster, self.is_on_roster = self.is_on_roster, False
        with contextlib.suppress(RedisUnavailable, RedisRefused):
            facts = RedisFacts(link.call(scripts.script("facts", ROSTER)))
            beat: Any = "", GROUP, name, encode(report | {"seen": facts.now}), *facts.dead_workers()
            link.call(scripts.script("heartbeat", ROSTER, *beat))
            self.is_on_roster = True
        self.host.may_rest = self.is_on_roster and doorbell.is_tracking
        if self.is_on_roster and not was_on_roster and self._patterns:
            log.info("%s: serving on %s", ",".join(self._patterns), self.host.address)

    def _wait(self, seconds: float) -> None:
        if not self.host.selector.get_map():  # Windows cannot select among no sockets.
            time.sleep(seconds)
            return
        for key, _ in self.host.selector.select(seconds):
            key.data.readable = True

    def _drain(self) -> None:
        if self._doorbell:
            self._doorbell.close()
        deadline = time.monotonic() + 2 * BLOCK_MILLISECONDS / 1000
        while time.monotonic() < deadline:
            drained = [replica.drain() for replica in self.replicas.values()]
            if all(drained):
                return
            self._wait(0.05)

    def _close(self, checkpoint: bool) -> None:
        if self._doorbell:
            self._doorbell.close()
            with contextlib.suppress(RedisUnavailable, RedisRefused):
                self.host.link(ROSTER).call(("HDEL", ROSTER.key("workers"), self.settings.name))
        for replica in self.replicas.values():
            replica.close(checkpoint)
        self.host.close()
