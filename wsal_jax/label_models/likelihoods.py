"""The default model's M-step: what votes and silence would say if sources were independent."""

from dataclasses import replace

import jax.numpy as jnp
from jaxtyping import Array, Float

from wsal_jax._core import Scalar
from wsal_jax._core.compat import elementwise
from wsal_jax.label_models.classic import (
    coin_confusion,
    coverage_by_class,
    coverage_of,
    smoothed_confusion,
)
from wsal_jax.label_models.method import (
    Counts,
    PerSource,
    Setup,
    coin_weight,
    default_accuracy,
    safe_log,
    smoothed_accuracy,
)
from wsal_jax.label_models.tables import Evidence
from wsal_jax.label_models.votes import full_table

PerCell = Float[Array, "sources classes"]
Confusion = Float[Array, "sources classes classes"]
PRIOR_VOTES = 3.0  # imaginary votes behind an accuracy


def fitted_evidence(
    counts: Counts, setup: Setup, silence_weight: Array, noise: Scalar, as_soft: bool
) -> tuple[Evidence, PerCell]:
    """`Tables.evidence` and `Tables.silence`.

    Args:
        counts: The expected counts.
        setup: Its findings are a `Structure`.
        silence_weight: How far abstentions count as evidence, from 0 to 1.
        noise: Added to every cell of a confusion matrix, so that no vote is proof.
        as_soft: Give the evidence for soft votes as they are, and not for their likeliest class.
    """
    unipolar, sharpness = setup.unipolar[:, None], setup.findings.sharpness
    fired, unfired = _unipolar_evidence(counts)
    unfired *= silence_weight
    if counts.joint.ndim == 2:
        coin = coin_weight(smoothed_accuracy(counts, PRIOR_VOTES), len(counts.classes))
        return jnp.where(unipolar, fired - unfired, coin[:, None]), unfired * unipolar
    spoke, silent = (silence_weight * part for part in _abstention_evidence(counts))
    if as_soft and counts.soft is not None and counts.squares is not None:
        sharpness = (counts.squares + 1e-9) / (counts.votes.sum(axis=1) + 1e-9)
        counts = replace(counts, votes=counts.soft.sum(axis=2), joint=counts.soft)
    confusion, asymmetry = _shrunk_confusion(counts, setup)
    choice = elementwise(safe_log, confusion + noise * asymmetry)
    choice -= choice.mean(axis=2, keepdims=True)
    if counts.soft is not None:
        choice *= _soft_gain(counts, confusion, sharpness)[:, None, None]
    evidence = jnp.where(unipolar[:, None], full_table(fired - unfired), choice + spoke[:, None])
    return evidence, jnp.where(unipolar, unfired, silent)


def _unipolar_evidence(counts: Counts) -> tuple[PerCell, PerCell]:
    """log(hit rate / false rate) for a vote, and the same of their complements for silence."""
    prior, rows = counts.class_shares[None], counts.classes[None]
    hit = (counts.right + 0.75 * prior) / (rows + 1)
    false = (counts.votes - counts.right + 0.25 * (1 - prior)) / (rows.sum() - rows + 1)
    hit, false = jnp.minimum(hit, 0.999), jnp.minimum(false, 0.999)
    ratios = safe_log(hit) - safe_log(false), jnp.log1p(-hit) - jnp.log1p(-false)
    return jnp.where(counts.votes > 0, ratios[0], 0), jnp.where(counts.votes > 0, ratios[1], 0)


def _shrunk_confusion(counts: Counts, setup: Setup) -> tuple[Confusion, Float[Array, ""]]:
    """Confusion matrices shrunk toward one coin each, and the part of their departure that stays.

    That part is the James-Stein factor 1 - (degrees of freedom) / chi-square, over all sources.
    """
    n_classes, multipolar = len(counts.classes), setup.share * ~setup.unipolar
    default = jnp.full_like(multipolar, default_accuracy(n_classes))
    free = smoothed_confusion(counts, 1.0, coin_confusion(default, n_classes))
    coin = coin_confusion(smoothed_accuracy(counts, PRIOR_VOTES), n_classes)
    expected = counts.joint.sum(axis=1, keepdims=True) * coin
    chi_square = multipolar @ ((counts.joint - expected) ** 2 / (expected + 1)).sum(axis=(1, 2))
    freedom = multipolar @ (expected / (expected + 1)).sum(axis=(1, 2)) * (1 - 1 / n_classes)
    asymmetry = jnp.maximum(1 - freedom / (chi_square + 1e-9), 0)
    # A free matrix could explain set votes perfectly, by making them the classes.
    kept = asymmetry * jnp.maximum(2 * setup.findings.sharpness - 1, 0)
    return coin + kept[:, None, None] * (free - coin), asymmetry


def _abstention_evidence(counts: Counts) -> tuple[PerCell, PerCell]:
    """What it says that a source votes, or does not: nothing, unless far clear of noise."""
    usual, by_class = coverage_of(counts)[:, None], coverage_by_class(counts, 1.0)
    chi_square = (by_class - usual) ** 2 / (usual * (1 - usual) + 1e-3) @ counts.classes
    threshold = 8 * len(counts.classes)
    kept = (1 - threshold / jnp.maximum(chi_square, threshold))[:, None]
    silent = kept * (jnp.log1p(-by_class) - jnp.log1p(-usual))
    return kept * (safe_log(by_class) - safe_log(usual)) - silent, silent


def _soft_gain(counts: Counts, confusion: Confusion, sharpness: PerSource) -> PerSource:
    """The variance of hard votes over that of soft ones with the same mean, at most 20."""
    seen = counts.joint.sum(axis=1) + 1e-9
    mean_square = ((confusion**2).sum(axis=1) * seen).sum(axis=1) / seen.sum(axis=1)
    scatter = 1 - mean_square + 1e-6
    return scatter / jnp.maximum(scatter - (1 - sharpness), scatter / 20)
