"""Put the columns of a table on one footing, so that the classifier does not depend on units."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from wsal_jax._core import pytree, static
from wsal_jax._core.blocks import max_blocks
from wsal_jax._core.matrices import Matrix, SparseRows, spread_rows
from wsal_jax.joint.model import PerRow

PerColumn = Float[Array, " columns"]

SCALINGS = ("auto", "standardize", "none")
SAMPLED_ROWS = 8192
TAIL_SHARE = 0.01
LIMIT, FAR_LIMIT = 5.0, 20.0
"""Where standardised values are clipped, and where values that keep their relative sizes are."""
MIN_COMPONENTS, COMPONENT_RANGE = 8, 20.0
SPARSE_RANGE = 4.0


@pytree
class ColumnScaling:
    """Maps a row to `clip((row - center) * factor, -limit, limit)`.

    If the pool `is_sparse`, the image of a row of zeros is subtracted, so that rows stay sparse.
    """

    center: PerColumn
    factor: PerColumn
    limit: Float[Array, ""]
    is_sparse: bool = static(default=False)

    def __call__(self, features: Matrix, dtype: Any) -> Matrix:
        def scaled(values: Array, center: Array, factor: Array) -> Array:
            return jnp.clip((values - center) * factor, -self.limit, self.limit)

        is_sparse = isinstance(features, SparseRows)
        if is_sparse and not self.is_sparse:
            raise ValueError("the pool was dense, so these rows must be dense too.")
        at, values = (features.columns, features.values) if is_sparse else (None, features)
        own = jnp.asarray(self.center)[at], jnp.asarray(self.factor)[at]
        values = scaled(values, *own) - (scaled(0 * values, *own) if self.is_sparse else 0)
        return replace(features, values=values.astype(dtype)) if is_sparse else values.astype(dtype)


def fit_scaling(features: Matrix, weights: PerRow, kind: str) -> ColumnScaling:
    """The scaling that suits a pool. A constant column gets a factor of 0.

    "standardize" gives each column a winsorised variance of 1, and "none" keeps their relative
    sizes. "auto" keeps them for principal components, whose sizes say how much each matters, and
    for sparse weights such as TF-IDF.
    """
    if kind not in SCALINGS:
        raise ValueError(f"scaling must be one of {SCALINGS}, not {kind!r}.")
    if isinstance(features, SparseRows):
        return _fit_sparse(features, weights > 0, kind)
    center, spread, correlation = _describe(features, weights)
    keeps_sizes = _are_components(spread, correlation) if kind == "auto" else kind == "none"
    relative = spread * _inverse(spread.max())
    largest = jnp.sqrt(jnp.sum(spread > 0) * _inverse(relative @ relative))
    factor = jnp.where(
        keeps_sizes, (spread > 0) * largest * _inverse(spread.max()), _inverse(spread)
    )
    return ColumnScaling(center, factor, jnp.where(keeps_sizes, FAR_LIMIT * largest, LIMIT))


def _fit_sparse(features: SparseRows, used: Bool[Array, " rows"], kind: str) -> ColumnScaling:
    """Columns keep their geometric mean size, unless it is far out of line with the others'.

    Mostly filled columns, such as numbers beside one-hot codes, are standardised.
    """
    stored = (features.values != 0) & used[features.rows]
    counts, n_rows = features.column_sums(stored.astype(features.dtype)), used.sum()
    logs = features.column_sums(jnp.log(jnp.abs(jnp.where(stored, features.values, 1))))
    logs *= _inverse(counts)
    filled = counts > n_rows * {"auto": 0.5, "standardize": 0.0, "none": 1.0}[kind]
    thin = ~filled & (counts > 0)
    typical = jnp.sum(logs * thin) / jnp.maximum(thin.sum(), 1)
    most = jnp.inf if kind == "none" else jnp.log(SPARSE_RANGE)
    factor = (counts > 0) * jnp.exp(jnp.clip(logs - typical, -most, most) - logs)

    sizes = jnp.exp(logs)
    values = stored * jnp.clip(features.values / sizes[features.columns], -FAR_LIMIT, FAR_LIMIT)
    mean = features.column_sums(values) / n_rows
    squares = features.column_sums(stored * (values - mean[features.columns]) ** 2)
    spread = _beyond_rounding(jnp.sqrt((squares + (n_rows - counts) * mean**2) / n_rows), mean)
    factor = jnp.where(filled, _inverse(2 * spread * sizes), factor)
    return ColumnScaling(filled * mean * sizes, factor, jnp.full((), FAR_LIMIT, factor.dtype), True)


def _describe(features: Array, weights: PerRow) -> tuple[PerColumn, PerColumn, Float[Array, ""]]:
    """Each column's mean and standard deviation, and how much neighbouring columns correlate.

    A sample stands for a large table. Where a few wild values would flatten the rest of a column,
    its tails are clipped first. The correlation is a mean square, less what chance would give.
    """
    sample, used = features, weights > 0
    if len(features) > SAMPLED_ROWS:
        rows = spread_rows(weights, SAMPLED_ROWS)
        sample, used = features[rows], used[rows]
    # In units of the range around a typical value, no square overflows and no offset costs digits.
    first, second, third = sample[jnp.nonzero(used, size=3, fill_value=jnp.argmax(used))[0]]
    origin = jnp.clip(first, jnp.minimum(second, third), jnp.maximum(second, third))
    span = max_blocks(partial(_farthest, origin), features, weights)
    units = jnp.where(used[None], (sample - origin[None]).T * _inverse(span)[:, None], 0)
    mean, spread = _moments(units, used)
    calm_mean, calm = _moments(_winsorized(units, used), used)
    is_wild = (calm > 0) & (3 * calm < spread)
    center = origin + span * jnp.where(is_wild, calm_mean, mean)
    scores = (units - mean[:, None]) * _inverse(spread)[:, None]
    squares = _moments(scores[1:] * scores[:-1], used)[0] ** 2
    correlation = squares.sum() / jnp.maximum(jnp.sum(squares > 0), 1) - 1 / used.sum()
    missed = jax.lax.rsqrt(used.sum().astype(span.dtype))  # a code too rare for the sample
    spread = span * jnp.where(is_wild, calm, jnp.where(spread > 0, spread, missed))
    return center, _beyond_rounding(spread, center), correlation


def _farthest(origin: PerColumn, rows: Array, weights: PerRow) -> PerColumn:
    return jnp.max(jnp.abs(rows - origin[None]), axis=0, where=weights[:, None] > 0, initial=0)


def _winsorized(columns: Float[Array, "columns rows"], used: Bool[Array, " rows"]) -> Array:
    """Each column with the `TAIL_SHARE` of its values at either end clipped."""
    n_rows, size = used.sum(), min(int(TAIL_SHARE * len(used)) + 2, len(used))
    tail = jnp.where(n_rows > 2, -(-n_rows // round(1 / TAIL_SHARE)), 0)
    signed = jnp.where(used[None], jnp.concatenate([-columns, columns]), -jnp.inf)
    ends = jax.lax.top_k(signed.astype(jnp.float32), size)[0][:, tail]
    low, high = jnp.split(ends.astype(columns.dtype)[:, None], 2)
    return jnp.clip(columns, -low, high)


def _moments(columns: Array, used: Bool[Array, " rows"]) -> tuple[PerColumn, PerColumn]:
    shares = used.astype(columns.dtype) / used.sum()
    mean = columns @ shares
    variance = (columns - mean[:, None]) ** 2 @ shares
    return mean, jnp.where(variance > 0, jnp.sqrt(jnp.where(variance > 0, variance, 1)), 0)


def _beyond_rounding(spread: PerColumn, center: PerColumn) -> PerColumn:
    """`spread`, or 0 for a column that varies only by rounding."""
    return jnp.where(spread > 4 * jnp.finfo(spread.dtype).eps * jnp.abs(center), spread, 0)


def _are_components(spread: PerColumn, correlation: Float[Array, ""]) -> Bool[Array, ""]:
    """Whether columns are uncorrelated, with spreads that fall as a spectrum's do.

    The fall is measured by Spearman's rank correlation with the order of the varying columns.
    """
    varies, order = spread > 0, jnp.argsort(-spread)
    width, places = varies.sum().astype(jnp.float32), jnp.cumsum(varies) - 1
    gaps = jnp.where(varies[order], places[order] - jnp.arange(len(spread)), 0).astype(jnp.float32)
    fall = 1 - 6 * (gaps @ gaps) / jnp.maximum(width**3 - width, 1)
    is_narrow = spread.max() < COMPONENT_RANGE * spread[order[varies.sum() // 2]]
    return (width >= MIN_COMPONENTS) & is_narrow & (fall > 0.9) & (correlation < 0.01)


def _inverse(sizes: Array) -> Array:
    return jnp.where(sizes > 0, 1 / jnp.where(sizes > 0, sizes, 1), 0)
