"""Users' batches into Arrow or rows, and results back into the kind of frame that came in."""

import contextlib
import itertools
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamnb.errors import InvalidRow
from streamnb.model.rows.shaping import KindOf
from streamnb.model.values import MAX_DEPTH, Label, Row, feature_name, name_of, shown, text_of

Batch: TypeAlias = pa.RecordBatch | NDArray[Any] | list[Row]
"""A table, a 2-D array of numbers, or, for anything that Arrow would alter, the rows."""

Column: TypeAlias = pa.Array | list[Any]

_WIDE = 32  # Past this many columns, taking them from pandas one by one costs more than a copy.
_UNFIT = (pa.ArrowException, TypeError, ValueError, OverflowError)


class _Named(np.ndarray):
    """A 2-D array of numbers whose columns have names."""

    def __array_finalize__(self, source: Any) -> None:
        self.column_names: list[str] = getattr(source, "column_names", [])


def names_of(batch: pa.RecordBatch | NDArray[Any]) -> list[str]:
    return getattr(batch, "column_names", None) or list(map(str, range(batch.shape[1])))


def _library(value: Any) -> str:
    for name in ("pandas", "polars"):
        module = sys.modules.get(name)
        if module and isinstance(value, (module.DataFrame, module.Series)):
            return name
    return ""


def as_column(values: Any) -> Column:
    """Labels, weights or one feature's values. A list, if they are of mixed types."""
    if (library := _library(values)) == "polars" and len(values.shape) == 1:
        values = values.to_arrow()
    elif library == "pandas" and values.ndim == 1:  # Arrow takes four times as long over a Series.
        values = values.values if isinstance(values.dtype, np.dtype) else values.array
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype == np.float64:
        return pa.array(values)  # NaN is missing everywhere, so it need not be turned into null.
    if isinstance(values, pa.ChunkedArray):
        return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    if isinstance(values, pa.Array):
        return values
    if len(shape := getattr(values, "shape", ())) > 1:
        if shape[1:] != (1,):
            raise InvalidRow(f"expected one value for each row but got the shape {shape}")
        return as_column([value for row in rows_of(as_batch(values)) for value in row.values()])
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise InvalidRow(f"expected one value for each row but got {shown(values)}")
    if hasattr(values, "to_dense"):
        values = values.to_dense()
    if getattr(values, "dtype", object) == object:  # noqa: E721
        values = values.tolist() if hasattr(values, "tolist") else list(values)
        kinds = set(map(type, values)) - {type(None)}
        if len(kinds) > 1 or not kinds <= {str, int, float, bool}:
            return values  # Arrow would turn True beside 1.5 into 1.0.
    try:
        return as_column(pa.array(values, from_pandas=True))
    except _UNFIT:
        return list(values)


def as_list(column: Column) -> list[Any]:
    if isinstance(column, list):
        return column
    try:
        if isinstance(column, pa.DictionaryArray) and column.type.value_type != pa.string_view():
            column = column.dictionary_decode()  # Or each value takes ten times as long.
        return column.to_pylist(maps_as_pydicts="lossy")  # type: ignore[no-any-return]
    except _UNFIT as error:
        raise InvalidRow(f"a column of type {column.type} cannot be read: {error}") from None


def as_batch(X: Any) -> Batch:
    if isinstance(X, pa.RecordBatch) and _names(X.column_names):
        return X
    library = _library(X)
    if isinstance(X, np.ndarray):
        if X.ndim != 2:
            raise InvalidRow(f"an array of rows must have 2 dimensions but has {X.ndim}")
        if type(X) in (np.ndarray, _Named) and X.dtype.kind in "fiu":
            return X
        return _from_columns(range(X.shape[1]), X.T, len(X))
    if library == "pandas" and X.ndim == 2:
        if X.shape[1] > _WIDE and set(X.dtypes) == {np.dtype(np.float64)}:
            return from_matrix(X.columns, X.to_numpy())
        return _from_columns(X.columns, (column for _, column in X.items()), len(X))
    if isinstance(X, pa.Table | pa.RecordBatch) or (library == "polars" and len(X.shape) == 2):
        table = X.to_arrow() if library else X
        return _from_columns(table.column_names, table.columns, len(table))
    if isinstance(X, str | bytes | Mapping) or not isinstance(X, Iterable):
        raise InvalidRow(f"a batch must be a frame, an array or a list of dicts but got {shown(X)}")
    return list(X)


def is_sparse_counts(X: Any) -> bool:
    """Whether it is a frame such as river's BagOfWords makes."""
    if _library(X) != "pandas" or X.ndim != 2 or X.shape[1] <= _WIDE:
        return False
    return hasattr(X.dtypes.iloc[0], "fill_value") and all(
        str(each).startswith("Sparse[int") for each in X.dtypes
    )


def flat_columns(
    columns: Iterable[tuple[str, pa.Array]], kind_of: KindOf, depth: int = 0
) -> Iterator[tuple[str, pa.Array]]:
    """What `shaping` does to objects, for columns of structs."""
    for name, column in columns:
        is_struct = pa.types.is_struct(column.type) and depth < MAX_DEPTH
        if is_struct and kind_of(name) not in ("text", "ignore"):
            names = [feature_name(f"{name}.{field.name}") for field in column.type]
            yield from flat_columns(zip(names, column.flatten(), strict=True), kind_of, depth + 1)
        else:
            yield name, column


