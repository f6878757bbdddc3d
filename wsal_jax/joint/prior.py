"""The model before any answer: a classifier taught by the votes, and how it may be wrong."""

import dataclasses

import jax
import jax.numpy as jnp
from jax.experimental.sparse import BCOO
from jaxtyping import Array, Float

from wsal_jax._core import Scalar, Status, jit, lane, pytree, row_weights
from wsal_jax.end_models import Layer
from wsal_jax.joint.logistic import Features, PerClass, default_tolerance, find_mode, times
from wsal_jax.joint.teaching import Lesson, masses, sharpness

RULED_OUT = -1e4
UNTAUGHT_LOGIT = -1.0
"""Where a class without votes starts: never predicted, yet within reach of a few answers."""


@pytree
class WeakPrior:
    """A normal prior on a linear classifier. `Scales` gives the size of each kind of error.

    Attributes:
        mean: The classifier that the votes teach.
        centre: The mean row of the pool.
        unit: For each column, the factor that gives centred rows a mean square norm of 1.
        directions: Combinations of columns that predict the commonest votes. A faulty source
            misleads the classifier along these.
        worth: How many answers it takes to give the errors half of their full variance.
        status: How the fit to the votes ended.
    """

    mean: Layer
    centre: Float[Array, " columns"]
    unit: Float[Array, " columns"]
    directions: Float[Array, "columns directions"]
    worth: Float[Array, ""]
    status: Status


@jit(static=("n_classes",))
def flat_prior(
    features: Features, n_classes: int, weights: Float[Array, " rows"] | None = None
) -> WeakPrior:
    """The prior without votes: every class equally likely, and scales taken from the pool."""
    weights = row_weights(weights, features.shape[0], features.dtype)
    centre = weights @ features / weights.sum()
    spread = _total_variance(features, centre, weights / weights.sum())
    rounding = (100 * jnp.finfo(centre.dtype).eps) ** 2 * (centre @ centre)
    unit = jnp.full_like(centre, jax.lax.rsqrt(jnp.where(spread > rounding, spread, 1)))
    zeros = jnp.zeros((len(centre), n_classes), centre.dtype)
    exact = dataclasses.replace(Status.start(), converged=jnp.array(True))
    return WeakPrior(Layer(zeros, zeros[0]), centre, unit, zeros[:, :0], zeros[0, 0], exact)


@jit
def start(
    features: Features,
    lesson: Lesson,
    *,
    ridge: Scalar = 1.0,
    tol: Scalar | None = None,
) -> WeakPrior:
    """The prior that votes give: a logistic regression on `lesson`, calibrated on held-out rows.

    The result does not depend on the origin or the overall scale of `features`. Pass it through
    `add_faults` before answers correct it.

    Args:
        features: The pool, dense or BCOO.
        lesson: From `make_lesson`.
        ridge: The penalty on the weights, for rows of unit mean square norm.
        tol: The relative step at which the fits stop; by default it follows from the dtype.
    """
    tol = default_tolerance(features.dtype) if tol is None else tol
    prior = flat_prior(features, len(lesson.class_prior), lesson.weights)

    def layer_of(draw: Layer) -> Layer:
        weights = prior.unit[:, None] * draw.weights * ridge**-0.5
        return Layer(weights, draw.bias - prior.centre @ weights)

    def logits_of(draw: Layer) -> PerClass:
        layer = layer_of(draw)
        return times(features, layer.weights) + layer.bias[None]

    def fit(state: tuple[Layer, PerClass], _: None) -> tuple[tuple[Layer, PerClass], tuple]:
        guess, targets = state
        base = _among_taught(jnp.zeros_like(targets), lesson)
        draw, status = find_mode(logits_of, base, targets, guess, tol)
        logits = logits_of(draw)
        factor = sharpness(lesson, logits + base)
        targets = masses(lesson, factor * logits + base)
        return (draw, targets), (status, factor, logit_spread(logits, lesson.weights))

    # The first fit leaves out the rows that judge it. The second learns from the first as well.
    trial = masses(lesson) * ~lesson.held_out[:, None]
    (draw, _), (status, factors, spreads) = jax.lax.scan(fit, (prior.mean, trial), length=2)
    mean = _calibrated(layer_of(draw), lesson, factors[0] * spreads[0] / spreads[1])
    return dataclasses.replace(prior, mean=mean, status=lane(status, 1))


