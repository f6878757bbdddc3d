"""Choose the rows to label, for classes and for numbers.

A round is two steps: a model's `update`, and then `select` with a `Strategy`. `simulate` scans
those rounds, and `learning_curves` compares strategies over seeds.
"""

from wsal_jax.active.classification import CloseCalls, Entropy, Information, Margin
from wsal_jax.active.clusters import LCMD
from wsal_jax.active.curves import Curves, learning_curves
from wsal_jax.active.design import Random, Ranking, Shortlist, Shortlisting, Strategy
from wsal_jax.active.loop import Run, simulate
from wsal_jax.active.optimization import ByScore, ExpectedImprovement, UpperConfidenceBound
from wsal_jax.active.selection import select, strategies_for
from wsal_jax.active.stopping import Stopping, room_to_improve
from wsal_jax.active.variance import MaxVariance, VarianceReduction
from wsal_jax.joint.model import Design

__all__ = [
    "LCMD",
    "ByScore",
    "CloseCalls",
    "Curves",
    "Design",
    "Entropy",
    "ExpectedImprovement",
    "Information",
    "Margin",
    "MaxVariance",
    "Random",
    "Ranking",
    "Run",
    "Shortlist",
    "Shortlisting",
    "Stopping",
    "Strategy",
    "UpperConfidenceBound",
    "VarianceReduction",
    "learning_curves",
    "room_to_improve",
    "select",
    "simulate",
    "strategies_for",
]
