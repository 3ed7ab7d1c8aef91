"""A worker as a process: its log, its signals and its metrics port."""

import gc
import logging
import os
import signal
from collections.abc import Sequence

from streamnb.errors import InvalidConfig
from streamnb.service.logs import log_to_stderr
from streamnb.service.settings import WorkerSettings

log = logging.getLogger(__name__)


def serve(url: str, models: Sequence[str], settings: WorkerSettings) -> None:
    """Run a worker until SIGTERM or SIGINT. It takes over the process's signals and logging."""
    # Until it serves, a worker holds nothing, and may stop wherever it is.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    gc.disable()  # Start-up makes many objects and no garbage.
    from streamnb.service.worker import Worker

    log_to_stderr(settings.log_json)
    worker = Worker(url, models, settings)
    if settings.metrics_port:
        from streamnb.service.monitoring import Exporter

        try:
            worker.exporter = Exporter(settings.metrics_host, settings.metrics_port)
        except OSError as error:
            where = f"{settings.metrics_host}:{settings.metrics_port}"
            raise InvalidConfig(f"cannot serve metrics on {where}: {error.strerror}") from None
    worker.prepare()
    gc.freeze()  # Or every full collection walks numba's objects, while requests wait.
    gc.set_threshold(20_000)
    gc.enable()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: setattr(worker, "stopping", True))
    worker.run()
    log.info("stopped")
