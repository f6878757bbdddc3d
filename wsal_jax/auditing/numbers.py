"""A regression's error, the real coverage of its intervals and the pool's mean, from one audit."""

import chex
import jax
import jax.numpy as jnp
from jax.scipy.special import ndtri
from jaxtyping import Array, Bool, Float, Int

from wsal_jax._core import Scalar, jit, pytree
from wsal_jax.auditing.counts import (
    Interval,
    Tally,
    count_hits,
    margins,
    ratio,
    root,
    share_of,
    stratified_mean,
)
from wsal_jax.auditing.design import N_STRATA

_FEWEST_ANSWERS = 4


@pytree
class NumberEstimates:
    """Scores on the rows without an answer, and the mean of the true values in the whole pool."""

    rmse: Interval
    mae: Interval
    coverage: Interval
    mean: Interval


@jit
def estimate_numbers(
    predictions: Float[Array, "rows *outputs"],
    answers: Float[Array, "rows *outputs"],
    strata: Int[Array, " rows"],
    sample_predictions: Float[Array, "sample *outputs"],
    sample_low: Float[Array, "sample *outputs"],
    sample_high: Float[Array, "sample *outputs"],
    sample_answers: Float[Array, "sample *outputs"],
    sample_strata: Int[Array, " sample"],
    level: Scalar = 0.95,
) -> NumberEstimates:
    """Estimates with intervals at `level`, for each output.

    A number has no worst case, so only the coverage allows for anything on unanswered audit rows.
    The other estimates take them to be like the rest of their stratum.

    Args:
        predictions: From a model that has not seen the audit's answers.
        answers: All answers, the audit's included, and NaN elsewhere.
        strata: From `stratify`. -1 is padding.
        sample_predictions: The predictions for the audit rows.
        sample_low: The low ends of their predictive intervals.
        sample_high: The high ends.
        sample_answers: Their answers, or NaN.
        sample_strata: Their strata. -1 is padding.
        level: The level of the intervals returned.
    """
    chex.assert_equal_shape([predictions, answers])
    chex.assert_equal_shape([sample_predictions, sample_low, sample_high, sample_answers])

    def of_output(
        predicted: Array, answered: Array, residuals: Array, inside: Array
    ) -> NumberEstimates:
        is_open = jnp.isnan(answered)
        values = jnp.where(strata < 0, jnp.nan, jnp.where(is_open, predicted, answered))
        return _estimate(
            residuals, inside, sample_strata, jnp.where(is_open, strata, -1), values, level
        )

    inside = (sample_low <= sample_answers) & (sample_answers <= sample_high)
    estimate = of_output if predictions.ndim == 1 else jax.vmap(of_output, in_axes=1)
    return estimate(predictions, answers, sample_answers - sample_predictions, inside)


def _estimate(
    residuals: Float[Array, " sample"],
    inside: Bool[Array, " sample"],
    sample_strata: Int[Array, " sample"],
    strata: Int[Array, " rows"],
    values: Float[Array, " rows"],
    level: Scalar,
) -> NumberEstimates:
    """One output. `strata` is -1 on answered rows, and `values` holds answers or predictions."""
    is_answered = ~jnp.isnan(residuals) & (sample_strata >= 0)
    errors = jnp.where(is_answered, residuals, 0)
    member = jax.nn.one_hot(jnp.where(is_answered, sample_strata, -1), N_STRATA, dtype=errors.dtype)
    unseen = (strata[:, None] == jnp.arange(N_STRATA)[None]).sum(axis=0).astype(errors.dtype)
    unit = jnp.abs(errors).max()  # sixth powers of raw errors would overflow
    errors, quantile = ratio(errors, unit), _student_quantile(level, member.sum())

    bias, variance, third = stratified_mean(errors, member, unseen)
    below, above = jnp.maximum(
        jnp.stack(margins(variance, third, quantile)), quantile * root(variance)
    )
    shift = Interval(bias, bias - below, bias + above)
    squared = _positive_mean(errors**2, member, unseen, quantile, least_variation=2.0)
    absolute = _positive_mean(abs(errors), member, unseen, quantile, least_variation=jnp.pi / 2 - 1)
    open_share = unseen.sum() / jnp.sum(~jnp.isnan(values))

    def in_units(scaled: Interval, lowest: float) -> Interval:
        # A few errors, or errors of exactly 0, say nothing of the size of the others.
        is_known = (member.sum() >= _FEWEST_ANSWERS) & (unit > 0)
        low = jnp.where(is_known, unit * scaled.low, lowest)
        return Interval(unit * scaled.value, low, jnp.where(is_known, unit * scaled.high, jnp.inf))

    def pool_mean(end: Array) -> Array:
        return jnp.nanmean(values) + open_share * jnp.where(open_share > 0, end, 0)

    def if_any(found: Interval) -> Interval:
        return jax.tree.map(lambda end: jnp.where(open_share > 0, end, jnp.nan), found)

    hits = jnp.where(is_answered, inside.astype(errors.dtype), jnp.nan)
    return NumberEstimates(
        rmse=if_any(in_units(jax.tree.map(root, squared), 0)),
        mae=if_any(in_units(absolute, 0)),
        coverage=_coverage(hits, sample_strata, unseen, member.sum(axis=0), level),
        mean=jax.tree.map(pool_mean, in_units(shift, -jnp.inf)),
    )


def _positive_mean(
    values: Array, member: Array, unseen: Array, quantile: Array, least_variation: float
) -> Interval:
    """An interval on the log scale, for a mean that a few large values may dominate.

    A sample that lacks the large values also understates the variance. So the squared coefficient
    of variation is at least `least_variation`, which is that of normal errors.
    """
    mean, variance, third = stratified_mean(values, member, unseen)
    variance = jnp.maximum(variance, ratio(least_variation * mean**2, member.sum()))
    plain = quantile * root(variance)
    above = jnp.maximum(margins(variance, third, quantile)[1], plain)
    return Interval(mean, mean * jnp.exp(-ratio(plain, mean)), mean * jnp.exp(ratio(above, mean)))


def _coverage(
    hits: Array, strata: Array, unseen: Array, answered: Array, level: Scalar
) -> Interval:
    rows, zero = unseen + answered, jnp.zeros(1, hits.dtype)
    tally = Tally(rows, rows[:, None], 0 * rows[:, None], 0 * rows[:, None], zero, zero)
    claimed, chances = (strata >= 0)[:, None], jnp.zeros_like(hits)[:, None]
    count = count_hits(tally, strata, claimed, chances, hits[:, None], 0.0, level, level)
    return share_of(count[0], 0, unseen.sum())


def _student_quantile(level: Scalar, n: Array) -> Array:
    """Student's t for a mean of `n` values, by its expansion in 1 / (n - 1): 1% low at n = 4."""
    z, freedom = ndtri((1 + level) / 2).astype(n.dtype), jnp.maximum(n, _FEWEST_ANSWERS) - 1
    terms = (z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96
    last = (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384
    return z + terms[0] / freedom + terms[1] / freedom**2 + last / freedom**3
