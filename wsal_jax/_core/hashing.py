"""Hashes by which equal rows are found."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, UInt32

from wsal_jax._core.matrices import Matrix, SparseRows
from wsal_jax._core.rows import row_sums


def row_hashes(rows: Matrix) -> UInt32[Array, " rows"]:
    """32 bits for each row, from two multilinear hashes. Columns of zeros change nothing."""
    values = rows.values[:, None] if isinstance(rows, SparseRows) else rows
    bits = jax.lax.bitcast_convert_type(values.astype(jnp.result_type(values, "f4")), jnp.uint32)
    bits = bits.reshape(len(values), -1)
    shape = rows.shape[1], bits.shape[1] // values.shape[1]
    odd = jnp.asarray(np.random.default_rng(0).integers(2**32, size=shape).astype(np.uint32) | 1)
    if isinstance(rows, SparseRows):
        mixed = (bits ^ (bits >> 16)) * odd[rows.columns]
        by_entry = jnp.stack(row_sums(mixed, mixed >> 15), axis=1)
        return jnp.bitwise_xor(*jax.ops.segment_sum(by_entry, rows.rows, len(rows)).T)
    mixed = (bits ^ (bits >> 16)) * odd.reshape(1, -1)
    return jnp.bitwise_xor(*row_sums(mixed, mixed >> 15))
