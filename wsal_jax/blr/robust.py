"""Find the targets that the other rows contradict, such as one with a slipped decimal point."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from wsal_jax._core import Scalar, pytree, static
from wsal_jax.blr.residuals import PerRow, Smoother


@pytree
class Robust:
    """When a target is left out of a fit as an outlier.

    Rows are removed one by one, each time the one with the largest studentised leave-one-out error.
    The outliers are those up to the last removal that passes both tests below, so that several
    cannot hide each other. This is the generalised ESD procedure (Rosner 1983) on a regression.

    Attributes:
        threshold: The error, in deviations, that a removal needs among many rows. Among `n` the
            test is `(n - 1) * log(squares before / squares after) > threshold^2`, which asks more.
        suspicion: The threshold in the first pass. Length scales bend towards an outlier and hide
            it, so a suspect is judged by a second fit, without it.
        min_error: The error that it needs in deviations of the remaining targets themselves. This
            spares a row that is merely fitted less closely than the rest.
        max_growth: A target on the side of the median where it was predicted, and up to this many
            times as far out, may be a steep rise, such as an optimiser seeks.
        caution: For such a target the threshold is this many times as high.
        max_share: At most this share of the rows are outliers, rounded up.
        min_rows: Fewer rows than this have no outliers: they cannot tell a slip from a long tail.
        exact_steps: For this many removals the errors of all other rows are brought up to date.
        max_passes: The fit, with its length scales, is repeated until the outliers stay the same.
    """

    threshold: Scalar = 5.0
    suspicion: Scalar = 3.5
    min_error: Scalar = 1.5
    max_growth: Scalar = 4.0
    caution: Scalar = 2.0
    max_share: Scalar = 0.1
    min_rows: Scalar = 10.0
    exact_steps: int = static(default=16)
    max_passes: int = static(default=4)


def find_outliers(robust: Robust, fit: Smoother, targets: PerRow) -> Bool[Array, " rows"]:
    """Which of the rows of `fit` are outliers."""
    is_used = fit.precisions > 0
    n_rows, removed = is_used.sum(), jnp.arange(1, len(targets) + 1)
    order, drops, errors = _removals(fit, min(robust.exact_steps, len(targets)))
    n_left = jnp.maximum(n_rows - removed, 1).astype(targets.dtype)
    # Measured from the row that fits best, since an outlier can move the mean out of precision.
    shifted = jnp.where(removed <= n_rows, targets[order] - targets[order[n_rows - 1]], 0)
    variance = _sum_after(shifted**2) / n_left - (_sum_after(shifted) / n_left) ** 2
    excursions = targets[order] - jnp.nanmedian(jnp.where(is_used, targets, jnp.nan))
    growth = excursions / (excursions - errors)
    caution = jnp.where((growth > 1) & (growth < robust.max_growth), robust.caution, 1)
    is_surprising = drops > _sum_after(drops) * jnp.expm1(
        (caution * robust.threshold) ** 2 / n_left
    )
    is_large = (errors**2 > robust.min_error**2 * variance) & (variance > 0)
    is_allowed = (removed - 1 < robust.max_share * n_rows) & (n_rows >= robust.min_rows)
    n_outliers = jnp.max(removed * (is_surprising & is_large & is_allowed))
    return jnp.zeros_like(is_used).at[order].max(removed <= n_outliers)


def _removals(fit: Smoother, n_exact: int) -> tuple[Int[Array, " rows"], PerRow, PerRow]:
    """The rows in order of removal, and for each the drop in the squares and its error.

    Removing a row is a step of pivoted Cholesky on `M = I - root @ root.T`, which maps targets to
    residuals. The squares are `targets @ M @ targets`, prior included.
    """
    n_rows, least = len(fit.targets), float(jnp.finfo(fit.targets.dtype).eps) ** 0.6
    units = jnp.sqrt(jnp.where(fit.precisions > 0, fit.precisions, 1))

    def drops_of(residuals: PerRow, diagonal: PerRow, is_left: Array) -> PerRow:
        return jnp.where(is_left, residuals**2 / jnp.maximum(diagonal, least), -1)

    def remove(state: tuple, step: Array) -> tuple[tuple, tuple]:
        residuals, diagonal, is_left, columns = state
        drops = drops_of(residuals, diagonal, is_left)
        row = jnp.argmax(drops)
        pivot = jnp.maximum(diagonal[row], least)
        column = (jnp.arange(n_rows) == row) - fit.root @ fit.root[row] - columns[:, row] @ columns
        column *= is_left[row] / jnp.sqrt(pivot)
        residuals, error = residuals - column * residuals[row] / jnp.sqrt(pivot), residuals[row]
        after = residuals, diagonal - column**2, is_left.at[row].set(False)
        return (*after, columns.at[step].set(column)), (row, drops[row], error / pivot)

    columns = jnp.zeros((n_exact, n_rows), fit.targets.dtype)
    start = fit.residuals, 1 - fit.leverage, fit.precisions > 0, columns
    (residuals, diagonal, is_left, _), found = jax.lax.scan(remove, start, jnp.arange(n_exact))
    # Later removals count as independent: each takes its share of the squares that are left.
    drops = drops_of(residuals, diagonal, is_left)
    later = jnp.argsort(-drops)
    total = jnp.sum(jnp.where(is_left, fit.targets * residuals, 0))
    shares = jnp.maximum(drops, 0) / jnp.where(drops.max() > 0, jnp.maximum(drops, 0).sum(), 1)
    rest = later, (jnp.maximum(total, 0) * shares)[later], (residuals / diagonal.clip(least))[later]
    order, drops, errors = (jnp.hstack(pair)[:n_rows] for pair in zip(found, rest, strict=True))
    return order, jnp.maximum(drops, 0), errors / units[order]


def _sum_after(values: PerRow) -> PerRow:
    return jnp.pad(jnp.cumsum(values[:0:-1])[::-1], (0, 1))