def without_views(kind: pa.DataType) -> pa.DataType:
    """Few of Arrow's functions take the string views that polars writes."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(without_views(field.type)) for field in kind])
    return pa.large_string() if pa.types.is_string_view(kind) else kind


def _names(keys: Iterable[Any]) -> list[str]:
    names = list(map(feature_name, keys))
    if len(set(names)) < len(names):
        raise InvalidRow(f"two columns are named {shown(Counter(names).most_common(1)[0][0])}")
    return names


def from_matrix(keys: Iterable[Any], matrix: NDArray[Any]) -> Batch:
    if matrix.dtype.kind not in "fiu":
        return _from_columns(keys, matrix.T, len(matrix))
    named = matrix.view(_Named)
    named.column_names = _names(keys)
    return named


def _from_columns(
    keys: Iterable[Any], values: Iterable[Any], rows: int
) -> pa.RecordBatch | list[Row]:
    columns = dict(zip(_names(keys), map(as_column, values), strict=True))
    if not columns:
        return [{}] * rows
    if any(isinstance(column, list) for column in columns.values()):
        return list(_zipped(columns))
    return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))


def _zipped(columns: Mapping[str, Column]) -> Iterator[Row]:
    for values in zip(*map(as_list, columns.values()), strict=True):
        yield dict(zip(columns, values, strict=True))


def _transposed(rows: list[dict[Any, Any]]) -> Mapping[Any, Sequence[Any]]:
    """Each key's values. Nothing, if over three in four would be missing."""
    width = len(rows[0])
    with contextlib.suppress(KeyError):
        if width > 1 and set(map(len, rows)) == {width}:
            cells = list(itertools.chain.from_iterable(map(itemgetter(*rows[0]), rows)))
            return {name: cells[i::width] for i, name in enumerate(rows[0])}
    names = dict.fromkeys(itertools.chain.from_iterable(rows))
    if len(names) * len(rows) > 4 * sum(map(len, rows)):
        return {}
    return {name: list(map(dict.get, rows, itertools.repeat(name))) for name in names}


def columnar(rows: list[Any], depth: int = 0) -> pa.RecordBatch | None:
    """Rows of mostly the same keys as a table, unless Arrow would alter a value."""
    if set(map(type, rows)) != {dict} or depth > MAX_DEPTH:
        return None
    if not (found := _transposed(rows)) or set(map(type, found)) != {str}:
        return None
    columns = {}
    for name, values in found.items():
        kinds = set(map(type, values))
        has_gaps = type(None) in kinds
        kinds.discard(type(None))
        try:
            if kinds == {dict}:
                column = _struct(values, has_gaps, depth + 1)
            else:
                is_plain = kinds <= {int, float} or kinds in ({str}, {bool})
                column = pa.array(values) if is_plain else None
            columns[name_of(name, "a name")] = column
        except _UNFIT:  # Such as an int that no float holds.
            return None
        if column is None:
            return None
    return pa.record_batch(columns)


def _struct(values: Sequence[Any], has_gaps: bool, depth: int) -> pa.Array | None:
    table = columnar([each or {} for each in values] if has_gaps else list(values), depth)
    if table is None:
        return None
    gaps = pa.array([each is None for each in values]) if has_gaps else None
    return pa.StructArray.from_arrays(table.columns, table.column_names, mask=gaps)


def as_table(batch: Batch) -> pa.RecordBatch | list[Row]:
    if isinstance(batch, np.ndarray):
        return _from_columns(names_of(batch), np.asarray(batch).T, len(batch))
    return batch


def rows_of(batch: Batch) -> Iterator[Row]:
    return iter(batch) if isinstance(batch, list) else _table_rows(batch)


def _table_rows(batch: Any) -> Iterator[Row]:
    for start in range(0, len(batch), 4096):
        part = batch[start : start + 4096]
        if isinstance(part, np.ndarray):
            yield from map(dict, map(zip, itertools.repeat(names_of(batch)), part.tolist()))
        else:
            yield from _zipped(dict(zip(part.column_names, part.columns, strict=True)))


def aligned(batch: Batch, values: Any, what: str) -> Column:
    """A column with one value for each row of the batch."""
    column = as_column(values)
    if len(column) != len(batch):
        raise InvalidRow(f"there are {len(batch):,} rows but {len(column):,} {what}")
    return column


def aligned_weights(batch: Batch, weights: Any) -> Column | None:
    if weights is None:
        return None
    return aligned(batch, [weights] * len(batch) if np.isscalar(weights) else weights, "weights")


def probabilities_like(X: Any, proba: NDArray[Any], labels: Sequence[Label]) -> Any:
    library = _library(X)
    if isinstance(X, np.ndarray):
        return proba
    if library == "pandas":
        return sys.modules[library].DataFrame(proba, index=X.index, columns=labels, copy=False)
    if library or isinstance(X, pa.Table | pa.RecordBatch):
        columns = {text_of(label, "a label"): proba[:, i] for i, label in enumerate(labels)}
        return sys.modules[library].DataFrame(columns) if library else pa.table(columns)
    return list(map(dict, map(zip, itertools.repeat(labels), proba.tolist())))


def labels_like(X: Any, choices: NDArray[Any], labels: Sequence[Label]) -> Any:
    """The chosen labels. A negative choice is None."""
    library = _library(X)
    mixed = len(set(map(type, labels))) > 1
    if library == "polars" or isinstance(X, pa.Table | pa.RecordBatch):
        names = pa.array([text_of(label, "a label") for label in labels] if mixed else labels)
        chosen = names.take(pa.array(choices, mask=choices < 0))
        return sys.modules[library].Series(chosen) if library else chosen
    if mixed or (choices < 0).any() or (not isinstance(X, np.ndarray) and str in map(type, labels)):
        chosen = np.array([*labels, None, None], object)[choices]
    else:
        chosen = np.array(labels)[choices]
    if library:
        return sys.modules[library].Series(chosen, index=X.index)
    return chosen if isinstance(X, np.ndarray) else chosen.tolist()
