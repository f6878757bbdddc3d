"""All that a linear model needs to know of its rows, in a size that does not grow with them."""

from dataclasses import replace

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Real

from wsal_jax._core import compat, jit, pytree, row_weights, static
from wsal_jax._core.triangular import data_factor, tall_factor

Features = Float[Array, "rows features"]
Targets = Real[Array, "rows *outputs"]
Weights = Float[Array, " rows"] | Bool[Array, " rows"]


@pytree
class Summary:
    """The total weight of some rows, their means, and a triangular factor of their scatter.

    The columns are the features and then the targets. No prior has entered yet.
    """

    count: Float[Array, "*outputs"]
    mean: Float[Array, "*outputs columns"]
    factor: Float[Array, "*outputs columns columns"]
    n_features: int = static()
    output_shape: tuple[int, ...] = static()


@jit
def summarize(features: Features, targets: Targets, weights: Weights | None = None) -> Summary:
    """Summarise rows. A weight counts as that many copies of its row, so 0 marks padding."""
    if features.ndim != 2 or targets.ndim not in (1, 2) or len(features) != len(targets):
        raise ValueError(
            "features need shape (rows, columns) and targets (rows,) or (rows, outputs); "
            f"got {features.shape} and {targets.shape}"
        )
    rows = jnp.column_stack([features, targets])
    rows = rows.astype(jnp.result_type(rows, 1.0))
    weights = row_weights(weights, len(rows), rows.dtype)
    mean, deviations = centered(rows, weights)
    factor = tall_factor(deviations)
    return Summary(weights.sum(), mean, factor, features.shape[1], targets.shape[1:])


@jit
def merge(first: Summary, second: Summary) -> Summary:
    """The summary of the rows of both."""
    count = first.count + second.count
    share = second.count / jnp.where(count > 0, count, 1)
    step = second.mean - first.mean
    between = safe_sqrt(first.count * share) * step[None]
    factor = data_factor(first.factor, second.factor, between)
    return replace(first, count=count, mean=first.mean + share * step, factor=factor)


def safe_sqrt(value: Array) -> Array:
    """A square root whose slope at 0 is 0."""
    return jnp.where(value > 0, jnp.sqrt(jnp.where(value > 0, value, 1)), 0)


def centered(rows: Array, weights: Weights) -> tuple[Array, Array]:
    """The mean, and the weighted deviations from it, which for a constant are exactly 0."""
    if len(rows) == 0:
        return jnp.zeros(rows.shape[1], rows.dtype), rows
    total = weights.sum()
    # The first row that counts. Taken twice: a slice of one would gather all rows of all shards.
    first = jnp.argmax(compat.materialize(weights > 0))
    origin = jnp.where(total > 0, rows[jnp.full(2, first)].max(axis=0), 0)
    shifted = jnp.where(weights[:, None] > 0, rows - origin[None], 0)
    # A sum is added up as a tree, and in float32 keeps two more digits than a product would.
    offset = jnp.sum(weights[:, None] * shifted, axis=0) / jnp.where(total > 0, total, 1)
    return origin + offset, (shifted - offset[None]) * safe_sqrt(weights)[:, None]
