"""Fit, update and query the posterior of a linear model."""

from functools import partial

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from wsal_jax._core import full_precision, jit, pytree, static
from wsal_jax._core.triangular import data_factor
from wsal_jax.blr import evidence
from wsal_jax.blr.bases import FeatureMap, Identity
from wsal_jax.blr.prior import Prior, precision_root
from wsal_jax.blr.scaling import Moments, standardizer
from wsal_jax.blr.summary import (
    Features,
    Summary,
    Targets,
    Weights,
    merge,
    safe_sqrt,
    summarize,
)

PerOutput = Float[Array, "*outputs"]


@pytree
class Posterior:
    """A prediction is `level + (x - center) @ coef`, and `level` is independent of `coef`.

    With several outputs, each has its own noise and prior scale, and a leading axis lists them.

    Attributes:
        factor: Upper triangular; the covariance of `coef` is `factor.T @ factor`.
        noise_variance: The given variance of the noise, or its posterior mean.
        prior_variance: The variance of one coefficient under the prior, given or inferred.
        ratio: The typical prior variance over the noise variance, for choosing rows.
        dof: Degrees of freedom of the Student-t predictions; infinite with known noise.
        log_evidence: The log density of the targets. A flat prior counts as a density of 1 for the
            intercept, and Jeffreys' as 1 / variance for the noise.
        is_partial: Whether the features leave out part of the function, as Nystrom's do.
    """

    coef: Float[Array, "*outputs features"]
    factor: Float[Array, "*outputs features features"]
    center: Float[Array, "*#outputs features"]
    level: PerOutput
    level_variance: PerOutput
    noise_variance: PerOutput
    prior_variance: PerOutput
    ratio: PerOutput
    dof: PerOutput
    log_evidence: PerOutput
    summary: Summary
    prior: Prior
    is_partial: bool = static(default=False)

    @property
    def intercept(self) -> PerOutput:
        return self.level - self.coef @ self.center

    @property
    @full_precision
    def covariance(self) -> Float[Array, "*outputs features features"]:
        return self.factor.mT @ self.factor


@pytree
class Prediction:
    """The mean at each row, and the variance of the function there and of a new label."""

    mean: Targets
    model_variance: Targets
    variance: Targets
    dof: PerOutput

    @property
    def std(self) -> Targets:
        return self.variance**0.5


@jit
def fit(
    features: Features, targets: Targets, prior: Prior | None = None, weights: Weights | None = None
) -> Posterior:
    """The posterior given these rows, of which there may be few or none."""
    return solve(summarize(features, targets, weights), prior)


@jit
def update(
    posterior: Posterior, features: Features, targets: Targets, weights: Weights | None = None
) -> Posterior:
    """Add one row or a block. The result is that of `fit` on all rows so far."""
    return solve(merge(posterior.summary, summarize(features, targets, weights)), posterior.prior)


@jit
def solve(summary: Summary, prior: Prior | None = None) -> Posterior:
    """The posterior from a summary of the rows. Its cost does not depend on their number."""
    width, dtype = summary.n_features, summary.mean.dtype
    prior = jax.tree.map(lambda leaf: jnp.asarray(leaf, dtype), prior or Prior())
    if prior.intercept:
        factor, mean = summary.factor, summary.mean
    else:
        factor = data_factor(summary.factor, safe_sqrt(summary.count) * summary.mean[None])
        mean = jnp.zeros_like(summary.mean)
    prior_mean = jnp.broadcast_to(
        jnp.asarray(0 if prior.mean is None else prior.mean, dtype), (width,)
    )
    shifted = factor[:, width:] - (factor[:, :width] @ prior_mean)[:, None]
    solve_output = partial(_solve_output, factor[:, :width], summary, prior)
    # Outputs share one decomposition under vmap; a map lets each stop its own iteration early.
    if prior.cov is None:
        solutions = jax.vmap(solve_output)(shifted.T)
    else:
        solutions = jax.lax.map(solve_output, shifted.T)
    solution = jax.tree.map(
        lambda leaf: leaf.reshape(summary.output_shape + leaf.shape[1:]), solutions
    )
    # A flat intercept with no rows has no finite variance, so it is given that of one row.
    level_rows = jnp.where(summary.count > 0, summary.count, 1)
    return Posterior(
        coef=solution.coef + jnp.broadcast_to(prior_mean, solution.coef.shape),
        factor=solution.factor,
        center=mean[:width],
        level=mean[width:].reshape(summary.output_shape),
        level_variance=prior.intercept * solution.noise_variance / level_rows,
        noise_variance=solution.noise_variance,
        prior_variance=solution.prior_variance,
        ratio=solution.ratio,
        dof=solution.dof,
        log_evidence=solution.log_evidence - prior.intercept * jnp.log(level_rows) / 2,
        summary=summary,
        prior=prior,
    )


