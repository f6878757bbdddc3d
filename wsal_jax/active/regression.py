"""The strategies for a `joint.Regressor`, by name."""

from wsal_jax.active.clusters import LCMD
from wsal_jax.active.design import Random, Strategy
from wsal_jax.active.optimization import ExpectedImprovement, UpperConfidenceBound
from wsal_jax.active.variance import MaxVariance, VarianceReduction
from wsal_jax.joint.regression_state import RegressorState
from wsal_jax.joint.regressor import Regressor

STRATEGIES: dict[str, Strategy] = {
    "random": Random(),
    "max_variance": MaxVariance(),
    "variance_reduction": VarianceReduction(),
    "lcmd": LCMD(),
    "upper_confidence_bound": UpperConfidenceBound(),
    "expected_improvement": ExpectedImprovement(),
}


def default_strategy(model: Regressor, state: RegressorState) -> Strategy:
    """What "auto" stands for."""
    if model.goal is not None:
        return STRATEGIES["upper_confidence_bound"]
    # Variance trusts the model, and fixed features are seldom right with no other help.
    is_informed = any(it is not None for it in (model.prior.mean, model.prior.cov, state.guess))
    return STRATEGIES[
        "lcmd" if model.has_fixed_features and not is_informed else "variance_reduction"
    ]
