"""Fits from random starting points, side by side."""

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from wsal_jax._core import argmax, jit, lane
from wsal_jax.label_models.fitting import as_method, converge, correct, e_step, estimate, finalize
from wsal_jax.label_models.method import Fit, Method, coin_weight
from wsal_jax.label_models.stated import Stated
from wsal_jax.label_models.tables import Tables, clamp_gold, log_joint
from wsal_jax.label_models.votes import AnyVotes, VoteBatch, float_type


def fit_restarts(
    key: PRNGKeyArray,
    method: Method | str,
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
    given = as_method(method), votes, weights, gold, Stated(class_prior, trust, groups)
    return _fit_restarts(key, *given, n_classes, n_restarts, differentiable)


@jit(static=("n_classes", "n_restarts", "differentiable"))
def _fit_restarts(
    key: PRNGKeyArray,
    method: Method,
    votes: AnyVotes,
    weights: Array | None,
    gold: Array | None,
    stated: Stated,
    n_classes: int,
    n_restarts: int,
    differentiable: bool,
) -> tuple[Fit, Array]:
    dtype = float_type(method, votes, weights, stated.class_prior, stated.trust)
    batch = VoteBatch.of(votes, n_classes, weights, gold, dtype)
    setup = estimate(method, batch, stated, differentiable).setup  # that of the last stage
    assert setup.start is not None
    log_prior = jnp.log(setup.start.class_shares)

    def restart(accuracy: Array) -> tuple[Fit, Array]:
        weight = jnp.repeat(coin_weight(accuracy, n_classes)[:, None], n_classes, axis=1)
        start = e_step(method, Tables.of(log_prior, weight), batch)
        result = finalize(method, *converge(method, batch, setup, start, differentiable))
        joint = log_joint(result.tables, votes)
        allowed = clamp_gold(jnp.ones_like(joint), gold) > 0
        likelihood = jax.nn.logsumexp(joint, axis=1, where=allowed) @ batch.weights
        return result, jnp.where(result.status.diverged, jnp.nan, likelihood)

    fits, likelihoods = jax.vmap(restart)(
        random_accuracies(key, (n_restarts, votes.shape[1]), n_classes, dtype)
    )
    best = best_oriented(likelihoods, fits.accuracy.mean(axis=1) > 1 / n_classes)
    chosen = lane(fits, best)
    chosen = chosen if gold is None else correct(method, chosen, batch, batch)
    return chosen, likelihoods / batch.weights.sum()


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
