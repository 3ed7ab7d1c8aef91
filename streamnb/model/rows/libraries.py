"""Which library a user's batch is from, and results in that library's own types.

pandas and polars are optional, so they are looked up among the modules that the user has imported.
"""

import itertools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamnb.model.values import Label, text_of


def library_of(value: Any) -> str:
    """The name "pandas" or "polars" for a frame or a series of theirs, or else the empty string."""
    for name in ("pandas", "polars"):
        module = sys.modules.get(name)
        if module and isinstance(value, (module.DataFrame, module.Series)):
            return name
    return ""


def probabilities_like(X: Any, proba: NDArray[Any], labels: Sequence[Label]) -> Any:
    """The probabilities as the kind of batch that `X` is, with a column for each label."""
    library = library_of(X)
    if isinstance(X, np.ndarray):
        return proba
    if library == "pandas":
        return sys.modules[library].DataFrame(proba, index=X.index, columns=labels, copy=False)
    if library == "polars" or isinstance(X, pa.Table | pa.RecordBatch):
        columns = {text_of(label, "a label"): proba[:, i] for i, label in enumerate(labels)}
        return sys.modules[library].DataFrame(columns) if library else pa.table(columns)
    # A dict for each row, without a loop in Python.
    return list(map(dict, map(zip, itertools.repeat(labels), proba.tolist())))


def labels_like(X: Any, choices: NDArray[Any], labels: Sequence[Label]) -> Any:
    """The chosen labels as the kind of column that goes with `X`. A negative choice is None."""
    library = library_of(X)
    label_types = set(map(type, labels))
    is_mixed = len(label_types) > 1
    if library == "polars" or isinstance(X, pa.Table | pa.RecordBatch):
        if is_mixed:  # An Arrow column has one type.
            labels = [text_of(label, "a label") for label in labels]
        chosen = pa.array(labels).take(pa.array(choices, mask=choices < 0))
        return sys.modules[library].Series(chosen) if library else chosen
    is_array = isinstance(X, np.ndarray)
    needs_objects = is_mixed or (choices < 0).any() or (str in label_types and not is_array)
    # The two negative choices count from the end.
    table = np.array([*labels, None, None], object) if needs_objects else np.array(labels)
    chosen = table[choices]
    if library == "pandas":
        return sys.modules[library].Series(chosen, index=X.index)
    return chosen if is_array else chosen.tolist()
