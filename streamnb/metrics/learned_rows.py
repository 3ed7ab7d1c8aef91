"""What the learned rows were like, beyond what the model's counts and moments tell.

One outlier spoils a mean and a deviation, so a sample of each number is kept for its quantiles. And
a feature such as the weekday has one value for hours on end, which only the rows' order shows.
No row is kept: the numbers are rounded, and sorted by themselves.
"""

import bisect
import contextlib
import itertools
import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec

from streamnb.errors import InvalidRow
from streamnb.model import serving
from streamnb.model.classifier import NaiveBayes
from streamnb.model.rows import frames
from streamnb.model.rows.shaping import Leaves
from streamnb.model.values import number_of

MOST_FEATURES = 200

_SIZE = 256
_FEWEST = 50
_LONGEST_MEMORY = 1_000_000  # In rows. Later ones go on replacing earlier ones at a steady rate.
_HALF_LIVES_REMEMBERED = 4
_TAIL = 0.02
_ROUNDING = 0.005  # The most that three digits are off by.


class Spread(NamedTuple):
    """A number's median, and the bounds beyond which hardly any learned value lies."""

    low: float
    median: float
    high: float


class Neighbours(NamedTuple):
    """Pairs of rows that came one after the other, and those in which a feature kept its value."""

    pairs: float = 0
    alike: float = 0


def _lot(*numbers: int) -> int:
    """As good as random, and the same on every replica."""
    return zlib.crc32(repr(numbers).encode()) * 0x9E3779B1 >> 16


class LearnedRows(msgspec.Struct):
    """Looks at two rows in a row, and then skips ever more, so that the sample stays uniform."""

    rows: int = 0
    to_skip: int = 0
    numbers: dict[str, list[float]] = {}
    neighbours: dict[str, Neighbours] = {}
    first_of_pair: dict[str, int] | None = None
    """A short checksum of each value in the row before, if the next one is to be compared."""

    def offer(self, model: NaiveBayes, row: Any) -> None:
        """Count a row that the model has learned."""
        self.rows += 1
        if self.to_skip:
            self.to_skip -= 1
        else:
            self._look_at(model, row, self.rows)
            self.to_skip = self._gap(model, self.rows, self.first_of_pair is not None)

    def offer_table(self, model: NaiveBayes, table: Any) -> None:
        """`offer` for each row of an Arrow table."""
        chosen = []
        index = self.to_skip
        is_pair_open = self.first_of_pair is not None
        while index < len(table):
            chosen.append(index)
            is_pair_open = not is_pair_open
            index += 1 + self._gap(model, self.rows + index + 1, is_pair_open)
        if chosen:
            some = table.select(range(min(table.num_columns, MOST_FEATURES)))
            for at, row in zip(chosen, frames.rows_at(some, chosen), strict=True):
                self._look_at(model, row, self.rows + at + 1)
        self.rows += len(table)
        self.to_skip = index - len(table)

    @staticmethod
    def _gap(model: NaiveBayes, rows: int, is_pair_open: bool) -> int:
        if is_pair_open:
            return 0
        half_life = model.options.half_life or _LONGEST_MEMORY
        remembered = min(rows, _LONGEST_MEMORY, int(_HALF_LIVES_REMEMBERED * half_life))
        mean_gap = max(2 * remembered // _SIZE - 2, 0)
        return _lot(rows) % (2 * mean_gap + 1)

    def _look_at(self, model: NaiveBayes, row: Any, number: int) -> None:
        kind_of = serving.kind_finder(model)
        lot = _lot(number, 1)
        checksums = {}
        with contextlib.suppress(InvalidRow):  # A late label's row may fit only in part.
            for name, value in itertools.islice(Leaves(row, kind_of).pairs, MOST_FEATURES):
                kind = kind_of(name)
                if value is None or kind in (None, "ignore") or type(value) is list:
                    continue
                if kind == "continuous":
                    value = number_of(value, name)
                    self._keep(name, value, lot)
                checksums[name] = zlib.crc32(ascii(value).encode()) & 0xFFFF
        if self.first_of_pair is None:
            self.first_of_pair = checksums
            return
        for name, checksum in checksums.items():
            if name in self.first_of_pair:
                self._count_pair(name, checksum == self.first_of_pair[name])
        self.first_of_pair = None

    def _keep(self, name: str, number: float, lot: int) -> None:
        has_room = name in self.numbers or len(self.numbers) < MOST_FEATURES
        if has_room and number == number:
            kept = self.numbers.setdefault(name, [])
            if len(kept) >= _SIZE:
                del kept[lot % _SIZE]
            bisect.insort(kept, float(f"{number:.3g}"))

    def _count_pair(self, name: str, is_alike: bool) -> None:
        if name in self.neighbours or len(self.neighbours) < MOST_FEATURES:
            pairs, alike = self.neighbours.get(name, (0, 0))
            kept = 1 if pairs < _SIZE else 1 - 1 / _SIZE
            self.neighbours[name] = Neighbours(kept * pairs + 1, kept * alike + is_alike)

    def drop(self, names: Iterable[str]) -> None:
        """Forget features whose statistics were dropped."""
        for name in names:
            self.numbers.pop(name, None)
            self.neighbours.pop(name, None)

    def spread_of(self, name: str) -> Spread | None:
        """A continuous feature's, or None while too few of its values have come."""
        kept = self.numbers.get(name, ())
        if len(kept) < _FEWEST:
            return None
        tail = int(_TAIL * len(kept))
        least = kept[tail]
        median = kept[len(kept) // 2]
        most = kept[-1 - tail]
        low = least - (median - least) - _ROUNDING * abs(least)
        high = most + (most - median) + _ROUNDING * abs(most)
        if least > 0:  # An amount that has shrunk a hundredfold is still above 0.
            low = max(low, least / 5)
        return Spread(low, median, high)

    def steadiness_of(self, name: str) -> float | None:
        """How often the feature kept its value from one row to the next, if that is known."""
        pairs, alike = self.neighbours.get(name, (0, 0))
        return alike / pairs if pairs >= _FEWEST else None
