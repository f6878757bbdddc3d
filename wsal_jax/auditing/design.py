"""Which rows an audit draws: strata by the model's doubt, and a uniform sample within each.

The strata follow the rank of the doubt and ignore its size, so overconfidence changes nothing, and
no row is sampled at less than 0.6 of the uniform rate.
"""

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from wsal_jax._core import Scalar, jit

SHARES = (0.07, 0.09, 0.13, 0.19, 0.24, 0.28)
"""The share of the rows in strata 1 to 6, most doubtful first. Each gets as many audit rows."""

N_STRATA = len(SHARES) + 1
"""Stratum 0 holds the rows that could not be drawn when the strata were made."""

_QUANTILE_ROWS = 4096


@jit
def class_doubt(probabilities: Float[Array, "rows classes"]) -> Float[Array, " rows"]:
    """The probability that each row's likeliest class is wrong."""
    return 1 - probabilities.max(axis=1)


@jit
def number_doubt(deviations: Float[Array, "rows *outputs"]) -> Float[Array, " rows"]:
    """Each row's predictive deviation, over its output's mean and summed over outputs."""
    deviations = deviations.reshape(len(deviations), -1)
    return jnp.sum(deviations / deviations.mean(axis=0, keepdims=True).clip(1e-30), axis=1)


@jit
def stratify(doubt: Float[Array, " rows"], available: Bool[Array, " rows"]) -> Int[Array, " rows"]:
    """Each available row's stratum, from 1 for the most doubtful, and 0 for the other rows.

    The cuts are quantiles of 4,096 evenly spaced available rows. Rows of equal doubt share a
    stratum, so a model that gives all rows the same doubt gets a uniform sample.
    """
    chex.assert_equal_shape([doubt, available])
    seen = jnp.cumsum(available)
    ranks = (jnp.arange(_QUANTILE_ROWS) + 0.5) / _QUANTILE_ROWS * seen[-1]
    confidence = jnp.sort(-doubt[jnp.searchsorted(seen, ranks.astype(seen.dtype), side="right")])
    cuts = confidence[(jnp.cumsum(jnp.array(SHARES[:-1])) * _QUANTILE_ROWS).astype(int)]
    # A tie that spans several cuts goes to the middle one of their strata.
    passed = sum((-doubt > cut).astype(jnp.int8) + (-doubt >= cut) for cut in cuts)
    return jnp.where(available, 1 + passed // 2, 0).astype(jnp.int8)


@jit(static=("size",))
def draw(
    key: PRNGKeyArray,
    strata: Int[Array, " rows"],
    available: Bool[Array, " rows"],
    drawn: Bool[Array, " rows"],
    size: int,
) -> Int[Array, " size"]:
    """The next `size` audit rows, with -1 once the available rows run out.

    With the rows already `drawn`, every prefix is a stratified sample without replacement. Stratum
    h is sampled at 1 / (6 SHARES[h - 1]) times the mean rate, and stratum 0 at the mean rate.
    """
    chex.assert_equal_shape([strata, available, drawn])
    rows_key, turns_key = jax.random.split(key)
    lots = jnp.where(available & ~drawn, jax.random.uniform(rows_key, strata.shape), -1)
    rates = jnp.array([1, *(1 / (len(SHARES) * share) for share in SHARES)])

    def queue(stratum: Array, rate: Array, phase: Array) -> tuple[Array, Array]:
        inside = strata == stratum
        won, rows = jax.lax.top_k(jnp.where(inside, lots, -1), size)
        earlier, n_rows = jnp.sum(inside & drawn), jnp.sum(inside & (available | drawn))
        turns = (earlier + jnp.arange(size) + phase) / (rate * n_rows)
        return jnp.where(won >= 0, rows, -1), jnp.where(won >= 0, turns, jnp.inf)

    phases = jax.random.uniform(turns_key, (N_STRATA,))
    rows, turns = jax.lax.map(lambda args: queue(*args), (jnp.arange(N_STRATA), rates, phases))
    return rows.ravel()[jnp.argsort(turns.ravel())[:size]]


@jit
def rows_needed(
    width: Scalar, wanted: Scalar, n_audited: Scalar, n_rows: Scalar
) -> Float[Array, ""]:
    """How many more rows narrow an interval to `wanted`, if its width goes as sqrt(1/n - 1/N)."""
    inverse = (wanted / width) ** 2 * (1 / n_audited - 1 / n_rows) + 1 / n_rows
    return jnp.where(wanted < width, jnp.ceil(jnp.minimum(1 / inverse, n_rows) - n_audited), 0)
