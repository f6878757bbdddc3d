"""The centre and scale of each column, and the limits past which a cell is taken for a mistake."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from wsal_jax._core import Scalar, iterate, jit, pytree, row_weights
from wsal_jax.blr.subsampling import sample_rows
from wsal_jax.blr.summary import Features, Weights, centered

# The records of separate models have a leading axis of outputs.
PerFeature = Float[Array, "*outputs features"]
Groups = Int[Array, "*outputs features"]


@pytree
class Moments:
    """The total weight of some rows, their means, and their squared deviations from those."""

    count: Float[Array, ""]
    mean: PerFeature
    squares: PerFeature


@pytree
class Scaling:
    """What to subtract from each column, and what to divide it by.

    Attributes:
        groups: The input that each column belongs to, from 0 up, or -1 for a constant column.
            With None each column is an input.
        variance: The sum of the scaled columns' variances; with None, the number of columns.
    """

    center: PerFeature
    scale: PerFeature
    groups: Groups | None = None
    variance: Float[Array, "*outputs"] | None = None

    def __call__(self, features: Features) -> Features:
        return (features - self.center[None]) / self.scale[None]

    @property
    def inputs(self) -> Groups:
        return jnp.arange(len(self.scale)) if self.groups is None else self.groups

    @property
    def n_inputs(self) -> Float[Array, ""]:
        """How many columns vary, and at least 1. A category's count as one."""
        return jnp.maximum(
            jnp.ones_like(self.scale).sum() if self.variance is None else self.variance, 1
        )


@pytree
class Fences:
    """A cell outside `low` to `high` is wild. The other cells span `smallest` to `largest`."""

    low: PerFeature
    high: PerFeature
    smallest: PerFeature
    largest: PerFeature

    def __call__(self, features: Features) -> Features:
        """The rows, with each wild cell moved to the nearest ordinary value of its column."""
        nearest = jnp.clip(features, self.smallest[None], self.largest[None])
        return jnp.where(self.is_wild(features), nearest, features)

    def is_wild(self, features: Features) -> Bool[Array, "rows features"]:
        return (features < self.low[None]) | (features > self.high[None])


@jit
def moments(
    features: Features, weights: Weights | None = None, earlier: Moments | None = None
) -> Moments:
    """The moments of these rows, together with any `earlier` ones."""
    weights = row_weights(weights, len(features), jnp.result_type(features, 1.0))
    mean, deviations = centered(features, weights)
    count, squares = weights.sum(), jnp.sum(deviations**2, axis=0)
    if earlier is None:
        return Moments(count, mean, squares)
    total, step = earlier.count + count, mean - earlier.mean
    share = count / jnp.where(total > 0, total, 1)
    squares += earlier.squares + earlier.count * share * step**2
    return Moments(total, earlier.mean + share * step, squares)


@jit
def standardizer(
    moments: Moments,
    groups: Groups | None = None,
    categorical: Bool[Array, " features"] | None = None,
) -> Scaling:
    """Each column's mean and standard deviation, or a scale of 1 if it is constant.

    Args:
        moments: Of the rows.
        groups: The input that each column comes from, as a number below that of the columns. A
            kernel gives the columns of an input one length scale.
        categorical: Which columns are one-hot. Those of an input share one scale, so that all its
            levels are equally far apart and their variances add up to 1.
    """
    variance = moments.squares / jnp.where(moments.count > 0, moments.count, 1)
    varies = variance > (2 * jnp.finfo(variance.dtype).eps * moments.mean) ** 2
    groups = jnp.arange(len(variance), dtype=jnp.int32) if groups is None else groups
    shares = varies.astype(variance.dtype)
    if categorical is not None:
        totals = jnp.zeros_like(variance).at[groups].add(variance * categorical)
        shares = jnp.where(categorical, variance / jnp.where(totals > 0, totals, 1)[groups], shares)
        variance = jnp.where(categorical, totals[groups], variance)
        varies = jnp.where(categorical, variance > 0, varies)
    scale = jnp.sqrt(jnp.where(varies, variance, 1))
    return Scaling(moments.mean, scale, jnp.where(varies, groups, -1), shares.sum())


@jit(static=("max_rows",))
def fences(
    features: Features,
    weights: Weights | None = None,
    tail: Scalar = 0.05,
    widths: Scalar = 10.0,
    gap: Scalar = 4.0,
    max_rows: int = 2048,
) -> Fences:
    """Tukey's fences, set so far out that they catch sentinels and spare a long tail.

    A column's bulk lies between its quantiles `tail` and `1 - tail`, among at most `max_rows` rows
    that have weight. A cell is wild if it is more than `widths` times the bulk's width outside the
    bulk, and `gap` times as far from the bulk's middle as any cell on its side that is not wild.
    A column whose bulk is one value has no wild cells, and nor do fewer than `1 / tail` rows.
    """
    features = features.astype(jnp.result_type(features, 1.0))
    is_used = row_weights(weights, len(features), features.dtype) > 0
    positions, is_drawn = sample_rows(is_used, max_rows)
    ordered = jnp.sort(jnp.where(is_drawn[:, None], features[positions], jnp.inf), axis=0)
    n_drawn = is_drawn.sum()
    # One more than the quantile's own rank, so that a small pool may hold two wild cells.
    skipped = jnp.where(tail * n_drawn >= 1, tail * n_drawn + 1, 0).astype(n_drawn.dtype)
    first, last = ordered[skipped], ordered[n_drawn - 1 - skipped]
    has_fence = (last > first) & (skipped > 0)
    first, last = jnp.where(has_fence, first, 0), jnp.where(has_fence, last, 0)
    middle, reach = (first + last) / 2, jnp.where(has_fence, widths * (last - first), jnp.inf)

    def widen(old: Fences) -> tuple[Fences, Array]:
        is_ordinary = is_used[:, None] & ~old.is_wild(features)
        smallest = jnp.min(features, axis=0, where=is_ordinary, initial=jnp.inf)
        largest = jnp.max(features, axis=0, where=is_ordinary, initial=-jnp.inf)
        low = jnp.minimum(old.low, middle + gap * (smallest - middle))
        high = jnp.maximum(old.high, middle + gap * (largest - middle))
        n_moved = jnp.sum((low < old.low) | (high > old.high), dtype=features.dtype)
        return Fences(low, high, smallest, largest), n_moved

    start = Fences(first - reach, last + reach, first, last)
    return iterate(widen, start, max_steps=16, tol=0, differentiable=True)[0]
