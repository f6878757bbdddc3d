"""The soft-label loss, a plain network, and noise-aware training of any `nn.Module`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from reference_torch.descent import Training, descend, shuffled_epochs

ADAM = partial(torch.optim.Adam, lr=0.01)


def row_losses(logits: Tensor, soft_labels: Tensor) -> Tensor:
    """Each row's cross-entropy. A single column is the log odds, or probability, of class 1."""
    logits, soft_labels = (array.reshape(len(array), -1) for array in (logits, soft_labels))
    if logits.shape[1] == 1:
        logits = torch.cat([torch.zeros_like(logits), logits], dim=1)
    if soft_labels.shape[1] == 1:
        soft_labels = torch.cat([1 - soft_labels, soft_labels], dim=1)
    return nn.functional.cross_entropy(logits, soft_labels.to(logits.dtype), reduction="none")


def soft_label_loss(logits: Tensor, soft_labels: Any, weights: Any = None) -> Tensor:
    """The weighted mean of `row_losses`."""
    losses = row_losses(logits, torch.as_tensor(soft_labels, device=logits.device))
    weights = torch.ones_like(losses) if weights is None else torch.as_tensor(weights).to(losses)
    return losses @ weights / weights.sum()


def forward(params: Sequence[Tensor], features: Tensor) -> Tensor:
    """A SELU network whose `params` are weights, bias, weights, bias and so on."""
    for weights, bias in zip(params[:-2:2], params[1:-2:2], strict=True):
        features = torch.selu(features @ weights + bias)
    return features @ params[-2] + params[-1]


def network_losses(params: Sequence[Tensor], features: Tensor, soft_labels: Tensor) -> Tensor:
    """The loss of each row under the network."""
    return row_losses(forward(params, features), soft_labels)


def train(
    model: nn.Module,
    features: Any,
    soft_labels: Any,
    make_optimizer: Callable[..., torch.optim.Optimizer] = ADAM,
    *,
    weights: Any = None,
    validation: Sequence[Any] | None = None,
    epochs: int = 100,
    batch_size: int = 64,
    seed: int = 0,
    **stopping: Any,
) -> Training:
    """Train `model` in place on soft labels, and leave it in eval mode at its best checkpoint.

    Rows may be NumPy arrays or tensors, and go to the model's device. `validation` holds features,
    soft labels and perhaps weights. The other keywords are those of `descend`.
    """
    trained = {name: param for name, param in model.named_parameters() if param.requires_grad}
    like = next(iter(trained.values()))

    def as_rows(features: Any, soft_labels: Any, weights: Any = None) -> Any:
        features = torch.as_tensor(features)
        features = features.to(like if features.is_floating_point() else like.device)
        weights = torch.ones(len(features)) if weights is None else weights
        return (features, torch.as_tensor(soft_labels).to(like)), torch.as_tensor(weights).to(like)

    def row_loss(params: Sequence[Tensor], features: Tensor, soft_labels: Tensor) -> Tensor:
        model.train(torch.is_grad_enabled())  # no dropout in the loss that picks the checkpoint
        named = dict(zip(trained, params, strict=True))
        return row_losses(torch.func.functional_call(model, named, features), soft_labels)

    rows = as_rows(features, soft_labels, weights)
    held_out = None if validation is None else as_rows(*validation)
    batches = shuffled_epochs(len(features), batch_size, epochs, seed)
    run = descend(row_loss, trained.values(), make_optimizer, rows, batches, held_out, **stopping)
    model.load_state_dict(dict(zip(trained, run.params, strict=True)), strict=False)
    model.eval()
    return run
