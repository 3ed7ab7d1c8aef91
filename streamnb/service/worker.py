"""The worker's loop, over one model, several, or all that match a pattern.

With a few models, each has its own connections, on which blocked reads wait. With many, they share
connections, and the doorbell says which has something new. Such a worker sends one heartbeat for
all its models, to a list of such workers that is called the *roster*, so that an idle model costs
it almost nothing.
"""

import contextlib
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from streamnb.errors import InvalidConfig, RedisRefused, RedisUnavailable
from streamnb.model.values import shown
from streamnb.service.admission import Admission
from streamnb.service.doorbell import ALL, Doorbell
from streamnb.service.host import Host, log
from streamnb.service.replica import Replica
from streamnb.service.settings import WorkerSettings
from streamnb.service.troubles import UPGRADE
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
_MOST_TROUBLES_REPORTED = 20
_LONGEST_WAIT = 0.25
_ROSTER_FACTS_SECONDS = 10
_TURN_SECONDS = 0.005  # Then models that were rung meanwhile get in line.


class Worker:
    """Serves models from one thread, a short step of each in turn. Call `prepare`, then `run`."""

    def __init__(self, url: str, models: Sequence[str], settings: WorkerSettings) -> None:
        self.settings = settings
        self._names = list(dict.fromkeys(models))
        self.stopping = False
        """Set this, from a signal handler or another thread, to end `run`."""
        self.exporter: Exporter | None = None
        self._patterns = list(filter(is_pattern, self._names))
        for pattern in self._patterns:
            example = "".join("a" if c in "*?[]!" else c for c in pattern)
            if not is_model_name(example):
                raise InvalidConfig(f"no model's name can match {shown(pattern)}")
        is_shared = bool(self._patterns) or len(self._names) > _MOST_WITH_OWN_CONNECTIONS
        self.host = Host(url, settings, is_shared)
        self._doorbell = Doorbell(self.host, self._names) if is_shared else None
        self.replicas = {
            name: Replica(self.host, name) for name in self._names if not is_pattern(name)
        }
        self._line = dict(self.replicas)
        """The replicas that may soon need a step, in order."""
        self._admission = Admission(self.host, self.replicas)
        self._roster_facts_due = 0.0
        self._round_due = 0.0
        self._roster_due = 0.0
        self.is_on_roster = False

    @property
    def is_serving(self) -> bool:
        """Whether start-up is over: each model is followed, has failed, or awaits an upgrade."""
        is_known = self.is_on_roster or not self._patterns
        return is_known and all(
            each.following or each.failure or UPGRADE in each.troubles
            for each in list(self.replicas.values())
        )

    def prepare(self) -> None:
        """Do what is slow or may fail at once: check the server and compile the kernels."""
        if self.settings.snapshot_dir:
            self.settings.snapshot_dir.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(NotReady):  # Before compiling, so that a wrong URL fails at once.
            any_model = next(iter(self.replicas), "default")
            self.host.check_server(self.host.link(Keys(any_model)))
        scripts.load_all()
        warm_up()

    def run(self) -> None:
        """Serve until `stopping` is set. Raises if none of the named models can be served."""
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
                if self._doorbell:
                    wait = min(wait, self._doorbell.idle_seconds())
                self._wait(wait)
            self._drain()
            finished = True
        finally:
            self._close(checkpoint=finished)

    def _take_turns(self) -> float:
        """Step the replicas that are in line, and give how long nothing will need doing."""
        wait = _LONGEST_WAIT
        end = time.monotonic() + _TURN_SECONDS
        for name, replica in list(self._line.items()):
            replica.step()
            if replica.answerer.just_answered:
                if self.exporter:
                    self.exporter.observe(replica)
                replica.answerer.just_answered.clear()
            idle = replica.idle_seconds()
            wait = min(wait, idle)
            if self._doorbell:  # It goes to the back of the line, or out of it until it is needed.
                del self._line[name]
                if idle < _LONGEST_WAIT:
                    self._line[name] = replica
                if time.monotonic() > end:
                    return 0.0
        return wait

    def _look_round(self) -> None:
        """A few times a second: line up the replicas that are due, and drop deleted models."""
        now = time.monotonic()
        self._round_due = now + _LONGEST_WAIT
        failures = [
            each.failure for each in self.replicas.values() if each.failure and not each.has_served
        ]
        none_can_start = failures and len(failures) == len(self.replicas)
        if none_can_start and not self._patterns:
            raise failures[0]
        for name, replica in list(self.replicas.items()):
            if replica.due < self._round_due:
                self._line[name] = replica
                if replica.is_gone and name not in self._names:
                    del self._line[name]
                    self._admission.dismiss(name, checkpoint=False)
        for name in self._admission.second_looks():
            self._take_on(name)
        if self._doorbell and now >= self._roster_due:
            self._roster_due = now + 1
            self._sign_roster()

    def _hear(self, doorbell: Doorbell) -> None:
        """Line up the models that have something new."""
        for name, key in doorbell.rings(self.replicas.keys()):
            if name == ALL:
                for replica in self.replicas.values():
                    replica.wake("")
                self._line |= self.replicas
                continue
            if name in self.replicas:
                self.replicas[name].wake(key)
                self._line[name] = self.replicas[name]
            elif doorbell.matches(name) and name not in self._admission.unserved:
                self._take_on(name)

    def _take_on(self, name: str) -> None:
        """Start serving a model that matches a pattern, if it needs that and there is room."""
        replica = self._admission.consider(name)
        if replica:
            self._line[name] = replica
        for dismissed in [each for each in self._line if each not in self.replicas]:
            del self._line[dismissed]

    def _sign_roster(self) -> None:
        """Send the one heartbeat that speaks for all this worker's models."""
        link = self.host.link(ROSTER)
        report = self._roster_report()
        was_on_roster = self.is_on_roster
        self.is_on_roster = False
        with contextlib.suppress(RedisUnavailable, RedisRefused):
            dead = []
            if not was_on_roster or time.monotonic() >= self._roster_facts_due:
                facts = RedisFacts(link.call(scripts.script("facts", ROSTER)))
                self._roster_facts_due = time.monotonic() + _ROSTER_FACTS_SECONDS
                self.host.clock_offset = facts.clock_offset
                dead = facts.dead_workers()
            report["seen"] = int(1000 * (time.time() + self.host.clock_offset))
            beat: Any = "", GROUP, self.settings.name, encode(report), *dead
            link.call(scripts.script("heartbeat", ROSTER, *beat))
            self.is_on_roster = True
        self.host.may_leave_idle_models = self.is_on_roster
        if self.is_on_roster and not was_on_roster and self._patterns:
            log.info("%s: serving on %s", ",".join(self._patterns), self.host.address)

    def _roster_report(self) -> dict[str, Any]:
        """What the worker serves, and the first trouble of each model that has one."""
        troubles = {}
        awaited = None
        for model, replica in self.replicas.items():
            others = [text for cause, text in replica.troubles.items() if cause != UPGRADE]
            if others:
                troubles[model] = others[0]
            awaited = replica.troubles.get(UPGRADE, awaited)
        for model in self._admission.unserved:
            troubles[model] = f"not served, past --max-models ({len(self.replicas):,})"
        return {
            "models": self._names,
            "serving": len(self.replicas),
            UPGRADE: awaited,
            "troubles": dict(list(troubles.items())[:_MOST_TROUBLES_REPORTED]),
        }

    def _wait(self, seconds: float) -> None:
        """Sleep until a channel has something to read, or for that long."""
        if not self.host.selector.get_map():  # Windows cannot select among no sockets.
            time.sleep(seconds)
            return
        for key, _ in self.host.selector.select(seconds):
            key.data.readable = True

    def _drain(self) -> None:
        """Answer the requests that were already taken, so that none waits to be taken over."""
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
