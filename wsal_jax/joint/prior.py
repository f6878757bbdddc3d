"""The classifier before any answer: a normal prior whose mean the votes teach."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from wsal_jax._core import Scalar, Status, pytree
from wsal_jax._core.matrices import Matrix, moments, spread_rows, times
from wsal_jax._core.newton import PerClass, default_tolerance, find_mode
from wsal_jax.end_models import Layer
from wsal_jax.joint.model import PerRow
from wsal_jax.joint.targets import WeakTargets, balanced_targets, inverse_temperature

RULED_OUT = -1e4
UNVOTED_LOGIT = -1.0
"""Where a class without votes starts: never predicted, yet within reach of a few answers."""
_CONFIDENCE_ROWS = 1024


@pytree
class WeakPrior:
    """A normal prior on a linear classifier. `Scales` gives the size of each kind of error.

    Attributes:
        mean: The classifier that the votes teach.
        center: The mean row of the pool.
        unit: For each column, the factor that gives its block's centred rows a mean square of 1.
            `Classifier` then widens it with the number of classes.
        directions: Combinations of columns that predict the commonest votes. A faulty source
            misleads the classifier along these.
        sample_size: How many answers it takes to give the errors half of their full variance.
        status: How the fit to the votes ended.
    """

    mean: Layer
    center: Float[Array, " columns"]
    unit: Float[Array, " columns"]
    directions: Float[Array, "columns directions"]
    sample_size: Float[Array, ""]
    status: Status

    def shifted(self, logits: Float[Array, " classes"]) -> "WeakPrior":
        """The prior with these added to its intercepts."""
        return dataclasses.replace(self, mean=Layer(self.mean.weights, self.mean.bias + logits))

    def beside(self, other: "WeakPrior") -> "WeakPrior":
        """The prior for these columns followed by the other's. The two means add up."""
        weights = jnp.concatenate([self.mean.weights, other.mean.weights])
        return dataclasses.replace(
            self,
            mean=Layer(weights, self.mean.bias + other.mean.bias),
            center=jnp.concatenate([self.center, other.center]),
            unit=jnp.concatenate([self.unit, other.unit]),
            directions=jnp.pad(self.directions, ((0, len(other.unit)), (0, 0))),
        )


def flat_prior(columns: Matrix, n_classes: int, weights: PerRow) -> WeakPrior:
    """The prior without votes: every class equally likely, and scales taken from the pool."""
    center, variance = moments(columns, weights / weights.sum())
    rounding = (100 * jnp.finfo(center.dtype).eps) ** 2 * (center @ center)
    unit = jnp.full_like(center, jax.lax.rsqrt(jnp.where(variance > rounding, variance, 1)))
    zeros = jnp.zeros((len(center), n_classes), center.dtype)
    exact = dataclasses.replace(Status.start(), converged=jnp.array(True))
    return WeakPrior(Layer(zeros, zeros[0]), center, unit, zeros[:, :0], zeros[0, 0], exact)


def linear_prior(columns: Matrix, targets: WeakTargets, ridge: Scalar, tol: Scalar) -> WeakPrior:
    """The prior whose mean is a ridge logistic regression on the targets, temperature-scaled.

    The first of two fits leaves out the rows that set the temperature. The second takes all rows
    and the first's pseudo-labels. Neither depends on the origin or overall scale of `columns`.
    """
    prior = flat_prior(columns, len(targets.class_prior), targets.weights)
    base = _among_voted(jnp.zeros_like(targets.excess), targets)

    def layer_of(draw: Layer) -> Layer:
        weights = prior.unit[:, None] * draw.weights * ridge**-0.5
        return Layer(weights, draw.bias - prior.center @ weights)

    def logits_of(draw: Layer) -> PerClass:
        layer = layer_of(draw)
        return times(columns, layer.weights) + layer.bias[None]

    def fit(state: tuple[Layer, PerClass], _: None) -> tuple[tuple[Layer, PerClass], tuple]:
        draw, status = find_mode(logits_of, base, state[1], state[0], tol)
        logits = logits_of(draw)
        factor = inverse_temperature(targets, logits + base)
        masses = balanced_targets(targets, factor * logits + base)
        return (draw, masses), (status, factor, logit_spread(logits, targets.weights))

    masses = balanced_targets(targets) * ~targets.held_out[:, None]
    (draw, _), (status, factors, spreads) = jax.lax.scan(fit, (prior.mean, masses), length=2)
    mean = _calibrated(layer_of(draw), targets, factors[0] * spreads[0] / spreads[1])
    return dataclasses.replace(prior, mean=mean, status=jax.tree.map(lambda it: it[1], status))


