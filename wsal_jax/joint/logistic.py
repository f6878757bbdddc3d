"""The mode of a softmax likelihood under a standard normal prior, by matrix-free Newton steps.

Only products with the features are needed, so the same code serves dense and sparse rows, five
answers and a million weak labels.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax.experimental.sparse import BCOO
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from wsal_jax._core import Scalar, Status, iterate

Features: TypeAlias = Any
"""A (rows, columns) array or `jax.experimental.sparse.BCOO` matrix."""
PerClass = Float[Array, "rows classes"]
Flat = Float[Array, " parameters"]

MAX_NEWTON_STEPS = 50
MAX_CG_STEPS = 50
_BLOCK_ENTRIES = 1 << 19


def default_tolerance(dtype: Any) -> float:
    """The relative step below which a fit has converged: 1e-3 in float32, 2e-9 in float64."""
    return 50 * float(jnp.finfo(dtype).eps) ** (2 / 3)


def times(features: Features, weights: Float[Array, "columns n"]) -> Float[Array, "rows n"]:
    """`features @ weights`, whose transpose XLA must compute as `slopes.T @ features`.

    Left to itself it takes `features.T @ slopes`, which on a CPU is five times as slow.
    """
    if isinstance(features, BCOO) and features.nse > 4 * _BLOCK_ENTRIES:
        return _sparse_times(features, weights)
    return features @ jax.lax.optimization_barrier(weights.T).T


def _sparse_times(features: BCOO, weights: Array) -> Float[Array, "rows n"]:
    """A block of entries at a time. BCOO's own product holds a row of `weights` for every entry."""
    spare = -features.nse % _BLOCK_ENTRIES
    values = jnp.pad(features.data, (0, spare)).reshape(-1, _BLOCK_ENTRIES)
    places = jnp.pad(features.indices, ((0, spare), (0, 0))).reshape(-1, _BLOCK_ENTRIES, 2)

    def add(sums: Array, block: tuple[Array, Array]) -> tuple[Array, None]:
        rows, columns = block[1].T
        return sums.at[rows].add(block[0][:, None] * weights[columns]), None

    zeros = jnp.zeros((features.shape[0], weights.shape[1]), weights.dtype)
    return jax.lax.scan(add, zeros, (values, places))[0]


def cross_entropy(logits: PerClass, masses: PerClass) -> Float[Array, ""]:
    """The loss of labels given as a mass on each class. A row without mass costs nothing."""
    return -jnp.sum(masses * jax.nn.log_softmax(logits))


def find_mode(
    effect: Callable[[Any], PerClass], base: PerClass, masses: PerClass, guess: Any, tol: Scalar
) -> tuple[Any, Status]:
    """Minimise `cross_entropy(base + effect(z), masses) + |z|^2 / 2`, for a linear `effect`.

    Derivatives come from the condition at the minimum, not from the steps that found it.
    """
    start, unravel = ravel_pytree(guess)

    def forward(flat: Flat) -> PerClass:
        return effect(unravel(flat))

    def backward(slopes: PerClass) -> Flat:
        return jax.linear_transpose(forward, start)(slopes)[0]

    def gradient(flat: Flat) -> Flat:
        return flat + backward(_slopes(base + forward(flat), masses))

    def newton(state: tuple[Flat, PerClass, Array]) -> tuple[tuple[Flat, PerClass, Array], Array]:
        flat, logits, last_change = state
        slopes, curve = jax.linearize(lambda at: _slopes(at, masses), logits)
        downhill = -flat - backward(slopes)
        step = _conjugate_gradients(lambda way: way + backward(curve(forward(way))), downhill, 0.1)
        moved = forward(step)

        def loss(size: Array) -> Array:
            return cross_entropy(logits + size * moved, masses) + _half_square(flat + size * step)

        size, change = _step_size(loss), jnp.linalg.norm(step) / (1 + jnp.linalg.norm(flat))
        # One small step proves little: it may only have settled the stiffest direction.
        return (flat + size * step, logits + size * moved, change), jnp.maximum(change, last_change)

    def solve(_: Callable, flat: Flat) -> tuple[Flat, Array]:
        state = (flat, base + forward(flat), jnp.ones((), flat.dtype))
        (flat, *_rest), status = iterate(newton, state, max_steps=MAX_NEWTON_STEPS, tol=tol)
        # custom_root gives every output a float tangent, so the status travels as floats.
        return flat, jnp.array([status.converged, status.diverged, status.steps], flat.dtype)

    def solve_tangent(hessian: Callable, change: Flat) -> Flat:
        return solve_positive(hessian, change, default_tolerance(start.dtype))

    mode, ended = jax.lax.custom_root(gradient, start, solve, solve_tangent, has_aux=True)
    return unravel(mode), Status(ended[0] > 0, ended[1] > 0, ended[2].astype(jnp.int32))


def solve_positive(product: Callable[[Array], Array], target: Array, tol: Scalar) -> Array:
    """The `x` with `product(x) = target` to a relative residual `tol`, for a positive operator."""
    solve = functools.partial(_conjugate_gradients, tol=tol)
    return jax.lax.custom_linear_solve(product, target, solve, symmetric=True)


def _slopes(logits: PerClass, masses: PerClass) -> PerClass:
    return masses.sum(axis=1, keepdims=True) * jax.nn.softmax(logits) - masses


def _half_square(flat: Flat) -> Float[Array, ""]:
    return flat @ flat / 2


def _conjugate_gradients(product: Callable[[Array], Array], target: Array, tol: Scalar) -> Array:
    """JAX's `cg` would spend a product on its zero guess, and cannot serve `custom_root`."""

    def improve(state: tuple[Array, Array, Array]) -> tuple[tuple[Array, Array, Array], Array]:
        step, residual, way = state
        curved, before = product(way), jnp.vdot(residual, residual) + tiny
        size = before / (jnp.vdot(way, curved) + tiny)
        residual = residual - size * curved
        after = jnp.vdot(residual, residual)
        return (step + size * way, residual, residual + after / before * way), after

    tiny, start = jnp.finfo(target.dtype).tiny, (jnp.zeros_like(target), target, target)
    enough = tol**2 * jnp.vdot(target, target)
    return iterate(improve, start, max_steps=MAX_CG_STEPS, tol=enough)[0][0]


def _step_size(loss: Callable[[Array], Array]) -> Array:
    """The first of 1, 1/2, 1/4, ... that does not raise the loss by more than rounding can."""
    before = loss(jnp.asarray(0.0))
    ceiling = before * (1 + 100 * jnp.finfo(before.dtype).eps)
    return jax.lax.while_loop(
        lambda size: (loss(size) > ceiling) & (size > 1e-6),
        lambda size: size / 2,
        jnp.ones_like(before),
    )
