"""How the sources may have misled the classifier that they taught: a low-rank prior covariance."""

import dataclasses

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from wsal_jax._core import Scalar, lapack
from wsal_jax._core.matrices import Matrix, spread_rows, times
from wsal_jax._core.newton import solve_positive
from wsal_jax.joint.model import PerRow
from wsal_jax.joint.prior import WeakPrior, logit_spread
from wsal_jax.joint.targets import WeakTargets

Indicators = Float[Array, "rows pairs"]

SAMPLED_ROWS = 1 << 15
"""Rough directions, from this many rows, serve as well as any."""
_ROWS_TO_JUDGE = 50


def add_source_bias(
    prior: WeakPrior, columns: Matrix, targets: WeakTargets, n_directions: int, tol: Scalar
) -> WeakPrior:
    """The prior with its `directions` and its `sample_size` learned from the votes.

    The directions are ridge regressions of the indicators of the commonest (source, class) pairs.
    If they predict a share `s` of what the logits leave of the indicators, the sample size is
    `4 / (s + 0.01)`: errors that the features cannot predict are noise, which training has averaged
    out. Both shrink to nothing with the logits.

    A fit to unipolar rules was kept no surer than its targets, in case their errors are systematic.
    As far as the held-out rows show them to be noise, its logits grow, at most to twice their size.
    """
    if len(columns) > SAMPLED_ROWS:
        rows = spread_rows(targets.weights, SAMPLED_ROWS)
        columns, targets = columns[rows], targets.take(rows)
    weights = targets.weights
    indicators = _centered(_vote_indicators(targets, n_directions), weights)
    slopes = _ridge(prior, columns, indicators, weights * ~targets.held_out, tol)
    predicted = columns @ slopes - (prior.center @ slopes)[None]
    variance = jnp.average(jnp.sum(predicted**2, axis=1), weights=weights)
    logits = _centered(prior.mean(columns), weights)
    decided = jnp.minimum(2 * logit_spread(logits, weights), 1)
    systematic = _share_beyond(logits, predicted, indicators, targets)
    noise, n_judged = decided**2 * 0.01 / (systematic + 0.01), weights @ targets.held_out
    surer = 1 + targets.unipolar_share * noise**2 * n_judged / (n_judged + _ROWS_TO_JUDGE)
    return dataclasses.replace(
        prior,
        mean=jax.tree.map(lambda leaf: surer * leaf, prior.mean),
        directions=decided * slopes * jax.lax.rsqrt(variance + 1e-6),
        sample_size=400 * noise,
    )


def _centered(values: Array, weights: PerRow) -> Array:
    return values - jnp.average(values, axis=0, weights=weights)[None]


def _vote_indicators(targets: WeakTargets, size: int) -> Indicators:
    """Indicators of the (source, class) pairs that occur most."""
    votes, weights = targets.votes, targets.weights
    counts = jnp.zeros((votes.shape[1], len(targets.class_prior)), jnp.float32)
    cells = counts.at[jnp.arange(votes.shape[1])[None], votes.astype(jnp.int32)]
    counts = cells.add(
        weights[:, None].astype(jnp.float32), mode="drop", wrap_negative_indices=False
    )
    pairs = jax.lax.top_k(counts.ravel(), min(size, counts.size))[1]
    sources, labels = jnp.divmod(pairs, counts.shape[1])
    return (votes[:, sources] == labels[None]).astype(weights.dtype)


def _ridge(
    prior: WeakPrior, columns: Matrix, indicators: Indicators, weights: PerRow, tol: Scalar
) -> Array:
    def predict(draw: Array) -> Indicators:
        coefficients = prior.unit[:, None] * draw
        return times(columns, coefficients) - (prior.center @ coefficients)[None]

    def correlate(values: Indicators) -> Array:
        return jax.linear_transpose(predict, zeros)(weights[:, None] * values)[0]

    zeros = jnp.zeros((len(prior.unit), indicators.shape[1]), indicators.dtype)
    draw = solve_positive(lambda z: z + correlate(predict(z)), correlate(indicators), tol)
    return prior.unit[:, None] * draw


def _share_beyond(
    logits: Array, predicted: Indicators, indicators: Indicators, targets: WeakTargets
) -> Float[Array, ""]:
    """On held-out rows, the share that `predicted` explains of the residuals on `logits`."""
    weighted = logits.T * targets.weights[None] / targets.weights.sum()
    gram = weighted @ logits
    # The logits of a row sum to a constant, so their Gram matrix is singular.
    ridge = (1e-3 * jnp.trace(gram) + 1e-9) * jnp.eye(len(gram), dtype=gram.dtype)
    explained = logits @ lapack.solve(gram + ridge, weighted @ predicted)
    left = indicators - explained
    judged = (targets.weights * targets.held_out)[:, None] * left
    return jnp.maximum(jnp.vdot(judged, predicted - explained), 0) / (jnp.vdot(judged, left) + 1e-9)
