import jax
import jax.numpy as jnp
import numpy as np
import pytest

from wsal_jax import blr
from wsal_jax._core import lapack

SQUARE, TALL, WIDE = (4, 4), (6, 4), (4, 6)
RIGHT = np.arange(8.0).reshape(4, 2)


def every_function(linalg, triangular, svd):
    """Each factorisation and solve, as a function of one matrix."""
    return {
        "cholesky": (SQUARE, lambda x: linalg.cholesky(x @ x.T + jnp.eye(4))),
        "qr": (TALL, lambda x: tuple(linalg.qr(x))),
        "r": (TALL, lambda x: linalg.qr(x, mode="r")),
        "eigh": (SQUARE, lambda x: tuple(linalg.eigh(x + x.T))),
        "tall svd": (TALL, lambda x: tuple(svd(x))),
        "wide svd": (WIDE, lambda x: tuple(svd(x))),
        "solve": (SQUARE, lambda x: linalg.solve(x, x[0] + 1)),
        "upper": (SQUARE, lambda x: triangular(x, RIGHT * x[0, 1])),
        "transposed": (SQUARE, lambda x: triangular(x, RIGHT, lower=True, trans=1)),
    }


OURS = every_function(lapack, lapack.solve_triangular, lapack.svd)
JAXS = every_function(
    jnp.linalg, jax.scipy.linalg.solve_triangular, lambda x: jnp.linalg.svd(x, full_matrices=False)
)


def total(function):
    return lambda x: sum(jnp.sin(leaf).sum() for leaf in jax.tree.leaves(function(x)))


@pytest.mark.parametrize("name", OURS)
def test_values_and_two_derivatives_are_those_of_jax(name, x64, rng):
    matrix, direction = rng.normal(size=(2, *OURS[name][0]))

    def derivatives(function):
        both = jax.value_and_grad(total(function))
        return jax.tree.leaves(jax.jit(lambda: jax.jvp(both, (matrix,), (direction,)))())

    for ours, theirs in zip(derivatives(OURS[name][1]), derivatives(JAXS[name][1]), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-7, atol=1e-9)


def test_a_repeated_singular_value_has_a_finite_gradient():
    gradient = jax.jit(jax.grad(lambda x: total(lapack.svd)(x)))(jnp.diag(jnp.array([1.0, 1, 0])))
    assert np.isfinite(gradient).all()


def test_a_gradient_through_the_rows_of_many_fits_ends(rng):
    gradient = jax.grad(lambda rows, targets: blr.fit(rows, targets).coef.sum())
    rows, targets = rng.normal(size=(16, 300, 32)), rng.normal(size=(16, 300))
    np.testing.assert_allclose(
        jax.vmap(gradient)(rows, targets)[3], gradient(rows[3], targets[3]), atol=1e-4
    )
