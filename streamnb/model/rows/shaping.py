"""The one step that gives a row its shape, before any value is looked at."""

from typing import Any

from streamnb.errors import InvalidRow
from streamnb.model.options import BAG, Options
from streamnb.model.values import Row, feature_name, shown


def shaped(row: Row, options: Options) -> dict[Any, Any]:
    """The row as a plain dict with one key for each feature."""
    if type(row) is not dict and not hasattr(row, "items"):
        raise InvalidRow(f"a row must map feature names to values but got {shown(row)}")
    values = row if type(row) is dict else dict(row.items())
    if options.default_kind != "counts":
        return values
    if not options.features:
        return {BAG: values}
    declared = {key: values[key] for key in values if feature_name(key) in options.features}
    return declared | {BAG: {key: value for key, value in values.items() if key not in declared}}
