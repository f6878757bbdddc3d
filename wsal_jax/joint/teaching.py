"""What the votes can teach a classifier, and how far to believe what it learns from them."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from wsal_jax._core import jit, pytree, row_weights
from wsal_jax.joint.logistic import PerClass

HELD_OUT_SHARE = 0.2
_SHARPNESS_RANGE = (0.02, 10.0)
_SHARPNESS_STEPS = 40


@pytree
class Lesson:
    """Training targets made from a label model's probabilities.

    Attributes:
        claims: The part of each soft label that the votes account for, the rest being the class
            prior. A row whose votes say nothing has none.
        likelihoods: The probability of each row's votes given each class, up to a factor a row.
        class_prior: The soft label of a row about which nothing is known.
        one_sided: The share of votes that come from sources that only ever vote one class.
        weights: The row weights.
        held_out: The rows set aside to judge a classifier trained on the others.
    """

    claims: PerClass
    likelihoods: PerClass
    class_prior: Float[Array, " classes"]
    one_sided: Float[Array, ""]
    weights: Float[Array, " rows"]
    held_out: Bool[Array, " rows"]

    def take(self, rows: Any) -> "Lesson":
        """The lesson on some of the rows."""
        by_row = ("claims", "likelihoods", "weights", "held_out")
        return dataclasses.replace(self, **{name: getattr(self, name)[rows] for name in by_row})

    @property
    def taught(self) -> Bool[Array, " classes"]:
        """The classes that the votes say something about."""
        return self.weights @ self.claims > 0

    @property
    def intercepts(self) -> Float[Array, " classes"]:
        """What to add to the logits of a classifier that saw the classes evened out.

        How often one-class rules vote for a class says more about how many were written than about
        the class, so their class prior is not believed.
        """
        logs = jnp.log(self.class_prior + 1e-9)
        return (1 - self.one_sided) * (logs - logs.mean())

    @property
    def evidence(self) -> PerClass:
        """Centred log likelihoods, allowing that one row in a hundred has meaningless votes."""
        logs = jnp.log(self.likelihoods + 0.01 * self.likelihoods.max(axis=1, keepdims=True))
        return logs - logs.mean(axis=1, keepdims=True)


@jit
def make_lesson(
    key: PRNGKeyArray,
    soft_labels: PerClass,
    class_prior: Float[Array, " classes"],
    votes: Int[Array, "rows sources"] | None = None,
    weights: Float[Array, " rows"] | None = None,
) -> Lesson:
    """Take from each soft label as much of the label model's `class_prior` as it holds."""
    if soft_labels.shape[1:] != class_prior.shape:
        raise ValueError(
            f"soft labels of shape {soft_labels.shape} need a class prior with one entry for each "
            f"column; got shape {class_prior.shape}"
        )
    weights = row_weights(weights, len(soft_labels), soft_labels.dtype)
    likelihoods = (soft_labels + 1e-9) / (class_prior[None] + 1e-9)
    claims = _excess(likelihoods) * class_prior[None]
    # Rounding leaves crumbs on silent rows, which evening out would blow up.
    claims = jnp.where(claims > 1e-5, claims, 0)
    one_sided = _one_sided_share(votes, weights)
    held_out = jax.random.uniform(key, weights.shape, jnp.float32) < HELD_OUT_SHARE
    return Lesson(claims, likelihoods, class_prior, one_sided, weights, held_out)


@jit
def masses(lesson: Lesson, logits: PerClass | None = None) -> PerClass:
    """Each row's training weight on each class, with the same total for every class.

    Given a classifier's `logits`, what the votes leave open goes to the classes that it favours.
    This carries the rules' lesson to the rows on which they are silent.
    """
    claims = lesson.claims
    if logits is not None:
        guesses = _excess(jax.nn.softmax(2 * logits)) * lesson.taught[None]
        claims += lesson.one_sided * (1 - claims.sum(axis=1, keepdims=True)) * guesses
    weighted = lesson.weights[:, None] * claims
    evened = weighted / (weighted.sum(axis=0, keepdims=True) + 1)
    return evened * weighted.sum() / jnp.maximum(evened.sum(), 1e-9)


def sharpness(lesson: Lesson, logits: PerClass) -> Float[Array, ""]:
    """The factor on `logits` that suits the held-out rows: near 0 if they predict no vote.

    Sources that vote several classes are taken to err at random, so a classifier may be surer than
    they are: it is scored by the likelihood of their votes. One-class rules err in ways that the
    features show, and a classifier that copies them should be no surer than its targets.
    """
    targets, judges = masses(lesson) * lesson.held_out[:, None], lesson.weights * lesson.held_out
    lags = logits - logits.max(axis=1, keepdims=True)
    claimed, fit = targets.sum(axis=1), jnp.vdot(targets, lags)
    # With rows along the last axis, one vectorised exponential serves all three sums over classes.
    lags, likelihoods = jax.lax.optimization_barrier((lags.T, lesson.likelihoods.T))
    prior_odds = jnp.exp(lesson.intercepts)

    def loss(factor: Array) -> Array:
        odds = jnp.exp(factor * lags)
        explained = judges @ jnp.log(prior_odds @ (odds * likelihoods) / (prior_odds @ odds))
        of_targets = claimed @ jnp.log(jnp.ones_like(prior_odds) @ odds) - factor * fit
        return lesson.one_sided * of_targets - (1 - lesson.one_sided) * explained

    factors = jnp.geomspace(*_SHARPNESS_RANGE, _SHARPNESS_STEPS, dtype=logits.dtype)
    return jax.nn.softmax(-jax.lax.map(loss, factors)) @ factors


def _excess(values: PerClass) -> PerClass:
    return values - values.min(axis=1, keepdims=True)


def _one_sided_share(
    votes: Int[Array, "rows sources"] | None, weights: Float[Array, " rows"]
) -> Float[Array, ""]:
    if votes is None:
        return jnp.zeros((), weights.dtype)
    cast = (votes >= 0) & (weights[:, None] > 0)
    highest = jnp.max(votes, axis=0, where=cast, initial=0)
    counts = weights @ cast
    return counts @ jnp.all(~cast | (votes == highest[None]), axis=0) / (counts.sum() + 1e-9)
