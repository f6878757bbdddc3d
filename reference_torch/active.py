"""Acquisition scores and the pool loop. Every score is computed from scratch."""

from collections.abc import Callable

import torch
from torch import Tensor

from reference_torch.blr import posterior

Score = Callable[[Tensor, list[int], Tensor], Tensor]
"""Takes the pool, the known positions, and the prior's precision in units of the noise's."""


def max_variance(pool: Tensor, known: list[int], precision: Tensor) -> Tensor:
    """Each row's variance."""
    return (pool @ _covariance(pool, known, precision) * pool).sum(dim=1)


def variance_reduction(pool: Tensor, known: list[int], precision: Tensor) -> Tensor:
    """How much each row's label would lower the pool's mean variance."""
    gains = pool @ _covariance(pool, known, precision)
    removed = (gains @ (pool.T @ pool / len(pool)) * gains).sum(dim=1)
    return removed / (1 + (gains * pool).sum(dim=1))


def lcmd(pool: Tensor, known: list[int], precision: Tensor) -> Tensor:
    """The squared distance to the nearest known row, within the largest cluster; 0 elsewhere."""
    distances, nearest = torch.cdist(pool, pool[known]).square().min(dim=1)
    sizes = pool.new_zeros(len(known)).index_add(0, nearest, distances)
    return torch.where(nearest == sizes.argmax(), distances, 0)


def select(score: Score, pool: Tensor, known: list[int], precision: Tensor, n: int) -> list[int]:
    """`n` picks, each of which treats the earlier ones as known; -1 once no row is left."""
    picks: list[int] = []
    for _ in range(min(n, len(pool) - len(set(known)))):
        scores = score(pool, known + picks, precision).clone()
        scores[known + picks] = -torch.inf
        picks.append(int(scores.argmax()))
    return picks + [-1] * (n - len(picks))


def upper_bound(lead: Tensor, std: Tensor) -> Tensor:
    """The gain under a bound of two deviations. Both arguments are in units of the noise."""
    return torch.nn.functional.softplus(lead + 2 * std)


def expected_improvement(lead: Tensor, std: Tensor) -> Tensor:
    """The mean of `max(f, 0)`, for a normal `f` of mean `lead`."""
    z = lead / std
    return (
        lead * torch.special.erfc(-z / 2**0.5) / 2
        + std * (-z * z / 2).exp() / (2 * torch.pi) ** 0.5
    )


def seek(
    gain: Callable[[Tensor, Tensor], Tensor],
    mean: Tensor,
    cov: Tensor,
    noise: float,
    cost: Tensor,
    answered: list[int],
    pending: list[int],
    n: int,
) -> list[int]:
    """`n` picks toward the largest label, from the posterior's mean and covariance on the pool."""
    taken = list(pending)
    for _ in range(min(n, len(mean) - len({*answered, *pending}))):
        seen = cov[taken][:, taken] + torch.diag(torch.full_like(mean[taken], noise**2))
        variance = (cov - cov[:, taken] @ torch.linalg.solve(seen, cov[taken])).diagonal()
        scores = gain((mean - mean[answered + taken].max()) / noise, variance.sqrt() / noise) / cost
        scores[answered + taken] = -torch.inf
        taken.append(int(scores.argmax()))
    return (taken + [-1] * n)[len(pending) :][:n]


def normal_scores(values: Tensor) -> Tensor:
    """The standard normal's quantile at each value's mid-rank."""
    return torch.erfinv((values[:, None] - values[None]).sign().mean(dim=1)) * 2**0.5


def normal_columns(pool: Tensor) -> Tensor:
    """Each column's normal scores, given its own mean and deviation."""
    scores = torch.stack([normal_scores(column) for column in pool.T], dim=1)
    return (scores - scores.mean(dim=0)) / scores.std(dim=0) * pool.std(dim=0) + pool.mean(dim=0)


def simulate(
    score: Score,
    rows: tuple[Tensor, Tensor, Tensor, Tensor],
    start: list[int],
    cov: Tensor,
    noise: float,
    steps: int,
) -> tuple[list[int], Tensor]:
    """The picks, and the test MAE before each and after the last, under a prior of mean 0."""
    pool, targets, test_features, test_targets = rows
    picks, errors = select(score, pool, start, torch.linalg.inv(cov) * noise**2, steps), []
    for step in range(steps + 1):
        known = start + [pick for pick in picks[:step] if pick >= 0]
        mean = posterior(pool[known], targets[known], 0 * cov[0], cov, noise)[0]
        errors.append((test_features @ mean - test_targets).abs().mean())
    return picks, torch.stack(errors)


def _covariance(pool: Tensor, known: list[int], precision: Tensor) -> Tensor:
    return torch.linalg.inv(precision + pool[known].T @ pool[known])
