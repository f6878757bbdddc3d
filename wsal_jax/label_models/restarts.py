"""Fits from random starting points, side by side."""

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from wsal_jax._core import argmax, jit, lane
from wsal_jax.label_models.ballots import AnyVotes, Ballots, float_type
from wsal_jax.label_models.fitting import Fit, begin, conclude, expect, refine
from wsal_jax.label_models.method import Method, coin_weight
from wsal_jax.label_models.tables import Tables, log_joint, pin


@jit(static=("n_classes", "n_restarts", "differentiable"))
def fit_restarts(
    key: PRNGKeyArray,
    method: Method,
    votes: AnyVotes,
    n_classes: int,
    *,
    n_restarts: int = 8,
    weights: Float[Array, " rows"] | None = None,
    gold: Int[Array, " rows"] | None = None,
    class_prior: Float[Array, " classes"] | None = None,
    trust: Float[Array, " sources"] | None = None,
    groups: Int[Array, " sources"] | None = None,
    differentiable: bool = False,
) -> tuple[Fit, Float[Array, " restarts"]]:
    """As `fit`, from random accuracies: the best oriented fit, and each one's mean log-likelihood.

    A restart that diverged has likelihood NaN and is never chosen.
    """
    dtype = float_type(method, votes, weights, class_prior, trust)
    ballots = Ballots.of(votes, n_classes, weights, gold, dtype)
    setup, counts = begin(method, ballots, class_prior, trust, groups)

    def restart(accuracy: Array) -> tuple[Fit, Array]:
        weight = jnp.repeat(coin_weight(accuracy, n_classes)[:, None], n_classes, axis=1)
        start = expect(method, Tables.of(jnp.log(counts.class_shares), weight), ballots)
        result = conclude(method, *refine(method, ballots, setup, start, differentiable))
        joint = log_joint(result.tables, votes)
        allowed = pin(jnp.ones_like(joint), gold) > 0
        likelihood = jax.nn.logsumexp(joint, axis=1, where=allowed) @ ballots.weights
        return result, jnp.where(result.status.diverged, jnp.nan, likelihood)

    fits, likelihoods = jax.vmap(restart)(
        random_accuracies(key, (n_restarts, votes.shape[1]), n_classes, dtype)
    )
    best = best_oriented(likelihoods, fits.accuracy.mean(axis=1) > 1 / n_classes)
    return lane(fits, best), likelihoods / ballots.weights.sum()


def random_accuracies(
    key: PRNGKeyArray, shape: tuple[int, ...], n_classes: int, dtype: DTypeLike
) -> Array:
    """Starting points: most sources beat chance, and some do not."""
    return jax.random.uniform(key, shape, dtype, 0.8 / n_classes, 0.95)


def best_oriented(scores: Float[Array, " n"], is_oriented: Bool[Array, " n"]) -> Int[Array, ""]:
    """The best finite score among the fits whose sources beat chance, if there is one.

    Swapping the classes afterwards would be wrong: with an uneven prior it is no symmetry.
    """
    is_oriented &= jnp.isfinite(scores)
    return argmax(jnp.where(is_oriented | ~is_oriented.any(), scores, jnp.nan))
