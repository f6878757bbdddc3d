"""`joint.Regressor` behind `ActiveLearner(pool, "regression")`."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import jax
import numpy as np

from wsal_jax import blr
from wsal_jax._host.features import as_numbers, check_finite
from wsal_jax._host.padding import bucket, pad_rows
from wsal_jax._host.progress import progress
from wsal_jax.active import LCMD, MaxVariance, Random, VarianceReduction
from wsal_jax.active.optimization import Seeking
from wsal_jax.active.selection import as_strategy
from wsal_jax.estimators.regression_settings import Function, apply_function, read_basis, read_prior
from wsal_jax.estimators.task import Task
from wsal_jax.joint.regression_state import RegressorState
from wsal_jax.joint.regressor import Regressor
from wsal_jax.labeling.numeric import read_numeric_votes
from wsal_jax.labeling.record import Answers
from wsal_jax.reports.regression import Best, RegressionReport

PICKS_AHEAD = 64
MAX_OUTPUTS = 200

_USE_NO_PREDICTIONS = (LCMD, MaxVariance, Random, VarianceReduction)


class RegressionTask(Task):
    """A Bayesian regression on the answers; with votes, on what the votes' guess leaves over."""

    FLOAT64 = True
    MIN_BATCH = 64

    def __init__(
        self,
        features: np.ndarray,
        featurizer: Any,
        *,
        votes: Any,
        model: Any,
        basis: Any,
        prior: Any,
        goal: Any,
        strategy: Any,
        seed: int,
        expanded: bool = False,
    ) -> None:
        """With `expanded`, the basis function has been applied to the pool and any targets."""
        model, self.function = _read_model(model, basis, prior, goal)
        self.rows = features if expanded else apply_function(self.function, features)
        self.featurizer = featurizer
        prior = read_prior(model.prior, model.basis, self.rows.shape[1])
        _check_prior(prior, votes)
        self.model, self.seed, self.votes, self.sources = (
            replace(model, prior=prior),
            seed,
            None,
            (),
        )
        if votes is not None:
            self.votes, self.sources = read_numeric_votes(votes, len(features))  # type: ignore[assignment]
        self.strategy = strategy
        strategy = as_strategy(strategy, self.model, self.start)
        if (
            isinstance(strategy, VarianceReduction)
            and strategy.targets is not None
            and not expanded
        ):
            targets: Any = apply_function(self.function, featurizer(strategy.targets))
            if len(targets) == 0:
                raise ValueError("the strategy's targets have no rows. Pass some, or None for all.")
            strategy = replace(strategy, targets=targets.astype(np.float64))
        self.strategy = strategy

    def read(self, labels: Any) -> np.ndarray:
        labels = as_numbers(labels, "labels")
        if labels.shape[1:] in ((), (1,)):
            check_finite(labels, "labels")
            return labels.reshape(-1)
        has_one = self.votes is not None or self.model.goal is not None
        if has_one or labels.ndim > 2 or not 1 < labels.shape[1] <= MAX_OUTPUTS:
            raise ValueError(
                f"labels have shape {labels.shape}. Pass one number for each row or, without votes "
                f"and a goal, a column for each of up to {MAX_OUTPUTS} outputs."
            )
        check_finite(np.where(np.isnan(labels), 0, labels), "labels")
        for row in np.flatnonzero(np.isnan(labels).all(axis=1))[:1]:
            raise ValueError(f"label {row} is NaN for every output. Pass that row to skip.")
        return labels

    @cached_property
    def start(self) -> RegressorState:
        n_rows, kinds = len(self.rows), []
        size = bucket(n_rows, 128) if self.is_padded else n_rows
        votes = None if self.votes is None else pad_rows(self.votes, size, np.nan)
        if self.function is None:
            kinds = [self.featurizer.groups.astype(np.int32), self.featurizer.is_categorical]
        weights = pad_rows(np.ones(n_rows, np.float32), size)
        with jax.enable_x64(True):
            pool = jax.device_put((pad_rows(self.rows, size), votes))
        return self.call(Regressor.prepare, self.model, *pool, weights, *kinds)

    def state_after(self, answers: Answers) -> RegressorState:
        return self.call(Regressor.update, self.model, self.start, *self._padded(answers))

    @property
    def state_for_picks(self) -> RegressorState:
        """The answers without a fit to all of them, where the picks would not look at one."""
        positions, labels, noise = self._padded(self.answers)
        told = replace(self.start, positions=positions, labels=labels, noise=noise)
        if isinstance(self.strategy, Seeking):
            return told if self.model.searches_by_rank(told) else self.state
        is_blind = type(self.strategy) in _USE_NO_PREDICTIONS
        return told if is_blind and self.model.samples_answers(told) else self.state

    @property
    def fitted_model(self) -> blr.Model:
        return jax.tree.map(np.asarray, self.state.model)

    def select(self, n: int, available: np.ndarray, pending: np.ndarray, cost: Any) -> np.ndarray:
        if n > (most := self.model.acquisition.candidates):
            available = available.copy()
            for start in progress(range(0, n, most), "picking"):
                picks = super().select(min(n - start, most), available, pending, cost)
                available[picks], pending = False, np.concatenate([pending, picks])
            return pending[-n:]
        if n > PICKS_AHEAD or not self._can_pick_ahead:
            return super().select(n, available, pending, cost)
        # One pass over the pool serves the next rounds too, for as long as they go as foreseen.
        plan, known = self._plan, np.sort(np.concatenate([self.answers.positions, pending]))
        is_foreseen = plan and all(map(np.array_equal, (known, available), plan[1:], strict=True))
        picks = plan[0] if is_foreseen else known[:0]
        if len(picks) < n:
            picks = super().select(min(PICKS_AHEAD, int(available.sum())), available, pending, cost)
            hashes = np.asarray(self.start.hashes)[: len(available)]
            if np.isin(hashes, hashes[[*picks, *pending]]).sum() > len(picks) + len(pending):
                picks = picks[:n]  # whether a copy may be asked depends on what is pending then
        left = available.copy()
        left[picks[:n]] = False
        plan[:] = picks[n:], np.sort(np.concatenate([known, picks[:n]])), left
        return picks[:n].copy()

    def predict(self, features: np.ndarray) -> np.ndarray:
        rows = apply_function(self.function, features)
        return np.array(self._at(Regressor.predict_mean, rows))[: len(rows)]

    def predict_std(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        prediction = self._prediction(apply_function(self.function, features))
        return prediction.mean, prediction.std

    def predict_interval(self, features: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
        return blr.interval(self._prediction(apply_function(self.function, features)), level)

    def pool_labels(self) -> np.ndarray:
        return np.array(self.call(Regressor.pool_labels, self.model, self.state))[: len(self.rows)]

    def best(self, level: float) -> Best:
        """The interval reaches the row's own mean answer, since a misfit can pass for noise."""
        found = jax.tree.map(np.asarray, self.call(Regressor.best, self.model, self.state))
        if found.position < 0:
            raise ValueError("best has no measured row to recommend. Tell some labels first.")
        low, high = blr.interval(found.prediction, level)
        ends = np.fmin(low[0], found.measured), np.fmax(high[0], found.measured)
        return Best(int(found.position), float(found.prediction.mean[0]), *map(float, ends))

    def report(self) -> RegressionReport:
        is_named = self.function is None and self.featurizer.feature_names_in is not None
        columns = self.featurizer.names if is_named else range(self.rows.shape[1])
        return RegressionReport.of(jax.tree.map(np.asarray, self.state), columns, self.sources)

    def model_rows(self, positions: np.ndarray) -> np.ndarray:
        return self.rows[positions]

    def audit_guide(self, features: np.ndarray) -> dict[str, np.ndarray]:
        return {"deviations": self._prediction(self.rows).std}

    def estimate(
        self, sample: Any, features: Any, positions: Any, labels: Any, skipped: Any, level: float
    ) -> Any:
        prediction = self._prediction(self.rows)
        by_row = np.full((len(features), *labels.shape[1:]), np.nan)
        by_row[positions], ends = labels, blr.interval(prediction, level)
        return sample.estimate_numbers(prediction.mean, *ends, by_row, level, skipped=skipped)

    @cached_property
    def _plan(self) -> list[np.ndarray]:
        """The picks made ahead, and the known and the available rows that they expect."""
        return []

    @property
    def _can_pick_ahead(self) -> bool:
        """Whether a batch is what single picks would be, whatever the labels."""
        prior, is_greedy = self.model.prior, type(self.strategy) is MaxVariance
        is_blind = prior.mean is None if prior.cov is None else prior.noise is not None
        is_alike = np.isnan(self.answers.noise).all()
        return bool(is_greedy and self.model.has_fixed_features and is_blind and is_alike)

    def _padded(self, answers: Answers) -> tuple[Any, Any, Any]:
        size = bucket(len(answers.positions), 128 if self.model.goal is None else 64)
        noise = None if np.isnan(answers.noise).all() else pad_rows(answers.noise, size, np.nan)
        positions = pad_rows(answers.positions.astype(np.int32), size, -1)
        return positions, pad_rows(answers.labels.astype(np.float64), size), noise

    def _at(self, method: Any, rows: np.ndarray) -> Any:
        return self.call(method, self.model, self.state, pad_rows(rows, bucket(len(rows), 128)))

    def _prediction(self, rows: np.ndarray) -> Any:
        *by_row, dof = map(np.array, vars(self._at(Regressor.predict, rows)).values())
        return blr.Prediction(*(part[: len(rows)] for part in by_row), dof)  # type: ignore


def _read_model(model: Any, basis: Any, prior: Any, goal: Any) -> tuple[Regressor, Function]:
    """The model with the settings that were given beside it, and the user's basis function."""
    if not isinstance(model, Regressor | None):
        raise ValueError(f"for regression, model must be a joint.Regressor, not {model!r}.")
    if not isinstance(prior, blr.Prior | None):
        raise ValueError(f"prior must be a blr.Prior(mean, cov, noise), not {prior!r}.")
    model = model or Regressor()
    basis, function = read_basis(model.basis if basis == "auto" else basis)
    fence = model.fence if function is None else None  # powers and the like are long-tailed
    goal = model.goal if goal is None else goal
    return replace(model, basis=basis, prior=prior or model.prior, goal=goal, fence=fence), function


def _check_prior(prior: blr.Prior, votes: Any) -> None:
    if prior.cov is not None and np.isinf(np.asarray(prior.cov)).any():
        raise ValueError(
            "a learner starts with no labels, where a flat prior predicts nothing. "
            "Pass a finite prior covariance, or None."
        )
    if votes is not None and not (prior.mean is None and prior.cov is None and prior.intercept):
        raise ValueError(
            "votes are the prior here. With them, a blr.Prior can give only the noise."
        )
