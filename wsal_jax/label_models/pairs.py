"""How often each two sources vote together, and how often they agree."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from wsal_jax._core import pytree
from wsal_jax.label_models.ballots import FEW_CLASSES, AnyVotes, Ballots, VoteList
from wsal_jax.label_models.blocks import sum_blocks

_BLOCK_ROWS = 4096


@pytree
class Pairs:
    """Shares of all rows. Classes are taken modulo FEW_CLASSES, which bounds the cost.

    Attributes:
        votes: On which a source votes each class.
        both: On which two sources both vote.
        agree: On which they vote the same class.
    """

    votes: Float[Array, "sources classes"]
    both: Float[Array, "sources sources"]
    agree: Float[Array, "sources sources"]

    def among(self, kept: Bool[Array, " sources"]) -> "Pairs":
        """The pairs as if the other sources never voted."""
        both_kept = kept[:, None] & kept[None]
        return Pairs(self.votes * kept[:, None], self.both * both_kept, self.agree * both_kept)


def count_pairs(ballots: Ballots, chosen: Int[Array, " chosen"]) -> Pairs:
    """The pairs among the `chosen` sources, which must be in increasing order."""
    shares = ballots.weights / jnp.maximum(ballots.weights.sum(), 1e-12)
    count, votes = partial(_count, n_classes=ballots.n_classes), _of_sources(ballots.votes, chosen)
    return sum_blocks(count, votes, shares, size=_BLOCK_ROWS, n_rows=ballots.n_rows)


def _count(votes: AnyVotes, shares: Float[Array, " rows"], n_classes: int) -> Pairs:
    roots = jnp.where(shares > 0, jnp.sqrt(jnp.where(shares > 0, shares, 1)), 0)

    def add_classes(sums: tuple[Array, Array], labels: Array) -> tuple[tuple[Array, Array], Array]:
        marks = jnp.stack([_marks(votes, label, roots) for label in labels])
        stacked = marks.reshape(-1, votes.shape[1])
        return (sums[0] + sum(marks), sums[1] + stacked.T @ stacked), roots @ marks

    voted, agree = (jnp.zeros((n, votes.shape[1]), roots.dtype) for n in votes.shape[:2])
    labels = jnp.arange(min(n_classes, FEW_CLASSES), dtype=jnp.int8)
    # With few rows, one product for all classes is quicker than one for each.
    turns = labels[None] if len(labels) * len(roots) <= _BLOCK_ROWS else labels[:, None]
    (voted, agree), cast = jax.lax.scan(add_classes, (voted, agree), turns)
    return Pairs(cast.reshape(len(labels), -1).T, voted.T @ voted, agree)


def _of_sources(votes: AnyVotes, chosen: Int[Array, " chosen"]) -> AnyVotes:
    if len(chosen) == votes.shape[1]:
        return votes
    if not isinstance(votes, VoteList):
        return votes[:, chosen]
    column = jnp.full(votes.shape[1], -1).at[chosen].set(jnp.arange(len(chosen)))[votes.sources]
    mass, shape = jnp.where(column >= 0, votes.mass, 0), (votes.shape[0], len(chosen))
    return replace(votes, sources=jnp.maximum(column, 0), mass=mass, shape=shape)


def _marks(votes: AnyVotes, label: Array, scale: Array) -> Float[Array, "rows sources"]:
    """Each vote's mass on `label`, modulo FEW_CLASSES, times its row's scale."""
    last = FEW_CLASSES - 1
    if isinstance(votes, VoteList):
        mass = votes.mass.astype(scale.dtype) * scale[votes.rows] * (votes.labels & last == label)
        cells = votes.rows * votes.shape[1] + votes.sources
        return jnp.zeros(votes.shape, mass.dtype).ravel().at[cells].add(mass).reshape(votes.shape)
    if votes.ndim == 3:
        is_counted = jnp.arange(votes.shape[2]) & last == label
        return votes.astype(scale.dtype) @ is_counted * scale[:, None]
    return jnp.where((votes >= 0) & (votes & last == label), scale[:, None], 0)
