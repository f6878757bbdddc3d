"""Work through an array of votes in blocks of rows, which changes results by rounding at most.

`n_rows`, if known, counts the rows before the padding, which is then skipped.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from wsal_jax._core.compat import one_device, targets_cpu

MANY_VOTES = 1 << 21
_CELLS = 1 << 14
_MIN_ROWS, _MAX_ROWS = 256, 1024
_ACCELERATOR_CELLS = 1 << 26


def block_rows(votes: Any, n_classes: int) -> int:
    """The rows whose indicators fit in a CPU's cache, or in a small part of an accelerator."""
    width = votes.shape[1] * n_classes
    if not targets_cpu():
        return max(_ACCELERATOR_CELLS // width, _MIN_ROWS)
    return min(max(1 << (_CELLS // width).bit_length(), _MIN_ROWS), _MAX_ROWS)


def sum_blocks[T](
    function: Callable[..., T],
    votes: Any,
    weights: Array,
    *more: Any,
    size: int,
    n_rows: Any = None,
) -> T:
    """`function(votes, weights, *more)`, which must be a weighted sum over rows."""
    if not _suits_blocks(votes, size, n_rows):
        return function(votes, weights, *more)

    def add(first: Array, total: T) -> T:
        own, mass, *rest = _block((votes, weights, *more), first, size)
        # The last block ends at the last row, and so may hold rows of the one before.
        is_new = jnp.arange(size) >= first + size - len(weights)
        mass = jnp.where(is_new.reshape(-1, *[1] * (mass.ndim - 1)), mass, 0)
        return jax.tree.map(jnp.add, total, function(own, mass, *rest))

    shapes = jax.eval_shape(lambda: function(*_block((votes, weights, *more), 0, size)))
    return _loop(add, jax.tree.map(jnp.zeros_like, shapes), votes, size, n_rows)


def map_blocks(
    function: Callable[..., Array], votes: Any, *more: Any, size: int, n_rows: Any = None
) -> Array:
    """`function(votes, *more)`, which must work on each row alone."""
    if not _suits_blocks(votes, size, n_rows):
        return function(votes, *more)

    def fill(first: Array, found: Array) -> Array:
        part = function(*_block((votes, *more), first, size))
        return jax.lax.dynamic_update_slice_in_dim(found, part, first, 0)

    like = jax.eval_shape(lambda: function(*_block((votes, *more), 0, size)))
    return _loop(fill, jnp.zeros((len(votes), *like.shape[1:]), like.dtype), votes, size, n_rows)


def _suits_blocks(votes: Any, size: int, n_rows: Any) -> bool:
    """A list has no blocks, and sharded rows would have to be gathered."""
    if not hasattr(votes, "ndim") or len(votes) <= size:
        return False
    return n_rows is not None or (votes.size > MANY_VOTES and one_device())


def _loop[T](step: Callable[[Array, T], T], state: T, votes: Array, size: int, n_rows: Any) -> T:
    n_blocks = -(-(len(votes) if n_rows is None else n_rows) // size)
    return jax.lax.fori_loop(0, n_blocks, lambda index, state: step(index * size, state), state)


def _block[T](arrays: T, first: Any, size: int) -> T:
    return jax.tree.map(lambda rows: jax.lax.dynamic_slice_in_dim(rows, first, size), arrays)
