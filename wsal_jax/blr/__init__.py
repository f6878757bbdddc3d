"""Bayesian linear regression in closed form.

`fit` is `summarize` and then `solve`; summaries `merge`, so rows can come in any pieces.
`fit_model` first adapts a basis: `Linear`, `Polynomial`, `Kernel`, or your own.
"""

from wsal_jax.blr.bases import Basis, Exact, FeatureMap, Identity, Linear
from wsal_jax.blr.fitting import adapt, as_basis, fit_model
from wsal_jax.blr.kernels import Kernel
from wsal_jax.blr.model import (
    Model,
    covariance_between,
    expand,
    interval,
    linear_coefficients,
    sample,
)
from wsal_jax.blr.polynomial import (
    Polynomial,
    format_polynomial,
    polynomial_coefficients,
    polynomial_features,
    polynomial_powers,
)
from wsal_jax.blr.posterior import Posterior, Prediction, fit, predict, solve, update
from wsal_jax.blr.prior import Prior
from wsal_jax.blr.robust import Robust
from wsal_jax.blr.scaling import Fences, Moments, Scaling, fences, moments, standardizer
from wsal_jax.blr.summary import Summary, merge, summarize
from wsal_jax.blr.tuning import Hyperprior

__all__ = [
    "Basis",
    "Exact",
    "FeatureMap",
    "Fences",
    "Hyperprior",
    "Identity",
    "Kernel",
    "Linear",
    "Model",
    "Moments",
    "Polynomial",
    "Posterior",
    "Prediction",
    "Prior",
    "Robust",
    "Scaling",
    "Summary",
    "adapt",
    "as_basis",
    "covariance_between",
    "expand",
    "fences",
    "fit",
    "fit_model",
    "format_polynomial",
    "interval",
    "linear_coefficients",
    "merge",
    "moments",
    "polynomial_coefficients",
    "polynomial_features",
    "polynomial_powers",
    "predict",
    "sample",
    "solve",
    "standardizer",
    "summarize",
    "update",
]
