"""Users' frames, arrays and lists into the few forms that the rest of streamnb reads.

A batch stays in columns wherever that alters no value, as columns are much faster than rows.
"""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamnb.errors import InvalidRow
from streamnb.model.rows import sparse
from streamnb.model.rows.libraries import library_of
from streamnb.model.rows.shaping import KindOf
from streamnb.model.rows.transposing import CONVERSION_ERRORS
from streamnb.model.rows.wrappers import WRAPPERS
from streamnb.model.values import MAX_DEPTH, Row, feature_name, shown

Batch: TypeAlias = pa.RecordBatch | NDArray[Any] | list[Row]
"""A table, a 2-D array of numbers, or, for anything that Arrow would alter, the rows."""

Column: TypeAlias = pa.Array | list[Any]

_WIDE = 32  # Past this many columns, taking them from pandas one by one costs more than a copy.
_ROWS_AT_ONCE = 4096  # Bounds the memory that a table takes as Python objects.


class _Named(np.ndarray):
    """A 2-D array of numbers whose columns have names."""

    def __array_finalize__(self, source: Any) -> None:
        self.column_names: list[str] = getattr(source, "column_names", [])


def names_of(batch: pa.RecordBatch | NDArray[Any]) -> list[str]:
    """The columns' names. Those of a bare array are "0", "1" and so on."""
    return getattr(batch, "column_names", None) or list(map(str, range(batch.shape[1])))


def as_column(values: Any) -> Column:
    """Labels, weights or one feature's values. A list, if they are of mixed types."""
    library = library_of(values)
    if library == "polars" and len(values.shape) == 1:
        values = values.to_arrow()
    elif library == "pandas" and values.ndim == 1:  # Arrow takes four times as long over a Series.
        values = values.values if isinstance(values.dtype, np.dtype) else values.array
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype == np.float64:
        return pa.array(values)  # NaN is missing everywhere, so it need not be turned into null.
    if isinstance(values, pa.ChunkedArray):
        return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    if isinstance(values, pa.Array):
        return values
    shape = getattr(values, "shape", ())
    if len(shape) > 1:
        if shape[1:] != (1,):
            raise InvalidRow(f"expected one value for each row but got the shape {shape}")
        return as_column([value for row in rows_of(as_batch(values)) for value in row.values()])
    if not _has_items(values):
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
    except CONVERSION_ERRORS:
        return list(values)


def _has_items(value: Any) -> bool:
    """Whether it has items to go through. A string's characters and a dict's keys are none."""
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def as_list(column: Column) -> list[Any]:
    """A column's values as Python objects."""
    if isinstance(column, list):
        return column
    try:
        if isinstance(column, pa.DictionaryArray) and column.type.value_type != pa.string_view():
            column = column.dictionary_decode()  # Or each value takes ten times as long.
        maps = "lossy" if pa.types.is_nested(column.type) else None  # Which takes the slow way.
        return column.to_pylist(maps_as_pydicts=maps)  # type: ignore[no-any-return]
    except CONVERSION_ERRORS as error:
        raise InvalidRow(f"a column of type {column.type} cannot be read: {error}") from None


def as_batch(X: Any) -> Batch:
    """Whatever a user gave as rows, as a `Batch`. Raises `InvalidRow` if it is none."""
    if isinstance(X, pa.RecordBatch) and _names(X.column_names):
        return X
    if sparse.is_sparse(X):
        return sparse.as_rows(X)
    library = library_of(X)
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
    if not _has_items(X):
        raise InvalidRow(f"a batch must be a frame, an array or a list of dicts but got {shown(X)}")
    return list(X)


def is_sparse_counts(X: Any) -> bool:
    """Whether it is a frame such as river's BagOfWords makes."""
    if library_of(X) != "pandas" or X.ndim != 2 or X.shape[1] <= _WIDE:
        return False
    starts_sparse = hasattr(X.dtypes.iloc[0], "fill_value")  # Cheaper than a type's name.
    return starts_sparse and all(str(each).startswith("Sparse[int") for each in X.dtypes)


