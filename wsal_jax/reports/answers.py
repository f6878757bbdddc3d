"""What a learner's answers say about each source of votes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betainc

from wsal_jax._host.tables import percent
from wsal_jax.labeling import Votes
from wsal_jax.labeling.passes import count_correct
from wsal_jax.reports.source_report import CERTAINTY, SourceReport


@dataclass(frozen=True, repr=False)
class AnswerReport(SourceReport):
    """Each source's record against the answers, and against the pool's improved labels.

    Neither is an accuracy: a learner asks about the hard rows, and its labels follow the votes in
    part. An audit measures accuracy. A soft vote counts by its likeliest class.

    Attributes:
        sources: Each source's name.
        answered: How many answered rows the source voted on.
        wrong: How many of those votes the answer contradicts.
        agreement: The share of all its votes that `pool_labels` agrees with.
    """

    _FIGURES = ("answered", "wrong", "agreement")
    _FAULT = "be mostly wrong"

    sources: tuple[str, ...]
    answered: np.ndarray
    wrong: np.ndarray
    agreement: np.ndarray

    @staticmethod
    def of(votes: Votes, gold: np.ndarray, labels: np.ndarray) -> "AnswerReport":
        """The report for each row's answer in `gold`, or -1, and its improved label."""
        (right, answered), (agreed, cast) = count_correct(votes, gold), count_correct(votes, labels)
        agreement = np.divide(agreed, cast, out=np.full(len(cast), np.nan), where=cast > 0)
        return AnswerReport(
            votes.sources, np.rint(answered).astype(int), answered - right, agreement
        )

    @property
    def contradicted(self) -> tuple[str, ...]:
        """The sources that are mostly wrong, worst first.

        The answers must show it with 95% certainty, and the labels of the whole pool must bear it
        out, since a sound source can fail on the hard rows.
        """
        certainty = betainc(1 + np.maximum(self.answered - self.wrong, 0), 1 + self.wrong, 0.5)
        is_wrong = (certainty > CERTAINTY) & (self.agreement < 0.5)
        order: list[int] = np.argsort(-certainty, kind="stable").tolist()
        return tuple(self.sources[j] for j in order if is_wrong[j])

    def _cells(self) -> dict[str, Any]:
        return {
            "source": self.sources,
            "answered": [str(count) for count in self.answered],
            "wrong": [f"{count:.4g}" for count in self.wrong],
            "agrees with the pool's labels": percent(self.agreement),
        }

    def _notes(self) -> Iterator[str]:
        yield from super()._notes()
        yield "Rows are asked for being hard, so these are no accuracies. An audit measures those."
