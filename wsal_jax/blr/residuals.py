"""How well the other rows predict each one, in closed form."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from wsal_jax._core import pytree
from wsal_jax._core.triangular import inverse, stacked_factor
from wsal_jax.blr.model import Model
from wsal_jax.blr.posterior import penalty
from wsal_jax.blr.summary import Features, Weights, centered, safe_sqrt

PerRow = Float[Array, " rows"]


@pytree
class Smoother:
    """A ridge regression whose fitted values are `root @ root.T @ targets`.

    Row i's leave-one-out error is `residuals[i] / (1 - leverage[i]) / sqrt(precisions[i])`.

    Attributes:
        targets: Less their prior mean, and times the root of `precisions`.
        precisions: Of each row's noise, over that of the model's noise.
    """

    root: Float[Array, "rows width"]
    targets: PerRow
    precisions: PerRow

    @property
    def leverage(self) -> PerRow:
        return jnp.sum(self.root**2, axis=1)

    @property
    def residuals(self) -> PerRow:
        return self.targets - self.root @ (self.targets @ self.root)


def smoother(model: Model, features: Features, targets: PerRow, weights: Weights) -> Smoother:
    """The regression on these rows, at the features and typical scales of a one-output model.

    What the features leave out at a row counts as more noise there.
    """
    posterior, is_used = model.posterior, weights > 0
    expanded = model.feature_map(jnp.where(is_used[:, None], features, 0))
    width, prior = expanded.shape[1], posterior.prior
    weights /= 1 + weights * posterior.ratio * model.feature_map.residual_variance(expanded)
    if prior.mean is not None:
        targets -= expanded @ jnp.broadcast_to(prior.mean, (width,))
    rows, roots = jnp.column_stack([expanded, targets]), safe_sqrt(weights)[:, None]
    rows = centered(rows, weights)[1] if prior.intercept else jnp.where(roots > 0, rows, 0) * roots
    factor = stacked_factor(rows[:, :-1], penalty(posterior, width, rows.dtype))
    constant = prior.intercept * roots / jnp.sqrt(weights.sum() + ~is_used.any())
    return Smoother(jnp.hstack([rows[:, :-1] @ inverse(factor), constant]), rows[:, -1], weights)
