"""Holding a file's values to the model's rules here, where a message can still name the line."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamnb.errors import InvalidFile, InvalidRow
from streamnb.files.cells import CODED, STRINGS
from streamnb.model.rows import frames
from streamnb.model.values import MAX_NUMBER, Kind

T = TypeVar("T")

Numbered = Iterable[tuple[int, Any]]
"""Values, each after its line."""

_SURELY_A_UNIX_TIME = 1e19
_USUAL_TIME = r"^.{10}([T ]([01]\d|2[0-3]):[0-5]\d[-+:.\dZ]{0,19})?$"


def each_checked(
    rule: Callable[[Any, str], T], values: list[Any], lines: Sequence[int], what: str
) -> list[T]:
    """Each value as the rule gives it, which is asked once for each distinct one."""
    results: list[T] = []
    cached_rule = functools.lru_cache(1024, typed=True)(rule)
    try:
        for value in values:
            if type(value) in (list, dict):  # These cannot be a cache's keys.
                results.append(rule(value, what))
            else:
                results.append(cached_rule(value, what))
    except InvalidRow as error:
        raise InvalidFile(f"line {lines[len(results)]}: {error}") from None
    return results


def doubtful(kind: Kind, column: pa.Array, lines: Sequence[int]) -> Numbered:
    """Those of a column's values that need a check. Checking each in Python would be slow."""
    if _always_fits(kind, column.type):
        return ()
    if pa.types.is_floating(column.type):
        largest = _SURELY_A_UNIX_TIME if kind == "time" else MAX_NUMBER
        doubts = np.abs(np.asarray(column, np.float64)) > largest
        if not doubts.any():
            return ()
    elif kind == "time" and column.type in STRINGS:
        doubts = _doubtful_times(column)
    else:
        return zip(lines, frames.as_list(column), strict=True)
    rows = pc.indices_nonzero(doubts)
    their_lines = [lines[row] for row in rows.to_pylist()]
    return zip(their_lines, column.take(rows).to_pylist(), strict=True)


def _always_fits(kind: Kind, arrow_type: pa.DataType) -> bool:
    """Whether a feature of this kind can take any value of this type."""
    if arrow_type == CODED or pa.types.is_integer(arrow_type):
        return True
    if pa.types.is_boolean(arrow_type):
        return kind != "time"
    if pa.types.is_timestamp(arrow_type):
        return kind != "continuous"
    return arrow_type in STRINGS and kind not in ("continuous", "time")


def _doubtful_times(times: pa.Array) -> pa.Array:
    """Which cells to check: all that are unusual, and of the rest the first of each day."""
    days = pc.utf8_slice_codeunits(times, 0, 10)
    is_first_of_day = np.zeros(len(times), bool)
    is_first_of_day[pc.index_in(days.unique(), days).to_numpy()] = True
    is_unusual = pc.invert(pc.match_substring_regex(times, _USUAL_TIME))
    return pc.or_(is_unusual, is_first_of_day)
