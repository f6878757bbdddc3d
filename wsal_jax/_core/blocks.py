"""Apply a function to many rows, with temporaries the size of a block."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array

BLOCK_ROWS = 4096


def map_blocks[T](function: Callable[[Array], T], rows: Array) -> T:
    """`function(rows)`, where each leaf of the result has one entry for each row."""
    n_rows = len(rows)
    if n_rows <= BLOCK_ROWS:
        return function(rows)

    def fill(block: Array, results: T) -> T:
        start = jnp.minimum(block * BLOCK_ROWS, n_rows - BLOCK_ROWS)  # the last block overlaps
        found = function(jax.lax.dynamic_slice_in_dim(rows, start, BLOCK_ROWS))
        return jax.tree.map(
            lambda whole, part: jax.lax.dynamic_update_slice_in_dim(whole, part, start, 0),
            results,
            found,
        )

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, rows))
    return jax.lax.fori_loop(0, -(-n_rows // BLOCK_ROWS), fill, blank)


def max_blocks(function: Callable[..., Array], *rows: Array) -> Array:
    """`function(*rows)`, which must be a maximum over the rows."""
    if len(rows[0]) <= BLOCK_ROWS:
        return function(*rows)

    def of_block(start: Array) -> Array:  # a start too near the end is moved back
        return function(*(jax.lax.dynamic_slice_in_dim(it, start, BLOCK_ROWS) for it in rows))

    return jax.lax.map(of_block, jnp.arange(0, len(rows[0]), BLOCK_ROWS)).max(axis=0)
