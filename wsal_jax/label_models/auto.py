"""The default label model: Dawid-Skene, believed only as far as the votes can vouch for it."""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from wsal_jax._core import Scalar, pytree, static
from wsal_jax.label_models.calibration import calibrate
from wsal_jax.label_models.independence import measure_misfit
from wsal_jax.label_models.likelihoods import PRIOR_VOTES, fitted_evidence
from wsal_jax.label_models.method import (
    Counts,
    Fit,
    Method,
    PerSource,
    Setup,
    coin_weight,
    largest,
    ramp,
    safe_log,
    smoothed_accuracy,
    source_weights,
    vote_shares,
)
from wsal_jax.label_models.pairs import MAX_PAIR_CLASSES
from wsal_jax.label_models.structure import estimate_structure
from wsal_jax.label_models.tables import Evidence, Tables
from wsal_jax.label_models.votes import VoteBatch, diagonal, full_table, shaped_like

MIN_MARGIN = 0.01
MAX_CONFUSION_CELLS = 1 << 21


@pytree
class Auto(Method):
    """Dawid-Skene (1979) for rules, crowds and judges whose errors may be shared.

    A pilot fit of independent sources measures how far they depart from independence. The final
    fit is anchored to the majority vote in that measure, and a source that nothing checks keeps an
    assumed weight. All evidence is divided by a design effect, however well the model fits.

    Attributes:
        unipolar_accuracy: The accuracy assumed for an unchecked source that votes one class.
        multipolar_accuracy: The same for a source that votes several.
        vote_balance: An assumed weight falls with this power of its class's share of the votes.
        source_balance: And with this power of the number of sources that vote the class.
        prior_power: Where weights are assumed, the class prior is this power of the vote shares.
        balance_rows: On fewer rows than this, sources that see the same rows cannot identify the
            class prior, and it is shrunk toward even.
        correlation: The assumed correlation of any two sources' errors.
        shared_correlation: What is added to it for sources that vote on the same rows.
        noise: Added to each cell of a confusion matrix, unless the sources seem independent.
        anchor_misfit: The misfit of independence at which the vote supplies half of all counts.
        copy_agreement: The Cohen's kappa from which two sources may be near copies.
        gold_weight_scale: The prior standard deviation of true labels' corrections to weights.
        gold_bias_scale: The same for the class prior and the overall confidence.
        accuracy_doubt: The standard deviation of an accuracy that is only assumed.
    """

    tol: Scalar = 1e-3
    max_steps: int = static(default=100)
    unipolar_accuracy: Scalar = 0.865
    multipolar_accuracy: Scalar = 0.75
    vote_balance: Scalar = 0.28
    source_balance: Scalar = 0.55
    prior_power: Scalar = 0.17
    balance_rows: Scalar = 550.0
    correlation: Scalar = 0.07
    shared_correlation: Scalar = 0.3
    noise: Scalar = 0.03
    anchor_misfit: Scalar = 0.35
    copy_agreement: Scalar = 0.8
    gold_weight_scale: Scalar = 1.0
    gold_bias_scale: Scalar = 0.4
    accuracy_doubt: Scalar = 0.17

    def keeps_confusion(self, n_sources: int, n_classes: int) -> bool:
        return n_classes <= MAX_PAIR_CLASSES and n_sources * n_classes**2 <= MAX_CONFUSION_CELLS

    def n_stages(self, n_sources: int, n_classes: int) -> int:
        return 1 + self.keeps_confusion(n_sources, n_classes)

    def prepare(self, batch: VoteBatch, setup: Setup) -> Setup:
        has_pilot = self.keeps_confusion(len(setup.share), batch.n_classes)
        return estimate_structure(batch, setup, self.copy_agreement, has_pilot)

    def revise(self, counts: Counts, setup: Setup) -> Setup:
        """Put the pilot's findings in the place of its assumption of independence."""
        found = setup.findings
        if counts.joint.ndim == 2:
            return setup
        log_bayes_factor, misfit = measure_misfit(counts, setup)
        # On a few dozen rows the pilot fits the noise, and passes any test.
        is_testable = found.identified * ramp(found.n_rows, 100, 500)
        independence = is_testable * ramp(log_bayes_factor, 0.5, 2.5)
        dependence = (1 - independence) * misfit / (misfit + self.anchor_misfit)
        # Among sources that all depend on each other, a near copy is nothing special.
        restored = dependence * ~setup.unipolar * jnp.maximum(found.unique - setup.share, 0)
        found = replace(found, independence=independence, dependence=dependence)
        found = replace(found, is_pilot=jnp.asarray(False))
        return replace(setup, share=setup.share + restored, findings=found)

    def update(self, counts: Counts, setup: Setup) -> Tables:
        return self._tables(counts, setup, is_final=False)

    def finish(self, counts: Counts, setup: Setup) -> Tables:
        tables = self._tables(counts, setup, is_final=True)
        if setup.class_prior is not None:
            tables = replace(tables, log_prior=safe_log(setup.class_prior))
        tables = _temper(tables, self._design_effect(counts, setup), counts, setup)
        is_sound = self.accuracy(counts, setup) >= counts.chance
        evidence = _keep_direction(tables.evidence, self._least_margins(tables, counts, setup))
        evidence = jnp.where(shaped_like(is_sound, evidence), evidence, tables.evidence)
        return _match_coverage(replace(tables, evidence=evidence), counts)

    def accuracy(self, counts: Counts, setup: Setup) -> PerSource:
        return smoothed_accuracy(counts, PRIOR_VOTES)

    def doubt(self, counts: Counts, setup: Setup) -> tuple[PerSource, PerSource]:
        found = setup.findings
        doubt = self.accuracy_doubt * (1 - found.independence) * (1 - 0.6 * found.checked)
        # Sources that vote on the same rows may owe all of their agreement to shared errors.
        lead = jnp.maximum(self.accuracy(counts, setup) - counts.chance, 0)
        return doubt, _overlap(setup) * lead * 0.6

    def correct(self, fit: Fit, labelled: VoteBatch, batch: VoteBatch) -> Fit:
        # Independent sources that see different rows share few errors: their fit is nearly right.
        overlap = vote_shares(fit.counts, fit.setup) @ _overlap(fit.setup)
        freedom = 1 - 0.7 * fit.setup.findings.independence * (1 - overlap)
        scales = freedom * self.gold_weight_scale, self.gold_bias_scale
        return calibrate(fit, labelled, batch, *scales)

    def _tables(self, counts: Counts, setup: Setup, is_final: bool) -> Tables:
        """For each source, learned x fitted evidence + (1 - learned) x assumed evidence."""
        found, learned = setup.findings, _learned(counts, setup)
        is_one_class = _is_one_class(counts, setup)
        anchor = jnp.where(is_one_class, (1 - found.independence) / 2, found.dependence)
        counts = _anchored(counts, setup, anchor)
        believed = jnp.maximum(found.independence, is_one_class)
        noise = self.noise * (1 - believed)
        evidence, silence = fitted_evidence(counts, setup, believed, noise, is_final)
        # A class that a unipolar source has never voted has nothing to learn from.
        unseen = setup.unipolar[:, None] & (counts.votes == 0)
        assumed = self._assumed(counts, setup) * jnp.where(unseen, 1, 1 - learned[:, None])
        # A refuted source is muted. Its accuracy, though, is that of one whose votes mislead.
        assumed *= 1 - (1 if is_final else 1.5) * found.refuted[:, None]
        evidence *= shaped_like(learned, evidence)
        evidence += full_table(assumed) if evidence.ndim == 3 else assumed
        log_prior = self._log_prior(counts, setup, vote_shares(counts, setup) @ learned)
        return Tables(log_prior, silence, evidence, jnp.zeros_like(learned))

    def _assumed(self, counts: Counts, setup: Setup) -> Float[Array, "sources classes"]:
        """A vote's weight, balanced so that no class wins by having more rules, or looser ones."""
        found, n_classes = setup.findings, len(counts.classes)
        shares, voters = _class_vote_shares(counts, setup), setup.share @ (counts.votes > 0) + 1
        excess = self.vote_balance * jnp.log(shares * n_classes)
        excess += self.source_balance * jnp.log(voters / voters.mean())
        excess *= ramp(found.unique @ counts.votes.any(axis=1), 1, 2)
        accuracy = jnp.where(setup.unipolar, self.unipolar_accuracy, self.multipolar_accuracy)
        weight = coin_weight(accuracy.astype(shares.dtype), n_classes)
        return weight[:, None] * jnp.exp(-excess)[None]

    def _log_prior(self, counts: Counts, setup: Setup, learned: Array) -> Float[Array, " classes"]:
        found = setup.findings
        unidentified = 1 / (1 + (counts.classes.sum() / self.balance_rows) ** 2)
        even = unidentified * ~found.is_pilot * (vote_shares(counts, setup) @ _overlap(setup)) ** 2
        fitted = (1 - even) * counts.class_shares + even / len(counts.classes)
        assumed = self.prior_power * found.identified * jnp.log(_class_vote_shares(counts, setup))
        return jax.nn.log_softmax(learned * jnp.log(fitted) + (1 - learned) * assumed)

    def _design_effect(self, counts: Counts, setup: Setup) -> PerSource:
        """Kish's 1 + the sum of a vote's error correlations with the other votes on its row."""
        found = setup.findings
        correlation, overlap = self.correlation * (1 - found.independence), _overlap(setup)
        excess = found.company * (correlation + self.shared_correlation * overlap)
        # Among rules, an assumed weight already allows for it.
        effect = 1 + excess * jnp.maximum(_learned(counts, setup), overlap)
        # One divisor for all leaves the decisions of independent sources as they were.
        mean = 1 + vote_shares(counts, setup) @ (effect - 1)
        return effect + found.independence * (mean - effect)

    def _least_margins(self, tables: Tables, counts: Counts, setup: Setup) -> Array:
        """The margin with which a unipolar source's vote, if it stands alone, wins its row."""
        found, bias = setup.findings, tables.log_prior + setup.share @ tables.silence
        needed = (largest(bias) - bias)[None] + MIN_MARGIN
        needed += (1 - _learned(counts, setup))[:, None] * self._assumed(counts, setup) / 2
        # A rule that fires on many more rows than its class has cannot be mostly right.
        room = jnp.exp(tables.log_prior)[None] * counts.classes.sum() / (counts.votes + 1e-9)
        is_owed = setup.unipolar[:, None] & (counts.votes > 0) & ~_is_one_class(counts, setup)
        owed = is_owed * (1 - found.refuted[:, None]) * ramp(room, 0.5, 1)
        return jnp.maximum(owed * needed, MIN_MARGIN)


