"""Whole fits for a torch script. Inputs are tensors, NumPy arrays or lists.

Results are on the device of the first argument, which for anything but a tensor is the CPU.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from reference_torch import active, blr, label_models
from reference_torch.label_models_auto import auto_posterior

_EM_STEPS = {"one_coin": label_models.one_coin_step, "dawid_skene": label_models.dawid_skene_step}
_SCORES = {
    "max_variance": active.max_variance,
    "variance_reduction": active.variance_reduction,
    "lcmd": active.lcmd,
}


def soft_labels(
    votes: Any, n_classes: int, method: str = "auto", *, weights: Any = None, steps: int = 200
) -> Tensor:
    """Each row's class probabilities under a label model fitted to these votes.

    Args:
        votes: Class codes by (row, source), of any integer type; -1 abstains.
        n_classes: The number of classes.
        method: "auto", "majority", "one_coin" or "dawid_skene".
        weights: How many times each row counts. Their precision is that of the fit.
        steps: The EM steps of the last two methods.
    """
    _check("method", method, ["auto", "majority", *_EM_STEPS])
    votes = _tensor(votes)
    if votes.ndim != 2 or not torch.isin(votes, torch.arange(-1, n_classes).to(votes.device)).all():
        raise ValueError(f"votes must be a matrix of class codes from -1 to {n_classes - 1}")
    weights = _floats(torch.ones(len(votes)) if weights is None else weights).to(votes.device)
    if method == "auto":
        return auto_posterior(votes.long(), n_classes, weights=weights)
    if method == "majority":
        return label_models.majority_vote(votes, weights.new_full((n_classes,), 1 / n_classes))
    return label_models.em(_EM_STEPS[method], votes.long(), weights, n_classes, steps)


class Regression(NamedTuple):
    """The normal posterior of a linear model's coefficients."""

    coef: Tensor
    cov: Tensor
    log_evidence: Tensor
    noise: Tensor | float

    def predict(self, features: Any) -> tuple[Tensor, Tensor]:
        """The mean and standard deviation of a new target at each row."""
        rows = _tensor(features).to(self.coef)
        mean, variance = blr.predict(rows, self.coef, self.cov, self.noise)
        return mean, variance.sqrt()


def fit_regression(
    features: Any, targets: Any, *, cov: Tensor | float, noise: Tensor | float
) -> Regression:
    """Bayesian linear regression without an intercept; add a column of ones for one.

    Args:
        features: By (row, column).
        targets: One number for each row.
        cov: The prior covariance of the coefficients, or one variance for all. Their mean is 0.
        noise: The standard deviation of a target around the line.
    """
    features = _floats(features)
    targets, prior = _tensor(targets).to(features), _covariance(cov, features)
    if targets.shape != features.shape[:1]:
        raise ValueError(f"targets need shape ({len(features)},); got {tuple(targets.shape)}")
    return Regression(*blr.posterior(features, targets, 0 * prior[0], prior, noise), noise)


def select_rows(
    pool: Any,
    known: Any,
    n: int,
    strategy: str = "variance_reduction",
    *,
    cov: Tensor | float = 1.0,
    noise: float = 1.0,
) -> list[int]:
    """The positions of `n` rows to label for `fit_regression`, or of as many as are left.

    Args:
        pool: Features by (row, column).
        known: The positions that have a label. "lcmd" needs at least one.
        n: How many to pick.
        strategy: "variance_reduction", "max_variance" or "lcmd".
        cov: As in `fit_regression`.
        noise: As in `fit_regression`.
    """
    _check("strategy", strategy, list(_SCORES))
    pool = _floats(pool)
    precision = torch.linalg.inv(_covariance(cov, pool)) * noise**2
    picks = active.select(_SCORES[strategy], pool, [int(row) for row in known], precision, n)
    return [pick for pick in picks if pick >= 0]


def _tensor(values: Any) -> Tensor:
    return values if isinstance(values, Tensor) else torch.tensor(np.asarray(values))


def _floats(values: Any) -> Tensor:
    tensor = _tensor(values)
    return tensor if tensor.is_floating_point() else tensor.to(torch.get_default_dtype())


def _covariance(cov: Any, features: Tensor) -> Tensor:
    given = _tensor(cov).to(features)
    return given if given.ndim == 2 else given * torch.eye(features.shape[1]).to(features)


def _check(what: str, name: str, names: list[str]) -> None:
    if name not in names:
        raise ValueError(f"{what} must be one of {names}, not {name!r}")