def logits_prior(logits: PerClass, targets: WeakTargets) -> WeakPrior:
    """The prior for a block of another classifier's logits, which become its mean.

    That classifier should have been trained on the targets without their held-out rows.
    """
    voted = targets.is_voted.astype(logits.dtype)
    centering = jnp.diag(voted) - jnp.outer(voted, voted) / jnp.maximum(voted.sum(), 1)
    factor = inverse_temperature(targets, _among_voted(logits, targets))
    flat = flat_prior(logits, len(voted), targets.weights)
    mean = _calibrated(Layer(centering, flat.mean.bias), targets, factor)
    return dataclasses.replace(flat, mean=mean, unit=0 * flat.unit)


def votes_prior(targets: WeakTargets) -> WeakPrior:
    """The prior for a block of `targets.vote_logits`, which only rows of the pool have.

    Unipolar rules have taught the classifier much of what they know, so they count for half.
    Questions fall mostly where votes fail, so these columns get less freedom than the features.
    """
    flat = flat_prior(targets.vote_logits, len(targets.class_prior), targets.weights)
    news = 1 - targets.unipolar_share / 2
    if targets.derived_share is not None:  # the classifier knows all that those votes know
        news *= 1 - targets.derived_share
    weights = jnp.diag(jnp.full_like(targets.class_prior, news))
    return dataclasses.replace(flat, mean=Layer(weights, flat.mean.bias), unit=flat.unit / 3)


def doubt_derived(
    prior: WeakPrior, columns: Matrix, weights: PerRow, share: Scalar, accuracy: Scalar
) -> WeakPrior:
    """Allow for votes that were computed from the features, and so prove nothing by fitting them.

    All their errors are systematic, so answers count in full from the first. The logits shrink
    until the mean top probability is at most `1 - share * (1 - accuracy)`.
    """
    logits = prior.mean(columns[spread_rows(weights, _CONFIDENCE_ROWS)])
    factors = np.geomspace(0.01, 1, 40, dtype=logits.dtype)
    tops = jax.lax.map(lambda factor: jax.nn.softmax(factor * logits).max(axis=1).mean(), factors)
    factor = jnp.interp(1 - share * (1 - accuracy), tops, factors)
    mean = Layer(factor * prior.mean.weights, factor * prior.mean.bias)
    return dataclasses.replace(prior, mean=mean, sample_size=(1 - share) * prior.sample_size)


def match_shares(
    prior: WeakPrior, columns: Matrix, class_prior: Float[Array, " classes"], weights: PerRow
) -> WeakPrior:
    """Move the intercepts until the pool's mean probabilities equal a known `class_prior`."""
    logits = prior.mean(columns)
    # The likelihood counts as 10,000 rows against the unit prior, which makes that prior vanish.
    masses = 1e4 * weights[:, None] * class_prior[None].astype(logits.dtype) / weights.sum()
    shift, _ = find_mode(
        lambda z: jnp.broadcast_to(z[None], logits.shape),
        logits,
        masses,
        jnp.zeros_like(prior.mean.bias),
        default_tolerance(logits.dtype),
    )
    return prior.shifted(shift)


def logit_spread(logits: PerClass, weights: PerRow) -> Float[Array, ""]:
    """How far the logits of a row lie apart, as a root mean square over rows."""
    return jnp.sqrt(jnp.average(logits.var(axis=1), weights=weights) + 1e-12)


def _among_voted(logits: PerClass, targets: WeakTargets) -> PerClass:
    return jnp.where(targets.is_voted[None], logits, RULED_OUT)


def _calibrated(layer: Layer, targets: WeakTargets, factor: Array) -> Layer:
    unvoted = UNVOTED_LOGIT + targets.class_prior
    bias = jnp.where(targets.is_voted, factor * layer.bias + targets.intercepts, unvoted)
    return Layer(factor * layer.weights, bias)
