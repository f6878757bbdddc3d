"""What a regressor remembers of its rows, so that fitting them in pieces equals one fit."""

from dataclasses import dataclass, replace

import jax
import numpy as np

from wsal_jax import blr
from wsal_jax.blr.fitting import solve_model
from wsal_jax.blr.polynomial import rescale
from wsal_jax.estimators.regression_chunks import (
    MOST_LANDMARKS,
    LabelledRows,
    fit_rows,
    in_float64,
    moments_of,
    scaling_of,
    summary_of,
)

MOST_KEPT_ROWS = 20_000
WIDE = 1000


@dataclass(frozen=True)
class Tally:
    """A summary of the rows so far, or the rows themselves while the basis still adapts to them.

    A kernel chooses its length scales and landmarks afresh from all rows until there are
    `MOST_KEPT_ROWS`. From then on its features stay, and memory no longer grows.
    """

    basis: blr.Basis
    prior: blr.Prior
    output_shape: tuple[int, ...]
    n_rows: int = 0
    kept: LabelledRows | None = None
    moments: blr.Moments | None = None
    feature_map: blr.FeatureMap | None = None
    summary: blr.Summary | None = None

    def plus(self, rows: LabelledRows) -> "Tally":
        """The tally of these rows and the earlier ones."""
        if rows.targets.shape[1:] != self.output_shape:
            raise ValueError(
                f"y has shape {rows.targets.shape}, but an earlier row's was {self.output_shape}. "
                "Pass the same outputs every time."
            )
        tally = replace(self, n_rows=self.n_rows + len(rows.targets))
        if isinstance(self.basis, blr.Linear):
            tally = replace(tally, feature_map=blr.Identity())
        elif isinstance(self.basis, blr.Polynomial):
            tally = tally._adapted_to(rows)
        elif self.feature_map is None:
            if self.kept is not None:
                rows = LabelledRows(*map(np.concatenate, zip(self.kept, rows, strict=True)))
            if tally.n_rows <= MOST_KEPT_ROWS:
                return replace(tally, kept=LabelledRows(*map(np.array, rows)))
            tally = tally._adapted_to(rows)
        assert tally.feature_map is not None
        return replace(tally, kept=None, summary=summary_of(rows, tally.feature_map, tally.summary))

    def model(self) -> blr.Model:
        """The fit to all rows so far."""
        if self.kept is not None:
            return fit_rows(self.kept, self.basis, self.prior)
        assert self.feature_map is not None
        assert self.summary is not None
        if self.summary.n_features < WIDE:
            return in_float64(solve_model)(self.basis, self.feature_map, self.summary, self.prior)
        with jax.enable_x64(True):  # and all threads, which a wide model's SVD can use
            return jax.device_get(
                solve_model(self.basis, self.feature_map, self.summary, self.prior)
            )

    def _adapted_to(self, rows: LabelledRows) -> "Tally":
        """Standardise by all rows so far. Only a polynomial gets here twice."""
        moments = moments_of(rows.features, rows.weights, self.moments)
        sample = rows.at_most(0 if isinstance(self.basis, blr.Polynomial) else MOST_LANDMARKS)
        feature_map = in_float64(blr.adapt)(self.basis, scaling_of(moments), *sample, self.prior)
        summary = self.summary and in_float64(rescale)(self.summary, self.feature_map, feature_map)
        return replace(self, moments=moments, feature_map=feature_map, summary=summary)
