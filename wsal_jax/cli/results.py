"""The columns that the commands add to a table."""

from typing import Any

import numpy as np

from wsal_jax.cli.columns import tidy
from wsal_jax.cli.table import Column, Table, pa

PREDICTION, PROBABILITY = "prediction", "wsal_prob_"
LOW, HIGH = "wsal_low", "wsal_high"
NEXT, AUDIT, STRATUM = "wsal_next", "wsal_audit", "wsal_stratum"
GOLD, VOTES = "gold", "wsal_votes"
MARKS = (NEXT, AUDIT, STRATUM)

_DECIMALS = 9


def result_columns(table: Table) -> list[int]:
    """The columns that an earlier run wrote. Alone, a `prediction` is the user's own."""
    names = dict(enumerate(map(tidy, table.names)))
    ours = [j for j, n in names.items() if n in (LOW, HIGH, *MARKS) or n.startswith(PROBABILITY)]
    predictions = [j for j in names if table.name(j) == PREDICTION]
    return sorted(ours + predictions) if ours else []


def refuse_taken_name(table: Table) -> None:
    if not result_columns(table) and PREDICTION in map(str.strip, table.names):
        raise ValueError(
            f"{table.path} has a column {PREDICTION!r} of its own, a name that the results need. "
            "Rename that column."
        )


def class_results(
    classes: np.ndarray, codes: np.ndarray, probabilities: np.ndarray
) -> dict[str, Column]:
    """Each row's label, empty where its code is -1, and each class's probability."""
    labels: list[Any] = classes.tolist()
    if not all(type(label) is int for label in labels):
        labels = list(map(str, labels))
    shares = np.asarray(probabilities, np.float64).round(_DECIMALS).T
    added = {PREDICTION: pa.array(labels or [""]).take(pa.array(codes, mask=codes < 0))}
    return added | {f"{PROBABILITY}{c}": pa.array(p) for c, p in zip(labels, shares, strict=True)}


def number_results(mean: Any, low: Any, high: Any) -> dict[str, Column]:
    """Each row's expected value, and where a measurement falls 95 times in 100. NaN is empty."""
    if np.size(mean) != len(mean):
        raise ValueError("this model has several outputs, and a table has one prediction.")
    columns = {PREDICTION: mean, LOW: low, HIGH: high}
    return {name: pa.array(np.ravel(own), from_pandas=True) for name, own in columns.items()}
