"""The default label model: learn from agreement only as far as agreement can be believed."""

import dataclasses

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from wsal_jax._core import Scalar, pytree, static
from wsal_jax.label_models.ballots import Ballots, diagonal, full_table
from wsal_jax.label_models.classic import (
    coin_confusion,
    coverage_by_class,
    coverage_of,
    smoothed_confusion,
)
from wsal_jax.label_models.method import (
    Counts,
    Method,
    Setup,
    coin_weight,
    even_odds,
    safe_log,
    smoothed_accuracy,
    source_weights,
)
from wsal_jax.label_models.survey import survey
from wsal_jax.label_models.tables import Tables

LEAST_MARGIN = 0.01
_MOST_CONFUSED_CLASSES = 32
_MOST_CONFUSION_CELLS = 1 << 21
_PRIOR_DOUBT = 0.15  # the spread of accuracies among sources that nothing can check


@pytree
class Auto(Method):
    """A blend of a balanced vote and a fitted model, source by source.

    Sources that pass a test of independence get the fitted model alone. Otherwise a source learns
    in the measure that two others check it, and keeps its weight in the vote for the rest.

    Attributes:
        chooser_accuracy: The accuracy assumed for an unchecked source that votes several classes.
        rule_accuracy: The same for a source that votes one class.
        vote_balance: In the vote, a class's weight falls with this power of its share of votes.
        source_balance: And with this power of the number of sources that speak for it.
        prior_power: The vote's class prior is this power of the shares of votes.
        caution: A source learns by this power of the share of its votes that are checked.
        correlation: The assumed correlation of errors on a row. n votes then tell as much as
            n / (1 + correlation (n - 1)) independent ones, and learned evidence is scaled to match.
        smoothing: Imaginary votes that pull a confusion matrix to one coin, for each of its
            cells, and three times as many that pull that coin to the mean of all sources.
    """

    tol: Scalar = 1e-3
    max_steps: int = static(default=200)
    chooser_accuracy: Scalar = 0.74
    rule_accuracy: Scalar = 0.83
    vote_balance: Scalar = 0.27
    source_balance: Scalar = 0.6
    prior_power: Scalar = 0.17
    caution: Scalar = 3.0
    correlation: Scalar = 0.1
    smoothing: Scalar = 1.0

    def keeps_confusion(self, n_sources: int, n_classes: int) -> bool:
        cells = n_sources * n_classes**2
        return n_classes <= _MOST_CONFUSED_CLASSES and cells <= _MOST_CONFUSION_CELLS

    def prepare(self, ballots: Ballots, setup: Setup) -> Setup:
        return survey(ballots, setup)

    def update(self, counts: Counts, setup: Setup) -> Tables:
        return self._blend(counts, setup, setup.findings.sharpness, 1.0, 1.0)

    def finish(self, counts: Counts, setup: Setup) -> Tables:
        found = setup.findings
        temperature = 1 / (1 + ~found.independent * self.correlation * (found.crowding - 1))
        # A stated prior shows which classes the vote favours too much.
        stated = counts.class_shares if setup.class_prior is None else setup.class_prior
        pull = jnp.sqrt(jnp.clip(stated / counts.class_shares, 1 / 4, 4))[None]
        # A rule is dropped if, despite its own vote, it is right half as often as a guess.
        is_refuted = found.is_rule[:, None] & (counts.right < counts.votes * stated[None] / 2)
        pull = jnp.where(is_refuted, 0, pull)
        sharpness = found.sharpness
        if counts.soft is not None and counts.squares is not None:
            sharpness = (counts.squares + 1e-9) / (counts.votes.sum(axis=1) + 1e-9)
            votes = jnp.where(found.is_rule[:, None], counts.votes, counts.soft.sum(axis=2))
            joint = jnp.where(found.is_rule[:, None, None], counts.joint, counts.soft)
            counts = Counts(counts.classes, votes, joint)
        return keep_direction(self._blend(counts, setup, sharpness, pull, temperature), counts)

    def accuracy(self, counts: Counts, setup: Setup) -> Float[Array, " sources"]:
        right, cast = counts.right.sum(axis=1), counts.votes.sum(axis=1)
        mean = (setup.share @ right + even_odds(len(counts.classes))) / (setup.share @ cast + 1)
        return smoothed_accuracy(counts, 3 * self.smoothing, mean)

    def doubt(self, setup: Setup) -> Float[Array, " sources"]:
        found = setup.findings
        checked = found.checked * ~found.is_rule
        return jnp.where(found.independent, 0, _PRIOR_DOUBT * (1 - checked / 2))

    def learning(self, counts: Counts, setup: Setup) -> Float[Array, " sources"]:
        """The part of each source's evidence that is learned, from 0 to 1."""
        found = setup.findings
        # Rules for one class fire together for many reasons, so only choosers can check them.
        checked = found.checked * jnp.where(found.is_rule, _say(counts, setup) @ ~found.is_rule, 1)
        return jnp.where(found.independent, 1, jnp.maximum(checked, 1e-9) ** self.caution)

    def _blend(
        self, counts: Counts, setup: Setup, sharpness: Array, pull: Scalar, temperature: Scalar
    ) -> Tables:
        found, learning = setup.findings, self.learning(counts, setup)
        cast = setup.share @ counts.votes + 1
        shares = cast / cast.sum()
        vote = pull * self._vote_weights(counts, setup, shares)
        evidence, silence = self._fitted(counts, setup, sharpness)
        evidence *= (temperature * learning).reshape(-1, *[1] * (evidence.ndim - 1))
        # A class that a rule has never voted has nothing to learn from.
        unseen = found.is_rule[:, None] & (counts.votes == 0)
        kept = vote * jnp.where(unseen, 1, 1 - learning[:, None])
        evidence += full_table(kept) if evidence.ndim == 3 else kept
        power = self.prior_power + (1 - self.prior_power) * (_say(counts, setup) @ learning)
        prior = jnp.where(found.independent, counts.class_shares, shares**power)
        silence = jnp.where(found.independent, silence, 0)
        return Tables(jnp.log(prior / prior.sum()), silence, evidence, jnp.zeros_like(learning))

    def _vote_weights(self, counts: Counts, setup: Setup, shares: Array) -> Array:
        """A class should not win only because it has more rules, or looser ones."""
        n_classes = len(shares)
        accuracy = jnp.where(setup.findings.is_rule, self.rule_accuracy, self.chooser_accuracy)
        speakers = setup.share @ (counts.votes > 0) + 1
        balance = (shares * n_classes) ** self.vote_balance
        balance *= (speakers / speakers.mean()) ** self.source_balance
        weight = coin_weight(accuracy.astype(shares.dtype), n_classes)
        return weight[:, None] / balance[None]

    def _fitted(self, counts: Counts, setup: Setup, sharpness: Array) -> tuple[Array, Array]:
        """The evidence and silence of independent sources."""
        found, n_classes = setup.findings, len(counts.classes)
        fired, unfired = _rule_evidence(counts)
        accuracy, is_rule = self.accuracy(counts, setup), found.is_rule[:, None]
        if counts.joint.ndim == 2:
            coin = coin_weight(accuracy, n_classes)[:, None]
            return jnp.where(is_rule, fired, coin), jnp.where(is_rule, unfired, 0)
        guess = coin_confusion(accuracy, n_classes)
        votes = n_classes * self.smoothing + found.independent * _coin_votes(counts, setup, guess)
        # A free matrix could explain set votes perfectly, by making them the classes.
        softness = 20 * (1 - found.sharpness) ** 2 * counts.votes.mean(axis=1)
        confusion = smoothed_confusion(counts, votes + softness[:, None, None], guess)
        # Where sources depend on each other, no vote is taken as proof.
        choice = _flat_log(confusion + jnp.where(found.independent, 0, 0.01))
        choice -= choice.mean(axis=2, keepdims=True)
        choice *= _soft_gain(counts, confusion, sharpness)[:, None, None]
        spoke, silent = _abstention_evidence(counts)
        choice += (found.independent * spoke)[:, None]
        evidence = jnp.where(is_rule[:, None], full_table(fired), choice)
        return evidence, jnp.where(is_rule, unfired, silent)


