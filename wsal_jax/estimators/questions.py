"""Hand a pool to the pure tier's acquisition steps, in shapes that stay the same between rounds."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from wsal_jax import joint
from wsal_jax._host.execution import host_call, one_blas_thread
from wsal_jax._host.padding import bucket, pad_rows
from wsal_jax.estimators.classifier import FEWEST_PADDED_ANSWERS, Pool
from wsal_jax.estimators.settings import read_choice
from wsal_jax.joint.acquisition import DEFAULT_STRATEGY, SHORTLIST

_MOST_KNOWN = 1024
_SMALL_BATCH, _LARGE_BATCH = 8, 128


def as_strategy(strategy: Any) -> joint.Strategy:
    """The strategy with this name, or the user's own."""
    named = {"auto": DEFAULT_STRATEGY, **joint.STRATEGIES}
    return read_choice(strategy, named, joint.Strategy, "for classification, strategy")


def without_repeats(available: np.ndarray, known: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """One available row of each group of equal rows that has no `known` member, if there is any."""
    rows = np.flatnonzero(available & ~np.isin(groups, groups[known]))
    chosen = np.full(len(groups), -1)
    chosen[groups[rows]] = rows
    fresh = np.zeros_like(available)
    fresh[chosen[chosen >= 0]] = True
    return fresh if len(rows) else available


@dataclass(frozen=True)
class Questioner:
    """Chooses rows for one posterior, whose `probabilities` cover the padded pool."""

    pool: Pool
    prior: joint.WeakPrior
    posterior: joint.WeakPosterior
    probabilities: Any

    def batch(
        self, n: int, available: np.ndarray, known: np.ndarray, strategy: joint.Strategy, seed: int
    ) -> np.ndarray:
        """From 1 to `n` available positions. Large batches come in parts, each with a shortlist."""
        size = SHORTLIST if strategy.score else bucket(n, SHORTLIST)
        listed = self._shortlist(size, available, strategy, seed)
        if strategy.score is None:
            return listed[listed >= 0][:n]
        most = _SMALL_BATCH if n <= _SMALL_BATCH else _LARGE_BATCH
        beliefs = self._beliefs(listed, known)
        picked = host_call(joint.pick_batch)(*beliefs, listed >= 0, most, strategy=strategy)
        places = np.asarray(picked)[:n]
        return listed[places[places >= 0]]

    def reducible_share(self, known: np.ndarray) -> float:
        """`joint.reducible_share` on rows spread evenly through the pool."""
        sample = np.linspace(0, self.pool.n_rows - 1, SHORTLIST).astype(int)
        probabilities, covariance = self._beliefs(sample, known)
        return float(host_call(joint.reducible_share)(probabilities, covariance.diagonal()))

    def _shortlist(
        self, size: int, available: np.ndarray, strategy: joint.Strategy, seed: int
    ) -> Any:
        """Positions in order of promise, with -1 once the available rows run out."""
        mask = pad_rows(available, len(self.pool.weights))
        key, size = jax.random.key(seed), min(size, len(mask))
        found = host_call(joint.shortlist)(key, self.probabilities, mask, size, strategy=strategy)
        listed = np.asarray(found)
        return np.where(mask[listed], listed, -1)

    def _beliefs(self, rows: np.ndarray, known: np.ndarray) -> tuple[Any, Any]:
        """Past 1,024 known rows, an even sample of them stands in for all, with more weight."""
        sample = known[:: max(-(-len(known) // _MOST_KNOWN), 1)]
        size = bucket(len(sample), FEWEST_PADDED_ANSWERS)
        weights = pad_rows(np.full(len(sample), len(known) / max(len(sample), 1), np.float32), size)
        features = self.pool.rows(np.concatenate([pad_rows(sample, size, -1), rows]))
        with one_blas_thread():
            model = self.prior, self.posterior
            covariance = host_call(joint.logit_covariance)(*model, features, weights)
            covariance.block_until_ready()
        return np.asarray(self.probabilities)[rows], covariance
