"""Classification scores on fixed shapes. They agree with scikit-learn's.

Labels are 0..k-1. A row whose label is -1 is unknown, and is left out of every score.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from wsal_jax._core import jit, pytree, row_weights

__all__ = [
    "PrecisionRecall",
    "Scores",
    "brier_score",
    "confusion_matrix",
    "precision_recall_curve",
    "scores",
]


@pytree
class Scores:
    """Scores of each class, and their averages. A ratio of zero to zero counts as 0."""

    precision: Float[Array, " classes"]
    recall: Float[Array, " classes"]
    f1: Float[Array, " classes"]
    support: Float[Array, " classes"]
    accuracy: Float[Array, ""]
    macro_f1: Float[Array, ""]
    weighted_f1: Float[Array, ""]
    weighted_precision: Float[Array, ""]
    weighted_recall: Float[Array, ""]


@pytree
class PrecisionRecall:
    """The result of calling `score >= threshold` positive, for each row's score, highest first.

    Tied rows repeat one point; `distinct` marks one of each.
    """

    precision: Float[Array, " rows"]
    recall: Float[Array, " rows"]
    thresholds: Float[Array, " rows"]
    distinct: Bool[Array, " rows"]

    @property
    def average_precision(self) -> Float[Array, ""]:
        return jnp.sum(jnp.diff(self.recall, prepend=0.0) * self.precision, axis=-1)


@jit(static=("n_classes",))
def confusion_matrix(
    labels: Int[Array, " rows"],
    predictions: Int[Array, " rows"] | Bool[Array, " rows"],
    n_classes: int,
    weights: Float[Array, " rows"] | None = None,
) -> Float[Array, "classes classes"]:
    """The weight of rows with each true class (down) and predicted class (across).

    A label or prediction outside the classes makes the whole matrix NaN.
    """
    _check_paired(labels, predictions, "predictions")
    weights = known_weights(labels, weights, float if weights is None else _float_type(weights))
    counts = jnp.zeros((n_classes, n_classes), weights.dtype)
    counts = counts.at[labels.astype(int), predictions.astype(int)].add(weights)
    stray = (labels >= n_classes) | (predictions >= n_classes) | (predictions < 0)
    return jnp.where(jnp.any(stray & (weights > 0)), jnp.nan, counts)


@jit(static=("n_classes",))
def scores(
    labels: Int[Array, " rows"],
    predictions: Int[Array, " rows"] | Bool[Array, " rows"],
    n_classes: int,
    weights: Float[Array, " rows"] | None = None,
) -> Scores:
    """Precision, recall and F1. The macro mean is over classes that occur or are predicted."""
    return scores_of(confusion_matrix(labels, predictions, n_classes, weights))


@jit
def precision_recall_curve(
    labels: Int[Array, " rows"],
    scores: Float[Array, " rows"],
    weights: Float[Array, " rows"] | None = None,
) -> PrecisionRecall:
    """Precision and recall of class 1 against the rest, at every threshold."""
    _check_paired(labels, scores, "scores")
    weights = known_weights(labels, weights, scores.dtype)
    thresholds, reached = rank(scores, jnp.stack([weights * (labels == 1), weights], axis=1))
    hits, called = reached.T
    distinct = jnp.append(thresholds[:-1] != thresholds[1:], True) & jnp.isfinite(thresholds)
    return PrecisionRecall(_ratio(hits, called), _ratio(hits, hits[-1]), thresholds, distinct)


@jit
def brier_score(
    labels: Int[Array, " rows"],
    probabilities: Float[Array, "rows classes"],
    weights: Float[Array, " rows"] | None = None,
) -> Float[Array, ""]:
    """The mean squared distance to the one-hot truth, summed over classes: from 0 to 2."""
    if probabilities.ndim != 2:
        raise ValueError(f"probabilities need a column per class; got shape {probabilities.shape}")
    _check_paired(labels, probabilities[:, 0], "probabilities")
    truth = jax.nn.one_hot(labels, probabilities.shape[1], dtype=probabilities.dtype)
    errors = jnp.sum((probabilities - truth) ** 2, axis=1)
    errors = jnp.where(labels < probabilities.shape[1], errors, jnp.nan)
    return jnp.average(errors, weights=known_weights(labels, weights, errors.dtype))


def scores_of(confusion: Float[Array, "classes classes"]) -> Scores:
    """The scores that a confusion matrix implies."""
    hits, support, called = jnp.diag(confusion), confusion.sum(axis=1), confusion.sum(axis=0)
    precision, recall = _ratio(hits, called), _ratio(hits, support)
    f1 = _ratio(2 * hits, support + called)
    shares = support / support.sum()
    return Scores(
        precision,
        recall,
        f1,
        support,
        accuracy=hits.sum() / support.sum(),
        macro_f1=f1.sum() / jnp.sum(support + called > 0),
        weighted_f1=shares @ f1,
        weighted_precision=shares @ precision,
        weighted_recall=shares @ recall,
    )


def known_weights(
    labels: Int[Array, " rows"], weights: Float[Array, " rows"] | None, dtype: object
) -> Float[Array, " rows"]:
    """Row weights, with 0 where the label is unknown."""
    return jnp.where(labels >= 0, row_weights(weights, len(labels), dtype), 0)


def rank(
    scores: Float[Array, " rows"], masses: Float[Array, "rows kinds"]
) -> tuple[Float[Array, " rows"], Float[Array, "rows kinds"]]:
    """Scores from the highest down, and the mass at or above each, from one sort.

    Rows without mass go last, with a score of minus infinity.
    """
    scores = jnp.where(masses.sum(axis=1) > 0, scores, -jnp.inf)
    order = jnp.argsort(scores, descending=True, stable=False)
    ranked, positions = scores[order], jnp.arange(len(scores))
    ends_a_tie = jnp.append(ranked[:-1] != ranked[1:], True)
    end_of_tie = jax.lax.cummin(jnp.where(ends_a_tie, positions, len(scores)), reverse=True)
    reached = jnp.cumsum(masses[order], axis=0)[end_of_tie]
    return ranked, jnp.where(jnp.isnan(scores).any(), jnp.nan, reached)


def _ratio(part: Array, whole: Array) -> Array:
    return part / jnp.where(whole == 0, 1, whole)


def _float_type(array: Array) -> object:
    return jnp.result_type(array, float)


def _check_paired(labels: Array, other: Array, name: str) -> None:
    if labels.ndim != 1 or labels.shape != other.shape:
        raise ValueError(
            f"labels and {name} need one entry per row; got shapes {labels.shape} and {other.shape}"
        )
