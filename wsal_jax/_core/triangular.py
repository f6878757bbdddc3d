"""Upper-triangular factors: `R` stands for the matrix `R.T @ R`, at half its condition number."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from wsal_jax._core import lapack

Factor = Float[Array, "width width"]


def stacked_factor(*blocks: Float[Array, "_rows width"]) -> Factor:
    """The factor of the blocks' rows together, by QR. Stacking rows on a factor updates it."""
    rows = jnp.concatenate(blocks)
    missing = max(rows.shape[1] - len(rows), 0)
    return lapack.qr(jnp.pad(rows, ((0, missing), (0, 0))), mode="r")


def data_factor(*blocks: Float[Array, "_rows width"]) -> Factor:
    """`stacked_factor` of rows that may have any rank, such as fewer rows than columns.

    A singular triangular factor has no derivative. There the tangent is that of another root of
    the same matrix, `Q.T @ rows`, which is right for whatever depends on `R.T @ R` alone.
    """
    return _data_factor(jnp.concatenate(blocks))


@jax.custom_jvp
def _data_factor(rows: Float[Array, "rows width"]) -> Factor:
    return stacked_factor(rows)


@_data_factor.defjvp
def _data_factor_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Factor, Factor]:
    (rows,), (change,) = primals, tangents
    padding = (0, max(rows.shape[1] - len(rows), 0)), (0, 0)
    orthogonal, factor = lapack.qr(jnp.pad(rows, padding))
    root_change = jnp.matmul(orthogonal.T, jnp.pad(change, padding), precision="highest")
    least_pivots = float(jnp.finfo(rows.dtype).eps) ** 0.4 * jnp.linalg.norm(factor, axis=0)
    is_regular = jnp.all(jnp.abs(jnp.diag(factor)) > least_pivots)
    regular = jnp.where(is_regular, factor, jnp.eye(len(factor), dtype=factor.dtype))
    # The rotation that keeps a regular factor triangular.
    lower = is_regular * jnp.tril(
        jnp.matmul(root_change, inverse(regular), precision="highest"), -1
    )
    return factor, root_change - jnp.matmul(lower - lower.T, factor, precision="highest")


@jax.custom_jvp
def data_svd(rows: Float[Array, "rows width"]) -> tuple[Array, Array, Array]:
    """The thin SVD of a tall matrix, with a derivative wherever its rank stays the same.

    Singular values within rounding error of 0 are 0, also in the derivative, where `lapack.svd`
    would divide by them.
    """
    left, singular, right = lapack.svd(rows)
    rounding = 8 * float(jnp.finfo(rows.dtype).eps) * singular[0]
    rounding *= jnp.sqrt(jnp.any(rows != 0, axis=0).sum().astype(rows.dtype))  # not padding
    return left, jnp.where(singular > rounding, singular, 0), right


@data_svd.defjvp
def _data_svd_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[tuple, tuple]:
    left, singular, right = data_svd(*primals)
    product = partial(jnp.matmul, precision="highest")
    moved = product(tangents[0], right.T)
    inner = product(left.T, moved)
    by_column, by_row = inner * singular[None], inner * singular[:, None]
    gaps = _reciprocal(singular[None] ** 2 - singular[:, None] ** 2)
    left_change = product(left, gaps * (by_column + by_column.T))
    left_change += (moved - product(left, inner)) * _reciprocal(singular)[None]
    right_change = product((gaps * (by_row + by_row.T)).T, right)
    return (left, singular, right), (left_change, jnp.diag(inner) * (singular > 0), right_change)


def tall_factor(rows: Float[Array, "rows width"]) -> Factor:
    """The factor of many rows from sums over them, which is fast and suits sharded rows.

    Cholesky of the cross-products squares the condition number. Where that would cost digits, two
    more passes win them back, each over rows that the factor so far has made more orthogonal.
    """
    width, eps = rows.shape[1], float(jnp.finfo(rows.dtype).eps)
    if len(rows) <= max(4 * width, 256):
        return data_factor(rows)
    cosines, norms, is_zero = _normalised(rows.T @ rows)

    def refine(rough: Factor, _: None) -> tuple[Factor, None]:
        orthogonal = rows @ (inverse(rough) / norms[:, None])
        products = orthogonal.T @ orthogonal + jnp.diag(is_zero)
        return _cholesky(products, 4 * width * eps) @ rough, None

    def three_passes() -> Factor:
        return jax.lax.scan(refine, _cholesky(cosines, 32 * width * eps), length=2)[0]

    is_benign = _is_benign(_cholesky(cosines, 0))
    # Under vmap both branches run, and a NaN in the unused one would spoil gradients.
    factor = jax.lax.cond(is_benign, lambda: _cholesky(cosines, 1.0 - is_benign), three_passes)
    return factor * jnp.where(is_zero, 0, norms)[None]


def products_factor(products: Factor) -> tuple[Factor, Bool[Array, ""]]:
    """The factor of rows from their cross-products alone, and whether it has kept its digits."""
    cosines, norms, is_zero = _normalised(products)
    factor = _cholesky(cosines, 0)
    return factor * jnp.where(is_zero, 0, norms)[None], _is_benign(factor)


def inverse(factor: Factor) -> Factor:
    return lapack.solve_triangular(factor, jnp.eye(len(factor), dtype=factor.dtype))


def log_determinant(factor: Factor) -> Float[Array, ""]:
    """Of the factor itself: half that of the matrix it stands for."""
    return jnp.log(jnp.abs(jnp.diag(factor))).sum()


def _reciprocal(values: Array) -> Array:
    return jnp.where(values != 0, 1 / jnp.where(values != 0, values, 1), 0)


def _normalised(products: Factor) -> tuple[Factor, Array, Array]:
    """The columns' cosines and norms, and which are all zero. Those count as unit vectors."""
    is_zero = jnp.diag(products) == 0
    norms = jnp.sqrt(jnp.diag(products) + is_zero)
    return (products + jnp.diag(is_zero)) / jnp.outer(norms, norms), norms, is_zero


def _is_benign(factor: Factor) -> Bool[Array, ""]:
    """Whether Cholesky of the cosines erred by less than 1e-5 in float32, or 1e-9 in float64."""
    eps = float(jnp.finfo(factor.dtype).eps)
    # Not by `max`, which on the CPU skips the NaN of a failed Cholesky once the array is large.
    return jnp.all(eps * inverse(factor) ** 2 < max(eps**0.7, 1e-9))


def _cholesky(matrix: Factor, shift: float | Array) -> Factor:
    return lapack.cholesky(matrix + shift * jnp.eye(len(matrix), dtype=matrix.dtype)).T
