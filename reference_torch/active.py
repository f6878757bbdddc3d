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
    """`n` picks, each of which treats the earlier ones as known."""
    picks: list[int] = []
    for _ in range(n):
        scores = score(pool, known + picks, precision).clone()
        scores[known + picks] = -torch.inf
        picks.append(int(scores.argmax()))
    return picks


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
        known = start + picks[:step]
        mean = posterior(pool[known], targets[known], 0 * cov[0], cov, noise)[0]
        errors.append((test_features @ mean - test_targets).abs().mean())
    return picks, torch.stack(errors)


def _covariance(pool: Tensor, known: list[int], precision: Tensor) -> Tensor:
    return torch.linalg.inv(precision + pool[known].T @ pool[known])
