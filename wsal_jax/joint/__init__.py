"""Models that weak votes start and true labels correct: a `Classifier` and a `Regressor`.

Each is a pytree of settings with the pure methods `init`, `update` and `predict`. `active.select`
chooses their questions, and `ActiveLearner` and `WeakClassifier` call exactly these.
"""

from wsal_jax._core.matrices import SparseRows
from wsal_jax.joint.classification_design import ClassificationDesign
from wsal_jax.joint.classifier import Classifier, ClassifierState, FittedClassifier
from wsal_jax.joint.model import Design, Model, Request
from wsal_jax.joint.numeric import NumericSources, combine_numeric, fit_numeric_sources
from wsal_jax.joint.posterior import Scales
from wsal_jax.joint.regression_design import Acquisition, RegressionDesign
from wsal_jax.joint.regression_state import RegressorState
from wsal_jax.joint.regressor import Regressor
from wsal_jax.joint.targets import WeakLabels

__all__ = [
    "Acquisition",
    "ClassificationDesign",
    "Classifier",
    "ClassifierState",
    "Design",
    "FittedClassifier",
    "Model",
    "NumericSources",
    "RegressionDesign",
    "Regressor",
    "RegressorState",
    "Request",
    "Scales",
    "SparseRows",
    "WeakLabels",
    "combine_numeric",
    "fit_numeric_sources",
]
