"""Polynomial features, computed on standardised inputs and reported in the user's units."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations_with_replacement
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from wsal_jax._core import jit, pytree, static
from wsal_jax._core.triangular import stacked_factor
from wsal_jax.blr.bases import Exact, Expanded, FeatureMap, scaling_under
from wsal_jax.blr.model import Model
from wsal_jax.blr.prior import Prior
from wsal_jax.blr.scaling import Scaling
from wsal_jax.blr.summary import Features, Summary, Targets, Weights


@pytree
class Polynomial:
    """The basis of all products of up to `degree` features.

    A prior may have an entry for each product, or one more in front for the constant term.
    """

    degree: int = static(default=2)

    def adapt(
        self, prior: Prior, scaling: Scaling, features: Features, targets: Targets, weights: Weights
    ) -> FeatureMap:
        n_inputs = features.shape[1]
        has_constant = prior.has_size(math.comb(n_inputs + self.degree, self.degree))
        return Monomials(scaling_under(prior, scaling), n_inputs, self.degree, has_constant)


@pytree
class Monomials(Exact):
    """Raw monomials; or with a scaling, standardised ones over their size for normal inputs."""

    scaling: Scaling | None
    n_inputs: int = static()
    degree: int = static()
    constant: bool = static(default=False)

    @property
    def has_constant(self) -> bool:
        return self.constant

    @property
    def is_standardized(self) -> bool:
        return self.scaling is not None

    def __call__(self, features: Features) -> Expanded:
        if self.scaling is None:
            terms = polynomial_features(features, self.degree)
            return jnp.pad(terms, ((0, 0), (int(self.constant), 0)), constant_values=1)
        terms = polynomial_features(self.scaling(features), self.degree)
        return terms / _sizes(features.shape[1], self.degree).astype(terms.dtype)[None]


@jit(static=("degree",))
def polynomial_features(features: Features, degree: int) -> Expanded:
    """All products of 1 to `degree` features, in scikit-learn's order, without the constant."""
    padded = jnp.pad(features, ((0, 0), (0, 1)), constant_values=1)
    terms = jnp.ones((), features.dtype)
    for factor in _factors(features.shape[1], degree).T:
        terms = terms * padded[:, factor]
    return terms


def polynomial_powers(n_features: int, degree: int) -> np.ndarray:
    """The power of each feature (columns) in each term (rows) of `polynomial_features`."""
    return (_factors(n_features, degree)[:, :, None] == np.arange(n_features)).sum(axis=1)


@jit
def polynomial_coefficients(
    model: Model,
) -> tuple[Float[Array, "*outputs width"], Float[Array, "*outputs"], Array]:
    """The coefficients of the raw monomials, the intercept, and the coefficients' covariance."""
    if model.separate:
        return jax.vmap(polynomial_coefficients)(model.unstacked())
    posterior, monomials = model.posterior, cast(Monomials, model.feature_map)
    if monomials.constant:
        return posterior.coef[..., 1:], posterior.coef[..., 0], posterior.covariance[..., 1:, 1:]
    if monomials.scaling is None:
        return posterior.coef, posterior.intercept, posterior.covariance
    center, scale = monomials.scaling.center, monomials.scaling.scale
    change = _substitution(1 / scale, -center / scale, monomials.degree)
    change /= _sizes(len(center), monomials.degree).astype(change.dtype)[:, None]
    coef, factor = posterior.coef @ change, posterior.factor @ change[:, 1:]
    return coef[..., 1:], posterior.intercept + coef[..., 0], factor.mT @ factor


def format_polynomial(model: Model, names: Sequence[str] | None = None, digits: int = 3) -> str:
    """A fitted polynomial of one output as text, in the user's units, highest powers first."""
    monomials = model.feature_map
    if not isinstance(monomials, Monomials) or model.posterior.level.ndim:
        raise ValueError("this needs a model of one output, fitted with a polynomial basis")
    with jax.enable_x64(model.posterior.coef.dtype == np.float64):
        coef, intercept, _ = jax.device_get(polynomial_coefficients(model))
    n_inputs = monomials.n_inputs
    names = names or (["x"] if n_inputs == 1 else [f"x{j}" for j in range(n_inputs)])
    powers = polynomial_powers(n_inputs, monomials.degree)
    terms = []
    for term in np.argsort(-powers.sum(axis=1), kind="stable"):
        pairs = zip(names, powers[term], strict=True)
        factors = [name if power == 1 else f"{name}^{power}" for name, power in pairs if power]
        terms.append(" ".join([f"{coef[term]:.{digits}g}", *factors]))
    return " + ".join([*terms, f"{intercept:.{digits}g}"]).replace("+ -", "- ")


@jit
def rescale(summary: Summary, old: Monomials, new: Monomials) -> Summary:
    """Rewrite a summary of the `old` features as one of the `new`, which differ in scaling."""
    if old.scaling is None or new.scaling is None:
        return summary
    width, slope = summary.n_features, old.scaling.scale / new.scaling.scale
    shift = (old.scaling.center - new.scaling.center) / new.scaling.scale
    sizes = _sizes(new.n_inputs, new.degree).astype(slope.dtype)
    change = _substitution(slope, shift, new.degree) / sizes[:, None]
    linear = change[:, 1:] * sizes[None]
    mean = summary.mean.at[:width].set(change[:, 0] + linear @ summary.mean[:width])
    factor = summary.factor.at[:, :width].set(summary.factor[:, :width] @ linear.T)
    return replace(summary, mean=mean, factor=stacked_factor(factor))


@cache
def _factors(n_features: int, degree: int) -> np.ndarray:
    """The features that each term multiplies, filled up with `n_features`, which stands for 1."""
    return np.array(
        [
            term + (n_features,) * (degree - order)
            for order in range(1, degree + 1)
            for term in combinations_with_replacement(range(n_features), order)
        ]
    )


def _sizes(n_features: int, degree: int) -> np.ndarray:
    powers = polynomial_powers(n_features, degree)
    even_moments = np.cumprod([1.0, *range(1, 2 * degree, 2)])  # of a standard normal
    mean_squares = even_moments[powers].prod(axis=1)
    return np.sqrt(len(powers) * mean_squares)


def _substitution(slope: Array, shift: Array, degree: int) -> Float[Array, "width width+1"]:
    """Each monomial of `slope * x + shift` as a sum over 1 and the monomials of `x`."""
    powers = np.pad(polynomial_powers(len(slope), degree), ((1, 0), (0, 0)))
    orders = np.arange(degree + 1)
    binomials = np.array([[math.comb(n, k) for k in orders] for n in orders], slope.dtype)

    def multiply(change: Array, feature: tuple) -> tuple[Array, None]:
        slopes, shifts = (jnp.stack([base**n for n in range(degree + 1)]) for base in feature[:2])
        table = binomials * slopes[None] * shifts[np.maximum(orders[:, None] - orders, 0)]
        return change * table[feature[2][1:, None], feature[2][None]], None

    start = jnp.ones((len(powers) - 1, len(powers)), slope.dtype)
    return jax.lax.scan(multiply, start, (slope, shift, powers.T))[0]
