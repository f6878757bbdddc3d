"""Models that weak votes start and true labels correct: a `Classifier` and a `Regressor`.

Each is a pytree of settings with the pure methods `init`, `update` and `predict`. `active.select`
chooses their questions, and `ActiveLearner` and `WeakClassifier` call exactly these.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wsal_jax._core.matrices import SparseRows
from wsal_jax.joint.classification_design import ClassificationDesign
from wsal_jax.joint.classifier import Classifier, ClassifierState, FittedClassifier
from wsal_jax.joint.model import Design, Model, Request
from wsal_jax.joint.numeric import NumericSources, combine_numeric, fit_numeric_sources
from wsal_jax.joint.posterior import Scales
from wsal_jax.joint.targets import WeakLabels

if TYPE_CHECKING:
    from wsal_jax.joint.regressor import Regressor

__all__ = [
    "ClassificationDesign",
    "Classifier",
    "ClassifierState",
    "Design",
    "FittedClassifier",
    "Model",
    "NumericSources",
    "Regressor",
    "Request",
    "Scales",
    "SparseRows",
    "WeakLabels",
    "combine_numeric",
    "fit_numeric_sources",
]


def __getattr__(name: str) -> Any:
    if name == "Regressor":
        return getattr(import_module(f"{__name__}.regressor"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
