"""Matrix factorisations and solves. Use these, not those of `jnp.linalg`.

JAX's own derivative rules multiply outside the caller's precision, which on a GPU means TF32, and
are not finite at a repeated eigenvalue. The rules here have neither fault.
Each function takes one matrix or a stack of them.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.linalg
from jaxtyping import Array

from wsal_jax._core.tracing import full_precision


def cholesky(matrix: Array) -> Array:
    """The lower-triangular `L` with `L @ L.T == matrix`, or NaN if there is none."""
    return _apply(jnp.linalg.cholesky, _cholesky_jvp, matrix)


def qr(matrix: Array, mode: str = "reduced") -> Any:
    """`Q, R` of a matrix with at least as many rows as columns; with `mode="r"`, `R` alone."""
    if mode == "r":
        return _apply(partial(jnp.linalg.qr, mode="r"), _r_jvp, matrix)
    return _apply(lambda one: tuple(jnp.linalg.qr(one, mode=mode)), _qr_jvp, matrix)


def eigh(matrix: Array) -> tuple[Array, Array]:
    """The rising eigenvalues of a symmetric matrix, and its eigenvectors as columns."""
    return _apply(lambda one: tuple(jnp.linalg.eigh(one)), _eigh_jvp, matrix)


def svd(matrix: Array) -> tuple[Array, Array, Array]:
    """The thin decomposition `U, s, Vt`, with `matrix == U @ diag(s) @ Vt`."""
    return _apply(lambda one: tuple(jnp.linalg.svd(one, full_matrices=False)), _svd_jvp, matrix)


def solve(matrix: Array, right: Array) -> Array:
    """The `x` with `matrix @ x == right`."""
    return _apply(jnp.linalg.solve, partial(_solve_jvp, _implicit_solve), matrix, right)


def solve_triangular(
    matrix: Array, right: Array, *, lower: bool = False, trans: int | str = 0
) -> Array:
    """As `solve`, reading one triangle only. With `trans=1` or `"T"`, for the transpose."""
    if trans in (1, "T"):
        return solve_triangular(matrix.mT, right, lower=not lower)
    rule = partial(_solve_jvp, partial(_implicit_triangular, lower=lower))
    return _apply(partial(jax.scipy.linalg.solve_triangular, lower=lower), rule, matrix, right)


def _apply(plain: Callable[..., Any], rule: Callable[..., Any], *arrays: Array) -> Any:
    """`plain(*arrays)`, one matrix at a time, differentiated by `rule(*arrays, *tangents)`."""
    if arrays[0].ndim > 2:
        return jax.vmap(partial(_apply, plain, rule))(*arrays)
    function = jax.custom_jvp(lambda *arrays: plain(*arrays))
    function.defjvp(full_precision(lambda primals, tangents: rule(*primals, *tangents)))
    return function(*arrays)


def _implicit_solve(
    matrix: Array,
    right: Array,
    solver: Callable[..., Array] = jnp.linalg.solve,
    transposed: Callable[..., Array] = jnp.linalg.solve,
) -> Array:
    """A solve that JAX knows to be linear in `right`, and so can transpose. It traces slowly."""
    return jax.lax.custom_linear_solve(
        lambda x: matrix @ x,
        right.astype(jnp.result_type(matrix, right)),
        lambda _, b: solver(matrix, b),
        lambda _, b: transposed(matrix.T, b),
    )


def _implicit_triangular(matrix: Array, right: Array, lower: bool = True) -> Array:
    solvers = (
        partial(jax.scipy.linalg.solve_triangular, lower=side) for side in (lower, not lower)
    )
    return _implicit_solve(jnp.tril(matrix) if lower else jnp.triu(matrix), right, *solvers)


def _solve_jvp(implicit: Callable[[Array, Array], Array], *arrays: Array) -> tuple[Array, Array]:
    """`dx = A^-1 (db - dA x)`."""
    return jax.jvp(implicit, arrays[:2], arrays[2:])


def _cholesky_jvp(matrix: Array, tangent: Array) -> tuple[Array, Array]:
    """`dL = L phi(L^-1 dA L^-T)`, where phi keeps the lower triangle and halves the diagonal."""
    factor = cholesky(matrix)
    half = _implicit_triangular(factor, (tangent + tangent.T) / 2)
    inner = _implicit_triangular(factor, half.T)
    return factor, factor @ ((jnp.tril(inner) + jnp.tril(inner, -1)) / 2)


def _qr_jvp(matrix: Array, tangent: Array) -> tuple[Any, Any]:
    """`Q' dA R^-1` is the sum of the skew `Q' dQ` and the upper-triangular `dR R^-1`."""
    q, r = qr(matrix)
    scaled = _implicit_triangular(r.T, tangent.T).T
    inner = q.T @ scaled
    upper = jnp.triu(inner) + jnp.tril(inner, -1).T
    return (q, r), (scaled - q @ upper, upper @ r)


def _r_jvp(matrix: Array, tangent: Array) -> tuple[Array, Array]:
    (_, r), (_, r_tangent) = _qr_jvp(matrix, tangent)
    return r, r_tangent


def _eigh_jvp(matrix: Array, tangent: Array) -> tuple[Any, Any]:
    """With `P = V' dA V`: `dw = diag(P)` and `dV = V (P_ij / (w_j - w_i))`."""
    values, vectors = eigh(matrix)
    inner = vectors.T @ ((tangent + tangent.T) / 2) @ vectors
    turn = inner * _reciprocal(values[None] - values[:, None])
    return (values, vectors), (jnp.diag(inner), vectors @ turn)


def _svd_jvp(matrix: Array, tangent: Array) -> tuple[Any, Any]:
    """With `P = U' dA V`: `ds = diag(P)`, and the rest of `P` turns `U` and `V`."""
    left, values, right = svd(matrix)
    inner = left.T @ tangent @ right.T
    symmetric = (inner + inner.T) / 2 * _reciprocal(values[None] - values[:, None])
    skew = (inner - inner.T) / 2 * _reciprocal(values[None] + values[:, None])
    left_tangent, right_tangent = left @ (symmetric + skew), (symmetric - skew).T @ right
    if len(left) > len(values):
        left_tangent += (tangent @ right.T - left @ inner) * _reciprocal(values)[None]
    if right.shape[1] > len(values):
        right_tangent += (left.T @ tangent - inner @ right) * _reciprocal(values)[:, None]
    return (left, values, right), (left_tangent, jnp.diag(inner), right_tangent)


def _reciprocal(values: Array) -> Array:
    """`1 / values`, and 0 at 0: vectors that share an eigenvalue are not turned into each other."""
    return jnp.where(values == 0, 0, 1 / jnp.where(values == 0, 1, values))
