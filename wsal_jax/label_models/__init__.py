"""Label models: from the votes of noisy sources to class probabilities.

Votes are class codes from 0, with -1 to abstain. `fit` gives `Tables`, which `posterior` applies.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wsal_jax.label_models.accuracy import accuracy_interval, count_correct
from wsal_jax.label_models.auto import Auto
from wsal_jax.label_models.classic import DawidSkene, Majority, OneCoin, one_coin
from wsal_jax.label_models.descriptions import Descriptions, from_descriptions
from wsal_jax.label_models.fitting import as_method, fit
from wsal_jax.label_models.method import Counts, Fit, Method, Setup
from wsal_jax.label_models.questions import ask
from wsal_jax.label_models.restarts import fit_restarts
from wsal_jax.label_models.tables import (
    Tables,
    contributions,
    log_joint,
    log_likelihood,
    majority_vote,
    posterior,
    predict,
)
from wsal_jax.label_models.triplet import Triplet
from wsal_jax.label_models.votes import VoteBatch, VoteList

if TYPE_CHECKING:
    from wsal_jax.label_models.training import CoinLogits, train_one_coin

__all__ = [
    "Auto",
    "CoinLogits",
    "Counts",
    "DawidSkene",
    "Descriptions",
    "Fit",
    "Majority",
    "Method",
    "OneCoin",
    "Setup",
    "Tables",
    "Triplet",
    "VoteBatch",
    "VoteList",
    "accuracy_interval",
    "as_method",
    "ask",
    "contributions",
    "count_correct",
    "fit",
    "fit_restarts",
    "from_descriptions",
    "log_joint",
    "log_likelihood",
    "majority_vote",
    "one_coin",
    "posterior",
    "predict",
    "train_one_coin",
]


def __getattr__(name: str) -> Any:
    # Only these need optax, which would slow the first answer of every other model.
    if name in ("CoinLogits", "train_one_coin"):
        return getattr(import_module(f"{__name__}.training"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