@jit
def add_columns(
    prior: WeakPrior, columns: Features, weights: Float[Array, " rows"] | None = None
) -> WeakPrior:
    """The prior for features with `columns` appended, which answers may use but votes did not."""
    return _joined(prior, flat_prior(columns, len(prior.mean.bias), weights))


@jit
def add_logits(prior: WeakPrior, logits: PerClass, lesson: Lesson) -> WeakPrior:
    """The prior for features with another classifier's `logits` appended, which become its mean.

    The classifier should have been trained on `lesson`, without its held-out rows.
    """
    taught = lesson.taught.astype(logits.dtype)
    centring = jnp.diag(taught) - jnp.outer(taught, taught) / jnp.maximum(taught.sum(), 1)
    factor = sharpness(lesson, _among_taught(logits, lesson))
    zeros = jnp.zeros_like(taught)
    mean = _calibrated(Layer(centring, zeros), lesson, factor)
    return _joined(prior, WeakPrior(mean, zeros, zeros, centring[:, :0], prior.worth, prior.status))


@jit
def add_evidence(prior: WeakPrior, lesson: Lesson) -> tuple[WeakPrior, PerClass]:
    """The prior for the pool itself, and the columns to append: the evidence of each row's votes.

    One-class rules have taught the classifier much of what they know, so they count for half.
    Questions fall mostly where votes fail, so these columns get less freedom than the features.
    """
    extra = flat_prior(lesson.evidence, len(lesson.class_prior), lesson.weights)
    part = jnp.diag(jnp.full_like(lesson.class_prior, 1 - lesson.one_sided / 2))
    extra = dataclasses.replace(extra, mean=Layer(part, extra.mean.bias), unit=extra.unit / 3)
    return _joined(prior, extra), lesson.evidence


@jit
def match_shares(
    prior: WeakPrior,
    features: Features,
    class_prior: Float[Array, " classes"],
    weights: Float[Array, " rows"] | None = None,
) -> WeakPrior:
    """Move the intercepts until the pool's mean probabilities equal a known `class_prior`."""
    weights = row_weights(weights, features.shape[0], features.dtype)
    targets = weights[:, None] * class_prior[None] / weights.sum()
    # The likelihood counts as 10,000 rows against the unit prior, which makes that prior vanish.
    logits = prior.mean(features)
    shift, _ = find_mode(
        lambda z: jnp.broadcast_to(z[None], logits.shape),
        logits,
        1e4 * targets,
        jnp.zeros_like(prior.mean.bias),
        default_tolerance(logits.dtype),
    )
    return dataclasses.replace(prior, mean=Layer(prior.mean.weights, prior.mean.bias + shift))


def _total_variance(features: Features, centre: Array, shares: Array) -> Float[Array, ""]:
    if isinstance(features, BCOO):
        return shares[features.indices[:, 0]] @ features.data**2 - centre @ centre
    return shares @ jnp.sum((features - centre[None]) ** 2, axis=1)


def _among_taught(logits: PerClass, lesson: Lesson) -> PerClass:
    return jnp.where(lesson.taught[None], logits, RULED_OUT)


def logit_spread(logits: PerClass, weights: Float[Array, " rows"]) -> Float[Array, ""]:
    """How far the logits of a row lie apart, as a root mean square over rows."""
    return jnp.sqrt(jnp.average(logits.var(axis=1), weights=weights) + 1e-12)


def _calibrated(layer: Layer, lesson: Lesson, factor: Array) -> Layer:
    untaught = UNTAUGHT_LOGIT + lesson.class_prior
    bias = jnp.where(lesson.taught, factor * layer.bias + lesson.intercepts, untaught)
    return Layer(factor * layer.weights, bias)


def _joined(first: WeakPrior, second: WeakPrior) -> WeakPrior:
    return WeakPrior(
        Layer(
            jnp.concatenate([first.mean.weights, second.mean.weights]),
            first.mean.bias + second.mean.bias,
        ),
        jnp.concatenate([first.centre, second.centre]),
        jnp.concatenate([first.unit, second.unit]),
        jnp.pad(first.directions, ((0, len(second.unit)), (0, 0))),
        first.worth,
        first.status,
    )
