"""Read the votes of sources that give numbers."""

from typing import Any

import numpy as np

from wsal_jax._host.features import as_features, check_finite
from wsal_jax.labeling.votes import Votes

MAX_SOURCES = 2000


def read_numeric_votes(votes: Any, n_rows: int) -> tuple[np.ndarray, tuple[str, ...]]:
    """A float64 column for each source, with NaN where it abstains, and the sources' names."""
    if isinstance(votes, Votes):
        values, names = _from_votes(votes), votes.sources
    else:
        try:
            values, columns = as_features(votes, finite=False)
        except ValueError as error:
            raise ValueError(f"votes need a column of numbers for each source: {error}") from None
        names = tuple(map(str, columns or (f"source_{j}" for j in range(values.shape[1]))))
    if len(values) != n_rows:
        raise ValueError(f"votes have {len(values)} rows and the pool {n_rows}. Pass one for each.")
    if len(names) > MAX_SOURCES:
        raise ValueError(f"votes have {len(names)} sources; the limit is {MAX_SOURCES}.")
    check_finite(np.where(np.isnan(values), 0, values), "votes", names)
    if np.isnan(values).all():
        raise ValueError("every source abstains on every row. Leave out the votes.")
    return values.astype(np.float64), names


def _from_votes(votes: Votes) -> np.ndarray:
    """`wsal.apply` takes each number that a function returned for a class."""
    entries, numbers = votes.to_entries(), np.asarray(votes.classes)
    if numbers.dtype.kind not in "fiub" or (entries.weights != 1).any():
        raise ValueError("for regression, each source must give one number for a row, or abstain.")
    values = np.full((len(votes), len(votes.sources)), np.nan)
    values[entries.rows, entries.sources] = numbers[entries.labels]
    return values
