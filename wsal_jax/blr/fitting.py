"""Adapt a basis and fit a posterior on it, for each output, with stated noise and outliers."""

from dataclasses import dataclass, replace

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from wsal_jax._core import Scalar, choose, iterate, jit, row_weights
from wsal_jax.blr.bases import Basis, FeatureMap, Linear
from wsal_jax.blr.evidence import student_variance
from wsal_jax.blr.kernels import KINDS, Kernel
from wsal_jax.blr.model import Model
from wsal_jax.blr.polynomial import Polynomial
from wsal_jax.blr.posterior import solve
from wsal_jax.blr.prior import Prior
from wsal_jax.blr.residuals import PerRow, smoother
from wsal_jax.blr.robust import Robust, find_outliers
from wsal_jax.blr.scaling import Scaling, moments, standardizer
from wsal_jax.blr.summary import Features, Summary, Targets, Weights, summarize

BASES: dict[str, Basis] = {
    "auto": Kernel(),
    "linear": Linear(),
    "polynomial": Polynomial(),
    **{kind: Kernel(kind) for kind in KINDS},
}


def as_basis(basis: Basis | str | None) -> Basis:
    """The basis that a name stands for. None is the linear one."""
    basis = "linear" if basis is None else basis
    if isinstance(basis, str) and basis in BASES:
        return BASES[basis]
    if isinstance(basis, Basis) and not isinstance(basis, type):
        return basis
    raise ValueError(f"basis must be one of {list(BASES)} or a blr.Basis, not {basis!r}.")


def fit_model(
    features: Features,
    targets: Targets,
    basis: Basis | str | None = None,
    prior: Prior | None = None,
    weights: Weights | None = None,
    scaling: Scaling | None = None,
    noise: Targets | None = None,
    robust: Robust | None = None,
) -> Model:
    """Adapt a basis to these rows, and fit a posterior on it.

    Args:
        features: The labelled rows. A row may come several times.
        targets: NaN is missing. With a column for each output, each gets a separate model.
        basis: A `Basis` or its name; by default "linear".
        prior: What is known of the coefficients and the noise.
        weights: How many copies each row counts as; 0 marks padding.
        scaling: By default that of these rows. With few, pass the pool's, from `standardizer`.
        noise: The standard deviation of each target's noise, above 0. NaN is not stated: such
            targets share `prior.noise`, or one that is inferred.
        robust: When to leave a target out as an outlier; by default never.
    """
    basis, prior = as_basis(basis), Prior() if prior is None else prior
    return _fit_model(features, targets, basis, prior, weights, scaling, noise, robust)


def adapt(
    basis: Basis | str,
    scaling: Scaling | None,
    features: Features,
    targets: Targets,
    weights: Weights,
    prior: Prior | None = None,
) -> FeatureMap:
    """The feature map of `basis` for these labelled rows. The default scaling is their own."""
    prior = Prior() if prior is None else prior
    return _adapt(as_basis(basis), prior, scaling, features, targets, weights)


@jit
def solve_model(
    basis: Basis,
    feature_map: FeatureMap,
    summary: Summary,
    prior: Prior,
    count: Scalar | None = None,
) -> Model:
    """The model from a summary of the map's features; `count` rows, if not its total weight.

    A map tuned to the targets fits them better than it will fit new rows, so the inferred
    variances are widened, much as in Akaike's final prediction error.
    """
    standardize = prior.standardize and not feature_map.is_standardized
    intercept = prior.intercept and not feature_map.has_constant
    posterior = solve(summary, replace(prior, standardize=standardize, intercept=intercept))
    posterior = replace(posterior, is_partial=not feature_map.is_exact)
    if feature_map.n_tuned is None or not isinstance(basis, Kernel):
        return Model(feature_map, posterior)
    count = summary.count if count is None else count
    optimism = jnp.asarray(basis.optimism, summary.mean.dtype)
    gain = 1 + optimism * feature_map.n_tuned / jnp.maximum(count + optimism, 1)
    names = ["prior_variance"] + ["level_variance", "noise_variance"] * (prior.noise is None)
    widened = {name: gain * getattr(posterior, name) for name in names}
    return Model(feature_map, replace(posterior, factor=gain**0.5 * posterior.factor, **widened))


@jit
def _adapt(
    basis: Basis,
    prior: Prior,
    scaling: Scaling | None,
    features: Features,
    targets: Targets,
    weights: Weights,
) -> FeatureMap:
    scaling = standardizer(moments(features, weights)) if scaling is None else scaling
    return basis.adapt(prior, scaling, features, targets, weights)


@jit
def _fit_model(
    features: Features,
    targets: Targets,
    basis: Basis,
    prior: Prior,
    weights: Weights | None,
    scaling: Scaling | None,
    noise: Targets | None,
    robust: Robust | None,
) -> Model:
    chex.assert_rank([features, targets], [2, {1, 2}])
    chex.assert_equal_shape_prefix([features, targets], 1)
    dtype = jnp.result_type(features, targets, 1.0)
    features, targets = features.astype(dtype), targets.astype(dtype)
    weights = row_weights(weights, len(features), dtype)
    if noise is not None:
        chex.assert_equal_shape([targets, noise])
        noise = noise.astype(dtype)

    def fit_output(columns: tuple[PerRow, PerRow | None]) -> Model:
        is_missing = jnp.isnan(columns[0])
        known, used = jnp.where(is_missing, 0, columns[0]), jnp.where(is_missing, 0, weights)
        units = standardizer(moments(features, used)) if scaling is None else scaling
        rows = _Output(basis, prior, units, features, known, used, columns[1])
        return rows.fit()[0] if robust is None else _fit_robustly(rows, robust)

    if targets.ndim == 1:
        return fit_output((targets, noise))
    columns = targets.T, None if noise is None else noise.T
    return replace(jax.lax.map(fit_output, columns), separate=True)


