"""The majority vote, the one-coin model and Dawid-Skene."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from wsal_jax._core import Scalar, pytree, static
from wsal_jax.label_models.method import (
    Counts,
    Method,
    Setup,
    coin_weight,
    default_accuracy,
    safe_log,
    smoothed_accuracy,
)
from wsal_jax.label_models.tables import Tables

MAX_CONFUSION_CELLS = 1 << 26


@pytree
class Majority(Method):
    """Every vote counts the same, and a class's probability is its share of the row's votes."""

    def update(self, counts: Counts, setup: Setup) -> Tables:
        even = jnp.full_like(counts.classes, -jnp.log(len(counts.classes)))
        return Tables.of(even, jnp.ones_like(counts.votes), is_tally=True)


@pytree
class OneCoin(Method):
    """Each source has one coverage and one accuracy, and spreads its errors evenly.

    Attributes:
        smoothing: Imaginary votes of each source, which keep its accuracy away from 0 and 1.
    """

    smoothing: Scalar = 1.0

    def update(self, counts: Counts, setup: Setup) -> Tables:
        return one_coin(coverage_of(counts), self.accuracy(counts, setup), counts.class_shares)

    def accuracy(self, counts: Counts, setup: Setup) -> Float[Array, " sources"]:
        return smoothed_accuracy(counts, self.smoothing)


@pytree
class DawidSkene(Method):
    """Each source has a confusion matrix.

    Attributes:
        smoothing: Imaginary votes of each source on rows of each class.
        silence: Whether the chance that a source abstains depends on the class.
    """

    smoothing: Scalar = 1.0
    silence: bool = static(default=False)

    def keeps_confusion(self, n_sources: int, n_classes: int) -> bool:
        if n_sources * n_classes**2 > MAX_CONFUSION_CELLS:
            raise ValueError(
                f"{n_sources:,} confusion matrices of {n_classes:,} classes pass the limit of "
                f"{MAX_CONFUSION_CELLS:,} cells. Use the default method, or one coin."
            )
        return True

    def update(self, counts: Counts, setup: Setup) -> Tables:
        n_sources, n_classes = counts.votes.shape
        guess = coin_confusion(
            jnp.full(n_sources, default_accuracy(n_classes), counts.votes.dtype), n_classes
        )
        confusion = smoothed_confusion(counts, self.smoothing, guess)
        coverage = jnp.broadcast_to(coverage_of(counts)[:, None], counts.votes.shape)
        if self.silence:
            coverage = coverage_by_class(counts, self.smoothing)
        silence = safe_log(1 - coverage)
        evidence = safe_log(confusion) + (safe_log(coverage) - silence)[:, None]
        return Tables(
            jnp.log(counts.class_shares), silence, evidence, jnp.zeros_like(silence[:, 0])
        )


def one_coin(
    coverage: Float[Array, " sources"],
    accuracy: Float[Array, " sources"],
    class_prior: Float[Array, " classes"],
) -> Tables:
    """The tables of the one-coin model with these parameters."""
    n_classes = len(class_prior)
    silence, weight = safe_log(1 - coverage), coin_weight(accuracy, n_classes)
    base = safe_log(coverage) + safe_log((1 - accuracy) / (n_classes - 1)) - silence
    spread = (jnp.repeat(column[:, None], n_classes, axis=1) for column in (silence, weight))
    return Tables(safe_log(class_prior), next(spread), next(spread), base)


def coverage_of(counts: Counts) -> Float[Array, " sources"]:
    """The share of rows on which each source votes, kept away from 0 and 1."""
    return jnp.clip((counts.votes.sum(axis=1) + 0.5) / (counts.classes.sum() + 1), 0, 1 - 1e-5)


def coverage_by_class(counts: Counts, rows: Scalar) -> Float[Array, "sources classes"]:
    """p(source votes | class), had each class `rows` more rows of the source's usual coverage."""
    voted = counts.joint.sum(axis=1) + rows * coverage_of(counts)[:, None]
    return jnp.minimum(voted / (counts.classes[None] + rows), 1 - 1e-5)


def coin_confusion(
    accuracy: Float[Array, " sources"], n_classes: int
) -> Float[Array, "sources classes classes"]:
    """The confusion matrices of sources that spread their errors evenly."""
    right = accuracy[:, None, None]
    return jnp.where(jnp.eye(n_classes, dtype=bool)[None], right, (1 - right) / (n_classes - 1))


def smoothed_confusion(
    counts: Counts, votes: Scalar, guess: Float[Array, "sources classes classes"]
) -> Float[Array, "sources classes classes"]:
    """p(class voted | true class), had each class `votes` more votes that fall as `guess` says."""
    return (counts.joint + votes * guess) / (counts.joint.sum(axis=1, keepdims=True) + votes)
