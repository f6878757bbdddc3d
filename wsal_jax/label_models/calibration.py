"""Correct the default model with true labels, by logistic regression around it.

Unlabelled rows that agree on a wrong answer would outvote a few clamped ones, so here the fit is
only the prior mean. The regression conditions on the votes, so rows may be chosen by their votes.
"""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from wsal_jax._core import Scalar
from wsal_jax._core.newton import default_tolerance, find_mode
from wsal_jax.label_models.method import Fit, PerSource, source_weights, vote_shares
from wsal_jax.label_models.tables import Tables, clamp_gold, logits, posterior
from wsal_jax.label_models.votes import (
    VoteBatch,
    VoteList,
    add_up_at_once,
    count,
    count_own,
    diagonal,
    favourites,
    full_table,
    shaped_like,
)

MAX_GOLD_ROWS = 1 << 16


class _Corrections(NamedTuple):
    """Each has a standard normal prior."""

    confidence: Float[Array, ""]
    by_class: Float[Array, " classes"]
    by_source: Float[Array, " sources"]
    by_vote: Float[Array, "sources classes"]


def calibrate(
    fit: Fit, labelled: VoteBatch, batch: VoteBatch, weight_scale: Scalar, bias_scale: Scalar
) -> Fit:
    """The fit with the most probable corrections to its confidence, class prior and weights."""
    known, tables = _gathered(labelled), fit.tables
    truth = jnp.zeros((len(known.weights), known.n_classes), known.weights.dtype)
    truth = clamp_gold(truth, known.gold) * known.weights[:, None]

    def effect(corrections: _Corrections) -> Array:
        change = _change(fit, corrections, weight_scale, bias_scale)
        return add_up_at_once(known.votes, change.evidence) + change.bias[None]

    shapes = (), tables.log_prior.shape, fit.accuracy.shape, tables.silence.shape
    zeros = _Corrections(*(jnp.zeros(shape, truth.dtype) for shape in shapes))
    base = logits(tables, known.votes)
    best = find_mode(effect, base, truth, zeros, default_tolerance(truth.dtype))[0]
    tables = jax.tree.map(jnp.add, tables, _change(fit, best, weight_scale, bias_scale))
    tables = replace(tables, log_prior=jax.nn.log_softmax(tables.log_prior))
    fit = replace(fit, tables=tables, weight=source_weights(tables, fit.counts))
    cast = count(known.votes, truth.sum(axis=1, keepdims=True), known.n_classes).sum(axis=(1, 2))
    return _update_accuracy(fit, batch, cast)


def _gathered(batch: VoteBatch) -> VoteBatch:
    """A batch that still holds the rows with a true label, or as many as a regression needs."""
    if batch.gold is None or isinstance(batch.votes, VoteList) or len(batch.gold) <= MAX_GOLD_ROWS:
        return batch
    known = batch.weights * (batch.gold >= 0)
    rows = jnp.nonzero(known, size=MAX_GOLD_ROWS)[0]
    weights = known[rows] * (jnp.arange(MAX_GOLD_ROWS) < jnp.count_nonzero(known))
    return VoteBatch(batch.votes[rows], weights, batch.gold[rows], batch.n_classes)


def _change(fit: Fit, z: _Corrections, weight_scale: Scalar, bias_scale: Scalar) -> Tables:
    """What the corrections add to the tables. It is linear in them."""
    tables, setup, company = fit.tables, fit.setup, fit.setup.findings.company
    is_free, gain = ~setup.is_trusted, bias_scale * z.confidence
    shift = bias_scale * z.by_class + gain * (tables.log_prior - tables.log_prior.mean())
    shift *= setup.class_prior is None
    # Copies share the freedom of one source, and the votes on a row share that of a few.
    crowding = 1 + vote_shares(fit.counts, setup) @ company
    freedom = weight_scale * jnp.sqrt(setup.share + 1e-30) * is_free / crowding**0.4
    own = freedom[:, None] * (z.by_source[:, None] + z.by_vote)
    # What is assumed of a rule is its precision, which a new class prior must not change.
    held = -(setup.share * (setup.unipolar & is_free) / (1 + company))[:, None] * shift[None]
    evidence = gain * tables.evidence * shaped_like(is_free, tables.evidence)
    evidence += full_table(own) + held[:, None] if evidence.ndim == 3 else own + held
    return Tables(shift, gain * tables.silence, evidence, 0 * z.by_source)


def _update_accuracy(fit: Fit, batch: VoteBatch, n_labelled: PerSource) -> Fit:
    """Move each accuracy toward that under the corrected posterior, the more the more in doubt.

    Counting right votes on the labelled rows alone would be biased, since those are often hard.
    """
    hard, counts, weights = favourites(batch.votes), fit.counts, batch.weights[:, None]
    beliefs = posterior(fit.tables, batch.votes, batch.gold) * weights
    is_full = counts.joint.ndim == 3
    seen = count(hard, beliefs, batch.n_classes) if is_full else count_own(hard, beliefs)
    cast = count(hard, weights, batch.n_classes).sum(axis=(1, 2)) + 1e-9
    scatter = jnp.maximum(fit.accuracy * (1 - fit.accuracy), 0.1)
    per_label = (fit.doubt**2 + fit.inflation**2) / scatter
    kept = 1 / (1 + n_labelled * per_label)
    accuracy = kept * fit.accuracy + (1 - kept) * diagonal(seen).sum(axis=1) / cast
    scale = (1 - kept) * counts.votes.sum(axis=1) / cast
    joint = shaped_like(kept, seen) * counts.joint + shaped_like(scale, seen) * seen
    counted = (kept * per_label) ** 2 * n_labelled * jnp.maximum(accuracy * (1 - accuracy), 0.1)
    return replace(
        fit,
        accuracy=accuracy,
        doubt=jnp.sqrt((kept * fit.doubt) ** 2 + counted + 1e-12),
        inflation=kept * fit.inflation,
        counts=replace(counts, joint=joint),
    )
