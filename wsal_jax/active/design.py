"""The protocol of a strategy, and strategies that rank the rows once."""

from typing import Any, ClassVar, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from wsal_jax._core import pytree
from wsal_jax.joint.model import Design, PerRow

Position = Int[Array, ""]

SHORTLIST = 2048


@runtime_checkable
class Strategy(Protocol):
    """A pytree of settings that scores rows. `select` takes the best available row, one by one.

    Its `design` is the model's own kind of `Design`, with every row of the pool and no other. Only
    if it sets `accepts_padding = True` may it be shown added rows of weight 0, or a sample. If it
    sets `replicates = True`, copies of answered rows stay fresh.
    """

    def start(self, key: PRNGKeyArray, design: Any) -> Any:
        """The state before the batch's first pick: any pytree."""

    def scores(self, state: Any, design: Any) -> PerRow:
        """How much each row is wanted."""

    def condition(self, state: Any, design: Any, position: Position) -> Any:
        """The state once the row at `position` is picked."""


@pytree
class Shortlist:
    """Some rows, their weights and their state. It serves while its best score beats `floor`."""

    positions: Int[Array, " listed"]
    weights: Float[Array, " listed"]
    state: Any
    floor: Float[Array, ""]


@runtime_checkable
class Shortlisting(Strategy, Protocol):
    """A strategy that makes many picks for each pass over the pool, from a shortlist."""

    def rescore(self, state: Any, design: Any) -> Any:
        """The whole pool's state, after picks that `state` has not seen."""

    def shortlist(self, key: PRNGKeyArray, state: Any, design: Any) -> Shortlist:
        """The rows that `scores` and `condition` will be shown."""


class Ranking:
    """A strategy whose `start` gives each row a score that no pick changes."""

    def start(self, key: PRNGKeyArray, design: Any) -> PerRow:
        raise NotImplementedError

    def scores(self, state: PerRow, design: Design) -> PerRow:
        return design.if_fresh(state)

    def condition(self, state: PerRow, design: Design, position: Position) -> PerRow:
        return state

    def rescore(self, state: PerRow, design: Design) -> PerRow:
        return state

    def shortlist(self, key: PRNGKeyArray, state: PerRow, design: Design) -> Shortlist:
        best = leaders(self.scores(state, design), design, SHORTLIST)
        return Shortlist(best, design.weights[best], state[best], jnp.asarray(-jnp.inf))


@pytree
class Random(Ranking):
    """Every available row is equally likely, copies of known rows included."""

    accepts_padding: ClassVar[bool] = True

    def start(self, key: PRNGKeyArray, design: Design) -> PerRow:
        return jax.random.uniform(key, design.weights.shape, jnp.float32)

    def scores(self, state: PerRow, design: Design) -> PerRow:
        return state


def leaders(scores: PerRow, design: Design, size: int) -> Int[Array, " size"]:
    """The places of the `size` best rows, or of all, in order. Unavailable rows come last."""
    lowest, scores = jnp.finfo(jnp.float32).min, scores.astype(jnp.float32)
    ranks = jnp.where(design.available, jnp.where(scores > lowest, scores, lowest), -jnp.inf)
    return jax.lax.top_k(ranks, min(size, len(ranks)))[1]
