"""Read the basis, the prior and the targets of a regression, and say what is wrong with them."""

from collections.abc import Callable
from dataclasses import replace
from math import comb
from numbers import Integral, Real
from typing import Any

import numpy as np

from wsal_jax import blr
from wsal_jax._host.features import as_features, as_numbers, check_finite
from wsal_jax.blr.kernels import KINDS

MOST_FEATURES = 5000

Function = Callable[[np.ndarray], Any] | None


def read_basis(basis: Any, degree: Any = 2) -> tuple[blr.Basis, Function]:
    """The basis, and the user's function if it is to be applied first."""
    if isinstance(basis, str):
        named: dict[str, blr.Basis] = {
            "auto": blr.Kernel(),
            "linear": blr.Linear(),
            "polynomial": blr.Polynomial(degree),
            **{kind: blr.Kernel(kind) for kind in KINDS},
        }
        if basis not in named:
            raise ValueError(f"basis must be one of {list(named)} or a function, not {basis!r}.")
        basis = named[basis]
    if isinstance(basis, blr.Polynomial) and not (
        isinstance(basis.degree, Integral) and 1 <= int(basis.degree) <= 50
    ):
        raise ValueError(f"degree must be a whole number from 1 to 50, not {basis.degree!r}.")
    if isinstance(basis, blr.Basis) and not isinstance(basis, type):
        return basis, None
    if callable(basis):
        return blr.Linear(), basis
    raise ValueError(f"basis must be a name, a function or a blr.Basis, not {basis!r}.")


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
    if width > MOST_FEATURES:
        raise ValueError(
            f"the model would have {width:,} features, and the limit is {MOST_FEATURES:,}. "
            "Reduce the columns first, for instance with PCA, or lower the degree."
        )
    return width


def read_targets(y: Any, n_rows: int, first_row: int = 0) -> np.ndarray:
    """One finite number for each row, or a row of them."""
    if y is None:
        raise ValueError("the fit requires y to be passed, but the target y is None.")
    targets = as_numbers(y, "labels")
    if targets.ndim not in (1, 2) or len(targets) != n_rows or 0 in targets.shape[1:]:
        raise ValueError(
            f"y has shape {targets.shape}, for {n_rows} rows of features. "
            "Pass one number for each row, or one column for each output."
        )
    check_finite(targets, "labels", first_row=first_row)
    return targets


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
        f"{name} has shape {shape}, but the model has {width} coefficients beside the intercept. "
        "For a prior on the intercept, pass fit_intercept=False and add a column of ones."
    )
