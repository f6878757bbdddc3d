"""Class probabilities from descriptions: soft spherical k-means, anchored at the descriptions."""

import torch
from torch import Tensor
from torch.nn.functional import normalize


def from_descriptions(
    rows: Tensor, descriptions: Tensor, sharpness: float = 30, anchor: float = 0.5, steps: int = 10
) -> Tensor:
    rows = normalize(rows - rows.mean(dim=0))
    centres = anchors = normalize(descriptions - descriptions.mean(dim=0))
    for _ in range(steps):
        shares = torch.softmax(sharpness * rows @ centres.T, dim=1)
        centres = normalize(normalize(shares.T @ rows) + anchor * anchors)
    return torch.softmax(sharpness * rows @ centres.T, dim=1)


def agreeing(probabilities: Tensor, others: Tensor, agreement: float = 0.9) -> Tensor:
    """Which rows keep their vote beside other sources, whose class is -1 where they are silent."""
    tops, classes = probabilities.log().topk(2)
    order, kept = (tops[:, 1] - tops[:, 0]).argsort(), torch.ones_like(others, dtype=torch.bool)
    for label in others[others >= 0].unique():
        rows = order[classes[order, 0] == label]
        gains = ((others[rows] == label).float() - agreement) * (others[rows] >= 0)
        totals = torch.cat([gains.new_zeros(1), gains.cumsum(dim=0)])
        kept[rows[int((totals >= totals.max() - 1e-3).nonzero().max()) :]] = False
    return kept
