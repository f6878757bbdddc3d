"""What a regression learner has found out about its answers, its pool and its sources."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, NamedTuple

import numpy as np

from wsal_jax._host.tables import percent
from wsal_jax.joint.regression_state import RegressorState
from wsal_jax.reports.source_report import CERTAINTY, SourceReport

_ESTIMATES = ("bias", "scale", "noise", "answered", "error", "correlation")
_MAX_NAMED = 10


class Best(NamedTuple):
    """The row to recommend, its expected value, and an interval for its value without noise."""

    position: int
    value: float
    low: float
    high: float


@dataclass(frozen=True, repr=False)
class RegressionReport(SourceReport):
    """Wild answers and cells, and with votes a line of figures for each source.

    A source is taken to give `bias + scale * target + noise * e`, with e standard normal.

    Attributes:
        wild_answers: The positions of the rows with an answer that the fit leaves out.
        wild_cells: The row and the column of each cell of the pool that was moved in.
        sources: Each source's name.
        coverage: The share of the pool for which it gives a number.
        bias: Estimated without labels, relative to the typical source.
        scale: Likewise. Near 0 the source says nothing; below 0 it runs against the others.
        noise: Estimated without labels, in the source's own unit.
        answered: How many answers, wild ones apart, it gives a number for.
        error: Its root mean square error on those; NaN if there are none.
        correlation: Its correlation with those answers; NaN if either does not vary.
    """

    _FIGURES = ("coverage", *_ESTIMATES)
    _FAULT = "run the wrong way"

    wild_answers: np.ndarray
    wild_cells: tuple[tuple[int, Any], ...]
    sources: tuple[str, ...]
    coverage: np.ndarray
    bias: np.ndarray
    scale: np.ndarray
    noise: np.ndarray
    answered: np.ndarray
    error: np.ndarray
    correlation: np.ndarray

    @staticmethod
    def of(
        state: RegressorState, columns: Sequence, sources: tuple[str, ...]
    ) -> "RegressionReport":
        """The report on a state of NumPy arrays, given the names of its columns and sources."""
        n_rows, positions = np.count_nonzero(state.weights), np.asarray(state.positions)
        is_wild, cells = np.zeros(len(positions), bool), np.empty((0, 2), int)
        if state.model.outliers is not None:
            is_wild |= np.atleast_2d(state.model.outliers).any(axis=0)
        if state.fences is not None:
            cells = np.argwhere(state.fences.is_wild(state.pool[:n_rows]))
        figures = [np.empty(0)] * 7
        if state.votes is not None and state.guess is not None:
            values, fitted = np.asarray(state.votes), state.guess.sources
            coverage, kept = (~np.isnan(values[:n_rows])).mean(axis=0), (positions >= 0) & ~is_wild
            estimates = np.where(coverage > 0, [fitted.bias, fitted.scale, fitted.noise], np.nan)
            records = [_record(source, state.labels[kept]) for source in values[positions[kept]].T]
            figures = [coverage, *estimates, *map(np.array, zip(*records, strict=True))]
        named = tuple((row, columns[column]) for row, column in cells.tolist())
        return RegressionReport(np.unique(positions[is_wild]), named, sources, *figures)

    @property
    def contradicted(self) -> tuple[str, ...]:
        """The sources that, with 95% certainty, fall where the answers rise. Worst first."""
        from scipy.special import betainc

        shape = self.answered / 2 - 1
        certainty = np.nan_to_num(betainc(shape, shape, (1 - self.correlation) / 2))
        order = np.argsort(-certainty, kind="stable")
        return tuple(self.sources[j] for j in order if shape[j] > 0 and certainty[j] > CERTAINTY)

    def __repr__(self) -> str:
        return super().__repr__() if self.sources else "\n".join(self._notes())

    def _repr_html_(self) -> str:
        return super()._repr_html_() if self.sources else f"<pre>{escape(repr(self))}</pre>"

    def _cells(self) -> dict[str, Any]:
        figures = {name: [_cell(value) for value in getattr(self, name)] for name in _ESTIMATES}
        return {"source": self.sources, "coverage": percent(self.coverage), **figures}

    def _notes(self) -> Iterator[str]:
        if self.sources:
            yield from super()._notes()
        if len(self.wild_answers):
            rows = _some([f"row {row}" for row in self.wild_answers])
            yield (
                f"Wild answers, which the other answers contradict and the fit leaves out: {rows}. "
                "Correct them, or measure them again."
            )
        if self.wild_cells:
            cells = _some([f"row {row} in column {column!r}" for row, column in self.wild_cells])
            yield f"Wild cells, read as the nearest ordinary value of their column: {cells}."
        if not (len(self.wild_answers) or self.wild_cells):
            yield "No answer and no cell of the pool is treated as wild."


def _record(source: np.ndarray, labels: Any) -> tuple[int, float, float]:
    given = ~np.isnan(source)
    source, labels = source[given], labels[given]
    if len(source) == 0:
        return 0, np.nan, np.nan
    varies = np.ptp(source) > 0 and np.ptp(labels) > 0
    correlation = np.corrcoef(source, labels)[0, 1] if varies else np.nan
    return len(source), float(np.sqrt(np.mean((source - labels) ** 2))), correlation


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MAX_NAMED:,} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(names[:_MAX_NAMED]) + more


def _cell(value: float) -> str:
    return "-" if np.isnan(value) else f"{value:.4g}"
