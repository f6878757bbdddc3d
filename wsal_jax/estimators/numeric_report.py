"""What is known of each numeric source, from the other sources and from the answers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betainc

from wsal_jax._host.tables import percent
from wsal_jax.estimators.numeric_votes import NumericVotes
from wsal_jax.reports.source_report import CERTAINTY, SourceReport

_ESTIMATES = ("bias", "scale", "noise", "answered", "error", "correlation")


@dataclass(frozen=True, repr=False)
class NumericReport(SourceReport):
    """Each source is taken to give `bias + scale * target + noise * e`, with e standard normal.

    Attributes:
        sources: Each source's name.
        coverage: The share of the pool for which it gives a number.
        bias: Estimated without labels, relative to the typical source.
        scale: Likewise. Near 0 the source says nothing; below 0 it runs against the others.
        noise: Estimated without labels, in the source's own unit.
        answered: How many answered rows it gives a number for.
        error: Its root mean square error on those; NaN if there are none.
        correlation: Its correlation with those answers; NaN if either does not vary.
    """

    _FIGURES = ("coverage", *_ESTIMATES)
    _FAULT = "run the wrong way"

    sources: tuple[str, ...]
    coverage: np.ndarray
    bias: np.ndarray
    scale: np.ndarray
    noise: np.ndarray
    answered: np.ndarray
    error: np.ndarray
    correlation: np.ndarray

    @staticmethod
    def of(votes: NumericVotes, positions: np.ndarray, labels: np.ndarray) -> "NumericReport":
        """The report for the `labels` at `positions`."""
        coverage, fitted = (~np.isnan(votes.values)).mean(axis=0), votes.sources
        bias, scale, noise = np.where(
            coverage > 0, [fitted.bias, fitted.scale, fitted.noise], np.nan
        )
        records = [_record(source, labels) for source in votes.values[positions].T]
        answered, error, correlation = map(np.array, zip(*records, strict=True))
        return NumericReport(
            votes.names, coverage, bias, scale, noise, answered, error, correlation
        )

    @property
    def contradicted(self) -> tuple[str, ...]:
        """The sources that, with 95% certainty, fall where the answers rise. Worst first."""
        shape = self.answered / 2 - 1
        certainty = np.nan_to_num(betainc(shape, shape, (1 - self.correlation) / 2))
        order = np.argsort(-certainty, kind="stable")
        return tuple(self.sources[j] for j in order if shape[j] > 0 and certainty[j] > CERTAINTY)

    def _cells(self) -> dict[str, Any]:
        figures = {name: [_cell(value) for value in getattr(self, name)] for name in _ESTIMATES}
        return {"source": self.sources, "coverage": percent(self.coverage), **figures}


def _record(source: np.ndarray, labels: np.ndarray) -> tuple[int, float, float]:
    given = ~np.isnan(source)
    source, labels = source[given], labels[given]
    if len(source) == 0:
        return 0, np.nan, np.nan
    varies = np.ptp(source) > 0 and np.ptp(labels) > 0
    correlation = np.corrcoef(source, labels)[0, 1] if varies else np.nan
    return len(source), float(np.sqrt(np.mean((source - labels) ** 2))), correlation


def _cell(value: float) -> str:
    return "-" if np.isnan(value) else f"{value:.4g}"
