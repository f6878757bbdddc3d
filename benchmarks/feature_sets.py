"""Public sets with texts or features and true labels, split into a pool and test rows."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wsal_jax.features import Featurizer

WITH_RULES = ("youtube", "sms", "trec", "semeval", "census")
WITH_NAMES = ("banking77", "reviews")


class FeatureSet(NamedTuple):
    """A pool with its hidden labels, its rules' votes or its classes' names, and test rows."""

    name: str
    pool: Any
    labels: np.ndarray
    test: Any
    test_labels: np.ndarray
    votes: np.ndarray | None
    class_names: list[str] | None

    @property
    def classes(self) -> range:
        return range(self.labels.max() + 1)

    @property
    def is_text(self) -> bool:
        return isinstance(self.pool, list)


def load(folder: Path, name: str) -> FeatureSet:
    """The train split as the pool, with texts as they are."""
    with np.load(folder / ("texts" if name in WITH_NAMES else "votes") / f"{name}.npz") as file:
        arrays = dict(file)
    parts = []
    for rows in arrays["split"] == 0, arrays["split"] == 2:
        inputs = arrays["text"][rows].tolist() if "text" in arrays else arrays["features"][rows]
        parts += [inputs, arrays["labels"][rows].astype(int)]
    votes = arrays["votes"][arrays["split"] == 0] if "votes" in arrays else None
    return FeatureSet(name, *parts, votes, arrays["classes"].tolist() if votes is None else None)


def featurized(rows: FeatureSet, embed: bool) -> FeatureSet:
    """The set with the features that the learner makes of it, for a peer. Only the pool is fitted.

    A table is standardised and clipped. Rows are centred, and have a mean square norm of 1.
    """
    featurizer, pool = Featurizer.fit(rows.pool, embed=embed)
    centre, test = pool.mean(axis=0), featurizer(rows.test)
    pool, test = pool - centre, test - centre
    if not featurizer.is_scaled:
        spread = np.where(pool.any(axis=0), pool.std(axis=0), 1)
        pool, test = (pool / spread).clip(-5, 5), (test / spread).clip(-5, 5)
    size = np.sqrt(np.mean(np.sum(pool**2, axis=1)))
    return rows._replace(pool=pool / size, test=test / size)
