"""A classifier's scores, the classes' shares and each source's accuracy, from one audit."""

from collections.abc import Callable

import chex
import jax
import jax.numpy as jnp
from jax.scipy.special import ndtri
from jaxtyping import Array, Bool, Float, Int

from wsal_jax._core import Scalar, jit, pytree
from wsal_jax.auditing.counts import (
    PRIOR_ROWS,
    Interval,
    Tally,
    count_hits,
    margins,
    overlooked,
    ratio,
    root,
    share_of,
    stratified_mean,
    sum_by,
    tally_claims,
)
from wsal_jax.auditing.design import N_STRATA


@pytree
class Sample:
    """The audit rows. A stratum of -1 is padding, and a label of -1 a row that got no answer."""

    probabilities: Float[Array, "sample classes"]
    strata: Int[Array, " sample"]
    predictions: Int[Array, " sample"]
    labels: Int[Array, " sample"]


@pytree
class ClassEstimates:
    """Scores of the predictions, and the shares of the true classes in the whole pool.

    The macro mean is over the classes that are predicted or that the audit met. The precision of a
    class that is never predicted is NaN.
    """

    accuracy: Interval
    macro_f1: Interval
    precision: Interval
    recall: Interval
    shares: Interval


@jit
def tally(
    probabilities: Float[Array, "rows classes"],
    predictions: Int[Array, " rows"] | None,
    strata: Int[Array, " rows"],
    answers: Int[Array, " rows"],
) -> Tally:
    """The one pass over the pool that `estimate_classes` needs.

    Args:
        probabilities: From a model that has not seen the audit's labels.
        predictions: The labels to score, or None for the likeliest. -1 is none, and is wrong.
        strata: From `stratify`. -1 is padding.
        answers: The labels known apart from the audit, and -1 elsewhere.

    Returns:
        Two columns for each class: first the rows predicted as it, then all rows.
    """
    predictions = probabilities.argmax(axis=1) if predictions is None else predictions
    chex.assert_equal_shape([probabilities[:, 0], predictions, strata, answers])
    n_classes, ones = probabilities.shape[1], jnp.ones_like(probabilities[:, :1])
    # Rows with an answer are counted after the strata, in a group for each class.
    groups = jnp.where(answers >= 0, N_STRATA + answers.astype(int), strata)
    sums = sum_by(groups, jnp.hstack([ones, probabilities, probabilities**2]), N_STRATA + n_classes)
    rows, total, squares = jnp.split(sums[:N_STRATA], [1, 1 + n_classes], axis=1)
    chances = jnp.take_along_axis(probabilities, predictions.clip(0)[:, None], axis=1)[:, 0]
    called = tally_claims(rows[:, 0], strata, answers, predictions, predictions, chances, n_classes)
    known = sums[N_STRATA:, 0]
    return Tally(
        called.rows,
        jnp.hstack([called.claims, jnp.tile(rows, (1, n_classes))]),
        jnp.hstack([called.total, total]),
        jnp.hstack([called.squares, squares]),
        jnp.hstack([called.known, jnp.full_like(known, known.sum())]),
        jnp.hstack([called.known_hits, known]),
    )


