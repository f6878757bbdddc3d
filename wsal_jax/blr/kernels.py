"""Kernel features, by Nystrom's method or by random Fourier features, beside a linear trend.

See Williams and Seeger, "Using the Nystrom Method to Speed Up Kernel Machines" (2001), and Rahimi
and Recht, "Random Features for Large-Scale Kernel Machines" (2007).
"""

from dataclasses import field

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from wsal_jax._core import Scalar, full_precision, lapack, pytree, static
from wsal_jax._core.triangular import inverse
from wsal_jax.blr.bases import Exact, Expanded, FeatureMap, FirstRows, SecondRows
from wsal_jax.blr.covariance import Covariance, typical_covariance
from wsal_jax.blr.prior import Prior
from wsal_jax.blr.scaling import Scaling
from wsal_jax.blr.subsampling import sample_rows
from wsal_jax.blr.summary import Features, Targets, Weights, safe_sqrt
from wsal_jax.blr.tuning import Hyperprior, tuned_covariance

KINDS = ("matern", "rbf")


@pytree
class Kernel:
    """The basis of a Gaussian process. Its defaults are what `basis="auto"` means.

    Attributes:
        kind: "matern" (smoothness 5/2) or "rbf".
        length_scale: One number or one for each column, in the user's units. With None, the
            evidence chooses them, and also how much of the variance goes to the trend.
        trend: Whether to add linear features.
        n_fourier: Use this many random Fourier features. With None, labelled rows are Nystrom
            landmarks, which is the exact Gaussian process while all of them are.
        steps: Gradient steps on the evidence.
        max_landmarks: Of more labelled rows than this, a sample adapts the basis.
        max_tuning_rows: Of that sample, at most this many choose the length scales.
        seed: Of the sample and of the Fourier frequencies.
        hyperprior: The prior on what the evidence chooses.
        rate: The first step's size, in deviations of that prior. Later steps shrink evenly to 0.
        optimism: Tuned settings fit the labels better than they will fit new rows, so with `p` of
            them and `n` rows, variances are multiplied by `1 + optimism * p / (n + optimism)`.
    """

    kind: str = static(default="matern")
    length_scale: Scalar | None = None
    trend: bool = static(default=True)
    n_fourier: int | None = static(default=None)
    steps: int = static(default=30)
    max_landmarks: int = static(default=512)
    max_tuning_rows: int = static(default=512)
    seed: int | Int[Array, ""] = 0
    hyperprior: Hyperprior = field(default_factory=Hyperprior)
    rate: Scalar = 0.4
    optimism: Scalar = 4.0

    def adapt(
        self, prior: Prior, scaling: Scaling, features: Features, targets: Targets, weights: Weights
    ) -> FeatureMap:
        if self.kind not in KINDS:
            raise ValueError(f"kind must be one of {KINDS}, not {self.kind!r}")
        features, targets, weights = self._sample(self.max_landmarks, features, targets, weights)
        features = jnp.where(weights[:, None] > 0, features, scaling.center[None])
        if self.length_scale is None:
            rows = self._sample(self.max_tuning_rows, features, targets, weights)
            shares = jnp.linspace(1, 0, self.steps, endpoint=False, dtype=features.dtype)
            search = self.hyperprior, (self.rate * shares).astype(features.dtype)
            covariance = tuned_covariance(
                self.kind, self.trend, *search, scaling, *rows, prior.noise
            )
        else:
            covariance = typical_covariance(self.kind, self.trend, scaling, self.length_scale)
        if self.n_fourier is not None:
            return _fourier(jax.random.key(self.seed), covariance, self.n_fourier)
        return _nystrom(covariance, features, weights > 0)

    def _sample(
        self, size: int, features: Features, targets: Targets, weights: Weights
    ) -> tuple[Float[Array, "drawn features"], Float[Array, "drawn *outputs"], Array]:
        if len(weights) <= size:
            return features, targets, weights
        positions, is_drawn = sample_rows(weights > 0, size, self.seed)
        return features[positions], targets[positions], weights[positions] * is_drawn


