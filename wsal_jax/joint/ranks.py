"""Columns and labels by their ranks, for a search that long tails do not mislead.

The best row stays the best under any rising map of the labels. Normal scores make a Gaussian copula
process (Salinas, Shen and Perrone 2020), on which a slip or a spike is only the highest label.
"""

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtri
from jaxtyping import Array, Bool, Float

from wsal_jax import blr
from wsal_jax.blr.subsampling import sample_rows
from wsal_jax.blr.summary import Features


def normal_scores(values: Float[Array, " n"], is_used: Bool[Array, " n"]) -> Float[Array, " n"]:
    """The standard normal's quantile at each value's mid-rank; NaN where a value is not used."""
    is_used = is_used & ~jnp.isnan(values)
    shares = _cdf(jnp.sort(jnp.where(is_used, values, jnp.inf)), values, is_used.sum())
    return jnp.where(is_used, ndtri(jnp.where(is_used, shares, 0.5)), jnp.nan)


def normal_columns(pool: Features, is_used: Bool[Array, " rows"], max_rows: int) -> Features:
    """Each column's normal scores, given its own mean and deviation.

    So doses of 1, 10 and 100 come to lie evenly, and a column of two values stays as it is. The
    scores come from at most `max_rows` rows, and are interpolated between those.
    """
    positions, is_drawn = sample_rows(is_used, max_rows)
    count = is_drawn.sum()
    places = jnp.minimum(jnp.arange(len(positions)), count - 1)
    ordered = jnp.sort(jnp.where(is_drawn[:, None], pool[positions], jnp.inf), axis=0)
    knots, weights = ordered[places], (jnp.arange(len(places)) < count).astype(pool.dtype)
    ranks = ndtri(jax.vmap(_cdf, (1, 1, None), 1)(ordered, knots, count))
    own, even = (blr.standardizer(blr.moments(part, weights)) for part in (knots, ranks))
    shifts = own.scale[None] * (even(ranks) - own(knots))
    return pool + jax.vmap(jnp.interp, 1, 1)(pool, knots, shifts)


def _cdf(ordered: Float[Array, " n"], values: Float[Array, " m"], count: Array) -> Array:
    """The share of the first `count` ordered numbers below each value, with half of its equals."""
    ends = (jnp.searchsorted(ordered, values, side=side) for side in ("left", "right"))
    return sum(ends).astype(values.dtype) / jnp.maximum(2 * count, 1)  # type: ignore[union-attr]
