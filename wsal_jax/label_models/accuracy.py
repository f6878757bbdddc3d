"""How often each source is right: counted on true labels, or estimated with an interval."""

import jax.numpy as jnp
from jax.scipy.special import ndtri
from jaxtyping import Array, Float, Int

from wsal_jax._core import Scalar, jit
from wsal_jax.label_models.method import Fit, PerSource, ramp
from wsal_jax.label_models.tables import clamp_gold, posterior
from wsal_jax.label_models.votes import (
    AnyVotes,
    VoteBatch,
    count,
    count_own,
    favourites,
    float_type,
)

_PRIOR_VOTES = 10  # that a source is worth using says as much as this many checked votes


@jit(static=("n_classes",))
def count_correct(
    votes: AnyVotes,
    gold: Int[Array, " rows"],
    n_classes: int,
    weights: Float[Array, " rows"] | None = None,
) -> tuple[PerSource, PerSource]:
    """Each source's right votes and all its votes, on the rows whose `gold` is not -1.

    A soft or set vote counts by its likeliest class, and is split evenly among classes that tie.
    """
    weights = VoteBatch.of(votes, n_classes, weights, gold, float_type(votes, weights)).weights
    known, hard = (weights * (gold >= 0))[:, None], favourites(votes)
    truth = clamp_gold(jnp.zeros((len(gold), n_classes), weights.dtype), gold) * known
    return count_own(hard, truth).sum(axis=1), count(hard, known, n_classes).sum(axis=(1, 2))


@jit
def accuracy_interval(
    fit: Fit,
    votes: AnyVotes,
    *,
    weights: Float[Array, " rows"] | None = None,
    gold: Int[Array, " rows"] | None = None,
    level: Scalar = 0.95,
) -> tuple[PerSource, PerSource]:
    """The low and high end of an interval for each source's accuracy.

    It is Wilson's interval for as many checked votes as hold the same information, widened by the
    fit's `doubt` and, downward, by its `inflation`. A vote that is right with posterior probability
    q holds the share 1 - q (1 - q) / (a (1 - a)) of a checked one (Louis 1982).

    Args:
        fit: The result of `fit`.
        votes: The votes that it was given, or a fair sample of them.
        weights: Their rows' weights.
        gold: Their true labels.
        level: The share of intervals that should hold the true accuracy.
    """
    accuracy, n_classes = fit.accuracy, len(fit.counts.classes)
    weights = VoteBatch.of(votes, n_classes, weights, gold, accuracy.dtype).weights[:, None]
    beliefs, hard = posterior(fit.tables, votes, gold), favourites(votes)
    cast = count(hard, weights, n_classes).sum(axis=(1, 2)) + 1e-9
    mean = count_own(hard, weights * beliefs).sum(axis=1) / cast
    missing = count_own(hard, weights * beliefs * (1 - beliefs)).sum(axis=1) / cast
    known = jnp.clip(1 - missing / (mean * (1 - mean) + 1e-9), 0, 1)
    # The other sources' accuracies are uncertain too; this power makes simulated intervals cover.
    # Where the fit states a doubt, that already stands for what the unknown classes cost.
    known = jnp.maximum(known**1.3, ramp(fit.doubt, 0, 0.03))
    n_votes = fit.counts.votes.sum(axis=1) + 1e-9
    n_checked = jnp.minimum(n_votes * known + _PRIOR_VOTES, n_votes)
    z = ndtri((1 + jnp.asarray(level, accuracy.dtype)) / 2)
    pull = z**2 / n_checked
    centre = (accuracy + pull / 2) / (1 + pull)
    half = jnp.sqrt(pull * (accuracy * (1 - accuracy) + pull / 4)) / (1 + pull)
    below = (accuracy - centre + half) ** 2 + z**2 * (fit.doubt**2 + fit.inflation**2)
    above = (centre + half - accuracy) ** 2 + z**2 * fit.doubt**2
    return jnp.maximum(accuracy - jnp.sqrt(below), 0), jnp.minimum(accuracy + jnp.sqrt(above), 1)
