"""Bayesian linear regression and its bases, by the textbook formulas."""

import math
from itertools import combinations_with_replacement

import torch
from torch import Tensor


def posterior(
    features: Tensor, targets: Tensor, mean: Tensor, cov: Tensor, noise: Tensor | float
) -> tuple[Tensor, Tensor, Tensor]:
    """The coefficients' mean and covariance, and the log evidence. There is no intercept."""
    new_cov = torch.linalg.inv(torch.linalg.inv(cov) + features.T @ features / noise**2)
    new_mean = new_cov @ (torch.linalg.solve(cov, mean) + features.T @ targets / noise**2)
    marginal = features @ cov @ features.T + noise**2 * torch.diag(torch.ones_like(targets))
    normal = torch.distributions.MultivariateNormal(features @ mean, marginal)
    return new_mean, new_cov, normal.log_prob(targets)


def predict(
    features: Tensor, mean: Tensor, cov: Tensor, noise: Tensor | float
) -> tuple[Tensor, Tensor]:
    """The mean and variance of a new label at each row."""
    return features @ mean, ((features @ cov) * features).sum(dim=1) + noise**2


def averaged_posterior(
    features: Tensor, targets: Tensor, log_ratios: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Mean, covariance, noise variance and log evidence, with an intercept and unknown scales.

    The coefficients are N(0, g * noise^2). The root of g is half-Cauchy, summed over an even grid
    of its logs, and the noise is integrated out. This needs more than three rows.
    """
    features, targets, dof = (
        features - features.mean(dim=0),
        targets - targets.mean(),
        len(targets) - 1,
    )
    identity, ratios = torch.diag(torch.ones_like(features[0])), log_ratios.exp()[:, None, None]
    covs = torch.linalg.inv(identity / ratios + features.T @ features)
    means = covs @ (features.T @ targets)
    squares = (targets - means @ features.T).square().sum(dim=1)
    squares = squares + means.square().sum(dim=1) / log_ratios.exp()
    occam = (covs / ratios).cpu().logdet().to(features.device) / 2
    log_joint = occam + math.lgamma(dof / 2) - dof / 2 * (math.pi * squares).log()
    log_joint = log_joint - (2 * math.pi * (log_ratios / 2).cosh()).log()
    weights, noises = log_joint.softmax(dim=0), squares / (dof - 2)
    mean = weights @ means
    cov = torch.einsum("g,gij->ij", weights * noises, covs)
    cov = cov + (means - mean).T @ (weights[:, None] * (means - mean))
    step = (log_ratios[-1] - log_ratios[0]) / (len(log_ratios) - 1)
    return mean, cov, weights @ noises, log_joint.logsumexp(dim=0) + (step / (dof + 1) ** 0.5).log()


def polynomial_features(features: Tensor, degree: int) -> Tensor:
    """All products of 1 to `degree` columns."""
    columns = range(features.shape[1])
    terms = [
        term for n in range(1, degree + 1) for term in combinations_with_replacement(columns, n)
    ]
    return torch.stack([features[:, list(term)].prod(dim=1) for term in terms], dim=1)


def kernel(first: Tensor, second: Tensor, length_scale: Tensor, kind: str) -> Tensor:
    """The RBF or the Matern 5/2 correlation of each pair of rows."""
    distance = ((first[:, None] - second[None]) / length_scale).norm(dim=2)
    if kind == "rbf":
        return (-(distance**2) / 2).exp()
    return (1 + 5**0.5 * distance + 5 * distance**2 / 3) * (-(5**0.5) * distance).exp()


def kernel_log_evidence(gram: Tensor, targets: Tensor, noise: float | None = None) -> Tensor:
    """Of `gram` in units of the noise, up to a constant. What is not given is integrated out."""
    ones = torch.ones_like(targets)
    lower = torch.linalg.cholesky(gram + torch.diag(ones))
    precision = torch.cholesky_inverse(lower)
    errors = targets - ones @ precision @ targets / precision.sum()
    squares = errors @ precision @ errors
    fit = (len(targets) - 1) * squares.log() if noise is None else squares / noise**2
    return -lower.diagonal().log().sum() - (precision.sum().log() + fit) / 2


def process(
    gram: Tensor, cross: Tensor, new_gram: Tensor, targets: Tensor, noise: Tensor
) -> tuple[Tensor, Tensor]:
    """A Gaussian process's mean and covariance at new rows, given each target's noise deviation."""
    solved = torch.linalg.solve(gram + torch.diag(noise**2), cross)
    return targets @ solved, new_gram - cross.T @ solved


def leave_one_out(gram: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Each target's error and its variance, by a fit to the others. The noise's variance is 1."""
    errors, variances = torch.empty_like(targets), torch.empty_like(targets)
    for row in range(len(targets)):
        rest = [other for other in range(len(targets)) if other != row]
        blocks = gram[rest][:, rest], gram[rest][:, [row]], gram[[row]][:, [row]]
        mean, cov = process(*blocks, targets[rest], torch.ones_like(targets[rest]))
        errors[row], variances[row] = targets[row] - mean[0], cov[0, 0] + 1
    return errors, variances


def outliers(
    gram: Tensor, targets: Tensor, threshold: float = 5, min_error: float = 1.5, share: float = 0.1
) -> list[int]:
    """Remove the worst row again and again; keep the removals up to the last that passes."""
    left, removed, found = list(range(len(targets))), list[int](), list[int]()

    def squares(rows: list[int]) -> Tensor:
        matrix = gram[rows][:, rows] + torch.diag(torch.ones_like(targets[rows]))
        return targets[rows] @ torch.linalg.solve(matrix, targets[rows])

    while len(targets) >= 10 and len(removed) < share * len(targets):
        before, (errors, variances) = (
            squares(left),
            leave_one_out(gram[left][:, left], targets[left]),
        )
        worst = int((errors**2 / variances).argmax())
        removed.append(left.pop(worst))
        excursion = targets[removed[-1]] - targets.quantile(0.5)
        caution = 2 if 1 < excursion / (excursion - errors[worst]) < 4 else 1
        is_surprising = len(left) * (before / squares(left)).log() > (caution * threshold) ** 2
        if is_surprising and errors[worst].abs() > min_error * targets[left].std(correction=0):
            found = list(removed)
    return found


def without_wild_cells(
    features: Tensor, tail: float = 0.05, widths: float = 10, gap: float = 4
) -> Tensor:
    """Move each cell far outside its column's bulk to the nearest value that is not."""
    columns, skipped = [], int(tail * len(features) + 1)
    for column in features.T:
        first, last = column.sort().values[[skipped, -1 - skipped]]
        reach = widths * (last - first) if last > first else math.inf
        ordinary = column[(column >= first - reach) & (column <= last + reach)]
        for _ in range(16):
            middle = (first + last) / 2
            low, high = (middle + gap * (end - middle) for end in ordinary.aminmax())
            ordinary = column[torch.isin(column, ordinary) | ((column >= low) & (column <= high))]
        columns.append(column.clamp(ordinary.min(), ordinary.max()))
    return torch.stack(columns, dim=1)
