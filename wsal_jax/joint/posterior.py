"""How true labels correct the prior: the posterior's mode, and its Laplace covariance."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from wsal_jax._core import Scalar, Status, lapack, pytree
from wsal_jax._core.matrices import Matrix, gram
from wsal_jax._core.newton import PerClass, default_tolerance, find_mode
from wsal_jax.end_models import Layer
from wsal_jax.joint.model import PerRow
from wsal_jax.joint.prior import WeakPrior


@pytree
class Scales:
    """Prior standard deviations of the errors in the starting logits. None depends on units.

    Attributes:
        features: Of the error that is linear in the features, at a typical row. It is for two
            classes, and grows as `sqrt(log2(classes))`.
        votes: Of the further error along the directions that predict the votes.
        intercept: Of each class's overall error.
        trust: Of the factor on the starting logits, whose prior mean is 1.
    """

    features: Scalar = 3.0
    votes: Scalar = 2.0
    intercept: Scalar = 1.0
    trust: Scalar = 0.6


@pytree
class Mode:
    """The most probable classifier.

    Attributes:
        layer: Maps columns to logits.
        trust: The factor on the starting logits. It falls from 1 as answers contradict them.
        n_effective: The number of answers, times the share of their variance that the errors have.
    """

    layer: Layer
    trust: Float[Array, ""]
    n_effective: Float[Array, ""]
    status: Status


def posterior_mode(
    prior: WeakPrior, columns: Matrix, labels: Int[Array, " rows"], scales: Scales
) -> Mode:
    """The mode of `trust * prior.mean + error` given these answers. A label of -1 is none.

    The first few answers, asked where the classes meet, are mostly noise. So the variance of the
    error grows with the answers, as `n / (n + prior.sample_size)`.
    """
    base = prior.mean(columns)
    masses = jax.nn.one_hot(labels, base.shape[1], dtype=base.dtype)
    share = (masses.sum() + 1e-6) / (masses.sum() + 1e-6 + prior.sample_size)

    def error_of(draw: tuple[Layer, Array, Array]) -> Layer:
        free, along_votes = jax.tree.map(lambda leaf: jnp.sqrt(share) * leaf, draw[:2])
        slopes = scales.features * prior.unit[:, None] * free.weights
        slopes += scales.votes * prior.directions @ along_votes
        return Layer(slopes, scales.intercept * free.bias - prior.center @ slopes)

    def effect(draw: tuple[Layer, Array, Array]) -> PerClass:
        return error_of(draw)(columns) + scales.trust * draw[2] * base

    along_votes = jnp.zeros((prior.directions.shape[1], base.shape[1]), base.dtype)
    zeros = (jax.tree.map(jnp.zeros_like, prior.mean), along_votes, jnp.zeros((), base.dtype))
    draw, status = find_mode(effect, base, masses, zeros, default_tolerance(base.dtype))
    trust = 1 + scales.trust * draw[2]
    layer = jax.tree.map(lambda mean, error: trust * mean + error, prior.mean, error_of(draw))
    return Mode(layer, trust, masses.sum() * share, status)


def prior_covariance(
    prior: WeakPrior, columns: Matrix, scales: Scales
) -> Float[Array, "rows rows"]:
    """The covariance of one class's logit among some rows, with the errors at full variance."""
    along_votes = columns @ prior.directions - (prior.center @ prior.directions)[None]
    return (
        scales.features**2 * gram(columns, prior.center, prior.unit)
        + scales.votes**2 * along_votes @ along_votes.T
        + scales.intercept**2
    )


def laplace_covariance(
    covariance: Float[Array, "rows rows"], precisions: Float[Array, " known"]
) -> Float[Array, "others others"]:
    """The covariance among the later rows, once the first ones are seen with these precisions.

    This is `K - K W^(1/2) (I + W^(1/2) K W^(1/2))^-1 W^(1/2) K` (Rasmussen and Williams, 2006,
    section 3.4). It needs no labels, so pending rows can count as answered.
    """
    n_known, root = len(precisions), jnp.sqrt(precisions)
    seen = root[:, None] * covariance[:n_known]
    inner = jnp.eye(n_known, dtype=root.dtype) + seen[:, :n_known] * root[None]
    explained = lapack.solve_triangular(lapack.cholesky(inner), seen[:, n_known:], lower=True)
    return covariance[n_known:, n_known:] - explained.T @ explained


def curvature(probabilities: PerClass) -> PerRow:
    """What an answer tells about a row's logits: `1 - sum(p^2)`, its Fisher information's trace."""
    return jnp.maximum(1 - jnp.sum(probabilities**2, axis=1), 1e-4)
