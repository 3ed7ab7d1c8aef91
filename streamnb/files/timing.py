"""When each of a file's rows happened, and when its label became known."""

import datetime
import math
from collections.abc import Sequence
from typing import Any

from streamnb.errors import InvalidFile
from streamnb.model.values import plain, shown


def seconds_of(value: Any) -> float:
    """A time without an offset is in UTC."""
    try:
        number = float(value)
    except ValueError:
        moment = datetime.datetime.fromisoformat(value.removesuffix(" UTC").replace("/", "-"))
        return (moment if moment.tzinfo else moment.replace(tzinfo=datetime.UTC)).timestamp()
    while 1e11 <= abs(number) < math.inf:  # Milli-, micro- or nanoseconds.
        number /= 1000
    return number


class Timing:
    def __init__(self) -> None:
        self._latest = -math.inf
        self.unknown = self.out_of_order = 0

    def pairs(
        self, times: list[Any], known: list[Any], lines: Sequence[int]
    ) -> list[tuple[float, float]]:
        """A label without a time is known only at the end."""
        pairs = []
        for line, *both in zip(lines, map(plain, times), map(plain, known), strict=True):
            try:
                time, labelled = (
                    seconds_of(both[0]),
                    math.inf if both[1] is None else seconds_of(both[1]),
                )
            except (ValueError, TypeError):
                raise InvalidFile(
                    f"line {line}: {shown(both[0])} and {shown(both[1])} are not both times"
                    " like '2026-01-31T14:05:00', or Unix times"
                ) from None
            self.unknown += both[1] is None
            self.out_of_order += time < self._latest
            self._latest = max(self._latest, time)
            pairs.append((time, labelled))
        return pairs

    def remarks(self, have_expired: bool) -> list[str]:
        remarks = {
            "labels without a time, which were learned only at the end": 0
            if have_expired
            else self.unknown,
            "rows out of time order, which flatters the scores; sort the file": self.out_of_order,
        }
        return [f"{text}: {count:,}" for text, count in remarks.items() if count]
