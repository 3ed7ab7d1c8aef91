"""Files of events: objects with `features`, and beside them a label, a weight or an id."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from streamnb.errors import InvalidFile
from streamnb.files.checks import each_checked
from streamnb.model.rows.transposing import columnar
from streamnb.model.values import amount_of

Events = list[dict[str, Any]]

_EVENTS_SAMPLED = 100


def among(objects: list[dict[str, Any]], lines: Sequence[int]) -> Events:
    """All of the objects if the first is an event, and otherwise none."""
    if not isinstance(objects[0].get("features"), dict):
        return []
    for line, each in zip(lines, objects, strict=True):
        if not isinstance(each.get("features"), dict):
            raise _no_features(line)
    return objects


def table_schema(events: Events, features: pa.Schema) -> pa.Schema | None:
    """The schema under which such events can be parsed as a table, or None if they cannot.

    They must have nothing but features, and labels of one type.
    """
    beside = columnar([{**each, "features": None} for each in events[:_EVENTS_SAMPLED]])
    if beside is None or set(beside.column_names) != {"features", "label"}:
        return None
    if "label" in features.names:  # It would meet the events' own in `as_rows`.
        return None
    return pa.schema({"features": pa.struct(features), "label": beside["label"].type})


def as_rows(events: pa.Table, lines: Sequence[int]) -> pa.Table:
    """A table of events as one with a column for each feature, and one named "label"."""
    features = events["features"].combine_chunks()
    if features.null_count:
        raise _no_features(lines[pc.index(features.is_null(), True).as_py()])
    return pa.Table.from_struct_array(features).append_column("label", events["label"])


def refuse_unlearning(events: Events) -> None:
    """A file is learned or unlearned as a whole, so no event may ask for that itself."""
    if any(each.get("unlearn") for each in events):
        raise InvalidFile("an event says to unlearn; give such rows to `feed --unlearn` apart")


def weights_of(events: Events, lines: Sequence[int]) -> list[float] | None:
    """Each event's weight, or None if all are 1."""
    given = [each.get("weight", 1.0) for each in events]
    weights = each_checked(amount_of, given, lines, "the weight")
    return weights if set(weights) - {1.0} else None


def ids_of(events: Events) -> list[Any] | None:
    """Each event's id, or None if none has one."""
    ids = [each.get("id") for each in events]
    return ids if any(each is not None for each in ids) else None


def _no_features(line: int) -> InvalidFile:
    return InvalidFile(f"line {line} has no object named 'features', as the first has")
