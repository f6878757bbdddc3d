"""Row weights, in which 0 marks padding, and sums along rows."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Shaped


def row_weights(
    weights: Shaped[Array, " rows"] | None, n_rows: int, dtype: Any
) -> Float[Array, " rows"]:
    """The given weights in `dtype`, or ones."""
    if weights is None:
        return jnp.ones(n_rows, dtype)
    if weights.shape != (n_rows,):
        raise ValueError(f"weights need shape ({n_rows},), one for each row; got {weights.shape}")
    return weights.astype(dtype)


def row_sums(*matrices: Array) -> tuple[Array, ...]:
    """Sums along the rows of each. XLA stores the input of one sum, but not of a joint one."""
    zeros = tuple(np.zeros((), matrix.dtype) for matrix in matrices)
    return jax.lax.reduce(matrices, zeros, lambda a, b: tuple(map(jnp.add, a, b, strict=True)), [1])
