"""What a strategy sees of a classifier."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from wsal_jax._core import full_precision, pytree
from wsal_jax._core.matrices import Blocks
from wsal_jax._core.newton import PerClass
from wsal_jax.joint.model import Design
from wsal_jax.joint.posterior import Scales, curvature, laplace_covariance, prior_covariance
from wsal_jax.joint.prior import WeakPrior

MAX_KNOWN = 1024


@pytree
class ClassificationDesign(Design):
    """A `Design` with the classifier's beliefs.

    Attributes:
        probabilities: What the model predicts for each row.
        offsets: What it adds to log probabilities before it takes the largest.
        columns: The rows as the linear model sees them.
    """

    PER_ROW: ClassVar[tuple[str, ...]] = (*Design.PER_ROW, "probabilities", "columns")

    probabilities: PerClass
    offsets: Float[Array, " classes"]
    columns: Blocks
    prior: WeakPrior
    scales: Scales

    @property
    def adjusted(self) -> PerClass:
        """The probabilities with the offsets applied: the largest is then the decision."""
        adjusted = self.probabilities * jax.nn.softmax(self.offsets)[None]
        return adjusted / adjusted.sum(axis=1, keepdims=True)

    def sampled_known(self) -> tuple[Int[Array, " sampled"], Float[Array, " sampled"]]:
        """The known rows and weights for them. Past 1,024, an even sample stands for all."""
        known, count = self.known, jnp.sum(self.known >= 0)
        if len(known) > MAX_KNOWN:
            places = jnp.arange(MAX_KNOWN) * jnp.maximum(-(-count // MAX_KNOWN), 1)
            known = jnp.where(places < count, known[jnp.argsort(known < 0)][places], -1)
        weights = (known >= 0).astype(self.weights.dtype)
        return known, weights * count / jnp.maximum(weights.sum(), 1)

    @full_precision
    def prior_covariance(self, places: Int[Array, " listed"]) -> Float[Array, "listed listed"]:
        """The covariance of a logit among some rows, before any answer. All classes share it."""
        return prior_covariance(self.prior, self.columns[places], self.scales)

    @full_precision
    def covariance(self, places: Int[Array, " listed"]) -> Float[Array, "listed listed"]:
        """The same once the known rows are answered, by Laplace's approximation."""
        known, weights = self.sampled_known()
        joint = self.prior_covariance(jnp.concatenate([known, places]))
        return laplace_covariance(joint, weights * curvature(self.probabilities[known]))