def _is_one_class(counts: Counts, setup: Setup) -> Array:
    """Whether only one class gets votes, so that silence is the only sign of the others."""
    return (setup.share @ counts.votes > 0).sum() == 1


def _learned(counts: Counts, setup: Setup) -> PerSource:
    """The part of each source's evidence that is fitted and not assumed."""
    found = setup.findings
    believed = jnp.maximum(found.independence, _is_one_class(counts, setup))
    return believed + (1 - believed) * found.checked


def _class_vote_shares(counts: Counts, setup: Setup) -> Float[Array, " classes"]:
    cast = setup.share @ counts.votes + 1
    return cast / cast.sum()


def _overlap(setup: Setup) -> PerSource:
    """The mean of p(i votes | j votes) p(j votes | i votes) over the votes i beside those of j.

    It is 1 among judges, who all see every row, and near 0 in a crowd and among rules.
    """
    found = setup.findings
    multipolar = ~setup.unipolar[found.paired]
    beside = found.pairs.beside
    others = beside * (1 - found.linked) * setup.share[found.paired][None]
    mean = (others * beside * beside.T) @ multipolar / (others.sum(axis=1) + 1e-9)
    return found.spread(mean * multipolar)


def _anchored(counts: Counts, setup: Setup, weight: Array) -> Counts:
    """`counts` mixed with those under the vote: a Dirichlet prior that grows with the rows."""
    start = setup.start
    assert start is not None
    # The start may have been counted on a sample of the rows.
    cast, sampled = counts.votes.sum(axis=1), start.votes.sum(axis=1)
    scale, weights = cast / (sampled + 1e-9), weight * (sampled > 0)

    def mix(own: Array, voted: Array) -> Array:
        return own + shaped_like(weights, own) * (voted * shaped_like(scale, own) - own)

    classes = start.classes * counts.classes.sum() / (start.classes.sum() + 1e-9)
    soft = None if counts.soft is None or start.soft is None else mix(counts.soft, start.soft)
    classes = counts.classes + weight * (classes - counts.classes)
    return replace(counts, classes=classes, joint=mix(counts.joint, start.joint), soft=soft)


