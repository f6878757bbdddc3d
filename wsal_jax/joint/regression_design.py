"""What a strategy sees of a regression."""

from dataclasses import replace
from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from wsal_jax import blr
from wsal_jax._core import Scalar, lane, pytree, static
from wsal_jax._core.blocks import map_blocks
from wsal_jax.blr.kernels import Fourier, Nystrom
from wsal_jax.blr.posterior import penalty
from wsal_jax.blr.subsampling import sample_rows
from wsal_jax.blr.summary import Features, Targets
from wsal_jax.joint.model import Design, PerRow, Request
from wsal_jax.joint.regression_state import RegressorState

NARROW = 32


@pytree
class Acquisition:
    """The models in which strategies score rows.

    Few labels make any function look smooth and noisy, and picks that believed this would never
    show otherwise. So the variance and cluster strategies take a linear model that allows for a
    rougher and cleaner function than the fitted one.

    Attributes:
        ratio: The prior's variance over the noise's, unless the prior states a covariance. A
            kernel takes its fitted ratio where that is larger.
        ratio_with_votes: The same for fixed features and votes, whose guess leaves them little.
        stretch: The factor on a kernel's fitted length scales.
        n_fourier: How many random Fourier features stand for a kernel.
        candidates: Where the basis widens the rows, this many of a larger pool are drawn.
        max_answers: Of more answers, a sample of this size sets a kernel's scales.
        dtype: The precision of the scores; None is the model's.
        by_rank: Whether a kernel seeks a goal on the normal scores of answers and columns.
    """

    ratio: Scalar = 100.0
    ratio_with_votes: Scalar = 1.0
    stretch: Scalar = 0.4
    n_fourier: int = static(default=512)
    candidates: int = static(default=4096)
    max_answers: int = static(default=128)
    dtype: str | None = static(default="float32")
    by_rank: bool = static(default=True)


@pytree
class RegressionDesign(Design):
    """A `Design` with the model's predictions, and a linear model in which to score rows.

    Attributes:
        means: The prediction for each row.
        std: The deviation of the function there, given the answers.
        noise: The deviation of a new answer's noise.
        precisions: Of each row's answers, over that of a new one; None if no noise was stated.
        is_wild: The rows with a wild cell, whose answers say little of other rows.
        model: The fit to the answers.
        rows: The features in which to score rows.
        center: Their weighted mean.
        penalty: A root of the prior precision of their coefficients, in units of the noise's.
        feature_map: What made `rows` of `features`.
        intercept: Whether that linear model has one.
        goal: "maximize", "minimize" or None.
        n_pending: How many entries of `known`, from the first, are for pending rows.
        n_answers: How many of the next are for answers.
        ranked: For a goal, the design of a model fitted to ranks, if there is one.
    """

    PER_ROW: ClassVar[tuple[str, ...]] = (
        *Design.PER_ROW,
        "means",
        "std",
        "precisions",
        "is_wild",
        "rows",
    )

    means: Targets
    std: Targets
    noise: Float[Array, "*outputs"]
    precisions: PerRow | None
    is_wild: Bool[Array, " rows"]
    model: blr.Model
    rows: Float[Array, "rows width"]
    center: Float[Array, " width"]
    penalty: Float[Array, "width width"]
    feature_map: blr.FeatureMap
    intercept: bool = static()
    goal: str | None = static()
    n_pending: int = static()
    n_answers: int = static()
    ranked: "RegressionDesign | None" = None

    def covariance(self, place: Int[Array, ""]) -> Targets:
        """The posterior covariance of the function at each row with that at one of them."""
        row = self.features[place][None]
        return map_blocks(
            lambda rows: blr.covariance_between(self.model, rows, row)[..., 0].T, self.features
        )

    def per_cost(self, gains: PerRow) -> PerRow:
        """Each row's gain for the model over the cost of its answer. A wild row gains nothing."""
        gains = jnp.where(self.is_wild, 0, gains)
        return gains if self.cost is None else gains / self.cost.astype(gains.dtype)