def keep_direction(tables: Tables, counts: Counts) -> Tables:
    """Make every vote favour its own class the most, unless its source is worse than chance."""
    evidence, is_sound = tables.evidence, source_weights(tables, counts) >= 0
    if evidence.ndim == 2:
        kept = jnp.maximum(evidence, LEAST_MARGIN)
    else:
        # A class that the vote favours more than its own meets it half way.
        own = (diagonal(evidence) + evidence.max(axis=2)) / 2
        others = jnp.minimum(evidence, own[:, :, None] - LEAST_MARGIN)
        kept = others + full_table(own - diagonal(others))
    is_sound = is_sound.reshape(-1, *[1] * (evidence.ndim - 1))
    return dataclasses.replace(tables, evidence=jnp.where(is_sound, kept, evidence))


def _flat_log(cells: Array) -> Array:
    """`safe_log` as one long loop. Along an axis of a few classes, XLA does not vectorise it."""
    apart = jax.lax.optimization_barrier
    return apart(safe_log(apart(cells.ravel()))).reshape(cells.shape)


def _say(counts: Counts, setup: Setup) -> Float[Array, " sources"]:
    """Each source's share of all votes, with copies counted once."""
    cast = setup.share * counts.votes.sum(axis=1)
    return cast / jnp.maximum(cast.sum(), 1e-9)


