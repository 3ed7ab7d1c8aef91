"""A scipy sparse matrix as bags of words, whose tokens are the columns' numbers."""

import sys
from typing import Any

import numpy as np

from streamnb.errors import InvalidRow
from streamnb.model.values import MAX_WEIGHT, Row


def is_sparse(X: Any) -> bool:
    """Whether it is one of scipy's sparse matrices or arrays."""
    scipy = sys.modules.get("scipy.sparse")
    return bool(scipy and scipy.issparse(X) and X.ndim == 2)


def as_counts(X: Any) -> Any:
    """The matrix as CSR, with each cell stored once, and no zero. Raises for a bad count."""
    matrix = X.tocsr()
    if not matrix.has_canonical_format or not matrix.data.all():
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    counts = matrix.data
    if len(counts) and not 0 < counts.min() <= counts.max() <= MAX_WEIGHT:
        first = np.flatnonzero(~((counts > 0) & (counts <= MAX_WEIGHT)))[0]
        raise InvalidRow(
            f"a sparse matrix holds counts from 0 to {MAX_WEIGHT:g}, but column"
            f" {matrix.indices[first]} has {counts[first]:g}",
            int(np.searchsorted(matrix.indptr, first, "right")) - 1,
        )
    return matrix


def as_rows(X: Any) -> list[Row]:
    """Each row as a dict of the cells that it stores."""
    matrix = as_counts(X)
    columns = matrix.indices.tolist()
    counts = matrix.data.tolist()
    bounds = map(slice, matrix.indptr[:-1].tolist(), matrix.indptr[1:].tolist())
    return [dict(zip(columns[each], counts[each], strict=True)) for each in bounds]