@jit
def estimate_classes(
    tally: Tally, sample: Sample, level: Scalar = 0.95, with_sample: Bool[Array, ""] | bool = True
) -> ClassEstimates:
    """Estimates with intervals at `level`, for the rows without a training answer.

    Without `with_sample` the scores leave out the answered audit rows too, and so describe the
    labels that nobody has checked.
    """
    n_classes = sample.probabilities.shape[1]
    classes, predictions = jnp.arange(n_classes)[None], sample.predictions[:, None]
    is_called = predictions == classes
    claims = jnp.hstack(
        [
            jnp.where(is_called, classes, -1),
            jnp.where(is_called, -1, classes),
            jnp.broadcast_to(classes, is_called.shape),
            predictions,
        ]
    )

    def columns(cells: Array) -> Array:
        called, every = jnp.split(cells, 2, axis=-1)
        return jnp.concat([called, every - called, every, called.sum(-1, keepdims=True)], axis=-1)

    sums = tally.claims, tally.total, tally.squares, tally.known, tally.known_hits
    wide = Tally(tally.rows, *map(columns, sums))
    slope = _slope(tally, sample)
    counts, seen, seen_hits = _count(wide, sample, claims, slope, level)
    called, missed, every = (slice(i * n_classes, (i + 1) * n_classes) for i in range(3))

    n_rows, n_answered = tally.rows.sum(), seen[every][0]
    known = wide.known_hits[every] + seen_hits[every]
    shares = share_of(counts[every], known, n_rows + wide.known[every])
    share = (shares.value / shares.value.sum()).clip(shares.low, shares.high)

    left_out = jnp.where(with_sample, 0, 1).astype(seen.dtype)
    scored = jax.tree.map(lambda end: end + (1 - left_out) * seen_hits, counts)
    n_called = (wide.claims.sum(axis=0) - left_out * seen)[called]
    n_scored = n_rows - left_out * n_answered
    accuracy = share_of(scored[-1], 0, n_scored)
    hits, misses = scored[called], scored[missed]
    occurs = (n_called > 0) | (seen_hits[every] > 0)
    hidden = overlooked(n_rows - n_answered, n_rows - n_answered, n_answered, level)

    def linear(by_hit: Array, by_miss: Array) -> Interval:
        weights = jnp.concat([by_hit, by_miss, jnp.zeros(n_classes + 1, by_hit.dtype)])
        found = _linear(wide, sample, claims, weights, slope, level)
        return jax.tree.map(lambda end: end + (1 - left_out) * seen_hits @ weights, found)

    return ClassEstimates(
        accuracy,
        _macro_f1(hits, misses, n_called, occurs, linear, hidden),
        precision=share_of(hits, 0, n_called),
        recall=_recall(hits, misses),
        shares=Interval(share, shares.low, shares.high),
    )


@jit
def estimate_sources(
    probabilities: Float[Array, "rows classes"],
    strata: Int[Array, " rows"],
    answers: Int[Array, " rows"],
    votes: Int[Array, "votes 3"],
    sample: Sample,
    sample_votes: Int[Array, "sample sources"],
    tally: Tally,
    level: Scalar = 0.95,
) -> Interval:
    """The share of each source's votes, on the whole pool, that are right.

    `votes` lists each vote's row, source and class, with a source of -1 for padding.
    `sample_votes` holds the classes voted on the audit rows, and -1 where a source abstains. The
    rest is as for `tally` and `estimate_classes`.
    """
    rows, sources, labels = votes.T
    claims = strata[rows], answers[rows], sources, labels, probabilities[rows, labels]
    cast = tally_claims(tally.rows, *claims, sample_votes.shape[1])
    counts, _, seen_hits = _count(cast, sample, sample_votes, _slope(tally, sample), level)
    return share_of(counts, seen_hits + cast.known_hits, cast.claims.sum(axis=0) + cast.known)


def _count(
    tally: Tally, sample: Sample, claims: Int[Array, "sample columns"], slope: Array, level: Scalar
) -> tuple[Interval, Array, Array]:
    """The true claims on unanswered rows; the claims on answered audit rows, and the true ones."""
    chances = jnp.take_along_axis(sample.probabilities, claims.clip(0), axis=1)
    claimed = (claims >= 0) & (sample.strata >= 0)[:, None]
    labels = sample.labels[:, None]
    hits = jnp.where(labels < 0, jnp.nan, (claims == labels).astype(chances.dtype))
    base = 1 / sample.probabilities.shape[1]
    counts = count_hits(tally, sample.strata, claimed, chances, hits, slope, base, level)
    seen = (claimed & (labels >= 0)).astype(chances.dtype)
    return counts, seen.sum(axis=0), jnp.sum(seen * (claims == labels), axis=0)


def _slope(tally: Tally, sample: Sample) -> Float[Array, ""]:
    """How far to trust the probabilities, from 0 to 1: the slope of the one-hot labels on them.

    This is the power tuning of PPI++ (Angelopoulos, Duchi and Zrnic 2023), shrunk toward 1.
    """
    n_classes, n_rows = sample.probabilities.shape[1], tally.rows.sum()
    mean, square = (
        ratio(sums[:, n_classes:].sum(0), n_rows) for sums in (tally.total, tally.squares)
    )
    member = jax.nn.one_hot(
        jnp.where(sample.labels < 0, -1, sample.strata), N_STRATA, dtype=mean.dtype
    )
    weights = member @ ratio(tally.rows, member.sum(axis=0))
    given = sample.probabilities - mean[None]
    truth = jax.nn.one_hot(sample.labels, n_classes, dtype=mean.dtype) - mean[None]
    prior = PRIOR_ROWS * ratio(n_rows, member.sum()) * jnp.sum(square - mean**2)
    covariance, variance = (weights @ jnp.sum(given * other, axis=1) for other in (truth, given))
    return ratio(covariance + prior, variance + prior).clip(0, 1)


