"""Score predictions against true labels that may be missing, or against votes."""

from typing import Any

import numpy as np

from wsal_jax.labeling.inputs import as_votes
from wsal_jax.labeling.votes import Votes


def agreement(predicted: np.ndarray, y: Any, coding: Votes, weights: np.ndarray) -> float:
    """The mean share of a row's votes that name its predicted class, over rows that have a vote.

    `y` is votes, or one label a row, for which this is the accuracy. It abstains as `coding` does,
    and may hold classes that `coding` lacks.
    """
    known = coding.classes.tolist()
    try:
        votes = as_votes(y, classes=known, abstain=coding.abstain, one_source=True)
    except ValueError:
        votes = as_votes(y, abstain=coding.abstain, one_source=True)
    if len(votes) != len(predicted):
        raise ValueError(f"y has {len(votes)} rows and X {len(predicted)}. Pass one for each.")
    entries = votes.to_entries()
    cast = np.bincount(entries.rows, entries.weights, len(votes))
    if not weights @ cast > 0:
        raise ValueError("y holds no label or vote to score by.")
    is_right = votes.classes[entries.labels] == predicted[entries.rows]
    right = np.bincount(entries.rows, entries.weights * is_right, len(votes))
    return float(np.average(right[cast > 0] / cast[cast > 0], weights=weights[cast > 0]))
