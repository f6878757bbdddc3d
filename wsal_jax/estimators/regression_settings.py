"""Read the basis, the prior and the targets of a regression, and say what is wrong with them."""

from collections.abc import Callable
from dataclasses import replace
from math import comb
from numbers import Integral, Real
from typing import Any

import numpy as np

from wsal_jax import blr
from wsal_jax._host.features import as_features, as_numbers, check_finite

MAX_FEATURES = 5000

Function = Callable[[np.ndarray], Any] | None


def read_basis(basis: Any, degree: Any = 2) -> tuple[blr.Basis, Function]:
    """The basis, and the user's function if it is to be applied first."""
    if callable(basis) and not isinstance(basis, blr.Basis):
        return blr.Linear(), basis
    is_polynomial = isinstance(basis, str) and basis == "polynomial"
    basis = blr.Polynomial(degree) if is_polynomial else blr.as_basis(basis)
    if isinstance(basis, blr.Polynomial) and not (
        isinstance(basis.degree, Integral) and 1 <= int(basis.degree) <= 50
    ):
        raise ValueError(f"degree must be a whole number from 1 to 50, not {basis.degree!r}.")
    return basis, None


def apply_function(function: Function, features: np.ndarray) -> np.ndarray:
    """The features that the user's function makes of these rows."""
    if function is None:
        return features
    made = as_features(function(features), finite=False)[0]
    if len(made) != len(features):
        raise ValueError(
            f"the basis function made {len(made)} rows of {len(features)}. "
            "It must return one row of features for each row."
        )
    check_finite(made, "the basis function's features")
    return made


def read_prior(prior: blr.Prior, basis: blr.Basis, n_inputs: int) -> blr.Prior:
    """The prior in float64, once it and the basis are known to suit `n_inputs` features."""
    width = checked_width(basis, n_inputs)
    mean, cov, noise = prior.mean, prior.cov, prior.noise
    if isinstance(basis, blr.Polynomial) and prior.has_size(width + 1):
        width += 1  # the constant term's entry
    if isinstance(basis, blr.Kernel):
        _check_kernel(basis, n_inputs, mean, cov)
    if noise is not None and not (isinstance(np.asarray(noise)[()], Real) and 0 < noise < np.inf):
        raise ValueError(f"noise must be a standard deviation above 0, or None; got {noise!r}.")
    fields: dict[str, Any] = {
        "mean": None if mean is None else _read_mean(mean, width),
        "cov": None if cov is None else _read_cov(cov, width),
        "noise": None if noise is None else float(noise),
    }
    return replace(prior, **fields)


def checked_width(basis: blr.Basis, n_inputs: int) -> int:
    """The number of coefficients, not counting a kernel's own."""
    width = n_inputs
    if isinstance(basis, blr.Polynomial):
        width = comb(n_inputs + basis.degree, basis.degree) - 1
    if width > MAX_FEATURES:
        raise ValueError(
            f"the model would have {width:,} features, and the limit is {MAX_FEATURES:,}. "
            "Reduce the columns first, for instance with PCA, or lower the degree."
        )
    return width


def read_robust(robust: Any) -> blr.Robust | None:
    """The settings of a robust fit, or None for a plain one."""
    if isinstance(robust, bool | np.bool_):
        return blr.Robust() if robust else None
    if not isinstance(robust, blr.Robust | None):
        raise ValueError(f"robust must be True, False or a blr.Robust, not {robust!r}.")
    return robust


def _check_kernel(kernel: blr.Kernel, n_inputs: int, mean: Any, cov: Any) -> None:
    if mean is not None or np.ndim(cov) or (cov is not None and np.isinf(cov)):
        raise ValueError(
            "kernel features have no coefficients in your units. Leave out the prior mean, and "
            "give the prior covariance as one finite number: the variance of the function."
        )
    scales = np.asarray(1.0 if kernel.length_scale is None else kernel.length_scale, float)
    if scales.shape not in ((), (n_inputs,)) or not (scales > 0).all():
        raise ValueError(f"length_scale must be one number above 0, or {n_inputs}; got {scales}.")


def _read_mean(mean: Any, width: int) -> np.ndarray:
    mean = as_numbers(mean, "prior_mean")
    if mean.shape not in ((), (width,)):
        raise _wrong_shape("prior_mean", mean.shape, width)
    check_finite(mean.reshape(-1), "the entries of prior_mean")
    return mean


def _read_cov(cov: Any, width: int) -> np.ndarray:
    cov = as_numbers(cov, "prior_cov")
    if cov.shape not in ((), (width,), (width, width)):
        raise _wrong_shape("prior_cov", cov.shape, width)
    variances = np.diag(cov) if cov.ndim == 2 else cov
    for entry in np.flatnonzero(~(variances > 0))[:1]:
        raise ValueError(
            f"prior_cov gives coefficient {entry} a variance of {variances.flat[entry]}. "
            "Pass variances above 0; infinity is a flat prior."
        )
    if cov.ndim < 2 or np.count_nonzero(cov) == width:
        return variances
    check_finite(cov, "the entries of prior_cov")
    correlation = cov / np.sqrt(np.outer(variances, variances))
    if not np.allclose(correlation, correlation.T) or np.linalg.eigvalsh(correlation)[0] <= 0:
        raise ValueError("prior_cov is no covariance: make it symmetric and positive definite.")
    return cov


def _wrong_shape(name: str, shape: tuple[int, ...], width: int) -> ValueError:
    return ValueError(
        f"{name} has shape {shape}, but the model has {width} coefficients. "
        "For a prior on the intercept, give a polynomial basis one more entry in front, in both "
        "mean and covariance; with another, pass fit_intercept=False and add a column of ones."
    )
