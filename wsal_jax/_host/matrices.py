"""Hand arrays and SciPy sparse matrices to the pure tier, in shapes that data sets share."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from wsal_jax._core.matrices import SparseRows
from wsal_jax._host.execution import chunk_rows
from wsal_jax._host.padding import bucket, pad_rows, shareable, stack_rows

MIN_ROWS = 1024
_MAX_WIDENED_ENTRIES = 1 << 22
_PACKED_ENTRIES = 1 << 25


def padded_shape(matrix: Any) -> tuple[int, int]:
    """A bucket of rows, and one of columns too while compiling takes longer than the work."""
    n_rows, width = bucket(matrix.shape[0], MIN_ROWS), bucket(matrix.shape[1], 32)
    is_small = scipy.sparse.issparse(matrix) or n_rows * width <= _MAX_WIDENED_ENTRIES
    return n_rows, width if is_small else matrix.shape[1]


def padded(matrix: Any, shape: tuple[int, int], fill: int = 0) -> Any:
    """`matrix` with `fill` added up to `shape`. A sparse matrix becomes `SparseRows`."""
    if scipy.sparse.issparse(matrix):
        matrix = scipy.sparse.csr_array(matrix, copy=True)
        matrix.sum_duplicates()
        matrix.resize(shape)
        return SparseRows.from_scipy(matrix, bucket(matrix.nnz, 4096))
    if matrix.shape[1] == shape[1]:
        return pad_rows(matrix, shape[0], fill)
    wider = shareable(shape, matrix.dtype)
    wider[:] = fill
    wider[: len(matrix), : matrix.shape[1]] = matrix
    return wider


def in_blocks(function: Callable[[slice], np.ndarray], n_rows: int) -> np.ndarray:
    """`function` of each block of rows, stacked. Blocks bound memory and the number of shapes."""
    size = chunk_rows(512)
    blocks = (function(slice(at, at + size)) for at in range(0, max(n_rows, 1), size))
    return stack_rows(blocks, n_rows, n_rows)


def packed(matrix: Any, trimmed: bool = False) -> Any:
    """Rows for a network, padded to a bucket: an array, or `PackedRows` if they are sparse.

    If `trimmed`, a freakishly long sparse row keeps only its largest entries.
    """
    from wsal_jax.end_models.partition import PackedRows

    size = bucket(matrix.shape[0])
    if not scipy.sparse.issparse(matrix):
        return pad_rows(matrix.astype(np.float32, copy=False), size)
    entries, longest = matrix.tocoo(), np.diff(matrix.indptr).max(initial=1)
    room = max(_PACKED_ENTRIES, 4 * entries.nnz) // size if trimmed else longest
    length = bucket(int(min(longest, room)), 16)
    order = np.lexsort((-np.abs(entries.data), entries.row))
    places = np.arange(entries.nnz) - matrix.indptr[entries.row]
    kept, at = order[places < length], (entries.row[places < length], places[places < length])
    columns: Any = np.zeros((size, length), np.int32)
    values: Any = np.zeros((size, length), np.float32)
    columns[at], values[at] = entries.col[kept], entries.data[kept]
    return PackedRows(columns, values, matrix.shape[1])


def to_host(rows: Any) -> Any:
    """An array as NumPy's, and `SparseRows` as SciPy's."""
    if not isinstance(rows, SparseRows):
        return np.asarray(rows)
    values, columns, starts = map(np.asarray, (rows.values, rows.columns, rows.starts))
    return scipy.sparse.csr_array((values[: starts[-1]], columns[: starts[-1]], starts), rows.shape)
