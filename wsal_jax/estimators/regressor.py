"""`BayesianRegressor`: closed-form Bayesian regression as a scikit-learn estimator."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from wsal_jax import blr
from wsal_jax._host.alignment import check_aligned
from wsal_jax._host.streaming import in_float64
from wsal_jax._host.streaming_fit import StreamingFit
from wsal_jax._host.summaries import (
    SMALL_ROWS,
    check_determined,
    means_at,
    n_padded_columns,
    prediction_at,
    with_width,
    without_padding,
)
from wsal_jax.estimators.regression_batches import Batch, Batches, Reader
from wsal_jax.estimators.regression_settings import (
    read_basis,
    read_prior,
    read_robust,
)


class BayesianRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """`blr.fit_model` in float64, on any number of rows. Its intervals hold from three labels up.

    Args:
        basis: "linear", "polynomial", "matern", "rbf", "auto" (a Matern curve and a linear trend,
            weighed by evidence), a function from rows to features, or a `blr.Basis`.
        degree: Of the polynomial basis.
        fit_intercept: Whether to add an intercept, whose prior is flat.
        prior_mean: The prior mean of the coefficients, in your units: one for all, or one each.
        prior_cov: Their prior variance, variances or covariance matrix; `np.inf` is a flat prior.
            With None, features are standardised and the prior's scale is averaged by evidence.
        noise: The standard deviation of the noise. With None it is inferred.
        robust: Whether to leave out labels that the others contradict; or a `blr.Robust`.

    Attributes:
        noise_: The standard deviation of the noise.
        log_evidence_: The log density of the targets under the prior.
    """

    def __init__(
        self,
        basis: Any = "linear",
        *,
        degree: int = 2,
        fit_intercept: bool = True,
        prior_mean: Any = None,
        prior_cov: Any = None,
        noise: float | None = None,
        robust: bool | blr.Robust = False,
    ) -> None:
        self.basis = basis
        self.degree = degree
        self.fit_intercept = fit_intercept
        self.prior_mean = prior_mean
        self.prior_cov = prior_cov
        self.noise = noise
        self.robust = robust

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "BayesianRegressor":
        """Fit these rows alone. A weight counts as that many copies of its row.

        Rows are read in chunks, so a memory-mapped array of floats can be larger than memory.
        """
        reader, fit = self._start(X, y)
        return self._keep(reader, fit.plus([reader.rows((X, y, sample_weight))]))

    def fit_batches(self, batches: Iterable[Batch]) -> "BayesianRegressor":
        """Fit the rows of all batches, each `(X, y)` or `(X, y, sample_weight)`."""
        rest = iter(batches)
        if (first := next(rest, None)) is None:
            raise ValueError("there are no batches to fit. An iterator can be read only once.")
        reader, fit = self._start(*first[:2])
        blocks = Batches(reader, chain([first], rest), batches)
        return self._keep(
            reader, fit.plus(iter(blocks) if isinstance(batches, Iterator) else blocks)
        )

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> "BayesianRegressor":
        """Add rows, under the settings of the first call. The result is that of one `fit`."""
        reader, fit = (self._reader, self._fit) if hasattr(self, "_fit") else self._start(X, y)
        added = fit.plus([reader.rows((X, y, sample_weight))])
        return self._keep(reader, added, may_be_empty=True)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The mean at each row; on request also the deviation of a new label, noise included."""
        if not return_std:
            return means_at(*self._model_and_rows(X))
        prediction = prediction_at(*self._model_and_rows(X))
        return prediction.mean, prediction.std

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination, R squared."""
        check_aligned(X=X, y=y, sample_weight=sample_weight)
        return super().score(X, y, sample_weight)

    def predict_interval(self, X: Any, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """`(low, high)`: where a new label falls with probability `level`."""
        return blr.interval(prediction_at(*self._model_and_rows(X)), level)

    def formula(self, digits: int = 3) -> str:
        """The fitted polynomial as text, for the polynomial basis."""
        model, coder = self.model_, self._reader.featurizer
        return blr.format_polynomial(model, coder.feature_names_in and coder.names, digits)

    @property
    def model_(self) -> blr.Model:
        """The fitted `blr.Model`, with NumPy arrays as leaves."""
        check_is_fitted(self)
        return without_padding(self._model, self._reader.n_padded)

    @property
    def outliers_(self) -> np.ndarray:
        """For a robust fit, which labels were left out: booleans in the shape of `y`."""
        if self.model_.outliers is None:
            raise AttributeError("only a fit with robust=True looks for outliers")
        return np.asarray(self._model.outliers).T

    @property
    def coef_(self) -> np.ndarray:
        """The coefficients in your units; a polynomial's follow `blr.polynomial_powers`."""
        return self._coefficients()[0]

    @property
    def intercept_(self) -> Any:
        """The prediction where all features are 0."""
        return np.asarray(self._coefficients()[1])[()]

    @property
    def coef_cov_(self) -> np.ndarray:
        """The posterior covariance of `coef_`."""
        return self._coefficients()[2]

    def _start(self, X: Any, y: Any) -> tuple[Reader, StreamingFit]:
        basis, function = read_basis(self.basis, self.degree)
        reader, robust = Reader.like(X, y, function), read_robust(self.robust)
        # Numbers are only measured here, since checking them twice would slow a large fit.
        is_plain = function is None and reader.featurizer.table is None
        width = reader.featurizer.n_features_in if is_plain else reader.features(X).shape[1]
        settings = self.prior_mean, self.prior_cov, self.noise
        prior = read_prior(blr.Prior(*settings, intercept=bool(self.fit_intercept)), basis, width)
        reader = replace(reader, n_padded=n_padded_columns(basis, prior, len(np.asarray(y)), width))
        fit, coder = StreamingFit(basis, prior, reader.output_shape, robust), reader.featurizer
        if isinstance(basis, blr.Kernel) and coder.table is not None:
            columns = coder.groups, coder.is_categorical
            groups, categorical = (np.pad(part, (0, reader.n_padded)) for part in columns)
            fit = replace(fit, groups=groups, categorical=categorical)
        return reader, fit

    def _keep(
        self,
        reader: Reader,
        fit: StreamingFit,
        model: blr.Model | None = None,
        may_be_empty: bool = False,
    ) -> "BayesianRegressor":
        """Take on a fit and its model, once nothing more can fail."""
        model = model or fit.model()
        check_determined(model, may_be_empty)
        self._reader, self._fit, self._model = reader, fit, model
        self.noise_ = np.sqrt(model.posterior.noise_variance)
        self.log_evidence_ = model.posterior.log_evidence[()]
        self.n_features_in_ = reader.featurizer.n_features_in
        self.__dict__.pop("feature_names_in_", None)
        if names := reader.featurizer.feature_names_in:
            self.feature_names_in_ = np.array(names, object)
        return self

    def _model_and_rows(self, X: Any) -> tuple[blr.Model, np.ndarray]:
        check_is_fitted(self)
        features = self._reader.features(X)
        if len(features) > SMALL_ROWS:
            return self.model_, features
        return self._model, with_width(features, features.shape[1] + self._reader.n_padded)

    def _coefficients(self) -> tuple[Any, Any, Any]:
        model = self.model_
        if isinstance(self._fit.basis, blr.Polynomial):
            return in_float64(blr.polynomial_coefficients)(model)
        if not isinstance(self._fit.basis, blr.Linear):
            raise AttributeError("only linear, polynomial and function bases have coefficients")
        if isinstance(model.feature_map, blr.Identity) and not model.separate:
            return model.posterior.coef, model.posterior.intercept, model.posterior.covariance
        return in_float64(blr.linear_coefficients)(model)
