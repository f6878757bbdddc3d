"""The mode of a softmax likelihood under a standard normal prior, by matrix-free Newton steps.

Only products with the features are needed, so the same code serves dense and sparse rows, five
answers and a million weak labels. The method is line-search Newton-CG (Nocedal and Wright,
Numerical Optimization, chapter 7).
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from wsal_jax._core.loop import Status, iterate
from wsal_jax._core.tracing import Scalar

PerClass = Float[Array, "rows classes"]
Flat = Float[Array, " parameters"]

MAX_NEWTON_STEPS = 50
MAX_CG_STEPS = 50


def default_tolerance(dtype: Any) -> float:
    """The relative step below which a fit has converged: 1e-3 in float32, 2e-9 in float64."""
    return 50 * float(jnp.finfo(dtype).eps) ** (2 / 3)


def cross_entropy(logits: PerClass, masses: PerClass) -> Float[Array, ""]:
    """`-sum(masses * log softmax(logits))`. A row without mass costs nothing."""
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

    def backward(residuals: PerClass) -> Flat:
        return jax.linear_transpose(forward, start)(residuals)[0]

    def gradient(flat: Flat) -> Flat:
        return flat + backward(_residuals(base + forward(flat), masses))

    def newton(state: tuple[Flat, PerClass, Array]) -> tuple[tuple[Flat, PerClass, Array], Array]:
        flat, logits, last_change = state
        residuals, hvp = jax.linearize(lambda at: _residuals(at, masses), logits)
        descent = -flat - backward(residuals)
        step = _conjugate_gradients(lambda v: v + backward(hvp(forward(v))), descent, 0.1)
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


def _residuals(logits: PerClass, masses: PerClass) -> PerClass:
    return masses.sum(axis=1, keepdims=True) * jax.nn.softmax(logits) - masses


def _half_square(flat: Flat) -> Float[Array, ""]:
    return flat @ flat / 2


def _conjugate_gradients(product: Callable[[Array], Array], target: Array, tol: Scalar) -> Array:
    """JAX's `cg` would spend a product on its zero guess, and cannot serve `custom_root`."""

    def improve(state: tuple[Array, Array, Array]) -> tuple[tuple[Array, Array, Array], Array]:
        step, residual, direction = state
        mapped, before = product(direction), jnp.vdot(residual, residual) + tiny
        size = before / (jnp.vdot(direction, mapped) + tiny)
        residual = residual - size * mapped
        after = jnp.vdot(residual, residual)
        return (step + size * direction, residual, residual + after / before * direction), after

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
