"""The joint loop for classes: votes teach a logistic prior, and answers correct it.

Rows enter as a design: centred, of unit mean square norm, with a last column of ones.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor


class Prior(NamedTuple):
    """Starting coefficients, the directions along which sources mislead, and a sample size."""

    mean: Tensor
    directions: Tensor
    sample_size: Tensor


class Scales(NamedTuple):
    features: float = 3.0
    votes: float = 2.0
    intercept: float = 1.0
    trust: float = 0.6


def standardize(rows: Tensor, pool: Tensor) -> Tensor:
    """For a pool with no wild value and no constant column."""
    return ((rows - pool.mean(dim=0)) / pool.std(dim=0, correction=0)).clamp(-5, 5)


def design(rows: Tensor, pool: Tensor) -> Tensor:
    scaled = (rows - pool.mean(dim=0)) / pool.var(dim=0, correction=0).sum().sqrt()
    return torch.cat([scaled, torch.ones_like(scaled[:, :1])], dim=1)


def find_mode(logits_of: Callable[[Tensor], Tensor], masses: Tensor, size: int) -> Tensor:
    """The most probable standard normal `z`, by Newton's method with the whole Hessian."""

    def loss(z: Tensor) -> Tensor:
        return z @ z / 2 - (masses * logits_of(z).log_softmax(dim=1)).sum()

    z = masses.new_zeros(size)
    for _ in range(15):
        hessian = torch.autograd.functional.hessian(loss, z, vectorize=True)
        step = torch.linalg.solve(hessian, torch.autograd.functional.jacobian(loss, z))
        while loss(z - step) > loss(z) * 1.0001:
            step = step / 2
        z = z - step
    return z


def start(
    pool: Tensor,
    soft_labels: Tensor,
    class_prior: Tensor,
    votes: Tensor,
    held_out: Tensor,
) -> Prior:
    """The prior from votes that name every class, with at most 32 pairs of source and class."""
    x, n_classes = design(pool, pool), len(class_prior)
    indicators = (votes.long()[:, :, None] == torch.arange(n_classes, device=x.device)).to(x.dtype)
    counts = indicators.sum(dim=0)
    unipolar = counts[(counts > 0).sum(dim=1) == 1].sum() / counts.sum()
    likelihoods = (soft_labels + 1e-9) / (class_prior + 1e-9)
    excess = _above_least(likelihoods) * class_prior
    excess = excess * (excess > 1e-4)

    def balanced(masses: Tensor) -> Tensor:
        result = masses / (masses.sum(dim=0) + 1)
        return result * masses.sum() / result.sum()

    def fit(masses: Tensor) -> Tensor:
        z = find_mode(lambda z: x @ z.view(-1, n_classes), masses, x.shape[1] * n_classes)
        return z.view(-1, n_classes)

    trial = x @ fit(balanced(excess) * ~held_out[:, None])
    factors = 0.02 * 500 ** torch.linspace(0, 1, 40, dtype=x.dtype, device=x.device)
    intercepts = (1 - unipolar) * (class_prior + 1e-9).log()
    intercepts, scaled = intercepts - intercepts.mean(), factors[:, None, None] * trial[held_out]
    of_targets = (balanced(excess)[held_out] * scaled.log_softmax(dim=2)).sum(dim=(1, 2))
    of_votes = (likelihoods[held_out] * (scaled + intercepts).softmax(dim=2)).sum(2).log().sum(1)
    factor = (unipolar * of_targets + (1 - unipolar) * of_votes).softmax(dim=0) @ factors

    guesses = _above_least((2 * factor * trial).softmax(dim=1))
    mean = fit(balanced(excess + unipolar * (1 - excess.sum(dim=1, keepdim=True)) * guesses))
    mean = mean * factor * (trial.var(dim=1).mean() / (x @ mean).var(dim=1).mean()).sqrt()
    mean[-1] += intercepts
    voted, winners = excess.sum(dim=0), (x @ mean).argmax(dim=1)
    predicted = torch.zeros_like(voted).index_add(0, winners, excess.sum(dim=1))
    belief = (8 * ((predicted + 20) / (voted + 20) / 2).log()).sigmoid()
    others = (voted.sum() - voted) / (n_classes - 1)
    mean[-1] += unipolar * belief * ((voted + 1) / (others + 1)).clamp(max=1).log()
    directions, size = source_bias(x[:, :-1], x @ mean, indicators.flatten(1), held_out)
    surer = 1 + unipolar * (size / 400) ** 2 * held_out.sum() / (held_out.sum() + 50)
    return Prior(surer * mean, directions, size)


def source_bias(
    x: Tensor, logits: Tensor, indicators: Tensor, held_out: Tensor
) -> tuple[Tensor, Tensor]:
    """The directions and the sample size of a prior with these logits."""
    logits, indicators, seen = (
        logits - logits.mean(dim=0),
        indicators - indicators.mean(dim=0),
        x[~held_out],
    )
    slopes = _ridge(seen.T @ seen, 1.0, seen.T @ indicators[~held_out])
    predicted, gram = x @ slopes, logits.T @ logits / len(x)
    explained = logits @ _ridge(gram, 1e-3 * gram.trace() + 1e-9, logits.T @ predicted / len(x))
    left, found = (indicators - explained)[held_out], (predicted - explained)[held_out]
    systematic = (left * found).sum().clamp(min=0) / left.square().sum()
    decided = (2 * logits.var(dim=1, correction=0).mean().sqrt()).clamp(max=1)
    size = (predicted.square().sum(dim=1).mean() + 1e-6).sqrt()
    return decided * slopes / size, decided**2 * 4 / (systematic + 0.01)


