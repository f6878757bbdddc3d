"""The covariance of a smooth curve plus a linear trend."""

from dataclasses import replace

import jax.numpy as jnp
from jaxtyping import Array, Float

from wsal_jax._core import Scalar, Status, pytree, static
from wsal_jax.blr.bases import Expanded, FirstRows, SecondRows
from wsal_jax.blr.scaling import PerFeature, Scaling
from wsal_jax.blr.summary import Features, safe_sqrt


@pytree
class Covariance:
    """`amplitude^2 * k(|a - b|) + slope^2 * a @ b`, of the `scaled` rows.

    Attributes:
        kind: The correlation `k`: "matern" (smoothness 5/2) or "rbf".
        n_tuned: How many settings the evidence moved from their prior, if it chose them.
        status: How that search ended.
    """

    center: PerFeature
    length_scale: PerFeature
    amplitude: Float[Array, "*outputs"]
    slope: Float[Array, "*outputs"] | None
    kind: str = static()
    n_tuned: Scalar | None = None
    status: Status | None = None

    def scaled(self, features: Features) -> Features:
        return Scaling(self.center, self.length_scale)(features)

    def trend(self, features: Features) -> Expanded:
        return features[:, :0] if self.slope is None else self.slope * self.scaled(features)

    def stretched(self, factor: Scalar) -> "Covariance":
        """The same trend, and a curve whose length scales are `factor` times as long."""
        slope = None if self.slope is None else self.slope * factor
        return replace(self, length_scale=self.length_scale * factor, slope=slope)

    def correlation(self, first: FirstRows, second: SecondRows) -> Float[Array, "first second"]:
        a, b = self.scaled(first), self.scaled(second)
        squared = jnp.sum(a**2, axis=1)[:, None] + jnp.sum(b**2, axis=1)[None] - 2 * (a @ b.T)
        if self.kind == "rbf":
            return jnp.exp(-jnp.maximum(squared, 0) / 2)
        distance = safe_sqrt(5 * squared)
        return (1 + distance + distance**2 / 3) * jnp.exp(-distance)

    def with_trend(self, curve: Float[Array, "rows curve"], features: Features) -> Expanded:
        return jnp.concatenate([self.amplitude * curve, self.trend(features)], axis=1)


def typical_covariance(
    kind: str, trend: bool, scaling: Scaling, length_scale: Scalar
) -> Covariance:
    """The covariance of a given length scale, with equal shares for curve and trend."""
    length_scale = jnp.asarray(length_scale, scaling.scale.dtype) + jnp.zeros_like(scaling.scale)
    amplitude = jnp.full((), 0.5**0.5 if trend else 1, length_scale.dtype)
    varies = scaling.inputs >= 0
    spreads = jnp.where(varies | ~varies.any(), scaling.scale / length_scale, 0)
    slope = amplitude / jnp.linalg.norm(spreads) if trend else None
    return Covariance(scaling.center, length_scale, amplitude, slope, kind)
