"""What a `Regressor` knows of its pool and of the answers."""

from dataclasses import replace

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, UInt32

from wsal_jax import blr
from wsal_jax._core import pytree
from wsal_jax._core.blocks import map_blocks
from wsal_jax.blr.summary import Features, Targets
from wsal_jax.joint.model import PerRow
from wsal_jax.joint.numeric import Values
from wsal_jax.joint.numeric_prior import Calibration, Guess

PerAnswer = Float[Array, "answers *outputs"]


@pytree
class RegressorState:
    """The pool, the answers in the order in which they came, and the fit to them.

    Attributes:
        pool: The rows, as given.
        votes: Each source's number for each row, or NaN.
        weights: How much each row counts in the pool; 0 marks padding.
        hashes: Equal for equal rows.
        fences: The limits of the columns in which the pool has wild cells.
        is_wild: The rows that have one.
        scaling: Of the pool, once those cells are moved in.
        guess: The regression on the votes.
        positions: The row of each answer; -1 is padding.
        labels: The answers. NaN is missing.
        noise: Their stated standard deviations, or NaN.
        model: The regression on the answers; with votes, on what the calibrated guess leaves.
        calibration: Of the guess, by the answers.
    """

    pool: Features
    votes: Values | None
    weights: PerRow
    hashes: UInt32[Array, " rows"]
    fences: blr.Fences | None
    is_wild: Bool[Array, " rows"]
    scaling: blr.Scaling
    guess: Guess | None
    positions: Int[Array, " answers"]
    labels: PerAnswer
    noise: Float[Array, " answers"] | None = None
    model: blr.Model = None  # type: ignore[assignment]  # only between `prepare` and `update`
    calibration: Calibration | None = None

    def clipped(self, features: Features) -> Features:
        """The rows, with each wild cell moved to the nearest ordinary value of its column."""
        return features if self.fences is None else self.fences(features)

    def predict(self, features: Features) -> blr.Prediction:
        """The predictive distribution at each row."""

        def of_block(rows: Features) -> tuple[Targets, Targets, Targets]:
            rows = self.clipped(rows)
            found = self.model.predict(rows)
            if self.guess is not None and self.calibration is not None:
                found = self.calibration.add_to(found, self.guess(rows))
            return found.mean, found.model_variance, found.variance

        return blr.Prediction(*map_blocks(of_block, features), self.model.posterior.dof)

    @property
    def outliers(self) -> Bool[Array, "answers *outputs"]:
        """The answers that the fit left out."""
        found = self.model.outliers
        return jnp.zeros(self.labels.shape, bool) if found is None else found.T

    @property
    def order(self) -> Int[Array, " answers"]:
        """The answers by row, padding last, so that a fit does not depend on which came first."""
        return jnp.argsort(jnp.where(self.positions >= 0, self.positions, len(self.pool)))

    def with_answers(self, places: Int[Array, " taken"]) -> "RegressorState":
        """The state with these of its answers, of which -1 is none, and with no fit."""
        positions = jnp.where(places >= 0, self.positions[places], -1)
        noise = None if self.noise is None else self.noise[places]
        answers = {"positions": positions, "labels": self.labels[places], "noise": noise}
        return replace(self, **answers, model=None, calibration=None)  # type: ignore[arg-type]

    def row_means(self, values: PerAnswer) -> Targets:
        """For each pool row, the mean of its answers' values that are not NaN; NaN if none."""
        is_given = ~jnp.isnan(values)
        zeros = jnp.zeros((len(self.pool), *values.shape[1:]), values.dtype)
        sums, counts = (
            zeros.at[self.positions].add(terms, mode="drop", wrap_negative_indices=False)
            for terms in (jnp.where(is_given, values, 0), is_given.astype(values.dtype))
        )
        return jnp.where(counts > 0, sums / jnp.maximum(counts, 1), jnp.nan)