def _recall(hits: Interval, misses: Interval) -> Interval:
    """`hits / (hits + misses)`, by the interval for a ratio of Donner and Zou (2012)."""

    def lowest(part: Interval, rest: Interval) -> Array:
        product = part.value * rest.value
        reach = part.low * (2 * part.value - part.low)
        bound = product + root(product**2 - reach * rest.high * (2 * rest.value - rest.high))
        return jnp.where((rest.high == 0) & (part.low > 0), 1, ratio(reach, reach + bound))

    value = ratio(hits.value, hits.value + misses.value)
    low, high = lowest(hits, misses), 1 - lowest(misses, hits)
    return Interval(value, jnp.minimum(low, value), jnp.where(hits.high > 0, high, 0).clip(value))


def _macro_f1(
    hits: Interval,
    misses: Interval,
    n_called: Float[Array, " classes"],
    occurs: Bool[Array, " classes"],
    linear: Callable[[Array, Array], Interval],
    hidden: Float[Array, ""],
) -> Interval:
    """The mean of `2 hits / (called + hits + misses)`.

    A class with few audit rows keeps much of the model's opinion of it, and over many classes that
    adds up to a bias. `linear(a, b)` estimates `a @ hits + b @ misses` without it, and so corrects
    the mean to first order. The interval also allows for `hidden` errors in the smallest classes.
    """

    def f1(hit: Array, miss: Array) -> Array:
        return occurs * ratio(2 * hit, n_called + hit + miss) / occurs.sum()

    def at_worst(changes: Array, costs: Array) -> Array:
        order = jnp.argsort(-ratio(changes, costs))
        changes, costs = changes[order], costs[order]
        return changes @ ratio(hidden - jnp.cumsum(costs) + costs, costs).clip(0, 1)

    def reach(hit: Array, miss: Array) -> Array:
        moves = abs(jnp.concat([f1(hit, misses.value) - parts, f1(hits.value, miss) - parts]))
        costs = abs(jnp.concat([hit - hits.value, miss - misses.value]))
        return jnp.maximum(root(moves @ moves), at_worst(moves, costs))

    parts = f1(hits.value, misses.value)
    by_hit, by_miss = jax.grad(lambda counts: f1(*counts).sum())((hits.value, misses.value))
    offset = parts.sum() - by_hit @ hits.value - by_miss @ misses.value
    corrected = jax.tree.map(lambda end: end + offset, linear(by_hit, by_miss))
    low = jnp.minimum(corrected.low, parts.sum() - reach(hits.low, misses.high)).clip(0, 1)
    high = jnp.maximum(corrected.high, parts.sum() + reach(hits.high, misses.low)).clip(0, 1)
    has_spread = corrected.low < corrected.high  # one audit row has none
    value = jnp.where(has_spread, parts.sum().clip(corrected.low, corrected.high), parts.sum())
    return Interval(value.clip(low, high), low, high)


def _linear(
    tally: Tally, sample: Sample, claims: Array, weights: Array, slope: Array, level: Scalar
) -> Interval:
    """The weighted number of true claims on unanswered rows, by the plain difference estimator."""
    n_classes = sample.probabilities.shape[1]
    chances = jnp.take_along_axis(sample.probabilities, claims.clip(0), axis=1)
    expected = slope * chances + (1 - slope) / n_classes
    is_answered = (sample.labels >= 0) & (sample.strata >= 0)
    claimed = (claims >= 0) & is_answered[:, None]
    residuals = claimed * ((claims == sample.labels[:, None]) - expected) @ weights
    whole = jnp.sum(slope * tally.total + (1 - slope) / n_classes * tally.claims, axis=0)
    member = jax.nn.one_hot(jnp.where(is_answered, sample.strata, -1), N_STRATA, dtype=whole.dtype)
    unseen = tally.rows - member.sum(axis=0)
    mean, variance, third = (
        moment * unseen.sum() ** power
        for power, moment in enumerate(stratified_mean(residuals, member, unseen), 1)
    )
    value = (whole - jnp.sum(claimed * expected, axis=0)) @ weights + mean
    below, above = margins(variance, third, ndtri((1 + level) / 2).astype(whole.dtype))
    return Interval(value, value - below, value + above)
