"""The posterior of one output's coefficients, with whatever the prior leaves open inferred."""

from collections.abc import Callable
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln, logsumexp
from jaxtyping import Array, Float

from wsal_jax._core import Scalar, iterate, lapack, pytree
from wsal_jax._core.triangular import Factor, data_svd, inverse, log_determinant, stacked_factor

Number = Float[Array, ""]
Vector = Float[Array, " width"]


# The quadrature over the prior's scale. Finer settings change results by less than 1e-4.
GRID_POINTS = 40
GRID_ZOOMS = 2
NEGLIGIBLE_LOG_WEIGHT = -14.0


@pytree
class Problem:
    """Least squares, `|design @ coef - target|^2`, reduced from `count` rows to a few.

    `spread` is the sum of squares to assume where the targets are all alike, and 0 otherwise.
    """

    design: Float[Array, "reduced width"]
    target: Float[Array, " reduced"]
    count: Number
    spread: Number

    @property
    def total(self) -> Number:
        return self.target @ self.target + self.spread


@pytree
class Solution:
    """One output's share of a `Posterior`, which describes the fields."""

    coef: Vector
    factor: Factor
    noise_variance: Number
    prior_variance: Number
    ratio: Number
    dof: Number
    log_evidence: Number


def student_variance[Dof: (Array, np.ndarray)](dof: Dof) -> Dof:
    """The variance of a Student-t of scale 1, capped at 5 where it grows without bound."""
    return 1 + 2 / (dof - 2).clip(0.5)


def with_known_noise(problem: Problem, root: Factor, noise: Scalar) -> Solution:
    """The closed form, for a prior of precision `root.T @ root`. QR makes it unit-free."""
    variance = jnp.asarray(noise, root.dtype) ** 2
    data = jnp.column_stack([problem.design, problem.target]) / noise
    joint = stacked_factor(data, jnp.pad(root, ((0, 0), (0, 1))))
    precision, misfit = joint[:-1, :-1], joint[-1, -1] ** 2
    is_flat = jnp.diag(root) == 0
    occam = log_determinant(precision) - log_determinant(root + jnp.diag(is_flat))
    return Solution(
        coef=lapack.solve_triangular(precision, joint[:-1, -1]),
        factor=stacked_factor(inverse(precision).T),
        noise_variance=variance,
        prior_variance=jnp.mean((jnp.diag(root) + is_flat) ** -2),
        ratio=1 / variance,
        dof=jnp.full_like(variance, jnp.inf),
        log_evidence=-occam - (misfit + problem.count * jnp.log(2 * jnp.pi * variance)) / 2,
    )


def with_estimated_noise(problem: Problem, root: Factor) -> Solution:
    """Put the noise at the evidence's peak, and widen the posterior as a Student-t would.

    A flat prior gives the classical intervals. Where the fit leaves less than one degree of
    freedom, the targets' own variance makes up the rest.
    """
    overall = problem.total / jnp.maximum(problem.count, 1)

    def free_rows(solution: Solution) -> Number:
        used = jnp.sum((problem.design @ solution.factor.T) ** 2) / solution.noise_variance
        return jnp.maximum(problem.count - used, 0)

    def step(variance: Number) -> tuple[Number, Number]:
        solution = with_known_noise(problem, root, jnp.sqrt(variance))
        errors, dof = problem.design @ solution.coef - problem.target, free_rows(solution)
        squares = errors @ errors + problem.spread
        new = (squares + jnp.maximum(1 - dof, 0) * overall) / jnp.maximum(dof, 1)
        new = jnp.maximum(new, overall * eps**2)
        return new, jnp.abs(jnp.log(new / variance))

    eps = float(jnp.finfo(root.dtype).eps)
    variance, _ = iterate(step, overall, max_steps=50, tol=eps**0.7, differentiable=True)
    peak = with_known_noise(problem, root, jnp.sqrt(variance))
    dof = jnp.maximum(free_rows(peak), 1)
    wide = with_known_noise(problem, root, jnp.sqrt(variance * student_variance(dof)))
    return replace(peak, factor=wide.factor, noise_variance=wide.noise_variance, dof=dof)


