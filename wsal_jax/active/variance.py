"""Strategies built on the posterior variance, which a label lowers whatever its value.

A pick is a rank-one update of a square root of the covariance, and of the variances of a
shortlist. The pool's variances are computed afresh, from a QR factor of the known rows, when a
row off the list might be the best, and before subtracting has cost more than a few bits.
"""

from dataclasses import replace
from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from wsal_jax._core import pytree
from wsal_jax._core.triangular import inverse, stacked_factor, tall_factor
from wsal_jax.active.design import SHORTLIST, Position, Shortlist
from wsal_jax.joint.model import PerRow
from wsal_jax.joint.regression_design import RegressionDesign

Square = Float[Array, "terms terms"]

MAX_DECLINE = 16.0
# Variance reduction has no strict bound to keep, and counts on rows off the list falling this far.
SLACK = 0.8


@pytree
class Variances:
    """The covariance of level and coefficients is `C @ C.T`, with `C = whitener @ root`.

    `values` holds each row's variance, in units of the noise's.
    """

    whitener: Square
    root: Square
    values: PerRow


@pytree
class MaxVariance:
    """The row where the model is least sure. Best when the model is right; it chases outliers.

    Its score is `x' C x`, for the posterior covariance `C` (MacKay 1992). Variances only fall,
    so its shortlist gives the same picks as the whole pool.
    """

    accepts_padding: ClassVar[bool] = True
    replicates: ClassVar[bool] = True

    def start(self, key: PRNGKeyArray, design: RegressionDesign) -> Variances:
        return _variances(design)

    def scores(self, state: Variances, design: RegressionDesign) -> PerRow:
        return design.if_fresh(design.per_cost(jnp.maximum(state.values, 0)))

    def condition(
        self, state: Variances, design: RegressionDesign, position: Position
    ) -> Variances:
        return _observe(state, design, position)[0]

    def rescore(self, state: Variances, design: RegressionDesign) -> Variances:
        return _variances(design)

    def shortlist(self, key: PRNGKeyArray, state: Variances, design: RegressionDesign) -> Shortlist:
        best, floor = _leaders(self.scores(state, design), design)
        return Shortlist(
            best, design.weights[best], replace(state, values=state.values[best]), floor
        )


@pytree
class Reductions:
    """`shared` is each row's mean squared covariance with the targets.

    `target_root` is a root of the targets' second moments.

    A pick can take nearly all of a neighbour's variance, and leave a ratio of rounding errors as
    its score. So no row's variance counts as less than its entry in `least`.
    """

    variances: Variances
    target_root: Square
    shared: PerRow
    least: PerRow


@pytree
class VarianceReduction:
    """The row whose label most lowers the mean variance over `targets`, by default the pool.

    Its score is `x' C T C x / (1 + x' C x)`, where `T` is the mean of `t t'` over the targets (Cohn
    1996). Scores nearly always fall, so its shortlist seldom misses the best row.
    """

    accepts_padding: ClassVar[bool] = True

    targets: Float[Array, "targets features"] | None = None

    def start(self, key: PRNGKeyArray, design: RegressionDesign) -> Reductions:
        rows, weights, center = design.rows, design.weights, design.center
        if self.targets is not None:
            rows = design.feature_map(self.targets).astype(rows.dtype)
            weights, center = jnp.ones(len(rows), rows.dtype), rows.mean(axis=0)
        deviations = jnp.sqrt(weights / weights.sum())[:, None] * (rows - center[None])
        scatter = jnp.pad(tall_factor(deviations), ((0, 0), (1, 0)))
        return _reductions(jnp.concatenate([_with_level(center[None], design), scatter]), design)

    def scores(self, state: Reductions, design: RegressionDesign) -> PerRow:
        gains = state.shared / (1 + jnp.maximum(state.variances.values, state.least))
        return design.if_fresh(design.per_cost(gains))

    def condition(
        self, state: Reductions, design: RegressionDesign, position: Position
    ) -> Reductions:
        old = state.variances
        variances, step, covariances = _observe(old, design, position)
        at_targets = state.target_root @ step
        echo = old.whitener @ (
            old.root @ (at_targets @ state.target_root @ old.whitener @ old.root)
        )
        change = covariances * (at_targets @ at_targets) - 2 * _project(echo, design)
        return replace(state, variances=variances, shared=state.shared + covariances * change)

    def rescore(self, state: Reductions, design: RegressionDesign) -> Reductions:
        return _reductions(state.target_root, design)

    def shortlist(
        self, key: PRNGKeyArray, state: Reductions, design: RegressionDesign
    ) -> Shortlist:
        best, floor = _leaders(self.scores(state, design), design, SLACK)
        variances = replace(state.variances, values=state.variances.values[best])
        narrowed = Reductions(variances, state.target_root, state.shared[best], state.least[best])
        return Shortlist(best, design.weights[best], narrowed, floor)


