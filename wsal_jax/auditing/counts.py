"""How many of a pool's claims are true, from a stratified sample: the estimator behind each score.

A claim says that a row has some class. Claims are grouped in columns: a model's predictions, those
of one class, or one source's votes. The count of true claims is the regression estimator of survey
sampling (Särndal, Swensson and Wretman 1992): what the probabilities expect, corrected by the
sample's weighted residuals. Poor probabilities therefore cost width, and add no bias of their own.
"""

from typing import Self

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtri
from jaxtyping import Array, Bool, Float, Int

from wsal_jax._core import Scalar, pytree
from wsal_jax.auditing.design import N_STRATA

Cells = Float[Array, "strata columns"]

PRIOR_ROWS = 2.0
"""Imaginary rows in each stratum, with the variance that the probabilities imply."""

_PARTIAL_SUMS = 2048


@pytree
class Interval:
    """An estimate and the ends of its interval: numbers, or arrays of one shape."""

    value: Array
    low: Array
    high: Array

    def __getitem__(self, index: int | slice) -> Self:
        return jax.tree.map(lambda end: end[index], self)


@pytree
class Tally:
    """All that an estimate needs of the pool. The first four count the audit rows too.

    Attributes:
        rows: How many rows of each stratum have no training answer.
        claims: How many claims those rows hold, by stratum and column.
        total: The sum of the probabilities of those claims.
        squares: The sum of their squares.
        known: How many claims of each column are on rows with a training answer.
        known_hits: How many of those are true.
    """

    rows: Float[Array, " strata"]
    claims: Cells
    total: Cells
    squares: Cells
    known: Float[Array, " columns"]
    known_hits: Float[Array, " columns"]


def tally_claims(
    rows: Float[Array, " strata"],
    strata: Int[Array, " claims"],
    answers: Int[Array, " claims"],
    columns: Int[Array, " claims"],
    labels: Int[Array, " claims"],
    chances: Float[Array, " claims"],
    n_columns: int,
) -> Tally:
    """The tally of a list of claims, given their rows' strata and training answers.

    A stratum or a column of -1 is padding.
    """
    groups = jnp.where(answers >= 0, N_STRATA, strata.astype(int))
    cells = jnp.where((groups < 0) | (columns < 0), -1, groups * n_columns + columns)
    chances = jnp.where(answers >= 0, answers == labels, chances)
    terms = jnp.stack([jnp.ones_like(chances), chances, chances**2], axis=1)
    sums = sum_by(cells, terms, (N_STRATA + 1) * n_columns)
    claims, total, squares = sums.T.reshape(3, -1, n_columns)
    return Tally(rows, claims[:-1], total[:-1], squares[:-1], claims[-1], total[-1])


