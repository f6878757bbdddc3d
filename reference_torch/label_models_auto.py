"""The default label model with its default settings, for hard votes of up to 32 classes.

docs/methods/label-models.md gives the formulas under the same names.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.func import grad, jacrev

from reference_torch.label_models import class_shares, coin_confusion, one_hot
from reference_torch.label_models_pairs import Pairs, ramp


class Counts(NamedTuple):
    joint: Tensor  # votes by (source, class voted, true class)
    rows: Tensor  # rows by true class


class Tables(NamedTuple):
    log_prior: Tensor
    silence: Tensor  # by class, summed over sources
    evidence: Tensor  # by (source, class voted, true class)

    def logits(self, marks: Tensor) -> Tensor:
        return torch.einsum("njc,jcy->ny", marks, self.evidence) + self.log_prior + self.silence


def auto_posterior(
    votes: Tensor,
    n_classes: int,
    gold: Tensor | None = None,
    weights: Tensor | None = None,
    tol: float = 1e-4,
) -> Tensor:
    """p(class | votes) under the default label model. In `votes` and `gold`, -1 is no label."""
    weights = torch.ones(len(votes), device=votes.device) if weights is None else weights
    voting = (votes >= 0).any(0)
    informative = voting & (votes != votes[:1]).any(0)
    votes = votes[:, informative if informative.any() else voting]
    marks = one_hot(votes, weights.new_ones(n_classes))
    truth = 0 * marks[:, 0] if gold is None else one_hot(gold[:, None], marks[0, 0])[:, 0]

    pairs = Pairs(marks, weights)
    pilot = Stage(pairs, pairs.share, independence=1.0, dependence=0.0, is_pilot=True)
    log_bayes_factor, misfit = pairs.misfit(*pilot.em(marks, weights, truth, tol)[0])
    is_testable = pairs.identified * ramp(pairs.n_rows, 100, 500)
    independence = float(is_testable * ramp(log_bayes_factor, 0.5, 2.5))
    dependence = (1 - independence) * float(misfit / (misfit + 0.35))
    share = pairs.share + dependence * ~pairs.unipolar * (pairs.unique - pairs.share).relu()
    stage = Stage(pairs, share, independence, dependence, is_pilot=False)
    tables = stage.finish(*stage.em(marks, weights, truth, tol))
    if truth.any():
        tables = stage.correct(tables, marks, truth * weights[:, None])
    return tables.logits(marks).softmax(1)


class Stage:
    """One run of EM, at a given belief in independence."""

    def __init__(
        self, pairs: Pairs, share: Tensor, independence: float, dependence: float, is_pilot: bool
    ) -> None:
        self.pairs, self.share, self.independence = pairs, share, independence
        cast, self.k = pairs.cast, pairs.cast.shape[1]
        self.is_one_class = bool((cast.sum(0) > 0).sum() == 1)
        self.believed = max(independence, self.is_one_class)
        self.anchor = (1 - independence) / 2 if self.is_one_class else dependence
        self.learned = self.believed + (1 - self.believed) * pairs.checked
        self.say, self.overlap = share * cast.sum(1) / (share @ cast.sum(1)), pairs.overlap(share)
        self.even = (not is_pilot) * (self.say @ self.overlap) ** 2 / (1 + (pairs.total / 550) ** 2)
        self.vote_shares = (share @ cast + 1) / (share @ cast + 1).sum()
        voters = share @ (cast > 0).to(cast) + 1
        balance = (self.k * self.vote_shares) ** 0.28 * (voters / voters.mean()) ** 0.55
        accuracy = torch.where(pairs.unipolar, cast.new_tensor(0.865), cast.new_tensor(0.75))
        weight = accuracy.logit() + math.log(self.k - 1)
        self.assumed = weight[:, None] / balance ** ramp(pairs.unique.sum(), 1, 2)

    def em(
        self, marks: Tensor, weights: Tensor, truth: Tensor, tol: float
    ) -> tuple[Counts, Counts]:
        """The counts that plain EM ends with, and those under the vote that it starts from."""

        def count(beliefs: Tensor) -> Counts:
            beliefs = torch.where(truth.any(1, keepdim=True), truth, beliefs) * weights[:, None]
            return Counts(torch.einsum("njc,ny->jcy", marks, beliefs), beliefs.sum(0))

        cast = self.share @ self.pairs.cast
        unvoted = (cast == 0).to(cast) if self.is_one_class else cast + 1
        tally = self.share @ marks + 1e-6 * unvoted / unvoted.sum()
        beliefs = tally / tally.sum(1, keepdim=True)
        counts = start = count(beliefs)
        for _ in range(5000):
            before, tables = beliefs, self.shared(self.update(counts, start, refuted_by=1.5))
            beliefs = tables.logits(marks).softmax(1)
            counts = count(beliefs)
            if (beliefs - before).abs().mean() <= tol:
                break
        return counts, start

    def shared(self, tables: Tables) -> Tables:
        return tables._replace(evidence=tables.evidence * self.share[:, None, None])

    def update(self, counts: Counts, start: Counts, refuted_by: float) -> Tables:
        joint, rows = (a.lerp(b, self.anchor) for a, b in zip(counts, start, strict=True))
        pairs, unipolar = self.pairs, self.pairs.unipolar[:, None]
        fired, unfired = (part * (pairs.cast > 0) for part in self.unipolar_evidence(joint, rows))
        spoke, silent = self.abstention_evidence(joint, rows)
        choice = self.choice_evidence(joint) + self.believed * spoke[:, None]
        fired = (fired - self.believed * unfired).diag_embed()
        evidence = torch.where(unipolar[:, None], fired, choice) * self.learned[:, None, None]
        kept = torch.where(unipolar & (pairs.cast == 0), 1, 1 - self.learned[:, None])
        evidence += (self.assumed * kept * (1 - refuted_by * pairs.refuted[:, None])).diag_embed()
        silence = self.believed * self.share @ torch.where(unipolar, unfired, silent)
        fitted = ((1 - self.even) * class_shares(rows) + self.even / self.k).log()
        assumed = 0.17 * pairs.identified * self.vote_shares.log()
        log_prior = assumed.lerp(fitted, self.say @ self.learned).log_softmax(0)
        return Tables(log_prior, silence, evidence)

    def unipolar_evidence(self, joint: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        prior, right = class_shares(rows), joint.diagonal(dim1=1, dim2=2)
        hit = ((right + 0.75 * prior) / (rows + 1)).clamp(max=0.999)
        false = (self.pairs.cast - right + 0.25 * (1 - prior)) / (rows.sum() - rows + 1)
        false = false.clamp(max=0.999)
        return (hit / false).log(), ((1 - hit) / (1 - false)).log()

    def accuracy(self, joint: Tensor) -> Tensor:
        return (torch.einsum("jcc->j", joint) + 1.5 * (1 + 1 / self.k)) / (joint.sum((1, 2)) + 3)

    def choice_evidence(self, joint: Tensor) -> Tensor:
        default = coin_confusion(joint.new_tensor([(1 + 1 / self.k) / 2]), self.k)
        free = (joint + default) / (joint.sum(1, keepdim=True) + 1)
        coin = coin_confusion(self.accuracy(joint), self.k)
        expected, multipolar = joint.sum(1, keepdim=True) * coin, self.share * ~self.pairs.unipolar
        chi_square = multipolar @ ((joint - expected) ** 2 / (expected + 1)).sum((1, 2))
        freedom = multipolar @ (expected / (expected + 1)).sum((1, 2)) * (1 - 1 / self.k)
        asymmetry = (1 - freedom / (chi_square + 1e-9)).relu()
        choice = (coin.lerp(free, asymmetry) + 0.03 * (1 - self.believed) * asymmetry).log()
        return choice - choice.mean(2, keepdim=True)

    def abstention_evidence(self, joint: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        usual = ((joint.sum((1, 2)) + 0.5) / (rows.sum() + 1)).clamp(max=1 - 1e-5)[:, None]
        by_class = ((joint.sum(1) + usual) / (rows + 1)).clamp(max=1 - 1e-5)
        chi_square = (by_class - usual) ** 2 / (usual * (1 - usual) + 1e-3) @ rows
        kept = (1 - 8 * self.k / chi_square).relu()[:, None]
        silent = kept * ((1 - by_class) / (1 - usual)).log()
        return kept * (by_class / usual).log() - silent, silent

    def finish(self, counts: Counts, start: Counts) -> Tables:
        """Divide by the design effect, and make each sound source's vote favour its class."""
        pairs, (log_prior, silence, evidence) = self.pairs, self.update(counts, start, refuted_by=1)
        cast, totals = pairs.cast, pairs.cast.sum(1)
        excess = pairs.company * (0.07 * (1 - self.independence) + 0.3 * self.overlap)
        effect = 1 + excess * self.learned.maximum(self.overlap)
        mean = self.say @ effect
        margins = (self.k * evidence.diagonal(dim1=1, dim2=2) - evidence.sum(2)) / (self.k - 1)
        weight = ((margins * (cast + 1e-6)).sum(1) / (cast + 1e-6).sum(1)).relu()
        parts = weight / (self.say @ weight * (1 + self.say @ pairs.company))
        shift = (1 / mean - 1) * parts[:, None] * (log_prior - log_prior.mean())
        evidence = evidence / effect.lerp(mean, self.independence)[:, None, None] + shift[:, None]

        bias = log_prior + silence / mean
        needed = bias.max() - bias + 0.01 + (1 - self.learned[:, None]) * self.assumed / 2
        owed = pairs.unipolar[:, None] * (cast > 0) * (1 - pairs.refuted[:, None])
        owed *= (not self.is_one_class) * ramp(log_prior.exp() * pairs.total / cast, 0.5, 1)
        own = (evidence.diagonal(dim1=1, dim2=2) + evidence.amax(2)) / 2
        kept = evidence.minimum((own - (owed * needed).clamp(min=0.01))[:, :, None])
        kept = kept.diagonal_scatter(own, dim1=1, dim2=2)
        chance = (cast @ class_shares(counts.rows) / totals).clamp(max=1 / self.k)
        is_sound = self.accuracy(counts.joint) >= chance
        evidence = kept.where(is_sound[:, None, None], evidence)
        return self.shared(Tables(log_prior, silence / mean, evidence))

    def correct(self, tables: Tables, marks: Tensor, truth: Tensor) -> Tables:
        """Logistic regression on the true labels, with `tables` as its prior mean."""
        pairs, (n_sources, k) = self.pairs, self.pairs.cast.shape
        freedom = 1 - 0.7 * self.independence * (1 - self.say @ self.overlap)
        freedom = freedom * self.share.sqrt() / (1 + self.say @ pairs.company) ** 0.4
        held = self.share * pairs.unipolar / (1 + pairs.company)

        def corrected(z: Tensor) -> Tables:
            gain, by_class, by_source, by_vote = z.split([1, k, n_sources, n_sources * k])
            shift = 0.4 * (by_class + gain * (tables.log_prior - tables.log_prior.mean()))
            own = freedom[:, None] * (by_source[:, None] + by_vote.view(n_sources, k))
            added = own.diag_embed() - held[:, None, None] * shift
            gain = 1 + 0.4 * gain
            return Tables(
                tables.log_prior + shift, gain * tables.silence, gain * tables.evidence + added
            )

        marks, truth = marks[truth.any(1)], truth[truth.any(1)]

        def loss(z: Tensor) -> Tensor:
            return z @ z / 2 - (truth * corrected(z).logits(marks).log_softmax(1)).sum()

        z = truth.new_zeros(1 + k + n_sources * (1 + k))
        for _ in range(20):
            step = torch.linalg.solve(jacrev(grad(loss))(z), grad(loss)(z))
            z = z - step / max(1.0, float(step.abs().max()))
            if step.abs().max() < torch.finfo(z.dtype).eps ** 0.5:
                break
        return corrected(z)