def averaged_over_scales(problem: Problem, scale: Vector, noise: Scalar | None) -> Solution:
    """Average over `g`, where `scale * coef` has independent entries of variance `g * noise^2`.

    The prior on sqrt(g) is half-Cauchy. Unknown noise is integrated out under Jeffreys' prior.
    Targets that are all alike say nothing of `g`: the function then has about their assumed spread.
    """
    left, singular, right = data_svd(problem.design / scale[None])
    signal, to_coef = left.T @ problem.target, right / scale[None]
    residual = jnp.sum((problem.target - left @ signal) ** 2)
    dof = jnp.maximum(problem.count, 1)

    def shrinkage(log_ratio: Array) -> Array:
        return 1 / (1 + jnp.outer(jnp.exp(log_ratio), singular**2))

    def squares(log_ratio: Array) -> Array:
        assumed = problem.spread * jax.nn.sigmoid(-log_ratio)
        return shrinkage(log_ratio) @ signal**2 + residual + assumed

    def log_joint(log_ratio: Array) -> Array:
        occam = jnp.log(shrinkage(log_ratio)).sum(axis=1) / 2
        half_cauchy = -jnp.log(2 * jnp.pi) - jnp.log(jnp.cosh(log_ratio / 2))
        if noise is None:
            fit = gammaln(dof / 2) - dof / 2 * jnp.log(jnp.pi * squares(log_ratio))
            return half_cauchy + jnp.where(problem.spread > 0, 0, occam + fit)
        misfit = squares(log_ratio) / noise**2 + problem.count * jnp.log(2 * jnp.pi * noise**2)
        assumed = (log_ratio - jnp.log1p(problem.spread / noise**2)) ** 2 + jnp.log(2 * jnp.pi)
        return jnp.where(problem.spread > 0, -assumed / 2, half_cauchy + occam - misfit / 2)

    grid = _quadrature_grid(log_joint, singular)
    log_weights = log_joint(grid)
    weights, gain = jax.nn.softmax(log_weights), jnp.exp(grid)[:, None] * shrinkage(grid)
    if noise is None:
        variances = squares(grid) / dof * student_variance(dof)
    else:
        variances, dof = jnp.full_like(grid, noise**2), jnp.full_like(dof, jnp.inf)
    means = gain * (singular * signal)[None]
    mean = weights @ means
    within = jnp.sqrt((weights * variances) @ gain)[:, None] * to_coef
    between = jnp.exp(jax.nn.log_softmax(log_weights) / 2)[:, None] * (means - mean[None]) @ to_coef
    return Solution(
        coef=mean @ to_coef,
        factor=stacked_factor(within, between),
        noise_variance=weights @ variances,
        prior_variance=(weights * variances) @ jnp.exp(grid),
        ratio=jnp.exp(weights @ grid),
        dof=dof,
        log_evidence=logsumexp(log_weights) + jnp.log(grid[1] - grid[0]),
    )


def _quadrature_grid(log_density: Callable[[Array], Array], singular: Vector) -> Array:
    """Even steps in log g over where the density has its mass, found by zooming in."""
    eps = jnp.finfo(singular.dtype).eps
    # Beyond this ratio the fit would follow the rounding errors of the singular values.
    highest = -2 * jnp.log(8 * eps * jnp.maximum(singular[0], 1))
    steps = jnp.linspace(0, 1, GRID_POINTS, dtype=singular.dtype)
    grid = -20 + (highest + 20) * steps
    for _ in range(GRID_ZOOMS):
        density = log_density(grid)
        matters = density > density.max() + NEGLIGIBLE_LOG_WEIGHT
        first = jnp.maximum(jnp.argmax(matters) - 1, 0)
        last = jnp.minimum(GRID_POINTS - jnp.argmax(matters[::-1]), GRID_POINTS - 1)
        grid = grid[first] + (grid[last] - grid[first]) * steps
    return grid
