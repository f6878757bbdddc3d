"""A kernel's length scales and variances, at the peak of their posterior (type-II MAP).

See Rasmussen and Williams, Gaussian Processes for Machine Learning (2006), section 5.4.1.
"""

from collections.abc import Callable
from dataclasses import replace

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from wsal_jax._core import Scalar, Status, choose, lapack, pytree
from wsal_jax._core.triangular import inverse
from wsal_jax.blr.covariance import Covariance
from wsal_jax.blr.scaling import Scaling, moments, standardizer
from wsal_jax.blr.summary import Features, Targets, Weights, safe_sqrt

Gram = Float[Array, "rows rows"]
Logs = dict[str, Array]
Normal = tuple[Scalar, Scalar]


@pytree
class Hyperprior:
    """Normal priors, each a mean and a deviation, on the logs of a kernel's settings.

    Attributes:
        inverse_length: The inverse length scale, on inputs whose variances add up to 1.
        relevance: Each input's factor on that.
        curve: The curve's variance over the noise's.
        trend: The trend's variance over the noise's.
        noise_share: Where the noise is stated, `curve` and `trend` are instead measured against
            this share of the targets' variance; also a log.
    """

    inverse_length: Normal = (-0.7, 1.0)
    relevance: Normal = (0.0, 0.8)
    curve: Normal = (1.0, 3.0)
    trend: Normal = (2.0, 3.0)
    noise_share: Scalar = -2.5


def tuned_covariance(
    kind: str,
    trend: bool,
    hyperprior: Hyperprior,
    rates: Float[Array, " steps"],
    scaling: Scaling,
    features: Features,
    targets: Targets,
    weights: Weights,
    noise: Scalar | None,
) -> Covariance:
    """The covariance after one Adam step on the log posterior for each of the `rates`.

    A setting counts as tuned by its squared distance from its prior mean, in deviations, up to 1.
    """
    dtype, targets = features.dtype, jnp.column_stack([targets]).astype(features.dtype)
    units = standardizer(moments(targets, weights))
    targets = jnp.where(weights[:, None] > 0, units(targets), 0)
    noise_variance, log_shift = None, jnp.zeros((), dtype)
    if noise is not None:
        least = float(jnp.finfo(dtype).eps) ** 0.5 * weights.max()  # that Cholesky can bear
        noise_variance = jnp.maximum((noise / units.scale) ** 2, least).astype(dtype)
        log_shift += hyperprior.noise_share - jnp.log(noise_variance).mean()
    names = ("inverse_length", "relevance", "curve", "trend")
    means, deviations = (
        {name: jnp.asarray(getattr(hyperprior, name)[part], dtype) for name in names}
        for part in (0, 1)
    )
    means["relevance"] += jnp.zeros_like(scaling.scale)

    def gram(logs: Logs) -> Gram:
        covariance = _covariance(kind, trend, scaling, logs)
        gram = covariance.amplitude**2 * covariance.correlation(features, features)
        if covariance.slope is not None:
            scaled = covariance.scaled(features)
            gram += covariance.slope**2 * (scaled @ scaled.T)
        return jnp.exp(_log_total(trend, logs) + log_shift) * gram

    def gradient(logs: Logs) -> Logs:
        matrix, pull_back = jax.vjp(gram, logs)
        (found,) = pull_back(evidence_gradient(matrix, targets, weights, noise_variance))
        return {n: found[n] - (logs[n] - means[n]) / deviations[n] ** 2 for n in names}

    # Calling a curve noise is a local peak that a climb never leaves, so it starts on the far side.
    start = means | {name: means[name] + deviations[name] for name in ("inverse_length", "curve")}
    logs, status = _climb(gradient, start, deviations, rates)
    shifts = jnp.hstack([(logs[name] - means[name]) / deviations[name] for name in names])
    n_tuned = jnp.minimum(shifts**2, 1).sum()
    return replace(_covariance(kind, trend, scaling, logs), n_tuned=n_tuned, status=status)


def evidence_gradient(
    gram: Gram,
    targets: Float[Array, "rows outputs"],
    weights: Weights,
    noise_variance: Float[Array, " outputs"] | None = None,
) -> Gram:
    """The log evidence's derivative by `gram`, which is in units of the noise's variance.

    It is `(P y y' P / noise_variance - P) / 2`, where `P` is the precision of the targets with
    their mean integrated out. An unknown noise is integrated out too. This closed form costs a
    third of differentiating Cholesky.
    """
    root, identity = safe_sqrt(weights), jnp.eye(len(gram), dtype=gram.dtype)
    half = root[:, None] * inverse(lapack.cholesky(gram * jnp.outer(root, root) + identity).T)
    precision = half @ half.T
    row_sums = precision.sum(axis=1)
    precision -= jnp.outer(row_sums, row_sums) / (row_sums.sum() + (weights.sum() == 0))
    solved, varies = precision @ targets, jnp.any(targets != 0, axis=0)
    if noise_variance is None:
        squares = jnp.where(varies, jnp.sum(targets * solved, axis=0), 1)
        gain = jnp.maximum(weights.sum() - 1, 0) / squares
    else:
        gain = 1 / noise_variance
    return ((solved * gain[None]) @ solved.T - varies.sum() * precision) / 2


def _climb(
    gradient: Callable[[Logs], Logs], start: Logs, units: Logs, rates: Float[Array, " steps"]
) -> tuple[Logs, Status]:
    """Adam, in each setting's `units`. It has converged if no unit step gains 1 nat at the end."""
    optimizer = optax.scale_by_adam(b1=0.7, b2=0.9, eps_root=1e-12)

    def step(state: tuple, rate: Array) -> tuple[tuple, Array]:
        logs, averages = state
        found = gradient(logs)
        direction, averages = optimizer.update(found, averages)
        moved = {name: logs[name] + rate * units[name] * direction[name] for name in logs}
        gains = jnp.abs(jnp.hstack([found[name] * units[name] for name in logs]))
        # A ratio too large for the precision fails in Cholesky; the climb ends where it stands.
        steepest = jnp.where(jnp.isfinite(gains.sum()), gains.max(), jnp.inf)
        return choose(jnp.isfinite(steepest), (moved, averages), state), steepest

    (logs, _), steepest = jax.lax.scan(step, (start, optimizer.init(start)), rates)
    is_finite = jnp.isfinite(steepest)
    return logs, Status(jnp.any(steepest[-1:] < 1), ~is_finite.all(), is_finite.sum(dtype="int32"))


def _covariance(kind: str, trend: bool, scaling: Scaling, logs: Logs) -> Covariance:
    """The covariance that the settings describe, scaled to a total variance of about 1."""
    unit, total = scaling.scale * jnp.sqrt(scaling.n_inputs), _log_total(trend, logs)
    relevance = jnp.where(scaling.inputs >= 0, logs["relevance"][scaling.inputs], 0)
    length_scale = unit * jnp.exp(-logs["inverse_length"] - relevance)
    amplitude = jnp.exp((logs["curve"] - total) / 2)
    slope = jnp.exp((logs["trend"] - total) / 2 - logs["inverse_length"])
    return Covariance(scaling.center, length_scale, amplitude, slope if trend else None, kind)


def _log_total(trend: bool, logs: Logs) -> Array:
    return jnp.logaddexp(logs["curve"], logs["trend"]) if trend else logs["curve"]
