"""Work through a matrix of votes in blocks, whose indicators then never leave the cache."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

from wsal_jax.label_models.ballots import Ballots, VoteList

T = TypeVar("T")

_CELLS = 1 << 15
_FEWEST_ROWS, _MOST_ROWS = 256, 1024


def cached_rows(ballots: Ballots) -> int:
    """The rows in a block, if it is to hold an indicator for each source and class."""
    size = 1 << (_CELLS // (ballots.votes.shape[1] * ballots.n_classes)).bit_length()
    return min(max(size, _FEWEST_ROWS), _MOST_ROWS)


def fold_blocks(step: Callable[[T, Ballots, Any], T], state: T, ballots: Ballots, size: int) -> T:
    """Repeat `state = step(state, block, first_row)` over blocks of `size` rows, or all at once."""
    whole = replace(ballots, n_rows=None)
    if not _divides(ballots, size):
        return step(state, whole, 0)

    def one_block(index: Any, state: T) -> T:
        first = index * size
        block = jax.tree.map(lambda rows: jax.lax.dynamic_slice_in_dim(rows, first, size), whole)
        return step(state, block, first)

    return jax.lax.fori_loop(0, -(-ballots.n_rows // size), one_block, state)


def sum_blocks(function: Callable[[Ballots], T], ballots: Ballots, size: int) -> T:
    """`function(ballots)`, which must be a sum over rows."""
    if not _divides(ballots, size):
        return function(ballots)

    def add(total: T, block: Ballots, _: Any) -> T:
        return jax.tree.map(jnp.add, total, function(block))

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, ballots))
    return fold_blocks(add, zeros, ballots, size)


def _divides(ballots: Ballots, size: int) -> bool:
    """A list has no blocks, and a GPU needs none."""
    if ballots.n_rows is None or isinstance(ballots.votes, VoteList):
        return False
    n_blocks, rest = divmod(len(ballots.weights), size)
    return n_blocks > 1 and not rest and jax.default_backend() == "cpu"
