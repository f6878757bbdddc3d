"""Why a label model gave each row its probabilities."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wsal_jax._host.extras import require
from wsal_jax._host.tables import html_table, percent, text_table
from wsal_jax.label_models import Tables, contributions
from wsal_jax.labeling import Votes
from wsal_jax.labeling.vote_rows import VoteRows

MAX_CELLS = 1 << 27
_SHOWN_ROWS = 20
_SHOWN_SOURCES = 4


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """Each source's part in each row: `logits = prior + contributions.sum(axis=1)`.

    Attributes:
        prior: The log of the class prior.
        contributions: By (row, source, class), what the source's vote or silence adds to the
            logit. Each sums to 0 over the classes.
    """

    sources: tuple[str, ...]
    classes: np.ndarray
    prior: np.ndarray
    contributions: np.ndarray

    @property
    def logits(self) -> np.ndarray:
        return self.prior + self.contributions.sum(axis=1, dtype=float)

    @property
    def probabilities(self) -> np.ndarray:
        """The softmax of `logits`, which is what `predict_proba` gives."""
        logits = self.logits
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def to_frame(self) -> Any:
        """A pandas frame with a column for each class, and a line for each part that is not 0."""
        pandas = require("pandas", "cli")
        rows, sources = np.nonzero(self.contributions.any(axis=2))
        names = np.array(self.sources)[sources]
        index = pandas.MultiIndex.from_arrays([rows, names], names=["row", "source"])
        return pandas.DataFrame(self.contributions[rows, sources], index, self.classes)

    def __len__(self) -> int:
        return len(self.contributions)

    def __repr__(self) -> str:
        return "\n".join([text_table(self._cells(), left=4), *self._notes()])

    def _repr_html_(self) -> str:
        return html_table(self._cells(), self._notes())

    def _cells(self) -> dict[str, list[str]]:
        shown = self.probabilities[:_SHOWN_ROWS]
        return {
            "row": [str(row) for row in range(len(shown))],
            "prediction": [str(label) for label in self.classes[shown.argmax(axis=1)]],
            "probability": percent(shown.max(axis=1)),
            "against the runner-up": [self._reasons(row, own) for row, own in enumerate(shown)],
        }

    def _reasons(self, row: int, probabilities: np.ndarray) -> str:
        best, second = np.argsort(-probabilities, kind="stable")[:2]
        leads = self.contributions[row, :, best] - self.contributions[row, :, second]
        strongest = [
            j for j in np.argsort(-np.abs(leads))[:_SHOWN_SOURCES] if abs(leads[j]) >= 0.005
        ]
        parts = [f"{self.sources[j]} {leads[j]:+.2f}" for j in strongest]
        return ", ".join([*parts, f"prior {self.prior[best] - self.prior[second]:+.2f}"])

    def _notes(self) -> list[str]:
        return [f"The first {_SHOWN_ROWS} of {len(self):,} rows."] * (len(self) > _SHOWN_ROWS)


def make_explanation(tables: Tables, votes: Votes) -> Explanation:
    """Explain `votes`, which have the coding of the fit."""
    shape = (*votes.shape, len(votes.classes))
    if np.prod(shape) > MAX_CELLS:
        raise ValueError(
            f"explaining {shape[0]:,} rows of {shape[1]:,} sources and {shape[2]:,} classes passes "
            f"the limit of {MAX_CELLS:,} numbers. Explain fewer rows at a time."
        )
    parts = np.empty(shape, np.float32)
    step = int(np.clip((1 << 22) // (shape[1] * shape[2]), 1, 1024))
    for start in range(0, len(votes), step):
        rows = VoteRows(votes.take(slice(start, start + step)))
        found = contributions(tables, rows.batch(size=step).votes)
        parts[start : start + step] = np.asarray(found)[: len(rows)]
    return Explanation(votes.sources, votes.classes, np.asarray(tables.log_prior, float), parts)