class _KernelFeatures(Exact):
    covariance: Covariance

    @property
    def n_tuned(self) -> Scalar | None:
        return self.covariance.n_tuned


@pytree
class Nystrom(_KernelFeatures):
    """Correlations with the landmarks, whitened, and then the trend.

    Attributes:
        n_residual: How many Fourier features stand for the rest of the curve in a random draw.
    """

    covariance: Covariance
    landmarks: Float[Array, "*outputs landmarks features"]
    whitener: Float[Array, "*outputs landmarks landmarks"]
    n_residual: int = static(default=512)

    @property
    def is_exact(self) -> bool:
        return False

    def __call__(self, features: Features) -> Expanded:
        return self.covariance.with_trend(self._curve(features), features)

    def residual_variance(self, expanded: Expanded) -> Float[Array, " rows"]:
        captured = jnp.sum(expanded[:, : len(self.landmarks)] ** 2, axis=1)
        return jnp.maximum(self.covariance.amplitude**2 - captured, 0)

    @full_precision
    def residual_covariance(
        self, first: FirstRows, second: SecondRows
    ) -> Float[Array, "first second"]:
        captured = self._curve(first) @ self._curve(second).T
        whole = self.covariance.correlation(first, second)
        return self.covariance.amplitude**2 * (whole - captured)

    @full_precision
    def residual_features(self, key: PRNGKeyArray, features: Features) -> Float[Array, "rows _"]:
        """Fourier features less their interpolation from the landmarks, at the exact variance.

        See Wilson et al., "Efficiently Sampling Functions from Gaussian Process Posteriors" (2020).
        """
        waves, curve = _fourier(key, self.covariance, self.n_residual).waves, self._curve(features)
        rest = waves(features) - curve @ (self.whitener.T @ waves(self.landmarks))
        found = jnp.maximum(jnp.sum(rest**2, axis=1), jnp.finfo(rest.dtype).eps ** 2)
        wanted = self.residual_variance(self.covariance.amplitude * curve)
        return rest * safe_sqrt(wanted / found)[:, None]

    def prior_features(self, key: PRNGKeyArray, size: int, stretch: Scalar = 1.0) -> FeatureMap:
        return _fourier(key, self.covariance.stretched(stretch), size)

    @full_precision
    def _curve(self, features: Features) -> Float[Array, "rows landmarks"]:
        return self.covariance.correlation(features, self.landmarks) @ self.whitener


@pytree
class Fourier(_KernelFeatures):
    """Sines and cosines at frequencies drawn from the kernel's spectrum, and then the trend."""

    covariance: Covariance
    frequencies: Float[Array, "*outputs features waves"]

    def __call__(self, features: Features) -> Expanded:
        return self.covariance.with_trend(self.waves(features), features)

    @full_precision
    def waves(self, features: Features) -> Float[Array, "rows _"]:
        angles = self.covariance.scaled(features) @ self.frequencies
        return jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], axis=1) / angles.shape[1] ** 0.5


def _fourier(key: PRNGKeyArray, covariance: Covariance, size: int) -> Fourier:
    """The RBF's spectrum is normal, and the Matern's a Student-t with 5 degrees of freedom."""
    shape = 5 + len(covariance.center), -(-size // 2)
    # Drawn in float32 and with the tail first, so that precision and padding keep the same draw.
    normal = jax.random.normal(key, shape, jnp.float32).astype(covariance.center.dtype)
    tail = jnp.mean(normal[:5] ** 2, axis=0, keepdims=True) ** -0.5
    return Fourier(covariance, normal[5:] * tail if covariance.kind == "matern" else normal[5:])


def _nystrom(covariance: Covariance, landmarks: Features, used: Bool[Array, " rows"]) -> Nystrom:
    matrix = covariance.correlation(landmarks, landmarks) * jnp.outer(used, used)
    jitter = jnp.where(used, float(jnp.finfo(matrix.dtype).eps) ** 0.6, 1).astype(matrix.dtype)
    whitener = inverse(lapack.cholesky(matrix + jnp.diag(jitter)).T)
    return Nystrom(covariance, landmarks, whitener * used[None])
