"""Which columns of a pool hold sentinels such as 99999, and in which rows."""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from wsal_jax import blr
from wsal_jax._core import Scalar
from wsal_jax.blr.subsampling import sample_rows
from wsal_jax.blr.summary import Features
from wsal_jax.joint.model import PerRow

SCREENED_FROM = 4097
SCREEN_ROWS = 128


def find_wild_cells(
    pool: Features, weights: PerRow, widths: Scalar, max_rows: int
) -> tuple[blr.Fences, Bool[Array, " rows"]]:
    """`blr.fences` of the pool, and the rows with a cell outside them.

    A column with no wild cell gets no fence, so that a model may extrapolate along it.
    """
    is_used, far = weights > 0, jnp.full(pool.shape[1], jnp.inf, pool.dtype)

    def search() -> tuple[blr.Fences, Bool[Array, " rows"]]:
        fences = blr.fences(pool, weights, widths=widths, max_rows=max_rows)
        is_wild = fences.is_wild(pool) & is_used[:, None]
        is_needed = is_wild.any(axis=0)
        low, high = jnp.where(is_needed, fences.low, -far), jnp.where(is_needed, fences.high, far)
        return replace(fences, low=low, high=high), is_wild.any(axis=1)

    if len(pool) < SCREENED_FROM:
        return search()
    none = blr.Fences(-far, far, -far, far), jnp.zeros_like(is_used)
    return jax.lax.cond(_may_hold_any(pool, is_used, widths), search, lambda: none)


def _may_hold_any(pool: Features, is_used: Bool[Array, " rows"], widths: Scalar) -> Bool[Array, ""]:
    """One pass against far narrower fences, from a small sample's central three quarters."""
    positions, is_drawn = sample_rows(is_used, SCREEN_ROWS)
    ordered = jnp.sort(pool[positions], axis=0)
    first, last = ordered[SCREEN_ROWS // 8], ordered[-1 - SCREEN_ROWS // 8]
    is_far = jnp.abs(pool - first[None]) > widths * (last - first)[None] / 2
    return jnp.any(is_far.any(axis=1) & is_used) | ~is_drawn.all()
