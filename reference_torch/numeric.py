"""The one-factor model of numeric sources: `value = bias + scale * y + noise * e`."""

import torch
from torch import Tensor


def combine(
    values: Tensor, bias: Tensor, scale: Tensor, noise: Tensor, mean: float, variance: float
) -> tuple[Tensor, Tensor]:
    """The mean and variance of each row's y, under a normal prior. NaN abstains."""
    precision = 1 / variance + torch.where(values.isnan(), 0, scale**2 / noise**2).sum(dim=1)
    evidence = mean / variance + (scale * (values - bias) / noise**2).nansum(dim=1)
    return evidence / precision, 1 / precision


def fit(values: Tensor, steps: int) -> tuple[Tensor, Tensor, Tensor]:
    """Bias, scale and noise by EM, for a standard normal y and sources that are not copies.

    Each source gets one imagined row in which half of its variance is signal.
    """
    centre = values.nanmean(dim=0)
    spread = (values - centre).square().nanmean(dim=0).sqrt()
    standard = (values - centre) / spread
    bias, scale, noise = 0 * centre, 0 * centre + 0.5**0.5, 0 * centre + 0.5**0.5
    for _ in range(steps):
        mean, variance = combine(standard, bias, scale, noise, 0.0, 1.0)
        size = mean.var(correction=0) + variance.mean()
        mean, variance = (mean - mean.mean()) / size.sqrt(), variance / size
        for j, source in enumerate(standard.T):
            given = ~source.isnan()
            count = given.sum() + 1
            target = mean[given].sum() / count
            target_variance = ((mean**2 + variance)[given].sum() + 1) / count - target**2
            covariance = (source[given] @ mean[given] + 0.5**0.5) / count
            scale[j] = covariance / target_variance
            bias[j], noise[j] = -scale[j] * target, (1 - scale[j] * covariance).sqrt()
    return centre + spread * bias, spread * scale, spread * noise


def unbiased_targets(
    values: Tensor, bias: Tensor, scale: Tensor, noise: Tensor, variance: float
) -> tuple[Tensor, Tensor]:
    """Each row's weighted least-squares estimate of y, and y's share of its variance."""
    precision = torch.where(values.isnan(), 0, scale**2 / noise**2).sum(dim=1)
    estimates = (scale * (values - bias) / noise**2).nansum(dim=1) / precision
    return estimates, variance / (variance + 1 / precision)
