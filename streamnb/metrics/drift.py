"""Noticing that the error rate has risen, with river's ADWIN."""

import importlib
import importlib.util
from collections.abc import Iterable, Iterator
from importlib.machinery import PathFinder
from typing import Any

SETTINGS: dict[str, Any] = {
    "delta": 1e-4,
    "clock": 8,
    "max_buckets": 5,
    "min_window_length": 5,
    "grace_period": 10,
}
_MOST_BLOCKS = 4096  # Bounds what a checkpoint stores, and the time to rebuild the detector.
_BLOCKS_KEPT = _MOST_BLOCKS // 8


def _import_alone(name: str) -> Any:
    """Import a module without running its package, where it is a file of its own."""
    package: Any = importlib.util.find_spec(name.rpartition(".")[0])
    spec = PathFinder.find_spec(name, package.submodule_search_locations)
    if not spec or not spec.loader:
        return importlib.import_module(package.name)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


# `river.drift` loads scipy.stats, which would double a worker's start-up time.
ADWIN = _import_alone("river.drift.adwin").ADWIN


class Drift:
    """Watches the number of errors in each block of rows for a lasting rise.

    Its whole state is `errors`, from which the detector is rebuilt, so it needs no pickle.
    """

    def __init__(self, errors: Iterable[int] = ()) -> None:
        self._restart(errors)

    def rises(self, blocks: list[int]) -> Iterator[int]:
        """Take blocks' numbers of errors, and give the index of each at which the rate rose."""
        for index, errors in enumerate(blocks):
            if len(self.errors) >= _MOST_BLOCKS:
                self._restart(self.errors[-_BLOCKS_KEPT:])
            self.errors.append(errors)
            self._detector.update(errors)
            if self._detector.drift_detected:
                has_risen = self._detector.estimation > sum(self.errors) / len(self.errors)
                if has_risen:  # ADWIN also reports a fall.
                    yield index
                self._restart(())

    def _restart(self, errors: Iterable[int]) -> None:
        self.errors = list(errors)
        self._detector = ADWIN(**SETTINGS)
        for each in self.errors:
            self._detector.update(each)