def doubt_derived(prior: Prior, x: Tensor, share: float, accuracy: float = 0.7) -> Prior:
    """The prior if this share of the rows has votes that were computed from the features."""
    factors = torch.logspace(-2, 0, 40, dtype=x.dtype, device=x.device)
    tops = (factors[:, None, None] * (x @ prior.mean)).softmax(dim=2).amax(dim=2).mean(dim=1)
    passed = ((1 - share * (1 - accuracy) - tops[:-1]) / tops.diff()).clamp(0, 1)
    factor = factors[0] + passed @ factors.diff()
    return Prior(factor * prior.mean, prior.directions, (1 - share) * prior.sample_size)


def error_features(prior: Prior, x: Tensor, scales: Scales) -> Tensor:
    """Features in which each class's error has a standard normal prior."""
    rows, ones = x[:, :-1], x[:, -1:]
    free = scales.features * math.log2(prior.mean.shape[1]) ** 0.5 * rows
    parts = free, scales.votes * rows @ prior.directions, scales.intercept * ones
    return torch.cat(parts, dim=1)


def update(prior: Prior, x: Tensor, labels: Tensor, scales: Scales) -> Callable[[Tensor], Tensor]:
    """The function from a design to class probabilities, after these answers."""
    n_classes, share = prior.mean.shape[1], _variance_share(prior, len(labels))

    def logits(z: Tensor, x: Tensor) -> Tensor:
        error = error_features(prior, x, scales) @ z[1:].view(-1, n_classes)
        return (1 + scales.trust * z[0]) * x @ prior.mean + share.sqrt() * error

    masses = (labels[:, None] == torch.arange(n_classes, device=x.device)).to(x.dtype)
    size = 1 + error_features(prior, x, scales).shape[1] * n_classes
    mode = find_mode(lambda z: logits(z, x), masses, size)
    return lambda rows: logits(mode, rows).softmax(dim=1)


def covariance(errors: Tensor, answered: Tensor, probabilities: Tensor) -> Tensor:
    """Of a logit among the rows of `errors`, given `answered` ones with these probabilities."""
    return errors @ _ridge(answered.T * curvature(probabilities) @ answered, 1.0, errors.T)


def curvature(probabilities: Tensor) -> Tensor:
    return (1 - probabilities.square().sum(dim=1)).clamp(min=1e-4)


def margin(probabilities: Tensor) -> Tensor:
    first, second = probabilities.topk(2).values.T
    return 1 - first + second


def information(probabilities: Tensor, covariance: Tensor) -> Tensor:
    return (curvature(probabilities) * covariance.diag()).log1p() / 2


def variance_reduction(probabilities: Tensor, covariance: Tensor) -> Tensor:
    noise = 1 / curvature(probabilities)
    return covariance.square() @ margin(probabilities) / (covariance.diag() + noise)


def pick_batch(probabilities: Tensor, covariance: Tensor, n: int) -> list[int]:
    picks: list[int] = []
    for _ in range(min(n, len(covariance))):
        scores = variance_reduction(probabilities, covariance)
        scores[picks] = -torch.inf
        picks.append(int(scores.argmax()))
        shared, noise = covariance[picks[-1]], 1 / curvature(probabilities)[picks[-1]]
        covariance = covariance - shared.outer(shared) / (shared[picks[-1]] + noise)
    return picks


def simulate(
    prior: Prior, pool: Tensor, labels: Tensor, rounds: int, batch_size: int, scales: Scales
) -> tuple[list[int], Tensor]:
    """The rows asked, all as close calls, and the pool's probabilities after the last answer."""
    x, asked = design(pool, pool), list[int]()
    errors, probabilities = error_features(prior, x, scales), (x @ prior.mean).softmax(dim=1)
    for _ in range(rounds):
        left = [row for row in range(len(x)) if row not in asked]
        n_effective = len(asked) * _variance_share(prior, len(asked))
        adjusted = probabilities / (probabilities.mean(dim=0) + 1e-6) ** (
            0.3 * n_effective / (n_effective + 3)
        )
        adjusted = adjusted / adjusted.sum(dim=1, keepdim=True)
        among = covariance(errors[left], errors[asked], probabilities[asked])
        asked += [left[place] for place in pick_batch(adjusted[left], among, batch_size)]
        probabilities = update(prior, x[asked], labels[asked], scales)(x)
    return asked, probabilities


def _variance_share(prior: Prior, n_answers: int) -> Tensor:
    return (n_answers + 1e-6) / (n_answers + 1e-6 + prior.sample_size)


def _ridge(gram: Tensor, penalty: float | Tensor, products: Tensor) -> Tensor:
    return torch.linalg.solve(gram + penalty * torch.ones_like(gram[0]).diag(), products)


def _above_least(values: Tensor) -> Tensor:
    return values - values.amin(dim=1, keepdim=True)