def make_design(
    key: PRNGKeyArray,
    state: RegressorState,
    fitted: RegressorState,
    request: Request,
    settings: Acquisition,
    goal: str | None,
) -> RegressionDesign:
    """The design of `state`, with features and scales from the model in `fitted`."""
    model, latest = fitted.model, fitted if state.model is None else state
    feature_map = _feature_map(model, settings)
    width = jax.eval_shape(feature_map, state.pool).shape[1]
    is_wide = width > max(state.pool.shape[1], NARROW) and len(state.pool) > settings.candidates
    design = _whole_pool(state, request)
    if is_wide and not request.whole and goal is None:
        design = _sampled(key, design, settings.candidates)
    features = state.clipped(design.features)
    prediction, rows = latest.predict(features), feature_map(features)
    rows = rows.astype(settings.dtype or rows.dtype)
    weights, noise = design.weights.astype(rows.dtype), latest.model.posterior.noise_variance
    precisions = None
    if state.noise is not None:
        by_answer = jnp.where(state.noise > 0, _geometric_mean(noise) / state.noise**2, 1)
        precisions = jnp.nan_to_num(state.row_means(by_answer), nan=1)[design.positions]
    return RegressionDesign(
        **vars(replace(design, features=features, weights=weights)),
        means=prediction.mean,
        std=jnp.sqrt(prediction.model_variance),
        noise=jnp.sqrt(noise),
        precisions=precisions,
        is_wild=state.is_wild[design.positions],
        model=latest.model,
        rows=rows,
        center=weights @ rows / weights.sum(),
        penalty=_penalty(model, rows, settings, state.guess is not None),
        feature_map=feature_map,
        intercept=model.posterior.prior.intercept,
        goal=goal,
        n_pending=len(request.pending),
        n_answers=len(state.positions),
    )


def _whole_pool(state: RegressorState, request: Request) -> Design:
    known = jnp.concatenate([request.pending, state.positions]).astype(jnp.int32)
    available = jnp.asarray(request.available & (state.weights > 0))
    available = available.at[known].set(False, mode="drop", wrap_negative_indices=False)
    return Design(
        features=state.pool,
        votes=state.votes,
        labels=state.row_means(state.labels),
        positions=jnp.arange(len(state.pool), dtype=jnp.int32),
        weights=state.weights,
        hashes=state.hashes,
        known=known,
        available=available,
        fresh=available,
        cost=request.cost,
    )


def _sampled(key: PRNGKeyArray, design: Design, size: int) -> Design:
    """A draw of the available rows, which stands for the pool, and then the known rows."""
    seed = (jax.random.bits(key, (), jnp.uint32) >> 1).astype(jnp.int32)
    drawn, is_drawn = sample_rows(design.available, size, seed)
    weights = jnp.pad(design.weights[drawn] * is_drawn, (0, len(design.known)))
    taken = design.take(jnp.concatenate([drawn, design.known.clip(0)]), weights)
    known = jnp.where(design.known >= 0, size + jnp.arange(len(design.known), dtype=jnp.int32), -1)
    return replace(taken, known=known, available=weights > 0, fresh=weights > 0)


def _feature_map(model: blr.Model, settings: Acquisition) -> blr.FeatureMap:
    """One map for all outputs. A kernel's is short along every column that some output needs."""
    shared = lane(model.feature_map, 0) if model.separate else model.feature_map
    if model.separate and isinstance(shared, Nystrom | Fourier):
        each = model.feature_map.covariance  # type: ignore[attr-defined]
        length_scale = jnp.mean(each.length_scale**-2, axis=0) ** -0.5
        slope = None if each.slope is None else _root_mean_square(each.slope)
        amplitude = _root_mean_square(each.amplitude)
        pooled = replace(shared.covariance, length_scale=length_scale, amplitude=amplitude)
        shared = replace(shared, covariance=replace(pooled, slope=slope))
    # The draw is fixed, as the nodes of a quadrature rule are.
    return shared.prior_features(jax.random.key(0), settings.n_fourier, settings.stretch)


def _penalty(
    model: blr.Model, rows: Features, settings: Acquisition, has_votes: bool
) -> Float[Array, "width width"]:
    posterior = model.output(0).posterior if model.separate else model.posterior
    fitted, dtype = _geometric_mean(model.posterior.ratio), rows.dtype
    if posterior.prior.cov is not None:
        return _made_proper(penalty(replace(posterior, ratio=fitted), rows.shape[1], dtype), rows)
    assumed = jnp.full_like(fitted, settings.ratio_with_votes if has_votes else settings.ratio)
    if isinstance(model.feature_map, Nystrom | Fourier):
        assumed = jnp.maximum(fitted, settings.ratio)
    return penalty(replace(posterior, ratio=assumed), rows.shape[1], dtype)


def _made_proper(root: Float[Array, "width width"], rows: Features) -> Float[Array, "width width"]:
    """Replace a flat prior, or one so vague that variances would overflow, by a faint one."""
    sizes, limits = jnp.abs(rows).max(axis=0), jnp.finfo(rows.dtype)
    faint = jnp.where(sizes > 0, 100 * float(limits.eps) * sizes, 1)
    is_flat = jnp.abs(jnp.diag(root)) <= float(limits.tiny) ** 0.4 * sizes
    return root + jnp.diag(jnp.where(is_flat, faint, 0))


def _geometric_mean(values: Array) -> Float[Array, ""]:
    return jnp.exp(jnp.log(values).mean())


def _root_mean_square(values: Array) -> Float[Array, ""]:
    return jnp.sqrt(jnp.mean(values**2))
