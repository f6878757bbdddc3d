"""What the default label model reads from pairs of sources, all of which must vote somewhere."""

import torch
from torch import Tensor

from reference_torch.label_models import class_shares


def ramp(value: Tensor, low: float, high: float) -> Tensor:
    return ((value - low) / (high - low)).clamp(0, 1)


def outer(values: Tensor) -> Tensor:
    return values[:, None] * values


class Pairs:
    """Copies, checks and refutations. `marks` holds votes by (row, source, class)."""

    def __init__(self, marks: Tensor, weights: Tensor) -> None:
        self.total, self.cast = weights.sum(), torch.einsum("n,njc->jc", weights, marks)
        self.n_rows, self.unipolar = self.total.clamp(max=10_000), (self.cast > 0).sum(1) == 1
        shares, voted, rates = weights / self.total, marks.sum(2), self.cast / self.total
        self.both = torch.einsum("n,ni,nj->ij", shares, voted, voted)
        self.agree = torch.einsum("n,nic,njc->ij", shares, marks, marks)
        self.coverage, self.beside = rates.sum(1), self.both / rates.sum(1, keepdim=True)
        meet, agree = outer(self.coverage), rates @ rates.T
        either = self.coverage[:, None] + self.coverage
        kappa = 1 - (either - self.both - self.agree + 1e-12) / (either - meet - agree + 1e-12)
        covariance = self.agree - agree - (self.both - meet) / marks.shape[2]
        correlation = covariance / outer(covariance.diagonal().clamp(min=1e-9).sqrt())

        exact = (kappa > 1 - 1e-5).fill_diagonal_(True)
        self.unique = 1 / exact.sum(1).to(weights)
        linked = self.near_copies(kappa, correlation).maximum(exact)
        merged = self.unique / (linked @ self.unique)
        self.identified = ramp(merged.sum(), 2, 3)
        self.share = 1 + self.identified * (merged - 1)
        self.linked = (linked * self.identified).fill_diagonal_(1)

        others = self.beside * (1 - self.linked)
        self.company, partner = others @ self.share, others.amax(1)
        checkers = others @ (self.share * ~self.unipolar) - partner
        self.checked = ramp(checkers / (self.company - partner).clamp(min=1), 0.6, 1)
        self.checked *= self.identified * ramp(self.share @ self.cast.sum(1), 50, 300)

        z = correlation * self.n_rows.sqrt() * (1 - self.linked)
        conflicts = (self.both - self.agree - meet + agree) * self.n_rows > 0.5
        against, behind = ramp(-z, 2, 4), ramp(z, 2, 4)
        refuters = (against * conflicts @ self.share).minimum((against - 2 * behind) @ self.share)
        self.refuted = ramp(refuters, 2, 3)

    def near_copies(self, kappa: Tensor, r: Tensor) -> Tensor:
        unlike = (1 - ramp(kappa, 0.4, 0.6)).fill_diagonal_(0)
        partners, noise = unlike * self.unique, 9 / (self.n_rows + 1)
        above = torch.einsum("ij,jl,il->i", partners * r, unlike * r, partners * r)
        below = torch.einsum("ij,jl,il->i", partners, unlike * r * r, partners)
        skill = ((above + noise) / (below + noise)).clamp(1e-9, 0.98).sqrt()
        shared = (r - outer(skill)) / outer((1 - skill**2).sqrt())
        shared -= 3 / (self.both * self.n_rows + 1).sqrt()
        return ramp(kappa, 0.75, 0.85) * ramp(shared, 0.3, 0.5)

    def overlap(self, share: Tensor) -> Tensor:
        others, multipolar = self.beside * (1 - self.linked) * share, (~self.unipolar).to(share)
        mutual = (others * self.beside * self.beside.T) @ multipolar
        return mutual * multipolar / (others.sum(1) + 1e-9)

    def misfit(self, joint: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The log Bayes factor for independence under these counts, and the size of the misfit."""
        rates, prior, p, n = joint / (rows + 1e-9), rows / rows.sum(), self.coverage, self.n_rows
        meet = torch.einsum("icy,jdy,y->ij", rates, rates, prior)
        agree = torch.einsum("icy,jcy,y->ij", rates, rates, prior) / (meet + 1e-12)
        v_meet = n * (outer(p * (1 - p)) + (meet - outer(p)) * outer(1 - 2 * p)).relu()
        d_meet, may_differ = n * (self.both - meet), ~outer(self.unipolar)
        d_agree = n * (self.agree - self.both * agree) * may_differ
        v_agree = n * (self.both * agree * (1 - agree)).relu() * may_differ

        def factor(residual: Tensor | float, variance: Tensor) -> Tensor:
            twice = (1 + 2.25 * variance).log() - residual**2 / (variance + 1 / 2.25)
            return twice / 2 * ramp(variance, 1, 5)

        share, others = self.share, self.share * (1 - self.linked)
        evidence = share @ (others * (factor(d_meet, v_meet) + factor(d_agree, v_agree))).sum(1) / 2
        evidence -= share @ (others * factor(0, v_agree.where(may_differ, v_meet))).amax(1)
        pooled, spread = (share @ (others * cells).sum(1) / 2 for cells in (d_meet, v_meet))
        totals = self.cast.sum(1)
        deficit = (self.cast @ class_shares(rows) - torch.einsum("jcc->j", joint)).relu()
        evidence *= 1 - ramp(pooled**2 / (spread + 1), 9, 16)
        evidence -= (share * self.unipolar) @ (2 * deficit**2 / (totals + 1))
        excess = others * self.beside * (d_agree**2 - v_agree) / (v_agree + 5) ** 2
        return evidence, ((share * totals) @ excess.sum(1) / (share @ totals)).relu()
