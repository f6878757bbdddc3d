"""A posterior together with the features it was fitted on, and what can be asked of it."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from wsal_jax._core import Status, jit, lane, pytree, static
from wsal_jax.blr.bases import Expanded, FeatureMap, FirstRows, Identity, SecondRows, Standardized
from wsal_jax.blr.evidence import student_variance
from wsal_jax.blr.posterior import Posterior, Prediction, predict
from wsal_jax.blr.summary import Features


@pytree
class Model:
    """A map from rows to features, and the posterior of a linear model on those.

    Attributes:
        outliers: Which rows' targets a robust fit left out.
        status: How a robust fit's search for them ended.
        separate: Whether each output has a model of its own. Every leaf then has a leading axis
            that lists the outputs.
    """

    feature_map: FeatureMap
    posterior: Posterior
    outliers: Bool[Array, "*outputs labelled"] | None = None
    status: Status | None = None
    separate: bool = static(default=False)

    def predict(self, features: Features) -> Prediction:
        """The predictive distribution at each row."""
        if not self.separate:
            return predict(self.posterior, features, self.feature_map)
        found = jax.lax.map(lambda model: model.predict(features), self.unstacked())
        return Prediction(found.mean.T, found.model_variance.T, found.variance.T, found.dof)

    def unstacked(self) -> "Model":
        """Separate models as a batch of one-output models, for `vmap` or `lax.map`."""
        return replace(self, separate=False)

    def output(self, index: int) -> "Model":
        """One of the separate models."""
        if not self.separate:
            raise ValueError("only the separate models of several outputs can be taken apart.")
        return lane(self.unstacked(), index)


@jit
def expand(feature_map: FeatureMap, features: Features) -> Expanded:
    """The features that the map makes of these rows."""
    return feature_map(features)


@jit
def linear_coefficients(
    model: Model,
) -> tuple[Float[Array, "*outputs features"], Float[Array, "*outputs"], Array]:
    """A linear model's coefficients in the user's units, its intercept, and their covariance."""
    if model.separate:
        return jax.vmap(linear_coefficients)(model.unstacked())
    posterior, feature_map = model.posterior, model.feature_map
    if isinstance(feature_map, Identity):
        return posterior.coef, posterior.intercept, posterior.covariance
    if not isinstance(feature_map, Standardized):
        raise ValueError("this needs a model that was fitted with the linear basis")
    gain = jnp.diag(feature_map.gain)
    coef, factor = posterior.coef @ gain, posterior.factor @ gain
    return coef, posterior.intercept - coef @ feature_map.scaling.center, factor.mT @ factor


@jit
def covariance_between(
    model: Model, first: FirstRows, second: SecondRows
) -> Float[Array, "*outputs first second"]:
    """The posterior covariance of the function at two sets of rows, without the noise."""
    if model.separate:
        return jax.lax.map(lambda one: covariance_between(one, first, second), model.unstacked())
    posterior, feature_map = model.posterior, model.feature_map
    a, b = (
        (feature_map(rows) - posterior.center[None]) @ posterior.factor.mT
        for rows in (first, second)
    )
    rest = jnp.tensordot(
        posterior.prior_variance, feature_map.residual_covariance(first, second), 0
    )
    return a @ b.mT + rest + posterior.level_variance[..., None, None]


@jit(static=("n_samples",))
def sample(
    key: PRNGKeyArray, fitted: Model | Posterior, n_samples: int, features: Features | None = None
) -> Float[Array, "samples rows *outputs"] | tuple[Array, Array]:
    """Draws from the posterior: Student-t, or normal with known noise.

    Returns:
        For a `Model` and rows of `features`, the function's values there, without the noise. One
        key gives the same functions at any rows. Without rows, the coefficients, of shape
        (samples, *outputs, features), and the intercepts.
    """
    if features is None:
        posterior = fitted.posterior if isinstance(fitted, Model) else fitted
        if posterior.is_partial:
            raise ValueError(
                "a kernel's coefficients hold only part of its uncertainty. Draw the function at "
                "some rows instead: blr.sample(key, model, n_samples, features)."
            )
        coef, level, _ = _draw(key, posterior, n_samples)
        return coef, level - jnp.sum(coef * jnp.broadcast_to(posterior.center, coef.shape), axis=-1)
    if not isinstance(fitted, Model):
        raise ValueError("to draw the function at some rows, pass the Model, not its Posterior.")
    if not fitted.separate:
        return _draw_function(key, fitted, n_samples, features)
    each = jax.random.split(key, len(fitted.posterior.level)), fitted.unstacked()
    draws = jax.lax.map(lambda one: _draw_function(one[0], one[1], n_samples, features), each)
    return jnp.moveaxis(draws, 0, -1)


def interval(prediction: Prediction, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
    """The ends of the central interval that holds a new label with probability `level`.

    JAX has no Student-t quantile, so this takes it from SciPy and runs outside `jit`.
    """
    from scipy.special import stdtrit

    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95; got {level!r}.")
    mean, dof = np.asarray(prediction.mean), np.asarray(prediction.dof)
    scale = np.sqrt(np.asarray(prediction.variance) / student_variance(dof))
    half_width = stdtrit(dof, (1 + level) / 2) * scale
    return mean - half_width, mean + half_width


def _draw(key: PRNGKeyArray, posterior: Posterior, n_samples: int) -> tuple[Array, Array, Array]:
    """Coefficients, levels, and each draw's factor on the normal deviations, which gives the t."""
    tail_key, coef_key, level_key = jax.random.split(key, 3)
    shape, dtype = (n_samples, *posterior.level.shape), posterior.coef.dtype
    is_normal = jnp.isinf(posterior.dof)[None]
    dof = jnp.where(is_normal, 3, posterior.dof[None])
    chi_squared = jax.random.chisquare(tail_key, dof, shape, dtype)
    tail = jnp.where(is_normal, 1, jnp.sqrt(dof / chi_squared / student_variance(dof)))
    normal = jax.random.normal(coef_key, (n_samples, *posterior.coef.shape), dtype)
    spread = jnp.einsum("s...,s...i,...ij->s...j", tail, normal, posterior.factor)
    shift = jax.random.normal(level_key, shape, dtype) * posterior.level_variance[None] ** 0.5
    return posterior.coef[None] + spread, posterior.level[None] + tail * shift, tail


def _draw_function(key: PRNGKeyArray, model: Model, n_samples: int, features: Features) -> Array:
    posterior, (draw_key, wave_key, weight_key) = model.posterior, jax.random.split(key, 3)
    coef, level, tail = _draw(draw_key, posterior, n_samples)
    rest = model.feature_map.residual_features(wave_key, features)
    normal = jax.random.normal(weight_key, (*tail.shape, rest.shape[1]), coef.dtype)
    rest_coef = normal * (tail * posterior.prior_variance[None] ** 0.5)[..., None]
    columns = jnp.hstack([model.feature_map(features) - posterior.center[None], rest])
    values = jnp.einsum("rf,s...f->sr...", columns, jnp.concatenate([coef, rest_coef], axis=-1))
    return values + level[:, None]
