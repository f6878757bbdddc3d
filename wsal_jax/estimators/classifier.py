"""The classifier that `WeakClassifier` and `ActiveLearner` share: taught by votes, then answers."""

import dataclasses
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import scipy.sparse
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning

from wsal_jax import joint, thresholds
from wsal_jax._core import Status
from wsal_jax._host.execution import host_call
from wsal_jax._host.matrices import in_blocks, padded, side_by_side
from wsal_jax._host.padding import bucket, pad_rows

FEWEST_PADDED_ANSWERS = 256
_START_TOLERANCE = 0.01
_FAULT_TOLERANCE = 0.03
_SAMPLED_ROWS = 1 << 15


class Pool:
    """Some parts' columns on the device, padded to a bucket. `weights` is 0 on the padding."""

    def __init__(self, *parts: Any) -> None:
        self.n_rows, size = parts[0].shape[0], bucket(parts[0].shape[0])
        self.weights = pad_rows(np.ones(self.n_rows, np.float32), size)
        joined = side_by_side(parts, size)
        self.device = jax.device_put(padded(joined, size))
        self.columns: Any = joined if scipy.sparse.issparse(joined) else joined[: self.n_rows]

    def rows(self, positions: np.ndarray) -> Any:
        """Some rows, with an empty one for each position of -1."""
        if not scipy.sparse.issparse(self.columns):
            return self.columns[positions] * (positions >= 0)[:, None]
        present = scipy.sparse.diags_array(positions >= 0, dtype=np.float32)
        chosen = present @ self.columns[positions]
        # Room for twice the usual row keeps the shape the same from round to round.
        usual = 2 * len(positions) * self.columns.nnz // self.n_rows
        return padded(chosen, len(positions), bucket(max(usual, chosen.nnz), 4096))


@dataclass(frozen=True)
class Classifier:
    """A posterior over some columns, with what is needed to turn it into labels.

    The posterior may have spare classes after `classes`, for those that no answer has shown yet.
    """

    classes: np.ndarray
    posterior: joint.WeakPosterior
    offsets: Any

    def probabilities(self, features: Any, columns_of: Callable[[Any], Any]) -> np.ndarray:
        """Class probabilities, for rows whose columns are made a block at a time."""

        def of_block(block: Any) -> np.ndarray:
            rows = padded(columns_of(block), bucket(block.shape[0]))
            return self.known(host_call(joint.predict_proba)(self.posterior, rows), block.shape[0])

        return in_blocks(of_block, features)

    def known(self, probabilities: Any, n_rows: int) -> np.ndarray:
        """Padded probabilities from the pure tier, cut down to real rows and classes."""
        kept = np.asarray(probabilities, np.float64)[:n_rows, : len(self.classes)] + 1e-300
        return kept / kept.sum(axis=1, keepdims=True)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """The label of each row."""
        scores = np.log(probabilities) + self.offsets[: len(self.classes)]
        return self.classes[scores.argmax(axis=1)]

    def by_prior(self, probabilities: np.ndarray, class_prior: Any) -> "Classifier":
        """With offsets that give each class its share of rows with these probabilities."""
        size = bucket(len(probabilities))
        logits = pad_rows(np.log(probabilities).astype(np.float32), size)
        weights = pad_rows(np.ones(len(probabilities), np.float32), size)
        offsets = host_call(thresholds.prior_offsets)(logits, class_prior, weights)
        return dataclasses.replace(self, offsets=np.asarray(offsets))

    def by_f1(self, probabilities: np.ndarray, codes: np.ndarray) -> "Classifier":
        """For two classes, with the threshold of the best weighted F1 on these rows."""
        size, log_odds = bucket(len(codes)), np.diff(np.log(probabilities))[:, 0].astype(np.float32)
        rows = pad_rows(codes, size, -1), pad_rows(log_odds, size)
        return self.at_log_odds(float(host_call(thresholds.best_f1_threshold)(*rows)))

    def at_log_odds(self, log_odds: float) -> "Classifier":
        """For two classes, predicting the second where its log odds are above these."""
        return dataclasses.replace(self, offsets=np.array([0, -log_odds]))

    @property
    def threshold(self) -> float:
        """For two classes, the probability above which the second is predicted."""
        return float(expit(self.offsets[0] - self.offsets[1]))


def linear_prior(taught: Pool, lesson: joint.Lesson) -> joint.WeakPrior:
    """The prior whose mean is a logistic regression on the lesson."""
    prior = host_call(joint.start)(taught.device, lesson, tol=_START_TOLERANCE)
    _check(prior.status, "votes")
    return prior


def with_faults(
    prior: joint.WeakPrior, taught: Pool, lesson: joint.Lesson, votes: Any
) -> joint.WeakPrior:
    """The prior made ready for answers. Rough directions, from a sample, serve as well as any."""
    features = taught.device
    if taught.n_rows > _SAMPLED_ROWS:
        rows = _sample(taught.n_rows)
        features, votes, lesson = taught.rows(rows), votes[rows], jax.device_get(lesson).take(rows)
    return host_call(joint.add_faults)(prior, features, lesson, votes, tol=_FAULT_TOLERANCE)


def prior_from_logits(
    taught: Pool, logits: np.ndarray, lesson: joint.Lesson
) -> tuple[joint.WeakPrior, Pool]:
    """The prior whose mean is another model's `logits`, and the pool with those appended."""
    prior = host_call(joint.flat_prior)(taught.device, logits.shape[1], taught.weights)
    prior = host_call(joint.add_logits)(prior, pad_rows(logits, len(taught.weights)), lesson)
    return prior, Pool(taught.columns, logits)


def finish_prior(
    prior: joint.WeakPrior, taught: Pool, extra: np.ndarray | None, class_prior: Any
) -> tuple[joint.WeakPrior, Pool]:
    """Match a known class prior, and append the `extra` columns that only answers may use."""
    if class_prior is not None:
        prior = host_call(joint.match_shares)(prior, taught.device, class_prior, taught.weights)
    if extra is None:
        return jax.device_get(prior), taught
    sample = Pool(extra[_sample(len(extra))])
    prior = host_call(joint.add_columns)(prior, sample.device, sample.weights)
    return jax.device_get(prior), Pool(taught.columns, extra)


def correct(
    prior: joint.WeakPrior,
    pool: Pool,
    classes: np.ndarray,
    positions: np.ndarray,
    codes: np.ndarray,
) -> tuple[Classifier, jax.Array]:
    """The classifier after these answers, and its probabilities on the padded pool."""
    size = bucket(len(positions), FEWEST_PADDED_ANSWERS)
    labels = pad_rows(codes.astype(np.int32), size, -1)
    posterior = host_call(joint.update)(prior, pool.rows(pad_rows(positions, size, -1)), labels)
    probabilities = host_call(joint.predict_proba)(posterior, pool.device)
    offsets = host_call(joint.decision_offsets)(posterior, probabilities, pool.weights)
    _check(posterior.status, "true labels")
    return Classifier(classes, *jax.device_get((posterior, offsets))), probabilities


def _sample(n_rows: int) -> np.ndarray:
    if n_rows <= _SAMPLED_ROWS:
        return np.arange(n_rows)
    return np.random.default_rng(0).choice(n_rows, _SAMPLED_ROWS, replace=False)


def _check(status: Status, what: str) -> None:
    if np.asarray(status.diverged):
        raise ValueError(f"the fit to the {what} overflowed. Rescale the largest features.")
    if not np.asarray(status.converged):
        warnings.warn(f"the fit to the {what} ran out of steps.", ConvergenceWarning, stacklevel=2)
