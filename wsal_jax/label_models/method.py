"""The protocol of a label model, from expected counts to tables, and the result of a fit."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from wsal_jax._core import Scalar, Status, pytree, static
from wsal_jax.label_models.tables import Tables
from wsal_jax.label_models.votes import VoteBatch, diagonal

PerSource = Float[Array, " sources"]


@pytree
class Counts:
    """The sufficient statistics: weighted sums over rows, each shared out by its posterior.

    The counts of two sets of rows add up to those of both.

    Attributes:
        classes: The rows of each class.
        votes: The votes by (source, class voted).
        joint: The votes by (source, class voted, true class), or only the right ones if the
            method keeps no confusion matrices. A soft vote counts by its likeliest class.
        soft: For soft votes and confusion matrices, `joint` with the masses as they are.
        squares: In the same case, each source's sum of squared masses.
    """

    classes: Float[Array, " classes"]
    votes: Float[Array, "sources classes"]
    joint: Float[Array, "sources classes ..."]
    soft: Float[Array, "sources classes classes"] | None = None
    squares: Float[Array, " sources"] | None = None

    @property
    def right(self) -> Float[Array, "sources classes"]:
        return diagonal(self.joint)

    @property
    def class_shares(self) -> Float[Array, " classes"]:
        """The estimated class prior, smoothed so that no class is ruled out."""
        smoothed = self.classes + 1 / len(self.classes)
        return smoothed / smoothed.sum()

    @property
    def chance(self) -> PerSource:
        """The accuracy of a guess: 1 / k or, if it is lower, that of its shuffled votes."""
        shuffled = self.votes @ self.class_shares / (self.votes.sum(axis=1) + 1e-9)
        return shuffled.clip(max=1 / len(self.classes))


@pytree
class Setup:
    """What EM holds fixed: what the user stated, and what was found in the votes beforehand.

    Attributes:
        class_prior: The stated class shares, if any.
        trust: The stated trust in each source, from 0 to 1, or NaN to learn its weight.
        group: For each source, the first of the sources that count as one with it.
        share: The part of its evidence that a source keeps: 1 / n among n copies.
        constant: The sources that gave one answer on every row that they saw.
        unipolar: The other sources that vote only one class, as keyword rules do.
        findings: Whatever else the method's `prepare` wants to keep.
        start: The counts under the majority vote, from which EM started.
        prior_refuted: Under the stated prior the sources came out worse than chance, so they were
            fitted without it. It still enters every prediction.
    """

    class_prior: Float[Array, " classes"] | None
    trust: Float[Array, " sources"] | None
    group: Int[Array, " sources"]
    share: Float[Array, " sources"]
    constant: Bool[Array, " sources"]
    unipolar: Bool[Array, " sources"]
    findings: Any = None
    start: Counts | None = None
    prior_refuted: Bool[Array, ""] | bool = False

    @property
    def is_trusted(self) -> Bool[Array, " sources"]:
        return jnp.zeros_like(self.share, bool) if self.trust is None else ~jnp.isnan(self.trust)


@pytree
class Fit:
    """A fitted label model.

    Attributes:
        tables: What `posterior` and `contributions` take.
        accuracy: The estimated share of each source's votes that are right.
        doubt: The standard deviation of the error in `accuracy` that more rows would not remove.
        inflation: A further one, downward only, for errors that the sources share.
        weight: How far each source's vote lifts the logit of its class, on average.
        status: How the fit ended.
        counts: The expected counts at the end of the fit.
        setup: What the fit held fixed.
    """

    tables: Tables
    accuracy: Float[Array, " sources"]
    doubt: Float[Array, " sources"]
    inflation: Float[Array, " sources"]
    weight: Float[Array, " sources"]
    status: Status
    counts: Counts
    setup: Setup


@pytree
class Method:
    """A label model. Subclass it and write `update`, the M-step; the rest is optional.

    `fit` alternates `update` with the posterior, and itself applies the class prior, true labels,
    row weights, trust and groups. Number fields are traced, so they can be swept.

    Attributes:
        tol: Stop when the evidence of a typical vote has less than this left to move.
        max_steps: The most steps.
    """

    tol: Scalar = 1e-4
    max_steps: int = static(default=500)

    def keeps_confusion(self, n_sources: int, n_classes: int) -> bool:
        """Whether `counts.joint` and the evidence have an axis for the true class."""
        return False

    def n_stages(self, n_sources: int, n_classes: int) -> int:
        """How often EM runs, with `revise` between the runs."""
        return 1

    def prepare(self, batch: VoteBatch, setup: Setup) -> Setup:
        """Look at the rows once, before the first step."""
        return setup

    def update(self, counts: Counts, setup: Setup) -> Tables:
        """The tables that best explain `counts`."""
        raise NotImplementedError

    def revise(self, counts: Counts, setup: Setup) -> Setup:
        """The setup of the next stage, given the counts that this one ended with."""
        return setup

    def finish(self, counts: Counts, setup: Setup) -> Tables:
        """The tables to predict with, given the last counts."""
        return self.update(counts, setup)

    def accuracy(self, counts: Counts, setup: Setup) -> PerSource:
        """The share of each source's votes that are right."""
        return smoothed_accuracy(counts, 1.0)

    def doubt(self, counts: Counts, setup: Setup) -> tuple[PerSource, PerSource]:
        """`Fit.doubt` and `Fit.inflation`."""
        return jnp.zeros_like(setup.share), jnp.zeros_like(setup.share)

    def correct(self, fit: Fit, labelled: VoteBatch, batch: VoteBatch) -> Fit:
        """What true labels do beyond being clamped. `labelled` has all such rows of `batch`."""
        return fit


def default_accuracy(n_classes: int) -> float:
    """(1 + 1/k) / 2: that of a source that knows the class half the time, and otherwise guesses."""
    return (1 + 1 / n_classes) / 2


def smoothed_accuracy(counts: Counts, votes: Scalar) -> PerSource:
    """Each source's accuracy, had it cast `votes` more votes of the default accuracy."""
    imagined = votes * default_accuracy(len(counts.classes))
    return (counts.right.sum(axis=1) + imagined) / (counts.votes.sum(axis=1) + votes)


def source_weights(tables: Tables, counts: Counts) -> PerSource:
    """The mean margin of each source's votes. It is negative if they count against their class."""
    cast = counts.votes + 1e-6
    return (tables.margins * cast).sum(axis=1) / cast.sum(axis=1)


def vote_shares(counts: Counts, setup: Setup) -> PerSource:
    """Each source's share of all votes, with copies counted once."""
    cast = setup.share * counts.votes.sum(axis=1)
    return cast / jnp.maximum(cast.sum(), 1e-9)


def safe_log(probability: Array) -> Array:
    """The log of a share that rounding may have taken to zero or below."""
    return jnp.log(jnp.maximum(probability, 1e-12))


def coin_weight(accuracy: Any, n_classes: int) -> Array:
    """log((k - 1) a / (1 - a)): the evidence of a vote whose errors are spread evenly."""
    return safe_log(accuracy) - safe_log((1 - accuracy) / (n_classes - 1))


def largest(values: Array) -> Array:
    """The maximum along the last axis.

    The gradient of `max` compares entries with it, and is NaN if XLA recomputes them differently.
    """
    return jnp.take_along_axis(values, values.argmax(axis=-1, keepdims=True), axis=-1)[..., 0]


def ramp(value: Any, low: Scalar, high: Scalar) -> Array:
    """0 up to `low`, 1 from `high`, and linear between: a threshold that no one row can flip."""
    return jnp.clip((value - low) / (high - low), 0, 1)
