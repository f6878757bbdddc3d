"""How well a fit of independent sources predicts the pairs of sources.

For each pair it predicts how often the two meet, and how often they then agree. Each prediction
leaves a residual d with variance v. If the sources depend on each other, the log odds behind it are
off by N(0, tau^2), so the residual's log Bayes factor for independence is

    (log(1 + v tau^2) - d^2 tau^2 / (1 + v tau^2)) / 2.

A test that could not have failed, for want of pairs or rows, thus counts for nothing.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from wsal_jax.label_models.method import Counts, Setup, largest, ramp, vote_shares
from wsal_jax.label_models.pairs import Square, outer

_TAU = 1.5


def measure_misfit(counts: Counts, setup: Setup) -> tuple[Float[Array, ""], Float[Array, ""]]:
    """The log Bayes factor for independence, and the size of the dependence.

    The size is the squared error in the log odds of agreeing, less its noise, summed over the other
    votes on a row.
    """
    found = setup.findings
    share, both_unipolar = setup.share[found.paired], outer(setup.unipolar[found.paired])
    (d_meet, v_meet), (d_agree, v_agree) = _residuals(counts, setup)
    d_agree, v_agree = (jnp.where(both_unipolar, 0, x) for x in (d_agree, v_agree))
    others = share[None] * (1 - found.linked)

    residuals = _bayes_factor(d_meet, v_meet) + _bayes_factor(d_agree, v_agree)
    # Each source has a free skill, which can absorb the best of its residuals.
    absorbed = largest(others * _bayes_factor(0, jnp.where(both_unipolar, v_meet, v_agree)))
    evidence = share @ ((others * residuals).sum(axis=1) / 2 - absorbed)
    # Rare rules that never meet leave no residual to speak of, but the sum over all pairs does.
    pooled, variance = (share @ (others * cells).sum(axis=1) / 2 for cells in (d_meet, v_meet))
    evidence *= 1 - ramp(pooled**2 / (variance + 1), 3**2, 4**2)

    excess = others * found.pairs.beside * (d_agree**2 - v_agree) / (v_agree + 5) ** 2
    size = vote_shares(counts, setup)[found.paired] @ excess.sum(axis=1)
    return evidence - _inversion(counts, setup), jnp.maximum(size, 0)


def _residuals(counts: Counts, setup: Setup) -> tuple[tuple[Square, Square], tuple[Square, Square]]:
    """The residual and its variance, in rows, for meetings and for agreements."""
    pairs, n_rows = setup.findings.pairs, setup.findings.n_rows
    prior = counts.classes / jnp.maximum(counts.classes.sum(), 1e-9)
    rates = counts.joint[setup.findings.paired] / (counts.classes + 1e-9)[None, None]
    rates *= (pairs.coverage > 0)[:, None, None]
    meet = jnp.einsum("iy,jy,y->ij", rates.sum(axis=1), rates.sum(axis=1), prior)
    agree = jnp.einsum("icy,jcy,y->ij", rates, rates, prior) / (meet + 1e-12)
    p = pairs.coverage
    v_meet = outer(p * (1 - p)) + (meet - outer(p)) * outer(1 - 2 * p)
    v_agree = pairs.both * agree * (1 - agree)
    meetings = n_rows * (pairs.both - meet), n_rows * jnp.maximum(v_meet, 0)
    return meetings, (n_rows * (pairs.agree - pairs.both * agree), n_rows * jnp.maximum(v_agree, 0))


def _bayes_factor(residual: Array | float, variance: Array) -> Array:
    """The formula above, for counts that are large enough to be about normal."""
    factor = (jnp.log1p(variance * _TAU**2) - residual**2 / (variance + _TAU**-2)) / 2
    return factor * ramp(variance, 1, 5)


def _inversion(counts: Counts, setup: Setup) -> Float[Array, ""]:
    """The log likelihood gained by putting unipolar sources below chance, which is not believed."""
    cast = counts.votes.sum(axis=1)
    deficit = jnp.maximum(counts.votes @ counts.class_shares - counts.right.sum(axis=1), 0)
    return (setup.share * setup.unipolar) @ (2 * deficit**2 / (cast + 1))