def _temper(tables: Tables, effect: PerSource, counts: Counts, setup: Setup) -> Tables:
    """Divide the logits of a typical row by the design effect, and keep the class prior.

    The prior's part of that division is shared out among the votes, by their weights.
    """
    mean = 1 + vote_shares(counts, setup) @ (effect - 1)
    weights = jnp.maximum(source_weights(tables, counts), 0)
    rates = setup.share * counts.votes.sum(axis=1) / (counts.classes.sum() + 1e-9)
    on_a_row = vote_shares(counts, setup) @ setup.findings.company + 1
    parts = weights * rates.sum() / (on_a_row * (rates @ weights) + 1e-9)
    shift = (1 / mean - 1) * parts[:, None] * (tables.log_prior - tables.log_prior.mean())[None]
    evidence = tables.evidence / shaped_like(effect, tables.evidence)
    evidence += shift[:, None] if evidence.ndim == 3 else shift
    return replace(tables, evidence=evidence, silence=tables.silence / mean)


def _keep_direction(evidence: Evidence, least: Float[Array, "sources classes"]) -> Evidence:
    """Make every vote favour its own class over each other by at least the given margin."""
    if evidence.ndim == 2:
        return jnp.maximum(evidence, least)
    # A class that the vote favours more than its own meets it half way.
    own = (diagonal(evidence) + largest(evidence)) / 2
    others = jnp.minimum(evidence, (own - least)[:, :, None])
    return others + full_table(own - diagonal(others))


def _match_coverage(tables: Tables, counts: Counts) -> Tables:
    """Set what a vote adds to all classes alike, so that the likelihood fits the votes' rates."""
    n_rows, prior = counts.classes.sum(), jnp.exp(tables.log_prior)
    silent = jnp.maximum(n_rows - counts.votes.sum(axis=1), 0) + 0.5
    odds = (counts.votes + 0.5) / silent[:, None]
    if tables.evidence.ndim == 2:
        lift = 1 + prior[None] * jnp.expm1(tables.evidence)
        return replace(tables, base=jnp.log(odds.sum(axis=1) / lift.sum(axis=1)))
    lift = jax.nn.logsumexp(tables.evidence + tables.log_prior[None, None], axis=2)
    offsets = jnp.log(odds) - lift
    base = (offsets * odds).sum(axis=1) / odds.sum(axis=1)
    evidence = tables.evidence + (offsets - base[:, None])[:, :, None]
    return replace(tables, evidence=evidence, base=base)
