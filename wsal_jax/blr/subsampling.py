"""A sample of the rows that padding does not change."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from wsal_jax._core import jit


@jit(static=("size",))
def sample_rows(
    is_used: Bool[Array, " rows"], size: int, seed: int | Int[Array, ""] = 0
) -> tuple[Int[Array, " drawn"], Bool[Array, " drawn"]]:
    """At most `size` positions, in order, and which of them hold a drawn row.

    The used rows are cut into `size` runs of equal length, and one is drawn from each. Such a
    stratified sample also covers a sorted table. Of `size` rows or fewer, all are drawn.
    """
    if len(is_used) <= size:
        return jnp.arange(len(is_used)), is_used
    ranks, runs = jnp.cumsum(is_used), jnp.arange(size + 1)
    whole, rest = jnp.divmod(jnp.maximum(ranks[-1], size), size)
    starts = runs * whole + runs * rest // size
    bits = jax.random.bits(jax.random.key(seed), (size,), jnp.uint32) >> 1
    drawn = starts[:-1] + bits.astype(starts.dtype) % jnp.diff(starts)
    is_drawn = drawn < ranks[-1]
    return jnp.where(is_drawn, jnp.searchsorted(ranks, drawn + 1), 0), is_drawn
