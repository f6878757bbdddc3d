"""Which rows to ask about. A strategy screens the pool, then fills a batch from the shortlist."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import entr
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from wsal_jax._core import argmax, jit
from wsal_jax.joint.logistic import PerClass
from wsal_jax.joint.posterior import curvature

PerRow = Float[Array, " rows"]
Covariance = Float[Array, "rows rows"]


class Strategy(NamedTuple):
    """Two pure functions, each giving every row a score. Higher is better.

    Attributes:
        screen: Maps `(key, probabilities)` of the whole pool to the scores that choose a shortlist.
        score: Maps `(probabilities, covariance)` of the shortlist to the scores that choose one
            row. It is called again after each pick, on the covariance given that pick, which makes
            batches diverse. If None, the batch is the top of the shortlist.
    """

    screen: Callable[[PRNGKeyArray, PerClass], PerRow]
    score: Callable[[PerClass, Covariance], PerRow] | None = None


def _closeness(probabilities: PerClass) -> PerRow:
    """1 where the two likeliest classes tie, and 0 where one class is certain."""
    best = jnp.argmax(probabilities, axis=1)
    others = jnp.arange(probabilities.shape[1])[None] != best[:, None]
    # Summing the other classes keeps the digits that 1 - max would lose.
    rest = jnp.sum(probabilities, axis=1, where=others)
    return rest + jnp.max(probabilities, axis=1, where=others, initial=0)


def _noise(key: PRNGKeyArray, probabilities: PerClass) -> PerRow:
    return jax.random.gumbel(key, probabilities.shape[:1], probabilities.dtype)


def _margin(key: PRNGKeyArray, probabilities: PerClass) -> PerRow:
    return _closeness(probabilities) * (1 + 1e-6 * _noise(key, probabilities))


def _entropy(key: PRNGKeyArray, probabilities: PerClass) -> PerRow:
    return entr(probabilities).sum(axis=1) * (1 + 1e-6 * _noise(key, probabilities))


def _close_calls(key: PRNGKeyArray, probabilities: PerClass) -> PerRow:
    """Sample by a high power of closeness: in a large pool the very closest are all alike."""
    return 6 * jnp.log(_closeness(probabilities) + 1e-12) + _noise(key, probabilities)


def _information(probabilities: PerClass, covariance: Covariance) -> PerRow:
    return jnp.log1p(curvature(probabilities) * jnp.diag(covariance)) / 2


def _variance_reduction(probabilities: PerClass, covariance: Covariance) -> PerRow:
    removed = covariance**2 @ _closeness(probabilities)
    return removed / (jnp.diag(covariance) + 1 / curvature(probabilities))


STRATEGIES = {
    "variance_reduction": Strategy(_close_calls, _variance_reduction),
    "information": Strategy(_close_calls, _information),
    "margin": Strategy(_margin),
    "entropy": Strategy(_entropy),
    "random": Strategy(_noise),
}
"""The built-in strategies by name. Ties, as before any label, are broken at random."""

DEFAULT_STRATEGY = STRATEGIES["variance_reduction"]
SHORTLIST = 384


@jit(static=("size", "strategy"))
def shortlist(
    key: PRNGKeyArray,
    probabilities: PerClass,
    available: Bool[Array, " rows"],
    size: int = SHORTLIST,
    *,
    strategy: Strategy = DEFAULT_STRATEGY,
) -> Int[Array, " size"]:
    """The positions of the `size` rows that screen best, in order. Unavailable rows come last."""
    scores = strategy.screen(key, probabilities)
    lowest = jnp.finfo(scores.dtype).min
    scores = jnp.where(available, jnp.nan_to_num(scores, nan=lowest), -jnp.inf)
    return jax.lax.top_k(scores, size)[1]


@jit(static=("n", "strategy"))
def pick_batch(
    probabilities: PerClass,
    covariance: Covariance,
    available: Bool[Array, " rows"],
    n: int,
    *,
    strategy: Strategy = DEFAULT_STRATEGY,
) -> Int[Array, " n"]:
    """`n` places in a shortlist, each chosen as if the earlier ones had been answered.

    Once no available row is left, the places are -1.
    """
    noise, places = 1 / curvature(probabilities), jnp.arange(len(available), dtype=jnp.int32)
    covariance = jnp.where(available[:, None] & available[None], covariance, 0)

    def pick(state: tuple[Covariance, Array], _: None) -> tuple[tuple[Covariance, Array], Array]:
        covariance, left = state
        scores = -places if strategy.score is None else strategy.score(probabilities, covariance)
        best = argmax(jnp.where(left, scores, -jnp.inf))
        best = jnp.where(left[best], best, jnp.argmax(left))
        shared = covariance[best]
        covariance -= jnp.outer(shared, shared) / (shared[best] + noise[best])
        return (covariance, left & (places != best)), jnp.where(left[best], places[best], -1)

    return jax.lax.scan(pick, (covariance, available), length=n)[1]


@jit
def reducible_share(probabilities: PerClass, variances: PerRow) -> Float[Array, ""]:
    """The share of the expected error between each row's two likeliest classes that is ignorance.

    The rest would remain even if the logits were known.
    """
    first, second = jax.lax.top_k(jnp.log(probabilities + 1e-30), 2)[0].T
    normal = jax.scipy.special.ndtri((jnp.arange(64, dtype=variances.dtype) + 0.5) / 64)
    leads = (first - second)[:, None] + jnp.outer(jnp.sqrt(2 * jnp.maximum(variances, 0)), normal)
    return 1 - jax.nn.sigmoid(-jnp.abs(leads)).sum() / (jax.nn.sigmoid(-leads).sum() + 1e-30)