@dataclass(frozen=True)
class _Output:
    """All that the fit of one output depends on."""

    basis: Basis
    prior: Prior
    scaling: Scaling
    features: Features
    targets: PerRow
    weights: Weights
    noise: PerRow | None

    def fit(self) -> tuple[Model, PerRow]:
        """The model, and each target's precision over that of the model's own noise."""
        if self.noise is None:
            ones = jnp.ones_like(self.weights)
            return self.fit_with(self.prior, ones), ones
        if self.prior.noise is not None:
            precisions = self.precisions(self.prior.noise**2)
            return self.fit_with(self.prior, precisions), precisions
        return _fit_unstated_noise(self)

    def fit_with(self, prior: Prior, precisions: PerRow) -> Model:
        rows, count = (self.targets, self.weights * precisions), self.weights.sum()
        feature_map = self.basis.adapt(prior, self.scaling, self.features, *rows)
        summary = summarize(feature_map(self.features), *rows)
        model = solve_model(self.basis, feature_map, summary, prior, count)
        if self.noise is None or prior.noise is None:
            return model
        # The summary counts a precise target as many targets, and each brings a normal's constant.
        excess = (summary.count - count) * jnp.log(2 * jnp.pi * prior.noise**2)
        shift = (excess + self.weights @ jnp.log(precisions)) / 2
        evidence = model.posterior.log_evidence + shift
        return replace(model, posterior=replace(model.posterior, log_evidence=evidence))

    @property
    def is_stated(self) -> Bool[Array, " rows"]:
        assert self.noise is not None
        return self.noise > 0

    @property
    def stated_variances(self) -> PerRow:
        assert self.noise is not None
        return jnp.where(self.is_stated, self.noise, 1) ** 2

    def precisions(self, variance: Scalar) -> PerRow:
        most = float(jnp.finfo(self.weights.dtype).eps) ** -0.4  # so that other rows keep digits
        return jnp.where(self.is_stated, jnp.minimum(variance / self.stated_variances, most), 1)


def _fit_unstated_noise(rows: _Output) -> tuple[Model, PerRow]:
    """Infer the noise of the targets that have none stated, by MacKay's fixed point.

    Their variance is their squared residuals over the degrees of freedom that the fit leaves them.
    Of fewer than three, the rest come from a first fit, which takes a stated noise only as a reason
    to trust a target less. Where all are stated, a new target gets the geometric mean of theirs.
    """
    stated, unstated = rows.weights * rows.is_stated, rows.weights * ~rows.is_stated
    has_stated, has_unstated = stated.any(), unstated.any()
    scale = standardizer(moments(rows.targets[:, None], rows.weights)).scale[0]
    doubts = jnp.minimum(rows.precisions(scale**2), 1)
    first = rows.fit_with(rows.prior, doubts)
    typical = jnp.exp(stated @ jnp.log(rows.stated_variances) / (stated.sum() + ~has_stated))
    guess = first.posterior.noise_variance / student_variance(first.posterior.dof)
    guess = jnp.where(has_unstated, guess, typical)

    def refit(state: tuple) -> tuple[tuple, Array]:
        variance, precisions = state[0], rows.precisions(state[0])
        model = rows.fit_with(replace(rows.prior, noise=jnp.sqrt(variance)), precisions)
        fit = smoother(model, rows.features, rows.targets, rows.weights * precisions)
        left = jnp.sum(jnp.maximum(unstated - fit.leverage, 0))
        dof = jnp.maximum(left, 3)
        new = ((dof - left) * guess + jnp.sum(fit.residuals**2, where=unstated > 0)) / dof
        dof = jnp.where(has_unstated, dof, jnp.inf)
        noise_variance = model.posterior.noise_variance * student_variance(dof)
        posterior = replace(model.posterior, dof=dof, noise_variance=noise_variance)
        model = replace(model, posterior=replace(posterior, prior=first.posterior.prior))
        return (new, model, precisions), has_stated * jnp.abs(jnp.log(new / variance))

    start = guess, first, doubts
    _, model, precisions = iterate(refit, start, max_steps=8, tol=0.1, differentiable=True)[0]
    return choose(has_stated, (model, precisions), (first, doubts))


def _fit_robustly(rows: _Output, robust: Robust) -> Model:
    """Fit without the outliers and judge all rows by that fit, until the two agree."""

    @jit  # so that it is traced once, for its shapes and for the loop
    def fit_without(outliers: Bool[Array, " rows"]) -> tuple[Model, PerRow]:
        model, precisions = replace(rows, weights=rows.weights * ~outliers).fit()
        return replace(model, outliers=outliers), precisions

    def refit(state: tuple) -> tuple[tuple, Array]:
        _, left_out, threshold = state
        model, precisions = fit_without(left_out)
        judged = model, rows.features, rows.targets, rows.weights * precisions
        fit = smoother(*jax.lax.stop_gradient(judged))
        outliers = find_outliers(
            replace(robust, threshold=threshold), fit, jax.lax.stop_gradient(rows.targets)
        )
        return (model, outliers, robust.threshold), jnp.sum(outliers != left_out).astype(
            rows.targets.dtype
        )

    none = jnp.zeros(len(rows.targets), bool)
    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(fit_without, none)[0])
    start, passes = (blank, none, robust.suspicion), robust.max_passes
    (model, *_), status = iterate(refit, start, max_steps=passes, tol=0, differentiable=True)
    return replace(model, status=status)
