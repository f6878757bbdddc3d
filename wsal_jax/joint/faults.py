"""How the sources may have misled the classifier that they taught."""

import dataclasses

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from wsal_jax._core import Scalar, jit, lapack
from wsal_jax.joint.logistic import Features, default_tolerance, solve_positive, times
from wsal_jax.joint.prior import WeakPrior, logit_spread
from wsal_jax.joint.teaching import Lesson

MAX_DIRECTIONS = 32
Cues = Float[Array, "rows cues"]


@jit
def add_faults(
    prior: WeakPrior,
    features: Features,
    lesson: Lesson,
    votes: Int[Array, "rows sources"],
    *,
    tol: Scalar | None = None,
) -> WeakPrior:
    """The prior with its `directions` and its `worth` learned from the votes.

    A source misleads a classifier only as far as the features predict its votes. If they predict
    no more than the logits do, its errors are noise that training has averaged out, and it takes
    many answers to improve on the start. Logits near zero are worth nothing either way.
    """
    tol = default_tolerance(features.dtype) if tol is None else tol
    weights, logits = lesson.weights, prior.mean(features)
    cues = _centred(_commonest_votes(votes, lesson), weights)
    slopes = _regress(prior, features, cues, weights * ~lesson.held_out, tol)
    predicted = features @ slopes - (prior.centre @ slopes)[None]
    variance = jnp.average(jnp.sum(predicted**2, axis=1), weights=weights)
    logits = _centred(logits, weights)
    decided = jnp.minimum(2 * logit_spread(logits, weights), 1)
    systematic = _share_beyond(logits, predicted, cues, lesson)
    return dataclasses.replace(
        prior,
        directions=decided * slopes * jax.lax.rsqrt(variance + 1e-6),
        worth=decided**2 * 4 / (systematic + 0.01),
    )


def _centred(values: Array, weights: Array) -> Array:
    return values - jnp.average(values, axis=0, weights=weights)[None]


def _commonest_votes(votes: Int[Array, "rows sources"], lesson: Lesson) -> Cues:
    """Indicators of the (source, class) pairs that occur most."""
    n_classes, weights = len(lesson.class_prior), lesson.weights
    counts = jax.lax.map(lambda label: weights @ (votes == label), jnp.arange(n_classes))
    pairs = jax.lax.top_k(counts.ravel(), min(MAX_DIRECTIONS, counts.size))[1]
    labels, sources = jnp.divmod(pairs, votes.shape[1])
    return (votes[:, sources] == labels[None]).astype(weights.dtype)


def _regress(
    prior: WeakPrior, features: Features, cues: Cues, weights: Array, tol: Scalar
) -> Array:
    """The ridge coefficients of `cues`."""

    def predict(draw: Array) -> Cues:
        coefficients = prior.unit[:, None] * draw
        return times(features, coefficients) - (prior.centre @ coefficients)[None]

    def correlate(values: Cues) -> Array:
        return jax.linear_transpose(predict, zeros)(weights[:, None] * values)[0]

    zeros = jnp.zeros((len(prior.unit), cues.shape[1]), cues.dtype)
    draw = solve_positive(lambda z: z + correlate(predict(z)), correlate(cues), tol)
    return prior.unit[:, None] * draw


def _share_beyond(logits: Array, predicted: Cues, cues: Cues, lesson: Lesson) -> Float[Array, ""]:
    """On held-out rows, how much of what `logits` leave of the cues is still `predicted`."""
    weighted = logits.T * lesson.weights[None] / lesson.weights.sum()
    gram = weighted @ logits
    # The logits of a row sum to a constant, so their Gram matrix is singular.
    ridge = (1e-3 * jnp.trace(gram) + 1e-9) * jnp.eye(len(gram), dtype=gram.dtype)
    explained = logits @ lapack.solve(gram + ridge, weighted @ predicted)
    left = cues - explained
    judged = (lesson.weights * lesson.held_out)[:, None] * left
    return jnp.maximum(jnp.vdot(judged, predicted - explained), 0) / (jnp.vdot(judged, left) + 1e-9)
