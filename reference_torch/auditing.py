"""Estimates from a stratified audit, one quantity and one stratum at a time."""

from statistics import NormalDist

import torch
from torch import Tensor

SHARES = (0.07, 0.09, 0.13, 0.19, 0.24, 0.28)
PRIOR_ROWS = 2


def stratify(doubt: Tensor) -> Tensor:
    """Strata from 1 by falling doubt, for doubts without ties."""
    ranks = (doubt.argsort(descending=True).argsort() + 0.5) / len(doubt)
    return 1 + torch.bucketize(ranks, torch.tensor(SHARES[:-1], device=doubt.device).cumsum(0))


def slope(probabilities: Tensor, strata: Tensor, labels: Tensor) -> Tensor:
    """The weighted slope of the one-hot labels on the probabilities. A label of -1 is unknown."""
    seen, centred = labels >= 0, probabilities - probabilities.mean(dim=0)
    weights = _weights(strata, seen, probabilities)[seen]
    truth = torch.eye(centred.shape[1]).to(centred)[labels[seen]] - probabilities.mean(dim=0)
    prior = PRIOR_ROWS * centred.square().sum() / seen.sum()
    covariance = weights @ (centred[seen] * truth).sum(dim=1) + prior
    return (covariance / (weights @ centred[seen].square().sum(dim=1) + prior)).clamp(0, 1)


def count_hits(
    probabilities: Tensor, strata: Tensor, labels: Tensor, claims: Tensor, level: float = 0.95
) -> Tensor:
    """How many unlabelled rows have the class that `claims` gives them: (value, low, high).

    A claim of -1 is none. Every stratum must have a labelled row.
    """
    seen, claimed = labels >= 0, claims >= 0
    trust, hits = slope(probabilities, strata, labels), (claims == labels).to(probabilities)
    expected = trust * probabilities.gather(1, claims.clamp(0)[:, None])[:, 0]
    weights, typical = _weights(strata, seen, hits) * seen * claimed, len(seen) / int(seen.sum())
    base = (1 - trust) / probabilities.shape[1]
    expected = expected + (weights @ (hits - expected) + typical * base) / (weights.sum() + typical)

    size, n_claims = int((claimed & ~seen).sum()), int((claimed & seen).sum())

    count = second = third = hits.new_zeros(())
    for stratum in strata[claimed & ~seen].unique():
        drawn, others = (strata == stratum) & seen, (strata == stratum) & ~seen
        residuals, rest = (claimed * (hits - expected))[drawn], expected[others & claimed]
        n, unseen, rate = len(residuals), int(others.sum()), rest.mean().clamp(0, 1)
        implied = (rate * (1 - rate) - rest.var(correction=0)).clamp(0) * len(rest) / unseen
        centred = residuals - residuals.mean()
        scale = unseen * (unseen + n) / n / (n - 1 + PRIOR_ROWS)
        count = count + rest.sum() + unseen * residuals.mean()
        second = second + scale * (centred.square().sum() + PRIOR_ROWS * implied)
        skew = centred.pow(3).sum() + PRIOR_ROWS * implied * (1 - 2 * rate)
        third = third + scale * skew * unseen / n

    count, events = count.clamp(0, size), NormalDist().inv_cdf((3 + level) / 4) ** 2 / 2
    margins = torch.stack(_margins(second, third, NormalDist().inv_cdf((1 + level) / 2)))
    among = torch.stack([count, size - count])
    missed = -among * torch.expm1(-events * size / (n_claims * among))
    outside = 1 - size / int((~seen).sum())
    below, above = torch.maximum((margins**2 + outside * missed**2).sqrt(), missed)
    return torch.stack([count, count - below, count + above]).clamp(0, size)


def hit_rate(probabilities: Tensor, strata: Tensor, labels: Tensor, claims: Tensor) -> Tensor:
    """The share of all claims that are true: an accuracy, a precision or a class's share."""
    known = ((claims == labels) & (labels >= 0)).sum()
    return (count_hits(probabilities, strata, labels, claims) + known) / (claims >= 0).sum()


def recall(probabilities: Tensor, strata: Tensor, labels: Tensor, label: int) -> Tensor:
    """A class's recall, with the interval of Donner and Zou for hits over misses."""
    hits, misses = _hits_and_misses(probabilities, strata, labels, label)

    def lowest(part: Tensor, rest: Tensor) -> Tensor:
        ours, theirs = part[1] * (2 * part[0] - part[1]), rest[2] * (2 * rest[0] - rest[2])
        odds = (part[0] * rest[0] - ((part[0] * rest[0]) ** 2 - ours * theirs).sqrt()) / theirs
        return odds / (1 + odds)

    value = hits[0] / (hits[0] + misses[0])
    return torch.stack([value, lowest(hits, misses), 1 - lowest(misses, hits)])


def macro_f1(probabilities: Tensor, strata: Tensor, labels: Tensor) -> Tensor:
    """The mean F1 at the estimated counts."""
    scores = []
    for label in range(probabilities.shape[1]):
        hits, misses = _hits_and_misses(probabilities, strata, labels, label)
        called = (probabilities.argmax(dim=1) == label).sum()
        scores.append(2 * hits[0] / (called + hits[0] + misses[0]))
    return torch.stack(scores).mean()


def positive_mean(
    values: Tensor, strata: Tensor, quantile: float, least_variation: float
) -> Tensor:
    """The mean of the values that are NaN, with an interval on the log scale."""
    seen = ~values.isnan()
    pooled = [(values - values.nanmean()).pow(k).nansum() / (seen.sum() - 1) for k in (2, 3)]
    mean = second = third = values.new_zeros(())
    for stratum in strata.unique():
        own, unseen = values[(strata == stratum) & seen], int(((strata == stratum) & ~seen).sum())
        n, share = len(own), unseen / int((~seen).sum())
        square, cube = (
            ((own - own.mean()).pow(k).sum() + PRIOR_ROWS * pooled[k - 2]) / (n - 1 + PRIOR_ROWS)
            for k in (2, 3)
        )
        scale = share**2 * (1 / n + 1 / unseen)
        mean, second, third = (
            mean + share * own.mean(),
            second + scale * square,
            third + scale * share / n * cube,
        )
    second = torch.maximum(second, least_variation * mean**2 / seen.sum())
    below = quantile * second.sqrt()
    above = torch.maximum(_margins(second, third, quantile)[1], below)
    return mean * (torch.stack([0 * mean, -below, above]) / mean).exp()


def _hits_and_misses(
    probabilities: Tensor, strata: Tensor, labels: Tensor, label: int
) -> list[Tensor]:
    is_called = probabilities.argmax(dim=1) == label
    return [
        count_hits(probabilities, strata, labels, torch.where(rows, label, -1))
        + (rows & (labels == label)).sum()
        for rows in (is_called, ~is_called)
    ]


def _weights(strata: Tensor, seen: Tensor, like: Tensor) -> Tensor:
    """How many rows of its stratum each labelled row stands for."""
    sizes, drawn = (torch.bincount(rows, minlength=7).to(like) for rows in (strata, strata[seen]))
    return (sizes / drawn)[strata]


def _margins(second: Tensor, third: Tensor, quantile: float) -> tuple[Tensor, Tensor]:
    shift = quantile**2 / 4 * third / second
    reach = (quantile**2 * second + shift**2).sqrt()
    return reach - shift, reach + shift
