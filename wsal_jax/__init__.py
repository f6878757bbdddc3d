"""Weak supervision and active learning in JAX: a good model from few true labels.

Names load on first use, since importing JAX or scikit-learn takes seconds.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wsal_jax._host.garbage import collection_paused

if TYPE_CHECKING:
    from wsal_jax._core import pytree as pytree
    from wsal_jax._core import static as static
    from wsal_jax._host.cache import cache_compilations as cache_compilations
    from wsal_jax.estimators.audit import Audit as Audit
    from wsal_jax.estimators.label_model import LabelModel as LabelModel
    from wsal_jax.estimators.learner import ActiveLearner as ActiveLearner
    from wsal_jax.estimators.regressor import BayesianRegressor as BayesianRegressor
    from wsal_jax.estimators.weak_classifier import WeakClassifier as WeakClassifier
    from wsal_jax.labeling import Votes as Votes
    from wsal_jax.labeling import apply as apply
    from wsal_jax.labeling import keyword_rule as keyword_rule
    from wsal_jax.labeling import labeling_function as labeling_function
    from wsal_jax.labeling import regex_rule as regex_rule
    from wsal_jax.labeling import summarize as summarize
    from wsal_jax.labeling.rule_files import read_rules as read_rules
    from wsal_jax.labeling.rule_files import write_rules as write_rules
    from wsal_jax.storage import load as load
    from wsal_jax.storage import save as save
    from wsal_jax.sweeps import compare as compare
    from wsal_jax.sweeps import sweep as sweep

__version__ = "0.2.0"

_HOMES = {
    "ActiveLearner": "estimators.learner",
    "Audit": "estimators.audit",
    "BayesianRegressor": "estimators.regressor",
    "LabelModel": "estimators.label_model",
    "Votes": "labeling",
    "WeakClassifier": "estimators.weak_classifier",
    "apply": "labeling",
    "cache_compilations": "_host.cache",
    "compare": "sweeps",
    "keyword_rule": "labeling",
    "labeling_function": "labeling",
    "load": "storage",
    "pytree": "_core",
    "read_rules": "labeling.rule_files",
    "regex_rule": "labeling",
    "save": "storage",
    "static": "_core",
    "summarize": "labeling",
    "sweep": "sweeps",
    "write_rules": "labeling.rule_files",
}
_MODULES = (
    "active",
    "auditing",
    "blr",
    "datasets",
    "end_models",
    "features",
    "joint",
    "label_models",
    "labeling",
    "metrics",
    "plots",
    "sweeps",
    "thresholds",
)

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES and name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with collection_paused():
        module = import_module(f"{__name__}.{_HOMES.get(name, name)}")
    return getattr(module, name) if name in _HOMES else module


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_MODULES, "__version__"])
