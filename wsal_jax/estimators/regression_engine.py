"""The model behind a regression learner."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from wsal_jax import active, blr
from wsal_jax._host.features import as_features, as_numbers, check_finite
from wsal_jax.estimators.numeric_report import NumericReport
from wsal_jax.estimators.numeric_votes import NumericVotes
from wsal_jax.estimators.regression_chunks import (
    FEWEST_ROWS,
    LabelledRows,
    fit_rows,
    means_at,
    moments_of,
    prediction_at,
    scaling_of,
)
from wsal_jax.estimators.regression_picks import CANDIDATES, Picker, Request, Tuning
from wsal_jax.estimators.regression_settings import Function, apply_function, read_basis, read_prior
from wsal_jax.estimators.settings import read_choice

LOG_ODDS_FOR_VOTES = 3.0


class Explanation(NamedTuple):
    """The answers as the votes' calibrated guess, if there is one, plus a model of the rest."""

    model: blr.Model
    calibration: blr.Model | None


class RegressionEngine:
    """A Bayesian regression on the answers; with votes, on what the votes' guess leaves over."""

    def __init__(
        self,
        pool: np.ndarray,
        *,
        votes: Any,
        label_model: Any,
        classes: Any,
        strategy: Any,
        basis: Any,
        random_state: int,
        prior: blr.Prior | None = None,
    ) -> None:
        if label_model is not None or classes is not None:
            raise ValueError("label_model and classes are for classification. Leave them out.")
        if not isinstance(prior, blr.Prior | None):
            raise ValueError(f"prior must be a blr.Prior(mean, cov, noise), not {prior!r}.")
        self._basis, self._function = read_basis(basis)
        self._pool = apply_function(self._function, pool)
        self._prior = read_prior(prior or blr.Prior(), self._basis, self._pool.shape[1])
        _check_prior(self._prior, votes)
        is_fixed = isinstance(self._basis, blr.Linear | blr.Polynomial)
        # Variance trusts the model, and fixed features are seldom right with no other help.
        is_informed = any(it is not None for it in (self._prior.mean, self._prior.cov, votes))
        default = "lcmd" if is_fixed and not is_informed else "variance_reduction"
        strategy = _read_strategy(strategy, default, self._function, pool.shape[1])
        self._picker = Picker(self._pool, strategy, is_fixed)
        self._scaling = scaling_of(moments_of(self._pool))
        self._votes = None
        if votes is not None:
            self._votes = NumericVotes.read(
                votes, self._pool, self._basis, self._prior, self._scaling
            )
        self.fit(np.empty(0, np.int64), np.empty(0))

    def check(self, labels: Any) -> np.ndarray:
        labels = as_numbers(labels, "labels")
        if labels.shape[1:] not in ((), (1,)):
            raise ValueError(f"labels have shape {labels.shape}. Pass one number for each row.")
        check_finite(labels, "labels")
        return labels.reshape(-1)

    def fit(self, positions: np.ndarray, labels: np.ndarray) -> None:
        """Only note the answers: a run of questions needs far fewer fits than predictions do."""
        self._positions, self._labels = positions, labels
        self._latest: Explanation | None = None

    def select(self, n: int, available: np.ndarray, pending: np.ndarray, seed: int) -> np.ndarray:
        picker, answers = self._picker, (self._positions, self._labels)
        if isinstance(picker.strategy, active.Random):
            return np.random.default_rng(seed).choice(np.flatnonzero(available), n, replace=False)
        if picker.needs_labels:
            picker.tuning = Tuning(self.model, *answers)
        elif picker.tuning is None or not picker.tuning.holds_for(*answers):
            picker.tuning, picker.plan = Tuning(self._model_for_picks(), *answers), None
        return picker.pick(Request(int(n), available, self._positions, pending), seed, self._means)

    @property
    def model(self) -> blr.Model:
        return self._explanation().model

    def predict(self, features: Any) -> np.ndarray:
        return self._means(apply_function(self._function, features))

    def predict_std(self, features: Any) -> tuple[np.ndarray, Any]:
        prediction = self._prediction(apply_function(self._function, features))
        return np.asarray(prediction.mean), prediction.std

    def predict_interval(self, features: Any, level: float) -> tuple[np.ndarray, np.ndarray]:
        return blr.interval(self._prediction(apply_function(self._function, features)), level)

    def pool_labels(self) -> np.ndarray:
        labels, calibration = self._means(self._pool), self._explanation().calibration
        if self._votes and calibration:
            answers = self._positions, self._labels
            labels = self._votes.refine(self._pool, labels, *answers, calibration)
        labels[self._positions] = self._labels
        return labels

    def report(self) -> NumericReport:
        if self._votes is None:
            raise ValueError("this learner has no sources to report on. Pass votes to get one.")
        return NumericReport.of(self._votes, self._positions, self._labels)

    def room_to_improve(self) -> float:
        if len(self._labels) < 3:
            return 1.0
        n_rows = len(self._pool)
        rows = np.random.default_rng(0).choice(n_rows, min(n_rows, CANDIDATES), replace=False)
        prediction = self._prediction(self._pool[rows])
        return float(prediction.model_variance.mean() / prediction.variance.mean())

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_latest": None}

    def _explanation(self) -> Explanation:
        if self._latest is None:
            self._latest = self._explain(self._answered())
        return self._latest

    def _answered(self) -> LabelledRows:
        return LabelledRows(self._pool[self._positions], self._labels, np.ones(len(self._labels)))

    def _explain(self, rows: LabelledRows) -> Explanation:
        """Many answers can outgrow a rough guess. It is dropped once the evidence is clear."""
        alone = fit_rows(rows, self._basis, self._prior, self._scaling)
        if self._votes is None:
            return Explanation(alone, None)
        calibration = self._votes.calibrate(rows)
        rows = rows._replace(targets=rows.targets - self._votes.means(rows.features, calibration))
        prior = replace(self._prior, unit=self._votes.unit)
        rest = fit_rows(rows, self._basis, prior, self._scaling)
        if alone.posterior.log_evidence > rest.posterior.log_evidence + LOG_ODDS_FOR_VOTES:
            return Explanation(alone, None)
        return Explanation(rest, calibration)

    def _model_for_picks(self) -> blr.Model:
        """A kernel's cost is cubic in the answers, and a sample of them settles its scales."""
        if self._picker.has_fixed_features or len(self._labels) <= FEWEST_ROWS:
            return self.model
        return self._explain(self._answered().at_most(FEWEST_ROWS)).model

    def _means(self, features: np.ndarray) -> np.ndarray:
        model, calibration = self._explanation()
        means = means_at(model, features)
        if self._votes and calibration:
            means += self._votes.means(features, calibration)
        return means

    def _prediction(self, features: np.ndarray) -> blr.Prediction:
        model, calibration = self._explanation()
        prediction = prediction_at(model, features)
        if self._votes and calibration:
            return self._votes.add_to(prediction, features, calibration)
        return prediction


def _check_prior(prior: blr.Prior, votes: Any) -> None:
    if prior.cov is not None and np.isinf(prior.cov).any():
        raise ValueError(
            "a learner starts with no labels, where a flat prior predicts nothing. "
            "Pass a finite prior covariance, or None."
        )
    if votes is not None and not (prior.mean is None and prior.cov is None and prior.intercept):
        raise ValueError(
            "votes are the prior here. With them, a blr.Prior can give only the noise."
        )


def _read_strategy(
    strategy: Any, default: str, function: Function, n_inputs: int
) -> active.Strategy:
    named = {name: make() for name, make in active.STRATEGIES.items()}
    named = {"auto": named[default], **named}
    strategy = read_choice(strategy, named, active.Strategy, "for regression, strategy")
    if isinstance(strategy, active.VarianceReduction) and strategy.targets is not None:
        targets: Any = as_features(strategy.targets, like=(n_inputs, None))[0]
        if len(targets) == 0:
            raise ValueError(
                "the strategy's targets have no rows. Pass some, or None for the pool."
            )
        targets = apply_function(function, targets).astype(np.float64)
        return replace(strategy, targets=targets)
    return strategy