def sum_by(
    groups: Int[Array, " rows"], terms: Float[Array, "rows terms"], n_groups: int
) -> Float[Array, "groups terms"]:
    """Sums by group, without group -1. In two stages: one float32 sum of a million would drift."""
    n_parts = 1 << (_PARTIAL_SUMS // n_groups).bit_length()
    parts = groups.astype(int) * n_parts + jnp.arange(len(groups)) % n_parts
    sums = jax.ops.segment_sum(terms, parts, n_groups * n_parts)
    return sums.reshape(n_groups, n_parts, -1).sum(axis=1)


def count_hits(
    tally: Tally,
    strata: Int[Array, " sample"],
    claimed: Bool[Array, "sample columns"],
    chances: Float[Array, "sample columns"],
    hits: Float[Array, "sample columns"],
    slope: Scalar,
    base: Scalar,
    level: Scalar,
) -> Interval:
    """The number of true claims in each column, on the rows that have no answer.

    `hits` is NaN on an audit row that got no answer. Nothing is assumed of such rows: the low end
    takes their claims for false, and the high end for true.
    """
    is_missing = jnp.isnan(hits)

    def given(filling: Array) -> Interval:
        filled = jnp.where(is_missing, filling, hits)
        own = jnp.sum(claimed * is_missing * filled, axis=0)
        unseen = _unseen_hits(tally, strata, claimed, chances, filled, slope, base, level)
        return jax.tree.map(lambda end: end + own, unseen)

    expected = slope * chances + (1 - slope) * base
    found = jax.vmap(given)(jnp.stack([expected, 0 * expected, 0 * expected + 1]))
    low, high = found.low.min(axis=0), found.high.max(axis=0)
    return Interval(found.value[0], low, high)


def _unseen_hits(
    tally: Tally,
    strata: Int[Array, " sample"],
    claimed: Bool[Array, "sample columns"],
    chances: Float[Array, "sample columns"],
    hits: Float[Array, "sample columns"],
    slope: Scalar,
    base: Scalar,
    level: Scalar,
) -> Interval:
    """The number of true claims on the rows outside the sample.

    A claim is expected to hold with probability `slope * chance + offset`. Each column fits its
    offset, with one imaginary row at `(1 - slope) * base`.
    """
    member = jax.nn.one_hot(strata, N_STRATA, dtype=chances.dtype)
    claimed = claimed * member.sum(axis=1, keepdims=True)
    n = member.sum(axis=0)[:, None]
    unseen = tally.rows[:, None] - n
    claims = tally.claims - member.T @ claimed
    mean = ratio(tally.total - member.T @ (claimed * chances), claims)
    spread = ratio(tally.squares - member.T @ (claimed * chances**2), claims) - mean**2

    weights = claimed * (member @ ratio(unseen + n, n))
    typical = ratio(tally.rows.sum(), n.sum())
    excess = jnp.sum(weights * (hits - slope * chances), axis=0) + typical * (1 - slope) * base
    offset = ratio(excess, weights.sum(axis=0) + typical)[None]
    residuals = claimed * (hits - slope * chances - offset)
    bias = ratio(member.T @ residuals, n)
    expected = slope * mean + offset
    rate = expected.clip(0, 1)
    sampled, unsampled = claims * (n > 0), claims * (n == 0)
    size = sampled.sum(axis=0)
    count = jnp.sum(sampled * expected + unseen * bias * (claims > 0), axis=0).clip(0, size)

    implied = jnp.maximum(rate * (1 - rate) - slope**2 * spread, 0) * ratio(claims, unseen)
    centred = residuals - member @ bias
    scale = ratio(unseen * (unseen + n), n * (n - 1 + PRIOR_ROWS)) * (claims > 0)
    second = scale * (member.T @ centred**2 + PRIOR_ROWS * implied)
    third = scale * (member.T @ centred**3 + PRIOR_ROWS * implied * (1 - 2 * rate))
    z = ndtri((1 + level) / 2).astype(chances.dtype)
    below, above = margins(second.sum(axis=0), jnp.sum(third * ratio(unseen, n), axis=0), z)

    def widened(margin: Array, among: Array) -> Array:
        # The smaller a column's part of the pool, the less its variance shows of what was missed.
        missed = overlooked(among, size, claimed.sum(axis=0), level)
        return jnp.maximum(root(margin**2 + (1 - ratio(size, unseen.sum())) * missed**2), missed)

    below, above = widened(below, count), widened(above, size - count)
    return Interval(
        count + jnp.sum(unsampled * rate, axis=0),
        jnp.maximum(count - below, 0),
        jnp.minimum(count + above, size) + unsampled.sum(axis=0),
    )


def stratified_mean(
    values: Float[Array, " sample"], member: Float[Array, "sample strata"], unseen: Array
) -> tuple[Array, Array, Array]:
    """The mean over the unseen rows, and the second and third moments of its error.

    Each stratum's moments are shrunk toward those of the whole sample, by `PRIOR_ROWS` rows.
    """
    n, shares = member.sum(axis=0), ratio(unseen, unseen.sum())
    answered = member.sum(axis=1)
    overall = ratio(answered @ values, n.sum())
    means = jnp.where(n > 0, ratio(values @ member, n), overall)

    def moment(power: int) -> Array:
        pooled = ratio(answered @ (values - overall) ** power, n.sum() - 1)
        own = (values - member @ means) ** power @ member
        return (own + PRIOR_ROWS * pooled) / (jnp.maximum(n - 1, 0) + PRIOR_ROWS)

    size = jnp.maximum(n, 1)
    scale = shares**2 * (1 / size + ratio(jnp.ones_like(n), unseen))
    return shares @ means, scale @ moment(2), scale * shares / size @ moment(3)


def margins(variance: Array, third_moment: Array, quantile: Array) -> tuple[Array, Array]:
    """How far an interval reaches below and above its estimate.

    As in Wilson's interval, the variance is taken at the end and not at the estimate: it changes
    at a rate of `third_moment / variance`. Half of that rate is used, since all of it overshoots.
    """
    shift = quantile**2 / 4 * ratio(third_moment, variance)
    reach = root(quantile**2 * variance + shift**2)
    return reach - shift, reach + shift


def overlooked(among: Array, size: Array, n: Array, level: Scalar) -> Array:
    """How many of `among` rows may differ unnoticed, when `n` of `size` rows were checked.

    This is Jeffreys' bound after no event, 2.5 / n at 95%. It keeps an interval wide where the
    sample shows no error, and so no variance.
    """
    events = ndtri((3 + level) / 4).astype(among.dtype) ** 2 / 2
    checked = n * ratio(among, size)
    return among * jnp.where(checked > 1e-3, -jnp.expm1(-ratio(events, checked)), 1)


def ratio(part: Array, whole: Array) -> Array:
    """`part / whole`, and 0 where `whole` is not positive."""
    return jnp.where(whole > 0, part / jnp.where(whole > 0, whole, 1), 0)


def root(square: Array) -> Array:
    """The square root, with a finite gradient at 0."""
    return jnp.where(square > 0, jnp.sqrt(jnp.where(square > 0, square, 1)), 0)


def share_of(count: Interval, known: Array | float, whole: Array) -> Interval:
    """`(count + known) / whole`, which is NaN for a whole of nothing."""
    return jax.tree.map(lambda end: jnp.where(whole > 0, ratio(end + known, whole), jnp.nan), count)
