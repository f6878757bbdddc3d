"""The rows whose true labels would improve a label model most."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from wsal_jax._core import argmax, jit
from wsal_jax.label_models.method import Fit
from wsal_jax.label_models.tables import posterior
from wsal_jax.label_models.votes import AnyVotes, VoteBatch, add_up, count


@jit(static=("size",))
def ask(
    fit: Fit,
    votes: AnyVotes,
    size: int,
    *,
    weights: Float[Array, " rows"] | None = None,
    gold: Int[Array, " rows"] | None = None,
    n: int | Int[Array, ""] | None = None,
) -> Int[Array, " size"]:
    """The positions of the rows to label next, best first, with -1 once none is left.

    True labels correct the weight of each (source, class voted) and the class prior. Each pick
    most reduces the variance of all rows' probabilities, if those corrections are independent
    and normal: a greedy V-optimal design, under Laplace's approximation.

    Args:
        fit: The result of `fit`.
        votes: The votes on the rows to choose from.
        size: The length of the result.
        weights: How many times each row counts. A row of weight 0 is never picked.
        gold: True labels, with -1 where unknown. A row that has one is never picked.
        n: The number of picks, if fewer than `size`. A new value compiles nothing.
    """
    n_classes = len(fit.tables.log_prior)
    weights = VoteBatch.of(votes, n_classes, weights, gold, fit.accuracy.dtype).weights
    is_known = jnp.zeros_like(weights, bool) if gold is None else jnp.asarray(gold) >= 0
    curvature = (1 - (posterior(fit.tables, votes) ** 2).sum(axis=1)) / 2 + 1e-6

    def by_correction(values: Array) -> tuple[Array, Array]:
        """Sums over the rows that each weight bears on, and over all rows for the prior."""
        return count(votes, values[:, None], n_classes)[:, :, 0], values.sum()

    def by_row(cells: Array, prior: Array) -> Array:
        return add_up(votes, cells[:, :, None])[:, 0] + prior

    cost = by_correction(weights * curvature)
    cast = fit.setup.share @ fit.counts.votes.sum(axis=1)
    crowding = jnp.maximum(cast / fit.counts.classes.sum(), 1)
    prior_variance = fit.setup.share[:, None] / crowding, jnp.full_like(crowding, 0.1)

    def pick(turn: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        picks, is_known = state
        seen = by_correction(curvature * is_known * (weights > 0))
        variance = [v / (1 + v * s) for v, s in zip(prior_variance, seen, strict=True)]
        gain = by_row(*(c * v**2 for c, v in zip(cost, variance, strict=True)))
        gain *= curvature / (1 + curvature * by_row(*variance))
        is_open = ~is_known & (weights > 0)
        best = argmax(jnp.where(is_open, gain, -1))
        return picks.at[turn].set(jnp.where(is_open[best], best, -1)), is_known.at[best].set(True)

    start = jnp.full(size, -1, int), is_known
    return jax.lax.fori_loop(0, size if n is None else n, pick, start)[0]