def _rule_evidence(counts: Counts) -> tuple[Array, Array]:
    """What the firing of a one-class rule says for its class, and what its silence says."""
    prior, rows = counts.class_shares[None], counts.classes[None]
    hit = (counts.right + prior) / (rows + 2)
    false = (counts.votes - counts.right + 0.3 * (1 - prior)) / (rows.sum() - rows + 2)
    hit, false = jnp.minimum(hit, 0.999), jnp.minimum(false, 0.999)
    unfired = jnp.log1p(-hit) - jnp.log1p(-false)
    fired = safe_log(hit) - safe_log(false) - unfired
    return jnp.where(counts.votes > 0, fired, 0), jnp.where(counts.votes > 0, unfired, 0)


def _abstention_evidence(counts: Counts) -> tuple[Array, Array]:
    """What it says that a source votes, or does not: nothing, unless well clear of noise."""
    usual, by_class = coverage_of(counts)[:, None], coverage_by_class(counts, 10.0)
    chi_square = (by_class - usual) ** 2 / (usual * (1 - usual) + 1e-3) @ counts.classes
    threshold = 2 * len(counts.classes) + 12
    belief = (1 - threshold / jnp.maximum(chi_square, threshold))[:, None]
    silent = belief * (jnp.log1p(-by_class) - jnp.log1p(-usual))
    return belief * (safe_log(by_class) - safe_log(usual)) - silent, silent


def _coin_votes(counts: Counts, setup: Setup, guess: Array) -> Float[Array, ""]:
    """More imaginary votes for one coin, the better it explains all sources (empirical Bayes)."""
    n_classes, choosers = len(counts.classes), setup.share * ~setup.findings.is_rule
    expected = counts.joint.sum(axis=1, keepdims=True) * guess
    misfit = choosers @ ((counts.joint - expected) ** 2 / (expected + 1)).sum(axis=(1, 2))
    noise = choosers @ (expected / (expected + 1)).sum(axis=(1, 2)) * (1 - 1 / n_classes)
    cast = counts.votes.sum(axis=1)
    per_class = choosers @ cast / jnp.maximum(choosers @ (cast > 0), 1) / n_classes
    return per_class / jnp.maximum(2 * (misfit / (noise + 1e-9) - 1), 1)


def _soft_gain(counts: Counts, confusion: Array, sharpness: Array) -> Float[Array, " sources"]:
    """Soft votes scatter less than hard ones with the same mean, and so tell more. 1 if hard."""
    seen = counts.joint.sum(axis=1) + 1e-9
    mean_square = ((confusion**2).sum(axis=1) * seen).sum(axis=1) / seen.sum(axis=1)
    scatter = 1 - mean_square + 1e-6
    return scatter / jnp.maximum(scatter - (1 - sharpness), scatter / 20)
