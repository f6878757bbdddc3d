"""Votes as a linear map between rows and (source, class) cells, for a matrix or a list of votes."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from wsal_jax._core import pytree, row_weights, static
from wsal_jax._core.compat import keep_layout
from wsal_jax.label_models.blocks import block_rows, map_blocks, sum_blocks

FEW_CLASSES = 16  # up to which a matrix of indicators is quicker than a list


@pytree
class VoteList:
    """Votes as a list, at a cost that follows their number. A `mass` of 0 marks padding.

    A hard vote is one entry of mass 1; a soft or set vote is several in a run, whose masses sum
    to 1. `is_soft=False` promises that there is none, which saves work.
    """

    rows: Int[Array, " entries"]
    sources: Int[Array, " entries"]
    labels: Int[Array, " entries"]
    mass: Float[Array, " entries"] | Bool[Array, " entries"]
    shape: tuple[int, int] = static()
    is_soft: bool = static(default=True)


type AnyVotes = Int[Array, "rows sources"] | Float[Array, "rows sources classes"] | VoteList
"""Class codes with -1 to abstain, soft votes with all zeros to abstain, or a list."""


@pytree
class VoteBatch:
    """The rows of a fit: their votes, weights and true labels (-1 where unknown).

    `n_rows`, if given, counts the rows before the padding, so that a CPU can skip the rest. Leave
    it out for sharded rows, or to differentiate.
    """

    votes: AnyVotes
    weights: Float[Array, " rows"]
    gold: Int[Array, " rows"] | None
    n_classes: int = static()
    n_rows: Any = None

    @staticmethod
    def of(votes: AnyVotes, n_classes: int, weights: Any, gold: Any, dtype: Any) -> "VoteBatch":
        check_votes(votes, n_classes)
        n_rows = votes.shape[0]
        if gold is not None and gold.shape != (n_rows,):
            raise ValueError(f"gold needs shape ({n_rows},), one for each row; got {gold.shape}")
        return VoteBatch(votes, row_weights(weights, n_rows, dtype), gold, n_classes)


def check_votes(votes: AnyVotes, n_classes: int, n_sources: int | None = None) -> None:
    """Check all that can be checked without looking at values."""
    if n_classes < 2:
        raise ValueError(f"a label model needs two classes or more; got {n_classes}")
    is_hard = isinstance(votes, VoteList) or jnp.issubdtype(votes.dtype, jnp.signedinteger)
    if len(votes.shape) != 2 + (not is_hard) or votes.shape[2:] not in [(), (n_classes,)]:
        raise ValueError(
            "votes must be signed integers of shape (rows, sources), floats of shape "
            f"(rows, sources, {n_classes}) or a VoteList; got shape {votes.shape}"
        )
    if n_sources not in (None, votes.shape[1]):
        raise ValueError(f"the votes have {votes.shape[1]} sources; the model has {n_sources}")


def float_type(*trees: Any) -> Any:
    """The dtype of the floating-point arrays among `trees`, or else JAX's default."""
    return jnp.result_type(float, *jax.tree.leaves(trees))


def add_up(votes: AnyVotes, table: Float[Array, "sources classes ..."]) -> Float[Array, "rows n"]:
    """Each row's sum of `table[source, class]` over its votes.

    A table without a last axis is diagonal: a vote adds only to the column of its own class.
    """
    n_classes = table.shape[1]
    return map_blocks(
        partial(add_up_at_once, table=table), votes, size=block_rows(votes, n_classes)
    )


def add_up_at_once(votes: AnyVotes, table: Array) -> Float[Array, "rows n"]:
    """`add_up` without blocks, so that JAX can transpose it."""
    n_classes = table.shape[1]
    votes = _cheapest(votes, n_classes)
    if isinstance(votes, VoteList):
        mass, cells = votes.mass.astype(table.dtype), table[votes.sources, votes.labels]
        sums = jnp.zeros((votes.shape[0], table.shape[-1]), table.dtype)
        if table.ndim == 2:
            return sums.at[votes.rows, votes.labels].add(mass * cells)
        return sums.at[votes.rows].add(mass[:, None] * cells)
    flat = full_table(table).swapaxes(0, 1).reshape(-1, table.shape[-1])
    return keep_layout(flat.T @ _indicators(votes, n_classes, table.dtype)).T


def count(
    votes: AnyVotes, values: Float[Array, "rows n"], n_classes: int
) -> Float[Array, "sources classes n"]:
    """Each cell's sum of `values` over the rows that hold its vote: the transpose of `add_up`."""
    size = block_rows(votes, n_classes)
    return sum_blocks(partial(_count, n_classes=n_classes), votes, values, size=size)


