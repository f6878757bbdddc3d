"""Numeric sources as the prior of a regression.

The combined sources train a regression, whose guess `g(x)` needs features only. Answers then fit a
line through `y - g(x)` as a function of `g(x)`, which repairs a wrong zero, unit or sign.
"""

from dataclasses import replace

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from wsal_jax import blr
from wsal_jax._core import Scalar, jit, pytree
from wsal_jax.blr.summary import Features
from wsal_jax.joint.model import PerRow
from wsal_jax.joint.numeric import NumericSources, Values, combine_numeric, fit_numeric_sources


@pytree
class Guess:
    """A regression on the combined sources.

    Attributes:
        sources: What each source does to the target.
        model: The regression.
        scaling: The mean and deviation of its guesses.
    """

    sources: NumericSources
    model: blr.Model
    scaling: blr.Scaling

    def __call__(self, features: Features) -> PerRow:
        return self.model.predict(features).mean

    @property
    def unit(self) -> Float[Array, ""]:
        """How far answers are expected to lie from the guess, until two of them differ."""
        return jnp.sqrt(self.model.posterior.noise_variance)


@pytree
class Calibration:
    """A `line` through the guess's errors, and whether the answers leave any use for the guess."""

    line: blr.Model
    is_used: Bool[Array, ""]

    def add_to(self, rest: blr.Prediction, guesses: PerRow) -> blr.Prediction:
        """The calibrated guess plus the `rest`, which already has the level's uncertainty."""
        line = self.line.predict(guesses[:, None])
        slope_variance = self.is_used * (line.model_variance - self.line.posterior.level_variance)
        # The line's slope took one degree of freedom from the errors that the rest was fitted on.
        widening = 1 + self.is_used / jnp.maximum(rest.dof - 1, 1)
        return blr.Prediction(
            rest.mean + self.is_used * (guesses + line.mean),
            widening * rest.model_variance + slope_variance,
            widening * rest.variance + slope_variance,
            rest.dof,
        )


def fit_guess(
    features: Features,
    values: Values,
    weights: PerRow,
    basis: blr.Basis,
    prior: blr.Prior,
    scaling: blr.Scaling,
) -> Guess:
    """Combine the sources without labels, and fit a regression to the result."""
    values = jnp.where(weights[:, None] > 0, values, jnp.nan)
    sources = fit_numeric_sources(values, weights)
    targets, precisions = numeric_targets(sources, values)
    # These say how precise the rows are, and must not count as fewer rows.
    precisions *= weights
    precisions *= weights.sum() / jnp.maximum(precisions.sum(), jnp.finfo(weights.dtype).tiny)
    model = blr.fit_model(features, targets, basis, replace(prior, noise=None), precisions, scaling)
    guesses = model.predict(features).mean[:, None]
    return Guess(sources, model, blr.standardizer(blr.moments(guesses, weights)))


def refine(
    guess: Guess,
    calibration: Calibration,
    values: Values,
    guesses: PerRow,
    means: PerRow,
    labels: PerRow,
) -> PerRow:
    """`means` plus what each row's own sources know, as far as the `labels` (or NaN) bear out."""
    targets, weights = numeric_targets(guess.sources, values)
    gain = 1 + calibration.line.posterior.coef[0] / guess.scaling.scale[0]
    refined = means + gain * beyond_features(targets, weights, guesses, guess.sources.variance)
    gaps = (gain * weights * (targets - guesses))[:, None]
    prior = blr.Prior(cov=1.0, unit=guess.unit, intercept=False)
    correction = blr.fit_model(gaps, labels - refined, prior=prior).predict(gaps).mean
    return jnp.where(calibration.is_used, refined + correction, means)


@jit
def numeric_targets(sources: NumericSources, values: Values) -> tuple[PerRow, PerRow]:
    """An unbiased estimate of each row's target, and its weight: the share of it that is signal.

    The posterior mean would not do. It is shrunk, and a regression on it would be too flat.
    """
    mean, variance = combine_numeric(sources, values)
    has_value = jnp.any(~jnp.isnan(values) & (sources.share > 0)[None], axis=1)
    weights = jnp.where(has_value, 1 - variance / sources.variance, 0).clip(0)
    return sources.mean + (mean - sources.mean) / jnp.where(weights > 0, weights, 1), weights


@jit
def beyond_features(targets: PerRow, weights: PerRow, guesses: PerRow, variance: Scalar) -> PerRow:
    """What each row's sources know of it that a guess from its features does not.

    `targets` and `weights` come from `numeric_targets`, and `variance` is the true target's. The
    gap to the guess is shrunk by the share of it that the sources' own noise cannot explain.
    """
    gaps = jnp.where(weights > 0, targets - guesses, 0)
    noise = variance * (1 - weights)  # times the weight, as every variance below is
    missed = jnp.sum(weights * (weights * gaps**2 - noise)) / jnp.sum(weights**2)
    signal = jnp.maximum(missed, 0) * weights
    return gaps * signal / jnp.where(signal > 0, signal + noise, 1)
