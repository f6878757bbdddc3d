"""Treat arrays and CSR matrices alike: join them, pad them for JAX, and find repeated rows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse
from jax.experimental.sparse import BCOO

from wsal_jax._host.padding import bucket, pad_rows, shareable, stack_rows

_BLOCK_ROWS = 4096


def side_by_side(parts: Sequence[Any], n_rows: int | None = None) -> Any:
    """The columns of all parts, as a CSR matrix if the first part is one. None has no columns.

    An array gets rows of zeros up to `n_rows`.
    """
    parts = [part for part in parts if part is not None]
    if scipy.sparse.issparse(parts[0]):
        if len(parts) == 1:
            return parts[0]
        blocks = [scipy.sparse.csr_array(part) for part in parts]
        return scipy.sparse.hstack(blocks, format="csr", dtype=np.float32)
    if len(parts) == 1:
        return pad_rows(parts[0], n_rows or len(parts[0]))
    joined = shareable((n_rows or len(parts[0]), sum(part.shape[1] for part in parts)), np.float32)
    np.concatenate(parts, axis=1, out=joined[: len(parts[0])])
    joined[len(parts[0]) :] = 0
    return joined


def in_blocks(function: Callable[[Any], np.ndarray], matrix: Any) -> np.ndarray:
    """`function` of the rows, a block at a time, which bounds memory and the number of shapes."""
    n_rows = matrix.shape[0]
    starts = range(0, max(n_rows, 1), _BLOCK_ROWS)
    return stack_rows((function(matrix[at : at + _BLOCK_ROWS]) for at in starts), n_rows, n_rows)


def padded(matrix: Any, n_rows: int, n_entries: int | None = None) -> Any:
    """`matrix` with empty rows up to `n_rows`. CSR becomes BCOO with room for `n_entries`."""
    if not scipy.sparse.issparse(matrix):
        return pad_rows(matrix, n_rows)
    entries = matrix.tocoo()
    size = n_entries or bucket(entries.nnz, 4096)
    places = np.stack(entries.coords, axis=1).astype(np.int32)
    buffers: Any = (pad_rows(entries.data, size), pad_rows(places, size))
    return BCOO(buffers, shape=(n_rows, matrix.shape[1]))


def row_groups(matrix: Any) -> np.ndarray:
    """For each row of a float32 matrix, the position of the first row with the same hash."""
    multipliers = np.random.default_rng(0).integers(2**63, size=matrix.shape[1], dtype=np.uint64)
    if scipy.sparse.issparse(matrix):
        bits = (matrix.data.view(np.uint32).astype(np.uint64), matrix.indices, matrix.indptr)
        hashes = scipy.sparse.csr_array(bits, shape=matrix.shape) @ multipliers
    else:
        bits = matrix.view(np.uint32)
        hashes = in_blocks(lambda rows: rows.astype(np.uint64) @ multipliers, bits)
    _, first, group = np.unique(hashes, return_index=True, return_inverse=True)
    return first[group]
