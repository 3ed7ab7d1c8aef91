"""What the learned rows were like, beyond what the model's counts and moments tell.

One outlier spoils a mean and a deviation, so a sample of each number is kept for its quantiles. And
a feature such as the weekday has one value for hours on end, which only the rows' order shows.
No row is kept: the numbers are rounded, and sorted by themselves.
"""

import bisect
import math
import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec

from streamnb.errors import InvalidRow
from streamnb.model import serving
from streamnb.model.classifier import NaiveBayes
from streamnb.model.values import number_of

MOST_FEATURES = 200

_SIZE = 200
_FEWEST = 40
_LEAST_GAP = 16  # Looking at a row takes as long as learning several.
_CHECKSUMS = 65_521
_LONGEST_MEMORY = 10_000_000  # In rows. Later ones go on replacing earlier ones at a steady rate.
_HALF_LIVES_REMEMBERED = 4
_TAIL = 0.02
_ROUNDING = 0.005  # The most that three digits are off by.


class Spread(NamedTuple):
    """A number's median, and the bounds beyond which hardly any learned value lies."""

    low: float
    median: float
    high: float


def _number_in(value: Any) -> float:
    try:
        return number_of(value, "")
    except InvalidRow:  # The feature has values of mixed kinds.
        return math.nan


def _lot(number: int) -> int:
    """As good as random, and the same on every replica."""
    return zlib.crc32(b"%d" % number) * 0x9E3779B1 >> 16


class LearnedRows(msgspec.Struct):
    """Looks at two rows in a row, and then skips ever more, so that the sample stays uniform."""

    rows: int = 0
    to_skip: int = 0
    numbers: dict[str, list[float]] = {}
    neighbours: dict[str, tuple[float, float]] = {}
    """The pairs of rows in which a feature was seen, and those in which it kept its value."""
    first_of_pair: dict[str, int] | None = None
    """A short checksum of each value in the row before, if the next one is to be compared."""

    def offer(self, model: NaiveBayes, row: Any) -> None:
        """Count a row that the model has learned."""
        self.rows += 1
        if self.to_skip:
            self.to_skip -= 1
        else:
            self._look_at(model, row)

    def offer_table(self, model: NaiveBayes, table: Any) -> None:
        """`offer` for each row of an Arrow table."""
        start = 0
        while start + self.to_skip < len(table):
            start += self.to_skip
            self.rows += self.to_skip
            self.to_skip = 0
            rest_of_pair = 2 if self.first_of_pair is None else 1
            for row in table.slice(start, rest_of_pair).to_pylist():
                self.offer(model, row)
                start += 1
        self.rows += len(table) - start
        self.to_skip -= len(table) - start

    def _gap(self, half_life: float | None) -> int:
        """The rows between two pairs, such that `_SIZE` of those remembered are looked at."""
        remembered = min(self.rows, _LONGEST_MEMORY)
        if half_life:
            remembered = min(remembered, int(_HALF_LIVES_REMEMBERED * half_life))
        mean_gap = max(2 * remembered // _SIZE, _LEAST_GAP)
        return _lot(self.rows) % (2 * mean_gap + 1)

    def _look_at(self, model: NaiveBayes, row: Any) -> None:
        checksums = self._sampled(model, row)
        before = self.first_of_pair
        if before is None:
            self.first_of_pair = checksums
            return
        for name, checksum in checksums.items():
            if name in before:
                self._count_pair(name, checksum == before[name])
        self.first_of_pair = None
        self.to_skip = self._gap(model.options.half_life)

    def _sampled(self, model: NaiveBayes, row: Any) -> dict[str, int]:
        """Keep a row's numbers, and give a checksum of each of its single values."""
        try:
            leaves = serving.leaves(model, row)[:MOST_FEATURES]
        except InvalidRow:  # A late label's row may fit only in part.
            return {}
        lot = _lot(-self.rows)
        checksums = {}
        for name, value, kind in leaves:
            if kind == "continuous":
                number = value if type(value) is float else _number_in(value)
                if number == number:
                    self._keep(name, number, lot)
                    checksums[name] = hash(number) % _CHECKSUMS
            elif kind in ("categorical", "text") and type(value) in (str, int, bool):
                checksums[name] = zlib.crc32(str(value).encode(errors="replace")) % _CHECKSUMS
        return checksums

    def _keep(self, name: str, number: float, lot: int) -> None:
        has_room = name in self.numbers or len(self.numbers) < MOST_FEATURES
        if has_room:
            kept = self.numbers.setdefault(name, [])
            if len(kept) >= _SIZE:
                del kept[lot % _SIZE]
            bisect.insort(kept, float(f"{number:.3g}"))

    def _count_pair(self, name: str, is_alike: bool) -> None:
        if name in self.neighbours or len(self.neighbours) < MOST_FEATURES:
            pairs, alike = self.neighbours.get(name, (0, 0))
            kept = 1 if pairs < _SIZE else 1 - 1 / _SIZE
            self.neighbours[name] = kept * pairs + 1, kept * alike + is_alike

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
