"""The worker's loop, over one model or several."""

import selectors
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from streamnb.service.replica import Replica
from streamnb.service.settings import WorkerSettings
from streamnb.service.warm_up import warm_up
from streamnb.wire.channel import BLOCK_MILLISECONDS

if TYPE_CHECKING:
    from streamnb.service.monitoring import Exporter


class Worker:
    def __init__(self, url: str, models: Sequence[str], settings: WorkerSettings) -> None:
        self.settings = settings
        self.stopping = False
        """Set this, from a signal handler or another thread, to end `run`."""
        self.exporter: Exporter | None = None
        self._selector = selectors.DefaultSelector()
        self._executor = ThreadPoolExecutor(1, "checkpoints")
        self.replicas = [
            Replica(url, model, settings, self._selector, self._executor)
            for model in dict.fromkeys(models)
        ]

    def run(self) -> None:
        finished = False
        try:
            while not self.stopping:
                for replica in self.replicas:
                    replica.step()
                    if self.exporter:
                        self.exporter.observe(replica)
                    replica.answerer.just_answered.clear()
                if self.exporter:
                    self.exporter.publish()
                self._wait(min(0.25, *(replica.idle_seconds() for replica in self.replicas)))
            self._drain()
            finished = True
        finally:
            self._close(checkpoint=finished)

    def prepare(self) -> None:
        """Call this before `run`."""
        if self.settings.snapshot_dir:
            self.settings.snapshot_dir.mkdir(parents=True, exist_ok=True)
        for replica in self.replicas:
            replica.check_server()  # Before compiling, so that a wrong URL fails at once.
        warm_up()

    def _wait(self, seconds: float) -> None:
        for key, _ in self._selector.select(seconds):
            key.data.readable = True

    def _drain(self) -> None:
        deadline = time.monotonic() + 2 * BLOCK_MILLISECONDS / 1000
        while time.monotonic() < deadline:
            drained = [replica.drain() for replica in self.replicas]
            if all(drained):
                return
            self._wait(0.05)

    def _close(self, checkpoint: bool) -> None:
        for replica in self.replicas:
            replica.close(checkpoint)
        self._executor.shutdown()
        self._selector.close()