def flat_columns(
    columns: Iterable[tuple[str, pa.Array]], kind_of: KindOf, depth: int = 0
) -> Iterator[tuple[str, pa.Array]]:
    """What `shaping` does to objects, for columns of structs."""
    for name, column in columns:
        is_struct = pa.types.is_struct(column.type) and depth < MAX_DEPTH
        if is_struct and not may_wrap(column.type) and kind_of(name) not in ("text", "ignore"):
            names = [feature_name(f"{name}.{field.name}") for field in column.type]
            yield from flat_columns(zip(names, column.flatten(), strict=True), kind_of, depth + 1)
        else:
            yield name, column


def may_wrap(struct: pa.StructType) -> bool:
    """Whether its objects may be a database's wrappers, which only the rules for rows take off."""
    return all(field.name in WRAPPERS for field in struct)


def coded_columns(batch: Batch) -> list[str]:
    """The columns that have come as categories of whole numbers, such as pandas' `category`."""
    if not isinstance(batch, pa.RecordBatch):
        return []
    coded = (each.name for each in batch.schema if pa.types.is_dictionary(each.type))
    return [name for name in coded if _are_codes(batch[name])]


def _are_codes(column: pa.DictionaryArray) -> bool:
    """Strings are also coded just to save room, but never as ordered."""
    if pa.types.is_integer(column.type.value_type):
        return True
    some = column.dictionary[:100].to_pylist() if column.type.ordered else [None]
    return all(type(each) is str and each.lstrip("-").isdecimal() for each in some)


def with_codes_as_text(batch: Batch) -> Batch:
    """The batch with such categories as ordered strings, which a worker takes and can tell."""
    table: Any = batch
    for name in coded_columns(batch):
        column = table[name]
        values = column.dictionary.cast(pa.string())
        texts = pa.DictionaryArray.from_arrays(column.indices, values, ordered=True)
        table = table.set_column(table.schema.get_field_index(name), name, texts)
    return table


def without_views(kind: pa.DataType) -> pa.DataType:
    """The type with ordinary strings for polars' string views, which few Arrow functions take."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(without_views(field.type)) for field in kind])
    return pa.large_string() if pa.types.is_string_view(kind) else kind


def _names(keys: Iterable[Any]) -> list[str]:
    names = list(map(feature_name, keys))
    if len(set(names)) < len(names):
        [(repeated, _)] = Counter(names).most_common(1)
        raise InvalidRow(f"two columns are named {shown(repeated)}")
    return names


def from_matrix(keys: Iterable[Any], matrix: NDArray[Any]) -> Batch:
    """A 2-D array as a batch whose columns have these names. Numbers are not copied."""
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


def as_table(batch: Batch) -> pa.RecordBatch | list[Row]:
    """The batch, with an array turned into Arrow's columns."""
    if isinstance(batch, np.ndarray):
        return _from_columns(names_of(batch), np.asarray(batch).T, len(batch))
    return batch


def rows_of(batch: Batch) -> Iterator[Row]:
    """Each row of the batch as a dict."""
    return iter(batch) if isinstance(batch, list) else _table_rows(batch)


def _table_rows(batch: Any) -> Iterator[Row]:
    for start in range(0, len(batch), _ROWS_AT_ONCE):
        part = batch[start : start + _ROWS_AT_ONCE]
        if isinstance(part, np.ndarray):  # A dict for each row, without a loop in Python.
            yield from map(dict, map(zip, itertools.repeat(names_of(batch)), part.tolist()))
        else:
            yield from _zipped(dict(zip(part.column_names, part.columns, strict=True)))


def aligned(batch: Sized, values: Any, what: str) -> Column:
    """A column with one value for each row of the batch."""
    column = as_column(values)
    if len(column) != len(batch):
        raise InvalidRow(f"there are {len(batch):,} rows but {len(column):,} {what}")
    return column


def aligned_weights(batch: Sized, weights: Any) -> Column | None:
    """A weight for each row of the batch, from one for each or one for all. None stays None."""
    if weights is None:
        return None
    if np.isscalar(weights):
        weights = [weights] * len(batch)
    return aligned(batch, weights, "weights")
