"""The protocol of a model that learns from votes and answers, and what it shows a strategy."""

from dataclasses import replace
from typing import Any, ClassVar, Protocol, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Shaped, UInt32

from wsal_jax._core import pytree, static

PerRow = Float[Array, " rows"]


@pytree
class Design:
    """The pool as a strategy sees it. Each task adds its predictions and their covariance.

    Attributes:
        features: The rows, as the model holds them.
        votes: Their votes, a column for each source, or None.
        labels: Their answers: -1 or NaN where there is none.
        positions: Each row's position in the pool.
        weights: How much each row counts in the pool. A row of weight 0 is never picked.
        hashes: Equal for equal rows.
        known: The places of the rows that have an answer or will get one: pending rows, answered
            rows, and the batch's earlier picks, in that order. Entries of -1 stand for none.
        available: The rows that can be picked.
        fresh: Of those, the rows with the fewest exact copies among the known ones.
        cost: What an answer costs for each row, or None.
    """

    PER_ROW: ClassVar[tuple[str, ...]] = (
        "features",
        "votes",
        "labels",
        "positions",
        "weights",
        "hashes",
        "available",
        "fresh",
        "cost",
    )

    features: Any
    votes: Shaped[Array, "rows sources"] | None
    labels: Shaped[Array, "rows ..."]
    positions: Int[Array, " rows"]
    weights: PerRow
    hashes: UInt32[Array, " rows"]
    known: Int[Array, " known"]
    available: Bool[Array, " rows"]
    fresh: Bool[Array, " rows"]
    cost: PerRow | None

    def if_fresh(self, scores: PerRow) -> PerRow:
        """`scores`, with -inf for copies of known rows for as long as there are other rows."""
        return jnp.where(self.fresh, scores, -jnp.inf)

    def take(self, places: Int[Array, " taken"], weights: Float[Array, " taken"]) -> Self:
        """These rows alone, with new weights. `known` still counts places among all rows."""
        whole = {name: getattr(self, name) for name in self.PER_ROW}
        taken: Any = {name: None if rows is None else rows[places] for name, rows in whole.items()}
        return replace(self, **taken | {"weights": weights})


@pytree
class Request:
    """What a call for questions tells the model.

    Attributes:
        available: The rows of the pool that may be asked, answered ones apart.
        pending: The positions that await an answer; -1 stands for none.
        cost: What an answer costs for each row of the pool, or None.
        whole: Whether the strategy must see every row. Otherwise a sample may stand for them.
    """

    available: Bool[Array, " rows"]
    pending: Int[Array, " pending"]
    cost: PerRow | None
    whole: bool = static()


class Model(Protocol):
    """A pytree of settings with pure methods: `Classifier`, `Regressor` or your own.

    A state is a pytree. It holds the pool's row `weights`, the `positions` and `labels` of the
    last `update`, and as `model` the small fitted part that predicts.
    """

    def init(
        self, key: PRNGKeyArray, pool: Any, votes: Any = None, weights: PerRow | None = None
    ) -> Any:
        """The state before any answer. Rows of weight 0 are padding, and change nothing."""

    def update(self, state: Any, positions: Int[Array, " answers"], labels: Array) -> Any:
        """The state given all answers so far, whatever came before. A position of -1 is padding."""

    def predict(self, state: Any, features: Any) -> Any:
        """The predictive distribution at each row."""

    def design(self, key: PRNGKeyArray, state: Any, request: Request) -> Design:
        """What a strategy sees. `known` is the pending and then the answered rows."""

    def scores(self, state: Any, features: Any, labels: Array) -> dict[str, jax.Array]:
        """The model's figures of merit on labelled rows, by name."""


def labels_by_row(n_rows: int, positions: Int[Array, " answers"], labels: Array) -> Array:
    """Each row's answer: -1 for a class that is not known, and NaN for a number."""
    missing = jnp.nan if jnp.issubdtype(labels.dtype, jnp.floating) else -1
    by_row = jnp.full((n_rows, *labels.shape[1:]), missing, labels.dtype)
    return by_row.at[positions].set(labels, mode="drop", wrap_negative_indices=False)