@jit
def predict(
    posterior: Posterior, features: Features, feature_map: FeatureMap | None = None
) -> Prediction:
    """The predictive distribution at each row, after the `feature_map` used in the fit, if any."""
    feature_map = Identity() if feature_map is None else feature_map
    expanded = feature_map(features)
    centered = expanded - posterior.center[None]
    variance = jnp.sum((centered @ posterior.factor.mT) ** 2, axis=-1).T
    variance += jnp.tensordot(feature_map.residual_variance(expanded), posterior.prior_variance, 0)
    variance += posterior.level_variance[None]
    return Prediction(
        mean=centered @ posterior.coef.T + posterior.level[None],
        model_variance=variance,
        variance=variance + posterior.noise_variance[None],
        dof=posterior.dof,
    )


def penalty(posterior: Posterior, width: int, dtype: DTypeLike) -> Float[Array, "width width"]:
    """A root of the prior's precision, in units of the noise's, at the typical inferred scales."""
    prior, summary = posterior.prior, posterior.summary
    ratio = jnp.exp(jnp.log(posterior.ratio).mean())
    if prior.cov is not None:
        return (precision_root(prior.cov, width, ratio.dtype) / jnp.sqrt(ratio)).astype(dtype)
    # Capped, so that the prior still outweighs the rounding errors of the features.
    ratio = jnp.minimum(ratio, 1e-6 / float(jnp.finfo(dtype).eps) ** 2)
    diagonal = jnp.broadcast_to(_scale(summary, prior) / jnp.sqrt(ratio), (width,))
    return jnp.diag(diagonal.astype(dtype))


def _scale(summary: Summary, prior: Prior) -> Array:
    """What each coefficient is multiplied by before all get one prior."""
    width = summary.n_features
    if not prior.standardize:
        return jnp.ones((), summary.mean.dtype)
    mean, squares = summary.mean[:width], jnp.sum(summary.factor[:, :width] ** 2, axis=0)
    squares += (not prior.intercept) * summary.count * mean**2
    scaling = standardizer(Moments(summary.count, mean, squares))
    return scaling.scale * jnp.sqrt(scaling.n_inputs)


def _solve_output(
    design: Array, summary: Summary, prior: Prior, target: Array
) -> evidence.Solution:
    width, are_alike = summary.n_features, target @ target == 0
    count = jnp.maximum(summary.count - prior.intercept, 0)
    if prior.noise is None:  # Targets that are all alike say nothing of their scale.
        count = jnp.where(are_alike, 0, count)
    problem = evidence.Problem(design, target, count, jnp.where(are_alike, prior.unit**2, 0))
    if prior.cov is None:
        scale = jnp.broadcast_to(_scale(summary, prior), (width,))
        return evidence.averaged_over_scales(problem, scale, prior.noise)
    root = precision_root(prior.cov, width, design.dtype)
    if prior.noise is None:
        return evidence.with_estimated_noise(problem, root)
    return evidence.with_known_noise(problem, root, prior.noise)