def _count(votes: AnyVotes, values: Array, n_classes: int) -> Float[Array, "sources classes n"]:
    votes, shape = _cheapest(votes, n_classes), (votes.shape[1], n_classes, values.shape[1])
    if isinstance(votes, VoteList):
        added = votes.mass.astype(values.dtype)[:, None] * values[votes.rows]
        return jnp.zeros(shape, values.dtype).at[votes.sources, votes.labels].add(added)
    marks = _indicators(votes, n_classes, values.dtype)
    return (keep_layout(values.T) @ marks.T).reshape(shape[::-1]).T


def count_own(
    votes: AnyVotes, values: Float[Array, "rows classes"]
) -> Float[Array, "sources classes"]:
    """The diagonal of `count`, without the rest."""
    n_classes = values.shape[1]
    votes = _cheapest(votes, n_classes)
    if not isinstance(votes, VoteList):
        return diagonal(count(votes, values, n_classes))
    added = votes.mass.astype(values.dtype) * values[votes.rows, votes.labels]
    sums = jnp.zeros((votes.shape[1], n_classes), values.dtype)
    return sums.at[votes.sources, votes.labels].add(added)


def is_soft(votes: AnyVotes) -> bool:
    return votes.is_soft if isinstance(votes, VoteList) else votes.ndim == 3


def favourites(votes: AnyVotes) -> AnyVotes:
    """Each soft vote as a vote for its likeliest class, or split among those that tie."""
    if not is_soft(votes):
        return votes
    if not isinstance(votes, VoteList):
        best = ((votes > 0) & (votes == votes.max(axis=2, keepdims=True))).astype(votes.dtype)
        return best / jnp.maximum(best.sum(axis=2, keepdims=True), 1)
    is_new = (jnp.diff(votes.rows, prepend=-1) != 0) | (jnp.diff(votes.sources, prepend=-1) != 0)
    vote, zeros = jnp.cumsum(is_new) - 1, jnp.zeros_like(votes.mass)
    best = (votes.mass > 0) & (votes.mass == zeros.at[vote].max(votes.mass)[vote])
    return replace(votes, mass=best / jnp.maximum(zeros.at[vote].add(best)[vote], 1))


def squared(votes: AnyVotes) -> AnyVotes:
    """The same votes with each mass squared, which changes no hard vote."""
    if isinstance(votes, VoteList):
        return replace(votes, mass=votes.mass**2)
    return votes**2 if votes.ndim == 3 else votes


def as_list(votes: AnyVotes) -> VoteList:
    """Any votes as a list, in which abstentions are padding."""
    if isinstance(votes, VoteList):
        return votes
    rows, sources, *labels = (index.ravel() for index in jnp.indices(votes.shape))
    shape, cells = (votes.shape[0], votes.shape[1]), votes.ravel()
    if votes.ndim == 3:
        return VoteList(rows, sources, labels[0], cells, shape)
    return VoteList(
        rows, sources, jnp.maximum(cells, 0).astype(jnp.int32), cells >= 0, shape, False
    )


def diagonal(table: Float[Array, "sources classes ..."]) -> Float[Array, "sources classes"]:
    """What each vote holds for its own class."""
    if table.ndim == 2:
        return table
    return jnp.where(jnp.eye(table.shape[1], dtype=bool)[None], table, 0).sum(axis=2)


def full_table(table: Float[Array, "sources classes ..."]) -> Float[Array, "sources classes n"]:
    """A diagonal table with its zeros written out."""
    if table.ndim == 3:
        return table
    return jnp.where(jnp.eye(table.shape[1], dtype=bool)[None], table[:, :, None], 0)


def shaped_like(per_source: Array, table: Array) -> Array:
    """One value for each source, with as many axes as `table`."""
    return per_source.reshape(-1, *[1] * (table.ndim - 1))


def _cheapest(votes: AnyVotes, n_classes: int) -> AnyVotes:
    """A product with indicators costs (classes) times as much as a list, but runs much faster."""
    return votes if n_classes <= FEW_CLASSES else as_list(votes)


def _indicators(votes: Array, n_classes: int, dtype: Any) -> Float[Array, "cells rows"]:
    """A row for each (class, source). Rows of votes come last, so that short ones vectorise too."""
    marks = votes.T
    if votes.ndim == 2:
        marks = keep_layout(marks)[None] == jnp.arange(n_classes, dtype=votes.dtype)[:, None, None]
    return marks.reshape(n_classes * votes.shape[1], len(votes)).astype(dtype)