def _variances(design: RegressionDesign) -> Variances:
    is_known = design.known >= 0
    known = _with_level(design.rows[design.known], design) * is_known[:, None]
    if design.precisions is not None:
        known *= jnp.sqrt(design.precisions[design.known]).astype(known.dtype)[:, None]
    # A flat level has no finite variance: until the first pick it counts as measured once, at the
    # pool's centre. A model without one keeps a coefficient for it that no row uses.
    level = jnp.append(1, design.center * design.intercept)
    level *= ~(design.intercept & is_known.any())
    prior = jnp.pad(design.penalty, ((0, 0), (1, 0)))
    whitener = inverse(stacked_factor(known, level[None], prior))
    identity = jnp.eye(len(whitener), dtype=whitener.dtype)
    return Variances(whitener, identity, _squared_norms(whitener, design))


def _reductions(target_root: Square, design: RegressionDesign) -> Reductions:
    variances = _variances(design)
    whitener = variances.whitener
    # In units of the targets' mean variance, or its square would overflow under a vague prior.
    target_root /= jnp.maximum(
        jnp.linalg.norm(target_root @ whitener), jnp.finfo(target_root.dtype).tiny
    )
    triangular = stacked_factor((target_root @ whitener @ whitener.T)[:, ::-1])[::-1, ::-1].T
    least = variances.values * float(jnp.finfo(whitener.dtype).eps) ** 0.5
    return Reductions(variances, target_root, _squared_norms(triangular, design), least)


def _leaders(
    scores: PerRow, design: RegressionDesign, slack: float = 1
) -> tuple[Int[Array, " listed"], Float[Array, ""]]:
    """The best rows, and the score below which they cannot be trusted to be the best."""
    floor = jnp.where((design.known >= 0).any(), scores.max() / MAX_DECLINE, jnp.inf)
    if len(scores) <= 2 * SHORTLIST:
        return jnp.arange(len(scores), dtype=jnp.int32), floor
    ranks = jnp.where(design.available, jnp.where(scores > 0, scores, design.fresh - 2), -3)
    best, positions = jax.lax.top_k(ranks.astype(scores.dtype), SHORTLIST)
    return positions, jnp.maximum(floor, slack * best.min())


def _observe(
    state: Variances, design: RegressionDesign, position: Position
) -> tuple[Variances, Float[Array, " terms"], PerRow]:
    """Potter's update. The covariance falls by `step @ step.T`; also gives each row times that."""
    seen = _with_level(design.rows[position][None], design)[0] @ state.whitener @ state.root
    total, pull = 1 + seen @ seen, state.root @ seen
    step = state.whitener @ pull / jnp.sqrt(total)
    covariances = _project(step, design)
    root = state.root - jnp.outer(pull, seen) / (total + jnp.sqrt(total))
    return Variances(state.whitener, root, state.values - covariances**2), step, covariances


def _with_level(rows: Array, design: RegressionDesign) -> Array:
    return jnp.pad(rows, ((0, 0), (1, 0)), constant_values=design.intercept)


def _project(directions: Array, design: RegressionDesign) -> Array:
    """`_with_level(design.rows) @ directions`, without a copy of the rows."""
    return design.rows @ directions[1:] + design.intercept * directions[0][None]


def _squared_norms(upper: Square, design: RegressionDesign) -> PerRow:
    """The first column holds the level alone. Leaving it out keeps the product at a round width."""
    return (
        jnp.sum(_project(upper[:, 1:], design) ** 2, axis=1) + design.intercept * upper[0, 0] ** 2
    )
