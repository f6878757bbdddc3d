"""What the true labels say about each source of votes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betainc

from wsal_jax._host.tables import percent
from wsal_jax.estimators.source_report import CERTAINTY, SourceReport
from wsal_jax.labeling import Votes

_CLEARED = 0.75


@dataclass(frozen=True, repr=False)
class AnswerReport(SourceReport):
    """Each source's record against the answers.

    The rows that a learner asks about are the hard ones, so `answer_accuracy` is usually below a
    source's accuracy on the whole pool.

    Attributes:
        sources: Each source's name.
        answered: How many answered rows the source voted on.
        wrong: How many of those votes the answer contradicts. A soft vote counts in part.
        pool_accuracy: The share of all its votes that the pool's improved labels agree with.
    """

    _FIGURES = ("answered", "wrong", "answer_accuracy", "pool_accuracy")
    _FAULT = "be mostly wrong"

    sources: tuple[str, ...]
    answered: np.ndarray
    wrong: np.ndarray
    pool_accuracy: np.ndarray

    @staticmethod
    def of(
        votes: Votes, positions: np.ndarray, codes: np.ndarray, probabilities: np.ndarray
    ) -> "AnswerReport":
        """The report for the answers `codes` at `positions`, and the pool's `probabilities`."""
        checked, cast = votes.take(positions).to_entries(), votes.to_entries()

        def total(entries: Any, values: Any = 1.0) -> np.ndarray:
            return np.bincount(entries.sources, entries.weights * values, len(votes.sources))

        wrong = total(checked, checked.labels != codes[checked.rows])
        agreed = total(cast, probabilities[cast.rows, cast.labels])
        answered = np.rint(total(checked)).astype(int)
        return AnswerReport(votes.sources, answered, wrong, _share(agreed, total(cast)))

    @property
    def answer_accuracy(self) -> np.ndarray:
        """The share of each source's votes on answered rows that were right; NaN if none."""
        return 1 - _share(self.wrong, self.answered)

    @property
    def contradicted(self) -> tuple[str, ...]:
        """The sources that the answers show, with 95% certainty, to be mostly wrong. Worst first.

        A source that is right on three quarters of the pool has only failed on the hard rows.
        """
        certainty = betainc(1 + np.maximum(self.answered - self.wrong, 0), 1 + self.wrong, 0.5)
        is_wrong = (certainty > CERTAINTY) & (self.pool_accuracy < _CLEARED)
        return tuple(self.sources[j] for j in np.argsort(-certainty, kind="stable") if is_wrong[j])

    def _cells(self) -> dict[str, Any]:
        return {
            "source": self.sources,
            "answered": [str(count) for count in self.answered],
            "wrong": [f"{count:.4g}" for count in self.wrong],
            "on answers": percent(self.answer_accuracy),
            "on the pool": percent(self.pool_accuracy),
        }


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.divide(part, whole, out=np.full(len(part), np.nan), where=whole > 0)
