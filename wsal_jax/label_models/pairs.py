"""How often each two sources vote together, and how often they agree."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from wsal_jax._core import pytree
from wsal_jax.label_models.blocks import block_rows, sum_blocks
from wsal_jax.label_models.votes import AnyVotes, VoteBatch, VoteList

Square = Float[Array, "paired paired"]

MAX_PAIR_CLASSES = 32  # a power of two
_BLOCK_ROWS = 4096


@pytree
class Pairs:
    """Shares of all rows. Classes are taken modulo MAX_PAIR_CLASSES, which bounds the cost.

    Attributes:
        votes: On which a source votes each class.
        both: On which two sources both vote.
        agree: On which they vote the same class.
    """

    votes: Float[Array, "sources classes"]
    both: Float[Array, "sources sources"]
    agree: Float[Array, "sources sources"]

    @property
    def coverage(self) -> Float[Array, " sources"]:
        return self.votes.sum(axis=1)

    @property
    def beside(self) -> Float[Array, "sources sources"]:
        """p(j votes | i votes) at [i, j]."""
        return self.both / (self.coverage[:, None] + 1e-12)

    @property
    def kappa(self) -> Float[Array, "sources sources"]:
        """Cohen's kappa, with abstaining as one more class."""
        norms = jnp.diag(self.agree) + self.coverage
        norms = (norms[:, None] + norms[None]) / 2
        by_chance = norms - self.votes @ self.votes.T - outer(self.coverage)
        return 1 - (norms - self.agree - self.both + 1e-12) / (jnp.maximum(by_chance, 0) + 1e-12)

    @property
    def correlation(self) -> Float[Array, "sources sources"]:
        """That of votes as centred one-hot vectors: for two classes, of -1, 0 and +1."""
        agree = self.agree - self.votes @ self.votes.T
        covariance = agree - (self.both - outer(self.coverage)) / self.votes.shape[1]
        return covariance / outer(jnp.sqrt(jnp.maximum(jnp.diag(covariance), 1e-9)))

    def among(self, kept: Bool[Array, " sources"]) -> "Pairs":
        """The pairs as if the other sources never voted."""
        both_kept = kept[:, None] & kept[None]
        return Pairs(self.votes * kept[:, None], self.both * both_kept, self.agree * both_kept)


def outer(values: Array) -> Array:
    return values[:, None] * values[None]


def squared_skills(product: Square, weights: Square, counted: Array) -> tuple[Array, Array]:
    """The numerator and denominator of s^2, if `product[i, j]` is s[i] s[j].

    It is the least-squares solution of s[i]^2 product[j, l] = product[i, j] product[i, l] over all
    triplets, each weighted by its three pairs' `weights` and by how much j and l are `counted`.
    """
    signal, partners = weights * product, weights * counted[None]
    above = ((partners * product) @ signal * partners * product).sum(axis=1)
    return above, (partners @ (signal * product) * partners).sum(axis=1)


def count_pairs(batch: VoteBatch, chosen: Int[Array, " chosen"]) -> Pairs:
    """The pairs among the `chosen` sources, which must be in increasing order."""
    shares = batch.weights / jnp.maximum(batch.weights.sum(), 1e-12)
    count, votes = partial(_count, n_classes=batch.n_classes), _of_sources(batch.votes, chosen)
    size = max(block_rows(votes, batch.n_classes), _BLOCK_ROWS)
    return sum_blocks(count, votes, shares, size=size, n_rows=batch.n_rows)


def _count(votes: AnyVotes, shares: Float[Array, " rows"], n_classes: int) -> Pairs:
    roots = jnp.where(shares > 0, jnp.sqrt(jnp.where(shares > 0, shares, 1)), 0)

    def add_classes(sums: tuple[Array, Array], labels: Array) -> tuple[tuple[Array, Array], Array]:
        marks = jnp.stack([_marks(votes, label, roots) for label in labels])
        stacked = marks.reshape(-1, votes.shape[1])
        return (sums[0] + sum(marks), sums[1] + stacked.T @ stacked), roots @ marks

    voted, agree = (jnp.zeros((n, votes.shape[1]), roots.dtype) for n in votes.shape[:2])
    labels = jnp.arange(min(n_classes, MAX_PAIR_CLASSES), dtype=jnp.int8)
    # With few rows, one product for all classes is quicker than one for each.
    turns = labels[None] if len(labels) * len(roots) <= _BLOCK_ROWS else labels[:, None]
    (voted, agree), cast = jax.lax.scan(add_classes, (voted, agree), turns)
    return Pairs(cast.reshape(len(labels), -1).T, voted.T @ voted, agree)


def _of_sources(votes: AnyVotes, chosen: Int[Array, " chosen"]) -> Array | VoteList:
    if len(chosen) == votes.shape[1]:
        return votes
    if not isinstance(votes, VoteList):
        return votes[:, chosen]
    column = jnp.full(votes.shape[1], -1).at[chosen].set(jnp.arange(len(chosen)))[votes.sources]
    mass, shape = jnp.where(column >= 0, votes.mass, 0), (votes.shape[0], len(chosen))
    return replace(votes, sources=jnp.maximum(column, 0), mass=mass, shape=shape)


def _marks(votes: AnyVotes, label: Array, scale: Array) -> Float[Array, "rows sources"]:
    """Each vote's mass on `label`, modulo MAX_PAIR_CLASSES, times its row's scale."""
    last = MAX_PAIR_CLASSES - 1
    if isinstance(votes, VoteList):
        mass = votes.mass.astype(scale.dtype) * scale[votes.rows] * (votes.labels & last == label)
        cells = votes.rows * votes.shape[1] + votes.sources
        return jnp.zeros(votes.shape, mass.dtype).ravel().at[cells].add(mass).reshape(votes.shape)
    if votes.ndim == 3:
        is_counted = jnp.arange(votes.shape[2]) & last == label
        return votes.astype(scale.dtype) @ is_counted * scale[:, None]
    return jnp.where((votes >= 0) & (votes & last == label), scale[:, None], 0)
