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
