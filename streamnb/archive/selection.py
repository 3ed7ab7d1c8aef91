"""Which rows a rebuild is to leave out."""

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamnb.errors import InvalidConfig, InvalidRow
from streamnb.model.rows.shaping import Leaves
from streamnb.model.times import seconds_of
from streamnb.model.values import respelled, shown, text_of
from streamnb.native.arrays import Array
from streamnb.wire.encoding import encode, loads


def _flat(row: dict[Any, Any]) -> list[tuple[str, list[str]]]:
    """Each feature's name, with the text of each of its values."""
    leaves = Leaves(row, lambda name: "categorical", lambda name: False)
    flat = []
    for name, value in leaves.pairs:
        texts = []
        for item in value if type(value) is list else [value]:
            with contextlib.suppress(InvalidRow):  # It is missing, or has no text.
                texts.append(respelled(text_of(item, "")))
        if texts:
            flat.append((str(name), texts))
    return flat


def fingerprint(row: dict[Any, Any], weight: float) -> int:
    """The same for a row however it was sent, and so for the event that takes it back."""
    return hash((weight, *sorted((name, *texts) for name, texts in _flat(row))))


@dataclasses.dataclass(frozen=True)
class Selection:
    """The rows that came within a stretch of time, and those with any of some values."""

    milliseconds: range = range(0)
    values: tuple[tuple[str, str], ...] = ()
    """Each a feature's name, and a value's text."""

    @classmethod
    def parse(cls, times: Sequence[str], values: Sequence[str]) -> Self:
        """From the two times of --without-time, if any, and each FEATURE=VALUE of --without."""
        pairs = []
        for each in values:
            name, _, value = each.partition("=")
            if not name or not value:
                raise InvalidConfig(f"--without takes FEATURE=VALUE, not {shown(each)}")
            pairs.append((name, respelled(value)))
        if not times:
            return cls(values=tuple(pairs))
        try:
            milliseconds = range(*(round(1000 * seconds_of(each)) for each in times))
        except (ValueError, OverflowError):
            raise InvalidConfig(
                "--without-time takes two times like 2026-01-31T14:00+01:00, or Unix times,"
                f" and not {shown(list(times))}"
            ) from None
        if not milliseconds:
            raise InvalidConfig("--without-time takes the earlier time first")
        return cls(milliseconds, tuple(pairs))

    def __bool__(self) -> bool:
        return bool(self.milliseconds or self.values)

    def has_value(self, row: Any) -> bool:
        """Whether a row has one of the values, also as one item of a list."""
        if not self.values or type(row) is not dict:
            return False
        if all(type(row.get(name)) is str for name, _ in self.values):  # Far faster.
            return any(respelled(row[name]) == text for name, text in self.values)
        try:
            return any((name, text) in self.values for name, texts in _flat(row) for text in texts)
        except InvalidRow:  # As for a name that is too long.
            return False

    def by_value(self, rows: pa.Table) -> Array:
        """For each of an archive's rows, whether it has one of the values."""
        features = rows["features"]
        may_have_one = np.zeros(len(rows), bool)
        for _, value in self.values:
            written = encode(value).decode()[1:-1]
            is_boolean = value in ("true", "false")
            if not _may_be_written_otherwise(value):
                may_have_one |= np.asarray(
                    pc.match_substring(features, written, ignore_case=is_boolean)
                )
            else:
                may_have_one[:] = True
        candidates = np.flatnonzero(may_have_one)
        texts = features.take(candidates).to_pylist()
        may_have_one[candidates] = [self.has_value(loads(each)) for each in texts]
        return may_have_one

    def by_time(self, rows: pa.Table) -> Array:
        """For each of an archive's rows, whether it came within the stretch."""
        times = np.asarray(rows["time"].cast(pa.int64()))
        are_within: Array = (times >= self.milliseconds.start) & (times < self.milliseconds.stop)
        return are_within


def _may_be_written_otherwise(value: str) -> bool:
    """JSON has a float that is very large or very small with an exponent."""
    try:
        return bool(float(value)) and not 1e-4 <= abs(float(value)) < 1e16
    except ValueError:
        return False
