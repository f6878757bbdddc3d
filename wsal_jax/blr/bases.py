"""A basis says what kind of features to use; adapting it to data gives the map that makes them."""

from typing import Protocol, cast, runtime_checkable

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from wsal_jax._core import Scalar, pytree
from wsal_jax.blr.prior import Prior
from wsal_jax.blr.scaling import Scaling
from wsal_jax.blr.summary import Features, Targets, Weights

Expanded = Float[Array, "rows width"]
FirstRows = Float[Array, "first features"]
SecondRows = Float[Array, "second features"]


class FeatureMap(Protocol):
    """A pytree that turns rows into the features of a linear model."""

    @property
    def is_standardized(self) -> bool:
        """Whether the features suit one shared prior as they are, with a norm of about 1."""

    @property
    def has_constant(self) -> bool:
        """Whether a feature is the constant 1, which then takes the intercept's place."""

    @property
    def is_exact(self) -> bool:
        """Whether the features leave nothing out."""

    @property
    def n_tuned(self) -> Scalar | None:
        """How many of the map's settings were fitted to the targets, if any."""

    def __call__(self, features: Features) -> Expanded: ...

    def residual_variance(self, expanded: Expanded) -> Float[Array, " rows"]:
        """The prior variance at each row that the features leave out."""

    def residual_covariance(
        self, first: FirstRows, second: SecondRows
    ) -> Float[Array, "first second"]:
        """The prior covariance between rows that the features leave out."""

    def residual_features(self, key: PRNGKeyArray, features: Features) -> Float[Array, "rows _"]:
        """Random features whose products approximate `residual_covariance`."""

    def prior_features(self, key: PRNGKeyArray, size: int, stretch: Scalar = 1.0) -> "FeatureMap":
        """A map that is as good far from the labelled rows as near them, for choosing rows.

        A kernel makes `size` Fourier features, at `stretch` times its length scales.
        """


@runtime_checkable
class Basis(Protocol):
    """A pytree of settings."""

    def adapt(
        self, prior: Prior, scaling: Scaling, features: Features, targets: Targets, weights: Weights
    ) -> FeatureMap:
        """The map for these labelled rows, given the `scaling` of the rows it will be used on."""


class Exact:
    """The defaults of a map that approximates nothing."""

    @property
    def is_standardized(self) -> bool:
        return True

    @property
    def n_tuned(self) -> Scalar | None:
        return None

    @property
    def has_constant(self) -> bool:
        return False

    @property
    def is_exact(self) -> bool:
        return True

    def residual_variance(self, expanded: Expanded) -> Float[Array, " rows"]:
        return jnp.zeros(len(expanded), expanded.dtype)

    def residual_covariance(
        self, first: FirstRows, second: SecondRows
    ) -> Float[Array, "first second"]:
        return jnp.zeros((len(first), len(second)), first.dtype)

    def residual_features(self, key: PRNGKeyArray, features: Features) -> Float[Array, "rows _"]:
        return features[:, :0]

    def prior_features(self, key: PRNGKeyArray, size: int, stretch: Scalar = 1.0) -> FeatureMap:
        return cast(FeatureMap, self)


@pytree
class Identity(Exact):
    """The features as they are."""

    @property
    def is_standardized(self) -> bool:
        return False

    def __call__(self, features: Features) -> Expanded:
        return features


@pytree
class Standardized(Exact):
    """Features of mean 0, whose variances add up to 1."""

    scaling: Scaling

    def __call__(self, features: Features) -> Expanded:
        return (features - self.scaling.center[None]) * self.gain[None]

    @property
    def gain(self) -> Float[Array, " features"]:
        return 1 / (self.scaling.scale * jnp.sqrt(self.scaling.n_inputs))


@pytree
class Linear:
    """The basis of a plain linear model."""

    def adapt(
        self, prior: Prior, scaling: Scaling, features: Features, targets: Targets, weights: Weights
    ) -> FeatureMap:
        allowed = scaling_under(prior, scaling)
        return Identity() if allowed is None else Standardized(allowed)


def scaling_under(prior: Prior, scaling: Scaling) -> Scaling | None:
    """A prior in the user's units rules out scaling, and having no intercept rules out centring."""
    if prior.mean is not None or prior.cov is not None:
        return None
    if prior.intercept:
        return scaling
    varies, has_level = scaling.inputs >= 0, scaling.center != 0
    scale = jnp.hypot(scaling.center, scaling.scale * (varies | ~has_level))
    inputs = jnp.where(varies | has_level, jnp.arange(len(scale), dtype=jnp.int32), -1)
    return Scaling(jnp.zeros_like(scale), scale, inputs, jnp.sum(inputs >= 0, dtype=scale.dtype))
