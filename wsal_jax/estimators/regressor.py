"""`BayesianRegressor`: closed-form Bayesian regression as a scikit-learn estimator."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from wsal_jax import blr
from wsal_jax._host.features import Names, as_features, check_finite
from wsal_jax._host.progress import progress
from wsal_jax.estimators.regression_chunks import LabelledRows, in_float64, means_at, prediction_at
from wsal_jax.estimators.regression_settings import (
    Function,
    apply_function,
    read_basis,
    read_prior,
    read_targets,
)
from wsal_jax.estimators.regression_tally import Tally
from wsal_jax.estimators.settings import read_weights

# A coefficient this much less certain than it would be alone is set by rounding errors.
_MOST_INFLATION = 1e26


class BayesianRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Bayesian regression whose intervals hold from three labels up. It computes in float64.

    Args:
        basis: "linear", "polynomial", "matern", "rbf", "auto" (a Matern curve and a linear trend,
            weighed by evidence), a function from rows to features, or a `blr.Basis`.
        degree: Of the polynomial basis.
        fit_intercept: Whether to add an intercept, whose prior is flat.
        prior_mean: The prior mean of the coefficients, in your units: one for all, or one each.
        prior_cov: Their prior variance, variances or covariance matrix; `np.inf` is a flat prior.
            With None, features are standardised and the prior's scale is averaged by evidence.
        noise: The standard deviation of the noise. With None it is inferred.

    Attributes:
        model_: The fitted `blr.Model`, with NumPy arrays as leaves.
        noise_: The standard deviation of the noise.
        log_evidence_: The log density of the targets under the prior.
    """

    _function: Function

    def __init__(
        self,
        basis: Any = "linear",
        *,
        degree: int = 2,
        fit_intercept: bool = True,
        prior_mean: Any = None,
        prior_cov: Any = None,
        noise: float | None = None,
    ) -> None:
        self.basis = basis
        self.degree = degree
        self.fit_intercept = fit_intercept
        self.prior_mean = prior_mean
        self.prior_cov = prior_cov
        self.noise = noise

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "BayesianRegressor":
        """Fit these rows alone. A weight counts as that many copies of its row.

        Rows are read in chunks, so a memory-mapped array of floats can be larger than memory.
        """
        return self.fit_batches([(X, y, sample_weight)])

    def fit_batches(self, batches: Iterable[Sequence[Any]]) -> "BayesianRegressor":
        """Fit the rows of all batches, each `(X, y)` or `(X, y, sample_weight)`, in one pass."""
        return self._learn(batches, None, None)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> "BayesianRegressor":
        """Add rows, under the settings of the first call. The result is that of one `fit`."""
        if not hasattr(self, "model_"):
            return self._learn([(X, y, sample_weight)], None, None, may_be_empty=True)
        return self._learn([(X, y, sample_weight)], self._tally, self._like, may_be_empty=True)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The mean at each row; on request also the deviation of a new label, noise included."""
        features = self._features(X)
        if not return_std:
            return means_at(self.model_, features)
        prediction = prediction_at(self.model_, features)
        return prediction.mean, prediction.std

    def predict_interval(self, X: Any, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """`(low, high)`: where a new label falls with probability `level`."""
        features = self._features(X)
        return blr.interval(prediction_at(self.model_, features), level)

    def formula(self, digits: int = 3) -> str:
        """The fitted polynomial as text, for the polynomial basis."""
        check_is_fitted(self)
        return blr.format_polynomial(self.model_, self._like[1], digits)

    @property
    def coef_(self) -> np.ndarray:
        """The coefficients in your units; a polynomial's follow `blr.polynomial_powers`."""
        return self._coefficients()[0]

    @property
    def intercept_(self) -> Any:
        """The prediction where all features are 0."""
        return self._coefficients()[1][()]

    @property
    def coef_cov_(self) -> np.ndarray:
        """The posterior covariance of `coef_`."""
        return self._coefficients()[2]

    def _learn(
        self,
        batches: Iterable[Sequence[Any]],
        tally: Tally | None,
        like: tuple[int, Names] | None,
        may_be_empty: bool = False,
    ) -> "BayesianRegressor":
        basis, function = read_basis(self.basis, self.degree)
        function, first_row = function if tally is None else self._function, 0
        for X, y, *weights in progress(batches, "fitting batches"):
            features, names = as_features(X, like=like, finite=False)
            check_finite(features, "features", names, first_row)
            like, n_rows = like or (features.shape[1], names), len(features)
            rows = LabelledRows(
                apply_function(function, features),
                read_targets(y, n_rows, first_row),
                read_weights(weights[0] if weights else None, n_rows),
            )
            tally = (tally or self._new_tally(basis, rows)).plus(rows)
            first_row += n_rows
        if tally is None or like is None:
            raise ValueError("there are no batches to fit. An iterator can be read only once.")
        model = tally.model()
        _check_fit(model, may_be_empty)
        self._keep(model, tally, like)
        self._function = function
        return self

    def _new_tally(self, basis: blr.Basis, rows: LabelledRows) -> Tally:
        prior = blr.Prior(
            self.prior_mean, self.prior_cov, self.noise, intercept=bool(self.fit_intercept)
        )
        return Tally(
            basis, read_prior(prior, basis, rows.features.shape[1]), rows.targets.shape[1:]
        )

    def _keep(self, model: blr.Model, tally: Tally, like: tuple[int, Names]) -> None:
        self.model_, self._tally, self._like = model, tally, like
        self.noise_ = np.sqrt(model.posterior.noise_variance)
        self.log_evidence_ = model.posterior.log_evidence[()]
        self.n_features_in_, names = like
        self.__dict__.pop("feature_names_in_", None)
        if names:
            self.feature_names_in_ = np.array(names, object)

    def _features(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return apply_function(self._function, as_features(X, like=self._like)[0])

    def _coefficients(self) -> tuple[Any, Any, Any]:
        check_is_fitted(self)
        posterior = self.model_.posterior
        if isinstance(self._tally.basis, blr.Polynomial):
            return in_float64(blr.polynomial_coefficients)(self.model_)
        if isinstance(self._tally.basis, blr.Linear):
            return posterior.coef, np.asarray(posterior.intercept), posterior.covariance
        raise AttributeError("only linear, polynomial and function bases have coefficients")


def _check_fit(model: blr.Model, may_be_empty: bool) -> None:
    posterior = model.posterior
    summary, cov = posterior.summary, posterior.prior.cov
    if summary.count == 0 and cov is None and not may_be_empty:
        raise ValueError(
            "found 0 sample(s), or only rows of weight zero, while a minimum of 1 is required. "
            "To predict from the prior alone, pass prior_cov."
        )
    if not np.isfinite(summary.factor).all():
        raise ValueError("the features or labels overflow float64 when squared. Rescale them.")
    with np.errstate(all="ignore"):
        squares = np.sum(summary.factor[:, : summary.n_features] ** 2, axis=0)
        variances = np.sum(posterior.factor**2, axis=-2) / posterior.noise_variance[..., None]
        is_fixed = np.isfinite(posterior.coef) & (variances * squares < _MOST_INFLATION)
    if cov is not None and np.isinf(cov).any() and not is_fixed.all():
        raise ValueError(
            "with a flat prior, these rows do not determine all coefficients: there are too few, "
            "or a column is constant or repeats others. Pass a finite prior_cov, or None."
        )
    if not np.isfinite(posterior.coef).all():
        raise ValueError("the fit overflows float64. Rescale the data, the prior or the noise.")
